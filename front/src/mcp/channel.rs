//! One client's session on a pair of message streams: stdio, or HTTP+SSE.

use std::convert::Infallible;
use std::sync::Arc;

use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use rmcp::{RoleServer, ServiceExt};
use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;

use super::message::{Incoming, Rejection};
use super::{Handler, Server};

const MAX_BACKLOG_BYTES: usize = 4 << 20;

/// The bytes that the client has yet to read. While there are too many, nothing more is taken
/// from the client or from its calls.
#[derive(Clone, Default)]
pub struct Backlog(watch::Sender<usize>);

impl Backlog {
    pub async fn await_room(&self) {
        if *self.0.borrow() > MAX_BACKLOG_BYTES {
            let _ = self.0.subscribe().wait_for(|&bytes| bytes <= MAX_BACKLOG_BYTES).await;
        }
    }
}

/// A message for the client, as one line of JSON. It is part of the backlog until dropped.
pub struct Line {
    pub text: String,
    backlog: Backlog,
}

impl Drop for Line {
    fn drop(&mut self) {
        self.backlog.0.send_modify(|bytes| *bytes -= self.text.len());
    }
}

#[derive(Clone)]
struct Outbox {
    lines: mpsc::UnboundedSender<Line>,
    backlog: Backlog,
}

impl Outbox {
    fn push(&self, message: &ServerJsonRpcMessage) {
        let text = serde_json::to_string(message).expect("MCP messages have string keys") + "\n";
        self.backlog.0.send_modify(|bytes| *bytes += text.len());
        let _ = self.lines.send(Line { text, backlog: self.backlog.clone() });
    }
}

/// Takes the client's messages. Once it is dropped, running calls have a few seconds to finish.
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
    let outbox = Outbox { lines, backlog: Backlog::default() };
    let input_ended = abort.child_token();
    let handler = Handler::in_session(server, outbox.backlog.clone(), input_ended.clone());
    let transport = Channel { received, outbox: outbox.clone(), input_ended };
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
        let message = self.received.recv().await;
        if message.is_none() {
            self.input_ended.cancel();
        }
        message
    }

    async fn close(&mut self) -> Result<(), Infallible> {
        Ok(())
    }
}
