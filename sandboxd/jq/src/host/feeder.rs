//! Gets the feed into jq's stdin, and records how that went.

use std::io::{self, PipeWriter, Write};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread;

use nix::fcntl::{FcntlArg, fcntl};
use nix::sys::signal::{SigSet, Signal};

use super::feed::Feed;
use super::places::Places;
use crate::failure::Failure;

/// jq's parser, which the feeder uses too, frees nested values by recursion.
const FEEDER_STACK: usize = 8 << 20;

/// What the feeder tells the main thread.
#[derive(Default)]
pub struct Fed {
    pub places: Mutex<Places>,
    /// Set before jq sees the end of its input.
    pub failure: OnceLock<Failure>,
}

/// What fits the pipe is written at once. Anything else takes a thread, which is never joined: it
/// may wait for input that a finished jq no longer wants.
pub fn start(
    feed: Feed,
    stdin: PipeWriter,
    promised: Option<Places>,
    fed: Arc<Fed>,
) -> io::Result<()> {
    let room = fcntl(&stdin, FcntlArg::F_GETPIPE_SZ).unwrap_or(0) as usize;
    // Two writes need not share a page of the pipe, so only half of it is counted on.
    let fits = feed.largest_size().is_some_and(|size| size <= room / 2);
    let work = move || {
        // A jq that stops reading must not kill the cell. With the signal blocked, the write fails.
        let _ = SigSet::from(Signal::SIGPIPE).thread_block();
        let stdin = Arc::new(stdin);
        let written =
            std::panic::catch_unwind(|| feed.write_to(SharedPipe(stdin.clone()), &fed.places));
        let outcome = written.unwrap_or_else(|_| Err(Failure::new("reading the input failed")));
        let places = fed.places.lock().expect("nothing panics with the lock");
        let has_moved = promised.is_some_and(|promised| !promised.0.starts_with(&places.0));
        let moved = has_moved.then(|| Failure::new("a file changed while it was being read"));
        // After a failed write the signal is pending, and must stay blocked.
        if outcome == Ok(true) {
            let _ = SigSet::from(Signal::SIGPIPE).thread_unblock();
        }
        if let Some(failure) = outcome.err().or(moved) {
            let _ = fed.failure.set(failure);
        }
    };
    if fits {
        work();
        return Ok(());
    }
    thread::Builder::new().stack_size(FEEDER_STACK).spawn(work).map(drop)
}

/// Lets the feeder keep jq's stdin open until it has recorded how the feed ended.
struct SharedPipe(Arc<PipeWriter>);

impl Write for SharedPipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        (&*self.0).write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
