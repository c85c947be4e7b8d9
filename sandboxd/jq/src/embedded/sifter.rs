//! Lets several threads try a filter's first `select(...)` on the lines ahead, for a filter that
//! must itself see the documents in order, such as `[inputs | select(...)]`.

use std::collections::VecDeque;
use std::ops::Range;

use qj::io::simd::{Parsed, SimdParser};
use qj::io::tape::Scratch;
use qj::io::tape_eval::TapeProgram;

use super::parallel::{SHARE, in_shares};
use crate::failure::Failure;
use crate::input::{self, Reader};

pub struct Sifter {
    select: String,
    workers: usize,
    /// Runs of lines in the current source that each hold one rejected document.
    rejected: VecDeque<Range<u64>>,
    resume_at: u64,
}

impl Sifter {
    pub fn plan(select: Option<&str>, workers: usize) -> Option<Self> {
        let select = select.filter(|_| workers > 1)?.into();
        Some(Self { select, workers, rejected: VecDeque::new(), resume_at: 0 })
    }

    /// Passes over the rejected lines that come next. A run counts only if the reader arrives at its
    /// very start between two documents, so lines inside a longer document are never passed over.
    pub fn advance(&mut self, reader: &mut Reader) -> Result<(), Failure> {
        loop {
            let (documents, offset) = reader.progress();
            if documents <= 1 {
                self.rejected.clear();
                self.resume_at = SHARE as u64;
                return Ok(());
            }
            if offset >= self.resume_at {
                self.sift(reader.lines_ahead(self.workers * SHARE)?, offset);
            }
            match self.rejected.pop_front_if(|run| run.start <= offset) {
                Some(run) if run.start == offset => reader.skip((run.end - run.start) as usize),
                Some(_missed) => {}
                None => return Ok(()),
            }
        }
    }

    fn sift(&mut self, lines: &[u8], mut offset: u64) {
        self.resume_at = offset + lines.len() as u64;
        let mut saved = 0;
        for (share, runs) in in_shares(lines, self.workers, |share| rejected(&self.select, share)) {
            for run in runs.unwrap_or_default() {
                saved += run.len();
                self.rejected.push_back(offset + run.start as u64..offset + run.end as u64);
            }
            offset += share.len() as u64;
        }
        // The lines that are kept are parsed twice, so this pays only if most are rejected.
        if saved * 5 <= lines.len() * 3 {
            self.resume_at = self.resume_at * 2 + SHARE as u64;
        }
    }
}

fn rejected(select: &str, share: &[u8]) -> Option<Vec<Range<usize>>> {
    let program = TapeProgram::new(select.as_bytes())?;
    let (mut parser, mut scratch, mut kept) = (SimdParser::new(), Scratch::default(), Vec::new());
    let mut runs: Vec<Range<usize>> = Vec::new();
    let mut start = 0;
    for end in memchr::memchr_iter(b'\n', share).chain([share.len()]) {
        kept.clear();
        let rejects = |line: Parsed| {
            program.eval(&line.doc(), &mut scratch, &mut kept).is_ok() && kept.is_empty()
        };
        if input::strict(&mut parser, &share[start..], end - start, rejects) == Some(true) {
            match runs.last_mut() {
                Some(run) if run.end == start => run.end = end,
                _ => runs.push(start..end),
            }
        }
        start = end;
    }
    Some(runs)
}
