//! The structure of the input, from all of it, in about 4 KB of text.

mod describe;
mod fold;
mod json;
mod keys;
mod page;
mod pass;
mod path;
mod repeats;
mod secrets;
mod stats;
mod tally;

use sandboxd_launcher::builtin::Shape;

use crate::failure::Failure;
use crate::input::{Reader, Source};
use pass::Pass;
use path::Step;
use repeats::Repeats;
pub use secrets::is_secret_key;
use tally::ROOT;

pub fn describe(call: Shape, piece_size: usize) -> Result<String, Failure> {
    let at = path::parse(call.at.as_deref().unwrap_or_default())?;
    let sources = Source::list(call.input);
    if sources.is_empty() {
        return Err(Failure::new("there is no input to describe").hint("give JSON text or files"));
    }
    let files = sources.len();
    let reader = |sources| Reader::new(sources, call.hints.raw_input.clone(), piece_size, || {});
    let mut pass = Pass::over(reader(sources.clone()), &at, Repeats::default())?;
    if pass.repeats.were_found() {
        if sources.iter().any(|source| source.content.is_live()) {
            let cause = "a key repeats in a large object, and a pipe cannot be read a second time";
            return Err(
                Failure::new(cause).hint("put a jq step with the filter `.` before this one")
            );
        }
        drop(pass.tally);
        pass = Pass::over(reader(sources), &at, pass.repeats.for_second_pass())?;
        if pass.repeats.were_found() {
            return Err(Failure::new("a file changed while it was being read"));
        }
    }
    let Pass { documents, mut tally, .. } = pass;
    // Folding a map can bring a recursion to light, and the other way round.
    tally.fold();
    tally.fold();
    tally.spread_secrecy();

    let path = at.iter().fold(".".into(), |path: String, step| step.after(&path));
    let mut heading = count(documents, "document");
    if files > 1 {
        heading += &format!(" in {files} files");
    }
    if !at.is_empty() {
        match tally.slots[ROOT].count() {
            0 => {
                let failure = Failure::new(format_args!("there is nothing at {path} in {heading}"));
                return Err(failure.hint("leave out `at` to see the paths that exist"));
            }
            values => heading += &format!(", {} at {path}", count(values, "value")),
        }
    }
    let hides = |step: &Step| matches!(step, Step::Key(key) if secrets::may_lead_to_secret(key));
    Ok(page::write(&tally, &heading, path, call.values && !at.iter().any(hides)))
}

fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
