//! Steps that run inside a cell without starting a program, and the engine that runs them.
//!
//! The launcher only names this work. `sandboxd-jq` does it, so the daemon never links a parser of
//! filters or documents.

pub use sandboxd_query::*;
use serde::{Deserialize, Serialize};

use crate::HostJq;

/// Runs built-in steps. Standard input, output and error are the step's own.
pub trait Engine {
    /// Called once in the launcher. All cells share what it leaves, so it must seed nothing random.
    fn prepare();
    /// Called in a spare cell before its job arrives and before Landlock; must open no file.
    fn warm();
    /// In place of `warm`, where the cell will only feed the host's jq.
    fn warm_for_host_jq();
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
    Text(Text),
    /// Prints the engine's jq version on one line and its name on the next.
    Version,
    /// Copies standard input to standard output, and fails unless it is JSON.
    CheckJson,
    /// Copies a file to standard output.
    Copy(InputFile),
    Print(String),
}
