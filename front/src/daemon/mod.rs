//! The gRPC client of `sandboxd`. It connects when first used, and again after a loss.

mod call;
mod connection;
mod location;
mod socket;

use std::error::Error as _;
use std::fmt;
use std::sync::Arc;
use std::task::{Context, Poll};

use hyper::body::Incoming;
use hyper::client::conn::http2::SendRequest;
use hyper::{Request, Response, Uri};
use tokio::sync::{Mutex, Notify, Semaphore};
use tonic::body::Body;
use tonic::codegen::{BoxFuture, Service};
use tonic::{Code, Status, Streaming};
use toolcell_proto::toolcell_client::ToolcellClient;
use toolcell_proto::{
    Catalog, Change, DaemonStatus, DescribeRequest, FilePage, GetPromptRequest, GetStatusRequest,
    ListFilesRequest, PromptText, WatchRequest,
};

pub use self::call::Call;
use self::connection::Connection;
pub use self::location::{Location, Purpose};

/// Room for the catalog of the largest policy.
const MAX_MESSAGE_BYTES: usize = 32 << 20;
/// Of each kind of answer that can be large, since its size is known only once it is in memory.
const FETCHES_AT_ONCE: usize = 4;

/// A request that got no answer, or was turned down, with a message for the user.
#[derive(Debug)]
pub struct Fault {
    pub code: Code,
    pub message: String,
}

impl Fault {
    fn lost(cause: impl fmt::Display) -> Self {
        let message = format!(
            "the connection to sandboxd was lost ({cause}). A call that was under way has been \
             stopped and may have run in part; the next one connects again. If that fails too, the \
             daemon's log says why"
        );
        Self { code: Code::Unavailable, message }
    }
}

impl From<Status> for Fault {
    fn from(status: Status) -> Self {
        // Only a status that tonic made from an error of the transport has a source.
        match status.source() {
            Some(cause) => Self::lost(cause),
            None => Self { code: status.code(), message: status.message().into() },
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Fault {}

#[derive(Clone)]
pub struct Daemon(Arc<Shared>);

struct Shared {
    location: Location,
    connection: Mutex<Option<Connection>>,
    connected: Notify,
}

impl Daemon {
    pub fn new(location: Location) -> Self {
        Self(Arc::new(Shared { location, connection: None.into(), connected: Notify::new() }))
    }

    pub fn is_private(&self) -> bool {
        matches!(self.0.location, Location::Private(_))
    }

    /// Waits until a request in the background would not start a private daemon. That is left to
    /// the client's requests, so a daemon that crashes is not restarted without end.
    pub async fn await_chance(&self) {
        let connected = self.0.connected.notified();
        let is_open =
            self.0.connection.lock().await.as_ref().and_then(Connection::sender).is_some();
        if self.is_private() && !is_open {
            connected.await;
        }
    }

    /// Leaves a daemon that is stopping to finish its calls. New requests connect again.
    pub async fn retire_connection(&self) {
        *self.0.connection.lock().await = None;
    }

    pub async fn describe(&self) -> Result<Catalog, Fault> {
        static TURNS: Semaphore = Semaphore::const_new(FETCHES_AT_ONCE);
        let _turn = TURNS.acquire().await;
        Ok(self.client().describe(DescribeRequest {}).await?.into_inner())
    }

    pub async fn watch(&self, files: bool) -> Result<Streaming<Change>, Fault> {
        Ok(self.client().watch(WatchRequest { files }).await?.into_inner())
    }

    pub async fn list_files(&self, cursor: String) -> Result<FilePage, Fault> {
        static TURNS: Semaphore = Semaphore::const_new(FETCHES_AT_ONCE);
        let _turn = TURNS.acquire().await;
        Ok(self.client().list_files(ListFilesRequest { cursor }).await?.into_inner())
    }

    pub async fn prompt(&self, name: String, arguments: String) -> Result<PromptText, Fault> {
        static TURNS: Semaphore = Semaphore::const_new(FETCHES_AT_ONCE);
        let _turn = TURNS.acquire().await;
        Ok(self.client().get_prompt(GetPromptRequest { name, arguments }).await?.into_inner())
    }

    pub async fn status(&self) -> Result<DaemonStatus, Fault> {
        Ok(self.client().get_status(GetStatusRequest {}).await?.into_inner())
    }

    fn client(&self) -> ToolcellClient<Self> {
        ToolcellClient::with_origin(self.clone(), Uri::from_static("http://sandboxd"))
            .max_decoding_message_size(MAX_MESSAGE_BYTES)
    }

    async fn sender(&self) -> Result<SendRequest<Body>, Status> {
        let mut current = self.0.connection.lock().await;
        if let Some(sender) = current.as_ref().and_then(Connection::sender) {
            return Ok(sender);
        }
        *current = None;
        let socket = self.0.location.connect().await.map_err(Status::unavailable)?;
        let (connection, sender) = Connection::open(socket).await.map_err(Status::from_error)?;
        *current = Some(connection);
        self.0.connected.notify_waiters();
        Ok(sender)
    }

    async fn send(self, request: Request<Body>) -> Result<Response<Incoming>, Status> {
        let sent = match self.sender().await?.try_send_request(request).await {
            Ok(response) => Ok(response),
            // hyper hands a request back only if none of it was written, so nothing runs twice.
            Err(mut failure) => match failure.take_message() {
                Some(unsent) => self.sender().await?.send_request(unsent).await,
                None => Err(failure.into_error()),
            },
        };
        sent.map_err(|error| Status::unavailable(Fault::lost(error).message))
    }
}

impl Service<Request<Body>> for Daemon {
    type Response = Response<Incoming>;
    type Error = Status;
    type Future = BoxFuture<Self::Response, Status>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Status>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        Box::pin(self.clone().send(request))
    }
}
