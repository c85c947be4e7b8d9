//! Runs a filter on the lines of a large file with several threads.
//!
//! A worker takes only the plain case: lines that each hold one strict JSON value, on which the
//! filter succeeds. It stops at any other line, and the main loop goes on from there, so errors and
//! their order are the same as with one thread.

use std::cell::RefCell;
use std::io::{self, Write};
use std::thread;

use qj::io::simd::SimdParser;
use sandboxd_launcher::builtin::MemoryLimit;

use super::build::{Builder, Memo};
use super::machine::{self, AnswerOrBuild, Shortcut};
use crate::failure::Failure;
use crate::filter::{Query, is_pure};
use crate::input::{self, Piece, Reader, Visitor};
use crate::printer::{Buffer, Printer};

/// The input of one worker in one round.
pub const SHARE: usize = 1 << 20;
const LARGEST_OUTPUT: usize = 8 * SHARE;
const STACK: usize = 16 << 20;
/// Each worker runs the filter, so each may use as much memory as the main loop would.
const MEMORY_PER_WORKER: u64 = 256 << 20;
/// One thread reads for all, and cannot keep more than these busy.
const MOST_WORKERS: usize = 8;

pub fn workers(threads: usize, memory: MemoryLimit) -> usize {
    let affordable = match memory {
        MemoryLimit::Unlimited => MOST_WORKERS,
        MemoryLimit::Reserved(bytes) | MemoryLimit::Resident(bytes) => {
            (bytes / MEMORY_PER_WORKER) as usize
        }
    };
    threads.min(affordable).min(MOST_WORKERS)
}

/// Splits whole lines among threads. A share has no result if its thread could not start.
pub fn in_shares<T: Send>(
    lines: &[u8],
    workers: usize,
    work: impl Fn(&[u8]) -> Option<T> + Sync,
) -> Vec<(&[u8], Option<T>)> {
    let size = lines.len().div_ceil(workers).max(SHARE / 4);
    let mut shares = Vec::new();
    let mut rest = lines;
    while !rest.is_empty() {
        let newline = rest.get(size..).and_then(|tail| memchr::memchr(b'\n', tail));
        let (share, tail) = rest.split_at(newline.map_or(rest.len(), |index| size + index));
        shares.push(share);
        rest = tail;
    }
    let Some((first, others)) = shares.split_first() else { return Vec::new() };
    let work = &work;
    thread::scope(|scope| {
        let start = |share| {
            thread::Builder::new().stack_size(STACK).spawn_scoped(scope, move || work(share))
        };
        let started: Vec<_> = others.iter().copied().map(start).collect();
        let joined = started.into_iter().map(|worker| worker.ok()?.join().ok()?);
        shares.iter().copied().zip([work(first)].into_iter().chain(joined)).collect()
    })
}

pub struct Parallel {
    workers: usize,
    /// The offset in the current source before which no round is tried.
    resume_at: u64,
}

impl Parallel {
    pub fn plan(query: &Query, workers: usize) -> Option<Self> {
        let is_by_line = !(query.slurp || query.raw_input || query.style.collect);
        (workers > 1 && is_by_line && is_pure(&query.filter))
            .then_some(Self { workers, resume_at: 0 })
    }

    /// Answers as many of the next lines as it can, once a source has shown itself to be long.
    pub fn advance<W: Write>(
        &mut self,
        query: &Query,
        reader: &mut Reader,
        out: &mut Buffer<W>,
    ) -> Result<(), Failure> {
        let (documents, offset) = reader.progress();
        if documents <= 1 {
            self.resume_at = SHARE as u64;
        }
        if documents <= 1 || offset < self.resume_at {
            return Ok(());
        }
        loop {
            let lines = reader.lines_ahead(self.workers * SHARE)?;
            let offered = lines.len();
            let done = if offered < SHARE { 0 } else { self.round(query, lines, out) };
            reader.skip(done);
            if done == 0 || done < offered || out.has_failed() {
                // Work was thrown away. Waiting longer each time keeps that a small part of the whole.
                let offset = reader.progress().1;
                self.resume_at = offset + offset / 4 + offered.max(SHARE) as u64;
                return Ok(());
            }
        }
    }

    /// Returns how many bytes of `lines` were answered.
    fn round<W: Write>(&self, query: &Query, lines: &[u8], out: &mut Buffer<W>) -> usize {
        let mut done = 0;
        for (share, answered) in in_shares(lines, self.workers, |share| work(query, share)) {
            let Some(Answered { input, output }) = answered else { break };
            out.write(&output);
            done += input;
            if input < share.len() {
                break;
            }
        }
        done
    }
}

struct Answered {
    input: usize,
    output: Vec<u8>,
}

fn work(query: &Query, share: &[u8]) -> Option<Answered> {
    let mut jq = machine::compile(query).ok()?;
    let mut shortcut = Shortcut::of(query);
    let (mut parser, mut memo) = (SimdParser::new(), Memo::new(query.variables().ok()?));
    let printer = RefCell::new(Printer::new(query.style, Bounded(Vec::new())));
    let (mut input, mut printed) = (0, 0);
    for end in memchr::memchr_iter(b'\n', share).chain([share.len()]) {
        let text = &share[input..];
        if !text[..end - input].iter().all(input::is_space) {
            let builder = Builder::new(&query.need, &mut memo);
            let mut visitor =
                AnswerOrBuild { shortcut: shortcut.as_mut(), printer: &printer, builder };
            let parsed = input::strict(&mut parser, text, end - input, |tape| {
                visitor.document(Piece::Tape(tape))
            });
            let built = visitor.builder.built;
            if parsed.is_none()
                || built.is_some_and(|value| machine::evaluate(&mut jq, value, &printer).is_err())
            {
                break;
            }
        }
        let total = printer.borrow().buffer.total();
        if total > LARGEST_OUTPUT {
            break;
        }
        (input, printed) = (end, total);
    }
    let mut buffer = printer.into_inner().buffer;
    buffer.flush();
    buffer.out.0.truncate(printed);
    Some(Answered { input, output: buffer.out.0 })
}

/// Fails once it holds more than [`LARGEST_OUTPUT`], which stops a filter with endless output.
struct Bounded(Vec<u8>);

impl Write for Bounded {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let room = LARGEST_OUTPUT - self.0.len();
        self.0.write(&bytes[..bytes.len().min(room)])
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
