//! What is known about the values found at one path, in a fixed amount of memory.

use std::hash::{DefaultHasher, Hasher};

use super::secrets::is_secret_value;

/// Distinct values are counted up to here.
pub const MOST_DISTINCT: usize = 100;
/// A set of values up to this size is shown in full.
pub const MOST_LISTED: usize = 8;
const EXAMPLE_CHARS: usize = 40;
/// How much of a string is searched for a secret.
const EXAMINED_BYTES: usize = 1024;

pub type SlotId = usize;
pub type RecordId = usize;

/// The values at one path, by type.
#[derive(Default)]
pub struct Slot {
    pub nulls: u64,
    pub falses: u64,
    pub trues: u64,
    pub numbers: Numbers,
    pub strings: Strings,
    /// The lengths of arrays, and their elements.
    pub arrays: Span<u64>,
    pub elements: Option<SlotId>,
    pub objects: u64,
    pub record: Option<RecordId>,
    /// Some value here came under a key that looks like a secret.
    pub is_secret: bool,
}

#[derive(Clone, Copy)]
pub enum Type {
    Object,
    Array,
    String,
    Number,
    Bool,
    Null,
}

impl Type {
    pub const NOT_NULL: [Self; 5] =
        [Self::Object, Self::Array, Self::String, Self::Number, Self::Bool];
}

impl Slot {
    pub fn count_of(&self, kind: Type) -> u64 {
        match kind {
            Type::Object => self.objects,
            Type::Array => self.arrays.count,
            Type::String => self.strings.lengths.count,
            Type::Number => self.numbers.range.count,
            Type::Bool => self.falses + self.trues,
            Type::Null => self.nulls,
        }
    }

    pub fn counts(&self) -> impl Iterator<Item = (Type, u64)> {
        Type::NOT_NULL.into_iter().chain([Type::Null]).map(|kind| (kind, self.count_of(kind)))
    }

    pub fn count(&self) -> u64 {
        self.counts().map(|(_, count)| count).sum()
    }

    /// Takes over all but the other slot's elements and record.
    pub fn absorb(&mut self, other: Self) {
        self.nulls += other.nulls;
        self.falses += other.falses;
        self.trues += other.trues;
        self.objects += other.objects;
        self.is_secret |= other.is_secret;
        self.arrays.absorb(other.arrays);
        self.numbers.range.absorb(other.numbers.range);
        self.numbers.has_fraction |= other.numbers.has_fraction;
        other.numbers.distinct.into_iter().for_each(|number| self.numbers.note(number));
        self.strings.absorb(other.strings);
    }
}

#[derive(Clone, Copy, Default)]
pub struct Span<T> {
    pub count: u64,
    pub least: T,
    pub most: T,
}

impl<T: Copy + PartialOrd> Span<T> {
    pub fn add(&mut self, value: T) {
        self.absorb(Self { count: 1, least: value, most: value });
    }

    pub fn absorb(&mut self, other: Self) {
        // NaN is never less or more, so it stays only while nothing else has been seen.
        let is_unset = self.count == 0 || self.least.partial_cmp(&self.least).is_none();
        if other.count > 0 && (is_unset || other.least < self.least) {
            self.least = other.least;
        }
        if other.count > 0 && (is_unset || other.most > self.most) {
            self.most = other.most;
        }
        self.count += other.count;
    }
}

#[derive(Default)]
pub struct Numbers {
    pub range: Span<f64>,
    pub has_fraction: bool,
    /// Up to one more than [`MOST_LISTED`].
    pub distinct: Vec<f64>,
}

impl Numbers {
    pub fn add(&mut self, number: f64) {
        self.range.add(number);
        self.has_fraction = self.has_fraction || number.fract() != 0.0;
        self.note(number);
    }

    fn note(&mut self, number: f64) {
        if self.distinct.len() <= MOST_LISTED && !self.distinct.contains(&number) {
            self.distinct.push(number);
        }
    }
}

#[derive(Default)]
pub struct Strings {
    /// Only `most` counts characters; counting them in every string would be slow.
    pub lengths: Span<usize>,
    /// Sorted hashes of up to one more than [`MOST_DISTINCT`] values.
    hashes: Vec<u64>,
    /// The starts of the first distinct values that do not look like secrets.
    pub examples: Vec<Example>,
}

/// A string that comes in parts. Only its start is kept.
#[derive(Default)]
pub struct LongString {
    start: String,
    chars: usize,
    hasher: DefaultHasher,
}

impl LongString {
    pub fn push(&mut self, part: &str) {
        self.chars += part.chars().count();
        self.hasher.write(part.as_bytes());
        let room = EXAMINED_BYTES.saturating_sub(self.start.len());
        self.start += &part[..part.ceil_char_boundary(room)];
    }
}

pub struct Example {
    hash: u64,
    pub text: String,
    pub is_cut: bool,
}

impl Strings {
    pub fn add(&mut self, text: &str) {
        let could_be_longest = text.len() > self.lengths.most;
        self.lengths.add(if could_be_longest { text.chars().count() } else { 0 });
        if self.distinct() <= MOST_DISTINCT {
            let mut hasher = DefaultHasher::new();
            hasher.write(text.as_bytes());
            self.note(text, hasher.finish());
        }
    }

    /// Has the same effect as [`Self::add`] with the whole string.
    pub fn add_long(&mut self, string: LongString) {
        self.lengths.add(string.chars);
        self.note(&string.start, string.hasher.finish());
    }

    fn note(&mut self, text: &str, hash: u64) {
        // A secret shows by what follows it, as in `user:password@host`.
        if self.insert(hash)
            && self.examples.len() < MOST_LISTED
            && !is_secret_value(&text[..text.floor_char_boundary(EXAMINED_BYTES)])
        {
            let start: String = text.chars().take(EXAMPLE_CHARS).collect();
            self.examples.push(Example { hash, is_cut: start.len() < text.len(), text: start });
        }
    }

    pub fn distinct(&self) -> usize {
        self.hashes.len()
    }

    /// False if the hash is known, or if no more are counted.
    fn insert(&mut self, hash: u64) -> bool {
        match self.hashes.binary_search(&hash) {
            Err(index) if self.distinct() <= MOST_DISTINCT => self.hashes.insert(index, hash),
            _ => return false,
        }
        true
    }

    pub fn absorb(&mut self, other: Self) {
        self.lengths.absorb(other.lengths);
        for example in other.examples {
            if self.insert(example.hash) && self.examples.len() < MOST_LISTED {
                self.examples.push(example);
            }
        }
        for hash in other.hashes {
            self.insert(hash);
        }
    }
}
