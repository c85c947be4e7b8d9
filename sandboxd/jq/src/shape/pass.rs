//! One pass over the input: follows `at` through the reader's pieces, and tallies what is there.

use super::json::{Json, Kind};
use super::path::Step;
use super::repeats::Repeats;
use super::secrets;
use super::stats::{LongString, SlotId};
use super::tally::{MOST_SLOTS, ROOT, Tally};
use crate::failure::Failure;
use crate::input::{Container, Piece, Reader, Visitor};

/// The tally is folded each time it has grown by a quarter and this many slots.
const FOLD_STEP: usize = 256;

pub struct Pass<'a> {
    pub documents: u64,
    pub tally: Tally,
    pub repeats: Repeats,
    at: &'a [Step],
    /// The containers of a large document that are open.
    open: Vec<Open>,
    string: LongString,
    fold_at: usize,
}

struct Open {
    key: Option<String>,
    container: Container,
    /// Whether the path to it agrees with `at`, as far as both go, and no later member replaces it.
    is_on_path: bool,
    /// Where it is tallied, if it is at or beneath `at`.
    slot: Option<SlotId>,
    members: u64,
}

impl<'at> Pass<'at> {
    pub fn over(mut reader: Reader, at: &'at [Step], repeats: Repeats) -> Result<Self, Failure> {
        let mut pass = Self {
            documents: 0,
            tally: Tally::new(),
            repeats,
            at,
            open: Vec::new(),
            string: LongString::default(),
            fold_at: FOLD_STEP,
        };
        while reader.next_document(&mut pass)? {
            pass.documents += 1;
        }
        Ok(pass)
    }

    /// Tallies what is at the rest of the path, of which `depth` steps have been taken.
    fn follow<'a>(&mut self, depth: usize, value: impl Json<'a>) {
        if depth == self.at.len() {
            self.tally.add(ROOT, value);
        } else {
            self.follow_members(depth, value, 0);
        }
    }

    /// Returns `index`, the position of the first member, plus the number of members.
    fn follow_members<'a, J: Json<'a>>(&mut self, depth: usize, value: J, mut index: u64) -> u64 {
        let mut visit = |key: Option<&str>, member: J| {
            if key.is_none() && index == 0 && secrets::names_secret(member) {
                self.tally.slots[ROOT].is_secret = true;
            }
            if self.at[depth].matches(key, index) {
                self.note_key(depth, key);
                self.follow(depth + 1, member);
            }
            index += 1;
        };
        match value.kind() {
            Kind::Array => value.elements(|element| visit(None, element)),
            Kind::Object => value.members(|key, member| visit(Some(key), member)),
            _ => {}
        }
        index
    }

    /// `[]` goes through keys that the path does not name, and one of them may be a secret's.
    fn note_key(&mut self, depth: usize, key: Option<&str>) {
        if self.at[depth] == Step::Each {
            let root = &mut self.tally.slots[ROOT];
            root.is_secret = root.is_secret || key.is_some_and(secrets::may_lead_to_secret);
        }
    }

    /// Whether the next member of the open container at `depth` is on the path.
    fn admit(&mut self, depth: usize, key: Option<&str>) -> bool {
        let open = &mut self.open[depth];
        let is_admitted = open.is_on_path
            && self.at.get(depth).is_none_or(|step| step.matches(key, open.members))
            && key.is_none_or(|key| self.repeats.admit(key));
        open.members += u64::from(is_admitted || key.is_none());
        if is_admitted && depth < self.at.len() {
            self.note_key(depth, key);
        }
        is_admitted
    }

    fn add_members<'a>(&mut self, members: impl Json<'a>) {
        let depth = self.open.len() - 1;
        let Open { slot, is_on_path, members: before, .. } = self.open[depth];
        let leads_to_at = is_on_path && depth < self.at.len();
        match (members.kind(), slot) {
            (Kind::String(part), Some(_)) => self.string.push(part),
            (Kind::Array, Some(slot)) => {
                self.open[depth].members = self.tally.add_elements(slot, members, before);
            }
            (Kind::Array, None) if leads_to_at => {
                self.open[depth].members = self.follow_members(depth, members, before);
            }
            (Kind::Object, Some(slot)) => {
                let mut likely = 0;
                members.members(|key, value| {
                    // A member that is replaced still gives its key a place in the order.
                    let member = self.tally.member_of(slot, key, &mut likely);
                    if self.admit(depth, Some(key))
                        && let Some(member) = member
                    {
                        self.tally.add(member, value);
                    }
                });
            }
            (Kind::Object, None) if leads_to_at => members.members(|key, value| {
                if self.admit(depth, Some(key)) {
                    self.follow(depth + 1, value);
                }
            }),
            _ => {}
        }
    }

    /// Finds the slot of the open container at `depth`, from that of the one around it.
    fn place(&mut self, depth: usize) {
        let outer = depth.checked_sub(1).and_then(|outer| self.open[outer].slot);
        let open = &mut self.open[depth];
        let slot = match (outer, &open.key) {
            (Some(outer), Some(key)) => self.tally.member_of(outer, key, &mut 0),
            (Some(outer), None) => self.tally.elements_of(outer),
            (None, _) => (depth == self.at.len()).then_some(ROOT),
        };
        open.slot = slot.filter(|_| open.is_on_path);
    }

    fn fold_if_grown(&mut self) {
        if self.tally.slots.len() >= self.fold_at {
            self.tally.fold();
            (0..self.open.len()).for_each(|depth| self.place(depth));
            let size = self.tally.slots.len();
            // A tally that stays nearly full is not folded again after every piece.
            self.fold_at =
                if size > MOST_SLOTS * 3 / 4 { usize::MAX } else { size + size / 4 + FOLD_STEP };
        }
    }
}

impl Visitor for Pass<'_> {
    fn document(&mut self, piece: Piece<'_>) {
        match piece {
            Piece::Tape(parsed) => self.follow(0, (&parsed.doc(), parsed.doc().root())),
            Piece::Value(value) => self.follow(0, &value),
        }
        self.fold_if_grown();
    }

    fn open(&mut self, key: Option<&str>, container: Container) {
        let depth = self.open.len();
        let is_on_path = depth == 0 || self.admit(depth - 1, key);
        self.repeats.open();
        self.open.push(Open {
            key: key.map(Into::into),
            container,
            is_on_path,
            slot: None,
            members: 0,
        });
        self.place(depth);
    }

    fn members(&mut self, piece: Piece<'_>) {
        match piece {
            Piece::Tape(parsed) => self.add_members((&parsed.doc(), parsed.doc().root())),
            Piece::Value(value) => self.add_members(&value),
        }
        self.fold_if_grown();
    }

    fn close(&mut self) {
        self.repeats.close();
        let Some(Open { slot: Some(slot), container, members, .. }) = self.open.pop() else {
            return;
        };
        match container {
            Container::Array => self.tally.end_array(slot, members),
            Container::Object => self.tally.end_object(slot, members),
            Container::String => {
                self.tally.slots[slot].strings.add_long(std::mem::take(&mut self.string))
            }
        }
    }
}
