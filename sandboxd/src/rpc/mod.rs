//! The gRPC server.

mod callers;
pub mod catalog;
mod gate;
mod service;

use std::sync::Arc;
use std::time::Duration;

use futures_util::{Stream, StreamExt};
use tonic::transport::Server;
use toolcell_proto::MAX_CHUNK_BYTES;
use toolcell_proto::toolcell_server::ToolcellServer;

use crate::daemon::Daemon;
use crate::{During, Fault};
pub use callers::{Accounts, Connection, Peer};
use gate::Gate;
use service::Service;

/// Twice the calls that may wait, so that one too many is told "busy" and not left hanging.
const STREAMS_PER_CONNECTION: u32 = 512;
const WINDOW_BYTES: u32 = 1 << 20;
/// A chunk, and a name as long as a path.
const MAX_MESSAGE_BYTES: usize = MAX_CHUNK_BYTES + (16 << 10);
const PING_EVERY: Duration = Duration::from_secs(60);

/// Serves until `stop`, and then until the open requests have ended. A daemon that could not start
/// gives its fault as the answer to everything.
pub async fn serve(
    daemon: Result<Arc<Daemon>, Fault>,
    connections: impl Stream<Item = Connection>,
    drop_frozen_peers: bool,
    stop: impl Future<Output = ()>,
) -> Result<(), Fault> {
    let (health, health_service) = tonic_health::server::health_reporter();
    let state = if daemon.is_ok() {
        tonic_health::ServingStatus::Serving
    } else {
        tonic_health::ServingStatus::NotServing
    };
    for name in ["", toolcell_proto::toolcell_server::SERVICE_NAME] {
        health.set_service_status(name, state).await;
    }
    Server::builder()
        .max_concurrent_streams(STREAMS_PER_CONNECTION)
        // A client may cancel all that it has sent, before we have looked at any of it.
        .http2_max_pending_accept_reset_streams(Some(STREAMS_PER_CONNECTION as usize))
        .initial_stream_window_size(WINDOW_BYTES)
        .initial_connection_window_size(WINDOW_BYTES)
        .max_frame_size(MAX_MESSAGE_BYTES as u32)
        .http2_keepalive_interval(drop_frozen_peers.then_some(PING_EVERY))
        .layer(tower::layer::layer_fn(Gate))
        .add_service(health_service)
        .add_service(
            ToolcellServer::new(Service(daemon)).max_decoding_message_size(MAX_MESSAGE_BYTES),
        )
        .serve_with_incoming_shutdown(connections.map(Ok::<_, std::io::Error>), stop)
        .await
        .during("serve gRPC")
}
