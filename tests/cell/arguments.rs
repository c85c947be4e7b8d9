//! Each check that seccomp makes of an argument, alone.
//!
//! A call here only asks a question, makes an unconnected socket, or has arguments that the kernel
//! rejects. So it changes nothing outside the probe, even if it gets through.

use nix::libc::*;
use toolcell_harness::{Folder, Mcp, probe};

use crate::Bystander;

const NO_FILE: c_int = -1;
const NULL: c_int = 0;
const SET_IDS: &[c_int] = &[S_ISUID as c_int, S_ISGID as c_int];
const UNCHECKED_MODES: &[c_int] = &[O_RDONLY | O_TRUNC, O_ACCMODE];

fn attempt(mcp: &mut Mcp, call: c_long, arguments: &[c_int]) -> String {
    let numbers = arguments.iter().map(|argument| argument.cast_unsigned().to_string());
    let words: Vec<_> = ["syscall".into(), call.to_string()].into_iter().chain(numbers).collect();
    probe::confined(mcp, &words.iter().map(String::as_str).collect::<Vec<_>>())
}

/// A cell with every grant, so that only the allow-list can refuse.
struct Granted {
    mcp: Mcp,
    _folder: Folder,
}

impl Granted {
    fn new() -> Self {
        let grants = "exec = []\nallow = [\"locks\", \"metadata\"]\n\
                      network = { tcp = \"any\", unix = \"any\", dns = true }";
        let folder = Folder::new();
        Self { mcp: folder.serve_policy(&probe::tool("probe", grants)), _folder: folder }
    }

    /// The call reaches the kernel with `allowed`, but not with one of `refused` at `index`.
    #[track_caller]
    fn checks(&mut self, call: c_long, allowed: &[c_int], index: usize, refused: &[c_int]) {
        let result = attempt(&mut self.mcp, call, allowed);
        assert!(!["ENOSYS", "EPERM"].contains(&&*result), "{call} {allowed:?} gave {result}");
        let mut arguments = allowed.to_vec();
        for &value in refused {
            arguments[index] = value;
            assert_eq!(attempt(&mut self.mcp, call, &arguments), "ENOSYS", "{call} {arguments:?}");
        }
    }
}

#[test]
fn of_calls_on_files() {
    let mut cell = Granted::new();
    cell.checks(SYS_openat, &[NO_FILE, NULL, O_RDONLY, 0], 2, UNCHECKED_MODES);
    cell.checks(SYS_openat, &[NO_FILE, NULL, O_CREAT, 0], 3, SET_IDS);
    cell.checks(SYS_fchmod, &[NO_FILE, 0], 1, SET_IDS);
    cell.checks(SYS_fchmodat, &[NO_FILE, NULL, 0], 2, SET_IDS);
    #[cfg(target_arch = "x86_64")]
    {
        cell.checks(SYS_open, &[NULL, O_RDONLY, 0], 1, UNCHECKED_MODES);
        cell.checks(SYS_open, &[NULL, O_CREAT, 0], 2, SET_IDS);
        cell.checks(SYS_creat, &[NULL, 0], 1, SET_IDS);
        cell.checks(SYS_chmod, &[NULL, 0], 1, SET_IDS);
    }
}

#[test]
fn of_calls_on_processes() {
    let (mut cell, bystander) = (Granted::new(), Bystander::start());
    let other = &[bystander.0.id().cast_signed()];
    cell.checks(SYS_prlimit64, &[0, RLIMIT_NOFILE as _, NULL, NULL], 0, other);
    for call in [SYS_sched_getaffinity, SYS_getpgid, SYS_getsid] {
        cell.checks(call, &[0], 0, other);
    }
    cell.checks(SYS_getpriority, &[PRIO_PROCESS as _, 0], 0, &[PRIO_PGRP as _]);
    cell.checks(SYS_getpriority, &[PRIO_PROCESS as _, 0], 1, other);
    cell.checks(SYS_prctl, &[PR_GET_NO_NEW_PRIVS], 0, &[PR_SET_DUMPABLE, PR_SET_CHILD_SUBREAPER]);
    let escapes = [
        CLONE_NEWNS,
        CLONE_NEWCGROUP,
        CLONE_NEWUTS,
        CLONE_NEWIPC,
        CLONE_NEWUSER,
        CLONE_NEWPID,
        CLONE_NEWNET,
        CLONE_PARENT,
        CLONE_UNTRACED,
    ];
    // A thread and a process. Without CLONE_VM the kernel makes neither.
    for kind in [CLONE_THREAD, CLONE_SIGHAND] {
        cell.checks(SYS_clone, &[kind], 0, &escapes.map(|flag| kind | flag));
    }
}

#[test]
fn of_calls_on_sockets() {
    let mut cell = Granted::new();
    for (kind, protocol, other) in
        [(SOCK_STREAM, IPPROTO_TCP, IPPROTO_UDP), (SOCK_DGRAM, IPPROTO_UDP, IPPROTO_TCP)]
    {
        for (index, refused) in [AF_UNSPEC, SOCK_RDM, other].into_iter().enumerate() {
            cell.checks(SYS_socket, &[AF_INET, kind, protocol], index, &[refused]);
        }
    }
    for call in [SYS_socket, SYS_socketpair] {
        cell.checks(call, &[AF_UNIX, SOCK_SEQPACKET], 0, &[AF_UNSPEC]);
        cell.checks(call, &[AF_UNIX, SOCK_SEQPACKET], 1, &[SOCK_RDM]);
    }
    for (call, index) in [(SYS_sendto, 3), (SYS_sendmmsg, 3), (SYS_sendmsg, 2)] {
        cell.checks(call, &[NO_FILE, NULL, 0, 0], index, &[MSG_FASTOPEN]);
    }
}

/// A cell without grants can still make a socket pair, and could bind one end of it.
#[test]
fn connect_and_bind_need_a_grant_whatever_the_socket() {
    let folder = Folder::new();
    let (mut plain, mut granted) = (folder.serve_policy(&probe::tool("probe", "")), Granted::new());
    for call in [SYS_connect, SYS_bind] {
        assert_eq!(attempt(&mut plain, call, &[NO_FILE]), "EPERM");
        assert_eq!(attempt(&mut granted.mcp, call, &[NO_FILE]), "EBADF");
    }
}

/// A newer Landlock gives the same EPERM, but only for a process that exists.
#[test]
fn seccomp_itself_refuses_a_signal_to_another_pid() {
    const NO_PROCESS: c_int = c_int::MAX;
    let folder = Folder::new();
    let mut mcp = folder.serve_policy(&probe::tool("probe", ""));
    assert_eq!(attempt(&mut mcp, SYS_kill, &[NO_PROCESS]), "EPERM");
    assert_eq!(attempt(&mut mcp, SYS_tkill, &[NO_PROCESS]), "EPERM");
    assert_eq!(attempt(&mut mcp, SYS_tgkill, &[NO_PROCESS, NO_PROCESS]), "EPERM");
}
