//! The reader, the shape pass and grep's patterns as pure functions, for fuzzers and property tests.
//!
//! `piece_size` is the size past which a document is read in pieces. A small one makes a small
//! input take the paths of a large one; it never changes which documents are read.

use sandboxd_launcher::builtin::{Hints, Input, Shape};

use crate::embedded::{Builder, Memo};
use crate::filter::Need;
use crate::input::{PIECE_SIZE, Reader, Source};
use crate::text::extended::{self, Dialect};

fn input(bytes: &[u8]) -> Input {
    Input::Text { name: "input".into(), bytes: bytes.into() }
}

/// A `grep` pattern in the default syntax, as each of the two engines is given it.
pub fn pattern(expression: &str) -> [Result<String, String>; 2] {
    [Dialect::Linear, Dialect::Perl].map(|dialect| extended::translate(expression, dialect))
}

/// Each document as compact JSON, or the error.
pub fn read(bytes: &[u8], piece_size: usize) -> Result<Vec<String>, String> {
    let mut reader = Reader::new(Source::list(input(bytes)), None, piece_size.max(1), || {});
    let (mut memo, mut documents) = (Memo::default(), Vec::new());
    loop {
        let mut builder = Builder::new(&Need::Whole, &mut memo);
        reader.next_document(&mut builder).map_err(|failure| failure.text)?;
        match builder.built {
            Some(value) => documents.push(value.to_json()),
            None => return Ok(documents),
        }
    }
}

/// Whether a cut can change the shape. Inside the name that starts a secret pair, it hides the name.
/// Between the uses of a repeated key, it changes the order in which `[]` meets the values.
fn must_stay_whole(bytes: &[u8], at: Option<&str>) -> bool {
    let Ok(documents) = read(bytes, PIECE_SIZE) else { return false };
    let (given, text) = (String::from_utf8_lossy(bytes), documents.concat());
    let colons = given.matches(':').count() + given.to_lowercase().matches(r"\u003a").count();
    let may_repeat_a_key = colons > text.matches(':').count();
    let mut names = text.split("[\"").skip(1).filter_map(|rest| rest.split("\",").next());
    may_repeat_a_key && at.is_some_and(|at| at.contains('['))
        || names.any(crate::shape::is_secret_key)
}

/// The shape, or the error. Input whose shape a cut could change is not cut below the usual size.
pub fn shape(
    bytes: &[u8],
    at: Option<&str>,
    values: bool,
    piece_size: usize,
) -> Result<String, String> {
    let call =
        Shape { input: input(bytes), at: at.map(Into::into), values, hints: Hints::default() };
    let least = if must_stay_whole(bytes, at) { PIECE_SIZE } else { 1 };
    crate::shape::describe(call, piece_size.max(least)).map_err(|failure| failure.text)
}
