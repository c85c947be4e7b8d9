//! Rulesets kept for the next call of a program, which needs a dozen rules or more.
//!
//! A cell copies its ruleset as it enters it and cannot add to it, so one can serve many cells. It
//! is used again only for the same grants, and while each path still leads to the same inode.

use std::collections::VecDeque;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use nix::sys::stat::{FileStat, stat};
use toolcell_policy::Grants;

use crate::lock;
use crate::programs::Search;

const MOST_KEPT: usize = 16;

/// All that a ruleset was made from, apart from the file system.
pub type Key = (PathBuf, Search, Grants);

/// A path that a rule was made for, and what was there.
pub type Sighting = (PathBuf, Option<Identity>);

/// The ruleset holds its inodes, so their numbers cannot pass to other files.
#[derive(PartialEq)]
pub struct Identity {
    device_and_inode: (u64, u64),
    /// Of a file. A program that was written over may need other libraries.
    changed: Option<(i64, i64)>,
}

impl Identity {
    /// Of what `path` leads to now.
    pub fn at(path: &Path) -> Option<Self> {
        stat(path).ok().map(Self::from)
    }
}

impl From<FileStat> for Identity {
    fn from(found: FileStat) -> Self {
        let is_file = found.st_mode & nix::libc::S_IFMT == nix::libc::S_IFREG;
        let changed = is_file.then_some((found.st_ctime, found.st_ctime_nsec));
        Self { device_and_inode: (found.st_dev, found.st_ino), changed }
    }
}

struct Kept {
    key: Key,
    sightings: Vec<Sighting>,
    ruleset: OwnedFd,
}

/// Newest first.
#[derive(Default)]
pub struct Recent(Mutex<VecDeque<Arc<Kept>>>);

impl Recent {
    pub fn find(&self, key: &Key) -> Option<OwnedFd> {
        let kept = lock(&self.0).iter().find(|kept| kept.key == *key)?.clone();
        let still_holds = |(path, then): &Sighting| Identity::at(path) == *then;
        kept.sightings.iter().all(still_holds).then(|| kept.ruleset.try_clone().ok())?
    }

    pub fn keep(&self, key: Key, sightings: Vec<Sighting>, ruleset: &OwnedFd) {
        let Ok(ruleset) = ruleset.try_clone() else { return };
        let mut all = lock(&self.0);
        all.retain(|kept| kept.key != key);
        all.push_front(Arc::new(Kept { key, sightings, ruleset }));
        all.truncate(MOST_KEPT);
    }
}
