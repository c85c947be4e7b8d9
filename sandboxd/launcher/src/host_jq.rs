//! The host's jq, as the second process of a cell whose first process prepares its input.
//!
//! It is a cell of its own kind, forked and filtered ahead like any other. It gets the call's limits
//! and ruleset before its parent looks at a filter or a document, and only its arguments after.

use std::ffi::OsString;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{Pid, dup2_stdout};

use crate::message::{self, Job, Task};
use crate::sys;

/// The second process, while it waits for its job.
pub(crate) struct Twin(Pid);

/// A confined process that waits for its arguments and then becomes the host's jq.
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

impl Twin {
    /// Its socket takes the place of stdout, because a job's extra descriptors must get the first
    /// numbers after stderr.
    pub fn new(pid: Pid, socket: UnixStream) -> nix::Result<Self> {
        dup2_stdout(socket).map(|()| Self(pid))
    }

    /// Passes on all of the cell's job but its data.
    pub fn confine(self, job: &Job, ruleset: &OwnedFd) -> io::Result<HostJq> {
        let Task::Builtin { host_jq: Some(program), .. } = &job.task else {
            return Err(Errno::EINVAL.into());
        };
        let (arguments_in, arguments) = io::pipe()?;
        let (stdin_in, stdin) = io::pipe()?;
        let (stdout, stdout_out) = io::pipe()?;
        let (stderr, stderr_out) = io::pipe()?;
        let task = Task::Twin { path: program.clone() };
        let frame = Job { limits: job.limits, env: job.env.clone(), cwd: None, task }.framed()?;
        let descriptors = [
            arguments_in.as_fd(),
            stdin_in.as_fd(),
            stdout_out.as_fd(),
            stderr_out.as_fd(),
            ruleset.as_fd(),
        ];
        let mut socket = UnixStream::from(io::stdout().as_fd().try_clone_to_owned()?);
        let sent = message::send(socket.as_fd(), &frame, &descriptors)?;
        socket.write_all(&frame[sent..])?;
        let running = RunningJq { stdin, stdout, stderr, process: JqProcess(self.0) };
        Ok(HostJq { program: program.clone(), arguments, running })
    }
}

impl HostJq {
    /// Starts jq with these arguments, which do not include its name.
    pub fn start(mut self, arguments: &[OsString]) -> io::Result<RunningJq> {
        let arguments: Vec<&[u8]> = arguments.iter().map(|argument| argument.as_bytes()).collect();
        self.arguments.write_all(&message::encode(&arguments)?)?;
        Ok(self.running)
    }
}

/// The other end of `HostJq::start`.
pub(crate) fn await_argv(program: &Path, pipe: Option<OwnedFd>) -> io::Result<Vec<Vec<u8>>> {
    let mut bytes = Vec::new();
    PipeReader::from(pipe.ok_or(Errno::EBADF)?).read_to_end(&mut bytes)?;
    let arguments: Vec<&[u8]> = message::decode(&bytes)?;
    Ok([program.as_os_str().as_bytes()].into_iter().chain(arguments).map(Vec::from).collect())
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
