//! A `grep` step's pattern, compiled.

use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use sandboxd_launcher::builtin::{Grep, Syntax};

use super::extended::{self, Dialect, literal};
use super::perl::Perl;

pub struct Pattern {
    pub engine: Engine,
    /// It looks for a CR or a NUL, so those must be left in the text.
    pub names_controls: bool,
}

pub enum Engine {
    /// Takes time in proportion to the text, whatever the pattern.
    Linear(RegexMatcher),
    Perl(Perl),
}

/// Which lines that are not UTF-8 the pattern might judge otherwise, were their characters known.
pub enum Doubtful {
    None,
    Matching(Box<RegexMatcher>),
    All,
}

impl Pattern {
    pub fn new(call: &Grep) -> Result<Self, String> {
        // Without the pairs, each backslash that is left starts an escape.
        let escapes = as_expression(call).replace(r"\\", "");
        let lower_case = escapes.to_lowercase();
        if ["\u{feff}", r"\x{feff}", r"\xef\xbb"].iter().any(|mark| lower_case.contains(mark)) {
            return Err("a byte order mark is never part of the text".into());
        }
        let has_back_reference =
            escapes.as_bytes().windows(2).any(|pair| matches!(pair, [b'\\', b'1'..=b'9']));
        let engine = match call.syntax {
            Syntax::PerlRegexp if call.pattern.contains('\n') => {
                return Err("it must be one line; write `|` between alternatives".into());
            }
            Syntax::PerlRegexp => perl(&call.pattern, call)?,
            _ if has_back_reference => perl(&translated(call, Dialect::Perl)?.join("|"), call)?,
            _ => Engine::Linear(linear(call, Dialect::Linear)?),
        };
        Ok(Self { engine, names_controls: names_controls(&escapes) })
    }
}

impl Doubtful {
    pub fn of(call: &Grep) -> Self {
        if !extended::has_wide_class(&as_expression(call)) {
            Self::None
        } else if call.syntax == Syntax::PerlRegexp {
            Self::All
        } else {
            linear(call, Dialect::Loose).map_or(Self::All, |loose| Self::Matching(loose.into()))
        }
    }
}

fn as_expression(call: &Grep) -> String {
    let mut expression = String::new();
    match call.syntax {
        Syntax::FixedStrings => call.pattern.chars().for_each(|it| literal(it, &mut expression)),
        _ => expression += &call.pattern,
    }
    expression
}

/// Each line of the pattern is one alternative.
fn translated(call: &Grep, dialect: Dialect) -> Result<Vec<String>, String> {
    as_expression(call).split('\n').map(|line| extended::translate(line, dialect)).collect()
}

fn linear(call: &Grep, dialect: Dialect) -> Result<RegexMatcher, String> {
    RegexMatcherBuilder::new()
        .multi_line(true)
        .line_terminator(Some(b'\n'))
        .case_insensitive(call.ignore_case)
        .build_many(&translated(call, dialect)?)
        .map_err(|error| error.to_string())
}

fn perl(expression: &str, call: &Grep) -> Result<Engine, String> {
    Perl::new(expression, call.ignore_case).map(Engine::Perl).map_err(|error| error.to_string())
}

/// `[^\r\n]` and `\r?` only make room for a CR, and mean the same without one.
fn names_controls(escapes: &str) -> bool {
    let spellings = [
        r"\r", r"\x0d", r"\x0D", r"\x{d}", r"\x{D}", r"\x{0d}", r"\x{0D}", r"\015", r"\cM",
        r"\x00", r"\x{0}", r"\0",
    ];
    let text = spellings.iter().fold(escapes.to_owned(), |text, it| text.replace(it, "\r"));
    let text = text.replace("\r?", "").replace("\r*", "");
    let mut parts = text.split("[^");
    let first = parts.next().unwrap_or_default();
    first.contains('\r')
        || parts.any(|part| part.split_once(']').is_some_and(|it| it.1.contains('\r')))
}
