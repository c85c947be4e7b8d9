//! One file of a text step: unpacked, and told from a binary file by its start.

use std::io::{self, BufRead, BufReader, Chain, Cursor, Read};
use std::path::Path;

use sandboxd_launcher::builtin::InputFile;

use crate::input::{Content, Stream, is_wide};

const START_BYTES: usize = 8 << 10;

pub struct TextFile<'a> {
    pub source: &'a InputFile,
    /// The absolute path, for the output. It never holds a line break.
    pub label: String,
    /// As stored.
    pub size: u64,
    pub form: Form,
    /// A log with a progress bar, or a table with CR between its rows and LF inside a cell.
    pub has_mixed_endings: bool,
    pub bytes: Chain<Cursor<Vec<u8>>, BufReader<Stream>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    /// Lines end in LF or CRLF.
    Text,
    /// All lines end in a bare CR, as Excel's "CSV (Macintosh)" has them.
    CrText,
    Binary,
}

impl<'a> TextFile<'a> {
    pub fn open(source: &'a InputFile) -> io::Result<Self> {
        let size = source.path.metadata()?.len();
        let stream = Content::File(source.path.clone()).open()?;
        let mut rest =
            BufReader::with_capacity((size as usize).clamp(START_BYTES, 128 << 10), stream);
        skip_hole(&mut rest)?;
        let mut start = Vec::with_capacity(START_BYTES);
        rest.by_ref().take(START_BYTES as u64).read_to_end(&mut start)?;
        if is_wide(&start) && !is_table_of_numbers(&start) {
            return Err(io::Error::other(
                "it is UTF-32, or UTF-16 without a byte order mark; save it as UTF-8",
            ));
        }
        // A crash leaves one run of NULs in a log. A binary file has them all over.
        let mut nul_runs =
            memchr::memchr_iter(0, &start).filter(|at| start.get(at + 1) != Some(&0));
        let [returns, feeds] = [b'\r', b'\n'].map(|byte| memchr::memchr_iter(byte, &start).count());
        let form = if nul_runs.nth(1).is_some() {
            Form::Binary
        } else if feeds == 0 && has_only_returns(&source.path)? {
            Form::CrText
        } else {
            Form::Text
        };
        let path = source.path.to_string_lossy();
        Ok(Self {
            source,
            label: if path.contains(char::is_control) { format!("{path:?}") } else { path.into() },
            size,
            form,
            has_mixed_endings: form == Form::Text && returns > 2 * feeds + 1,
            bytes: Cursor::new(start).chain(rest),
        })
    }
}

/// A log that was rotated by truncation starts with as many NULs as it once had bytes.
fn skip_hole(bytes: &mut impl BufRead) -> io::Result<()> {
    if !bytes.fill_buf()?.starts_with(&[0; 8]) {
        return Ok(());
    }
    loop {
        match bytes.fill_buf()?.iter().take_while(|byte| **byte == 0).count() {
            0 => return Ok(()),
            count => bytes.consume(count),
        }
    }
}

/// Fonts and sounds look wide too, but hold numbers that would be control characters.
fn is_table_of_numbers(start: &[u8]) -> bool {
    let is_small = |unit: &[u8]| matches!(unit, [0, 1..=3] | [1..=3, 0]);
    start.chunks(4).any(|unit| unit == [0; 4] || unit.chunks(2).any(is_small))
}

fn has_only_returns(path: &Path) -> io::Result<bool> {
    let (mut bytes, mut has_return) = (BufReader::new(Content::File(path.into()).open()?), false);
    loop {
        let part = bytes.fill_buf()?;
        if part.is_empty() || memchr::memchr(b'\n', part).is_some() {
            return Ok(has_return && part.is_empty());
        }
        has_return |= memchr::memchr(b'\r', part).is_some();
        let length = part.len();
        bytes.consume(length);
    }
}
