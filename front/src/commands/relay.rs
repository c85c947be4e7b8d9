//! Copies a call's stdout and stderr to ours as they come.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;

use tokio::sync::{Semaphore, mpsc};
use toolcell_proto::End;
use toolcell_proto::call_event::Event;
use toolcell_proto::delivery::Form;

use crate::Error;
use crate::daemon::{Call, Fault};

/// Who sets the pace when the reader of our stdout is slow.
pub enum Pace {
    /// The tool has a time limit, which a pager must not use up. Its output limit bounds the queue.
    Tool,
    /// The tool has no limits, so it waits.
    Reader,
}

pub async fn relay(mut call: Call, pace: Pace) -> Result<(Form, End), Error> {
    let (queue, events) = mpsc::channel(match pace {
        Pace::Tool => Semaphore::MAX_PERMITS,
        Pace::Reader => 8,
    });
    let writer = tokio::task::spawn_blocking(|| write(events));
    tokio::spawn(async move {
        loop {
            let event = call.next().await;
            let is_last = matches!(event, Ok(Event::End(_)) | Err(_));
            if queue.send(event).await.is_err() || is_last {
                return call.finish();
            }
        }
    });
    writer.await?
}

fn write(mut events: mpsc::Receiver<Result<Event, Fault>>) -> Result<(Form, End), Error> {
    // The standard library's handle would split each chunk at its last newline.
    let mut stdout = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let mut form = Form::Text;
    loop {
        match events.blocking_recv().ok_or("the call was given up")?? {
            Event::Admitted(admitted) => form = admitted.delivery.unwrap_or_default().form(),
            Event::Stdout(bytes) => stdout.write_all(&bytes).map_err(|error| {
                io::Error::new(error.kind(), format!("cannot write the output: {error}"))
            })?,
            Event::Stderr(bytes) => drop(io::stderr().write_all(&bytes)),
            Event::End(end) => return Ok((form, end)),
        }
    }
}
