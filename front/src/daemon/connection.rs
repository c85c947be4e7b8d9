//! One HTTP/2 connection to the daemon.

use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;

use hyper::client::conn::http2::{Builder, SendRequest};
use hyper_util::rt::{TokioExecutor, TokioIo};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use tonic::body::Body;

use super::socket::Socket;
use crate::Error;

/// How much output may wait unread: for one call, and for all calls.
const STREAM_WINDOW: u32 = 1 << 20;
const CONNECTION_WINDOW: u32 = 64 << 20;
const MAX_FRAME: u32 = 256 << 10;

pub struct Connection {
    sender: SendRequest<Body>,
    socket: OwnedFd,
}

impl Connection {
    pub async fn open(stream: UnixStream) -> Result<(Self, SendRequest<Body>), Error> {
        let socket = stream.as_fd().try_clone_to_owned()?;
        let (sender, driver) = Builder::new(TokioExecutor::new())
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .max_frame_size(MAX_FRAME)
            // Output still on its way to a cancelled call counts as such an error.
            .max_local_error_reset_streams(None)
            .handshake(TokioIo::new(Socket::new(stream)?))
            .await?;
        tokio::spawn(driver);
        Ok((Self { sender: sender.clone(), socket }, sender))
    }

    /// Nothing once the daemon has gone. The kernel knows that before hyper does, and a call
    /// written to a dead connection could not be told from one that had started.
    pub fn sender(&self) -> Option<SendRequest<Body>> {
        let mut hang_up = [PollFd::new(self.socket.as_fd(), PollFlags::empty())];
        let gone = self.sender.is_closed() || poll(&mut hang_up, PollTimeout::ZERO) == Ok(1);
        (!gone).then(|| self.sender.clone())
    }
}
