//! MCP over HTTP: the listener, and the one way in to every route.

mod batch;
mod body;
mod gate;
mod places;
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
use tokio_util::sync::CancellationToken;

use self::gate::Gate;
pub use self::gate::TOKEN_VARIABLE;
use self::sse::Sse;
use self::streamable::Streamable;
use crate::Error;
use crate::cli::HttpFlags;
use crate::daemon::Daemon;
use crate::mcp::Server;
use crate::mcp::budget::Backlog;

/// How long a connection may sit idle, take to send its headers or body, or leave a reply unread.
const PATIENCE: Duration = Duration::from_secs(30);
const MAX_HEADER_BYTES: usize = 32 << 10;

struct Routes {
    gate: Gate,
    backlog: Backlog,
    streamable: Arc<Streamable>,
    sse: Option<Sse>,
}

pub async fn serve(daemon: Daemon, address: SocketAddr, flags: HttpFlags) -> Result<(), Error> {
    let gate = Gate::new(address, &flags)?;
    let listener = TcpListener::bind(address)
        .await
        .map_err(|error| format!("cannot listen on {address}: {error}"))?;
    let server = Server::start(daemon);
    let sse = flags.sse.then(|| Sse::new(server.clone()));
    let backlog = server.backlog.clone();
    let streamable = Arc::new(Streamable::new(server));
    let routes = Arc::new(Routes { gate, backlog, streamable, sse });
    tracing::info!("listening on http://{}/mcp", listener.local_addr()?);
    loop {
        match listener.accept().await {
            Ok((stream, _)) => {
                let place = places::take().await?;
                let routes = routes.clone();
                tokio::spawn(async move {
                    if let Err(error) = serve_connection(stream, &routes).await {
                        tracing::debug!("a connection ended: {error}");
                    }
                    drop(place);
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
    let authenticated = CancellationToken::new();
    let answer = |mut request: Request<_>| {
        let admission = routes.gate.admit(request.headers_mut()).map(|()| authenticated.cancel());
        async move {
            Ok::<_, Infallible>(match admission {
                Ok(()) => body::count_unread(
                    routes.answer(request.map(Body::new)).await,
                    routes.backlog.clone(),
                ),
                Err(refusal) => refusal.into_response(),
            })
        }
    };
    let connection = http1::Builder::new()
        // Otherwise hyper may copy a reply, and the copy would not be counted.
        .writev(true)
        .timer(TokioTimer::new())
        .header_read_timeout(PATIENCE)
        .max_header_size(MAX_HEADER_BYTES)
        .serve_connection(TokioIo::new(stream), service_fn(answer));
    tokio::select! {
        biased;
        served = connection => Ok(served?),
        Some(()) = authenticated.run_until_cancelled(places::await_eviction()) => {
            Err("it had shown no token, and its place was needed".into())
        }
    }
}

impl Routes {
    async fn answer(&self, request: Request) -> Response {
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
