//! The `toolcell` program: an MCP server and a command line, both clients of `sandboxd`.
//!
//! It runs as the caller, holds no policy and is not trusted. A call goes from a transport
//! (`mcp::stdio`, `http`) through `mcp::message` and `mcp::handler` to `daemon::call`, and its
//! output comes back through `mcp::reply`.

mod cli;
mod commands;
mod daemon;
mod http;
mod log;
mod mcp;

use std::io::{self, Write};
use std::process::ExitCode;

use crate::cli::{Cli, Command};

/// Why a command could not do its job, in words for the user.
type Error = Box<dyn std::error::Error + Send + Sync>;

/// What a shell reports for a program that SIGPIPE ended.
const CLOSED_PIPE: u8 = 141;

pub fn main() -> ExitCode {
    let command = Cli::read();
    // jq keeps 1 for a false result, and uses 2 for a problem of the system.
    let failure = if matches!(command, Command::Jq(_)) { 2 } else { 1 };
    run(command).unwrap_or_else(|error| match error.downcast_ref::<io::Error>() {
        Some(error) if error.kind() == io::ErrorKind::BrokenPipe => CLOSED_PIPE.into(),
        _ => {
            tell(error);
            failure.into()
        }
    })
}

fn run(command: Command) -> Result<ExitCode, Error> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(commands::run(command));
    // A read of a terminal cannot be interrupted, so it must not be waited for.
    runtime.shutdown_background();
    result
}

/// Writes a message of our own to stderr. With stderr closed there is nobody left to tell.
fn tell(message: impl std::fmt::Display) {
    let _ = writeln!(io::stderr(), "toolcell: {}", message.to_string().trim_end());
}

/// 122 bits from the kernel's random generator.
fn unguessable_id() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}

/// Locks data that stays whole even if a holder of the lock panicked.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
