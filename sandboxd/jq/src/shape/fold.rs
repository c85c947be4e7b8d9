//! Folds maps (objects whose keys are data) and recursive structures, so that the tally stays as
//! small as the structure, however many keys and levels the data has.

use std::collections::HashMap;
use std::{iter, mem};

use super::keys::is_id;
use super::secrets::may_lead_to_secret;
use super::stats::{RecordId, Slot, SlotId, Strings, Type};
use super::tally::{Map, ROOT, Record, Tally};

/// How far up a record looks for one that it repeats.
const ANCESTORS_COMPARED: usize = 6;

/// Two things that have turned out to be one. The first takes over the second.
enum Merge {
    Slots(SlotId, SlotId),
    Records(RecordId, RecordId),
}

impl Tally {
    /// No slot id from before this call is valid after it, except the root's.
    pub fn fold(&mut self) {
        self.mark_named_values();
        let mut visited = vec![false; self.records.len()];
        // Each slot comes with the records above it, the key by which each was left, and whether
        // it lies beneath a secret.
        let mut waiting = vec![(ROOT, Vec::<(RecordId, Option<String>)>::new(), false)];
        while let Some((slot, mut above, mut is_secret)) = waiting.pop() {
            // Whatever is folded together with a secret has to be hidden with it.
            if !is_secret && self.slots[slot].is_secret {
                (above, is_secret) = (Vec::new(), true);
            }
            let elements = self.slots[slot].elements;
            waiting.extend(elements.map(|elements| (elements, above.clone(), is_secret)));
            let Some(mut record) = self.record_at(slot) else { continue };
            if mem::replace(&mut visited[record], true) {
                continue;
            }
            let repeated = above.iter().map(|(ancestor, key)| (self.resolve(*ancestor), key)).find(
                |(ancestor, key)| {
                    *ancestor != record
                        && key.as_ref().is_some_and(|key| self.repeats(record, *ancestor, key))
                },
            );
            if let Some((ancestor, _)) = repeated {
                self.merge(vec![Merge::Records(ancestor, record)]);
                record = self.resolve(ancestor);
            }
            if self.is_map(record) {
                let mut merges = Vec::new();
                self.make_map(record, &mut merges);
                self.merge(merges);
                record = self.resolve(record);
            }
            let Record { fields, map, .. } = &self.records[record];
            let fields = fields.iter().map(|field| (field.slot, Some(field.key.clone())));
            for (slot, key) in fields.chain(map.iter().map(|map| (map.values, None))) {
                if self.slots[slot].elements.is_some() || self.slots[slot].record.is_some() {
                    let nearest =
                        above[above.len().saturating_sub(ANCESTORS_COMPARED)..].iter().cloned();
                    waiting.push((slot, nearest.chain([(record, key)]).collect(), is_secret));
                }
            }
        }
        self.compact();
    }

    /// Whether `record`, found under the ancestor's `key`, has that key too and much the same others.
    fn repeats(&self, record: RecordId, ancestor: RecordId, key: &str) -> bool {
        let (record, ancestor) = (&self.records[record], &self.records[ancestor]);
        let types = |record: &Record| {
            record.index.get(key).map(|&index| self.containers(record.fields[index].slot))
        };
        let nests_alike =
            types(record).zip(types(ancestor)).is_some_and(|(one, other)| one & other != 0);
        nests_alike && likeness(record, ancestor) >= 0.5
    }

    /// A bit each for objects and arrays.
    fn containers(&self, slot: SlotId) -> u8 {
        let slot = &self.slots[slot];
        u8::from(slot.record.is_some())
            | u8::from(slot.elements.is_some() || slot.arrays.count > 0) << 1
    }

    fn is_map(&self, id: RecordId) -> bool {
        let record = &self.records[id];
        let keys = record.fields.len();
        if record.is_overfull() {
            return true;
        }
        if keys < 2 {
            return false;
        }
        let most = |count: usize| count * 10 >= keys * 9;
        let slots = || record.fields.iter().map(|field| &self.slots[field.slot]);
        let is_usual = |kind| most(slots().filter(|slot| is_only(slot, kind)).count());
        if !Type::NOT_NULL.into_iter().any(is_usual) {
            return false;
        }
        if most(record.fields.iter().filter(|field| is_id(&field.key)).count()) {
            return true;
        }
        let is_sparse =
            slots().map(Slot::count).sum::<u64>() * 5 < record.sizes.count * keys as u64;
        let is_everywhere =
            record.sizes.count > 1 && slots().all(|slot| slot.count() >= record.sizes.count);
        let inner: Vec<_> =
            record.fields.iter().filter_map(|field| self.record_at(field.slot)).collect();
        if most(inner.len()) {
            let alike = |pair: &&[RecordId]| {
                likeness(&self.records[pair[0]], &self.records[pair[1]]) >= 0.4
            };
            let are_alike = inner.windows(2).filter(alike).count() * 10 >= (inner.len() - 1) * 7;
            return keys >= 5 && are_alike && !is_everywhere || keys >= 20 && is_sparse;
        }
        keys >= 20 && is_sparse || keys >= 60 && record.sizes.count <= 1
    }

    /// Turns the fields into a map's values. The record has at least one field, or is a map.
    fn make_map(&mut self, id: RecordId, merges: &mut Vec<Merge>) {
        let record = &mut self.records[id];
        record.index = Default::default();
        for field in mem::take(&mut record.fields) {
            let map =
                record.map.get_or_insert(Map { keys: Strings::default(), values: field.slot });
            map.keys.add(&field.key);
            self.slots[field.slot].is_secret |= may_lead_to_secret(&field.key);
            merges.push(Merge::Slots(map.values, field.slot));
        }
        merges.reverse();
    }

    fn merge(&mut self, mut merges: Vec<Merge>) {
        // In a recursive structure, a slot can be taken over while a merge still names it.
        let mut moved = HashMap::new();
        while let Some(merge) = merges.pop() {
            match merge {
                Merge::Slots(into, from) => {
                    let [into, from] = [into, from].map(|slot| {
                        iter::successors(Some(slot), |slot| moved.get(slot).copied())
                            .last()
                            .unwrap_or(slot)
                    });
                    if into != from {
                        moved.insert(from, into);
                        self.merge_slots(into, from, &mut merges);
                    }
                }
                Merge::Records(into, from) => {
                    let (into, from) = (self.resolve(into), self.resolve(from));
                    if into != from {
                        self.merge_records(into, from, &mut merges);
                    }
                }
            }
        }
    }

    fn merge_slots(&mut self, into: SlotId, from: SlotId, merges: &mut Vec<Merge>) {
        let from = mem::take(&mut self.slots[from]);
        let into = &mut self.slots[into];
        merges
            .extend(into.elements.zip(from.elements).map(|(into, from)| Merge::Slots(into, from)));
        merges.extend(into.record.zip(from.record).map(|(into, from)| Merge::Records(into, from)));
        into.elements = into.elements.or(from.elements);
        into.record = into.record.or(from.record);
        into.absorb(from);
    }

    fn merge_records(&mut self, id: RecordId, from: RecordId, merges: &mut Vec<Merge>) {
        let from = mem::replace(
            &mut self.records[from],
            Record { merged_into: Some(id), ..Record::default() },
        );
        let into = &mut self.records[id];
        into.sizes.absorb(from.sizes);
        for field in from.fields {
            match into.index.get(&field.key) {
                Some(&index) => merges.push(Merge::Slots(into.fields[index].slot, field.slot)),
                None => {
                    into.index.insert(field.key.clone(), into.fields.len());
                    into.fields.push(field);
                }
            }
        }
        match (&mut into.map, from.map) {
            (Some(map), Some(other)) => {
                map.keys.absorb(other.keys);
                merges.push(Merge::Slots(map.values, other.values));
            }
            (map @ None, other) => *map = other,
            (Some(_), None) => {}
        }
        if into.map.is_some() {
            let mut more = Vec::new();
            self.make_map(id, &mut more);
            merges.append(&mut more);
        }
    }

    /// Drops the slots and records that merging has emptied, to make room for new ones.
    fn compact(&mut self) {
        let mut slots = vec![mem::take(&mut self.slots[ROOT])];
        let mut records: Vec<Record> = Vec::new();
        let mut new_ids = vec![None; self.records.len()];
        for next in 0.. {
            let Some(&Slot { elements, record, .. }) = slots.get(next) else { break };
            let record = record.map(|record| self.resolve(record));
            let mut keep = |slot: SlotId| {
                slots.push(mem::take(&mut self.slots[slot]));
                slots.len() - 1
            };
            let elements = elements.map(&mut keep);
            let record = record.map(|old| {
                *new_ids[old].get_or_insert_with(|| {
                    let mut record = mem::take(&mut self.records[old]);
                    record.fields.iter_mut().for_each(|field| field.slot = keep(field.slot));
                    record.map.iter_mut().for_each(|map| map.values = keep(map.values));
                    records.push(record);
                    records.len() - 1
                })
            });
            (slots[next].elements, slots[next].record) = (elements, record);
        }
        (self.slots, self.records) = (slots, records);
    }
}

/// Whether all values but nulls are of this type.
fn is_only(slot: &Slot, kind: Type) -> bool {
    slot.count_of(kind) + slot.nulls == slot.count()
}

/// The share of their keys that two records have in common.
fn likeness(one: &Record, other: &Record) -> f64 {
    if one.map.is_some() && other.map.is_some() {
        return 1.0;
    }
    let shared = one.fields.iter().filter(|field| other.index.contains_key(&field.key)).count();
    shared as f64 / (one.fields.len() + other.fields.len() - shared).max(1) as f64
}
