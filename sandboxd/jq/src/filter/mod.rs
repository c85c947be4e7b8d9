//! A call's filter and options, settled in the same way for both engines.

mod analysis;
mod need;

use qj::jq::lang::ast::{Node, ProgramBody};
use qj::jq::lang::lexer::tokenize;
use qj::jq::lang::parser::parse_program;
use qj::jq::value::{Object, Value, parse_sized};
use sandboxd_launcher::builtin::{Hints, Input, Jq};

pub use analysis::constant_key;
pub use need::Need;

use crate::failure::Failure;
use crate::input::Source;
use crate::printer::Style;
use analysis::Needs;

pub struct Query {
    pub filter: String,
    vars: Option<String>,
    pub null_input: bool,
    pub uses_inputs: bool,
    pub slurp: bool,
    pub raw_input: bool,
    pub style: Style,
    /// What the filter needs of the documents, as if they were an array.
    pub need: Need,
    pub hints: Hints,
}

impl Query {
    /// Also returns the sources that the filter may read.
    pub fn settle(call: Jq) -> Result<(Self, Vec<Source>), Failure> {
        Self::settle_by(call, needs_of)
    }

    /// For the host's jq, which builds all of its input, and should not wait for a needless parse.
    pub fn settle_for_host(call: Jq) -> Result<(Self, Vec<Source>), Failure> {
        Self::settle_by(call, |filter| {
            match mentions(filter, &["input", "inputs", "import", "include"]) {
                true => needs_of(filter),
                false => Needs { dot: Need::Whole, sieve: None, inputs: Need::Nothing },
            }
        })
    }

    fn settle_by(call: Jq, needs_of: fn(&str) -> Needs) -> Result<(Self, Vec<Source>), Failure> {
        if call.filter.contains('\0') {
            return Err(Failure::in_filter("the filter holds a NUL character"));
        }
        let Needs { dot, sieve, inputs } = needs_of(&call.filter);
        let null_input = match call.null_input {
            _ if call.input == Input::Null => true,
            Some(chosen) => chosen,
            None if inputs == Need::Nothing => false,
            None if dot == Need::Unknown => return Err(ask_for_null_input(&call.hints)),
            None => dot == Need::Nothing,
        };
        let uses_inputs = inputs != Need::Nothing;
        let sources =
            if uses_inputs || !null_input { Source::list(call.input) } else { Vec::new() };
        let need =
            if null_input { inputs } else { Need::array(dot).sieved(sieve.as_deref()).and(inputs) };
        let query = Self {
            filter: call.filter,
            vars: call.vars,
            null_input,
            uses_inputs,
            slurp: call.slurp && !sources.is_empty(),
            raw_input: call.raw_input,
            style: Style {
                raw: call.raw,
                compact: call.compact,
                sort_keys: call.sort_keys,
                collect: call.collect,
            },
            need: if call.slurp { need.of_element().clone() } else { need },
            hints: call.hints,
        };
        query.variables()?;
        Ok((query, sources))
    }

    pub fn variables(&self) -> Result<Object, Failure> {
        match self.vars.as_ref().map(|text| parse_sized(text.as_bytes())) {
            None => Ok(Object::new()),
            Some(Ok(Value::Object(variables))) => Ok(variables),
            Some(Ok(other)) => {
                Err(Failure::new(format_args!("vars must be an object, not {}", other.kind_name())))
            }
            Some(Err(error)) => Err(Failure::new(format_args!("vars is not valid JSON: {error}"))),
        }
    }

    /// Whether one of these words stands in the filter, outside its strings and comments.
    pub fn mentions(&self, words: &[&str]) -> bool {
        mentions(&self.filter, words)
    }
}

/// The tree of a filter that parses and imports nothing.
pub fn plain_tree(filter: &str) -> Option<Node> {
    let program = parse_program(filter).ok()?;
    match program.body {
        ProgramBody::Main(tree) if program.imports.is_empty() && program.module.is_none() => {
            Some(tree)
        }
        _ => None,
    }
}

/// Where definitions can be put into a filter that parses: after its `module` and imports.
pub fn start_of_body(filter: &str) -> Option<usize> {
    let program = parse_program(filter).ok()?;
    let last = program.imports.last().map(|import| import.loc);
    let end = last.or(program.module.as_ref().map(|module| module.loc)).map_or(0, |loc| loc.end);
    matches!(program.body, ProgramBody::Main(_)).then_some(end as usize)
}

/// Whether the filter has no effects, and results that depend on its input alone.
pub fn is_pure(filter: &str) -> bool {
    // The C library's time functions share state, and labels are numbered across inputs.
    const IMPURE: &str = "input inputs input_filename input_line_number halt halt_error debug stderr \
        now localtime strflocaltime strftime strptime mktime fromdate fromdateiso8601 label \
        $__loc__ import include modulemeta";
    !mentions(filter, &IMPURE.split(' ').collect::<Vec<_>>())
}

pub fn needs_of(filter: &str) -> Needs {
    plain_tree(filter).and_then(|tree| analysis::needs(&tree, filter)).unwrap_or_else(|| {
        // A filter that does not parse gets the engine's own error, not a question.
        let names_inputs = mentions(filter, &["input", "inputs"]);
        let dot =
            if names_inputs && parse_program(filter).is_ok() { Need::Unknown } else { Need::Whole };
        let may_take_inputs = names_inputs || mentions(filter, &["import", "include"]);
        let inputs = if may_take_inputs { Need::Whole } else { Need::Nothing };
        Needs { dot, sieve: None, inputs }
    })
}

fn mentions(filter: &str, words: &[&str]) -> bool {
    let is_wanted = |start: u32, end: u32| {
        filter.get(start as usize..end as usize).is_some_and(|token| words.contains(&token))
    };
    words.iter().any(|word| filter.contains(word))
        && tokenize(filter.as_bytes()).iter().any(|(_, place)| is_wanted(place.start, place.end))
}

fn ask_for_null_input(hints: &Hints) -> Failure {
    let failure =
        Failure::new("this filter uses `inputs`, and it is not clear whether it also reads `.`");
    let rewrite = "start the filter with `null |` if `inputs` is to give every document";
    match &hints.null_input {
        Some(flag) if flag.starts_with('-') => failure.hint(format_args!(
            "use {flag} if `inputs` is to give every document; if `.` is the first, start with `. as $first |`"
        )),
        Some(flag) => failure.hint(format_args!(
            "set {flag} to true if `inputs` is to give every document, or to false if `.` is the first"
        )),
        None => failure.hint(rewrite),
    }
}
