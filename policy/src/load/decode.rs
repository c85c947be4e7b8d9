//! From TOML text to the types of `format`, without stopping at the first mistake.
//!
//! serde stops at its first error. So after each one the entry at fault is renamed or taken out,
//! and the rest is decoded again.

use serde::de::DeserializeOwned;
use toml::Spanned;
use toml::de::{DeTable, DeValue, ValueDeserializer};

use super::Loader;
use super::spanned::Span;
use crate::refusal::{closest, suggestion};

/// For one tool, or for all of the policy beside its tools. Bounds the work on a hopeless file.
const MOST_REPAIRS: usize = 50;

pub(super) type Toml<'a> = Spanned<DeValue<'a>>;

impl Loader<'_> {
    pub(super) fn parse<'t>(&mut self, text: &'t str) -> Option<Toml<'t>> {
        let (table, errors) = DeTable::parse_recoverable(text);
        let mut line_end = None;
        for error in errors.iter().take(MOST_REPAIRS) {
            let span = error.span().unwrap_or_default();
            // One slip tends to cause several errors on its line.
            if line_end.is_none_or(|end| span.start > end) {
                let rest = &text[text.floor_char_boundary(span.start)..];
                line_end = Some(span.start + rest.find('\n').unwrap_or(rest.len()));
                let fix = "write valid TOML: text goes in quotes, '...' keeps backslashes as they \
                           are, and no key or table may come twice";
                self.mistake(span, error.message(), fix);
            }
        }
        errors.is_empty().then(|| Spanned::new(0..0, DeValue::Table(table.into_inner())))
    }

    pub(super) fn decode<T: DeserializeOwned>(&mut self, mut toml: Toml) -> Option<T> {
        self.damaged = false;
        for _ in 0..MOST_REPAIRS {
            let error = match T::deserialize(ValueDeserializer::from(toml.clone())) {
                Ok(text) => return Some(text),
                Err(error) => error,
            };
            let span = error.span().unwrap_or(toml.span());
            let entry = entry_at(toml.get_mut(), &span);
            let mut right_key = None;
            if let Some((wrong, known)) = unknown_name(error.message(), "field") {
                self.mistake(span, format!("unknown key `{wrong}`"), suggestion(wrong, &known));
                right_key = closest(wrong, &known).map(str::to_owned);
            } else if let Some((wrong, known)) = unknown_name(error.message(), "variant") {
                self.mistake(span, format!("unknown value `{wrong}`"), suggestion(wrong, &known));
                self.damaged = true;
            } else {
                let key = entry.as_ref().map_or("this table", |(_, key)| key);
                let (found, wanted) = plain_words(error.message());
                self.mistake(span, format!("wrong kind of value for `{key}`{found}"), wanted);
                self.damaged = true;
            }
            let (table, key) = entry?;
            let (key, value) = table.remove_entry(key.as_str())?;
            if let Some(right_key) = right_key {
                table.entry(Spanned::new(key.span(), right_key.into())).or_insert(value);
            }
        }
        None
    }
}

pub(super) fn decodes_as<T: DeserializeOwned>(toml: Toml) -> bool {
    T::deserialize(ValueDeserializer::from(toml)).is_ok()
}

/// The innermost entry whose key, value or list element is at `span`, and the table that holds it.
fn entry_at<'a, 't>(
    value: &'a mut DeValue<'t>,
    span: &Span,
) -> Option<(&'a mut DeTable<'t>, String)> {
    fn is_at(value: &Toml, span: &Span) -> bool {
        let mut elements = value.get_ref().as_array().into_iter().flatten();
        value.span() == *span || elements.any(|element| is_at(element, span))
    }
    match value {
        DeValue::Array(array) => array.iter_mut().find_map(|it| entry_at(it.get_mut(), span)),
        DeValue::Table(table) => {
            let here = table.iter().find(|(key, value)| key.span() == *span || is_at(value, span));
            match here.map(|(key, _)| key.get_ref().to_string()) {
                Some(key) => Some((table, key)),
                None => table.iter_mut().find_map(|(_, value)| entry_at(value.get_mut(), span)),
            }
        }
        _ => None,
    }
}

/// Takes apart serde's "unknown field `x`, expected one of `a`, `b`".
fn unknown_name<'a>(message: &'a str, what: &str) -> Option<(&'a str, Vec<&'a str>)> {
    let rest = message.strip_prefix("unknown ")?.strip_prefix(what)?.strip_prefix(" `")?;
    let (wrong, known) = rest.rsplit_once("`, expected")?;
    Some((wrong, known.split('`').skip(1).step_by(2).collect()))
}

/// Turns serde's "invalid type: X, expected Y" into the words of a policy.
fn plain_words(message: &str) -> (String, String) {
    let (found, wanted) = message.rsplit_once("expected ").unwrap_or(("", "a word in quotes"));
    let wanted = match wanted {
        "a string" => "a string in quotes",
        "a boolean" => "true or false, without quotes",
        "a sequence" => "a list in [brackets]",
        "a JSON number" => "a number",
        "u8" => "a whole number from 0 to 255",
        "u32" | "usize" => "a whole number that is not negative",
        other => other,
    };
    let found = found.strip_prefix("invalid type: ").and_then(|it| it.split([' ', ',']).next());
    let found = found.map(|kind| match kind {
        "sequence" => ": a list".into(),
        "map" => ": a table".into(),
        "integer" | "floating" => ": a number".into(),
        other => format!(": a {other}"),
    });
    (found.unwrap_or_default(), format!("write {wanted}"))
}
