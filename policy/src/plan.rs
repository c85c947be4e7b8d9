//! The verdict on a call that may run: all that the daemon needs to launch it.

use std::path::PathBuf;
use std::sync::Arc;

use crate::{Jq, Limits, Resolved, ResultForm, Root, Shape, Text, Tool};

/// Only [`Policy::plan`](crate::Policy::plan) makes one.
#[derive(Debug)]
pub struct Plan {
    limits: Limits,
    any_exit_is_ok: bool,
    steps: Vec<Step>,
}

impl Plan {
    pub(crate) fn new(tool: &Tool, steps: Vec<Step>) -> Self {
        Self { limits: tool.limits, any_exit_is_ok: tool.result == ResultForm::Full, steps }
    }

    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    /// With `result = "full"` the exit code is part of the answer, and never an error.
    pub fn any_exit_is_ok(&self) -> bool {
        self.any_exit_is_ok
    }

    /// At least one. Each reads the output of the one before.
    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    pub fn into_steps(self) -> Vec<Step> {
        self.steps
    }
}

/// What one cell does, and what it may touch.
#[derive(Debug)]
pub struct Step {
    pub action: Action,
    /// Values may be secret: show only the names.
    pub env: Vec<(String, String)>,
    pub cwd: Option<PathBuf>,
    pub ok_exit: Vec<u8>,
    pub grants: Grants,
}

#[derive(Debug)]
pub enum Action {
    Command(Command),
    Jq(Jq),
    Shape(Shape),
    /// Only ever the first step.
    Text(Text),
    /// Only ever the first step.
    List(List),
}

#[derive(Debug)]
pub struct Command {
    /// Absolute, with symlinks left as they are.
    pub program: PathBuf,
    /// Starts with the program.
    pub argv: Vec<String>,
    /// `argv` with the values of secret parameters hidden, if the tool has any.
    pub redacted_argv: Option<Vec<String>>,
    /// Lower-case hex.
    pub sha256: Option<String>,
    /// Only ever on the first step, which otherwise reads nothing.
    pub stdin: Option<Vec<u8>>,
}

#[derive(Debug)]
pub struct List {
    /// A glob, straight from the caller. It starts at `dir` if there is one.
    pub pattern: Option<String>,
    pub dir: Option<Resolved>,
    /// The roots that this caller may list; never empty.
    pub roots: Vec<Arc<Root>>,
    /// List folders as well as files.
    pub folders: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Grants {
    pub paths: Vec<PathGrant>,
    /// A private temporary folder.
    pub tmp: bool,
    /// With `Some`, the step may start child processes, of these programs (absolute paths).
    pub exec: Option<Vec<PathBuf>>,
    pub tcp: Reach<u16>,
    pub unix: Reach<PathBuf>,
    pub dns: bool,
    pub locks: bool,
    pub metadata: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PathGrant {
    /// Absolute. For a path of the call, exactly the [`Resolved::path`] that the daemon gave.
    pub path: PathBuf,
    pub access: Access,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Access {
    ReadFile,
    /// The names beneath a folder.
    ListDir,
    ReadDir,
    WriteDir,
    NewFile,
    /// A file or folder that the policy names; its symlinks are the operator's and may be followed.
    FixedRead,
    FixedWrite,
}

/// Which ports, or which sockets.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Reach<T> {
    #[default]
    None,
    /// Never empty.
    List(Vec<T>),
    Any,
}

impl Grants {
    pub(crate) fn has_network(&self) -> bool {
        self.tcp != Reach::None || self.unix != Reach::None || self.dns
    }
}
