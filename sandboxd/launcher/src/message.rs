//! What the daemon, the launcher and a cell say to each other.

use std::io::{self, IoSlice};
use std::os::fd::{AsRawFd, BorrowedFd};
use std::path::PathBuf;

use nix::sys::socket::{ControlMessage, MsgFlags, sendmsg};
use serde::{Deserialize, Serialize};

use crate::builtin::{Builtin, MemoryLimit};

/// The messages have no names or tags of their own, so both sides must be of one version.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Room for any `Request` or `Report`; each is one packet.
pub const MAX_PACKET_BYTES: usize = 1024;

/// Room for 50,000 long paths, or for a whole request as input.
pub const MAX_JOB_BYTES: usize = 512 << 20;

/// How a cell exits when it could not be set up. The reason waits on its job socket.
pub const SETUP_FAILED: u8 = 125;

/// The first of the extra descriptors that come with a job.
pub const FIRST_EXTRA_FD: i32 = 3;

/// Tells a `HostJq` cell that it is in its cgroup, so that its child will be too.
pub const PLACED: &[u8] = &[0];

pub type CellId = u64;

/// From the daemon to the launcher.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Request {
    /// Comes with the socket on which the new cell awaits its job.
    Fork(CellId, Profile),
    Kill(CellId),
}

/// From the launcher to the daemon.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Report {
    /// Always first: the launcher's pid, which is the session of every cell, or why it cannot work.
    Hello(Result<i32, String>),
    /// The cell's pid, which is its process group too, or the errno of `fork`.
    Forked(CellId, Result<i32, i32>),
    /// The cell and all that it started are gone.
    Ended(CellId, Ending),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ending {
    pub wait_status: i32,
    pub peak_memory: u64,
    pub cpu_micros: u64,
}

/// What seccomp lets a cell do. It is fixed at the fork, so a cell can be made before its call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Profile {
    pub kind: Kind,
    pub children: bool,
    /// Only where Landlock keeps signals inside the cell.
    pub signals: bool,
    /// Only where Landlock checks `truncate`.
    pub truncate: bool,
    /// Only where a cgroup counts it.
    pub shared_memory: bool,
    pub tcp: bool,
    pub udp: bool,
    pub unix: bool,
    pub locks: bool,
    pub metadata: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Kind {
    #[default]
    Builtin,
    /// A built-in step that feeds the host's jq.
    HostJq,
    /// The child of such a cell, which becomes that jq.
    Twin,
    Program,
}

/// From the daemon straight to a cell: a little-endian `u32` length, then this. The descriptors come
/// with the first byte: any extra ones, then stdin, stdout, stderr and the Landlock ruleset.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub limits: Limits,
    pub env: Vec<(String, String)>,
    pub cwd: Option<PathBuf>,
    pub task: Task,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Limits {
    pub memory: MemoryLimit,
    pub cpu_seconds: Option<u64>,
    pub file_size: Option<u64>,
    /// `RLIMIT_NPROC`, which counts every thread of the uid.
    pub user_threads: Option<u64>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Task {
    Program {
        path: PathBuf,
        argv: Vec<String>,
        /// Execute the first extra descriptor, which the daemon hashed, and not the path.
        pinned: bool,
    },
    /// Never from the daemon. The arguments come later, on the first extra descriptor.
    Twin {
        path: PathBuf,
    },
    Builtin {
        step: Builtin,
        threads: usize,
        host_jq: Option<PathBuf>,
    },
}

pub fn encode(message: &impl Serialize) -> io::Result<Vec<u8>> {
    postcard::to_stdvec(message).map_err(io::Error::other)
}

pub fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> io::Result<T> {
    postcard::from_bytes(bytes).map_err(io::Error::other)
}

impl Job {
    /// The job behind its length, as a cell reads it.
    pub fn framed(&self) -> io::Result<Vec<u8>> {
        const HEADER: usize = size_of::<u32>();
        let mut frame = postcard::to_extend(self, vec![0; HEADER]).map_err(io::Error::other)?;
        let length = frame.len() - HEADER;
        if length > MAX_JOB_BYTES {
            return Err(io::Error::other(format!(
                "the call's paths and input take {length} bytes"
            )));
        }
        frame[..HEADER].copy_from_slice(&(length as u32).to_le_bytes());
        Ok(frame)
    }
}

/// Sends some of `bytes`, and all of `descriptors`.
pub fn send(socket: BorrowedFd, bytes: &[u8], descriptors: &[BorrowedFd]) -> io::Result<usize> {
    let numbers: Vec<_> = descriptors.iter().map(AsRawFd::as_raw_fd).collect();
    let rights = [ControlMessage::ScmRights(&numbers)];
    let control = if numbers.is_empty() { &[][..] } else { &rights };
    let parts = [IoSlice::new(bytes)];
    Ok(sendmsg::<()>(socket.as_raw_fd(), &parts, control, MsgFlags::MSG_NOSIGNAL, None)?)
}

pub fn peer_is_gone(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset)
}
