//! Runs a call to its end and gathers what it wrote, reporting lines as progress on the way.

use bytes::Bytes;
use futures_util::stream;
use rmcp::RoleServer;
use rmcp::model::ProgressNotificationParam;
use rmcp::service::RequestContext;
use toolcell_proto::call_event::Event;
use toolcell_proto::start::Target;
use toolcell_proto::{Delivery, End};

use super::budget::{Backlog, SMALL_BYTES};
use super::pages;
use crate::daemon::{Call, Daemon, Fault};

/// More lines than this in one chunk go out as one notice, so a flood costs the client little.
const MAX_NOTICES_PER_CHUNK: usize = 64;
const MAX_NOTICE_BYTES: usize = 128 << 10;

#[derive(Default)]
pub struct Output {
    pub delivery: Delivery,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    pub end: End,
}

impl Output {
    /// A fault after the first event becomes the end, so that the output so far is not lost.
    pub async fn of(
        daemon: &Daemon,
        target: Target,
        arguments: Bytes,
        request: &RequestContext<RoleServer>,
        backlogs: &[Backlog],
    ) -> Result<Self, Fault> {
        let is_tool = matches!(target, Target::Tool(_));
        let mut call = Call::start(daemon, target, arguments, stream::empty()).await?;
        let mut output = Self::default();
        let mut progress = Progress::default();
        let mut event = call.next().await?;
        loop {
            match event {
                Event::Admitted(admitted) => {
                    output.delivery = admitted.delivery.unwrap_or_default()
                }
                Event::Stdout(bytes) => {
                    output.stdout.extend_from_slice(&bytes);
                    if output.delivery.stream && bytes.contains(&b'\n') {
                        progress.report(&output.stdout, request).await;
                    }
                    await_room(backlogs, output.bytes_for_client(is_tool)).await;
                }
                Event::Stderr(bytes) => output.stderr.extend_from_slice(&bytes),
                Event::End(end) => {
                    call.finish();
                    return Ok(Self { end, ..output });
                }
            }
            event = call.next().await.unwrap_or_else(|fault| Event::End(fault.into()));
        }
    }

    /// A tool that sends only its first page need not wait for what others leave unread.
    fn bytes_for_client(&self, is_tool: bool) -> usize {
        if is_tool && !self.delivery.stream && pages::applies_to(&self.delivery) {
            return self.stdout.len().min(pages::page_bytes(&self.delivery));
        }
        self.stdout.len()
    }
}

/// Holds back a large reply while too much is unread.
async fn await_room(backlogs: &[Backlog], reply_bytes: usize) {
    if reply_bytes > SMALL_BYTES {
        for backlog in backlogs {
            backlog.await_room().await;
        }
    }
}

impl From<Fault> for End {
    fn from(fault: Fault) -> Self {
        Self { message: fault.message, ..Self::default() }
    }
}

/// How much of the output has been reported.
#[derive(Default)]
struct Progress {
    bytes: usize,
    lines: usize,
}

impl Progress {
    async fn report(&mut self, stdout: &[u8], request: &RequestContext<RoleServer>) {
        let Some(token) = request.meta.get_progress_token() else { return };
        let Some(last_newline) = memchr::memrchr(b'\n', stdout) else { return };
        let fresh = &stdout[self.bytes..last_newline];
        self.bytes = last_newline + 1;

        let lines = fresh.split(|&byte| byte == b'\n');
        let notices = match lines.clone().count() {
            count if count > MAX_NOTICES_PER_CHUNK => vec![(count, fresh)],
            _ => lines.map(|line| (1, line)).collect(),
        };
        for (count, text) in notices {
            self.lines += count;
            let text = String::from_utf8_lossy(&text[..text.len().min(MAX_NOTICE_BYTES)]);
            let notice = ProgressNotificationParam::new(token.clone(), self.lines as f64);
            // A client that has gone also cancels the call.
            let _ = request.peer.notify_progress(notice.with_message(text)).await;
        }
    }
}
