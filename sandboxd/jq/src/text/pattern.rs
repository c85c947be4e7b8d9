//! A `grep` step's pattern, compiled.

use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use sandboxd_launcher::builtin::{Grep, Syntax};

use super::extended::{self, Dialect, literal};
use crate::failure::{BAD_INPUT, Failure};

pub struct Pattern {
    pub engine: Engine,
    /// It looks for a CR, so line endings must be left as they are.
    pub names_return: bool,
}

pub enum Engine {
    /// Takes time in proportion to the text, whatever the pattern.
    Linear(RegexMatcher),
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
        Ok(Self { engine, names_return: text.contains('\r') || spells_return && !is_fixed })
    }
}

/// Matches every line that the pattern could select, if its bytes outside ASCII were other
/// characters. `None` if no such character can make a difference.
pub fn loosened(call: &Grep) -> Option<RegexMatcher> {
    let mut expression = String::new();
    match call.syntax {
        Syntax::FixedStrings => call.pattern.chars().for_each(|it| literal(it, &mut expression)),
        _ => expression += &call.pattern,
    }
    if !extended::has_wide_class(&expression) {
        return None;
    }
    let lines = expression.split('\n').map(|line| extended::translate(line, Dialect::Loose));
    let loose = lines.collect::<Result<Vec<_>, _>>().and_then(|lines| linear(&lines, false, call));
    loose.ok().filter(|_| call.syntax != Syntax::PerlRegexp).or_else(|| RegexMatcher::new("").ok())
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
        _ => linear(&alternatives, call.syntax == Syntax::FixedStrings, call).map(Engine::Linear),
    }
}

fn linear(alternatives: &[String], is_fixed: bool, call: &Grep) -> Result<RegexMatcher, String> {
    RegexMatcherBuilder::new()
        .multi_line(true)
        .line_terminator(Some(b'\n'))
        .fixed_strings(is_fixed)
        .case_insensitive(call.ignore_case)
        .build_many(alternatives)
        .map_err(|error| error.to_string())
}
