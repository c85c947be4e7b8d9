//! A program that is started for each call, with no shell.

use std::ffi::OsStr;
use std::io::Write;
use std::process::{Command, Output, Stdio};
use std::time::Instant;
use std::{env, thread};

use anyhow::{Context, Result, ensure};

use crate::work::Answer;

/// What a pipe takes without a reader.
const PIPE_BYTES: usize = 4096;

pub struct Program {
    command: Command,
    input: String,
}

/// Every contender gets the same small environment, and none reads the user's settings.
pub fn command(program: impl AsRef<OsStr>, arguments: &[&str]) -> Command {
    let mut command = Command::new(program);
    command.args(arguments).env_clear().env("PATH", env::var_os("PATH").unwrap_or_default());
    command.envs([("LANG", "C.UTF-8"), ("GIT_CONFIG_NOSYSTEM", "1")]);
    command
}

impl Program {
    pub fn new(program: impl AsRef<OsStr>, arguments: &[&str]) -> Self {
        let mut command = command(located(program.as_ref()), arguments);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::inherit());
        Self { command, input: String::new() }
    }

    pub fn with(mut self, arguments: &[&str]) -> Self {
        self.command.args(arguments);
        self
    }

    pub fn reading(mut self, input: &str) -> Self {
        self.command.stdin(Stdio::piped());
        self.input = input.into();
        self
    }

    pub fn run(&mut self) -> Result<Answer> {
        let started = Instant::now();
        let mut child = self.command.spawn().with_context(|| format!("{:?}", self.command))?;
        let stdin = child.stdin.take();
        // A program that stops reading shows it in its exit code or its answer.
        let feed = || drop(stdin.map(|mut stdin| stdin.write_all(self.input.as_bytes())));
        let output = if self.input.len() <= PIPE_BYTES {
            feed();
            child.wait_with_output()
        } else {
            thread::scope(|scope| {
                scope.spawn(feed);
                child.wait_with_output()
            })
        };
        answer(output?, started)
    }

    /// Runs `self | reader`.
    pub fn run_into(&mut self, reader: &mut Self) -> Result<Answer> {
        let started = Instant::now();
        let mut writer = self.command.spawn()?;
        let output = reader.command.stdin(writer.stdout.take().context("a pipe")?).output()?;
        ensure!(writer.wait()?.success(), "{:?} failed", self.command);
        answer(output, started)
    }
}

/// Given a bare name and a changed environment, `Command` forks this large process instead of using
/// `posix_spawn`, and that would count against the baseline.
fn located(program: &OsStr) -> std::path::PathBuf {
    let folders = env::var_os("PATH").unwrap_or_default();
    let mut candidates = env::split_paths(&folders).map(|folder| folder.join(program));
    candidates.find(|path| path.is_file()).unwrap_or_else(|| program.into())
}

fn answer(output: Output, started: Instant) -> Result<Answer> {
    let seconds = started.elapsed().as_secs_f64();
    ensure!(output.status.success(), "it ended with {}", output.status);
    Ok(Answer { text: String::from_utf8(output.stdout)?, seconds })
}
