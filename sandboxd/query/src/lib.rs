//! What a built-in step is asked to do. The policy fills it in, and a cell carries it out.

#![forbid(unsafe_code)]

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Jq {
    pub filter: String,
    pub input: Input,
    pub raw: bool,
    pub compact: bool,
    pub sort_keys: bool,
    pub slurp: bool,
    /// `None` when the caller left it out: the filter decides.
    pub null_input: Option<bool>,
    pub raw_input: bool,
    /// The text of a JSON object; each key becomes `$key`. It may hold secrets.
    pub vars: Option<String>,
    /// Several results come back as one array.
    pub collect: bool,
    pub hints: Hints,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Shape {
    pub input: Input,
    pub at: Option<String>,
    pub values: bool,
    pub hints: Hints,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Text {
    /// Never empty.
    pub files: Vec<InputFile>,
    pub task: TextTask,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum TextTask {
    Grep(Grep),
    Wc,
    Head { lines: u64 },
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Grep {
    pub pattern: String,
    pub syntax: Syntax,
    pub ignore_case: bool,
    pub invert: bool,
    pub count: bool,
    pub names_only: bool,
    pub context: Option<u64>,
    pub max_matches: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Syntax {
    ExtendedRegexp,
    FixedStrings,
    PerlRegexp,
}

impl TextTask {
    /// Its key in a policy.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Grep(_) => "grep",
            Self::Wc => "wc",
            Self::Head { .. } => "head",
        }
    }
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Input {
    Null,
    /// Inline text, and the parameter that it came from.
    Text {
        name: String,
        #[serde(with = "serde_bytes")]
        bytes: Vec<u8>,
    },
    Files(Vec<InputFile>),
    /// The output of the step before, or the input of `toolcell jq`.
    Stdin,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct InputFile {
    /// As the caller knows it: for messages and `input_filename`.
    pub name: String,
    /// Absolute. For `toolcell jq` it can be a pipe, which reads only once.
    pub path: PathBuf,
}

/// What the caller calls the things that an error may point to. `None` where it has no such thing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Hints {
    /// A parameter's name, or `-n` in the shell.
    pub null_input: Option<String>,
    /// A parameter's name, or `-R` in the shell.
    pub raw_input: Option<String>,
    /// A tool that shows the structure of the input.
    pub shape_tool: Option<String>,
}
