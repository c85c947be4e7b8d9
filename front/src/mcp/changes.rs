//! Follows the daemon's notices of change and hands them to any number of clients.

use std::sync::Arc;
use std::time::Duration;

use rmcp::model::{
    PromptListChangedNotification, ResourceListChangedNotification, ServerNotification,
    ToolListChangedNotification,
};
use tokio::sync::{OnceCell, oneshot, watch};
use toolcell_proto::change::Kind;

use crate::daemon::{Daemon, Fault};

const RETRY_AFTER: Duration = Duration::from_millis(500);

/// Counts of changes. However slow a client is, it is owed at most one notice for each list.
#[derive(Clone, Copy, Default)]
struct Versions {
    tools: u64,
    prompts: u64,
    resources: u64,
}

pub struct Changes {
    follower: Arc<Follower>,
    following_files: OnceCell<()>,
}

impl Changes {
    pub fn follow(daemon: Daemon) -> Self {
        let follower = Arc::new(Follower { daemon, versions: Default::default() });
        tokio::spawn(follower.clone().run(Kind::Policy, None));
        Self { follower, following_files: OnceCell::new() }
    }

    /// Returns once no change to the files can be missed. Watching costs the daemon a walk of the
    /// roots, so it starts only when a client shows interest.
    pub async fn follow_files(&self) {
        let start = || async {
            let (ready, settled) = oneshot::channel();
            tokio::spawn(self.follower.clone().run(Kind::Files, Some(ready)));
            let _ = settled.await;
        };
        self.following_files.get_or_init(start).await;
    }

    /// The changes from now on.
    pub fn notices(&self) -> Notices {
        let current = self.follower.versions.subscribe();
        let told = *current.borrow();
        Notices { current, told }
    }
}

pub struct Notices {
    current: watch::Receiver<Versions>,
    told: Versions,
}

impl Notices {
    pub async fn next(&mut self) -> Option<ServerNotification> {
        let is_news = |told: &mut u64, current| std::mem::replace(told, current) != current;
        loop {
            let current = *self.current.borrow_and_update();
            if is_news(&mut self.told.tools, current.tools) {
                return Some(ToolListChangedNotification::default().into());
            }
            if is_news(&mut self.told.prompts, current.prompts) {
                return Some(PromptListChangedNotification::default().into());
            }
            if is_news(&mut self.told.resources, current.resources) {
                return Some(ResourceListChangedNotification::default().into());
            }
            self.current.changed().await.ok()?;
        }
    }
}

struct Follower {
    daemon: Daemon,
    versions: watch::Sender<Versions>,
}

impl Follower {
    /// Watches for one kind of change, through any number of restarts. `ready` is dropped when the
    /// first attempt has succeeded or failed.
    async fn run(self: Arc<Self>, kind: Kind, mut ready: Option<oneshot::Sender<()>>) {
        let mut last_fault = None;
        loop {
            let began = || {
                ready = None;
                // Anything may have changed while we were not watching.
                if last_fault.take().is_some() {
                    self.announce(kind);
                }
            };
            let fault = match self.watch(kind, began).await {
                Ok(()) => "sandboxd is stopping".into(),
                Err(fault) => fault.message,
            };
            ready = None;
            if kind == Kind::Policy && last_fault.as_ref() != Some(&fault) {
                tracing::warn!("{fault}");
            }
            last_fault = Some(fault);
            tokio::time::sleep(RETRY_AFTER).await;
            self.daemon.await_chance().await;
        }
    }

    async fn watch(&self, kind: Kind, mut began: impl FnMut()) -> Result<(), Fault> {
        let mut changes = self.daemon.watch(kind == Kind::Files).await?;
        while let Some(change) = changes.message().await? {
            match change.kind() {
                Kind::Watching => began(),
                changed if changed == kind => self.announce(kind),
                _ => {}
            }
        }
        if kind == Kind::Policy {
            self.daemon.retire_connection().await;
        }
        Ok(())
    }

    fn announce(&self, kind: Kind) {
        self.versions.send_modify(|versions| {
            versions.resources += 1;
            if kind == Kind::Policy {
                versions.tools += 1;
                versions.prompts += 1;
            }
        });
    }
}
