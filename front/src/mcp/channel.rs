//! One client's session on a pair of message streams: stdio, or HTTP+SSE.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use rmcp::model::{ClientJsonRpcMessage, RequestId, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use rmcp::{RoleServer, ServiceExt};
use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;

use super::message::{BATCH_REVISION, Incoming, Received, Rejection};
use super::outbox::{Batch, Line, Outbox};
use super::{Handler, Server};
use crate::lock;

/// The requests that came in a batch and have been neither answered nor cancelled.
type Batched = Arc<Mutex<HashMap<RequestId, Arc<Batch>>>>;

/// Takes the client's messages. Once it is dropped, the session ends with its last answer.
pub struct Inbox {
    server: Arc<Server>,
    messages: mpsc::Sender<ClientJsonRpcMessage>,
    outbox: Outbox,
    takes_batches: AtomicBool,
    batched: Batched,
}

impl Inbox {
    pub async fn await_room(&self) {
        self.outbox.backlog.await_room().await;
    }

    pub async fn deliver(&self, received: Received) -> Result<(), Rejection> {
        if received.is_batch() && self.takes_batches.load(Ordering::Relaxed) {
            self.deliver_batch(received.into_members()?).await;
        } else {
            self.deliver_one(received.decode(&self.server.budget).await?).await;
        }
        Ok(())
    }

    pub fn reject(&self, rejection: Rejection) {
        self.outbox.push(&rejection.answer());
    }

    async fn deliver_batch(&self, members: Vec<Received>) {
        let batch = Arc::new(Batch::new(self.outbox.clone()));
        for member in members {
            self.await_room().await;
            match member.decode(&self.server.budget).await {
                Ok(incoming) => {
                    if let Some(id) = incoming.request_id() {
                        lock(&self.batched).insert(id.clone(), batch.clone());
                    }
                    self.deliver_one(incoming).await;
                }
                Err(rejection) => batch.push(&rejection.answer()),
            }
        }
    }

    async fn deliver_one(&self, incoming: Incoming) {
        if let Some(revision) = incoming.handshake() {
            self.takes_batches.store(*revision == BATCH_REVISION, Ordering::Relaxed);
        }
        if let Some(id) = incoming.cancels() {
            lock(&self.batched).remove(id);
        }
        let Incoming { mut message, luggage, .. } = incoming;
        match message {
            ClientJsonRpcMessage::Request(_) => message.insert_extension(luggage),
            ClientJsonRpcMessage::Notification(_) => {}
            // We ask the client nothing, and rmcp would end a new session over an answer.
            ClientJsonRpcMessage::Response(_) | ClientJsonRpcMessage::Error(_) => return,
        }
        let _ = self.messages.send(message).await;
    }
}

/// Starts a session. Its lines end when it does; `abort` ends it, and its calls, at once.
pub fn open(
    server: Arc<Server>,
    abort: CancellationToken,
) -> (Inbox, mpsc::UnboundedReceiver<Line>) {
    let (messages, received) = mpsc::channel(1);
    let (outbox, to_write) = Outbox::new(server.backlog.clone());
    let batched = Batched::default();
    let input_ended = abort.child_token();
    let handler = Handler::in_session(server.clone(), outbox.backlog.clone(), input_ended.clone());
    let transport = Channel {
        received,
        outbox: outbox.clone(),
        batched: batched.clone(),
        input_ended,
        running: watch::Sender::default(),
    };
    tokio::spawn(async move {
        match handler.serve_with_ct(transport, abort).await {
            Ok(session) => drop(session.waiting().await),
            Err(error) => tracing::debug!("no session began: {error}"),
        }
    });
    (Inbox { server, messages, outbox, takes_batches: false.into(), batched }, to_write)
}

struct Channel {
    received: mpsc::Receiver<ClientJsonRpcMessage>,
    outbox: Outbox,
    batched: Batched,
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
        let id = match &message {
            ServerJsonRpcMessage::Response(response) => Some(&response.id),
            ServerJsonRpcMessage::Error(error) => error.id.as_ref(),
            _ => None,
        };
        match id.and_then(|id| lock(&self.batched).remove(id)) {
            Some(batch) => batch.push(&message),
            None => self.outbox.push(&message),
        }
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
