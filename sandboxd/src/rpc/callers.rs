//! Who is at the other end of a connection, as the kernel tells it.

use std::collections::HashMap;
use std::io::{self, IoSlice};
use std::os::fd::AsFd;
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll};

use nix::unistd::{Pid, getsid};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::UnixStream;
use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore};
use tonic::Status;
use tonic::transport::server::Connected;
use toolcell_policy::{Caller, Policy};

use crate::daemon::Daemon;
use crate::paths::resources::Bookmark;
use crate::{During, Fault};

const CONNECTIONS_PER_CALLER: usize = 128;
/// Room for the calls that may wait, those that run, and a watch or two on each connection.
const REQUESTS_PER_CALLER: usize = 768;

#[derive(Clone)]
pub struct Peer {
    pub caller: Arc<Caller>,
    /// `None` for a process in another pid namespace.
    pub pid: Option<i32>,
    pub(super) account: Arc<Account>,
}

/// What one uid may hold at once.
pub struct Account {
    connections: Arc<Semaphore>,
    pub(super) requests: Arc<Semaphore>,
    /// Locked while it lists its roots, so that it makes one such walk at a time.
    pub(super) bookmark: Arc<Mutex<Option<Bookmark>>>,
}

#[derive(Default)]
pub struct Accounts(HashMap<Option<u32>, Weak<Account>>);

pub struct Connection {
    stream: UnixStream,
    peer: Peer,
    _place: OwnedSemaphorePermit,
}

impl Peer {
    /// Whoever runs `sandboxd trace` or `doctor`, with their own rights.
    pub fn operator() -> Self {
        Self {
            caller: Arc::new(Caller::operator()),
            pid: Some(std::process::id() as i32),
            account: Account::new(),
        }
    }

    /// Checked on every request, since a reload can change the answer.
    pub fn admitted_by(&self, policy: &Policy) -> Result<(), Status> {
        policy.admits(&self.caller).then_some(()).ok_or_else(|| {
            Status::permission_denied(format!(
                "uid {} may not use this daemon: the policy's `[callers]` lists neither it nor one of its groups. \
                 After joining a group, log in again",
                self.caller.uid
            ))
        })
    }

    /// Resolves when the peer has no connection left.
    pub async fn hung_up(&self) {
        let _ = self.account.connections.acquire_many(CONNECTIONS_PER_CALLER as u32).await;
    }
}

impl Account {
    fn new() -> Arc<Self> {
        Arc::new(Self {
            connections: Semaphore::new(CONNECTIONS_PER_CALLER).into(),
            requests: Semaphore::new(REQUESTS_PER_CALLER).into(),
            bookmark: Arc::default(),
        })
    }
}

impl Accounts {
    /// `daemon` is absent for the one connection that a private daemon is born with.
    pub fn identify(
        &mut self,
        stream: UnixStream,
        daemon: Option<&Daemon>,
    ) -> Result<Connection, Fault> {
        let credentials = stream.peer_cred().during("read the peer's credentials")?;
        let (uid, pid) = (credentials.uid(), credentials.pid().filter(|&pid| pid > 0));
        if uid == Caller::operator().uid {
            return Err("the peer has no uid".into());
        }
        // Cells share the daemon's uid. One's child could connect and exit, so a peer that is gone
        // counts as a cell too.
        if let Some((pid, cells)) = pid.zip(daemon.map(|daemon| daemon.cells.session()))
            && getsid(Some(Pid::from_raw(pid))).ok().is_none_or(|session| session == cells)
        {
            return Err(format!("pid {pid} is a cell, or has ended"));
        }
        let mut groups =
            sandboxd_launcher::sys::peer_groups(stream.as_fd()).during("read the peer's groups")?;
        groups.push(credentials.gid());
        let caller = Arc::new(Caller { uid, groups });
        // All whom the policy does not list share one account, however many uids they have.
        let holder = daemon.is_none_or(|daemon| daemon.policy().admits(&caller)).then_some(uid);
        self.0.retain(|_, account| account.strong_count() > 0);
        let account = self.0.get(&holder).and_then(Weak::upgrade).unwrap_or_else(Account::new);
        self.0.insert(holder, Arc::downgrade(&account));
        let place = account.connections.clone().try_acquire_owned();
        let _place = place
            .map_err(|_| format!("uid {uid} has {CONNECTIONS_PER_CALLER} connections already"))?;
        Ok(Connection { stream, peer: Peer { caller, pid, account }, _place })
    }
}

impl Connected for Connection {
    type ConnectInfo = Peer;

    fn connect_info(&self) -> Peer {
        self.peer.clone()
    }
}

impl AsyncRead for Connection {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl AsyncWrite for Connection {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        parts: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(context, parts)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
