//! The pipes that join a call's cells to each other and to the daemon.

use std::io;
use std::os::fd::OwnedFd;

use tokio::net::unix::pipe;

pub struct Pipes {
    pub stdin: io::PipeWriter,
    pub stdout: pipe::Receiver,
    pub stderr: pipe::Receiver,
    /// Our own copy of the reading end behind each cell but the last.
    pub between: Vec<OwnedFd>,
    /// Each cell's stdin, stdout and stderr.
    pub ends: Vec<[OwnedFd; 3]>,
}

impl Pipes {
    pub fn new(cells: usize) -> io::Result<Self> {
        let (reader, stdin) = io::pipe()?;
        let (stderr, stderr_end) = io::pipe()?;
        let (mut reader, mut between, mut ends) = (OwnedFd::from(reader), Vec::new(), Vec::new());
        for _ in 0..cells {
            if !ends.is_empty() {
                between.push(reader.try_clone()?);
            }
            let (next, writer) = io::pipe()?;
            ends.push([
                std::mem::replace(&mut reader, next.into()),
                writer.into(),
                stderr_end.try_clone()?.into(),
            ]);
        }
        Ok(Self {
            stdin,
            stdout: receiver(reader)?,
            stderr: receiver(stderr.into())?,
            between,
            ends,
        })
    }
}

pub fn receiver(pipe: OwnedFd) -> io::Result<pipe::Receiver> {
    rustix::io::ioctl_fionbio(&pipe, true)?;
    pipe::Receiver::from_owned_fd_unchecked(pipe)
}
