//! The launcher's one loop: fork cells, kill them, and report how they ended.

use std::collections::HashMap;
use std::hint::black_box;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::prctl;
use nix::sys::resource::Resource;
use nix::sys::signal::{SigSet, Signal, killpg};
use nix::sys::signalfd::SignalFd;
use nix::unistd::{Pid, chdir, getpid, setpgid, setsid};

use crate::builtin::Engine;
use crate::message::{self, CellId, Ending, MAX_PACKET_BYTES, Profile, Report, Request};
use crate::{During, cell, filter, scratch, sys};

/// Serves the daemon, which is on standard input, until it goes away.
pub fn main<E: Engine>() -> ExitCode {
    let mut arguments = std::env::args_os().skip(1);
    let scratch = PathBuf::from(arguments.next().unwrap_or_default());
    if !scratch::is_named(&scratch, scratch::SCRATCH_PREFIX) {
        eprintln!("sandboxd-launcher is started by sandboxd, not by hand");
        return ExitCode::FAILURE;
    }
    let exits = match arguments.next().is_some_and(|version| version == message::VERSION) {
        true => set_up::<E>(&scratch),
        false => Err(io::Error::other("the launcher is of another version; restart the daemon")),
    };
    let hello = report(Report::Hello(
        exits.as_ref().map(|_| getpid().as_raw()).map_err(io::Error::to_string),
    ));
    let Ok(exits) = exits else { return ExitCode::FAILURE };
    let mut cells = Cells::default();
    let served = hello.and_then(|()| cells.serve::<E>(&exits));
    cells.kill_all();
    if let Some(error) = served.err().filter(|error| !message::peer_is_gone(error)) {
        eprintln!("sandboxd-launcher: {error}");
        return ExitCode::FAILURE;
    }
    // A daemon that was killed cannot tidy up for itself.
    scratch::remove(&scratch);
    ExitCode::SUCCESS
}

/// What every cell inherits. Returns the descriptor that tells when a child has exited.
fn set_up<E: Engine>(scratch: &Path) -> io::Result<SignalFd> {
    sys::close_all_but_stdio().during("close inherited descriptors")?;
    sys::reset_signals();
    setsid().during("start a session")?;
    prctl::set_child_subreaper(true).during("adopt orphans")?;
    chdir(&scratch::empty_folder(scratch)).during("enter the empty working folder")?;
    // The kernel ignores a limit of 0 when it pipes cores to a collector, but honours 1.
    cell::lower_limit(Resource::RLIMIT_CORE, 1)?;
    sys::drop_capabilities().during("drop capabilities")?;
    prctl::set_no_new_privs().during("set no_new_privs")?;
    E::prepare();
    let exits = SigSet::from(Signal::SIGCHLD);
    exits.thread_block().during("block SIGCHLD")?;
    let exits = SignalFd::new(&exits).during("watch for exits")?;
    filter::allow_only_listed()?;
    use_up_gaps();
    Ok(exits)
}

/// Setting up leaves small gaps all over the heap, and a cell must copy each page whose gap it fills.
fn use_up_gaps() {
    let block = |size| black_box(Vec::<u8>::with_capacity(size));
    let address = |block: &Vec<u8>| block.as_ptr().addr();
    // No gap is this large.
    let end = address(&block(96 << 10));
    // glibc keeps a list of gaps for each of these sizes.
    for size in (24..=1032).rev().step_by(16) {
        (0..4096)
            .map(|_| block(size))
            .take_while(|gap| address(gap) < end)
            .for_each(std::mem::forget);
    }
}

fn report(report: Report) -> io::Result<()> {
    message::send(io::stdin().as_fd(), &message::encode(&report)?, &[]).map(drop)
}

#[derive(Default)]
struct Cells {
    /// Not yet reaped, so each pid is still ours to signal.
    living: HashMap<Pid, CellId>,
    /// Reaped, while processes that they started are still dying.
    ended: Vec<(Pid, CellId, Ending)>,
    filters: filter::Filters,
}

impl Cells {
    fn serve<E: Engine>(&mut self, exits: &SignalFd) -> io::Result<()> {
        let daemon = io::stdin();
        loop {
            let mut ready =
                [exits.as_fd(), daemon.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
            match poll(&mut ready, PollTimeout::NONE) {
                Ok(_) | Err(Errno::EINTR) => {}
                Err(errno) => return Err(errno.into()),
            }
            let [exited, asked] = ready.map(|fd| fd.any().unwrap_or(true));
            if exited {
                exits.read_signal()?;
                self.reap()?;
            }
            if asked {
                let mut packet = [0; MAX_PACKET_BYTES];
                let (length, mut descriptors) = sys::receive(daemon.as_fd(), &mut packet)?;
                if length == 0 {
                    return Ok(());
                }
                match message::decode(&packet[..length])? {
                    Request::Fork(id, profile) => {
                        let socket = descriptors.pop().ok_or(Errno::EBADF);
                        let forked = socket.and_then(|socket| self.fork::<E>(id, profile, socket));
                        report(Report::Forked(
                            id,
                            forked.map(Pid::as_raw).map_err(|errno| errno as i32),
                        ))?;
                    }
                    Request::Kill(id) => {
                        self.living
                            .iter()
                            .filter(|(_, cell)| **cell == id)
                            .for_each(|(pid, _)| kill(*pid));
                    }
                }
            }
        }
    }

    fn fork<E: Engine>(
        &mut self,
        id: CellId,
        profile: Profile,
        socket: OwnedFd,
    ) -> nix::Result<Pid> {
        let launcher = getpid();
        self.filters.prepare(profile);
        let Some(pid) = sys::fork()? else {
            cell::live::<E>(launcher, profile, &mut self.filters, socket)
        };
        // The daemon sends a cell nothing until it hears of it, so the cell has no child yet.
        setpgid(pid, pid).inspect_err(|_| _ = nix::sys::signal::kill(pid, Signal::SIGKILL))?;
        self.living.insert(pid, id);
        Ok(pid)
    }

    fn reap(&mut self) -> io::Result<()> {
        while let Some(pid) = sys::next_exited() {
            let id = self.living.remove(&pid);
            if id.is_some() {
                kill(pid);
            }
            let ending = sys::reap(pid)?;
            self.ended.extend(id.map(|id| (pid, id, ending)));
        }
        for (_, id, ending) in
            self.ended.extract_if(.., |(group, ..)| !sys::has_child_in_group(*group))
        {
            report(Report::Ended(id, ending))?;
        }
        Ok(())
    }

    fn kill_all(self) {
        self.living.into_keys().for_each(kill);
        while sys::reap(Pid::from_raw(-1)).is_ok() {}
    }
}

/// Kills a cell with all that it started: seccomp keeps them in its process group.
fn kill(cell: Pid) {
    let _ = killpg(cell, Signal::SIGKILL);
}
