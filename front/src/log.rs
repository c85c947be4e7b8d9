//! The server's log, on stderr. Clients often leave stderr unread, so a thread of its own does
//! the writing, and lines are dropped while it is stuck.

use std::io::{self, Write};
use std::sync::LazyLock;
use std::sync::mpsc::{SyncSender, sync_channel};

use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::Error;

const DEFAULT_LEVELS: &str = "error,toolcell_front=info";
const QUEUED_LINES: usize = 256;

static QUEUE: LazyLock<SyncSender<Vec<u8>>> = LazyLock::new(|| {
    let (queue, lines) = sync_channel::<Vec<u8>>(QUEUED_LINES);
    let write = move || lines.iter().for_each(|line| drop(io::stderr().write_all(&line)));
    // Without the thread there is no log, which is no reason to stop serving.
    let _ = std::thread::Builder::new().name("log".into()).spawn(write);
    queue
});

struct QueuedStderr;

impl Write for QueuedStderr {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let _ = QUEUE.try_send(line.into());
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn start() -> Result<(), Error> {
    let levels = std::env::var("TOOLCELL_LOG").unwrap_or_else(|_| DEFAULT_LEVELS.into());
    let levels: Targets = levels.parse().map_err(|error| format!("TOOLCELL_LOG: {error}"))?;
    let lines = tracing_subscriber::fmt::layer().with_target(false).with_writer(|| QueuedStderr);
    Ok(tracing::subscriber::set_global_default(
        tracing_subscriber::registry().with(lines).with(levels),
    )?)
}
