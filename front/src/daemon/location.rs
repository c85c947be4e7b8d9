//! Which daemon to use, and how to reach or start it.

use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use tokio::process::Command;
use toolcell_proto::SYSTEM_SOCKET;

use crate::cli::DaemonFlags;
use crate::http::TOKEN_VARIABLE;

pub enum Location {
    Socket(PathBuf),
    /// The flags of `sandboxd private`.
    Private(Vec<OsString>),
}

#[derive(Clone, Copy)]
pub enum Purpose {
    Server,
    /// One command, whose stderr is for its user and not for audit records.
    Command,
    /// `toolcell jq`.
    Shell,
}

impl DaemonFlags {
    /// The flags as a command line.
    pub fn words(&self) -> Vec<OsString> {
        let mut flags: Vec<(&str, OsString)> = Vec::new();
        flags.extend(self.socket.iter().map(|path| ("--socket", path.into())));
        flags.extend(self.policy.iter().map(|path| ("--policy", path.into())));
        flags.extend(self.roots.iter().map(|path| ("--root", path.into())));
        flags.extend(self.bundles.iter().map(|name| ("--use", name.into())));
        flags.extend(self.jq.iter().map(|path| ("--jq", path.into())));
        flags.into_iter().flat_map(|(flag, value)| [flag.into(), value]).collect()
    }
}

impl Location {
    pub fn choose(flags: &DaemonFlags, purpose: Purpose) -> Self {
        if let Some(socket) = &flags.socket {
            return Self::Socket(socket.clone());
        }
        let mut words = flags.words();
        // A socket that we may not even look at is still the administrator's choice.
        let system_installed = || Path::new(SYSTEM_SOCKET).try_exists().unwrap_or(true);
        match purpose {
            Purpose::Shell => words.extend(["--no-audit".into(), "--shell".into()]),
            _ if words.is_empty() && system_installed() => {
                return Self::Socket(SYSTEM_SOCKET.into());
            }
            Purpose::Command => words.push("--no-audit".into()),
            Purpose::Server => {}
        }
        Self::Private(words)
    }

    pub(super) async fn connect(&self) -> Result<UnixStream, String> {
        match self {
            Self::Socket(path) => connect_to(path).await.map_err(|error| {
                let advice = match error.kind() {
                    ErrorKind::PermissionDenied => {
                        "Ask its administrator for access; the system daemon serves the group \
                         toolcell-users"
                    }
                    _ => "Check that the daemon is running, then try again",
                };
                format!("cannot reach sandboxd at {}: {error}. {advice}", path.display())
            }),
            Self::Private(flags) => {
                let program = std::env::current_exe()
                    .map_err(|error| format!("cannot find the folder of this program: {error}"))?
                    .with_file_name("sandboxd");
                start_private(&program, flags)
                    .map_err(|error| format!("cannot start {}: {error}", program.display()))
            }
        }
    }
}

async fn connect_to(path: &Path) -> io::Result<UnixStream> {
    tokio::net::UnixStream::connect(path).await?.into_std()
}

/// The daemon serves on its stdin and ends when that closes, so it cannot outlive this process.
fn start_private(program: &Path, flags: &[OsString]) -> io::Result<UnixStream> {
    let (ours, theirs) = UnixStream::pair()?;
    let mut daemon = Command::new(program)
        .arg("private")
        .args(flags)
        .env_remove(TOKEN_VARIABLE)
        .stdin(OwnedFd::from(theirs))
        .stdout(Stdio::null())
        // Ctrl-C is for us alone: the daemon must live to end its cells.
        .process_group(0)
        .spawn()?;
    tokio::spawn(async move {
        if let Ok(status) = daemon.wait().await {
            tracing::warn!("the private daemon ended ({status}); the next call starts a new one");
        }
    });
    Ok(ours)
}
