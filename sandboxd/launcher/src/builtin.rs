//! Steps that run inside a cell without starting a program, and the engine that runs them.
//!
//! The launcher only names this work. `sandboxd-jq` does it, so the daemon never links a parser of
//! filters or documents.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::HostJq;

/// Runs built-in steps. Standard input, output and error are the step's own.
pub trait Engine {
    /// Called once in the launcher. All cells share what it leaves, so it must seed nothing random.
    fn prepare();
    /// Called in a spare cell before its job arrives and before Landlock; must open no file.
    fn warm();
    /// Called in the confined cell. Flushes its output and returns the exit code.
    fn run(step: Builtin, cell: Context) -> u8;
}

/// What the cell offers to a built-in step.
pub struct Context {
    pub memory: MemoryLimit,
    /// How many threads are worth running, given the cores and the `processes` limit.
    pub threads: usize,
    /// Present when the policy chose the host's jq for a `Jq` or `Version` step.
    pub host_jq: Option<HostJq>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum MemoryLimit {
    Unlimited,
    /// `RLIMIT_DATA`: private writable mappings count, touched or not.
    Reserved(u64),
    /// A cgroup: touched pages count.
    Resident(u64),
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Builtin {
    Jq(Jq),
    Shape(Shape),
    /// Prints the engine's jq version on one line and its name on the next.
    Version,
    /// Copies standard input to standard output, and fails unless it is JSON.
    CheckJson,
    /// Copies a file to standard output.
    Copy(InputFile),
    Print(String),
}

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
    /// The text of a JSON object; each key becomes `$key`.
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
pub enum Input {
    Null,
    /// Inline text, and the parameter that it came from.
    Text {
        name: String,
        #[serde(with = "serde_bytes")]
        bytes: Vec<u8>,
    },
    Files(Vec<InputFile>),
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
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Hints {
    /// A parameter's name, or `-n` in the shell.
    pub null_input: Option<String>,
    /// A parameter's name, or `-R` in the shell.
    pub raw_input: Option<String>,
    /// A tool that shows the structure of the input.
    pub shape_tool: Option<String>,
}
