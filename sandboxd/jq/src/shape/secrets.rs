//! Which keys and values look like secrets. A shape shows no values for them.

use std::mem;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, AhoCorasickKind, MatchKind};

use super::json::{Json, Kind};
use super::tally::{Record, Tally};

/// Innocent words win over the secret words inside them, by being longer.
const INNOCENT: &[&str] = &[
    "author",
    "bypass",
    "classname",
    "footprint",
    "keyboard",
    "keyword",
    "monkey",
    "passed",
    "passenger",
];
const SECRET: &[&str] = &[
    "auth",
    "authoriz",
    "authoris",
    "bearer",
    "cookie",
    "credential",
    "cvv",
    "dsn",
    "jwt",
    "key",
    "otp",
    "pass",
    "pin",
    "pincode",
    "private",
    "pwd",
    "salt",
    "secret",
    "session",
    "signature",
    "ssn",
    "token",
    "connectionstring",
    "connection_string",
];
const SECRET_STARTS: &[&str] = &[
    "-----BEGIN",
    "AKIA",
    "ASIA",
    "Basic ",
    "Bearer ",
    "eyJ",
    "ghp_",
    "github_pat_",
    "sk-",
    "sk_",
    "xox",
];

static WORDS: LazyLock<AhoCorasick> = LazyLock::new(|| {
    AhoCorasick::builder()
        .ascii_case_insensitive(true)
        .match_kind(MatchKind::LeftmostLongest)
        .kind(Some(AhoCorasickKind::NoncontiguousNFA))
        .prefilter(false)
        .build(INNOCENT.iter().chain(SECRET))
        .expect("a few short words")
});

pub fn is_secret_key(key: &str) -> bool {
    WORDS.find_iter(key).any(|word| match word.pattern().as_usize().checked_sub(INNOCENT.len()) {
        // Too many words hold these letters, as `shipping` does.
        Some(index) if SECRET[index] == "pin" => {
            is_word_boundary(key, word.start()) && is_word_boundary(key, word.end())
        }
        index => index.is_some(),
    })
}

/// In `snake_case`, `camelCase` and the like.
fn is_word_boundary(key: &str, index: usize) -> bool {
    let (before, after) = key.split_at(index);
    !before.ends_with(char::is_alphabetic)
        || !after.starts_with(char::is_alphabetic)
        || before.ends_with(char::is_lowercase) && after.starts_with(char::is_uppercase)
}

/// For the first element of an array: in `["Cookie", "sid=1"]` it names the secret.
pub fn names_secret<'a>(first: impl Json<'a>) -> bool {
    matches!(first.kind(), Kind::String(name) if name.len() <= 64 && is_secret_key(name))
}

/// A well-known kind of token, a URL with a password, or text such as `token=...`.
pub fn is_secret_value(value: &str) -> bool {
    let authority = value.split_once("://").and_then(|(_, rest)| rest.split('/').next());
    let assigned = value.rsplit_once(['=', ':']).map_or("", |(names, _)| names);
    SECRET_STARTS.iter().any(|start| value.starts_with(start))
        || authority.is_some_and(|authority| authority.contains('@'))
        || is_secret_key(assigned)
}

/// For a key whose siblings are not known, in a map or on the way to `at`: `.headers[].value` must
/// hide as well.
pub fn may_lead_to_secret(key: &str) -> bool {
    is_secret_key(key) || key.eq_ignore_ascii_case("value")
}

impl Tally {
    /// In `{"name": "Authorization", "value": "..."}` it is the sibling that names the secret.
    pub fn mark_named_values(&mut self) {
        for Record { fields, .. } in &self.records {
            let named =
                |key| fields.iter().filter(move |field| field.key.eq_ignore_ascii_case(key));
            // A full tally may have had no room for the name.
            if self.is_incomplete || named("name").chain(named("key")).next().is_some() {
                named("value").for_each(|field| self.slots[field.slot].is_secret = true);
            }
        }
    }

    /// Marks all that lies beneath a secret. A folded record has several paths, and one of them can
    /// turn out to be a secret's after the fold.
    pub fn spread_secrecy(&mut self) {
        self.mark_named_values();
        let mut waiting: Vec<_> =
            (0..self.slots.len()).filter(|slot| self.slots[*slot].is_secret).collect();
        while let Some(slot) = waiting.pop() {
            let mut beneath = Vec::from_iter(self.slots[slot].elements);
            if let Some(id) = self.record_at(slot)
                && !mem::replace(&mut self.records[id].is_secret, true)
            {
                let Record { fields, map, .. } = &self.records[id];
                beneath.extend(fields.iter().map(|field| field.slot));
                beneath.extend(map.iter().map(|map| map.values));
            }
            beneath.retain(|slot| !mem::replace(&mut self.slots[*slot].is_secret, true));
            waiting.append(&mut beneath);
        }
    }
}
