//! The daemon's side of one launcher process, and of the cells that it forks.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::sys::signal::{Signal, killpg};
use nix::sys::socket::{
    AddressFamily, MsgFlags, Shutdown, SockFlag, SockType, recv, shutdown, socketpair,
};
use nix::sys::wait::{WaitPidFlag, waitpid};
use nix::unistd::Pid;
use sandboxd_launcher::message::{
    self, CellId, Ending, MAX_PACKET_BYTES, Profile, Report, Request,
};
use sandboxd_launcher::sys;
use tokio::io::Interest;
use tokio::net::UnixStream;
use tokio::sync::{mpsc, watch};

use crate::{During, Fault, lock, off_thread};

/// How long killed processes get to leave.
const GRACE: Duration = Duration::from_secs(2);

pub struct Launcher {
    /// Every cell is in this session, and cannot leave it.
    pub session: Pid,
    requests: mpsc::UnboundedSender<(Request, Option<OwnedFd>)>,
    /// `None` once the launcher is gone.
    cells: Mutex<Option<HashMap<CellId, watch::Sender<Life>>>>,
    /// Carries packets; tokio has no type for that, and only waits on it.
    socket: UnixStream,
}

#[derive(Clone, Copy, PartialEq)]
enum Life {
    Forking,
    NotForked(Errno),
    Alive(Pid),
    Ended(Pid, Ending),
}

/// Killed, with all that it started, when dropped.
pub struct Cell {
    pub pid: Pid,
    id: CellId,
    launcher: Arc<Launcher>,
    life: watch::Receiver<Life>,
    socket: OwnedFd,
}

impl Launcher {
    pub async fn start(command: &[OsString]) -> Result<Arc<Self>, Fault> {
        let (ours, theirs) = pair(SockType::SeqPacket).during("make the launcher's socket")?;
        let mut process = Command::new(&command[0])
            .args(&command[1..])
            .env_clear()
            .stdin(theirs)
            .stdout(Stdio::null())
            .spawn()
            .during(format_args!("start {}", command[0].display()))?;
        let greet = async {
            let socket = UnixStream::from_std(ours.into()).during("watch the launcher's socket")?;
            match receive(&socket).await.during("hear from the launcher")? {
                Report::Hello(pid) => {
                    Ok((socket, pid.map_err(|fault| format!("nothing will run: {fault}"))?))
                }
                _ => Err("the launcher did not say hello".to_string()),
            }
        };
        let (socket, pid) =
            greet.await.inspect_err(|_| drop(process.kill().and(process.wait())))?;
        let (requests, pending) = mpsc::unbounded_channel();
        let cells = Mutex::new(Some(HashMap::new()));
        let launcher = Arc::new(Self { session: Pid::from_raw(pid), requests, cells, socket });
        tokio::spawn(launcher.clone().attend(process, pending));
        Ok(launcher)
    }

    pub fn is_alive(&self) -> bool {
        lock(&self.cells).is_some()
    }

    /// Resolves once the launcher and all of its cells are gone.
    pub async fn gone(&self) {
        self.requests.closed().await;
    }

    /// Tells the launcher to kill its cells and leave.
    pub fn dismiss(&self) {
        let _ = shutdown(self.socket.as_raw_fd(), Shutdown::Write);
    }

    pub async fn fork(self: &Arc<Self>, profile: Profile) -> Result<Cell, Fault> {
        static LAST_ID: AtomicU64 = AtomicU64::new(0);
        let id = LAST_ID.fetch_add(1, Ordering::Relaxed);
        let (socket, theirs) = pair(SockType::Stream).during("make a cell's socket")?;
        let (reports, life) = watch::channel(Life::Forking);
        lock(&self.cells).as_mut().ok_or(LOST)?.insert(id, reports);
        let _ = self.requests.send((Request::Fork(id, profile), Some(theirs)));
        let mut cell = Cell { pid: self.session, id, launcher: self.clone(), life, socket };
        let forked = *cell.life.wait_for(|life| *life != Life::Forking).await.map_err(|_| LOST)?;
        cell.pid = match forked {
            Life::Alive(pid) | Life::Ended(pid, _) => pid,
            Life::NotForked(errno) => return Err(errno).during("fork a cell"),
            Life::Forking => unreachable!("just waited for another state"),
        };
        Ok(cell)
    }

    async fn attend(
        self: Arc<Self>,
        mut process: Child,
        mut pending: mpsc::UnboundedReceiver<(Request, Option<OwnedFd>)>,
    ) {
        let ask = async {
            while let Some((request, descriptor)) = pending.recv().await {
                let descriptors: Vec<_> = descriptor.iter().map(AsFd::as_fd).collect();
                let packet = message::encode(&request)?;
                let sent = self
                    .socket
                    .async_io(Interest::WRITABLE, || {
                        message::send(self.socket.as_fd(), &packet, &descriptors)
                    })
                    .await;
                match (sent, request) {
                    // The launcher is leaving; let it finish.
                    (Err(error), _) if message::peer_is_gone(&error) => {}
                    (Err(error), Request::Fork(id, _)) => {
                        self.note(Report::Forked(id, Err(error.raw_os_error().unwrap_or_default())))
                    }
                    (sent, _) => drop(sent?),
                }
            }
            Ok::<_, io::Error>(())
        };
        let listen = async {
            loop {
                match receive(&self.socket).await {
                    Ok(report) => self.note(report),
                    Err(error) => break error,
                }
            }
        };
        let error = tokio::select! { Err(error) = ask => error, error = listen => error };
        let orphans = lock(&self.cells).take().unwrap_or_default();
        let bury = move || {
            if error.kind() != io::ErrorKind::UnexpectedEof {
                let _ = process.kill();
            }
            if !process.wait().is_ok_and(|status| status.success()) {
                tracing::warn!("the launcher died ({error}); the next call starts another");
                kill_orphans(orphans.values().map(|life| *life.borrow()));
            }
        };
        let _ = off_thread(bury).await;
    }

    fn note(&self, report: Report) {
        let mut cells = lock(&self.cells);
        let Some(cells) = cells.as_mut() else { return };
        match report {
            Report::Forked(id, Ok(pid)) => {
                _ = cells.get(&id).map(|life| life.send(Life::Alive(Pid::from_raw(pid))))
            }
            Report::Forked(id, Err(errno)) => {
                _ = cells.remove(&id).map(|life| life.send(Life::NotForked(Errno::from_raw(errno))))
            }
            Report::Ended(id, ending) => {
                if let Some(life) = cells.remove(&id) {
                    life.send_modify(|life| {
                        if let Life::Alive(pid) = *life {
                            *life = Life::Ended(pid, ending);
                        }
                    });
                }
            }
            Report::Hello(_) => {}
        }
    }
}

const LOST: &str = "the launcher died, and the call with it. Try again";

/// The daemon is a subreaper, so a dead launcher's cells and all that they started are its children.
fn kill_orphans(lives: impl Iterator<Item = Life>) {
    for life in lives {
        if let Life::Alive(group) = life
            && sys::has_child_in_group(group)
        {
            let _ = killpg(group, Signal::SIGKILL);
        }
    }
    let started = Instant::now();
    while started.elapsed() < GRACE {
        match waitpid(None, Some(WaitPidFlag::WNOHANG | WaitPidFlag::__WALL)) {
            Err(Errno::ECHILD) => return,
            Ok(status) if status.pid().is_none() => std::thread::sleep(Duration::from_millis(1)),
            _ => {}
        }
    }
}

impl Cell {
    pub fn is_alive(&self) -> bool {
        matches!(*self.life.borrow(), Life::Alive(_)) && self.launcher.is_alive()
    }

    /// Straight to the cell, and not through the launcher.
    pub async fn send(&self, bytes: &[u8], descriptors: &[BorrowedFd<'_>]) -> io::Result<()> {
        // The socket is empty, so it takes something at once, and most jobs whole.
        let mut rest = &bytes[message::send(self.socket.as_fd(), bytes, descriptors)?..];
        if !rest.is_empty() {
            let socket = self.watched_socket()?;
            while !rest.is_empty() {
                let send = || message::send(socket.as_fd(), rest, &[]);
                rest = &rest[socket.async_io(Interest::WRITABLE, send).await?..];
            }
        }
        Ok(())
    }

    /// Resolves once the cell has become its tool or has failed to: either makes its socket readable.
    pub async fn started(&self) -> io::Result<()> {
        self.watched_socket()?.readable().await
    }

    fn watched_socket(&self) -> io::Result<UnixStream> {
        UnixStream::from_std(self.socket.try_clone()?.into())
    }

    pub fn kill(&self) {
        if matches!(*self.life.borrow(), Life::Forking | Life::Alive(_)) {
            let _ = self.launcher.requests.send((Request::Kill(self.id), None));
        }
    }

    /// Resolves once the cell and all that it started are gone.
    pub async fn ended(&self) -> Result<Ending, Fault> {
        match self.life.clone().wait_for(|life| matches!(life, Life::Ended(..))).await.as_deref() {
            Ok(Life::Ended(_, ending)) => Ok(*ending),
            _ => Err(LOST.into()),
        }
    }

    /// Why a cell that has ended never reached its tool. The tool itself cannot write here.
    pub fn setup_fault(&self) -> Option<Fault> {
        let mut text = [0; 8192];
        let length =
            nix::unistd::read(&self.socket, &mut text).ok().filter(|&length| length > 0)?;
        Some(String::from_utf8_lossy(&text[..length]).into())
    }
}

impl Drop for Cell {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Our end does not block; theirs does.
fn pair(kind: SockType) -> io::Result<(OwnedFd, OwnedFd)> {
    let (ours, theirs) = socketpair(AddressFamily::Unix, kind, None, SockFlag::SOCK_CLOEXEC)?;
    rustix::io::ioctl_fionbio(&ours, true)?;
    Ok((ours, theirs))
}

async fn receive(socket: &UnixStream) -> io::Result<Report> {
    let mut packet = [0; MAX_PACKET_BYTES];
    match socket
        .async_io(Interest::READABLE, || {
            Ok(recv(socket.as_raw_fd(), &mut packet, MsgFlags::empty())?)
        })
        .await
    {
        Ok(length @ 1..) => message::decode(&packet[..length]),
        Err(error) if !message::peer_is_gone(&error) => Err(error),
        _ => Err(io::ErrorKind::UnexpectedEof.into()),
    }
}
