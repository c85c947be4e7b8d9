//! Logs, and a standard error that never blocks the daemon when nobody reads it.

use std::io::{self, Write};
use std::os::fd::AsFd;

use nix::libc::PIPE_BUF;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

/// `TOOLCELL_LOG` overrides the level.
pub fn start(default: LevelFilter) {
    let level = std::env::var("TOOLCELL_LOG").ok().and_then(|level| level.parse().ok());
    let ours = Targets::new().with_target("sandboxd", level.unwrap_or(default));
    let journal = stderr_is_journal().then(|| tracing_journald::layer().ok()).flatten();
    let stderr = tracing_subscriber::fmt::layer().with_target(false).with_writer(|| Lossy);
    let stderr = journal.is_none().then_some(stderr);
    tracing_subscriber::registry().with(ours).with(journal).with(stderr).init();
}

pub fn stderr_is_journal() -> bool {
    let identity =
        nix::sys::stat::fstat(io::stderr()).map(|stat| format!("{}:{}", stat.st_dev, stat.st_ino));
    std::env::var("JOURNAL_STREAM").is_ok_and(|stream| Ok(stream) == identity)
}

/// Writes as much as is sure not to block, or fails with `WouldBlock`.
pub fn try_write_stderr(bytes: &[u8]) -> io::Result<usize> {
    let stderr = io::stderr();
    if poll(&mut [PollFd::new(stderr.as_fd(), PollFlags::POLLOUT)], PollTimeout::ZERO)? == 0 {
        return Err(io::ErrorKind::WouldBlock.into());
    }
    Ok(nix::unistd::write(stderr, &bytes[..bytes.len().min(PIPE_BUF)])?)
}

/// Drops log lines that do not fit. Audit records are never dropped; see `audit`.
struct Lossy;

impl Write for Lossy {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        Ok(try_write_stderr(bytes).unwrap_or(bytes.len()))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
