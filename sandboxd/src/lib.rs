//! The daemon: it holds the policy, decides each call, supervises its cells and keeps the record.
//!
//! To follow a call, read `rpc::service`, then `call`, which shows the whole order of work.

mod audit;
mod call;
mod cells;
mod commands;
mod daemon;
mod host;
mod load;
mod log;
mod paths;
mod programs;
mod queue;
mod rpc;
mod ruleset;
mod scratch;

use std::fmt::Display;
use std::sync::{Mutex, MutexGuard, PoisonError};

pub use commands::main;

/// Something that went wrong in the daemon or on the host, in words for the operator.
type Fault = String;

/// Names what was being done, so that no error is a bare errno.
trait During<T> {
    fn during(self, step: impl Display) -> Result<T, Fault>;
}

impl<T, E: Display> During<T> for Result<T, E> {
    fn during(self, step: impl Display) -> Result<T, Fault> {
        self.map_err(|error| format!("cannot {step}: {error}"))
    }
}

/// Every lock here guards plain data that a panic cannot leave half changed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Keeps work on the file system, which can be slow or hang, off the one thread that serves calls.
async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Fault> {
    tokio::task::spawn_blocking(work).await.during("finish work on the file system")
}
