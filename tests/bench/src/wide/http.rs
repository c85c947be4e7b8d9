//! An MCP client on one HTTP connection.

use std::time::Instant;

use anyhow::{Result, ensure};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::Request;
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::net::TcpStream;
use tokio::runtime::{Builder, Runtime};

use crate::stdio::{PROTOCOL, request_line};
use crate::work::result_of;

pub const TOKEN: &str = "a-token-for-the-benchmark";

pub struct Client {
    sender: SendRequest<Full<Bytes>>,
    address: String,
    runtime: Runtime,
}

impl Client {
    pub fn connect(address: &str) -> Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let sender = runtime.block_on(async {
            let stream = TcpStream::connect(address).await?;
            stream.set_nodelay(true)?;
            let (sender, connection) = handshake(TokioIo::new(stream)).await?;
            tokio::spawn(connection);
            anyhow::Ok(sender)
        })?;
        Ok(Self { sender, address: address.into(), runtime })
    }

    /// The result, and the seconds that it took.
    pub fn request(&mut self, method: &str, params: &str) -> Result<(Value, f64)> {
        let request = Request::post("/mcp")
            .header("host", &self.address)
            .header("authorization", format!("Bearer {TOKEN}"))
            .header("accept", "application/json, text/event-stream")
            .header("content-type", "application/json")
            .header("mcp-protocol-version", PROTOCOL)
            .body(Full::from(request_line(1, method, params)))?;
        self.runtime.block_on(async {
            let started = Instant::now();
            self.sender.ready().await?;
            let (head, body) = self.sender.send_request(request).await?.into_parts();
            let body = body.collect().await?;
            let seconds = started.elapsed().as_secs_f64();
            let body = body.to_bytes();
            ensure!(head.status.is_success(), "{}: {body:?}", head.status);
            Ok((result_of(serde_json::from_slice(&body)?)?, seconds))
        })
    }
}
