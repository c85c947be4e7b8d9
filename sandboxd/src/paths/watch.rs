//! Notices files that come or go in a root, at a bounded cost however large the tree.

use std::collections::HashMap;
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify, WatchDescriptor};
use tokio::net::unix::pipe;
use tokio::sync::watch;
use toolcell_policy::Root;

use super::contain::Roots;
use super::walk::{Interest, Seen, Walk};
use crate::{During, Fault, lock, off_thread};

/// In each root. The folders nearest the top are watched first.
const MAX_FOLDERS: usize = 2048;
const MAX_ENTRIES_SEEN: usize = 100_000;
/// A burst of changes gives one notice.
const SETTLE: Duration = Duration::from_millis(100);

/// One watcher for each root that some client cares about. It ends with its last subscriber.
#[derive(Default)]
pub struct Watchers(Mutex<Vec<(Weak<Root>, watch::Sender<bool>)>>);

impl Watchers {
    /// The value turns true once changes are being seen, and is sent again after each.
    pub fn subscribe(&self, root: &Arc<Root>) -> watch::Receiver<bool> {
        let mut watchers = lock(&self.0);
        watchers.retain(|(_, notices)| !notices.is_closed());
        if let Some((_, notices)) =
            watchers.iter().find(|(watched, _)| watched.as_ptr() == Arc::as_ptr(root))
        {
            return notices.subscribe();
        }
        let (notices, subscriber) = watch::channel(false);
        watchers.push((Arc::downgrade(root), notices.clone()));
        let root = root.clone();
        tokio::spawn(async move {
            tokio::select! {
                () = notices.closed() => {}
                Err(fault) = keep_watching(&root, &notices) => {
                    tracing::warn!("no notices of change for {}: {fault}", root.path.display());
                    notices.send_replace(true);
                }
            }
        });
        subscriber
    }
}

async fn keep_watching(root: &Arc<Root>, notices: &watch::Sender<bool>) -> Result<(), Fault> {
    let inotify = Arc::new(
        Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC).during("start inotify")?,
    );
    // tokio only waits on this copy of the descriptor, which it can do for any that polls.
    let queue = inotify
        .as_fd()
        .try_clone_to_owned()
        .and_then(pipe::Receiver::from_owned_fd_unchecked)
        .during("wait on inotify")?;
    let roots = Roots::new(std::slice::from_ref(root), None);
    let (mut folders, mut folders_changed, mut rest) = (HashMap::new(), true, SETTLE);
    loop {
        if folders_changed {
            let (started, (_holder, interest)) = (Instant::now(), Interest::new());
            let (scanning, root) = (inotify.clone(), root.clone());
            let before = std::mem::replace(
                &mut folders,
                off_thread(move || scan(&scanning, root, &interest)).await?,
            );
            before
                .keys()
                .filter(|gone| !folders.contains_key(gone))
                .for_each(|gone| _ = inotify.rm_watch(*gone));
            // A tree that never stops changing costs at most a twentieth of a core.
            rest = SETTLE.max(20 * started.elapsed());
        }
        notices.send_replace(true);
        let mut changed = false;
        folders_changed = false;
        while !changed {
            queue.readable().await.during("wait on inotify")?;
            tokio::time::sleep(rest).await;
            for event in
                std::iter::from_fn(|| queue.try_io(|| Ok(inotify.read_events()?)).ok()).flatten()
            {
                let path = folders
                    .get(&event.wd)
                    .zip(event.name)
                    .map(|(folder, name): (&PathBuf, _)| folder.join(name));
                let overflowed = event.mask.contains(AddWatchFlags::IN_Q_OVERFLOW);
                if overflowed || path.is_some_and(|path| roots.showing(&path).is_some()) {
                    changed = true;
                    folders_changed |= overflowed || event.mask.contains(AddWatchFlags::IN_ISDIR);
                }
            }
        }
    }
}

/// Watches the root's folders, breadth first.
fn scan(
    inotify: &Inotify,
    root: Arc<Root>,
    interest: &Interest,
) -> HashMap<WatchDescriptor, PathBuf> {
    let events = AddWatchFlags::IN_CREATE | AddWatchFlags::IN_DELETE | AddWatchFlags::IN_MOVE;
    let flags = events | AddWatchFlags::IN_ONLYDIR | AddWatchFlags::IN_DONT_FOLLOW;
    let roots = Roots::new(std::slice::from_ref(&root), None);
    let mut pending = std::collections::VecDeque::from([root.path.clone()]);
    let (mut watched, mut room) = (HashMap::new(), MAX_ENTRIES_SEEN);
    while let Some(folder) = pending.pop_front().filter(|_| watched.len() < MAX_FOLDERS) {
        let Ok(watch) = inotify.add_watch(&folder, flags) else { continue };
        if watched.insert(watch, folder.clone()).is_some() || room == 0 {
            continue;
        }
        for seen in Walk::new(&roots, interest, PathBuf::new(), folder, Some(1)).take(room) {
            room -= 1;
            if let Seen::Folder { real, .. } = seen {
                pending.push_back(real);
            }
        }
    }
    watched
}
