//! The questions that this crate asks of the machine. The daemon answers them.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::{Refusal, Root};

/// What loading needs to know. An error is a short cause, such as "No such file or directory";
/// the loader adds the name, the line and the fix.
pub trait Host {
    /// A variable of the daemon's environment.
    fn env(&self, name: &str) -> Option<String>;
    /// Follows every symlink of an absolute path that must exist.
    fn real_path(&self, path: &Path) -> Result<RealPath, String>;
    /// Finds a program by bare name or absolute path. `step_path` is the step's own `PATH`.
    fn find_program(&self, name: &str, step_path: Option<&str>) -> Result<Program, String>;
    /// The daemon's own programs and files, which no tool may write.
    fn own_paths(&self) -> Vec<PathBuf>;
    /// The SHA-256 of a file, in lower-case hex.
    fn sha256(&self, path: &Path) -> Result<String, String>;
    fn user_id(&self, name: &str) -> Option<u32>;
    fn group_id(&self, name: &str) -> Option<u32>;
    fn own_uid(&self) -> u32;
    fn cores(&self) -> u32;
    fn landlock_abi(&self) -> u32;
    /// Why something other than the policy, such as a systemd unit or a read-only mount, would
    /// block this grant, and what to change.
    fn obstacle(&self, need: Need) -> Option<String>;
}

#[derive(Clone, Debug)]
pub struct RealPath {
    pub path: PathBuf,
    pub is_dir: bool,
}

#[derive(Clone, Debug)]
pub struct Program {
    /// Absolute, with symlinks left as they are, so that an upgrade takes effect.
    pub path: PathBuf,
    /// The real paths of the program, its interpreter with its modules, its loader and its libraries.
    pub files: Vec<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Need<'a> {
    Write(&'a Path),
    Tcp,
    Udp,
    Unix,
}

/// Turns the paths of a call into files inside its roots.
pub trait Paths {
    /// Called once for each path parameter that has a value. Gives exactly one answer for every
    /// kind but `Files`, and at least one for that.
    fn resolve(&mut self, request: PathRequest) -> Result<Vec<Resolved>, Refusal>;
}

#[derive(Clone, Copy, Debug)]
pub struct PathRequest<'a> {
    pub parameter: &'a str,
    pub kind: PathKind,
    /// Never empty, and free of NUL.
    pub values: &'a [String],
    /// The roots that this caller may use for this parameter; never empty. A relative value starts
    /// at the first.
    pub roots: &'a [Arc<Root>],
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PathKind {
    File,
    /// Paths and globs.
    Files,
    Dir,
    NewFile,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Resolved {
    /// As the caller knows it.
    pub name: String,
    /// Absolute. For a new file, where it is staged.
    pub path: String,
}
