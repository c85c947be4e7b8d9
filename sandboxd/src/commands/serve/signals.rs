//! The signals that reload and stop the daemon, and what systemd hears of that.

use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use sd_notify::NotifyState;
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::daemon::Daemon;
use crate::host::unit::Unit;
use crate::load::Origin;
use crate::{During, Fault, lock};

/// Caught from the start, so that an early SIGHUP does not end the daemon.
pub struct Signals {
    reload: Signal,
    terminate: Signal,
    interrupt: Signal,
    /// An audit file at its size limit must be an error, and not the end.
    _file_too_large: Signal,
}

impl Signals {
    pub fn catch() -> Result<Self, Fault> {
        let catch = |kind| signal(kind).during("catch signals");
        Ok(Self {
            reload: catch(SignalKind::hangup())?,
            terminate: catch(SignalKind::terminate())?,
            interrupt: catch(SignalKind::interrupt())?,
            _file_too_large: catch(SignalKind::from_raw(nix::libc::SIGXFSZ))?,
        })
    }

    /// Reloads when asked, keeps systemd informed, and returns when it is time to stop.
    pub async fn attend(mut self, daemon: &Daemon, origin: &Origin, is_service: bool) {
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

/// Leaves the file that `dist/reload` waits for. It is empty if the new policy is in force.
fn answer_reload(daemon: &Daemon) -> io::Result<()> {
    let Some(folder) = Unit::own().and(std::env::var_os("RUNTIME_DIRECTORY")) else {
        return Ok(());
    };
    let mut answer = tempfile::NamedTempFile::new_in(&folder)?;
    answer.write_all(lock(&daemon.reload_error).as_deref().unwrap_or_default().as_bytes())?;
    Ok(answer.persist(Path::new(&folder).join("reload-error")).map(drop)?)
}
