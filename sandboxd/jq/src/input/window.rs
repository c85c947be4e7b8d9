//! The part of a stream that has been read and not yet used, and where it stands in its file.

use std::io::{self, ErrorKind, Read};
use std::mem;

use super::source::{Content, Stream};

/// simdjson reads this far past the end of a text.
pub const PADDING: usize = 64;
/// Reads start small, because each page that a cell touches costs it a fault.
const FIRST_READ: usize = 1 << 10;
const LARGEST_READ: usize = 64 << 10;

/// As jq counts: lines from 1, and the bytes before this place on its line.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Position {
    pub line: u64,
    pub column: u64,
}

impl Position {
    const START: Self = Self { line: 1, column: 0 };

    pub fn after(self, text: &[u8]) -> Self {
        match memchr::memrchr(b'\n', text) {
            Some(last) => Self {
                line: self.line + memchr::memchr_iter(b'\n', text).count() as u64,
                column: (text.len() - last - 1) as u64,
            },
            None => Self { line: self.line, column: self.column + text.len() as u64 },
        }
    }
}

pub struct Window {
    /// `None` once the stream has ended.
    stream: Option<Stream>,
    buffer: Vec<u8>,
    start: usize,
    end: usize,
    read_size: usize,
    /// Bytes of the stream that have left the buffer.
    dropped: u64,
    /// Lines are counted only when asked for: `position` is that of `buffer[counted]`.
    counted: usize,
    position: Position,
    before_waiting: Box<dyn Fn()>,
}

impl Window {
    pub fn new(before_waiting: Box<dyn Fn()>) -> Self {
        Self {
            stream: None,
            buffer: Vec::new(),
            start: 0,
            end: 0,
            read_size: FIRST_READ,
            dropped: 0,
            counted: 0,
            position: Position::START,
            before_waiting,
        }
    }

    pub fn open(&mut self, content: Content) -> io::Result<()> {
        (self.start, self.end, self.dropped, self.counted) = (0, 0, 0, 0);
        self.position = Position::START;
        if content.is_live() {
            (self.before_waiting)();
        }
        self.stream = Some(content.open()?);
        Ok(())
    }

    pub fn unread(&self) -> &[u8] {
        &self.buffer[self.start..self.end]
    }

    /// The unread bytes, then at least [`PADDING`] others.
    pub fn padded(&self) -> &[u8] {
        &self.buffer[self.start..]
    }

    pub fn consume(&mut self, count: usize) {
        self.start += count;
    }

    pub fn offset(&self) -> u64 {
        self.dropped + self.start as u64
    }

    pub fn position(&mut self) -> Position {
        let uncounted = mem::replace(&mut self.counted, self.start)..self.start;
        self.position = self.position.after(&self.buffer[uncounted]);
        self.position
    }

    pub fn waits(&self) -> bool {
        self.stream.as_ref().is_some_and(|stream| stream.waits)
    }

    /// Reads once more. False at the end of the stream.
    pub fn fill(&mut self) -> io::Result<bool> {
        self.position();
        let Some(stream) = &mut self.stream else { return Ok(false) };
        if self.start > 0 {
            self.buffer.copy_within(self.start..self.end, 0);
            self.dropped += self.start as u64;
            (self.start, self.counted, self.end) = (0, 0, self.end - self.start);
        }
        let room = self.end..self.end + self.read_size;
        if self.buffer.len() < room.end + PADDING {
            self.buffer.resize(room.end + PADDING, 0);
        }
        if stream.waits {
            (self.before_waiting)();
        }
        let count = loop {
            match stream.read(&mut self.buffer[room.clone()]) {
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                outcome => break outcome?,
            }
        };
        self.end += count;
        if count == 0 {
            self.stream = None;
        } else if count > self.read_size / 2 {
            self.read_size = (self.read_size * 4).min(LARGEST_READ);
        }
        Ok(count > 0)
    }

    /// Reads until `count` bytes are unread or the stream ends.
    pub fn fill_to(&mut self, count: usize) -> io::Result<()> {
        while self.unread().len() < count && self.fill()? {}
        Ok(())
    }

    /// Reads until `find` finds a byte, and returns its index among the unread ones.
    pub fn seek(&mut self, find: impl Fn(&[u8]) -> Option<usize>) -> io::Result<Option<usize>> {
        let mut searched = 0;
        loop {
            if let Some(index) = find(&self.unread()[searched..]) {
                return Ok(Some(searched + index));
            }
            searched = self.unread().len();
            if !self.fill()? {
                return Ok(None);
            }
        }
    }
}
