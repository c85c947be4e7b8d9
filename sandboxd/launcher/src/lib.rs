//! The fork server and the confinement of cells.
//!
//! The daemon starts this program once, with an empty environment. It has one thread and never sees
//! a job: each cell reads its own after the fork. Read `server`, then `cell`, then `syscalls`.

pub mod builtin;
mod cell;
mod filter;
mod host_jq;
pub mod message;
mod program;
pub mod scratch;
mod server;
pub mod sys;
mod syscalls;

use std::fmt::Display;
use std::io;

pub use host_jq::{HostJq, JqProcess, RunningJq};
pub use server::main;

/// Names the set-up step that failed, so that no error is a bare errno.
trait During<T> {
    fn during(self, step: impl Display) -> io::Result<T>;
}

impl<T, E: Display> During<T> for Result<T, E> {
    fn during(self, step: impl Display) -> io::Result<T> {
        self.map_err(|error| io::Error::other(format!("cannot {step}: {error}")))
    }
}
