//! The shared daemon, and the faults that strike it.

use std::fs;
use std::process::ExitStatus;

use fastrand::Rng;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;
use toolcell_harness::{Daemon, Folder, Mcp, eventually, processes};

use crate::faults::Fault;

const TOOLS: &str = include_str!("../tools.toml");
/// As the kernel cuts it.
const LAUNCHER_NAME: &str = "sandboxd-launch";

pub struct Service<'a> {
    folder: &'a Folder,
    daemon: Daemon,
    reloads: usize,
    /// The length of the audit file at the death of each daemon.
    pub deaths: Vec<usize>,
}

pub fn front_end(folder: &Folder) -> Mcp {
    let mut serve =
        folder.command("toolcell", &["serve", "--socket", &folder.path("sandboxd.sock")]);
    Mcp::connect(serve.env("TMPDIR", folder.path("tmp")))
}

fn start_daemon(folder: &Folder) -> Daemon {
    Daemon::start_with(folder, TOOLS, |command| _ = command.env("TMPDIR", folder.path("tmp")))
}

impl<'a> Service<'a> {
    pub fn start(folder: &'a Folder) -> Self {
        let service = Self { folder, daemon: start_daemon(folder), reloads: 0, deaths: Vec::new() };
        service.status();
        service
    }

    pub fn daemon(&self) -> u32 {
        self.daemon.child.id()
    }

    pub fn launcher(&self) -> Option<u32> {
        let is_launcher =
            |pid: &u32| processes::name(*pid) == LAUNCHER_NAME && processes::is_alive(*pid);
        processes::children(self.daemon()).into_iter().find(is_launcher)
    }

    pub fn log(&self) -> String {
        self.daemon.log()
    }

    /// Also waits until a new daemon has started, and panics if the daemon has ended by itself.
    pub fn status(&self) -> Value {
        let ran =
            self.folder.run("toolcell", &["status", "--json", "--socket", &self.daemon.socket]);
        assert_eq!(ran.code, Some(0), "{}\n{}", ran.stderr, self.log());
        serde_json::from_str(&ran.stdout).expect("a status in JSON")
    }

    /// Says whether there was something to strike. Front-ends are killed by their clients.
    pub fn strike(&mut self, fault: Fault, rng: &mut Rng) -> bool {
        match fault {
            Fault::Reload => self.reload(""),
            Fault::BadReload => self.reload("no_such_key = 1"),
            Fault::KillCell => self
                .working_launcher()
                .and_then(|(_, cells)| rng.choice(cells))
                .is_some_and(kill_descendant),
            Fault::KillLauncher => {
                self.working_launcher().is_some_and(|(launcher, _)| kill_descendant(launcher))
            }
            // One death at a time: with no launcher alive, nobody is left to tidy up.
            Fault::KillDaemon => self.working_launcher().is_some() && self.replace_daemon(),
            Fault::KillFrontEnd => false,
        }
    }

    pub fn stop(mut self) -> ExitStatus {
        self.daemon.signal(Signal::SIGTERM);
        eventually("the daemon stops", || !processes::is_alive(self.daemon()));
        self.daemon.child.wait().expect("a child")
    }

    /// The launcher and its cells.
    fn working_launcher(&self) -> Option<(u32, Vec<u32>)> {
        let launcher = self.launcher()?;
        Some((launcher, processes::children(launcher))).filter(|(_, cells)| !cells.is_empty())
    }

    fn reload(&mut self, extra: &str) -> bool {
        self.reloads += 1;
        let text =
            format!("version = 1\ninstructions = 'Edition {}'\n{extra}\n{TOOLS}", self.reloads);
        let draft = self.folder.write("draft.toml", text);
        fs::rename(draft, self.folder.path("policy.toml")).expect("a new policy");
        self.daemon.signal(Signal::SIGHUP);
        true
    }

    fn replace_daemon(&mut self) -> bool {
        self.daemon.child.kill().and(self.daemon.child.wait()).expect("our own child");
        self.deaths.push(
            fs::metadata(self.folder.path("audit.jsonl")).map_or(0, |file| file.len() as usize),
        );
        self.daemon = start_daemon(self.folder);
        self.status();
        true
    }
}

/// It may have ended since it was seen. Pids go round, so its own is the last to be used again.
fn kill_descendant(pid: u32) -> bool {
    kill(Pid::from_raw(pid as i32), Signal::SIGKILL).is_ok()
}
