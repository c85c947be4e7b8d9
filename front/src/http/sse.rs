//! HTTP+SSE, the transport of revision 2024-11-05: a GET opens a session and carries all that we
//! send, and the client POSTs its messages. The session ends with that connection.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use axum::extract::Request;
use axum::response::sse::{Event, KeepAlive};
use axum::response::{IntoResponse, Response, Result};
use futures_util::{Stream, StreamExt, stream};
use hyper::StatusCode;
use tokio_util::sync::CancellationToken;

use super::body;
use crate::mcp::Server;
use crate::mcp::channel::{self, Inbox};
use crate::{lock, unguessable_id};

pub const POST_PATH: &str = "/messages";
pub const NO_SESSION: &str = "no such session; start a new one\n";
pub const EVENT_STREAM: &str = "text/event-stream";
/// Has a proxy pass each event on as it comes.
pub const UNBUFFERED: (&str, &str) = ("x-accel-buffering", "no");

pub struct Sse {
    server: Arc<Server>,
    /// By the query string of the session's address.
    inboxes: Arc<Mutex<HashMap<String, Arc<Inbox>>>>,
}

impl Sse {
    pub fn new(server: Arc<Server>) -> Self {
        Self { server, inboxes: Arc::default() }
    }

    pub fn open(&self) -> Response {
        let query = format!("sessionId={}", unguessable_id());
        let endpoint = Event::default().event("endpoint").data(format!("{POST_PATH}?{query}"));
        let disconnected = CancellationToken::new();
        let (inbox, lines) = channel::open(self.server.clone(), disconnected.clone());
        lock(&self.inboxes).insert(query.clone(), inbox.into());

        let messages = (lines, disconnected.clone().drop_guard());
        let messages = stream::unfold(messages, |(mut lines, guard)| async {
            let event = message(lines.recv().await?.text.trim_end());
            Some((event, (lines, guard)))
        });
        let inboxes = self.inboxes.clone();
        tokio::spawn(async move {
            disconnected.cancelled().await;
            lock(&inboxes).remove(&query);
        });
        respond(stream::iter([endpoint]).chain(messages))
    }

    pub async fn post(&self, request: Request) -> Result<StatusCode> {
        let inbox = lock(&self.inboxes).get(request.uri().query().unwrap_or_default()).cloned();
        let inbox = inbox.ok_or((StatusCode::NOT_FOUND, NO_SESSION))?;
        inbox.await_room().await;
        let received = body::read(request.into_body(), &self.server.budget).await?;
        inbox.deliver(received).await.map_err(body::bad_request)?;
        Ok(StatusCode::ACCEPTED)
    }
}

pub fn message(json: &str) -> Event {
    Event::default().event("message").data(json)
}

/// An event stream, with comments in quiet times so that a client that has gone is noticed.
pub fn respond(events: impl Stream<Item = Event> + Send + 'static) -> Response {
    let events = axum::response::Sse::new(events.map(Ok::<_, Infallible>));
    ([UNBUFFERED], events.keep_alive(KeepAlive::default())).into_response()
}
