//! Hints for a call that jq answers without complaint, but likely not as its caller meant.

use std::cell::Cell;
use std::io::{self, Write};
use std::rc::Rc;

use sandboxd_launcher::builtin::{Input, Jq};

use crate::filter::{Need, Query, needs_of};

/// What a settled query no longer shows of its call, and what the call has printed.
pub struct Doubts {
    has_input: bool,
    is_piped: bool,
    chosen_null_input: Option<bool>,
    /// The length of the output, while it is nothing but lines of `null`.
    nulls: Rc<Cell<Option<usize>>>,
}

impl Doubts {
    pub fn about(call: &Jq) -> Self {
        Self {
            has_input: call.input != Input::Null,
            is_piped: call.input == Input::Stdin,
            chosen_null_input: call.null_input,
            nulls: Rc::new(Cell::new(Some(0))),
        }
    }

    pub fn watch<W>(&self, out: W) -> Watched<W> {
        Watched { out, nulls: self.nulls.clone() }
    }

    pub fn hint(&self, query: &Query) -> Option<String> {
        let flag = query.hints.null_input.as_deref();
        // In the shell, stderr is as quiet as jq's.
        if flag.is_some_and(|flag| flag.starts_with('-')) {
            return None;
        }
        let dot = || needs_of(&query.filter).dot;
        let indexes = || matches!(dot(), need @ Need::Parts(_) if need != Need::kind());
        if !self.has_input {
            return (query.uses_inputs || indexes()).then(|| {
                "no input was given, so the filter ran on null; give JSON text or files".into()
            });
        }
        match (flag, self.chosen_null_input) {
            (Some(flag), Some(true)) if !query.uses_inputs => indexes().then(|| {
                format!(
                    "with {flag} true, `.` is null and the input was not read; leave {flag} out"
                )
            }),
            (Some(flag), Some(false)) if query.uses_inputs && dot() == Need::Nothing => {
                Some(format!(
                    "with {flag} false, the first document went to `.` and `inputs` missed it; leave {flag} out"
                ))
            }
            _ => {
                let tool = query.hints.shape_tool.as_ref()?;
                let only_nulls = self.nulls.get().is_some_and(|length| length > 0);
                (only_nulls
                    && !self.is_piped
                    && !query.raw_input
                    && (query.uses_inputs || indexes()))
                .then(|| format!("every result is null; {tool} shows the paths that the input has"))
            }
        }
    }
}

pub struct Watched<W> {
    out: W,
    nulls: Rc<Cell<Option<usize>>>,
}

impl<W: Write> Write for Watched<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        const LINE: &[u8] = b"null\n";
        let count = self.out.write(bytes)?;
        let goes_on = |length: &usize| {
            LINE.iter().cycle().skip(length % LINE.len()).take(count).eq(&bytes[..count])
        };
        self.nulls.set(self.nulls.get().filter(goes_on).map(|length| length + count));
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}
