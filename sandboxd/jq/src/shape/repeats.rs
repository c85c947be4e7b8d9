//! Finds the keys that repeat in an object which is read in pieces.
//!
//! Only a key's last value counts, as in jq, but a tally cannot forget. So one pass finds the
//! members that a later one replaces, and if there are any, a second pass leaves them out.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};

/// How many keys of open objects, and how many replaced members, are remembered.
const MOST_KEYS: usize = 100_000;

#[derive(Default)]
pub struct Repeats {
    hasher: RandomState,
    open: Vec<Keys>,
    opened: u64,
    remembered: usize,
    /// What the pass before this one found.
    left_out: HashSet<Member>,
    found: HashSet<Member>,
    is_partly_unchecked: bool,
}

/// The keys of one open container.
struct Keys {
    container: u64,
    count: u64,
    /// The latest position of each key, by its hash.
    positions: HashMap<u64, u64>,
}

/// Names one member in every pass over the same input.
#[derive(PartialEq, Eq, Hash)]
struct Member {
    container: u64,
    position: u64,
    key_hash: u64,
}

impl Repeats {
    pub fn open(&mut self) {
        self.open.push(Keys { container: self.opened, count: 0, positions: HashMap::new() });
        self.opened += 1;
    }

    pub fn close(&mut self) {
        self.remembered -= self.open.pop().map_or(0, |keys| keys.positions.len());
    }

    /// Notes the next key of the innermost container. False if its member is to be left out.
    pub fn admit(&mut self, key: &str) -> bool {
        let Some(keys) = self.open.last_mut() else { return true };
        let (container, position) = (keys.container, keys.count);
        keys.count += 1;
        if self.remembered == MOST_KEYS {
            self.is_partly_unchecked = true;
            return true;
        }
        let key_hash = self.hasher.hash_one(key);
        let member = |position| Member { container, position, key_hash };
        if self.left_out.contains(&member(position)) {
            return false;
        }
        match keys.positions.insert(key_hash, position) {
            None => self.remembered += 1,
            Some(earlier) if self.found.len() < MOST_KEYS => _ = self.found.insert(member(earlier)),
            Some(_) => {}
        }
        true
    }

    /// Whether this pass counted a member that a later one replaced.
    pub fn were_found(&self) -> bool {
        !self.found.is_empty()
    }

    pub fn for_second_pass(self) -> Self {
        Self { hasher: self.hasher, left_out: self.found, ..Self::default() }
    }

    /// A line for the end of the shape, if its counts may be too high.
    pub fn note(&self) -> &'static str {
        if self.were_found() {
            "… a key repeats in a large object, and its earlier values are counted too\n"
        } else if self.is_partly_unchecked {
            "… an object has too many keys to check them all for repeats\n"
        } else {
            ""
        }
    }
}
