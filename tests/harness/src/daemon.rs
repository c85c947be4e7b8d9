//! `sandboxd serve` on a socket in a test's folder.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::net::UnixStream;
use std::process::{Child, Command};

use nix::sys::signal::Signal;

use crate::{Folder, eventually, processes};

pub struct Daemon {
    pub child: Child,
    pub socket: String,
    log: String,
}

impl Daemon {
    /// Writes the policy from `body`, starts the daemon and waits until it listens.
    pub fn start(folder: &Folder, body: &str) -> Self {
        Self::start_with(folder, body, |_| {})
    }

    pub fn start_with(folder: &Folder, body: &str, adjust: impl FnOnce(&mut Command)) -> Self {
        let (policy, socket) = (folder.write_policy(body), folder.path("sandboxd.sock"));
        let log = folder.path("sandboxd.log");
        let mut command =
            folder.command("sandboxd", &["serve", "--policy", &policy, "--socket", &socket]);
        command.stderr(File::options().create(true).append(true).open(&log).expect("a log file"));
        adjust(&mut command);
        let mut daemon = Self { child: command.spawn().expect("sandboxd"), socket, log };
        eventually("the daemon listens", || {
            let ended = daemon.child.try_wait().expect("a child");
            assert!(ended.is_none(), "sandboxd ended:\n{}", daemon.log());
            // The socket opens before the policy loads. A gRPC server speaks first.
            UnixStream::connect(&daemon.socket)
                .and_then(|mut socket| socket.read_exact(&mut [0]))
                .is_ok()
        });
        daemon
    }

    /// All that the daemon has written to stderr so far: logs and audit records.
    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).expect("UTF-8 on stderr")
    }

    pub fn signal(&self, signal: Signal) {
        processes::signal(self.child.id(), signal);
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
