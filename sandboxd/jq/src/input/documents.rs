//! Splits one stream into documents, and a large document into pieces.
//!
//! A piece is small enough to stay in the processor's cache, so the parser's memory does not grow
//! with the document. A cut is first guessed (the end of the line, or a comma that looks like the
//! last one). A guess is right if the text up to it parses, and only a wrong one costs a scan.

use memchr::{memchr, memmem};
use qj::io::simd::{Parsed, SimdParser};
use qj::jq::value::parse::MAX_PARSING_DEPTH;

use super::piece::{self, Ending, LARGEST_ON_TAPE, Piece};
use super::problem::Problem;
use super::scan::{self, Scan, Separator};
use super::window::{PADDING, Window};

/// A document or a member that is still open after this many bytes is read in pieces.
pub const PIECE_SIZE: usize = 16 << 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Container {
    Array,
    Object,
    /// A long string. Its members are parts of its text.
    String,
}

impl Container {
    fn opened_by(bracket: u8) -> Self {
        match bracket {
            b'[' => Self::Array,
            b'{' => Self::Object,
            _ => Self::String,
        }
    }

    fn brackets(self) -> [u8; 2] {
        match self {
            Self::Array => *b"[]",
            Self::Object => *b"{}",
            Self::String => *b"\"\"",
        }
    }
}

/// Receives one document: either whole, or as `open`, any number of `members` and nested
/// containers, and `close`.
pub trait Visitor {
    fn document(&mut self, _piece: Piece<'_>) {}
    /// `key` is the container's key in the open object, if it is in one.
    fn open(&mut self, _key: Option<&str>, _container: Container) {}
    /// The next members of the open container, in a container of the same kind.
    fn members(&mut self, _piece: Piece<'_>) {}
    fn close(&mut self) {}
    /// The checked text of what has been visited, without comments and trailing commas.
    fn text(&mut self, _text: &[u8]) {}
    /// Space and comments between the texts.
    fn gap(&mut self, _gap: &[u8]) {}
}

pub struct Documents {
    pub window: Window,
    parser: SimdParser,
    /// A piece that needs brackets or repairs.
    copy: Vec<u8>,
    piece_size: usize,
    /// A line is searched and tried once, however many documents are on it.
    guess_lines_from: u64,
    /// The containers of a large document that are open.
    open: Vec<Container>,
    separator: Option<Separator>,
}

impl Documents {
    pub fn new(window: Window, piece_size: usize) -> Self {
        Self {
            window,
            parser: SimdParser::new(),
            copy: Vec::new(),
            piece_size,
            guess_lines_from: 0,
            open: Vec::new(),
            separator: None,
        }
    }

    /// To be called when the window has a new stream.
    pub fn restart(&mut self) {
        self.guess_lines_from = 0;
    }

    /// After an error, the text of the document that has it, unless its start is gone.
    pub fn failed_text(&self) -> &[u8] {
        if self.open.is_empty() { self.window.unread() } else { &[] }
    }

    /// Visits the next document. False at the end of the stream.
    pub fn next(&mut self, visitor: &mut impl Visitor) -> Result<bool, Problem> {
        let Some(first) = self.skip_gap(visitor)? else { return Ok(false) };
        if self.guess_line(visitor) {
            return Ok(true);
        }
        if !matches!(first, b'[' | b'{' | b'"') {
            let end = self.window.seek(scan::end_of_word)?;
            self.whole(end.unwrap_or(self.window.unread().len()).max(1), visitor)?;
            return Ok(true);
        }
        let mut scan = Scan::document();
        loop {
            let unread = self.window.unread();
            let limit = unread.len().min(self.piece_size);
            if let Some(last) = scan.advance(&unread[..limit], false) {
                self.whole(last + 1, visitor)?;
            } else if limit == self.piece_size {
                self.in_pieces(first, visitor)?;
            } else if self.window.fill()? {
                continue;
            } else {
                self.whole(self.window.unread().len(), visitor)?;
            }
            return Ok(true);
        }
    }

    fn guess_line(&mut self, visitor: &mut impl Visitor) -> bool {
        if self.window.offset() < self.guess_lines_from {
            return false;
        }
        let unread = self.window.unread();
        let newline = memchr(b'\n', &unread[..unread.len().min(LARGEST_ON_TAPE)]);
        self.guess_lines_from = self.window.offset() + newline.unwrap_or(unread.len()) as u64;
        newline.is_some_and(|end| self.whole_if_strict(end, visitor))
    }

    fn whole_if_strict(&mut self, length: usize, visitor: &mut impl Visitor) -> bool {
        let text = self.window.padded();
        let visit = |parsed: Parsed| visitor.document(Piece::Tape(parsed));
        let is_strict = piece::strict(&mut self.parser, text, length, visit).is_some();
        if is_strict {
            visitor.text(&text[..length]);
            self.window.consume(length);
        }
        is_strict
    }

    fn whole(&mut self, length: usize, visitor: &mut impl Visitor) -> Result<(), Problem> {
        if !self.whole_if_strict(length, visitor) {
            self.copy.clear();
            self.copy.extend_from_slice(&self.window.unread()[..length]);
            let value = piece::lenient(&mut self.copy, self.window.position(), Ending::Real)?;
            visitor.document(Piece::Value(value));
            visitor.text(&self.copy);
            self.window.consume(length);
        }
        Ok(())
    }

    /// The unread text always starts with the bracket or comma before the next member.
    fn in_pieces(&mut self, bracket: u8, visitor: &mut impl Visitor) -> Result<(), Problem> {
        self.enter(None, bracket, visitor)?;
        while let Some(&container) = self.open.last() {
            if container == Container::String {
                self.string(visitor)?;
                continue;
            }
            let unread = self.window.unread();
            let nearby = &unread[..unread.len().min(4 * self.piece_size)];
            let guess = self.separator.as_ref().and_then(|separator| separator.last_in(nearby));
            if !guess.is_some_and(|comma| self.members_if_strict(container, comma, visitor)) {
                self.scan_members(container, visitor)?;
            }
        }
        Ok(())
    }

    fn scan_members(
        &mut self,
        container: Container,
        visitor: &mut impl Visitor,
    ) -> Result<(), Problem> {
        let mut scan = Scan::members();
        let mut limit = self.window.unread().len().min(self.piece_size);
        // With fresh text, one member is enough: the rest can be guessed.
        let mut stop_at_comma = self.separator.is_none();
        loop {
            let unread = self.window.unread();
            if let Some(bracket) = scan.advance(&unread[..limit], stop_at_comma) {
                self.members(container, bracket, visitor)?;
                return self.leave(visitor);
            }
            if let Some(comma) = scan.comma {
                self.separator = scan::separator(unread, comma);
                return self.members(container, comma, visitor);
            }
            let large = scan.child.or(scan.open_string(container == Container::Object));
            if let Some(child) = large.filter(|_| limit >= self.piece_size) {
                return self.descend(container, child, visitor);
            }
            if limit == unread.len() && !self.window.fill()? {
                return Err(self.unfinished(container));
            }
            limit = self.window.unread().len().min(limit + self.piece_size);
            stop_at_comma = true;
        }
    }

    /// Copies the first `length` unread bytes, with the container's bracket as the first of them.
    fn copy_members(&mut self, container: Container, length: usize) {
        self.copy.clear();
        self.copy.extend_from_slice(&self.window.unread()[..length]);
        self.copy[0] = container.brackets()[0];
    }

    /// Copies the members before the comma or bracket at `end`, as a container.
    fn copy_container(&mut self, container: Container, end: usize) -> Ending {
        self.copy_members(container, end + 1);
        if self.copy[end] != b',' {
            return Ending::Real;
        }
        self.copy[end] = container.brackets()[1];
        Ending::Cut
    }

    fn members_if_strict(
        &mut self,
        container: Container,
        end: usize,
        visitor: &mut impl Visitor,
    ) -> bool {
        self.copy_container(container, end);
        if self.copy[1..end].trim_ascii().is_empty() {
            return false;
        }
        self.copy.resize(end + 1 + PADDING, 0);
        let visit = |parsed: Parsed| visitor.members(Piece::Tape(parsed));
        let is_strict = piece::strict(&mut self.parser, &self.copy, end + 1, visit).is_some();
        if is_strict {
            visitor.text(&self.window.unread()[..end]);
            self.window.consume(end);
        }
        is_strict
    }

    fn members(
        &mut self,
        container: Container,
        end: usize,
        visitor: &mut impl Visitor,
    ) -> Result<(), Problem> {
        if self.members_if_strict(container, end, visitor) {
            return Ok(());
        }
        let ending = self.copy_container(container, end);
        let start = self.window.position();
        let value = piece::lenient(&mut self.copy, start, ending)?;
        let is_empty = self.copy[1..end].trim_ascii().is_empty();
        if is_empty && ending == Ending::Cut {
            return Err(Problem::at("Expected value before ','", start.after(&self.copy[..end])));
        }
        visitor.members(Piece::Value(value));
        let lead = self.window.unread()[0];
        let is_trailing_comma = is_empty && lead == b',';
        self.copy[0] = if is_trailing_comma { b' ' } else { lead };
        visitor.text(&self.copy[..end]);
        self.window.consume(end);
        Ok(())
    }

    fn string(&mut self, visitor: &mut impl Visitor) -> Result<(), Problem> {
        let mut start = self.window.position();
        visitor.text(b"\"");
        self.window.consume(1);
        loop {
            let unread = self.window.unread();
            let (length, is_last) = scan::string_part(
                &unread[..unread.len().min(self.piece_size + scan::LONGEST_ESCAPE)],
            );
            if length == 0 && !is_last {
                if self.window.fill()? {
                    continue;
                }
                return Err(Problem::at("Unfinished string at EOF", self.window.position()));
            }
            self.copy = [b"\"", &unread[..length], b"\"", &[0; PADDING]].concat();
            let visit = |parsed: Parsed| visitor.members(Piece::Tape(parsed));
            if piece::strict(&mut self.parser, &self.copy, length + 2, visit).is_none() {
                visitor.members(Piece::Value(piece::lenient(
                    &mut self.copy[..length + 2],
                    start,
                    Ending::Cut,
                )?));
            }
            visitor.text(&unread[..length]);
            self.window.consume(length);
            start.column += length as u64;
            if is_last {
                return self.leave(visitor);
            }
        }
    }

    /// Opens the container at `child`, which is too large to be part of a piece.
    fn descend(
        &mut self,
        container: Container,
        child: usize,
        visitor: &mut impl Visitor,
    ) -> Result<(), Problem> {
        self.copy_members(container, child);
        self.copy.extend([b'[', b']', container.brackets()[1]]);
        let member = piece::lenient(&mut self.copy, self.window.position(), Ending::Cut)?;
        let key = member.as_object().and_then(|object| object.keys().next());
        self.copy[0] = self.window.unread()[0];
        visitor.text(&self.copy[..child]);
        self.window.consume(child);
        self.enter(key.map(|key| key.as_str()), self.window.unread()[0], visitor)
    }

    fn enter(
        &mut self,
        key: Option<&str>,
        bracket: u8,
        visitor: &mut impl Visitor,
    ) -> Result<(), Problem> {
        if self.open.len() == MAX_PARSING_DEPTH {
            return Err(Problem::at("Exceeds depth limit for parsing", self.window.position()));
        }
        self.open.push(Container::opened_by(bracket));
        self.separator = None;
        visitor.open(key, Container::opened_by(bracket));
        Ok(())
    }

    /// Consumes the closing bracket, and any that follow it.
    fn leave(&mut self, visitor: &mut impl Visitor) -> Result<(), Problem> {
        self.separator = None;
        loop {
            visitor.text(&self.window.unread()[..1]);
            visitor.close();
            self.window.consume(1);
            self.open.pop();
            let Some(&outer) = self.open.last() else { return Ok(()) };
            let cause = match self.skip_gap(visitor)? {
                Some(b',') => return Ok(()),
                Some(byte) if byte == outer.brackets()[1] => continue,
                Some(_) => "Expected separator between values",
                None => "Unfinished JSON term at EOF",
            };
            return Err(Problem::at(cause, self.window.position()));
        }
    }

    fn unfinished(&mut self, container: Container) -> Problem {
        self.copy_members(container, self.window.unread().len());
        let start = self.window.position();
        let outcome = piece::lenient(&mut self.copy, start, Ending::Cut);
        outcome.err().unwrap_or_else(|| Problem::at("Unfinished JSON term at EOF", start))
    }

    /// Skips space, comments and the byte order marks of joined files. Returns the next byte.
    fn skip_gap(&mut self, visitor: &mut impl Visitor) -> Result<Option<u8>, Problem> {
        loop {
            let unread = self.window.unread();
            let spaces = unread.iter().take_while(|byte| scan::is_space(byte)).count();
            self.pass(spaces, visitor);
            match *self.window.unread() {
                [b'/', b'/', ..] => {
                    let end = self.window.seek(scan::end_of_line)?;
                    self.pass_comment(end.unwrap_or(self.window.unread().len()), visitor)?;
                }
                [b'/', b'*', ..] => {
                    let start = self.window.position();
                    if !self.skip_block_comment(visitor)? {
                        return Err(Problem::at("Unfinished comment", start));
                    }
                }
                [0xef, 0xbb, 0xbf, ..] if self.open.is_empty() => self.pass(3, visitor),
                [] | [b'/'] | [0xef] | [0xef, 0xbb] => {
                    if !self.window.fill()? {
                        return Ok(self.window.unread().first().copied());
                    }
                }
                [byte, ..] => return Ok(Some(byte)),
            }
        }
    }

    /// False if the stream ends before the comment does.
    fn skip_block_comment(&mut self, visitor: &mut impl Visitor) -> Result<bool, Problem> {
        self.pass(2, visitor);
        loop {
            if let Some(index) = memmem::find(self.window.unread(), b"*/") {
                self.pass_comment(index + 2, visitor)?;
                return Ok(true);
            }
            // The last character may be incomplete, or the `*` of the end.
            let tail =
                self.window.unread().iter().rev().take(4).position(|byte| byte & 0xc0 != 0x80);
            self.pass_comment(
                self.window.unread().len() - tail.map_or(0, |back| back + 1),
                visitor,
            )?;
            if !self.window.fill()? {
                return Ok(false);
            }
        }
    }

    /// A comment must be text wherever it stands, not only inside a piece.
    fn pass_comment(&mut self, length: usize, visitor: &mut impl Visitor) -> Result<(), Problem> {
        let start = self.window.position();
        piece::checked_text(&self.window.unread()[..length], start)?;
        self.pass(length, visitor);
        Ok(())
    }

    fn pass(&mut self, length: usize, visitor: &mut impl Visitor) {
        if length > 0 {
            visitor.gap(&self.window.unread()[..length]);
            self.window.consume(length);
        }
    }
}
