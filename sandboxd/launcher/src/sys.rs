//! The workspace's only unsafe code: system calls that no library wraps safely.

#![allow(unsafe_code)]

use std::io::{self, IoSliceMut};
use std::mem::zeroed;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::ptr::null;

use nix::errno::Errno;
use nix::sys::signal::{SigSet, Signal, raise};
use nix::sys::socket::{ControlMessageOwned, MsgFlags, recvmsg};
use nix::unistd::{ForkResult, Pid};

use crate::message::Ending;

/// The most that one message can carry.
const MAX_DESCRIPTORS: usize = 253;

unsafe extern "C" {
    /// glibc keeps this non-zero until the process starts a second thread.
    static mut __libc_single_threaded: libc::c_char;
}

fn require_one_thread() -> nix::Result<()> {
    // SAFETY: glibc writes the flag only while one thread exists, so no write races with this read.
    if unsafe { __libc_single_threaded } == 0 { Err(Errno::EBUSY) } else { Ok(()) }
}

/// The child's pid in the parent, and `None` in the child.
pub(crate) fn fork() -> nix::Result<Option<Pid>> {
    require_one_thread()?;
    // SAFETY: with one thread, no lock can be held in the child by a thread that is not there.
    Ok(match unsafe { nix::unistd::fork() }? {
        ForkResult::Parent { child } => Some(child),
        ForkResult::Child => None,
    })
}

/// Fails once the process has started a thread.
pub fn set_env(name: &str, value: &str) -> io::Result<()> {
    require_one_thread()?;
    // SAFETY: no other thread can be reading the environment.
    unsafe { std::env::set_var(name, value) };
    Ok(())
}

/// glibc would give each of the daemon's helper threads a heap of its own, and never shrink them.
pub fn use_one_heap() -> nix::Result<()> {
    require_one_thread()?;
    // SAFETY: no other thread can be allocating.
    unsafe { libc::mallopt(libc::M_ARENA_MAX, 1) };
    Ok(())
}

/// Ends the process without the exit handlers that it inherited.
pub(crate) fn exit(code: u8) -> ! {
    // SAFETY: `_exit` has no precondition.
    unsafe { libc::_exit(code.into()) }
}

pub(crate) fn die_of(signal: Signal) -> ! {
    reset_signals();
    let _ = SigSet::empty().thread_set_mask();
    let _ = raise(signal);
    exit(128 + signal as u8)
}

/// An ignored signal would otherwise stay ignored in every tool.
pub(crate) fn reset_signals() {
    for signal in 1..=libc::SIGRTMAX() {
        // SAFETY: the default action runs no code of ours. Numbers that cannot be set just fail.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
}

/// Call only at start, or in a new cell, which never returns to code that owns a descriptor.
pub(crate) fn close_all_but_stdio() -> nix::Result<()> {
    // SAFETY: by the rule above, no owner of a closed descriptor uses or drops it afterwards.
    Errno::result(unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0) }).map(drop)
}

pub(crate) fn drop_capabilities() -> nix::Result<()> {
    const VERSION_3: u32 = 0x2008_0522;
    for capability in 0..64 {
        // SAFETY: no pointers. Without CAP_SETPCAP it fails, and then no_new_privs alone is enough.
        unsafe { libc::prctl(libc::PR_CAPBSET_DROP, capability, 0, 0, 0) };
    }
    let (header, empty_sets) = ([VERSION_3, 0], [0u32; 6]);
    // SAFETY: version 3 reads a header of two words and two sets of three. The ambient set empties too.
    Errno::result(unsafe { libc::syscall(libc::SYS_capset, &header, &empty_sets) }).map(drop)
}

pub fn landlock_abi() -> nix::Result<u32> {
    const ASK_VERSION: u32 = 1;
    // SAFETY: with this flag the kernel wants a null attribute of size zero.
    let abi = unsafe {
        libc::syscall(libc::SYS_landlock_create_ruleset, null::<u8>(), 0usize, ASK_VERSION)
    };
    Errno::result(abi).map(|abi| abi as u32)
}

/// Landlock binds only the calling thread, so there must be no other.
pub(crate) fn enter_landlock(ruleset: OwnedFd) -> nix::Result<()> {
    require_one_thread()?;
    // SAFETY: no pointers, and the descriptor is open.
    Errno::result(unsafe {
        libc::syscall(libc::SYS_landlock_restrict_self, ruleset.as_raw_fd(), 0)
    })
    .map(drop)
}

/// Reads into `buffer`, and takes the descriptors that came with those bytes.
pub(crate) fn receive(socket: BorrowedFd, buffer: &mut [u8]) -> nix::Result<(usize, Vec<OwnedFd>)> {
    let mut control = nix::cmsg_space!([RawFd; MAX_DESCRIPTORS]);
    let mut parts = [IoSliceMut::new(buffer)];
    let received = recvmsg::<()>(
        socket.as_raw_fd(),
        &mut parts,
        Some(&mut control),
        MsgFlags::MSG_CMSG_CLOEXEC,
    )?;
    let mut descriptors = Vec::new();
    for message in received.cmsgs()? {
        if let ControlMessageOwned::ScmRights(numbers) = message {
            // SAFETY: the kernel has just opened these for us, so nothing else owns them.
            descriptors
                .extend(numbers.into_iter().map(|number| unsafe { OwnedFd::from_raw_fd(number) }));
        }
    }
    Ok((received.bytes, descriptors))
}

/// The pid of a child that has exited, or zero if there are children and none has. It reaps nothing.
/// nix's own wait fails on a child that died of a real-time signal.
fn peek(kind: libc::idtype_t, id: i32) -> nix::Result<i32> {
    // SAFETY: all zeros is a valid `siginfo_t`, and `waitid` either leaves it so or sets the pid.
    unsafe {
        let mut info: libc::siginfo_t = zeroed();
        let flags = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT | libc::__WALL;
        Errno::result(libc::waitid(kind, id as libc::id_t, &mut info, flags)).map(|_| info.si_pid())
    }
}

pub(crate) fn next_exited() -> Option<Pid> {
    peek(libc::P_ALL, 0).ok().filter(|&pid| pid != 0).map(Pid::from_raw)
}

/// While this holds, the group's number cannot pass to a stranger.
pub fn has_child_in_group(group: Pid) -> bool {
    peek(libc::P_PGID, group.as_raw()).is_ok()
}

/// Waits for a child, chosen as `waitpid` does.
pub fn reap(child: Pid) -> nix::Result<Ending> {
    let mut wait_status = 0;
    // SAFETY: all zeros is a valid `rusage`, and both pointers outlive the call.
    let usage = unsafe {
        let mut usage: libc::rusage = zeroed();
        Errno::result(libc::wait4(child.as_raw(), &mut wait_status, libc::__WALL, &mut usage))?;
        usage
    };
    let micros = |time: libc::timeval| time.tv_sec as u64 * 1_000_000 + time.tv_usec as u64;
    let cpu_micros = micros(usage.ru_utime) + micros(usage.ru_stime);
    Ok(Ending { wait_status, peak_memory: usage.ru_maxrss as u64 * 1024, cpu_micros })
}

/// The supplementary groups that the peer had when it connected.
pub fn peer_groups(socket: BorrowedFd) -> nix::Result<Vec<u32>> {
    let mut groups = Vec::<u32>::new();
    loop {
        let mut bytes = size_of_val(groups.as_slice()) as libc::socklen_t;
        let (fd, buffer) = (socket.as_raw_fd(), groups.as_mut_ptr().cast());
        // SAFETY: the kernel writes at most `bytes` to `buffer`, which is that long.
        let asked = unsafe {
            libc::getsockopt(fd, libc::SOL_SOCKET, libc::SO_PEERGROUPS, buffer, &mut bytes)
        };
        groups.resize(bytes as usize / size_of::<u32>(), 0);
        match Errno::result(asked) {
            Err(Errno::ERANGE) => {}
            other => return other.map(|_| groups),
        }
    }
}
