//! The structure of the input, from one pass over all of it, in about 4 KB of text.

mod describe;
mod fold;
mod json;
mod page;
mod path;
mod secrets;
mod stats;
mod tally;

use sandboxd_launcher::builtin::Shape;

use crate::failure::Failure;
use crate::input::{Container, Piece, Reader, Source, Visitor};
use json::{Json, Kind};
use path::Step;
pub use secrets::is_secret_key;
use stats::{LongString, SlotId};
use tally::{MOST_SLOTS, ROOT, Tally};

pub fn describe(call: Shape, piece_size: usize) -> Result<String, Failure> {
    let at = path::parse(call.at.as_deref().unwrap_or_default())?;
    let sources = Source::list(call.input);
    if sources.is_empty() {
        return Err(Failure::new("there is no input to describe").hint("give JSON text or files"));
    }
    let files = sources.len();
    let mut reader = Reader::new(sources, call.hints.raw_input, piece_size, || {});
    let mut pass = Pass {
        at: &at,
        tally: Tally::new(),
        open: Vec::new(),
        string: LongString::default(),
        fold_at: 256,
    };
    let mut documents = 0;
    while reader.next_document(&mut pass)? {
        documents += 1;
    }
    let mut tally = pass.tally;
    // Folding a map can bring a recursion to light, and the other way round.
    tally.fold();
    tally.fold();

    let path = at.iter().fold(".".into(), |path: String, step| step.after(&path));
    let mut heading = count(documents, "document");
    if files > 1 {
        heading += &format!(" in {files} files");
    }
    if !at.is_empty() {
        match tally.slots[ROOT].count() {
            0 => {
                let failure = Failure::new(format_args!("there is nothing at {path} in {heading}"));
                return Err(failure.hint("leave out `at` to see the paths that exist"));
            }
            values => heading += &format!(", {} at {path}", count(values, "value")),
        }
    }
    let hides = |step: &Step| matches!(step, Step::Key(key) if secrets::may_lead_to_secret(key));
    Ok(page::write(&tally, &heading, path, call.values && !at.iter().any(hides)))
}

fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

struct Pass<'a> {
    at: &'a [Step],
    tally: Tally,
    /// The containers of a large document that are open.
    open: Vec<Open>,
    string: LongString,
    fold_at: usize,
}

struct Open {
    key: Option<String>,
    container: Container,
    /// Whether the path to it agrees with `at`, as far as both go.
    is_on_path: bool,
    /// Where it is tallied, if it is at or beneath `at`.
    slot: Option<SlotId>,
    members: u64,
}

impl Pass<'_> {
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

    fn add_members<'a>(&mut self, members: impl Json<'a>) {
        let depth = self.open.len() - 1;
        let Open { slot, container, is_on_path, members: before, .. } = self.open[depth];
        self.open[depth].members = match (slot, container) {
            (Some(_), Container::String) => {
                if let Kind::String(part) = members.kind() {
                    self.string.push(part);
                }
                before
            }
            (Some(slot), Container::Array) => self.tally.add_elements(slot, members, before),
            (Some(slot), Container::Object) => before + self.tally.add_members(slot, members),
            (None, _) if is_on_path && depth < self.at.len() => {
                self.follow_members(depth, members, before)
            }
            (None, _) => before,
        };
    }

    /// Finds the slot of the open container at `depth`, from that of the one around it.
    fn place(&mut self, depth: usize) {
        let outer = depth.checked_sub(1).and_then(|outer| self.open[outer].slot);
        let open = &mut self.open[depth];
        open.slot = match (outer, &open.key) {
            (Some(outer), Some(key)) => self.tally.member_of(outer, key, &mut 0),
            (Some(outer), None) => self.tally.elements_of(outer),
            (None, _) => (open.is_on_path && depth == self.at.len()).then_some(ROOT),
        };
    }

    fn fold_if_grown(&mut self) {
        if self.tally.slots.len() >= self.fold_at {
            self.tally.fold();
            (0..self.open.len()).for_each(|depth| self.place(depth));
            let size = self.tally.slots.len();
            // A tally that stays nearly full is not folded again after every piece.
            self.fold_at =
                if size > MOST_SLOTS * 3 / 4 { usize::MAX } else { size + size / 4 + 256 };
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
        let mut is_on_path = true;
        if let Some(outer) = self.open.last_mut() {
            let step = self.at.get(depth - 1);
            is_on_path =
                outer.is_on_path && step.is_none_or(|step| step.matches(key, outer.members));
            outer.members += 1;
            if is_on_path && step.is_some() {
                self.note_key(depth - 1, key);
            }
        }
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
