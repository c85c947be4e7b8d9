//! One client's session on a pair of message streams: stdio, or HTTP+SSE.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use rmcp::model::{ClientJsonRpcMessage, JsonRpcRequest, RequestId, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use rmcp::{RoleServer, ServiceExt};
use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;

use super::budget::Reservation;
use super::message::{BATCH_REVISION, Incoming, Received, Rejection};
use super::outbox::{Batch, Line, Outbox};
use super::{Handler, Server};
use crate::{lock, unguessable_id};

/// The requests that have been neither answered nor cancelled, by the id that rmcp knows.
type Unanswered = Arc<Mutex<HashMap<RequestId, Owed>>>;

struct Owed {
    /// As the client gave it.
    id: RequestId,
    batch: Option<Arc<Batch>>,
    _reservation: Reservation,
}

/// Takes the client's messages. Once it is dropped, the session ends with its last answer.
pub struct Inbox {
    server: Arc<Server>,
    messages: mpsc::Sender<ClientJsonRpcMessage>,
    outbox: Outbox,
    takes_batches: AtomicBool,
    unanswered: Unanswered,
}

impl Inbox {
    pub async fn await_room(&self) {
        self.outbox.backlog.await_room().await;
    }

    pub async fn deliver(&self, received: Received) -> Result<(), Rejection> {
        if received.is_batch() && self.takes_batches.load(Ordering::Relaxed) {
            self.deliver_batch(received.into_members()?).await;
        } else {
            self.deliver_one(received.decode(&self.server.budget).await?, None).await;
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
                Ok(incoming) => self.deliver_one(incoming, Some(batch.clone())).await,
                Err(rejection) => batch.push(&rejection.answer()),
            }
        }
    }

    async fn deliver_one(&self, incoming: Incoming, batch: Option<Arc<Batch>>) {
        if let Some(revision) = incoming.handshake() {
            self.takes_batches.store(*revision == BATCH_REVISION, Ordering::Relaxed);
        }
        if let Some(id) = incoming.cancels() {
            lock(&self.unanswered).remove(id);
        }
        let Incoming { mut message, luggage, .. } = incoming;
        let Ok(session) = self.messages.reserve().await else { return };
        match &mut message {
            ClientJsonRpcMessage::Request(JsonRpcRequest { id, .. }) => {
                let owed =
                    Owed { id: id.clone(), batch, _reservation: luggage.reservation.clone() };
                let mut unanswered = lock(&self.unanswered);
                // rmcp would answer only one of two requests with the same id.
                if unanswered.contains_key(id) {
                    *id = RequestId::String(unguessable_id().into());
                }
                unanswered.insert(id.clone(), owed);
                message.insert_extension(luggage);
            }
            ClientJsonRpcMessage::Notification(_) => {}
            // We ask the client nothing, and rmcp would end a new session over an answer.
            ClientJsonRpcMessage::Response(_) | ClientJsonRpcMessage::Error(_) => return,
        }
        session.send(message);
    }
}

/// Starts a session. Its lines end when it does; `abort` ends it, and its calls, at once.
pub fn open(
    server: Arc<Server>,
    abort: CancellationToken,
) -> (Inbox, mpsc::UnboundedReceiver<Line>) {
    let (messages, received) = mpsc::channel(1);
    let (outbox, to_write) = Outbox::new(server.backlog.clone());
    let unanswered = Unanswered::default();
    let input_ended = abort.child_token();
    let handler = Handler::in_session(server.clone(), outbox.backlog.clone(), input_ended.clone());
    let transport = Channel {
        received,
        outbox: outbox.clone(),
        unanswered: unanswered.clone(),
        input_ended,
        running: watch::Sender::default(),
    };
    tokio::spawn(async move {
        match handler.serve_with_ct(transport, abort).await {
            Ok(session) => drop(session.waiting().await),
            Err(error) => tracing::debug!("no session began: {error}"),
        }
    });
    (Inbox { server, messages, outbox, takes_batches: false.into(), unanswered }, to_write)
}

struct Channel {
    received: mpsc::Receiver<ClientJsonRpcMessage>,
    outbox: Outbox,
    unanswered: Unanswered,
    input_ended: CancellationToken,
    /// Each request holds a receiver until its handler is done.
    running: watch::Sender<()>,
}

impl Transport<RoleServer> for Channel {
    type Error = Infallible;

    fn send(
        &mut self,
        mut message: ServerJsonRpcMessage,
    ) -> impl Future<Output = Result<(), Infallible>> + Send + 'static {
        let id = match &mut message {
            ServerJsonRpcMessage::Response(response) => Some(&mut response.id),
            ServerJsonRpcMessage::Error(error) => error.id.as_mut(),
            _ => None,
        };
        let batch = id.and_then(|id| {
            let owed = lock(&self.unanswered).remove(id)?;
            *id = owed.id;
            owed.batch
        });
        match batch {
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
