//! Parses one piece of text: with simdjson if it is strict JSON, and otherwise with jq's parser.

use std::iter;
use std::ops::Range;

use jsonc_parser::tokens::Token;
use jsonc_parser::{Scanner, ScannerOptions};
use qj::io::simd::{Parsed, SimdParser};
use qj::jq::value::{ParseFlags, Parser, Value};

use super::problem::Problem;
use super::scan;
use super::window::Position;

/// simdjson reserves 14 times its text. Only a huge key, number or comment makes a larger piece.
pub const LARGEST_ON_TAPE: usize = 1 << 20;

pub enum Piece<'a> {
    Tape(Parsed<'a>),
    Value(Value),
}

impl Piece<'_> {
    pub fn into_value(self) -> Value {
        match self {
            Self::Tape(parsed) => parsed.value().expect("simdjson accepted the text"),
            Self::Value(value) => value,
        }
    }
}

/// Parses `padded[..length]` if it is exactly one value in strict JSON and valid UTF-8.
pub fn strict<T>(
    parser: &mut SimdParser,
    padded: &[u8],
    length: usize,
    take: impl FnOnce(Parsed<'_>) -> T,
) -> Option<T> {
    // simdjson would skip a byte order mark.
    if length > LARGEST_ON_TAPE || !padded.first()?.is_ascii() {
        return None;
    }
    parser.parse_with(padded, 0, length, take).ok()
}

/// Whether the last bracket of a piece is in the file, or stands in for the comma at a cut.
#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    Real,
    Cut,
}

/// Parses what jq accepts beyond strict JSON (`NaN`, huge numbers, deep nesting), and comments and
/// trailing commas, which it overwrites with spaces.
pub fn lenient(text: &mut [u8], start: Position, ending: Ending) -> Result<Value, Problem> {
    let checked = checked_text(text, start)?;
    if let Ok(value) = parse_as_jq(text, start) {
        return Ok(value);
    }
    for extra in comments_and_trailing_commas(checked, ending) {
        text[extra].iter_mut().filter(|byte| **byte != b'\n').for_each(|byte| *byte = b' ');
    }
    parse_as_jq(text, start)
}

/// UTF-8 with no NUL.
pub fn checked_text(text: &[u8], start: Position) -> Result<&str, Problem> {
    match memchr::memchr(0, text) {
        Some(index) => Err(Problem::Nul(start.after(&text[..index]))),
        None => utf8(text, start),
    }
}

pub fn utf8(text: &[u8], start: Position) -> Result<&str, Problem> {
    str::from_utf8(text)
        .map_err(|error| Problem::NotUtf8(start.after(&text[..error.valid_up_to()])))
}

fn parse_as_jq(text: &[u8], start: Position) -> Result<Value, Problem> {
    // jq counts in 32 bits.
    let clamp = |count: u64| count.min(1 << 30) as i32;
    let mut parser = Parser::resume(ParseFlags::default(), clamp(start.line), clamp(start.column));
    // A bare word ends at a space. Without one, jq would place its error at the end of the file.
    let is_word = !matches!(text.first(), Some(b'[' | b'{' | b'"'));
    let parts = text.chunks(64 << 10).chain(is_word.then_some(&b" "[..])).chain([&[][..]]);
    let mut found = None;
    for part in parts {
        parser.set_buf(part, !part.is_empty());
        while let Some(value) = parser.next() {
            let value = value.map_err(|error| Problem::Syntax(error.to_string()))?;
            if found.replace(value).is_some() {
                return Err(Problem::at("Expected separator between values", start));
            }
        }
    }
    found.ok_or_else(|| Problem::at("Expected a value", start))
}

fn comments_and_trailing_commas(text: &str, ending: Ending) -> Vec<Range<usize>> {
    let mut extras = Vec::new();
    let (mut after_value, mut comma) = (false, None);
    for (token, range) in tokens(text) {
        match token {
            Token::CommentLine(_) | Token::CommentBlock(_) => extras.push(range),
            Token::CloseBrace | Token::CloseBracket => {
                let is_real = ending == Ending::Real || range.end < text.len();
                extras.extend(comma.take().filter(|_| is_real));
                after_value = true;
            }
            Token::Comma => (comma, after_value) = (after_value.then_some(range), false),
            Token::OpenBrace | Token::OpenBracket | Token::Colon => {
                (comma, after_value) = (None, false)
            }
            _ => (comma, after_value) = (None, true),
        }
    }
    extras
}

/// The scanner refuses some values that jq takes, such as `-inf` and `"\udc00"`. Each of those is
/// given as a `null`, and is left for jq to judge.
fn tokens(text: &str) -> impl Iterator<Item = (Token<'_>, Range<usize>)> {
    let scanner_at = |start| (start, Scanner::new(&text[start..], &ScannerOptions::default()));
    let (mut base, mut scanner) = scanner_at(0);
    iter::from_fn(move || {
        let scanned = scanner.scan();
        let start = base + scanner.token_start();
        if let Ok(token) = scanned {
            return Some((token?, start..base + scanner.token_end()));
        }
        let length = match &text.as_bytes()[start..] {
            [b'"', rest @ ..] => match scan::string_part(rest) {
                (length, true) => length + 2,
                (_, false) => return None,
            },
            word => scan::end_of_word(word).filter(|length| *length > 0)?,
        };
        (base, scanner) = scanner_at(start + length);
        Some((Token::Null, start..base))
    })
}
