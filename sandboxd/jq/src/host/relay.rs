//! Passes on what the host's jq prints, with its messages put in terms of the call.

use std::io::{self, PipeReader, Read, Write};
use std::os::fd::AsFd;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use qj::jq::value::parse_sized;

use super::broken;
use super::feeder::Fed;
use crate::failure::{Failure, FilterErrors, say};
use crate::filter::Query;
use crate::printer::Printer;

/// A line of stderr that grows past this is passed on unfinished.
const LONGEST_HELD: usize = 1 << 20;
const LARGEST_READ: usize = 64 << 10;

pub struct Relay<'a, W> {
    pub query: &'a Query,
    pub fed: &'a Fed,
    /// What was put before the filter, and is taken out of jq's messages again.
    pub prefix: &'a str,
    pub printer: Printer<W>,
    pub errors: FilterErrors,
}

impl<W: Write> Relay<'_, W> {
    pub fn until_closed(&mut self, [stdout, stderr]: [PipeReader; 2]) -> Result<(), Failure> {
        let mut open = vec![(stdout, Vec::new(), true), (stderr, Vec::new(), false)];
        // It starts small, because jq may be waiting for this core while pages are cleared.
        let mut chunk = vec![0; 1 << 10];
        while !open.is_empty() {
            let mut polled: Vec<_> = open
                .iter()
                .map(|(pipe, ..)| PollFd::new(pipe.as_fd(), PollFlags::POLLIN))
                .collect();
            match poll(&mut polled, PollTimeout::NONE) {
                Ok(_) | Err(Errno::EINTR) => {}
                Err(error) => return Err(broken(error.into())),
            }
            // stderr first, or a flood of results would hold it up.
            let Some(ready) = polled.iter().rposition(|pipe| pipe.any() == Some(true)) else {
                continue;
            };
            let (pipe, held, is_stdout) = &mut open[ready];
            let count = pipe.read(&mut chunk).map_err(broken)?;
            held.extend_from_slice(&chunk[..count]);
            let newline = memchr::memrchr(b'\n', &chunk[..count]);
            let in_lines =
                if *is_stdout { self.query.style.collect } else { held.len() < LONGEST_HELD };
            let complete = match newline {
                _ if count == 0 || !in_lines => held.len(),
                Some(index) => held.len() - count + index + 1,
                None => 0,
            };
            if *is_stdout {
                self.results(&held[..complete])?
            } else {
                self.messages(&held[..complete])
            }
            held.drain(..complete);
            if count == 0 {
                open.remove(ready);
            } else if count == chunk.len() {
                chunk.resize(LARGEST_READ, 0);
            }
        }
        Ok(())
    }

    /// jq takes the end of a failed feed for the end of the input, and would sum up what it got.
    fn is_misled(&self) -> bool {
        (self.query.uses_inputs || self.query.slurp) && self.fed.failure.get().is_some()
    }

    fn results(&mut self, bytes: &[u8]) -> Result<(), Failure> {
        if self.is_misled() {
            return Ok(());
        }
        if !self.query.style.collect {
            let out = &mut self.printer.buffer.out;
            return out.write_all(bytes).and_then(|()| out.flush()).map_err(Failure::writing);
        }
        for line in bytes.split_inclusive(|byte| *byte == b'\n') {
            self.printer.value(
                parse_sized(line).map_err(|error| broken(io::Error::other(error.to_string())))?,
            );
        }
        Ok(())
    }

    /// A compile error quotes the filter, and pads a line of spaces to point into it.
    fn without_prefix(&self, line: &str) -> String {
        if self.prefix.len() <= 1 {
            return line.into();
        }
        line.replacen(self.prefix, "", 1).replacen(&" ".repeat(self.prefix.len()), "", 1)
    }

    fn messages(&mut self, bytes: &[u8]) {
        for line in bytes.split_inclusive(|byte| *byte == b'\n') {
            let line = String::from_utf8_lossy(line);
            let is_debug = line.starts_with("[\"DEBUG:\",") && line.ends_with("]\n");
            let is_parse_error = line.trim_start_matches("jq: ").starts_with("parse error");
            if is_parse_error && self.fed.failure.get().is_some() {
                continue;
            }
            if is_debug || !line.contains("jq: error (at ") {
                say(self.without_prefix(&line));
            } else if !self.is_misled() {
                let places = self.fed.places.lock().expect("nothing panics with the lock");
                self.errors.report(places.translate(&line).as_deref().unwrap_or(&line));
            }
        }
    }
}
