//! Runs a query on the embedded engine: jq's main loop over the reader's inputs.

mod build;
mod machine;
mod parallel;
mod sieve;
mod sifter;

use std::cell::RefCell;
use std::io::Write;
use std::mem::ManuallyDrop;
use std::rc::Rc;

use qj::jq::lang::execute::{InputSource, Jq};
use qj::jq::value::{Array, Error, Value};

pub use build::{Builder, Memo};
pub use machine::{compile, parse_common_builtins};
pub use parallel::workers;

use crate::failure::{FILTER_FAILED, Failure, FilterErrors, say};
use crate::filter::{Need, Query};
use crate::input::{PIECE_SIZE, Reader, Source};
use crate::printer::Printer;
use machine::{AnswerOrBuild, Shortcut};
use parallel::Parallel;
use sifter::Sifter;

pub const VERSION: &str = "jq-1.8.2\nembedded (qj 0.3.0, a port of jq)\n";

type Shared<T> = Rc<RefCell<T>>;

/// Returns the exit code.
pub fn run<W: Write + 'static>(
    query: &Query,
    sources: Vec<Source>,
    workers: usize,
    out: W,
) -> Result<u8, Failure> {
    let printer = Rc::new(RefCell::new(Printer::new(query.style, out)));
    let flushed = printer.clone();
    let flush = move || flushed.borrow_mut().buffer.flush();
    let inputs = Inputs {
        reader: Reader::new(sources, query.hints.raw_input.clone(), PIECE_SIZE, flush),
        need: query.need.clone(),
        memo: Memo::new(query.variables()?),
        sifter: Sifter::plan(query.need.sieve(), workers),
        raw: query.raw_input,
        slurp: query.slurp,
        slurped: false,
        failure: None,
    };
    let inputs = Rc::new(RefCell::new(inputs));
    // The process ends next, so freeing a large document would be time lost.
    let mut run = ManuallyDrop::new(Run {
        query,
        inputs,
        printer,
        jq: None,
        errors: FilterErrors::default(),
    });
    let outcome = run.all(Parallel::plan(query, workers));
    let finished = run.printer.borrow_mut().finish();
    let code = run.errors.conclude(*outcome.as_ref().unwrap_or(&0), &query.hints);
    outcome.and(finished).map(|()| code)
}

struct Run<'a, W> {
    query: &'a Query,
    inputs: Shared<Inputs>,
    printer: Shared<Printer<W>>,
    /// Compiled only if the shortcut does not answer everything.
    jq: Option<Jq>,
    errors: FilterErrors,
}

impl<W: Write + 'static> Run<'_, W> {
    fn all(&mut self, mut parallel: Option<Parallel>) -> Result<u8, Failure> {
        let mut shortcut = Shortcut::of(self.query);
        if shortcut.is_none() {
            self.jq = Some(self.compile()?);
        }
        if self.query.null_input {
            return Ok(self.one(Value::Null)?.unwrap_or(0));
        }
        while !self.printer.borrow().buffer.has_failed() {
            let mut inputs = self.inputs.borrow_mut();
            if let Some(parallel) = &mut parallel {
                parallel.advance(
                    self.query,
                    &mut inputs.reader,
                    &mut self.printer.borrow_mut().buffer,
                )?;
            }
            let input = if !(self.query.slurp || self.query.raw_input) {
                let Inputs { reader, need, memo, .. } = &mut *inputs;
                let builder = Builder::new(need, memo);
                let mut visitor =
                    AnswerOrBuild { shortcut: shortcut.as_mut(), printer: &self.printer, builder };
                if reader.next_document(&mut visitor)? && visitor.builder.built.is_none() {
                    continue;
                }
                visitor.builder.built
            } else {
                inputs.next()?
            };
            drop(inputs);
            let Some(input) = input else { break };
            if let Some(code) = self.one(input)? {
                return Ok(code);
            }
        }
        Ok(0)
    }

    /// Runs the filter on one input. Returns the exit code if it halted.
    fn one(&mut self, input: Value) -> Result<Option<u8>, Failure> {
        let jq = match &mut self.jq {
            Some(jq) => jq,
            None => self.jq.insert(self.compile()?),
        };
        let outcome = machine::evaluate(jq, input, &self.printer);
        let mut inputs = self.inputs.borrow_mut();
        if let Some(failure) = inputs.failure.take() {
            return Err(failure);
        }
        if jq.halted() {
            self.printer.borrow_mut().buffer.flush();
            return Ok(Some(halt(jq)));
        }
        if let Err(error) = outcome {
            self.printer.borrow_mut().buffer.flush();
            let place = inputs.place();
            self.errors.report(&match error.as_str() {
                Some(message) => format!("jq: error (at {place}): {message}\n"),
                None => format!("jq: error (at {place}) (not a string): {}\n", error.to_json()),
            });
        }
        Ok(None)
    }

    fn compile(&self) -> Result<Jq, Failure> {
        let mut jq = compile(self.query)?;
        jq.set_input(Some(Box::new(SharedInputs(self.inputs.clone()))));
        jq.set_debug_cb(Some(Box::new(|value| say(format!("[\"DEBUG:\",{}]\n", value.to_json())))));
        jq.set_stderr_cb(Some(Box::new(|value| match value.as_str() {
            Some(text) => say(text),
            None => say(value.to_json()),
        })));
        Ok(jq)
    }
}

/// Prints the message of `halt_error` and returns the exit code.
fn halt(jq: &Jq) -> u8 {
    match jq.error_message() {
        None | Some(Value::Null) => {}
        Some(Value::String(text)) => say(text.as_bytes()),
        Some(other) => say(other.to_json() + "\n"),
    }
    // As in jq: a negative code is success, and a large one wraps.
    jq.exit_code().map_or(0, |code| code.as_f64().map_or(FILTER_FAILED, |code| code as u32 as u8))
}

/// The one stream of inputs that the main loop and `input` both take from.
struct Inputs {
    reader: Reader,
    need: Need,
    memo: Memo,
    sifter: Option<Sifter>,
    raw: bool,
    slurp: bool,
    slurped: bool,
    /// What `input` met. It ends the run even if the filter catches it.
    failure: Option<Failure>,
}

impl Inputs {
    fn next(&mut self) -> Result<Option<Value>, Failure> {
        if !self.slurp {
            return self.next_single();
        }
        if std::mem::replace(&mut self.slurped, true) {
            return Ok(None);
        }
        if self.raw {
            return Ok(Some(self.reader.all_text()?.into()));
        }
        let mut all = Array::new();
        while let Some(value) = self.next_single()? {
            all.push(value);
        }
        Ok(Some(Value::Array(all)))
    }

    fn next_single(&mut self) -> Result<Option<Value>, Failure> {
        if self.raw {
            return Ok(self.reader.next_line()?.map(|line| line.text.into()));
        }
        let mut builder = Builder::new(&self.need, &mut self.memo);
        while builder.built.is_none() {
            if let Some(sifter) = &mut self.sifter {
                sifter.advance(&mut self.reader)?;
            }
            if !self.reader.next_document(&mut builder)? {
                break;
            }
        }
        Ok(builder.built)
    }

    fn place(&mut self) -> String {
        match (self.reader.line_number(), self.reader.name()) {
            (line @ 1.., Some(name)) => format!("{name}:{line}"),
            _ => "<unknown>".into(),
        }
    }
}

struct SharedInputs(Shared<Inputs>);

impl InputSource for SharedInputs {
    fn next_input(&mut self) -> Option<Result<Value, Error>> {
        let mut inputs = self.0.borrow_mut();
        if inputs.failure.is_some() {
            return None;
        }
        let next = inputs.next().map_err(|failure| {
            inputs.failure = Some(failure);
            Error::msg("an input could not be read")
        });
        next.transpose()
    }

    fn current_filename(&self) -> Option<Value> {
        self.0.borrow().reader.name().map(Value::from)
    }

    fn current_line(&self) -> Value {
        Value::number(self.0.borrow_mut().reader.line_number() as f64)
    }
}
