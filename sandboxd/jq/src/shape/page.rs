//! Lays out a shape: one line per kind of object, with as much detail as fits.

use std::collections::{HashMap, VecDeque};

use super::describe::{Describer, Detail};
use super::path::Step;
use super::stats::{RecordId, SlotId};
use super::tally::{ROOT, Tally};

/// For the lines. The heading and the notes on what was cut come on top.
const BUDGET: usize = 3800;
/// The names of one object's keys may take this much.
const WIDEST: usize = 2400;
const LONGEST_PATH: usize = 400;
const PATHS_IN_NOTE: usize = 160;

enum Subject {
    /// What is at the root, where that is more than one kind of object.
    Root,
    Record(RecordId),
    /// The structure repeats that of this path.
    Repeat(String),
}

struct Line<'a> {
    path: String,
    /// The positions of the fields on the way here, to print a line after the one it is beneath.
    order: Vec<usize>,
    subject: Subject,
    describer: Describer<'a>,
    /// Empty until the line is given room.
    text: String,
}

impl Line<'_> {
    fn with(&self, detail: Detail) -> String {
        let describer = Describer { detail, ..self.describer };
        let description = match &self.subject {
            Subject::Root => describer.slot(ROOT, 0),
            Subject::Record(record) => {
                describer.record(*record, if detail == Detail::Names { WIDEST } else { BUDGET })
            }
            Subject::Repeat(path) => format!("recursive: same as {path}"),
        };
        format!("{} {description}\n", self.path)
    }
}

pub fn write(tally: &Tally, heading: &str, root: String, values: bool) -> String {
    let (mut lines, is_too_deep) =
        outline(Describer { tally, detail: Detail::Names, may_show: values }, root);
    // Names come first, but they leave room for the types and values nearest the root.
    let rounds =
        [(Detail::Names, 55), (Detail::Types, 85), (Detail::Values, 100), (Detail::Names, 100)];
    let mut used = 0;
    for (detail, percent) in rounds {
        for line in &mut lines {
            // A round of names adds lines. The others give more detail to the lines there are.
            let is_new = line.text.is_empty();
            if is_new != (detail == Detail::Names) {
                continue;
            }
            let text = line.with(detail);
            let total = used - line.text.len() + text.len();
            if total <= BUDGET * percent / 100 || used == 0 && text.len() < BUDGET {
                (used, line.text, line.describer.detail) = (total, text, detail);
            } else if is_new {
                break;
            }
        }
    }
    let (mut shown, left_out): (Vec<_>, Vec<_>) =
        lines.into_iter().partition(|line| !line.text.is_empty());
    shown.sort_by(|one, other| one.order.cmp(&other.order));
    let mut page = format!("{heading}\n");
    page.extend(shown.iter().map(|line| line.text.as_str()));
    if !left_out.is_empty() {
        page += &format!(
            "… {} not shown: {}\n",
            super::count(left_out.len() as u64, "more path"),
            some_paths(&left_out)
        );
    }
    if tally.is_incomplete {
        page += "… the input has too many different paths to count them all\n";
    }
    let is_brief = |line: &Line| line.describer.detail < Detail::Values;
    if is_too_deep || tally.is_incomplete || !left_out.is_empty() || shown.iter().any(is_brief) {
        page += "… cut to fit: set `at` to a path to see more of it\n";
    }
    page
}

fn some_paths(lines: &[Line]) -> String {
    let mut text = String::new();
    for line in lines {
        if text.len() + line.path.len() > PATHS_IN_NOTE {
            return text + "…";
        }
        text += &format!("{} ", line.path);
    }
    text.trim_end().into()
}

/// Every line that could be shown, those nearest the root first, and whether paths grew too long.
fn outline(describer: Describer<'_>, root: String) -> (Vec<Line<'_>>, bool) {
    let tally = describer.tally;
    let mut lines = Vec::new();
    let mut is_too_deep = false;
    let has_fields = |record: &RecordId| !tally.records[*record].fields.is_empty();
    let top = &tally.slots[ROOT];
    if top.count() > 0
        && (top.objects < top.count()
            || !tally.record_at(ROOT).is_some_and(|record| has_fields(&record)))
    {
        lines.push(Line {
            path: root.clone(),
            order: Vec::new(),
            subject: Subject::Root,
            describer,
            text: String::new(),
        });
    }
    let mut first_seen: HashMap<RecordId, String> = HashMap::new();
    let mut waiting: VecDeque<(SlotId, String, Vec<usize>, Describer)> =
        [(ROOT, root, Vec::new(), describer)].into();
    while let Some((slot, path, order, describer)) = waiting.pop_front() {
        let describer = describer.within(slot);
        let mut visit = |slot: SlotId, step: Step, position: usize| {
            let (path, inner) = (step.after(&path), &tally.slots[slot]);
            if inner.record.is_none() && inner.elements.is_none() {
                return;
            }
            if path.len() > LONGEST_PATH {
                is_too_deep = true;
                return;
            }
            let next = (slot, path, [&order[..], &[position]].concat(), describer);
            // An array or map is described on its parent's line, so its items are no deeper.
            if step == Step::Each { waiting.push_front(next) } else { waiting.push_back(next) }
        };
        if let Some(elements) = tally.slots[slot].elements {
            visit(elements, Step::Each, usize::MAX);
        }
        let Some(id) = tally.record_at(slot) else { continue };
        let subject = if let Some(earlier) = first_seen.get(&id) {
            Subject::Repeat(earlier.clone())
        } else {
            first_seen.insert(id, path.clone());
            let record = &tally.records[id];
            record.map.iter().for_each(|map| visit(map.values, Step::Each, 0));
            for (position, field) in record.fields.iter().enumerate() {
                let step = if describer.hides(record, field) {
                    Step::Each
                } else {
                    Step::Key(field.key.clone())
                };
                visit(field.slot, step, position);
            }
            if !has_fields(&id) {
                continue;
            }
            Subject::Record(id)
        };
        lines.push(Line { path, order, subject, describer, text: String::new() });
    }
    (lines, is_too_deep)
}
