//! Every system call that a cell can make, with the reason and the grant that it needs.
//!
//! What is not here is refused. That includes `clone3` and `openat2`, whose arguments seccomp cannot
//! see; io_uring, which bypasses it; `setsid`; `listen`; `chown`; extended attributes; `ptrace`;
//! `memfd_create`; inotify; System V and POSIX IPC; keyrings; `bpf`; namespaces and mounts.

use libc::*;

#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
compile_error!("toolcell has system call tables for Linux on x86-64 and aarch64 only");

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Need {
    Nothing,
    /// No cell keeps this.
    Launcher,
    Execute,
    Children,
    Signals,
    Truncate,
    SharedMemory,
    Tcp,
    Udp,
    Unix,
    AnySocket,
    Locks,
    Metadata,
}

/// A test of the argument at an index.
#[derive(Clone, Copy)]
pub(crate) enum Check {
    OneOf(u8, &'static [c_int]),
    /// The bits under the mask are one of these values.
    Masked(u8, c_int, &'static [c_int]),
    /// Without the row's grant, the call still works on the cell's own pid.
    NotOwnPid(u8),
}

pub(crate) struct Row {
    pub need: Need,
    pub calls: &'static [c_long],
    pub checks: &'static [Check],
}

use Check::{Masked, NotOwnPid, OneOf};
use Need::*;

const fn any(need: Need, calls: &'static [c_long]) -> Row {
    Row { need, calls, checks: &[] }
}

const fn only(need: Need, calls: &'static [c_long], checks: &'static [Check]) -> Row {
    Row { need, calls, checks }
}

/// Calls that x86-64 has and aarch64 left behind.
#[cfg(target_arch = "x86_64")]
macro_rules! legacy {
    ($($call:ident),*) => { &[$($call),*] };
}
#[cfg(target_arch = "aarch64")]
macro_rules! legacy {
    ($($call:ident),*) => {
        &[]
    };
}

// The libc crate lacks these for aarch64.
const RENAMEAT: c_long = if cfg!(target_arch = "x86_64") { 264 } else { 38 };
const FCHMODAT2: c_long = 452;

/// Before ABI 3 Landlock lets `O_RDONLY | O_TRUNC` empty a file, and it never checks access mode 3.
const OPEN_MASK: c_int = O_ACCMODE | O_TRUNC;
const OPEN_MODES: &[c_int] = &[O_RDONLY, O_WRONLY, O_RDWR, O_WRONLY | O_TRUNC, O_RDWR | O_TRUNC];
/// A tool must not leave a set-id program behind.
const SET_ID: c_int = (S_ISUID | S_ISGID) as c_int;
/// Namespaces, and ways to become someone else's child or to escape a tracer.
const CLONE_REFUSED: c_int = CLONE_NEWNS
    | CLONE_NEWCGROUP
    | CLONE_NEWUTS
    | CLONE_NEWIPC
    | CLONE_NEWUSER
    | CLONE_NEWPID
    | CLONE_NEWNET
    | CLONE_PARENT
    | CLONE_UNTRACED;
/// `RLIMIT_DATA` counts neither shared anonymous memory nor a mapping that claims to be a stack.
const MAP_MASK: c_int = MAP_SHARED | MAP_ANONYMOUS | MAP_GROWSDOWN;
const SOCKET_TYPE: c_int = !(SOCK_NONBLOCK | SOCK_CLOEXEC);
const INTERNET: &[c_int] = &[AF_INET, AF_INET6];
/// Lowering `RLIMIT_CORE` from 1 to 0 would hand the cell's memory to the host's core collector.
const LIMITS_BUT_CORE: &[c_int] = &[0, 1, 2, 3, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15];
const ITSELF: &[c_int] = &[0];

#[rustfmt::skip]
pub(crate) const TABLE: &[Row] = &[
    // Descriptors that the cell holds already.
    any(Nothing, &[SYS_read, SYS_readv, SYS_pread64, SYS_preadv, SYS_preadv2, SYS_lseek, SYS_getdents64,
        SYS_write, SYS_writev, SYS_pwrite64, SYS_pwritev, SYS_pwritev2, SYS_ftruncate, SYS_fsync, SYS_fdatasync,
        SYS_sendfile, SYS_splice, SYS_copy_file_range, SYS_fadvise64,
        SYS_close, SYS_close_range, SYS_dup, SYS_dup3, SYS_pipe2]),
    any(Nothing, legacy![SYS_getdents, SYS_dup2, SYS_pipe]),
    // Other modes take disk space that RLIMIT_FSIZE does not count.
    only(Nothing, &[SYS_fallocate], &[OneOf(1, &[0])]),
    // No leases, no notices of change, and no owner to send signals to.
    only(Nothing, &[SYS_fcntl], &[OneOf(1, &[F_DUPFD, F_DUPFD_CLOEXEC, F_GETFD, F_SETFD, F_GETFL, F_SETFL,
        F_GETPIPE_SZ, F_SETPIPE_SZ])]),
    // "Is this a terminal?" and descriptor flags. Never TIOCSTI, nor a file system's own commands.
    only(Nothing, &[SYS_ioctl], &[OneOf(1, &[TCGETS as _, TCGETS2 as _, TIOCGWINSZ as _, TIOCGPGRP as _,
        FIONREAD as _, FIONBIO as _, FIOCLEX as _, FIONCLEX as _])]),

    // Paths. Landlock decides each of these.
    only(Nothing, &[SYS_openat], &[Masked(2, OPEN_MASK, OPEN_MODES), Masked(3, SET_ID, &[0])]),
    only(Nothing, legacy![SYS_open], &[Masked(1, OPEN_MASK, OPEN_MODES), Masked(2, SET_ID, &[0])]),
    only(Nothing, legacy![SYS_creat], &[Masked(1, SET_ID, &[0])]),
    any(Nothing, &[SYS_mkdirat, SYS_unlinkat, RENAMEAT, SYS_renameat2, SYS_linkat, SYS_symlinkat]),
    any(Nothing, legacy![SYS_mkdir, SYS_rmdir, SYS_unlink, SYS_rename, SYS_link, SYS_symlink]),
    any(Truncate, &[SYS_truncate]),
    any(Execute, &[SYS_execve, SYS_execveat]),
    // Metadata. Landlock does not hide it, and no program runs without it.
    any(Nothing, &[SYS_fstat, SYS_newfstatat, SYS_statx, SYS_statfs, SYS_fstatfs, SYS_readlinkat,
        SYS_faccessat, SYS_faccessat2, SYS_getcwd, SYS_chdir, SYS_fchdir, SYS_umask]),
    any(Nothing, legacy![SYS_stat, SYS_lstat, SYS_readlink, SYS_access]),
    // Landlock checks none of these, so they reach every file of the uid.
    only(Metadata, &[SYS_fchmod], &[Masked(1, SET_ID, &[0])]),
    only(Metadata, legacy![SYS_chmod], &[Masked(1, SET_ID, &[0])]),
    only(Metadata, &[SYS_fchmodat, FCHMODAT2], &[Masked(2, SET_ID, &[0])]),
    any(Metadata, &[SYS_utimensat]),
    any(Metadata, legacy![SYS_utime, SYS_utimes, SYS_futimesat]),
    // A lock on a file that the cell can only read still blocks its owner.
    any(Locks, &[SYS_flock]),
    only(Locks, &[SYS_fcntl], &[OneOf(1, &[F_GETLK, F_SETLK, F_SETLKW, F_OFD_GETLK, F_OFD_SETLK, F_OFD_SETLKW])]),

    // Memory.
    any(Nothing, &[SYS_brk, SYS_munmap, SYS_mremap, SYS_mprotect, SYS_madvise, SYS_msync, SYS_membarrier]),
    // For keys that must stay out of swap. RLIMIT_MEMLOCK bounds it.
    any(Nothing, &[SYS_mlock, SYS_mlock2, SYS_munlock]),
    only(Nothing, &[SYS_mmap], &[Masked(3, MAP_MASK, &[0, MAP_ANONYMOUS, MAP_SHARED])]),
    only(SharedMemory, &[SYS_mmap], &[Masked(3, MAP_MASK, &[MAP_SHARED | MAP_ANONYMOUS])]),

    // Threads, and child processes.
    only(Nothing, &[SYS_clone], &[Masked(0, CLONE_REFUSED | CLONE_THREAD, &[CLONE_THREAD])]),
    only(Children, &[SYS_clone], &[Masked(0, CLONE_REFUSED | CLONE_THREAD, &[0])]),
    any(Children, legacy![SYS_fork, SYS_vfork]),
    any(Nothing, &[SYS_futex, SYS_set_robust_list, SYS_set_tid_address, SYS_rseq, SYS_sched_yield,
        SYS_wait4, SYS_waitid, SYS_exit, SYS_exit_group]),
    any(Nothing, legacy![SYS_arch_prctl]),

    // Signals.
    any(Nothing, &[SYS_rt_sigaction, SYS_rt_sigprocmask, SYS_rt_sigreturn, SYS_rt_sigpending, SYS_rt_sigsuspend,
        SYS_rt_sigtimedwait, SYS_sigaltstack, SYS_signalfd4, SYS_restart_syscall]),
    only(Signals, &[SYS_kill, SYS_tgkill, SYS_tkill], &[NotOwnPid(0)]),

    // Time and waiting.
    any(Nothing, &[SYS_clock_gettime, SYS_clock_getres, SYS_gettimeofday, SYS_times, SYS_nanosleep,
        SYS_clock_nanosleep, SYS_getitimer, SYS_setitimer, SYS_timer_create, SYS_timer_settime, SYS_timer_gettime,
        SYS_timer_delete, SYS_timerfd_create, SYS_timerfd_settime, SYS_timerfd_gettime, SYS_ppoll, SYS_pselect6,
        SYS_epoll_create1, SYS_epoll_ctl, SYS_epoll_pwait, SYS_epoll_pwait2, SYS_eventfd2]),
    any(Nothing, legacy![SYS_time, SYS_alarm, SYS_pause, SYS_poll, SYS_select, SYS_epoll_create, SYS_epoll_wait]),

    // Facts about the process itself and the machine.
    any(Nothing, &[SYS_getpid, SYS_getppid, SYS_gettid, SYS_getuid, SYS_geteuid, SYS_getresuid, SYS_getgid,
        SYS_getegid, SYS_getresgid, SYS_getgroups, SYS_getrusage, SYS_getcpu, SYS_uname, SYS_sysinfo,
        SYS_getrandom, SYS_sched_get_priority_min, SYS_sched_get_priority_max]),
    any(Nothing, legacy![SYS_getpgrp, SYS_getrlimit]),
    // Thread libraries ask by thread id. The answer is public, as in `ps`.
    any(Nothing, &[SYS_sched_getparam, SYS_sched_getscheduler]),
    // With a pid, these reach any process of the uid.
    only(Nothing, &[SYS_prlimit64], &[OneOf(0, ITSELF), OneOf(1, LIMITS_BUT_CORE)]),
    only(Nothing, &[SYS_sched_getaffinity, SYS_getpgid, SYS_getsid], &[OneOf(0, ITSELF)]),
    only(Nothing, &[SYS_getpriority, SYS_setpriority], &[OneOf(0, &[PRIO_PROCESS as _]), OneOf(1, ITSELF)]),
    only(Nothing, &[SYS_prctl], &[OneOf(0, &[PR_SET_NAME, PR_GET_NAME, PR_SET_NO_NEW_PRIVS, PR_GET_NO_NEW_PRIVS,
        PR_CAPBSET_READ])]),
    // Without capabilities these can only set the ids that the process has; `posix_spawn` does so.
    any(Nothing, &[SYS_setresuid, SYS_setresgid, SYS_setuid, SYS_setgid]),

    // Connected pairs, which runtimes use as pipes. A datagram pair could send to any named socket.
    only(Nothing, &[SYS_socketpair], &[OneOf(0, &[AF_UNIX]), Masked(1, SOCKET_TYPE, &[SOCK_STREAM, SOCK_SEQPACKET])]),
    any(Nothing, &[SYS_recvfrom, SYS_recvmsg, SYS_recvmmsg, SYS_shutdown, SYS_getsockname, SYS_getpeername,
        SYS_getsockopt, SYS_setsockopt]),
    // Fast Open connects without the check of Landlock.
    only(Nothing, &[SYS_sendto, SYS_sendmmsg], &[Masked(3, MSG_FASTOPEN, &[0])]),
    only(Nothing, &[SYS_sendmsg], &[Masked(2, MSG_FASTOPEN, &[0])]),
    // Plain TCP and UDP only: Landlock does not check MPTCP, SCTP, netlink or vsock.
    only(Tcp, &[SYS_socket], &[OneOf(0, INTERNET), Masked(1, SOCKET_TYPE, &[SOCK_STREAM]), OneOf(2, &[0, IPPROTO_TCP])]),
    only(Udp, &[SYS_socket], &[OneOf(0, INTERNET), Masked(1, SOCKET_TYPE, &[SOCK_DGRAM]), OneOf(2, &[0, IPPROTO_UDP])]),
    only(Unix, &[SYS_socket], &[OneOf(0, &[AF_UNIX]), Masked(1, SOCKET_TYPE, &[SOCK_STREAM, SOCK_DGRAM, SOCK_SEQPACKET])]),
    any(AnySocket, &[SYS_connect]),
    // Some resolvers bind before they ask.
    any(Udp, &[SYS_bind]),

    // Confinement, which can only take more away.
    any(Nothing, &[SYS_landlock_restrict_self, SYS_seccomp]),
    // What ties a cell to the launcher, and so must not be undone.
    any(Launcher, &[SYS_setpgid]),
    only(Launcher, &[SYS_prctl], &[OneOf(0, &[PR_SET_PDEATHSIG])]),
];
