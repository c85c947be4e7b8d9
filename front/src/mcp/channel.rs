//! One client's session on a pair of message streams: stdio, or HTTP+SSE.

use std::convert::Infallible;
use std::sync::Arc;

use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use rmcp::{RoleServer, ServiceExt};
use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;

use super::budget::{Backlog, Unread};
use super::message::{Incoming, Rejection};
use super::{Handler, Server};

/// While a client has more than this to read, no more of its requests or large outputs are taken.
const MAX_BACKLOG_BYTES: usize = 4 << 20;

/// A message for the client, as one line of JSON. It counts as unread until dropped.
pub struct Line {
    pub text: String,
    _unread: [Unread; 2],
}

#[derive(Clone)]
struct Outbox {
    lines: mpsc::UnboundedSender<Line>,
    backlog: Backlog,
    server_backlog: Backlog,
}

impl Outbox {
    fn push(&self, message: &ServerJsonRpcMessage) {
        let text = serde_json::to_string(message).expect("MCP messages have string keys") + "\n";
        let _unread = [&self.backlog, &self.server_backlog].map(|it| it.add(text.len()));
        let _ = self.lines.send(Line { text, _unread });
    }
}

/// Takes the client's messages. Once it is dropped, the session ends with its last answer.
pub struct Inbox {
    messages: mpsc::Sender<ClientJsonRpcMessage>,
    outbox: Outbox,
}

impl Inbox {
    pub async fn await_room(&self) {
        self.outbox.backlog.await_room().await;
    }

    pub async fn deliver(&self, Incoming { mut message, luggage, .. }: Incoming) {
        match message {
            ClientJsonRpcMessage::Request(_) => message.insert_extension(luggage),
            ClientJsonRpcMessage::Notification(_) => {}
            // We ask the client nothing, and rmcp would end a new session over an answer.
            ClientJsonRpcMessage::Response(_) | ClientJsonRpcMessage::Error(_) => return,
        }
        let _ = self.messages.send(message).await;
    }

    pub fn reject(&self, rejection: Rejection) {
        self.outbox.push(&rejection.answer());
    }
}

/// Starts a session. Its lines end when it does; `abort` ends it, and its calls, at once.
pub fn open(
    server: Arc<Server>,
    abort: CancellationToken,
) -> (Inbox, mpsc::UnboundedReceiver<Line>) {
    let (messages, received) = mpsc::channel(1);
    let (lines, to_write) = mpsc::unbounded_channel();
    let outbox = Outbox {
        lines,
        backlog: Backlog::new(MAX_BACKLOG_BYTES),
        server_backlog: server.backlog.clone(),
    };
    let input_ended = abort.child_token();
    let handler = Handler::in_session(server, outbox.backlog.clone(), input_ended.clone());
    let transport = Channel {
        received,
        outbox: outbox.clone(),
        input_ended,
        running: watch::Sender::default(),
    };
    tokio::spawn(async move {
        match handler.serve_with_ct(transport, abort).await {
            Ok(session) => drop(session.waiting().await),
            Err(error) => tracing::debug!("no session began: {error}"),
        }
    });
    (Inbox { messages, outbox }, to_write)
}

struct Channel {
    received: mpsc::Receiver<ClientJsonRpcMessage>,
    outbox: Outbox,
    input_ended: CancellationToken,
    /// Each request holds a receiver until its handler is done.
    running: watch::Sender<()>,
}

impl Transport<RoleServer> for Channel {
    type Error = Infallible;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = Result<(), Infallible>> + Send + 'static {
        self.outbox.push(&message);
        let backlog = self.outbox.backlog.clone();
        async move {
            backlog.await_room().await;
            Ok(())
        }
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        let Some(mut message) = self.received.recv().await else {
            self.input_ended.cancel();
            // Once rmcp hears of the end, it drops the answers that take over five seconds.
            self.running.closed().await;
            return None;
        };
        message.insert_extension(self.running.subscribe());
        Some(message)
    }

    async fn close(&mut self) -> Result<(), Infallible> {
        Ok(())
    }
}
