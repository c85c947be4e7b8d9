//! Running the daemon: on a socket for all callers, or privately for one front-end.

mod door;
mod signals;

use std::ffi::CString;
use std::os::fd::AsFd;
use std::os::unix::net as blocking;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use futures_util::{StreamExt, stream};
use nix::unistd::{Uid, User, initgroups, setresgid, setresuid, setuid};
use tokio::net::UnixStream;
use tonic::transport::server::Connected;
use tracing::level_filters::LevelFilter;

use crate::audit::Audit;
use crate::daemon::{Daemon, Settings};
use crate::host::Machine;
use crate::load::Origin;
use crate::rpc::{self, Accounts, Connection};
use crate::{During, Fault, log};
use door::Door;
use signals::Signals;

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
