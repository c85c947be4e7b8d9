//! Why a call does not run, in words for the caller.

use std::fmt;

/// Names the cause and what to change. Never holds the value of a secret parameter.
#[derive(Clone, Debug, PartialEq)]
pub struct Refusal(String);

impl Refusal {
    pub fn new(message: impl Into<String>) -> Self {
        Self(message.into())
    }

    pub(crate) fn of_parameter(name: &str, problem: impl fmt::Display) -> Self {
        Self(format!("`{name}` {problem}"))
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for Refusal {}

/// The start of someone's text, quoted, with control characters escaped.
pub(crate) fn excerpt(text: &str) -> String {
    let end = text.floor_char_boundary(60);
    format!("{:?}{}", &text[..end], if end < text.len() { "..." } else { "" })
}

/// "`a`, `b`, `c`"
pub(crate) fn listed(names: impl IntoIterator<Item = impl fmt::Display>) -> String {
    names.into_iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ")
}

/// The known name that `wrong` is most likely a slip for.
pub(crate) fn closest<'a>(wrong: &str, known: &[&'a str]) -> Option<&'a str> {
    let wrong = wrong[..wrong.floor_char_boundary(100)].to_lowercase();
    let score = |name: &str| strsim::jaro_winkler(&wrong, name);
    let is_close =
        |name: &&str| score(name) > 0.85 || strsim::osa_distance(&wrong, name) <= name.len() / 3;
    known.iter().copied().filter(is_close).max_by(|a, b| score(a).total_cmp(&score(b)))
}

/// What to write in place of a name that is not among the `known` ones.
pub(crate) fn suggestion(wrong: &str, known: &[&str]) -> String {
    match closest(wrong, known) {
        Some(name) => format!("did you mean `{name}`?"),
        None if known.is_empty() => "there are none".into(),
        None => format!("choose from {}", listed(known.iter().take(40))),
    }
}
