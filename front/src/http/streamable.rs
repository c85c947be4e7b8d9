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
use hyper::http::request::Parts;
use hyper::{Method, StatusCode};
use rmcp::model::{ProtocolVersion, ServerJsonRpcMessage};
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use serde_json::json;

use super::sessions::{Running, Session, Sessions};
use super::sse::{self, EVENT_STREAM};
use super::{batch, body};
use crate::mcp::message::{BATCH_REVISION, Incoming, Received};
use crate::mcp::{Handler, Server};

const SESSION_HEADER: &str = "mcp-session-id";
const REVISION_HEADER: &str = "mcp-protocol-version";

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

    pub async fn answer(self: &Arc<Self>, request: Request) -> Result<Response> {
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

    async fn post(
        self: &Arc<Self>,
        request: Request,
        session: Option<Arc<Session>>,
    ) -> Result<Response> {
        let (parts, body) = request.into_parts();
        let received = body::read(body, &self.server.budget).await?;
        if received.is_batch() && takes_batches(&parts, session.as_deref()) {
            let members = received.into_members().map_err(body::bad_request)?;
            return Ok(self.clone().serve_batch(parts, members, session).await);
        }
        let incoming = received.decode(&self.server.budget).await.map_err(body::bad_request)?;
        Ok(self.serve(parts, incoming, session).await)
    }

    /// Each member is served as if it had been posted by itself.
    async fn serve_batch(
        self: Arc<Self>,
        parts: Parts,
        members: Vec<Received>,
        session: Option<Arc<Session>>,
    ) -> Response {
        // rmcp checks the headers of a notification, and does nothing more with it.
        let nothing = r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#;
        let checked = self.ask_rmcp(parts.clone(), nothing.into()).await;
        if !checked.status().is_success() {
            return checked;
        }
        let (answers, response) = batch::merge(self.server.backlog.clone());
        answers.clone().spawn(async move {
            for member in members {
                let incoming = member.decode(&self.server.budget).await;
                let is_answered = incoming.as_ref().map_or(true, |it| it.request_id().is_some());
                if is_answered {
                    answers.await_room().await;
                }
                let (this, parts, session) = (self.clone(), parts.clone(), session.clone());
                answers.add(async move {
                    match incoming {
                        Ok(incoming) => this.serve(parts, incoming, session).await,
                        Err(rejection) => body::bad_request(rejection),
                    }
                });
            }
        });
        response.await
    }

    async fn serve(
        &self,
        mut parts: Parts,
        incoming: Incoming,
        session: Option<Arc<Session>>,
    ) -> Response {
        parts.extensions.insert(incoming.luggage.clone());
        let response = self.ask_rmcp(parts, incoming.text.clone().into());

        if let Some(revision) = incoming.handshake() {
            let notices = self.server.changes.notices();
            let response = response.await;
            let open = || self.sessions.open(notices, *revision == BATCH_REVISION);
            let id = response.status().is_success().then(open);
            return (id.map(|id| [(SESSION_HEADER, id)]), response).into_response();
        }
        if let Some(session) = session {
            if let Some(id) = incoming.request_id() {
                return until_cancelled(session.begin(id.clone()), response).await;
            }
            if let Some(id) = incoming.cancels() {
                session.cancel(id);
            }
        }
        response.await
    }

    async fn ask_rmcp(&self, parts: Parts, body: Body) -> Response {
        self.rmcp.handle(Request::from_parts(parts, body)).await.map(Body::new)
    }
}

/// A request with no session that names no revision is of the one before that header existed.
fn takes_batches(request: &Parts, session: Option<&Session>) -> bool {
    request.headers.get(REVISION_HEADER).is_none_or(|named| named == BATCH_REVISION.as_str())
        && session.is_none_or(|session| session.takes_batches)
}

fn names_unknown_revision(request: &Request) -> bool {
    let named = request.headers().get(REVISION_HEADER);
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
