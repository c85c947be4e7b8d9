//! A parameter: which JSON it takes, and the text that comes of it.
//!
//! Clients send numbers, booleans and arrays as strings, and objects where a string is declared,
//! so a value is converted wherever that is exact. JSON is only skimmed, never built into a tree:
//! digits and key order stay as they were sent.

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use regex::Regex;
use schemars::JsonSchema;
use serde::de::{SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Number;
use serde_json::value::RawValue;

use crate::refusal::{excerpt, listed};
use crate::{Access, MAX_ARGUMENT_BYTES, MAX_FILES, PathKind, Root};

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Type {
    #[default]
    String,
    Integer,
    Number,
    Boolean,
    Object,
    File,
    Files,
    Dir,
    NewFile,
    Array,
}

#[derive(Debug, Default)]
pub(crate) struct Param {
    pub name: String,
    pub description: String,
    pub kind: Type,
    /// The type of each value: an array's `items`, `File` for `Files`, and otherwise `kind`.
    pub element: Type,
    pub required: bool,
    /// Empty if there is none.
    pub default: Vec<String>,
    /// Empty if any value will do.
    pub choices: Vec<String>,
    pub min: Option<Number>,
    pub max: Option<Number>,
    pub min_length: Option<usize>,
    pub max_length: Option<usize>,
    pub pattern: Option<Pattern>,
    pub flag: Option<String>,
    pub join: Option<String>,
    pub allow_dash: bool,
    pub secret: bool,
    /// What a path grants.
    pub access: Option<Access>,
    pub roots: Vec<Arc<Root>>,
    /// How many placeholders name it.
    pub uses: usize,
    /// How many of those are a step's `stdin` or `input`.
    pub uses_as_input: usize,
}

#[derive(Debug)]
pub(crate) struct Pattern {
    pub text: String,
    pub whole_value: Regex,
}

impl Type {
    pub fn name(self) -> &'static str {
        match self {
            Self::String => "string",
            Self::Integer => "integer",
            Self::Number => "number",
            Self::Boolean => "boolean",
            Self::Object => "object",
            Self::File => "file",
            Self::Files => "files",
            Self::Dir => "dir",
            Self::NewFile => "new_file",
            Self::Array => "array",
        }
    }

    /// The JSON for the text of one checked value.
    pub fn to_json(self, text: &str) -> String {
        match self {
            Self::Integer | Self::Number | Self::Boolean | Self::Object => text.into(),
            _ => serde_json::Value::from(text).to_string(),
        }
    }
}

impl Param {
    pub fn path_kind(&self) -> Option<PathKind> {
        match self.kind {
            Type::File => Some(PathKind::File),
            Type::Files => Some(PathKind::Files),
            Type::Dir => Some(PathKind::Dir),
            Type::NewFile => Some(PathKind::NewFile),
            _ => None,
        }
    }

    pub fn is_list(&self) -> bool {
        matches!(self.kind, Type::Array | Type::Files)
    }

    /// Whether it gives one argument for each of its values.
    pub fn spreads(&self) -> bool {
        self.is_list() && self.join.is_none()
    }

    pub fn is_free_text(&self) -> bool {
        self.element == Type::String && self.choices.is_empty() && self.pattern.is_none()
    }

    pub fn may_be_absent(&self) -> bool {
        !self.required && self.default.is_empty()
    }

    /// Data that goes only to a step's input can be of any size, and hold any character.
    pub fn is_bulk(&self) -> bool {
        self.uses > 0 && self.uses == self.uses_as_input
    }

    /// The checked values, or none if the argument counts as absent. An error completes a sentence
    /// that starts with the parameter's name.
    pub fn accept(&self, json: &str) -> Result<Vec<String>, String> {
        if json == "null" || (json == r#""""# && self.kind != Type::String) {
            return Ok(Vec::new());
        }
        if !self.is_list() {
            return Ok(vec![self.accept_one(json)?]);
        }
        let unquoted = serde_json::from_str::<String>(json).ok();
        let elements = Elements::of(unquoted.as_deref().unwrap_or(json)).filter(|elements| {
            // "[1]" is a glob.
            let all_text = || elements.first.iter().all(|json| json.starts_with('"'));
            unquoted.is_none() || self.kind != Type::Files || all_text()
        });
        match elements {
            None => Ok(vec![self.accept_one(json)?]),
            Some(Elements { count, .. }) if count > MAX_FILES => {
                Err(format!("has {count} elements, and the limit is {MAX_FILES}"))
            }
            Some(elements) => elements.first.iter().map(|json| self.accept_one(json)).collect(),
        }
    }

    pub fn accept_one(&self, json: &str) -> Result<String, String> {
        let text = match json.starts_with('"') {
            true => serde_json::from_str(json).map_err(|_| "holds half of a surrogate pair")?,
            false => json.to_owned(),
        };
        if !self.is_bulk() && text.len() > MAX_ARGUMENT_BYTES {
            return Err(too_long(text.len()));
        }
        if !self.is_bulk() && text.contains('\0') {
            return Err("holds a NUL character, which no argument or file name can".into());
        }
        let text = self.convert(text, json)?;
        match self.broken_rule(&text) {
            Some(rule) => Err(self.must(rule, &text)),
            None => Ok(text),
        }
    }

    fn convert(&self, text: String, json: &str) -> Result<String, String> {
        let word = text.trim();
        let (converted, wanted) = match self.element {
            Type::String if json != "null" => return Ok(text),
            Type::String => (None, "be a string"),
            Type::Integer => (integer(word).map(|value| value.to_string()), "be an integer"),
            Type::Number => (number(word).map(|_| word.into()), "be a number"),
            Type::Boolean => {
                let mut words = ["true", "false"].into_iter();
                (words.find(|it| word.eq_ignore_ascii_case(it)).map(Into::into), "be true or false")
            }
            Type::Object => {
                let valid =
                    word.starts_with('{') && serde_json::from_str::<&RawValue>(word).is_ok();
                (valid.then(|| word.into()), "be a JSON object")
            }
            _ => {
                let valid = !text.is_empty() && !json.starts_with(['[', '{', 'n']);
                (valid.then(|| text.clone()), "be a path")
            }
        };
        converted.ok_or_else(|| self.must(wanted, &text))
    }

    fn broken_rule(&self, text: &str) -> Option<String> {
        let same = |choice: &String| match self.element {
            Type::Number => number(choice) == number(text),
            _ => choice == text,
        };
        let compare = |bound: &Number| match self.element {
            Type::Integer => integer(text).partial_cmp(&bound.as_i128()),
            _ => number(text).partial_cmp(&bound.as_f64()),
        };
        let length = || text.chars().count();
        if !self.choices.is_empty() && !self.choices.iter().any(same) {
            Some(format!("be one of {}", listed(self.choices.iter().take(100))))
        } else if let Some(min) = &self.min
            && compare(min) == Some(Ordering::Less)
        {
            Some(format!("be at least {min}"))
        } else if let Some(max) = &self.max
            && compare(max) == Some(Ordering::Greater)
        {
            Some(format!("be at most {max}"))
        } else if let Some(min) = self.min_length.filter(|min| length() < *min) {
            Some(format!("be at least {min} characters long"))
        } else if let Some(max) = self.max_length.filter(|max| length() > *max) {
            Some(format!("be at most {max} characters long"))
        } else if let Some(pattern) = &self.pattern
            && !pattern.whole_value.is_match(text)
        {
            Some(format!("match the pattern `{}`", pattern.text))
        } else {
            let separator = self.join.as_ref().filter(|it| !it.is_empty() && text.contains(*it));
            separator.map(|separator| format!("be free of {separator:?}, which separates them"))
        }
    }

    fn must(&self, rule: impl fmt::Display, given: &str) -> String {
        let subject = if self.is_list() { "takes values that must each" } else { "must" };
        match self.secret || self.is_bulk() {
            true => format!("{subject} {rule}"),
            false => format!("{subject} {rule}; got {}", excerpt(given)),
        }
    }
}

pub(crate) fn too_long(bytes: usize) -> String {
    format!("comes to {bytes} bytes, and the limit for one argument is 64 KiB")
}

fn integer(text: &str) -> Option<i128> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    whole.parse().ok().filter(|_| fraction.bytes().all(|digit| digit == b'0'))
}

fn number(text: &str) -> Option<f64> {
    serde_json::from_str(text).ok()
}

/// The elements of a JSON array. Those past the limit are only counted.
#[derive(Default)]
struct Elements<'a> {
    first: Vec<&'a str>,
    count: usize,
}

impl<'a> Elements<'a> {
    fn of(json: &'a str) -> Option<Self> {
        let mut reader = serde_json::Deserializer::from_str(json);
        let is_array = json.trim_start().starts_with('[');
        let elements = is_array.then(|| reader.deserialize_seq(Self::default()).ok())??;
        reader.end().ok().map(|()| elements)
    }
}

impl<'a> Visitor<'a> for Elements<'a> {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an array")
    }

    fn visit_seq<A: SeqAccess<'a>>(mut self, mut array: A) -> Result<Self, A::Error> {
        while let Some(element) = array.next_element::<&RawValue>()? {
            self.count += 1;
            if self.count <= MAX_FILES {
                self.first.push(element.get());
            }
        }
        Ok(self)
    }
}
