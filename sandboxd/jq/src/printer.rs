//! Prints results as jq does, through one buffer.

use std::io::{self, Write};

use qj::io::tape::{Layout, Scratch};
use qj::io::tape_eval::Output;
use qj::jq::value::print::{DumpSink, dump_to_sink};
use qj::jq::value::{DumpOptions, Value};

use crate::failure::Failure;

const BUFFER_SIZE: usize = 32 << 10;

#[derive(Clone, Copy, Default)]
pub struct Style {
    pub raw: bool,
    pub compact: bool,
    pub sort_keys: bool,
    /// Several results come out as one array.
    pub collect: bool,
}

pub struct Printer<W> {
    style: Style,
    options: DumpOptions,
    layout: Layout,
    collected: Vec<Value>,
    pub buffer: Buffer<W>,
}

/// Drops what it is given once a write has failed.
pub struct Buffer<W> {
    bytes: Vec<u8>,
    flushed: usize,
    pub out: W,
    error: Option<io::Error>,
}

impl<W: Write> Buffer<W> {
    pub fn new(out: W) -> Self {
        Self { bytes: Vec::new(), flushed: 0, out, error: None }
    }

    pub fn write(&mut self, bytes: &[u8]) {
        if bytes.len() < BUFFER_SIZE {
            self.bytes.extend_from_slice(bytes);
            self.checkpoint();
        } else {
            self.flush();
            self.send(bytes);
        }
    }

    pub fn flush(&mut self) {
        let mut bytes = std::mem::take(&mut self.bytes);
        self.send(&bytes);
        bytes.clear();
        self.bytes = bytes;
    }

    fn send(&mut self, bytes: &[u8]) {
        if self.error.is_none() && !bytes.is_empty() {
            self.error = self.out.write_all(bytes).and_then(|()| self.out.flush()).err();
            self.flushed += bytes.len();
        }
    }

    /// All the bytes that it has been given.
    pub fn total(&self) -> usize {
        self.flushed + self.bytes.len()
    }

    pub fn has_failed(&self) -> bool {
        self.error.is_some()
    }
}

impl<W: Write> DumpSink for Buffer<W> {
    fn buf(&mut self) -> &mut Vec<u8> {
        &mut self.bytes
    }

    fn checkpoint(&mut self) {
        if self.bytes.len() >= BUFFER_SIZE {
            self.flush();
        }
    }
}

impl<W: Write> Printer<W> {
    pub fn new(style: Style, out: W) -> Self {
        let spacing = if style.compact { DumpOptions::compact() } else { DumpOptions::pretty() };
        let options = DumpOptions { sort_keys: style.sort_keys, ..spacing };
        let layout = Layout::new(&options).expect("only colours have no layout");
        Self { style, options, layout, collected: Vec::new(), buffer: Buffer::new(out) }
    }

    pub fn value(&mut self, value: Value) {
        if self.style.collect { self.collected.push(value) } else { self.print(&value) }
    }

    fn print(&mut self, value: &Value) {
        match value.as_str() {
            Some(text) if self.style.raw => self.buffer.write(text.as_bytes()),
            _ => dump_to_sink(value, &self.options, &mut self.buffer),
        }
        self.buffer.write(b"\n");
    }

    /// A result that is still on the parser's tape, which cannot be collected.
    pub fn on_tape(&mut self, result: &Output, scratch: &mut Scratch) {
        match result.as_str() {
            Some(text) if self.style.raw => self.buffer.write(text.as_bytes()),
            _ => result.dump(&self.layout, scratch, &mut self.buffer),
        }
        self.buffer.write(b"\n");
    }

    pub fn finish(&mut self) -> Result<(), Failure> {
        let mut collected = std::mem::take(&mut self.collected);
        if collected.len() > 1 {
            self.print(&Value::from(collected));
        } else if let Some(only) = collected.pop() {
            self.print(&only);
        }
        self.buffer.flush();
        self.buffer.error.take().map_or(Ok(()), |error| Err(Failure::writing(error)))
    }
}
