//! Visits what the roots show beneath a folder, depth first and in order of name.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use nix::dir::{Dir, Type};
use nix::errno::Errno;
use nix::fcntl::OFlag;

use super::contain::{Denied, Roots, open_exact};

/// Tells work on another thread whether anybody still waits for it.
pub struct Interest(Weak<()>);

impl Interest {
    /// The interest lasts until the first value is dropped.
    pub fn new() -> (Arc<()>, Self) {
        let holder = Arc::new(());
        let interest = Self(Arc::downgrade(&holder));
        (holder, interest)
    }

    /// A walk that lost its audience ends early, so what it found must not be used.
    pub fn check(&self) -> Result<(), String> {
        if self.0.strong_count() > 0 { Ok(()) } else { Err("was not searched to the end".into()) }
    }
}

/// `name` is the path as the caller would write it, and `real` has no symlink in it.
pub enum Seen {
    File { name: PathBuf, real: PathBuf },
    Folder { name: PathBuf, real: PathBuf },
    Unreadable { name: PathBuf, errno: Errno },
    BrokenLink { name: PathBuf, errno: Errno },
}

pub struct Walk<'a> {
    roots: &'a Roots<'a>,
    interest: &'a Interest,
    /// `None` goes to any depth, and then follows no symlink to a folder, which could be a circle.
    max_depth: Option<usize>,
    /// Skip all up to this name.
    after: Option<&'a Path>,
    levels: Vec<Level>,
}

/// How far a walk has come, with what it has read and not yet visited.
pub struct Trail(Vec<Level>);

struct Level {
    name: PathBuf,
    real: PathBuf,
    /// `None` until the folder is read.
    entries: Option<Entries>,
}

/// A heap, since a walk may end after the first few of a huge folder.
type Entries = BinaryHeap<Reverse<(OsString, Kind)>>;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    File,
    Folder,
    /// A symlink, or anything on a file system that does not tell.
    Unknown,
}

impl<'a> Walk<'a> {
    pub fn new(
        roots: &'a Roots,
        interest: &'a Interest,
        name: PathBuf,
        real: PathBuf,
        max_depth: Option<usize>,
    ) -> Self {
        Self {
            roots,
            interest,
            max_depth,
            after: None,
            levels: vec![Level { name, real, entries: None }],
        }
    }

    pub fn after(self, after: Option<&'a Path>) -> Self {
        Self { after, ..self }
    }

    /// Stops so that the file that was just seen is seen again on resuming.
    pub fn pause_before(mut self, file: &Path) -> Trail {
        let entries = self.levels.last_mut().and_then(|level| level.entries.as_mut());
        if let Some((entries, name)) = entries.zip(file.file_name()) {
            entries.push(Reverse((name.into(), Kind::Unknown)));
        }
        Trail(self.levels)
    }

    pub fn resume(self, Trail(levels): Trail) -> Self {
        Self { levels, ..self }
    }

    /// Leaves out what is in the folder that was just seen.
    pub fn skip_folder(&mut self) {
        self.levels.pop_if(|level| level.entries.is_none());
    }

    fn visit(&mut self, name: PathBuf, mut real: PathBuf, kind: Kind) -> Option<Seen> {
        self.roots.showing(&real)?;
        let (is_folder, is_link) = match kind {
            Kind::File => (false, false),
            Kind::Folder => (true, false),
            Kind::Unknown => {
                let (target, kind) = match self.roots.follow(&real) {
                    Err(Denied::Failed(errno)) => return Some(Seen::BrokenLink { name, errno }),
                    followed => {
                        followed.ok().filter(|(_, kind)| kind.is_file() || kind.is_dir())?
                    }
                };
                (kind.is_dir(), std::mem::replace(&mut real, target) != real)
            }
        };
        let is_past = self.after.is_none_or(|after| name > after);
        let goes_deeper = self.max_depth.map_or(!is_link, |depth| self.levels.len() < depth);
        if is_folder
            && goes_deeper
            && (is_past || self.after.is_some_and(|after| after.starts_with(&name)))
        {
            self.levels.push(Level { name: name.clone(), real: real.clone(), entries: None });
        }
        is_past.then_some(if is_folder {
            Seen::Folder { name, real }
        } else {
            Seen::File { name, real }
        })
    }
}

impl Iterator for Walk<'_> {
    type Item = Seen;

    fn next(&mut self) -> Option<Seen> {
        loop {
            self.interest.check().ok()?;
            let level = self.levels.last_mut()?;
            let entries = match &mut level.entries {
                Some(entries) => entries,
                None => match read_folder(level, self.after) {
                    Ok(entries) => level.entries.insert(entries),
                    Err(errno) => {
                        return Some(Seen::Unreadable { name: self.levels.pop()?.name, errno });
                    }
                },
            };
            let Some(Reverse((entry, kind))) = entries.pop() else {
                self.levels.pop();
                continue;
            };
            let (name, real) = (level.name.join(&entry), level.real.join(&entry));
            if let Some(seen) = self.visit(name, real, kind) {
                return Some(seen);
            }
        }
    }
}

fn read_folder(level: &Level, after: Option<&Path>) -> nix::Result<Entries> {
    let first = after.and_then(|after| after.strip_prefix(&level.name).ok()?.iter().next());
    let mut entries = Vec::new();
    for entry in Dir::from_fd(open_exact(&level.real, OFlag::O_RDONLY | OFlag::O_DIRECTORY)?)? {
        let entry = entry?;
        let name = OsStr::from_bytes(entry.file_name().to_bytes());
        let kind = match entry.file_type() {
            Some(Type::File) => Kind::File,
            Some(Type::Directory) => Kind::Folder,
            Some(Type::Symlink) | None => Kind::Unknown,
            Some(_) => continue,
        };
        if name != "." && name != ".." && first.is_none_or(|first| name >= first) {
            entries.push(Reverse((name.to_owned(), kind)));
        }
    }
    Ok(entries.into())
}
