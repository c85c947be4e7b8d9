//! The gRPC contract between the front-end and the daemon, and the numbers that both rely on.

pub mod pairs;

tonic::include_proto!("toolcell.v1");

/// Where the system daemon listens.
pub const SYSTEM_SOCKET: &str = "/run/toolcell/sandboxd.sock";

/// The most that one call's arguments, or one MCP request, may hold.
pub const MAX_REQUEST_BYTES: usize = 16 << 20;

/// The most argument or input bytes in one `CallRequest`.
pub const MAX_CHUNK_BYTES: usize = 64 << 10;

/// The resource that names the jq engine and its version.
pub const JQ_VERSION_URI: &str = "jq://version";
