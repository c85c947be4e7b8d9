//! Which keys and values look like secrets. A shape shows no values for them.

use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, AhoCorasickKind, MatchKind};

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
    WORDS.find_iter(key).any(|word| word.pattern().as_usize() >= INNOCENT.len())
}

/// A well-known kind of token, a URL with a password, or text such as `token=...`.
pub fn is_secret_value(value: &str) -> bool {
    let authority = value.split_once("://").and_then(|(_, rest)| rest.split('/').next());
    let assigned = value.rsplit_once(['=', ':']).map_or("", |(names, _)| names);
    SECRET_STARTS.iter().any(|start| value.starts_with(start))
        || authority.is_some_and(|authority| authority.contains('@'))
        || is_secret_key(assigned)
}

/// For a key on the way to `at`, whose siblings are not seen: `.headers[].value` must hide as well.
pub fn may_lead_to_secret(key: &str) -> bool {
    is_secret_key(key) || key.eq_ignore_ascii_case("value")
}

/// In `{"name": "Authorization", "value": "..."}` it is the sibling that names the secret.
pub fn holds_named_value<'a>(key: &str, mut siblings: impl Iterator<Item = &'a str>) -> bool {
    key.eq_ignore_ascii_case("value")
        && siblings.any(|sibling| {
            sibling.eq_ignore_ascii_case("name") || sibling.eq_ignore_ascii_case("key")
        })
}
