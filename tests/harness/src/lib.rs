//! Drives the real programs in a fresh folder, for the tests, the benchmark and the soak.

mod daemon;
pub mod forms;
mod mcp;
pub mod probe;
pub mod processes;
pub mod web;

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs};

pub use daemon::Daemon;
pub use mcp::{MODERN, Mcp, Reply, hello, modern};

/// How long a test waits for something that should happen at once. Generous, for emulated guests.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// One of the three programs: from `TOOLCELL_BIN_DIR`, or from the build that made this test.
pub fn program(name: &str) -> PathBuf {
    let folder = env::var_os("TOOLCELL_BIN_DIR").map(PathBuf::from).unwrap_or_else(|| {
        let test = env::current_exe().expect("the test's own path");
        test.ancestors().nth(2).expect("a test sits in the deps folder").into()
    });
    folder.join(name)
}

/// A path in the repository.
pub fn in_repository(path: &str) -> PathBuf {
    let harness = Path::new(env!("CARGO_MANIFEST_DIR"));
    harness.ancestors().nth(2).expect("the repository").join(path)
}

/// An outside program that `.ci/run` installs and names in an environment variable.
pub fn outside(variable: &str) -> String {
    env::var(variable).unwrap_or_else(|_| panic!("{variable} is not set; see .ci/install"))
}

/// Polls until `condition` holds, and panics with `what` if it never does.
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "expected {part:?} in:\n{text}");
}

/// A fresh folder, removed when dropped, in which programs are started.
pub struct Folder {
    path: PathBuf,
    _guard: tempfile::TempDir,
}

impl Default for Folder {
    fn default() -> Self {
        let guard = tempfile::tempdir().expect("a temporary folder");
        Self { path: guard.path().canonicalize().expect("its real path"), _guard: guard }
    }
}

impl Folder {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn root(&self) -> &Path {
        &self.path
    }

    /// The absolute path of `name`, as text for arguments and policies.
    pub fn path(&self, name: &str) -> String {
        self.path.join(name).to_str().expect("a UTF-8 path").into()
    }

    /// Writes a file, with its parent folders, and returns its absolute path.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        let path = self.path.join(name);
        fs::create_dir_all(path.parent().expect("a parent")).expect("the parent folders");
        fs::write(path, content).expect("a written file");
        self.path(name)
    }

    pub fn write_script(&self, name: &str, text: &str) -> String {
        let path = self.write(name, text);
        fs::set_permissions(&path, PermissionsExt::from_mode(0o755)).expect("an executable file");
        path
    }

    pub fn mkdir(&self, name: &str) -> String {
        fs::create_dir_all(self.path.join(name)).expect("a new folder");
        self.path(name)
    }

    /// One of our programs, to be run in this folder.
    pub fn command(&self, name: &str, arguments: &[&str]) -> Command {
        let mut command = Command::new(program(name));
        command.args(arguments).current_dir(&self.path).stdin(Stdio::null());
        command
    }

    pub fn run(&self, name: &str, arguments: &[&str]) -> Ran {
        Ran::of(&mut self.command(name, arguments))
    }

    /// `toolcell serve` with these flags, after the handshake.
    pub fn serve(&self, flags: &[&str]) -> Mcp {
        Mcp::connect(self.command("toolcell", &["serve"]).args(flags))
    }

    /// Writes `policy.toml` from `body`, which follows the version line.
    pub fn write_policy(&self, body: &str) -> String {
        self.write("policy.toml", format!("version = 1\n{body}"))
    }

    /// `toolcell serve` on a private daemon with this policy.
    pub fn serve_policy(&self, body: &str) -> Mcp {
        self.serve(&["--policy", &self.write_policy(body)])
    }
}

/// A program that has ended.
#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self {
            code: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }

    /// The stdout of a program that must have succeeded.
    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!(self.code, Some(0), "{self:#?}");
        self.stdout
    }

    /// The stderr of a program that must have exited with an error.
    #[track_caller]
    pub fn failure(self) -> String {
        assert!(self.code.is_some_and(|code| code != 0), "{self:#?}");
        self.stderr
    }
}
