//! Bodies, counted as they pass: a request's against the budget, a response's in the backlog.

use axum::body::{Body, HttpBody};
use axum::response::{IntoResponse, Response, Result};
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt};
use hyper::StatusCode;
use hyper::header::{CONTENT_LENGTH, CONTENT_TYPE};
use tokio::time::{Instant, timeout_at};

use super::PATIENCE;
use crate::mcp::budget::{Backlog, Budget, Charge, SMALL_BYTES, Unread};
use crate::mcp::message::{Collector, Received, Rejection};

/// Reads to the end even past the limit: a client that is still sending cannot take an answer.
pub async fn read(body: Body, budget: &Budget) -> Result<Received> {
    let (mut collector, mut charge) = (Collector::default(), Charge::default());
    let mut chunks = body.into_data_stream();
    let mut deadline = Instant::now() + PATIENCE;
    let late = |_| (StatusCode::REQUEST_TIMEOUT, "the body took too long to arrive\n");
    let broken = |error| (StatusCode::BAD_REQUEST, format!("cannot read the body: {error}\n"));
    while let Some(chunk) = timeout_at(deadline, chunks.next()).await.map_err(late)? {
        let chunk = chunk.map_err(broken)?;
        // A wait for room is not the client's delay.
        let arrived = Instant::now();
        budget.cover(&mut charge, chunk.len()).await;
        deadline += arrived.elapsed();
        collector.push(&chunk);
    }
    let text = collector.finish().map_err(|it| refuse(StatusCode::PAYLOAD_TOO_LARGE, it))?;
    Ok(Received::new(text, charge))
}

pub fn bad_request(rejection: Rejection) -> Response {
    refuse(StatusCode::BAD_REQUEST, rejection)
}

/// Keeps each piece of a large or streamed body in the backlog until hyper has written it.
pub fn count_unread(mut response: Response, backlog: Backlog) -> Response {
    match response.body().size_hint().exact() {
        Some(size) if size <= SMALL_BYTES as u64 => return response,
        Some(size) => drop(response.headers_mut().insert(CONTENT_LENGTH, size.into())),
        None => {}
    }
    let count =
        move |bytes: Bytes| Bytes::from_owner(Piece { _unread: backlog.add(bytes.len()), bytes });
    response.map(|body| Body::from_stream(body.into_data_stream().map_ok(count)))
}

struct Piece {
    bytes: Bytes,
    _unread: Unread,
}

impl AsRef<[u8]> for Piece {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

fn refuse(status: StatusCode, rejection: Rejection) -> Response {
    let answer = serde_json::json!(rejection.answer()).to_string();
    (status, [(CONTENT_TYPE, "application/json")], answer).into_response()
}
