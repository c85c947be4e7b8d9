//! The one reader of inputs, for both engines, shape and the text steps. Each source is read by
//! itself, so nothing joins across files and every error names its file.

mod documents;
mod encoding;
mod piece;
mod problem;
mod scan;
mod source;
mod window;

pub use documents::{Container, PIECE_SIZE, Visitor};
pub use encoding::is_wide;
pub use piece::{Piece, strict};
pub use scan::is_space;
pub use source::{Content, Source, Stream, WholeFile};

use documents::Documents;
use problem::{Problem, Surroundings};
use window::Window;

use crate::failure::Failure;

pub struct Reader {
    waiting: std::vec::IntoIter<Source>,
    current: Option<Current>,
    documents: Documents,
    raw_input_flag: Option<String>,
}

struct Current {
    name: String,
    /// A step before this one may have had nothing to say. An empty file is a mistake.
    may_be_empty: bool,
    is_file_name: bool,
    documents: u64,
}

/// One line of raw input, without its line ending.
pub struct Line {
    pub text: String,
    pub terminated: bool,
}

impl Reader {
    /// `before_waiting` runs before each read that may block, to flush results.
    pub fn new(
        sources: Vec<Source>,
        raw_input_flag: Option<String>,
        piece_size: usize,
        before_waiting: impl Fn() + 'static,
    ) -> Self {
        let documents = Documents::new(Window::new(Box::new(before_waiting)), piece_size);
        Self { waiting: sources.into_iter(), current: None, documents, raw_input_flag }
    }

    /// Moves to the next source. False if there is none.
    pub fn next_source(&mut self) -> Result<bool, Failure> {
        let Some(Source { name, content }) = self.waiting.next() else { return Ok(false) };
        let may_be_empty = matches!(content, Content::Stdin);
        let is_file_name = content.is_file_name();
        self.current = Some(Current { name, may_be_empty, is_file_name, documents: 0 });
        self.documents.restart();
        self.documents.window.open(content).map_err(|error| self.describe(error.into()))?;
        Ok(true)
    }

    /// Visits the next document of this source. False at its end.
    pub fn document(&mut self, visitor: &mut impl Visitor) -> Result<bool, Failure> {
        let Some(current) = &mut self.current else { return Ok(false) };
        match self.documents.next(visitor) {
            Ok(false) if current.documents == 0 && !current.may_be_empty => {
                Err(self.describe(Problem::Empty))
            }
            Ok(found) => {
                current.documents += u64::from(found);
                Ok(found)
            }
            Err(problem) => Err(self.describe(problem)),
        }
    }

    /// Visits the next document of any source. False when all are read.
    pub fn next_document(&mut self, visitor: &mut impl Visitor) -> Result<bool, Failure> {
        while !self.document(visitor)? {
            if !self.next_source()? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The next line of this source.
    pub fn line(&mut self) -> Result<Option<Line>, Failure> {
        read_line(&mut self.documents.window).map_err(|problem| self.describe(problem))
    }

    /// The next line of any source.
    pub fn next_line(&mut self) -> Result<Option<Line>, Failure> {
        loop {
            match self.line()? {
                None if self.next_source()? => {}
                line => return Ok(line),
            }
        }
    }

    /// All the lines that are left. The last line of a file never runs into the next file.
    pub fn all_text(&mut self) -> Result<String, Failure> {
        let mut all = String::new();
        let mut owes_newline = false;
        while let Some(Line { text, terminated }) = self.next_line()? {
            all.extend(owes_newline.then_some('\n'));
            all += &text;
            all.extend(terminated.then_some('\n'));
            owes_newline = !terminated;
        }
        Ok(all)
    }

    /// The name of the source that is being read, or that will be read first.
    pub fn name(&self) -> Option<&str> {
        let first = self.waiting.as_slice().first().map(|source| source.name.as_str());
        self.current.as_ref().map(|current| current.name.as_str()).or(first)
    }

    /// The line on which the last document or line ended; 0 before the first.
    pub fn line_number(&mut self) -> u64 {
        let position = self.documents.window.position();
        position.line - u64::from(position.column == 0)
    }

    /// How many documents and bytes of this source have been read.
    pub fn progress(&self) -> (u64, u64) {
        let documents = self.current.as_ref().map_or(0, |current| current.documents);
        (documents, self.documents.window.offset())
    }

    /// About `size` bytes of whole lines that come next, if reading ahead cannot hold up results.
    pub fn lines_ahead(&mut self, size: usize) -> Result<&[u8], Failure> {
        if self.documents.window.waits() {
            return Ok(&[]);
        }
        self.documents.window.fill_to(size).map_err(|error| self.describe(error.into()))?;
        let unread = self.documents.window.unread();
        Ok(&unread[..memchr::memrchr(b'\n', unread).unwrap_or(0)])
    }

    /// Passes over whole documents from [`Self::lines_ahead`].
    pub fn skip(&mut self, bytes: usize) {
        self.documents.window.consume(bytes);
    }

    fn describe(&self, problem: Problem) -> Failure {
        let around = Surroundings {
            text: self.documents.failed_text(),
            earlier_documents: self.progress().0,
            is_file_name: self.current.as_ref().is_some_and(|current| current.is_file_name),
            raw_input: self.raw_input_flag.as_deref(),
        };
        problem.describe(self.name().unwrap_or_default(), &around)
    }
}

fn read_line(window: &mut Window) -> Result<Option<Line>, Problem> {
    let newline = window.seek(|text| memchr::memchr(b'\n', text))?;
    let start = window.position();
    let (text, length) = match (newline, window.unread()) {
        (None, []) => return Ok(None),
        (None, rest) => (rest, rest.len()),
        (Some(end), rest) => (rest[..end].strip_suffix(b"\r").unwrap_or(&rest[..end]), end + 1),
    };
    // The first line may be too short to tell by, or have its only NUL after the newline.
    let unread = window.unread();
    if is_wide(if start.line == 1 { &unread[..unread.len().min(256)] } else { text }) {
        return Err(Problem::Nul(start));
    }
    let line = Line { text: piece::utf8(text, start)?.into(), terminated: newline.is_some() };
    window.consume(length);
    Ok(Some(line))
}
