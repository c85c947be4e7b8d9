//! MCP over HTTP: the listener, and the one way in to every route.

mod body;
mod gate;
mod sessions;
mod sse;
mod streamable;

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use socket2::SockRef;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;

use self::gate::Gate;
pub use self::gate::TOKEN_VARIABLE;
use self::sse::Sse;
use self::streamable::Streamable;
use crate::Error;
use crate::cli::HttpFlags;
use crate::daemon::Daemon;
use crate::mcp::Server;

/// Further connections wait in the kernel's queue.
static CONNECTIONS: Semaphore = Semaphore::const_new(512);

/// How long a connection may sit idle, take to send its headers or body, or leave a reply unread.
const PATIENCE: Duration = Duration::from_secs(30);
const MAX_HEADER_BYTES: usize = 32 << 10;

struct Routes {
    gate: Gate,
    streamable: Streamable,
    sse: Option<Sse>,
}

pub async fn serve(daemon: Daemon, address: SocketAddr, flags: HttpFlags) -> Result<(), Error> {
    let gate = Gate::new(address, &flags)?;
    let listener = TcpListener::bind(address)
        .await
        .map_err(|error| format!("cannot listen on {address}: {error}"))?;
    let server = Server::start(daemon);
    let sse = flags.sse.then(|| Sse::new(server.clone()));
    let routes = Arc::new(Routes { gate, streamable: Streamable::new(server), sse });
    tracing::info!("listening on http://{}/mcp", listener.local_addr()?);
    loop {
        let slot = CONNECTIONS.acquire().await?;
        match listener.accept().await {
            Ok((stream, _)) => {
                let routes = routes.clone();
                tokio::spawn(async move {
                    if let Err(error) = serve_connection(stream, &routes).await {
                        tracing::debug!("a connection ended: {error}");
                    }
                    drop(slot);
                });
            }
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        }
    }
}

async fn serve_connection(stream: TcpStream, routes: &Routes) -> Result<(), Error> {
    stream.set_nodelay(true)?;
    SockRef::from(&stream).set_tcp_user_timeout(Some(PATIENCE))?;
    let answer = |request: Request<_>| async {
        Ok::<_, Infallible>(routes.answer(request.map(Body::new)).await)
    };
    Ok(http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(PATIENCE)
        .max_header_size(MAX_HEADER_BYTES)
        .serve_connection(TokioIo::new(stream), service_fn(answer))
        .await?)
}

impl Routes {
    async fn answer(&self, mut request: Request) -> Response {
        if let Err(refusal) = self.gate.admit(request.headers_mut()) {
            return refusal.into_response();
        }
        match (request.method(), request.uri().path(), &self.sse) {
            (_, "/mcp", _) => self.streamable.answer(request).await.into_response(),
            (&Method::GET, "/sse", Some(sse)) => sse.open(),
            (&Method::POST, sse::POST_PATH, Some(sse)) => sse.post(request).await.into_response(),
            (_, "/sse" | sse::POST_PATH, Some(_)) => StatusCode::METHOD_NOT_ALLOWED.into_response(),
            _ => (StatusCode::NOT_FOUND, "MCP is served at /mcp, and with --sse at /sse\n")
                .into_response(),
        }
    }
}
