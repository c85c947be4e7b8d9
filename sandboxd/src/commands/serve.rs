//! Running the daemon: on a socket for all callers, or privately for one front-end.

use std::cell::RefCell;
use std::ffi::CString;
use std::fs::{self, Permissions};
use std::future::poll_fn;
use std::io::{self, ErrorKind, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::os::unix::net as blocking;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use nix::unistd::{Uid, User, initgroups, setresgid, setresuid, setuid};
use sd_notify::NotifyState;
use tokio::net::{UnixListener, UnixStream};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tonic::transport::server::Connected;
use tracing::level_filters::LevelFilter;

use crate::audit::Audit;
use crate::daemon::{Daemon, Settings};
use crate::host::Machine;
use crate::host::unit::Unit;
use crate::load::Origin;
use crate::rpc::{self, Accounts, Connection};
use crate::{During, Fault, lock, log};

/// After the last call has ended, how long its caller gets to read the answer.
const FAREWELL: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct Options {
    #[arg(long, value_name = "FILE")]
    policy: PathBuf,
    /// Where to listen, unless systemd passes a socket
    #[arg(long, value_name = "PATH", default_value = toolcell_proto::SYSTEM_SOCKET)]
    socket: PathBuf,
    /// When started as root: become this user for good, once the socket is open
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
}

pub async fn on_socket(options: Options) -> Result<(), Fault> {
    log::start(LevelFilter::INFO);
    let signals = Signals::catch()?;
    let door = Door::open(options.socket)?;
    if let Some(name) = &options.user {
        become_user(name).during(format_args!("become the user {name}"))?;
    }
    let origin = Origin::file(options.policy);
    let daemon = start(&origin, Audit::to_journal_or_stderr()?).await?;
    let limits = daemon
        .no_cgroup
        .as_ref()
        .map_or("a cgroup per call".into(), |reason| format!("rlimits, since {reason}"));
    tracing::info!(
        "serving policy {} with Landlock ABI {}, seccomp and {limits}",
        daemon.policy().hash(),
        daemon.machine.landlock_abi
    );
    let connections = stream::unfold(Accounts::default(), async |mut accounts| {
        Some((accept(&door, &mut accounts, &daemon).await, accounts))
    });
    let server = rpc::serve(Ok(daemon.clone()), connections, true, stopping(&daemon));
    let until = async {
        signals.attend(&daemon, &origin, true).await;
        door.close();
    };
    run(&daemon, server, until).await
}

pub async fn privately(origin: Origin, no_audit: bool) -> Result<(), Fault> {
    log::start(LevelFilter::WARN);
    let signals = Signals::catch()?;
    let socket = || {
        let socket = blocking::UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
        socket.set_nonblocking(true).and_then(|()| UnixStream::from_std(socket))
    };
    let connection =
        Accounts::default().identify(socket().during("use stdin as a socket")?, None)?;
    let front_end = connection.connect_info();
    // So that closing the connection closes the socket.
    fs::File::open("/dev/null")
        .and_then(|null| Ok(nix::unistd::dup2_stdin(null)?))
        .during("release stdin")?;
    let connections = stream::iter([connection]).chain(stream::pending());
    let audit = if no_audit { Audit::Nowhere } else { Audit::to_journal_or_stderr()? };
    let daemon = match start(&origin, audit).await {
        Ok(daemon) => daemon,
        Err(fault) => return rpc::serve(Err(fault), connections, false, front_end.hung_up()).await,
    };
    let server = rpc::serve(Ok(daemon.clone()), connections, false, stopping(&daemon));
    let until = async {
        tokio::select! {
            () = signals.attend(&daemon, &origin, false) => {}
            () = front_end.hung_up() => {}
        }
    };
    run(&daemon, server, until).await
}

async fn start(origin: &Origin, audit: Audit) -> Result<Arc<Daemon>, Fault> {
    let machine = Machine::inspect()?;
    let policy = origin.load(&machine)?;
    Daemon::start(
        machine,
        policy,
        Settings { audit, shell: origin.shell, launcher_wrapper: Vec::new() },
    )
    .await
}

/// Serves `until` it is time to stop, and then until the running calls have been answered.
async fn run(
    daemon: &Daemon,
    server: impl Future<Output = Result<(), Fault>>,
    until: impl Future<Output = ()>,
) -> Result<(), Fault> {
    let mut server = std::pin::pin!(server);
    let served = tokio::select! {
        served = &mut server => Some(served),
        () = until => None,
    };
    daemon.stop().await;
    let served = match served {
        Some(served) => served,
        None => tokio::time::timeout(FAREWELL, server).await.unwrap_or(Ok(())),
    };
    sandboxd_launcher::scratch::remove(&daemon.scratch.path);
    served
}

async fn stopping(daemon: &Daemon) {
    let _ = daemon.stopping.subscribe().wait_for(|stopping| *stopping).await;
}

async fn accept(door: &Door, accounts: &mut Accounts, daemon: &Daemon) -> Connection {
    loop {
        match door.accept().await {
            Ok(stream) => match accounts.identify(stream, Some(daemon)) {
                Ok(connection) => return connection,
                Err(reason) => tracing::debug!("connection closed: {reason}"),
            },
            // Out of descriptors, most likely. The connection waits until some are free.
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

/// The listening socket. It closes as a stop begins, so that nobody waits on a daemon that will not
/// answer, and a successor can start. systemd keeps a socket of its own open.
struct Door {
    listener: RefCell<Option<UnixListener>>,
    own_path: Option<PathBuf>,
}

impl Door {
    fn open(path: PathBuf) -> Result<Self, Fault> {
        let passed = listenfd::ListenFd::from_env()
            .take_unix_listener(0)
            .during("take the socket from systemd")?;
        let (listener, own_path) = match passed {
            Some(listener) => (listener, None),
            None => (bind(&path)?, Some(path)),
        };
        let listener = listener
            .set_nonblocking(true)
            .and_then(|()| UnixListener::from_std(listener))
            .during("listen")?;
        Ok(Self { listener: Some(listener).into(), own_path })
    }

    async fn accept(&self) -> io::Result<UnixStream> {
        poll_fn(|context| match &*self.listener.borrow() {
            Some(listener) => listener.poll_accept(context).map_ok(|(stream, _)| stream),
            None => Poll::Pending,
        })
        .await
    }

    /// Only the first time: after that, the path may be a successor's.
    fn close(&self) {
        if let Some((_listener, path)) = self.listener.take().zip(self.own_path.as_ref()) {
            let _ = fs::remove_file(path);
        }
    }
}

impl Drop for Door {
    fn drop(&mut self) {
        self.close();
    }
}

/// Anyone may connect. The policy says who may call, and the others are told why not.
fn bind(path: &Path) -> Result<blocking::UnixListener, Fault> {
    let bind = || {
        let is_socket = fs::symlink_metadata(path).is_ok_and(|found| found.file_type().is_socket());
        if is_socket
            && blocking::UnixStream::connect(path)
                .is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused)
        {
            fs::remove_file(path)?;
        }
        path.parent().map(fs::create_dir_all).transpose()?;
        let listener = blocking::UnixListener::bind(path)?;
        fs::set_permissions(path, Permissions::from_mode(0o666)).map(|()| listener)
    };
    bind().during(format_args!("listen on {}", path.display()))
}

fn become_user(name: &str) -> io::Result<()> {
    let user = User::from_name(name)?.ok_or_else(|| io::Error::other("there is no such user"))?;
    if user.uid.is_root() {
        return Err(io::Error::other("that is root; name an unprivileged user"));
    }
    initgroups(&CString::new(name)?, user.gid)?;
    setresgid(user.gid, user.gid, user.gid)?;
    // With no root uid left, the kernel clears every capability, unless securebits tell it not to.
    setresuid(user.uid, user.uid, user.uid)?;
    if setuid(Uid::from_raw(0)).is_ok() {
        return Err(io::Error::other("root could be regained; clear the process's securebits"));
    }
    Ok(nix::sys::prctl::set_no_new_privs()?)
}

/// Leaves the file that `dist/reload` waits for. It is empty if the new policy is in force.
fn answer_reload(daemon: &Daemon) -> io::Result<()> {
    let Some(folder) = Unit::own().and(std::env::var_os("RUNTIME_DIRECTORY")) else {
        return Ok(());
    };
    let mut answer = tempfile::NamedTempFile::new_in(&folder)?;
    answer.write_all(lock(&daemon.reload_error).as_deref().unwrap_or_default().as_bytes())?;
    Ok(answer.persist(Path::new(&folder).join("reload-error")).map(drop)?)
}

/// Caught from the start, so that an early SIGHUP does not end the daemon.
struct Signals {
    reload: Signal,
    terminate: Signal,
    interrupt: Signal,
    /// An audit file at its size limit must be an error, and not the end.
    _file_too_large: Signal,
}

impl Signals {
    fn catch() -> Result<Self, Fault> {
        let catch = |kind| signal(kind).during("catch signals");
        Ok(Self {
            reload: catch(SignalKind::hangup())?,
            terminate: catch(SignalKind::terminate())?,
            interrupt: catch(SignalKind::interrupt())?,
            _file_too_large: catch(SignalKind::from_raw(nix::libc::SIGXFSZ))?,
        })
    }

    /// Reloads when asked, keeps systemd informed, and returns when it is time to stop.
    async fn attend(mut self, daemon: &Daemon, origin: &Origin, is_service: bool) {
        // A private daemon may have inherited the notification socket of its client's service.
        let notify =
            |states: &[NotifyState]| _ = is_service.then(|| sd_notify::notify(false, states));
        let mut watchdog_micros = 0;
        if is_service && sd_notify::watchdog_enabled(false, &mut watchdog_micros) {
            let mut beats = tokio::time::interval(Duration::from_micros(watchdog_micros / 3 + 1));
            tokio::spawn(async move {
                loop {
                    beats.tick().await;
                    // One that fails, as when descriptors run out, must not be the last.
                    let _ = sd_notify::notify(false, &[NotifyState::Watchdog]);
                }
            });
        }
        loop {
            let stale = if lock(&daemon.reload_error).is_some() {
                "; the last reload was refused"
            } else {
                ""
            };
            notify(&[
                NotifyState::Ready,
                NotifyState::Status(&format!("policy {}{stale}", daemon.policy().hash())),
            ]);
            tokio::select! {
                _ = self.reload.recv() => {}
                _ = self.terminate.recv() => break,
                _ = self.interrupt.recv() => break,
            }
            daemon.reload(origin).await;
            if is_service && let Err(error) = answer_reload(daemon) {
                tracing::warn!("cannot tell systemd how the reload ended: {error}");
            }
        }
        notify(&[NotifyState::Stopping]);
        tracing::info!("stopping once the running calls have ended");
    }
}
