//! The life of one cell, from the fork to its tool.

use std::convert::Infallible;
use std::ffi::CString;
use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::sys::prctl;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{SigSet, Signal};
use nix::unistd::{
    Pid, chdir, dup2_stderr, dup2_stdin, dup2_stdout, execve, fexecve, getppid, setpgid,
};

use crate::builtin::{Context, Engine, MemoryLimit};
use crate::message::{self, Job, Kind, Limits, MAX_JOB_BYTES, Profile, SETUP_FAILED, Task};
use crate::{During, HostJq, filter, sys};

const OPEN_FILES: u64 = 4096;
const PROGRAM_STACK_BYTES: u64 = 8 << 20;
/// jq recurses over nested values.
const BUILTIN_STACK_BYTES: u64 = 64 << 20;

/// Runs in the new process and never returns to the launcher's loop.
pub(crate) fn live<E: Engine>(launcher: Pid, profile: Profile, socket: OwnedFd) -> ! {
    // The job socket takes the place of the launcher's own.
    if dup2_stdin(socket).is_err() || sys::close_all_but_stdio().is_err() {
        sys::exit(SETUP_FAILED);
    }
    let received = get_ready::<E>(launcher, profile).and_then(|()| receive_job());
    let Ok(daemon) = io::stdin().as_fd().try_clone_to_owned() else { sys::exit(SETUP_FAILED) };
    let mut daemon = Some(daemon);
    let Err(error) =
        received.and_then(|(job, descriptors)| run::<E>(job, descriptors, &mut daemon));
    if let Some(daemon) = daemon {
        let _ = message::send(daemon.as_fd(), error.to_string().as_bytes(), &[]);
    }
    sys::exit(SETUP_FAILED)
}

/// All that can be done before the call is known.
fn get_ready<E: Engine>(launcher: Pid, profile: Profile) -> io::Result<()> {
    prctl::set_pdeathsig(Signal::SIGKILL).during("tie the cell to the launcher")?;
    if getppid() != launcher {
        return Err(io::Error::other("the launcher has died"));
    }
    setpgid(Pid::from_raw(0), Pid::from_raw(0)).during("start a process group")?;
    SigSet::empty().thread_set_mask().during("unblock signals")?;
    lower_limit(Resource::RLIMIT_NOFILE, OPEN_FILES)?;
    let stack =
        if profile.kind == Kind::Program { PROGRAM_STACK_BYTES } else { BUILTIN_STACK_BYTES };
    lower_limit(Resource::RLIMIT_STACK, stack)?;
    filter::withhold_ungranted(profile)?;
    if profile.kind == Kind::Builtin {
        E::warm();
    }
    Ok(())
}

fn receive_job() -> io::Result<(Job, Vec<OwnedFd>)> {
    let mut header = [0; size_of::<u32>()];
    let (received, descriptors) =
        sys::receive(io::stdin().as_fd(), &mut header).during("receive the job")?;
    let length = u32::from_le_bytes(header) as usize;
    if received != header.len() || length > MAX_JOB_BYTES {
        return Err(io::Error::other("the job has no valid length"));
    }
    let mut body = vec![0; length];
    Unbuffered.read_exact(&mut body).during("read the job")?;
    Ok((message::decode(&body).during("decode the job")?, descriptors))
}

/// Standard input without the process-wide buffer, which the tool will use for its own input.
struct Unbuffered;

impl Read for Unbuffered {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        Ok(nix::unistd::read(io::stdin(), buffer)?)
    }
}

fn run<E: Engine>(
    job: Job,
    mut extra: Vec<OwnedFd>,
    daemon: &mut Option<OwnedFd>,
) -> io::Result<Infallible> {
    let last_four = extra.split_off(extra.len().saturating_sub(4));
    let [stdin, stdout, stderr, ruleset] = <[OwnedFd; 4]>::try_from(last_four)
        .map_err(|_| Errno::EBADF)
        .during("receive the descriptors")?;
    dup2_stdin(stdin)
        .and(dup2_stdout(stdout))
        .and(dup2_stderr(stderr))
        .during("connect the pipes")?;
    set_limits(job.limits)?;
    sys::enter_landlock(ruleset).during("enter the Landlock ruleset")?;
    if let Some(cwd) = &job.cwd {
        chdir(cwd).during(format_args!("enter {}", cwd.display()))?;
    }
    match job.task {
        Task::Program { path, argv, pinned } => {
            let program = extra.first().filter(|_| pinned);
            execute(&path, program, argv, job.env)
                .during(format_args!("execute {}", path.display()))
        }
        Task::Builtin { step, threads, host_jq } => {
            for (name, value) in &job.env {
                sys::set_env(name, value).during(format_args!("set {name}"))?;
            }
            // From here on the caller's data is parsed, so the way to the daemon closes.
            *daemon = None;
            let host_jq = host_jq.map(|program| HostJq::fork(&program, filter::withhold_children));
            let host_jq = host_jq.transpose().unwrap_or_else(|error| {
                eprintln!("jq: error: cannot start the host's jq: {error}");
                sys::exit(SETUP_FAILED)
            });
            let context = Context { memory: job.limits.memory, threads, host_jq };
            // A panic must not unwind into the launcher's frames.
            let engine = std::panic::AssertUnwindSafe(|| E::run(step, context));
            sys::exit(
                std::panic::catch_unwind(engine).unwrap_or_else(|_| sys::die_of(Signal::SIGABRT)),
            )
        }
    }
}

fn set_limits(limits: Limits) -> io::Result<()> {
    if let MemoryLimit::Reserved(bytes) = limits.memory {
        lower_limit(Resource::RLIMIT_DATA, bytes)?;
    }
    if let Some(seconds) = limits.cpu_seconds {
        // SIGXCPU at the soft limit names the cause; SIGKILL a second later cannot be ignored.
        let hard = lower_limit(Resource::RLIMIT_CPU, seconds.saturating_add(1))?;
        setrlimit(Resource::RLIMIT_CPU, seconds.min(hard), hard).during("set RLIMIT_CPU")?;
    }
    limits.file_size.map(|bytes| lower_limit(Resource::RLIMIT_FSIZE, bytes)).transpose()?;
    limits.user_threads.map(|count| lower_limit(Resource::RLIMIT_NPROC, count)).transpose()?;
    Ok(())
}

/// Sets both limits to `wanted`, or keeps a hard limit that is lower already. Returns what it set.
pub(crate) fn lower_limit(resource: Resource, wanted: u64) -> io::Result<u64> {
    let lowered = getrlimit(resource).and_then(|(_, hard)| {
        let limit = wanted.min(hard);
        setrlimit(resource, limit, limit).map(|()| limit)
    });
    lowered.during(format_args!("set {resource:?}"))
}

fn execute(
    path: &Path,
    pinned: Option<&OwnedFd>,
    argv: Vec<String>,
    env: Vec<(String, String)>,
) -> io::Result<Infallible> {
    let argv = argv.into_iter().map(CString::new).collect::<Result<Vec<_>, _>>()?;
    let env = env.iter().map(|(name, value)| CString::new(format!("{name}={value}")));
    let env = env.collect::<Result<Vec<_>, _>>()?;
    let Some(program) = pinned else {
        return Ok(execve(&CString::new(path.as_os_str().as_bytes())?, &argv, &env)?);
    };
    match fexecve(program, &argv, &env) {
        // A script's interpreter reads it through the descriptor, which must then stay open.
        Err(Errno::ENOENT) => fcntl(program, FcntlArg::F_SETFD(FdFlag::empty()))?,
        Err(errno) => return Err(errno.into()),
    };
    Ok(fexecve(program, &argv, &env)?)
}
