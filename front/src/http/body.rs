//! Reads a request's body as one MCP message.

use axum::body::{Body, HttpBody};
use axum::response::{ErrorResponse, Result};
use futures_util::StreamExt;
use hyper::StatusCode;
use hyper::header::CONTENT_TYPE;
use toolcell_proto::MAX_REQUEST_BYTES;

use super::PATIENCE;
use crate::mcp::message::{Budget, Collector, Incoming, Rejection};

pub async fn read(body: Body, budget: &Budget) -> Result<Incoming> {
    let announced = body.size_hint().upper().and_then(|size| size.try_into().ok());
    let mut charge = budget.charge(announced.unwrap_or(MAX_REQUEST_BYTES)).await;
    let collector = tokio::time::timeout(PATIENCE, collect(body))
        .await
        .map_err(|_| (StatusCode::REQUEST_TIMEOUT, "the body took too long to arrive\n"))?
        .map_err(|error| (StatusCode::BAD_REQUEST, format!("cannot read the body: {error}\n")))?;
    let text = collector.finish().map_err(|it| refuse(StatusCode::PAYLOAD_TOO_LARGE, it))?;
    Budget::settle(&mut charge, text.len());
    Incoming::decode(&text, charge).map_err(|it| refuse(StatusCode::BAD_REQUEST, it))
}

/// Reads to the end even past the limit: a client that is still sending cannot take an answer.
async fn collect(body: Body) -> Result<Collector, axum::Error> {
    let mut collector = Collector::default();
    let mut chunks = body.into_data_stream();
    while let Some(chunk) = chunks.next().await {
        collector.push(&chunk?);
    }
    Ok(collector)
}

fn refuse(status: StatusCode, rejection: Rejection) -> ErrorResponse {
    let answer = serde_json::json!(rejection.answer()).to_string();
    (status, [(CONTENT_TYPE, "application/json")], answer).into()
}
