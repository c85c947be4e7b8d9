//! One file of a text step: unpacked, and told from a binary file by its start.

use std::io::{self, BufRead, BufReader, Chain, Cursor, Read};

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
    pub bytes: Chain<Cursor<Vec<u8>>, BufReader<Stream>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    /// Lines end in LF or CRLF.
    Text,
    /// Lines end in a bare CR, as Excel's "CSV (Macintosh)" has them.
    CrText,
    Binary,
}

impl<'a> TextFile<'a> {
    pub fn open(source: &'a InputFile) -> io::Result<Self> {
        let path = &source.path;
        let size = path.metadata()?.len();
        let capacity = (size as usize).clamp(START_BYTES, 128 << 10);
        let mut rest = BufReader::with_capacity(capacity, Content::File(path.clone()).open()?);
        skip_hole(&mut rest)?;
        let mut start = Vec::with_capacity(START_BYTES);
        rest.by_ref().take(START_BYTES as u64).read_to_end(&mut start)?;
        // Fonts and other tables look wide too, but hold zeros where text would have characters.
        if is_wide(&start) && !start.chunks(4).any(|unit| unit == [0; 4]) {
            return Err(io::Error::other(
                "it is UTF-32, or UTF-16 without a byte order mark; save it as UTF-8",
            ));
        }
        let path = path.to_string_lossy();
        let label = if path.contains(char::is_control) { format!("{path:?}") } else { path.into() };
        Ok(Self {
            source,
            label,
            size,
            form: Form::of(&start),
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

impl Form {
    /// A crash leaves one run of NULs in a log. A binary file has them all over.
    fn of(start: &[u8]) -> Self {
        let mut runs = memchr::memchr_iter(0, start).filter(|at| start.get(at + 1) != Some(&0));
        // The LF of a CRLF may lie just past the start.
        let has_return = || start.iter().take(START_BYTES - 1).any(|byte| *byte == b'\r');
        if runs.nth(1).is_some() {
            Self::Binary
        } else if !start.contains(&b'\n') && has_return() {
            Self::CrText
        } else {
            Self::Text
        }
    }
}
