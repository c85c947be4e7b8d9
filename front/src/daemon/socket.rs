//! The socket to the daemon, driven so that a small call wakes each side once.
//!
//! With tokio's own stream, a request's headers and its data would go out in two writes, and we
//! would be woken whenever the daemon read, since that makes the socket writable again.

use std::io::{self, ErrorKind, IoSlice, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::unix::pipe::{Receiver, Sender};

/// tokio's pipe ends work on any non-blocking descriptor, and each waits for one direction only.
pub struct Socket {
    stream: UnixStream,
    reader: Receiver,
    /// Only while the socket is full.
    blocked_writer: Option<Sender>,
    has_yielded: bool,
}

impl Socket {
    pub fn new(stream: UnixStream) -> io::Result<Self> {
        stream.set_nonblocking(true)?;
        let reader = Receiver::from_owned_fd_unchecked(stream.try_clone()?.into())?;
        Ok(Self { stream, reader, blocked_writer: None, has_yielded: false })
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.reader).poll_read(context, buffer)
    }
}

impl AsyncWrite for Socket {
    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffers: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        // The tasks that are ready go first, and add their frames to this write.
        if !std::mem::replace(&mut self.has_yielded, true) {
            context.waker().wake_by_ref();
            return Poll::Pending;
        }
        let written = loop {
            if let Some(writer) = &mut self.blocked_writer {
                break ready!(Pin::new(writer).poll_write_vectored(context, buffers));
            }
            match self.stream.write_vectored(buffers) {
                Err(full) if full.kind() == ErrorKind::WouldBlock => {
                    let copy = self.stream.try_clone()?.into();
                    self.blocked_writer = Some(Sender::from_owned_fd_unchecked(copy)?);
                }
                written => break written,
            }
        };
        (self.blocked_writer, self.has_yielded) = (None, false);
        Poll::Ready(written)
    }

    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(buffer)])
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(self.stream.shutdown(Shutdown::Write))
    }
}
