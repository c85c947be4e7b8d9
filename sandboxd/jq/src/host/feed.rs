//! Writes the inputs for the host's jq as one stream of checked JSON, with their lines kept.

use std::cell::RefCell;
use std::io::Write;
use std::rc::Rc;
use std::sync::Mutex;

use qj::jq::value::print::{DumpSink, write_json_string};

use super::places::Places;
use crate::failure::Failure;
use crate::filter::Query;
use crate::input::{Content, Reader, Source, Visitor};
use crate::printer::Buffer;

pub struct Feed {
    sources: Vec<Source>,
    /// Raw lines go as JSON strings, because jq 1.6 breaks characters in a long raw line.
    raw: bool,
    slurp: bool,
    raw_input_flag: Option<String>,
    piece_size: usize,
}

impl Feed {
    pub fn new(query: &Query, sources: Vec<Source>, piece_size: usize) -> Self {
        Self {
            sources,
            piece_size,
            raw: query.raw_input,
            slurp: query.slurp,
            raw_input_flag: query.hints.raw_input.clone(),
        }
    }

    /// Notes each source in `places` before jq can see it. Stops early, with false, if jq stops
    /// reading.
    pub fn write_to(
        self,
        out: impl Write + 'static,
        places: &Mutex<Places>,
    ) -> Result<bool, Failure> {
        let buffer = Rc::new(RefCell::new(Buffer::new(out)));
        let flushed = buffer.clone();
        let flush = move || flushed.borrow_mut().flush();
        let mut reader = Reader::new(self.sources, self.raw_input_flag, self.piece_size, flush);
        let mut echo = Echo { buffer, newlines: 0, line_is_open: false };
        let note = |reader: &Reader, start| {
            let name = reader.name().unwrap_or_default().into();
            places.lock().expect("nothing panics with the lock").0.push((start, name));
        };
        let mut write_all = || {
            if self.raw && self.slurp {
                let text = reader.all_text()?;
                note(&reader, 0);
                echo.string(&text);
            }
            while !echo.is_unwanted() && reader.next_source()? {
                // jq may finish a document before it has counted the newline after it. With a blank
                // line between two sources, a count that is one short still falls in the right one.
                if echo.newlines > 0 {
                    echo.text(b"\n");
                }
                note(&reader, echo.newlines);
                while !echo.is_unwanted() && echo.next(&mut reader, self.raw)? {}
                echo.end_line();
            }
            Ok(())
        };
        let outcome = write_all();
        echo.end_line();
        echo.buffer.borrow_mut().flush();
        outcome.map(|()| !echo.is_unwanted())
    }

    /// The most that will be written, where that is known without reading.
    pub fn largest_size(&self) -> Option<usize> {
        // Packed or UTF-16 data is never valid UTF-8. An escape takes up to six bytes.
        let [Source { content: Content::Bytes(bytes), .. }] = &self.sources[..] else {
            return None;
        };
        let growth = if self.raw { 6 } else { 1 };
        str::from_utf8(bytes).ok().map(|text| text.len() * growth + "\"\"\n".len())
    }
}

struct Echo<W> {
    buffer: Rc<RefCell<Buffer<W>>>,
    newlines: u64,
    line_is_open: bool,
}

impl<W: Write> Echo<W> {
    fn next(&mut self, reader: &mut Reader, raw: bool) -> Result<bool, Failure> {
        if !raw {
            return reader.document(self);
        }
        Ok(reader.line()?.map(|line| self.string(&line.text)).is_some())
    }

    fn string(&mut self, text: &str) {
        write_json_string(text, false, self.buffer.borrow_mut().buf());
        self.text(b"\n");
    }

    fn end_line(&mut self) {
        if self.line_is_open {
            self.text(b"\n");
        }
    }

    fn is_unwanted(&self) -> bool {
        self.buffer.borrow().has_failed()
    }
}

impl<W: Write> Visitor for Echo<W> {
    fn text(&mut self, text: &[u8]) {
        self.newlines += memchr::memchr_iter(b'\n', text).count() as u64;
        self.line_is_open = text.last().map_or(self.line_is_open, |byte| *byte != b'\n');
        self.buffer.borrow_mut().write(text);
    }

    fn gap(&mut self, gap: &[u8]) {
        match memchr::memchr_iter(b'\n', gap).count() {
            0 => self.text(b" "),
            newlines => (0..newlines).for_each(|_| self.text(b"\n")),
        }
    }
}
