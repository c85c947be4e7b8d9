//! The life of one cell, from the fork to its tool.

use std::convert::Infallible;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::thread::yield_now;

use nix::errno::Errno;
use nix::sys::prctl;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{SigSet, Signal};
use nix::unistd::{Pid, chdir, dup2_stderr, dup2_stdin, dup2_stdout, getpid, getppid};

use crate::builtin::{Context, Engine, MemoryLimit};
use crate::filter::Filters;
use crate::host_jq::{self, Twin};
use crate::message::{self, Job, Kind, Limits, MAX_JOB_BYTES, Profile, SETUP_FAILED, Task};
use crate::program::{self, execute};
use crate::{During, sys};

const OPEN_FILES: u64 = 4096;
const PROGRAM_STACK_BYTES: u64 = 8 << 20;
/// jq recurses over nested values.
const BUILTIN_STACK_BYTES: u64 = 64 << 20;

/// Runs in the new process and never returns to its parent's code. The parent is the launcher, or
/// for the host's jq the cell that will feed it.
pub(crate) fn live<E: Engine>(
    parent: Pid,
    profile: Profile,
    filters: &mut Filters,
    socket: OwnedFd,
) -> ! {
    // The job socket takes the place of the parent's own.
    if dup2_stdin(socket).is_err() || sys::close_all_but_stdio().is_err() {
        sys::exit(SETUP_FAILED);
    }
    let received =
        get_ready::<E>(parent, profile, filters).and_then(|twin| Ok((twin, receive_job()?)));
    let mut daemon = io::stdin().as_fd().try_clone_to_owned().ok();
    let had_job = received.is_ok();
    let Err(error) = received
        .and_then(|(twin, (job, descriptors))| run::<E>(job, descriptors, twin, &mut daemon));
    if profile.kind == Kind::Twin && had_job {
        // Its parent has hung up, and reads only jq's stderr.
        eprintln!("jq: error: {error}");
    } else if let Some(daemon) = daemon {
        let _ = message::send(daemon.as_fd(), error.to_string().as_bytes(), &[]);
    }
    sys::exit(SETUP_FAILED)
}

/// All that can be done before the call is known.
fn get_ready<E: Engine>(
    parent: Pid,
    profile: Profile,
    filters: &mut Filters,
) -> io::Result<Option<Twin>> {
    prctl::set_pdeathsig(Signal::SIGKILL).during("tie the cell to its parent")?;
    if getppid() != parent {
        return Err(io::Error::other("the cell's parent has died"));
    }
    // Nobody waits for a spare, and a jq call is shorter than this set-up: let one have the core.
    let give_way = || (profile.kind == Kind::Builtin).then(yield_now);
    give_way();
    SigSet::empty().thread_set_mask().during("unblock signals")?;
    lower_limit(Resource::RLIMIT_NOFILE, OPEN_FILES)?;
    let twin =
        (profile.kind == Kind::HostJq).then(|| fork_twin::<E>(profile, filters)).transpose()?;
    let is_builtin = matches!(profile.kind, Kind::Builtin | Kind::HostJq);
    lower_limit(
        Resource::RLIMIT_STACK,
        if is_builtin { BUILTIN_STACK_BYTES } else { PROGRAM_STACK_BYTES },
    )?;
    filters.withhold_ungranted(profile)?;
    give_way();
    warm::<E>(profile.kind)?;
    Ok(twin)
}

/// Takes the page faults of a small call before anyone waits for it.
fn warm<E: Engine>(kind: Kind) -> io::Result<()> {
    if kind != Kind::Builtin {
        program::warm()?;
    }
    match kind {
        Kind::Builtin => E::warm(),
        Kind::HostJq => E::warm_for_host_jq(),
        Kind::Program | Kind::Twin => return Ok(()),
    }
    io::stdout().flush()?;
    // Every job sets it again.
    sys::set_env("HOME", "/nonexistent")
}

/// Forks the cell that will become the host's jq, in this one's process group and cgroup.
fn fork_twin<E: Engine>(profile: Profile, filters: &mut Filters) -> io::Result<Twin> {
    Unbuffered.read_exact(&mut [0; message::PLACED.len()]).during("wait to be placed")?;
    let (parent, (socket, theirs)) = (getpid(), UnixStream::pair().during("make a socket for jq")?);
    match sys::fork().during("fork for the host's jq")? {
        Some(pid) => Twin::new(pid, socket).during("keep the socket for jq"),
        None => live::<E>(parent, Profile { kind: Kind::Twin, ..profile }, filters, theirs.into()),
    }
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
    twin: Option<Twin>,
    daemon: &mut Option<OwnedFd>,
) -> io::Result<Infallible> {
    let last_four = extra.split_off(extra.len().saturating_sub(4));
    let [stdin, stdout, stderr, ruleset] = <[OwnedFd; 4]>::try_from(last_four)
        .map_err(|_| Errno::EBADF)
        .during("receive the descriptors")?;
    let host_jq = twin
        .map(|twin| twin.confine(&job, &ruleset))
        .transpose()
        .during("confine the host's jq")?;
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
        Task::Twin { path } => {
            let argv = host_jq::await_argv(&path, extra.pop()).during("read jq's arguments")?;
            execute(&path, None, argv, job.env).during(format_args!("execute {}", path.display()))
        }
        Task::Builtin { step, threads, .. } => {
            for (name, value) in &job.env {
                sys::set_env(name, value).during(format_args!("set {name}"))?;
            }
            // From here on the caller's data is parsed, so the way to the daemon closes.
            *daemon = None;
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
