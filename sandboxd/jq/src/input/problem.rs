//! What can be wrong with an input, and how it is put to the caller.

use std::io;

use super::window::Position;
use crate::failure::Failure;

#[derive(Debug)]
pub enum Problem {
    Unreadable(io::Error),
    Empty,
    NotUtf8(Position),
    Nul(Position),
    /// jq's words, with line and column.
    Syntax(String),
}

impl From<io::Error> for Problem {
    fn from(error: io::Error) -> Self {
        Self::Unreadable(error)
    }
}

/// What the reader knows about the place of a syntax error.
pub struct Surroundings<'a> {
    /// The text from the start of the document that failed; empty inside a large document.
    pub text: &'a [u8],
    pub earlier_documents: u64,
    /// The whole input looks like the name of a file.
    pub is_file_name: bool,
    /// What the caller calls `raw_input`.
    pub raw_input: Option<&'a str>,
}

impl Problem {
    pub fn at(cause: &str, position: Position) -> Self {
        Self::Syntax(format!("{cause} at line {}, column {}", position.line, position.column + 1))
    }

    pub fn describe(self, name: &str, around: &Surroundings) -> Failure {
        match self {
            Self::Unreadable(error) => Failure::reading(name, error),
            Self::Empty => Failure::new(format_args!("{name} is empty: it holds no JSON")),
            Self::NotUtf8(Position { line, column }) => Failure::new(format_args!(
                "{name} is not UTF-8 at line {line}, column {}",
                column + 1
            ))
            .hint("if it is text in another encoding, such as Latin-1, save it as UTF-8"),
            Self::Nul(Position { line, .. }) => Failure::new(format_args!(
                "{name} is not UTF-8 text: line {line} has a NUL byte"
            ))
            .hint(
                "it may be binary, UTF-32, or UTF-16 without a byte order mark; save it as UTF-8",
            ),
            Self::Syntax(cause) => {
                let failure = Failure::new(format_args!("{name} is not valid JSON: {cause}"));
                match advice(&cause, around) {
                    Some(advice) => failure.hint(advice),
                    None => failure,
                }
            }
        }
    }
}

fn advice(cause: &str, around: &Surroundings) -> Option<String> {
    let Surroundings { text, earlier_documents, is_file_name, raw_input } = *around;
    if is_file_name {
        return Some(
            "this parameter takes the JSON text itself; a file's name goes in `files`".into(),
        );
    }
    let mut first_lines = text.split(|byte| *byte == b'\n').take(5);
    if first_lines.any(|line| line.starts_with(b"```")) {
        return Some(
            "the text is in a Markdown fence; remove the ``` lines and all outside them".into(),
        );
    }
    if text.starts_with(b"<") && earlier_documents == 0 {
        return Some("it looks like HTML or XML".into());
    }
    if cause.starts_with("Unfinished") {
        return Some("it ends in the middle of a value, as if it were cut short".into());
    }
    // A log line may start with a bracket, as in `[INFO]`, but then no JSON follows the bracket.
    let is_structured = match text {
        [] | [b'{', ..] => true,
        [b'[', next, ..] => !next.is_ascii_alphanumeric(),
        _ => false,
    };
    if earlier_documents == 0 && is_structured {
        return None;
    }
    let flag = raw_input.unwrap_or("a filter with raw_input");
    Some(format!(
        "if this is a log in which some lines are not JSON, use {flag} to get each line as a string; \
         `fromjson?` then keeps the JSON ones"
    ))
}
