//! MCP on stdin and stdout, one message a line.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileTypeExt;
use std::sync::Arc;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::net::unix::pipe;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio_util::sync::CancellationToken;

use super::Server;
use super::budget::Charge;
use super::channel::{self, Inbox};
use super::message::{Collector, Received};
use super::outbox::Line;
use crate::Error;

const READ_BYTES: usize = 256 << 10;

type Reader = Box<dyn AsyncRead + Send + Unpin>;
type Writer = Box<dyn AsyncWrite + Send + Unpin>;

pub async fn serve(server: Arc<Server>) -> Result<(), Error> {
    let stdin: Reader = match Stream::of(io::stdin().as_fd())? {
        Stream::Pipe(pipe) => Box::new(pipe::Receiver::from_owned_fd(pipe)?),
        Stream::Socket(socket) => Box::new(socket),
        Stream::Other => Box::new(tokio::io::stdin()),
    };
    let stdout: Writer = match Stream::of(io::stdout().as_fd())? {
        Stream::Pipe(pipe) => Box::new(pipe::Sender::from_owned_fd(pipe)?),
        Stream::Socket(socket) => Box::new(socket),
        Stream::Other => Box::new(tokio::io::stdout()),
    };
    let (inbox, lines) = channel::open(server.clone(), CancellationToken::new());
    tokio::spawn(async move {
        if let Err(error) = read(stdin, &server, &inbox).await {
            tracing::error!("cannot read stdin: {error}");
        }
    });
    // As a task: waking the runtime's main future costs an extra system call.
    tokio::select! {
        written = tokio::spawn(write(stdout, lines)) => Ok(written??),
        gone = tokio::task::spawn_blocking(await_hangup) => Ok(gone??),
    }
}

/// The end of stdin only says that no more requests will come. A client has gone when nobody can
/// read stdout, which `poll` reports even when asked for no event.
fn await_hangup() -> nix::Result<()> {
    let stdout = io::stdout();
    loop {
        match poll(&mut [PollFd::new(stdout.as_fd(), PollFlags::empty())], PollTimeout::NONE) {
            Err(Errno::EINTR) => {}
            result => return result.map(drop),
        }
    }
}

/// Clients give us pipes or sockets, which need no thread. A file or a terminal does.
enum Stream {
    Pipe(OwnedFd),
    Socket(UnixStream),
    Other,
}

impl Stream {
    fn of(descriptor: BorrowedFd) -> io::Result<Self> {
        let file = File::from(descriptor.try_clone_to_owned()?);
        let kind = file.metadata()?.file_type();
        if kind.is_socket() {
            let socket = std::os::unix::net::UnixStream::from(OwnedFd::from(file));
            socket.set_nonblocking(true)?;
            return UnixStream::from_std(socket).map(Self::Socket);
        }
        Ok(if kind.is_fifo() { Self::Pipe(file.into()) } else { Self::Other })
    }
}

async fn read(stdin: Reader, server: &Server, inbox: &Inbox) -> io::Result<()> {
    let mut stdin = BufReader::with_capacity(READ_BYTES, stdin);
    while let Some(line) = next_line(&mut stdin).await? {
        let delivered = match line.finish() {
            Ok(text) if text.trim_ascii().is_empty() => continue,
            Ok(text) => {
                let mut charge = Charge::default();
                server.budget.cover(&mut charge, text.len()).await;
                inbox.deliver(Received::new(text, charge)).await
            }
            Err(rejection) => Err(rejection),
        };
        if let Err(rejection) = delivered {
            inbox.reject(rejection);
        }
        inbox.await_room().await;
    }
    Ok(())
}

async fn next_line(stdin: &mut BufReader<Reader>) -> io::Result<Option<Collector>> {
    let mut line: Option<Collector> = None;
    loop {
        let bytes = stdin.fill_buf().await?;
        if bytes.is_empty() {
            return Ok(line);
        }
        let newline = memchr::memchr(b'\n', bytes);
        let length = newline.unwrap_or(bytes.len());
        line.get_or_insert_default().push(&bytes[..length]);
        stdin.consume(length + usize::from(newline.is_some()));
        if newline.is_some() {
            return Ok(line);
        }
    }
}

async fn write(mut stdout: Writer, mut lines: UnboundedReceiver<Line>) -> io::Result<()> {
    while let Some(line) = lines.recv().await {
        stdout.write_all(line.text.as_bytes()).await?;
        stdout.flush().await?;
    }
    Ok(())
}
