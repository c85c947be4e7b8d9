//! What goes to stderr when a step fails, and the exit codes that jq uses for it.

use std::fmt::Display;
use std::io::{self, Write};

use nix::sys::signal::{SigSet, Signal};
use sandboxd_launcher::builtin::Hints;

pub const BAD_INPUT: u8 = 2;
pub const BAD_FILTER: u8 = 3;
pub const FILTER_FAILED: u8 = 5;

/// A fault that ends the step.
#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    pub code: u8,
    /// Whole lines for stderr.
    pub text: String,
}

impl Failure {
    pub fn new(cause: impl Display) -> Self {
        Self { code: BAD_INPUT, text: format!("jq: error: {cause}\n") }
    }

    pub fn in_filter(cause: impl Display) -> Self {
        Self { code: BAD_FILTER, ..Self::new(cause) }
    }

    pub fn reading(name: &str, error: io::Error) -> Self {
        Self::new(format_args!("cannot read {name}: {error}"))
    }

    pub fn hint(mut self, advice: impl Display) -> Self {
        self.text += &format!("hint: {advice}\n");
        self
    }

    pub fn writing(error: io::Error) -> Self {
        Self::new(format_args!("writing output failed: {error}"))
    }
}

/// Writes to stderr. If that fails there is nowhere left to say so.
pub fn say(text: impl AsRef<[u8]>) {
    let _ = io::stderr().write_all(text.as_ref());
}

/// For a step that goes on after an error. Were it to die of a closed pipe, its pipeline would succeed.
pub fn fail_even_if_cut_off() {
    let _ = SigSet::from(Signal::SIGPIPE).thread_block();
}

/// The errors that a filter raised. jq goes on to the next input after each, and then forgets it.
#[derive(Default)]
pub struct FilterErrors {
    count: u64,
    wrong_structure: bool,
}

impl FilterErrors {
    /// A filter that fails on every line of a log would bury the rest of the reply.
    const SHOWN: u64 = 10;

    pub fn report(&mut self, line: &str) {
        self.count += 1;
        if self.count <= Self::SHOWN {
            fail_even_if_cut_off();
            let signs = ["Cannot ", "cannot ", " has no ", " is not ", " required", " must be "];
            self.wrong_structure |= signs.iter().any(|sign| line.contains(sign));
            say(line);
        }
    }

    /// Adds the closing remarks and returns the exit code, given the one that jq would have.
    pub fn conclude(&self, code: u8, hints: &Hints) -> u8 {
        if self.count > Self::SHOWN {
            say(format!("jq: the filter failed on {} inputs in all\n", self.count));
        }
        if let Some(tool) = hints.shape_tool.as_ref().filter(|_| self.wrong_structure) {
            say(format!("hint: {tool} shows the paths and types that the input has\n"));
        }
        if code == 0 && self.count > 0 { FILTER_FAILED } else { code }
    }
}
