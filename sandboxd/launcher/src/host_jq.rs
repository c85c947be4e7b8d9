//! The host's jq, as the second process of a cell whose first process prepares its input.
//!
//! It is forked before the cell looks at any filter or document. Both processes then give up the
//! right to fork, so the cell is as tight as one that runs the embedded engine.

use std::ffi::OsString;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{Pid, dup2_stderr, dup2_stdin, dup2_stdout};

use crate::{message, sys};

/// A process that waits for its arguments and then becomes the host's jq.
pub struct HostJq {
    pub program: PathBuf,
    arguments: PipeWriter,
    running: RunningJq,
}

pub struct RunningJq {
    pub stdin: PipeWriter,
    pub stdout: PipeReader,
    pub stderr: PipeReader,
    pub process: JqProcess,
}

pub struct JqProcess(Pid);

impl HostJq {
    /// Forks the waiting process. `lock` runs in both processes before either goes on.
    pub fn fork(program: &Path, lock: impl Fn() -> io::Result<()>) -> io::Result<Self> {
        let (arguments_in, arguments) = io::pipe()?;
        let (stdin_in, stdin) = io::pipe()?;
        let (stdout, stdout_out) = io::pipe()?;
        let (stderr, stderr_out) = io::pipe()?;
        let Some(pid) = sys::fork()? else {
            drop((arguments, stdin, stdout, stderr));
            let wire_up = || -> io::Result<Command> {
                lock()?;
                dup2_stdin(stdin_in)?;
                dup2_stdout(stdout_out)?;
                dup2_stderr(stderr_out)?;
                await_command(program, arguments_in)
            };
            let error = wire_up().map_or_else(|error| error, |mut command| command.exec());
            eprintln!("jq: error: cannot start {}: {error}", program.display());
            sys::exit(126)
        };
        lock()?;
        let running = RunningJq { stdin, stdout, stderr, process: JqProcess(pid) };
        Ok(Self { program: program.into(), arguments, running })
    }

    /// Starts jq with these arguments, which do not include its name.
    pub fn start(mut self, arguments: &[OsString]) -> io::Result<RunningJq> {
        let arguments: Vec<&[u8]> = arguments.iter().map(|argument| argument.as_bytes()).collect();
        self.arguments.write_all(&message::encode(&arguments)?)?;
        Ok(self.running)
    }
}

fn await_command(program: &Path, mut pipe: PipeReader) -> io::Result<Command> {
    let mut bytes = Vec::new();
    pipe.read_to_end(&mut bytes)?;
    let arguments: Vec<&[u8]> = message::decode(&bytes)?;
    let mut command = Command::new(program);
    command.args(arguments.into_iter().map(std::ffi::OsStr::from_bytes));
    Ok(command)
}

impl JqProcess {
    /// Waits for jq's exit code. If a signal ended jq it ends this process too, because the daemon
    /// tells a limit from a failure by the wait status. Pass on jq's stderr first.
    pub fn wait(self) -> io::Result<u8> {
        match waitpid(self.0, None)? {
            WaitStatus::Exited(_, code) => Ok(code as u8),
            WaitStatus::Signaled(_, signal, _) => sys::die_of(signal),
            other => Err(io::Error::other(format!("unexpected wait status {other:?}"))),
        }
    }
}
