//! What a session on stdio or HTTP+SSE has yet to send: lines, and the answers to batches.

use std::sync::Mutex;

use rmcp::model::ServerJsonRpcMessage;
use tokio::sync::{Semaphore, SemaphorePermit, mpsc};

use super::budget::{Backlog, Unread};
use crate::lock;

/// While a client has more than this to read, no more of its requests or large outputs are taken.
const MAX_BACKLOG_BYTES: usize = 4 << 20;

/// Bytes of answers that wait for the rest of their batch. They cannot count in a backlog, since
/// the rest would then wait for them.
static GATHERED_BYTES: Semaphore = Semaphore::const_new(16 << 20);

/// A message for the client, as one line of JSON. It counts as unread until dropped.
pub struct Line {
    pub text: String,
    _unread: [Unread; 2],
}

#[derive(Clone)]
pub struct Outbox {
    lines: mpsc::UnboundedSender<Line>,
    pub backlog: Backlog,
    server_backlog: Backlog,
}

impl Outbox {
    pub fn new(server_backlog: Backlog) -> (Self, mpsc::UnboundedReceiver<Line>) {
        let (lines, to_write) = mpsc::unbounded_channel();
        (Self { lines, backlog: Backlog::new(MAX_BACKLOG_BYTES), server_backlog }, to_write)
    }

    pub fn push(&self, message: &ServerJsonRpcMessage) {
        self.push_line(to_json(message) + "\n");
    }

    fn push_line(&self, text: String) {
        let _unread = [&self.backlog, &self.server_backlog].map(|it| it.add(text.len()));
        let _ = self.lines.send(Line { text, _unread });
    }
}

/// Gathers answers, and sends them as one array when dropped. When there is no room to gather
/// more, those so far go ahead in an array of their own.
pub struct Batch {
    outbox: Outbox,
    answers: Mutex<Vec<(String, Option<SemaphorePermit<'static>>)>>,
}

impl Batch {
    pub fn new(outbox: Outbox) -> Self {
        Self { outbox, answers: Mutex::default() }
    }

    pub fn push(&self, answer: &ServerJsonRpcMessage) {
        let text = to_json(answer);
        let size = u32::try_from(text.len()).ok();
        let room = size.and_then(|size| GATHERED_BYTES.try_acquire_many(size).ok());
        let is_full = room.is_none();
        lock(&self.answers).push((text, room));
        if is_full {
            self.send();
        }
    }

    fn send(&self) {
        let answers: Vec<_> = lock(&self.answers).drain(..).map(|(text, _room)| text).collect();
        if !answers.is_empty() {
            self.outbox.push_line(format!("[{}]\n", answers.join(",")));
        }
    }
}

impl Drop for Batch {
    fn drop(&mut self) {
        self.send();
    }
}

fn to_json(message: &ServerJsonRpcMessage) -> String {
    serde_json::to_string(message).expect("MCP messages have string keys")
}
