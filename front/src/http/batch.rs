//! The response to a batch: those of its members, merged into one event stream.

use std::convert::Infallible;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use hyper::StatusCode;
use hyper::header::CONTENT_TYPE;
use tokio::sync::mpsc;

use super::sse::{EVENT_STREAM, UNBUFFERED};
use crate::mcp::budget::{Backlog, Unread};

/// The stream ends with the last clone of this.
#[derive(Clone)]
pub struct Answers {
    events: mpsc::UnboundedSender<(Bytes, [Unread; 2])>,
    backlog: Backlog,
    /// This batch's running members and unsent events. It has room when there are none.
    own: Backlog,
}

pub fn merge(backlog: Backlog) -> (Answers, impl Future<Output = Response>) {
    let (events, mut queue) = mpsc::unbounded_channel();
    let response = async move {
        let Some(first) = queue.recv().await else { return StatusCode::ACCEPTED.into_response() };
        let rest = stream::poll_fn(move |context| queue.poll_recv(context));
        let events = stream::iter([first]).chain(rest).map(|(event, _)| Ok::<_, Infallible>(event));
        ([(CONTENT_TYPE, EVENT_STREAM)], [UNBUFFERED], Body::from_stream(events)).into_response()
    };
    (Answers { events, backlog, own: Backlog::new(0) }, response)
}

impl Answers {
    /// While the server's backlog is full, members go one by one, as fast as the client reads. So
    /// a batch neither waits for other clients nor holds more than a single request would.
    pub async fn await_room(&self) {
        tokio::select! {
            () = self.backlog.await_room() => {}
            () = self.own.await_room() => {}
        }
    }

    /// Works until the client disconnects. As a task, so that an answer is counted once it is
    /// ready, whether the client reads or not.
    pub fn spawn(self, work: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(async move {
            tokio::select! {
                () = work => {}
                () = self.events.closed() => {}
            }
        });
    }

    /// Each piece of the response's body is a whole event, or else a whole message.
    pub fn add(&self, response: impl Future<Output = Response> + Send + 'static) {
        let Self { events, backlog, own } = self.clone();
        let running = own.add(1);
        self.clone().spawn(async move {
            let _running = running;
            let (head, body) = response.await.into_parts();
            let is_events = head.headers.get(CONTENT_TYPE).is_some_and(|kind| kind == EVENT_STREAM);
            let mut pieces = body.into_data_stream();
            while let Some(Ok(mut event)) = pieces.next().await {
                if !is_events {
                    event = [b"data: ", &*event, b"\n\n"].concat().into();
                }
                let unread = [&backlog, &own].map(|it| it.add(event.len()));
                let _ = events.send((event, unread));
            }
        });
    }
}
