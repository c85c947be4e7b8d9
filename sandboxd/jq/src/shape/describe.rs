//! Puts one slot or record of the tally into words.

use std::cmp::Reverse;
use std::fmt::Display;

use super::path::{quote, spell};
use super::secrets::is_secret_value;
use super::stats::{
    Example, MOST_DISTINCT, MOST_LISTED, Numbers, RecordId, SlotId, Span, Strings, Type,
};
use super::tally::{Field, Record, Tally};

/// Arrays of arrays are spelled out to this depth.
const DEEPEST: usize = 5;
/// The longest list of values that is shown in full.
const LIST_BYTES: usize = 120;
/// A shorter key, such as `auth:login`, is not taken to hold a secret.
const SHORTEST_SECRET: usize = 16;

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Detail {
    Names,
    Types,
    Values,
}

#[derive(Clone, Copy)]
pub struct Describer<'a> {
    pub tally: &'a Tally,
    pub detail: Detail,
    /// False if the caller asked for no values, or beneath a key that looks like a secret.
    pub may_show: bool,
}

impl Describer<'_> {
    pub fn within(self, slot: SlotId) -> Self {
        let is_secret = self.tally.slots[slot].is_secret
            || self.tally.record_at(slot).is_some_and(|id| self.tally.records[id].is_secret);
        Self { may_show: self.may_show && !is_secret, ..self }
    }

    /// A key can be data, even in an object that does not count as a map.
    pub fn hides(self, record: &Record, field: &Field) -> bool {
        let holds_secret = field.key.len() >= SHORTEST_SECRET && is_secret_value(&field.key);
        let may_be_data = || self.tally.may_be_data(record, field);
        if self.may_show { holds_secret && may_be_data() } else { holds_secret || may_be_data() }
    }

    /// Such as `{id:int 1..9, note?2/9:str}`, with as many fields as fit in `room` bytes.
    pub fn record(self, id: RecordId, room: usize) -> String {
        let record = &self.tally.records[id];
        let mut text = String::from("{");
        for (index, field) in record.fields.iter().enumerate() {
            let mut part =
                if self.hides(record, field) { "<id>".into() } else { spell(&field.key) };
            let present = self.tally.slots[field.slot].count();
            if present < record.sizes.count {
                part += "?";
                if self.detail > Detail::Names {
                    part += &format!("{present}/{}", record.sizes.count);
                }
            }
            if self.detail > Detail::Names {
                part = format!("{part}:{}", self.slot(field.slot, 0));
            }
            if text.len() + part.len() > room {
                text += &format!("… {} more keys", record.fields.len() - index);
                break;
            }
            text += &part;
            if index + 1 < record.fields.len() {
                text += ", ";
            }
        }
        text + "}"
    }

    /// Every type that the slot has held, the commonest first, each with its count if there are several.
    pub fn slot(self, id: SlotId, depth: usize) -> String {
        let this = self.within(id);
        let slot = &self.tally.slots[id];
        let mut kinds: Vec<_> = slot.counts().filter(|(_, count)| *count > 0).collect();
        kinds.sort_by_key(|&(_, count)| Reverse(count));
        let shows = this.shows_values();
        let number = if slot.numbers.has_fraction { "num" } else { "int" };
        let parts = kinds.iter().map(|&(kind, count)| {
            let text = match kind {
                Type::Object => this.object(id, depth),
                Type::Array => this.array(id, depth),
                Type::String => format!("str{}", this.strings(&slot.strings)),
                Type::Number if shows => format!("{number}{}", numbers(&slot.numbers)),
                Type::Number => number.into(),
                Type::Bool if !shows => "bool".into(),
                Type::Bool if slot.trues == 0 => "bool =false".into(),
                Type::Bool if slot.falses == 0 => "bool =true".into(),
                Type::Bool => format!("bool {} true", slot.trues),
                Type::Null => "null".into(),
            };
            let is_counted = kinds.len() > 1 && self.detail == Detail::Values;
            if is_counted { format!("{count}×{text}") } else { text }
        });
        let text = parts.collect::<Vec<_>>().join(" | ");
        if kinds.len() > 1 { format!("({text})") } else { text }
    }

    fn shows_values(self) -> bool {
        self.may_show && self.detail == Detail::Values
    }

    fn array(self, id: SlotId, depth: usize) -> String {
        let slot = &self.tally.slots[id];
        let lengths = span(slot.arrays, |length| length);
        match slot.elements {
            Some(elements) => format!("arr[{lengths}] of {}", self.inner(elements, depth)),
            None => format!("arr[{lengths}]"),
        }
    }

    fn object(self, id: SlotId, depth: usize) -> String {
        match self.tally.record_at(id).map(|record| &self.tally.records[record]) {
            Some(Record { map: Some(map), sizes, .. }) => {
                let keys = match map.keys.examples.first() {
                    Some(key) if self.shows_values() => format!(" keys like {}", example(key)),
                    _ => String::new(),
                };
                let sizes = span(*sizes, |size| size);
                format!("map[{sizes}{keys}] of {}", self.inner(map.values, depth))
            }
            Some(record) if record.fields.is_empty() => "{}".into(),
            _ => "obj".into(),
        }
    }

    fn inner(self, id: SlotId, depth: usize) -> String {
        if depth < DEEPEST { self.slot(id, depth + 1) } else { "…".into() }
    }

    fn strings(self, strings: &Strings) -> String {
        if self.detail < Detail::Values {
            return String::new();
        }
        let examples = if self.may_show { &strings.examples[..] } else { &[] };
        let distinct = strings.distinct();
        let list = examples.iter().map(example).collect::<Vec<_>>().join("|");
        let is_complete =
            examples.len() == distinct && examples.iter().all(|example| !example.is_cut);
        if is_complete && list.len() <= LIST_BYTES {
            return format!(" ={list}");
        }
        let shown = examples.iter().find(|example| !example.text.is_empty());
        let mut text = shown.map(|shown| format!(" {}", example(shown))).unwrap_or_default();
        if distinct > MOST_DISTINCT {
            text += &format!(" {MOST_DISTINCT}+ distinct");
        } else if strings.lengths.count > 1 {
            text += &format!(" {distinct} distinct");
        }
        text + &format!(" longest {}", strings.lengths.most)
    }
}

fn example(example: &Example) -> String {
    quote(&example.text) + if example.is_cut { "…" } else { "" }
}

fn numbers(numbers: &Numbers) -> String {
    let Numbers { range, distinct, has_fraction } = numbers;
    // A set says more than a range only if its values repeat.
    let is_set = distinct.len() == 1
        || !has_fraction && distinct.len() <= MOST_LISTED && range.count > distinct.len() as u64;
    if !is_set || range.least.abs().max(range.most.abs()) >= EXACT {
        return format!(" {}", span(*range, number));
    }
    let mut sorted = distinct.clone();
    sorted.sort_by(f64::total_cmp);
    format!(" ={}", sorted.into_iter().map(number).collect::<Vec<_>>().join("|"))
}

/// From here on, a double does not hold every integer.
const EXACT: f64 = (1_u64 << 53) as f64;

fn number(value: f64) -> String {
    match value.abs() {
        size if size >= EXACT && size.is_finite() => format!("~{value:.3e}"),
        size if size < 1e-6 && size > 0.0 => format!("{value:e}"),
        _ => value.to_string(),
    }
}

fn span<T: Copy + PartialEq, S: Display>(span: Span<T>, show: impl Fn(T) -> S) -> String {
    if span.least == span.most {
        show(span.least).to_string()
    } else {
        format!("{}..{}", show(span.least), show(span.most))
    }
}
