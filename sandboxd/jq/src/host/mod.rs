//! Runs a query on the host's jq: feeds it its input, and passes on what it prints.

mod feed;
mod places;

use std::ffi::OsString;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex, OnceLock};
use std::{fs, thread};

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, fcntl};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{SigSet, Signal};
use qj::jq::value::parse_sized;
use sandboxd_launcher::{HostJq, RunningJq};

use crate::failure::{Failure, FilterErrors, say};
use crate::filter::{Query, start_of_body};
use crate::input::{Content, PIECE_SIZE, Source};
use crate::printer::Printer;
pub use feed::Feed;
use places::Places;

/// jq's parser, which the feeder uses too, frees nested values by recursion.
const FEEDER_STACK: usize = 8 << 20;
/// A line of stderr that grows past this is passed on unfinished.
const LONGEST_HELD: usize = 1 << 20;

/// After a halt, jq 1.6 goes on to the next input and forgets the exit code, unless no input is left.
/// It is told from later versions by the lack of `pick`.
const FINAL_HALT: &str = "def __drain: if any(builtins[]; . == \"pick/1\") then empty else inputs | empty end; \
    def __halt: halt; def __halt($code): halt_error($code); \
    def halt: __drain, __halt; def halt_error($code): __drain, __halt($code); \
    def halt_error: halt_error(5); ";

/// jq 1.6 takes an error whose message is null for no output. Later versions stop before the comma.
const NULL_ERROR: &str = "def __error: error; def error: __error, (\"null\" | __error); \
    def error(message): message | error; ";

/// What the feeder tells the main thread.
#[derive(Default)]
struct Fed {
    places: Mutex<Places>,
    /// Set before jq sees the end of its input.
    failure: OnceLock<Failure>,
}

pub fn version(jq: HostJq) -> Result<u8, Failure> {
    let name = format!("{}\n", jq.program.display());
    let RunningJq { mut stdout, mut stderr, process, .. } =
        jq.start(&["--version".into()]).map_err(broken)?;
    io::copy(&mut stdout, &mut io::stdout()).map_err(broken)?;
    io::copy(&mut stderr, &mut io::stderr()).map_err(broken)?;
    crate::print(name.as_bytes())?;
    process.wait().map_err(broken)
}

/// Returns the exit code.
pub fn run(
    query: &Query,
    mut sources: Vec<Source>,
    jq: HostJq,
    out: impl Write,
) -> Result<u8, Failure> {
    let mut arguments = flags(query, sources.iter().any(|source| source.content.is_live()))?;
    let has_sources = !sources.is_empty();
    let wants_places = has_sources && query.mentions(&["input_filename", "input_line_number"]);
    let halts = has_sources && query.mentions(&["halt", "halt_error"]);
    let raises = query.mentions(&["error"]);
    let body = (wants_places || halts || raises).then(|| start_of_body(&query.filter)).flatten();
    let (mut prefix, mut promised) = (String::new(), None);
    if body.is_some() {
        prefix.extend(halts.then_some(FINAL_HALT));
        prefix.extend(raises.then_some(NULL_ERROR));
        if wants_places {
            let places = promised.insert(places_ahead(query, &mut sources)?);
            let (definitions, tables) = places.definitions(query.filter.contains("$ARGS"));
            prefix += &definitions;
            arguments.extend(tables);
        }
    }
    // `--` does not keep jq 1.6 from taking a filter for an option. A space does.
    if query.filter.starts_with('-') {
        prefix.push(' ');
    }
    let (head, rest) = query.filter.split_at(body.unwrap_or(0));
    arguments.push(format!("{head}{prefix}{rest}").into());

    let RunningJq { stdin, stdout, stderr, process } = jq.start(&arguments).map_err(broken)?;
    let fed = Arc::new(Fed::default());
    if has_sources {
        start_feeding(Feed::new(query, sources, PIECE_SIZE), stdin, promised, fed.clone())
            .map_err(broken)?;
    } else {
        drop(stdin);
    }
    let printer = Printer::new(query.style, out);
    let mut relay =
        Relay { query, fed: &fed, prefix: &prefix, printer, errors: FilterErrors::default() };
    relay.until_closed([stdout, stderr])?;
    relay.printer.finish()?;
    let code = relay.errors.conclude(process.wait().map_err(broken)?, &query.hints);
    match fed.failure.get() {
        Some(failure) if code != crate::failure::BAD_FILTER => Err(failure.clone()),
        _ => Ok(code),
    }
}

fn broken(error: io::Error) -> Failure {
    Failure::new(format_args!("cannot run the host's jq: {error}"))
}

fn flags(query: &Query, is_live: bool) -> Result<Vec<OsString>, Failure> {
    let style = query.style;
    let switches = [
        ("-n", query.null_input),
        ("-s", query.slurp && !query.raw_input),
        ("-r", style.raw && !style.collect),
        ("-c", style.compact || style.collect),
        ("-S", style.sort_keys),
        ("--unbuffered", is_live),
    ];
    let mut flags: Vec<OsString> =
        switches.iter().filter(|(_, on)| *on).map(|(flag, _)| flag.into()).collect();
    for (name, value) in query.variables()?.iter() {
        flags.extend(["--argjson", name.as_str(), &value.to_json()].map(OsString::from));
    }
    Ok(flags)
}

/// Finds where each source will start. With several, that takes reading them all beforehand.
fn places_ahead(query: &Query, sources: &mut [Source]) -> Result<Places, Failure> {
    if let [only] = sources {
        return Ok(Places(vec![(0, only.name.clone())]));
    }
    for source in sources.iter_mut().filter(|source| source.content.is_live()) {
        if let Content::File(path) = &source.content {
            let unreadable =
                |error| Failure::new(format_args!("cannot read {}: {error}", source.name));
            source.content = Content::Bytes(fs::read(path).map_err(unreadable)?);
        }
    }
    let places = Mutex::default();
    Feed::new(query, sources.to_vec(), PIECE_SIZE).write_to(io::sink(), &places)?;
    Ok(places.into_inner().expect("nothing panics with the lock"))
}

/// What fits the pipe is written at once. Anything else takes a thread, which is never joined: it
/// may wait for input that a finished jq no longer wants.
fn start_feeding(
    feed: Feed,
    stdin: PipeWriter,
    promised: Option<Places>,
    fed: Arc<Fed>,
) -> io::Result<()> {
    let room = fcntl(&stdin, FcntlArg::F_GETPIPE_SZ).unwrap_or(0) as usize;
    // Two writes need not share a page of the pipe, so only half of it is counted on.
    let fits = feed.largest_size().is_some_and(|size| size <= room / 2);
    let work = move || {
        // A jq that stops reading must not kill the cell. With the signal blocked, the write fails.
        let _ = SigSet::from(Signal::SIGPIPE).thread_block();
        let stdin = Arc::new(stdin);
        let written =
            std::panic::catch_unwind(|| feed.write_to(SharedPipe(stdin.clone()), &fed.places));
        let outcome = written.unwrap_or_else(|_| Err(Failure::new("reading the input failed")));
        let places = fed.places.lock().expect("nothing panics with the lock");
        let has_moved = promised.is_some_and(|promised| !promised.0.starts_with(&places.0));
        let moved = has_moved.then(|| Failure::new("a file changed while it was being read"));
        // After a failed write the signal is pending, and must stay blocked.
        if outcome == Ok(true) {
            let _ = SigSet::from(Signal::SIGPIPE).thread_unblock();
        }
        if let Some(failure) = outcome.err().or(moved) {
            let _ = fed.failure.set(failure);
        }
    };
    if fits {
        work();
        return Ok(());
    }
    thread::Builder::new().stack_size(FEEDER_STACK).spawn(work).map(drop)
}

/// Lets the feeder keep jq's stdin open until it has recorded how the feed ended.
struct SharedPipe(Arc<PipeWriter>);

impl Write for SharedPipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        (&*self.0).write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct Relay<'a, W> {
    query: &'a Query,
    fed: &'a Fed,
    /// What was put before the filter, and is taken out of jq's messages again.
    prefix: &'a str,
    printer: Printer<W>,
    errors: FilterErrors,
}

impl<W: Write> Relay<'_, W> {
    fn until_closed(&mut self, [stdout, stderr]: [PipeReader; 2]) -> Result<(), Failure> {
        let mut open = vec![(stdout, Vec::new(), true), (stderr, Vec::new(), false)];
        let mut chunk = vec![0; 64 << 10];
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
