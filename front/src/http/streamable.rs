//! Streamable HTTP at `/mcp`.
//!
//! rmcp serves each POST without a session, in every revision, and cancels the request when its
//! response is dropped. Its own sessions would outlive a disconnect and have no bound.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::Request;
use axum::response::{IntoResponse, Response, Result};
use futures_util::{StreamExt, stream};
use hyper::header::{ALLOW, CONTENT_TYPE};
use hyper::{Method, StatusCode};
use rmcp::model::{
    ClientJsonRpcMessage, ClientNotification, ClientRequest, JsonRpcNotification, JsonRpcRequest,
    ProtocolVersion, ServerJsonRpcMessage,
};
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use serde_json::json;

use super::sessions::{Running, Session, Sessions};
use super::{body, sse};
use crate::mcp::{Handler, Server};

const SESSION_HEADER: &str = "mcp-session-id";
const EVENT_STREAM: &str = "text/event-stream";

pub struct Streamable {
    server: Arc<Server>,
    rmcp: StreamableHttpService<Handler, NeverSessionManager>,
    sessions: Sessions,
}

impl Streamable {
    pub fn new(server: Arc<Server>) -> Self {
        let config = StreamableHttpServerConfig::default()
            .with_legacy_session_mode(false)
            .with_json_response(true)
            // The gate has checked Host, for this route and the others.
            .disable_allowed_hosts();
        let shared = server.clone();
        let handler = move || Ok(Handler::for_one_request(shared.clone()));
        let rmcp = StreamableHttpService::new(handler, Arc::default(), config);
        Self { server, rmcp, sessions: Sessions::default() }
    }

    pub async fn answer(&self, request: Request) -> Result<Response> {
        let id = request.headers().get(SESSION_HEADER).map(|id| id.to_str().unwrap_or_default());
        let session = id.and_then(|id| self.sessions.get(id));
        match (request.method(), id, session) {
            (_, Some(_), None) => Err((StatusCode::NOT_FOUND, sse::NO_SESSION).into()),
            (&Method::POST, _, session) => self.post(request, session).await,
            // rmcp checks the revision of a POST.
            (_, _, Some(_)) if names_unknown_revision(&request) => {
                Err((StatusCode::BAD_REQUEST, "this MCP-Protocol-Version is not served\n").into())
            }
            (&Method::GET, _, Some(session)) => Ok(notices(session)),
            (&Method::DELETE, Some(id), _) => {
                self.sessions.close(id);
                Ok(StatusCode::OK.into_response())
            }
            _ => Err((StatusCode::METHOD_NOT_ALLOWED, [(ALLOW, "POST")]).into()),
        }
    }

    async fn post(&self, request: Request, session: Option<Arc<Session>>) -> Result<Response> {
        let (mut parts, body) = request.into_parts();
        let incoming = body::read(body, &self.server.budget).await?;
        parts.extensions.insert(incoming.luggage);
        let request = Request::from_parts(parts, Body::from(incoming.text));
        let response = async { self.rmcp.handle(request).await.map(Body::new) };

        Ok(match (incoming.message, session) {
            (
                ClientJsonRpcMessage::Request(JsonRpcRequest {
                    request: ClientRequest::InitializeRequest(_),
                    ..
                }),
                _,
            ) => {
                let notices = self.server.changes.notices();
                let response = response.await;
                let id = response.status().is_success().then(|| self.sessions.open(notices));
                (id.map(|id| [(SESSION_HEADER, id)]), response).into_response()
            }
            (ClientJsonRpcMessage::Request(request), Some(session)) => {
                until_cancelled(session.begin(request.id), response).await
            }
            (
                ClientJsonRpcMessage::Notification(JsonRpcNotification {
                    notification: ClientNotification::CancelledNotification(cancelled),
                    ..
                }),
                Some(session),
            ) => {
                cancelled.params.request_id.inspect(|id| session.cancel(id));
                response.await
            }
            _ => response.await,
        })
    }
}

fn names_unknown_revision(request: &Request) -> bool {
    let named = request.headers().get("mcp-protocol-version");
    named.is_some_and(|named| ProtocolVersion::KNOWN_VERSIONS.iter().all(|it| named != it.as_str()))
}

/// A cancelled request gets no answer: its event stream just ends.
async fn until_cancelled(running: Running, response: impl Future<Output = Response>) -> Response {
    let Some(response) = running.cancelled.run_until_cancelled(response).await else {
        return [(CONTENT_TYPE, EVENT_STREAM)].into_response();
    };
    if response.headers().get(CONTENT_TYPE).is_none_or(|kind| kind != EVENT_STREAM) {
        return response;
    }
    let cancelled = async move {
        running.cancelled.cancelled().await;
        drop(running);
    };
    response.map(|body| Body::from_stream(body.into_data_stream().take_until(cancelled)))
}

fn notices(session: Arc<Session>) -> Response {
    let closed = session.closed.clone().cancelled_owned();
    let notices = stream::unfold(session, |session| async {
        let notice = session.notices.lock().await.next().await?;
        Some((json!(ServerJsonRpcMessage::notification(notice)).to_string(), session))
    });
    sse::respond(notices.take_until(closed).map(|notice| sse::message(&notice)))
}
