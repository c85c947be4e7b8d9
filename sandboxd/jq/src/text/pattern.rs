//! A `grep` step's pattern, compiled.

use sandboxd_launcher::builtin::{Grep, Syntax};

use super::extended::{self, Dialect};
use crate::failure::{BAD_INPUT, Failure};

pub struct Pattern {
    pub engine: Engine,
    /// It looks for a CR, so line endings must be left as they are.
    pub names_return: bool,
    /// It selects the same lines whatever characters a file's other bytes stand for.
    pub sees_only_ascii: bool,
}

pub enum Engine {
    /// Takes time in proportion to the text, whatever the pattern.
    Linear(grep_regex::RegexMatcher),
    Perl(grep_pcre2::RegexMatcher),
}

impl Pattern {
    pub fn new(call: &Grep) -> Result<Self, Failure> {
        let text = &call.pattern;
        let is_fixed = call.syntax == Syntax::FixedStrings;
        let engine = compile(call).map_err(|cause| Failure {
            code: BAD_INPUT,
            text: format!("error: the pattern is not valid: {cause}\n"),
        })?;
        let spellings = [r"\r", r"\x0d", r"\x0D", r"\x{0d}", r"\x{0D}", r"\015", r"\cM"];
        let spells_return = spellings.iter().any(|it| text.replace(r"\\", "").contains(it));
        Ok(Self {
            engine,
            names_return: text.contains('\r') || spells_return && !is_fixed,
            sees_only_ascii: text.is_ascii() && (is_fixed || !has_wide_class(text)),
        })
    }
}

/// Each line of the pattern is one alternative.
fn compile(call: &Grep) -> Result<Engine, String> {
    let lines = call.pattern.split('\n');
    let dialect = match call.syntax {
        Syntax::PerlRegexp => Dialect::Perl,
        Syntax::ExtendedRegexp if extended::has_back_reference(&call.pattern) => Dialect::Perl,
        _ => Dialect::Linear,
    };
    let alternatives: Vec<String> = match call.syntax {
        Syntax::ExtendedRegexp => {
            lines.map(|line| extended::translate(line, dialect)).collect::<Result<_, _>>()?
        }
        _ => lines.map(Into::into).collect(),
    };
    match dialect {
        Dialect::Perl if alternatives.len() > 1 => {
            Err("it must be one line; write `|` between alternatives".into())
        }
        Dialect::Perl => grep_pcre2::RegexMatcherBuilder::new()
            .ucp(true)
            .caseless(call.ignore_case)
            .jit_if_available(true)
            .max_jit_stack_size(Some(64 << 20))
            .build_many(&alternatives)
            .map(Engine::Perl)
            .map_err(|error| error.to_string()),
        Dialect::Linear => grep_regex::RegexMatcherBuilder::new()
            .multi_line(true)
            .line_terminator(Some(b'\n'))
            .fixed_strings(call.syntax == Syntax::FixedStrings)
            .case_insensitive(call.ignore_case)
            .build_many(&alternatives)
            .map(Engine::Linear)
            .map_err(|error| error.to_string()),
    }
}

/// Whether an expression may match, count or name a character outside ASCII, other than by `.*`.
fn has_wide_class(expression: &str) -> bool {
    let mut rest = expression.as_bytes();
    loop {
        rest = match rest {
            [] => return false,
            [b'\\', b'<' | b'>', ..] => return true,
            [b'\\', next, rest @ ..] if !next.is_ascii_alphanumeric() || b"drt".contains(next) => {
                rest
            }
            [b'.', b'*', rest @ ..] => rest,
            [b'\\' | b'.', ..] | [b'[', b'^' | b':', ..] => return true,
            [_, rest @ ..] => rest,
        }
    }
}
