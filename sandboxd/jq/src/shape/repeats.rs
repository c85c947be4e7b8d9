//! Finds the keys that repeat in an object which is read in pieces.
//!
//! Only a key's last value counts, as in jq, but a tally cannot forget. So one pass counts the
//! members that a later one replaces, and if there are any, a second pass leaves them out.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};

/// How often a key is replaced, by the number of its container and its hash.
type Replaced = HashMap<(u64, u64), u64>;

#[derive(Default)]
pub struct Repeats {
    hasher: RandomState,
    /// The number of each open container, and the hashes of its keys so far.
    open: Vec<(u64, Vec<u64>)>,
    opened: u64,
    /// What the pass before this one found, and this one has yet to meet.
    to_leave_out: Replaced,
    found: Replaced,
}

impl Repeats {
    pub fn open(&mut self) {
        self.open.push((self.opened, Vec::new()));
        self.opened += 1;
    }

    pub fn close(&mut self) {
        let Some((container, mut hashes)) = self.open.pop() else { return };
        hashes.sort_unstable();
        for pair in hashes.windows(2).filter(|pair| pair[0] == pair[1]) {
            *self.found.entry((container, pair[0])).or_default() += 1;
        }
    }

    /// Notes the next key of the innermost container. False if its member is to be left out.
    pub fn admit(&mut self, key: &str) -> bool {
        let Some((container, hashes)) = self.open.last_mut() else { return true };
        let hash = self.hasher.hash_one(key);
        if let Some(left @ 1..) = self.to_leave_out.get_mut(&(*container, hash)) {
            *left -= 1;
            return false;
        }
        hashes.push(hash);
        true
    }

    /// Whether this pass counted a member that a later one replaced.
    pub fn were_found(&self) -> bool {
        !self.found.is_empty()
    }

    pub fn for_second_pass(self) -> Self {
        Self { hasher: self.hasher, to_leave_out: self.found, ..Self::default() }
    }
}
