//! A step as the policy describes it, before a call fills it in.

use std::path::PathBuf;
use std::sync::Arc;

use crate::template::Template;
use crate::{Grants, Hints, Resolved, Root, Syntax};

/// Every `usize` in this module is an index into the tool's parameters.
#[derive(Debug)]
pub(crate) struct StepRule {
    pub action: ActionRule,
    pub env: Vec<(String, Template)>,
    pub cwd: Option<Setting<PathBuf>>,
    pub ok_exit: Vec<u8>,
    /// All but the paths of the call.
    pub grants: Grants,
    /// The path parameters that this step names, and is therefore granted.
    pub path_params: Vec<usize>,
}

#[derive(Debug)]
pub(crate) enum ActionRule {
    Command(CommandRule),
    Jq(Box<JqRule>),
    Shape(ShapeRule),
    Text(InputRule, TextRule),
    List(ListRule),
}

#[derive(Debug)]
pub(crate) enum Setting<T> {
    Fixed(T),
    Param(usize),
}

#[derive(Debug)]
pub(crate) struct CommandRule {
    pub program: String,
    /// A group is kept or dropped whole. A plain element is a group of one.
    pub groups: Vec<Vec<Template>>,
    pub sha256: Option<String>,
    pub stdin: Option<Template>,
}

#[derive(Debug)]
pub(crate) struct InputRule {
    pub text: Option<Setting<String>>,
    pub files: Option<Setting<Resolved>>,
}

#[derive(Debug)]
pub(crate) struct JqRule {
    pub filter: Setting<String>,
    pub input: InputRule,
    pub raw: Option<Setting<bool>>,
    pub compact: Option<Setting<bool>>,
    pub sort_keys: Option<Setting<bool>>,
    pub slurp: Option<Setting<bool>>,
    pub null_input: Option<Setting<bool>>,
    pub raw_input: Option<Setting<bool>>,
    pub collect: Option<Setting<bool>>,
    pub vars: Option<Setting<Vec<(String, Var)>>>,
    pub hints: Hints,
}

#[derive(Debug)]
pub(crate) enum Var {
    Json(String),
    /// A lone placeholder keeps its parameter's type. Anything else is a string.
    Template(Template),
}

#[derive(Debug)]
pub(crate) struct ShapeRule {
    pub input: InputRule,
    pub at: Option<Setting<String>>,
    pub values: Option<Setting<bool>>,
}

#[derive(Debug)]
pub(crate) enum TextRule {
    Grep(Box<GrepRule>),
    Wc,
    Head { lines: Option<Setting<u64>> },
}

#[derive(Debug)]
pub(crate) struct GrepRule {
    pub pattern: Option<Setting<String>>,
    pub syntax: Option<Setting<String>>,
    pub ignore_case: Option<Setting<bool>>,
    pub invert: Option<Setting<bool>>,
    pub count: Option<Setting<bool>>,
    pub names_only: Option<Setting<bool>>,
    pub context: Option<Setting<u64>>,
    pub max_matches: Option<Setting<u64>>,
}

pub(crate) fn syntax(name: &str) -> Result<Syntax, &'static str> {
    match name {
        "extended-regexp" => Ok(Syntax::ExtendedRegexp),
        "fixed-strings" => Ok(Syntax::FixedStrings),
        "perl-regexp" => Ok(Syntax::PerlRegexp),
        _ => Err("the syntax must be `extended-regexp`, `fixed-strings` or `perl-regexp`"),
    }
}

#[derive(Debug)]
pub(crate) struct ListRule {
    pub pattern: Option<Template>,
    pub dir: Option<usize>,
    pub roots: Vec<Arc<Root>>,
    pub folders: Option<Setting<bool>>,
}
