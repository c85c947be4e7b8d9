//! The tally of all values by path: a graph of slots and records, whose size is capped.

use std::collections::HashMap;

use super::json::{Json, Kind};
use super::secrets::{is_secret_key, may_lead_to_secret, names_secret};
use super::stats::{RecordId, Slot, SlotId, Span, Strings};

pub const ROOT: SlotId = 0;
/// Past this, values at new paths are left out, and the shape says so.
pub const MOST_SLOTS: usize = 30_000;
/// An object with more distinct keys, or a longer one, is a map: its keys are data.
const MOST_FIELDS: usize = 500;
const LONGEST_KEY: usize = 200;

pub struct Tally {
    pub slots: Vec<Slot>,
    pub records: Vec<Record>,
    pub is_incomplete: bool,
}

/// The objects at one path, or at all the levels of a recursive structure.
#[derive(Default)]
pub struct Record {
    /// The number of members of each object.
    pub sizes: Span<u64>,
    pub fields: Vec<Field>,
    pub index: HashMap<String, usize>,
    /// Replaces the fields once the keys have turned out to be data.
    pub map: Option<Map>,
    pub merged_into: Option<RecordId>,
    /// Set after the last fold, if some path to it goes through a secret.
    pub is_secret: bool,
}

impl Record {
    pub fn is_overfull(&self) -> bool {
        self.fields.len() > MOST_FIELDS
            || self.fields.iter().any(|field| field.key.len() > LONGEST_KEY)
    }
}

pub struct Field {
    pub key: String,
    pub slot: SlotId,
}

pub struct Map {
    pub keys: Strings,
    pub values: SlotId,
}

impl Tally {
    pub fn new() -> Self {
        Self { slots: vec![Slot::default()], records: Vec::new(), is_incomplete: false }
    }

    pub fn add<'a>(&mut self, slot: SlotId, value: impl Json<'a>) {
        let stats = &mut self.slots[slot];
        match value.kind() {
            Kind::Null => stats.nulls += 1,
            Kind::Bool(false) => stats.falses += 1,
            Kind::Bool(true) => stats.trues += 1,
            Kind::Number(number) => stats.numbers.add(number),
            Kind::String(text) => stats.strings.add(text),
            Kind::Array => {
                let length = self.add_elements(slot, value, 0);
                self.end_array(slot, length);
            }
            Kind::Object => {
                let (mut size, mut likely) = (0, 0);
                value.members(|key, value| {
                    size += 1;
                    if let Some(member) = self.member_of(slot, key, &mut likely) {
                        self.add(member, value);
                    }
                });
                self.end_object(slot, size);
            }
        }
    }

    /// Adds the elements but not the array, which had `length` before them. Returns the new length.
    pub fn add_elements<'a>(&mut self, slot: SlotId, array: impl Json<'a>, mut length: u64) -> u64 {
        array.elements(|element| {
            if let Some(elements) = self.elements_of(slot) {
                self.slots[elements].is_secret |= length == 0 && names_secret(element);
                self.add(elements, element);
            }
            length += 1;
        });
        length
    }

    pub fn end_array(&mut self, slot: SlotId, length: u64) {
        self.slots[slot].arrays.add(length);
    }

    pub fn end_object(&mut self, slot: SlotId, size: u64) {
        self.slots[slot].objects += 1;
        let record = self.record_of(slot);
        self.records[record].sizes.add(size);
    }

    pub fn elements_of(&mut self, slot: SlotId) -> Option<SlotId> {
        if self.slots[slot].elements.is_none() {
            self.slots[slot].elements = self.new_slot(false);
        }
        self.slots[slot].elements
    }

    /// `likely` is the field after the last one found, since objects tend to keep one order of keys.
    pub fn member_of(&mut self, slot: SlotId, key: &str, likely: &mut usize) -> Option<SlotId> {
        let id = self.record_of(slot);
        let record = &mut self.records[id];
        if let Some(map) = &mut record.map {
            map.keys.add(key);
            let values = &mut self.slots[map.values];
            values.is_secret = values.is_secret || may_lead_to_secret(key);
            return Some(map.values);
        }
        let is_likely = record.fields.get(*likely).is_some_and(|field| field.key == key);
        if let Some(index) = if is_likely { Some(*likely) } else { record.index.get(key).copied() }
        {
            *likely = index + 1;
            return Some(record.fields[index].slot);
        }
        let slot = self.new_slot(is_secret_key(key))?;
        let record = &mut self.records[id];
        record.index.insert(key.into(), record.fields.len());
        record.fields.push(Field { key: key.into(), slot });
        Some(slot)
    }

    fn record_of(&mut self, slot: SlotId) -> RecordId {
        let record =
            self.slots[slot].record.map_or(self.records.len(), |record| self.resolve(record));
        if record == self.records.len() {
            self.records.push(Record::default());
        }
        self.slots[slot].record = Some(record);
        record
    }

    pub fn resolve(&self, mut record: RecordId) -> RecordId {
        while let Some(next) = self.records[record].merged_into {
            record = next;
        }
        record
    }

    /// The record of a slot that has held an object.
    pub fn record_at(&self, slot: SlotId) -> Option<RecordId> {
        self.slots[slot].record.map(|record| self.resolve(record))
    }

    fn new_slot(&mut self, is_secret: bool) -> Option<SlotId> {
        if self.slots.len() == MOST_SLOTS {
            self.is_incomplete = true;
            return None;
        }
        self.slots.push(Slot { is_secret, ..Slot::default() });
        Some(self.slots.len() - 1)
    }
}
