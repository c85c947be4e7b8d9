//! A cgroup v2 for each call, beneath the one that was delegated to the daemon.

use std::fs;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use nix::unistd::{Pid, getpid};

use crate::host::unit::{self, Unit};
use crate::{During, Fault};

const MOUNT: &str = "/sys/fs/cgroup";
const CALL_PREFIX: &str = "call-";
/// How long killed processes get to leave a cgroup.
const GRACE: Duration = Duration::from_secs(10);

/// The daemon's own subtree.
pub struct Delegation {
    path: PathBuf,
    last_call: AtomicU64,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Caps {
    pub memory: Option<u64>,
    pub processes: u32,
}

pub struct Cgroup(PathBuf);

impl Delegation {
    /// Takes over the daemon's cgroup if that was delegated to it. An error says why it was not.
    pub fn claim() -> Result<Self, Fault> {
        let path = Self::find()?;
        // A cgroup that has controllers for its children can hold no process itself.
        let leaf = path.join("daemon");
        fs::create_dir_all(&leaf).during(format_args!("make {}", leaf.display()))?;
        set(&leaf, "cgroup.procs", getpid())?;
        set(&path, "cgroup.subtree_control", "+memory +pids")?;
        // Where it is delegated too, each call gets one share of the CPU however many threads it has.
        let _ = set(&path, "cgroup.subtree_control", "+cpu");
        Ok(Self { path, last_call: AtomicU64::new(0) })
    }

    /// Only reads.
    fn find() -> Result<PathBuf, Fault> {
        let own = unit::own_cgroup().ok_or("cgroup v2 is not in use")?;
        let path = Path::new(MOUNT).join(&own);
        let controllers = fs::read_to_string(path.join("cgroup.controllers"))
            .map_err(|_| format!("cgroup v2 is not mounted at {MOUNT}"))?;
        // Being able to write proves nothing: root can write anywhere, and a user in all of its session.
        let marked = |name| {
            let mut value = [0];
            rustix::fs::getxattr(&path, name, &mut value).is_ok() && value == *b"1"
        };
        let members = fs::read_to_string(path.join("cgroup.procs")).during("read cgroup.procs")?;
        let alone = members.trim() == getpid().to_string();
        // A user's systemd, and any before version 251, leaves no mark and has to be asked.
        let confirmed =
            || alone && Unit::with_cgroup(&path).is_some_and(|unit| unit.delegates(&own));
        if !(marked("user.delegate") || marked("trusted.delegate") || confirmed()) {
            return Err("no cgroup is delegated to the daemon (systemd's Delegate=yes)".into());
        }
        if !alone {
            return Err("the delegated cgroup is shared with other processes".into());
        }
        match ["memory", "pids"]
            .iter()
            .find(|needed| !controllers.split_whitespace().any(|name| name == **needed))
        {
            Some(missing) => Err(format!("the delegated cgroup lacks the {missing} controller")),
            None => Ok(path),
        }
    }

    /// A cgroup is never reused: after `cgroup.kill` it can kill newcomers.
    pub fn fresh_path(&self) -> PathBuf {
        self.path.join(format!("{CALL_PREFIX}{}", self.last_call.fetch_add(1, Ordering::Relaxed)))
    }

    /// Removes the calls' cgroups, once all cells are gone.
    pub fn sweep(&self) {
        let entries = fs::read_dir(&self.path).into_iter().flatten().flatten();
        let calls =
            entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(CALL_PREFIX));
        calls.for_each(|entry| Cgroup(entry.path()).remove());
    }
}

impl Cgroup {
    pub fn at(path: PathBuf) -> Self {
        Self(path)
    }

    pub fn create(&self, caps: Caps, members: &[Pid]) -> Result<(), Fault> {
        fs::create_dir(&self.0).during(format_args!("make {}", self.0.display()))?;
        set(&self.0, "memory.max", caps.memory.map_or("max".into(), |bytes| bytes.to_string()))?;
        set(&self.0, "memory.oom.group", 1)?;
        // A kernel without swap accounting has no such file.
        if self.0.join("memory.swap.max").exists() {
            set(&self.0, "memory.swap.max", 0)?;
        }
        set(&self.0, "pids.max", caps.processes)?;
        members.iter().try_for_each(|pid| set(&self.0, "cgroup.procs", pid))
    }

    pub fn kill(&self) {
        let _ = set(&self.0, "cgroup.kill", 1);
    }

    /// Blocks while processes are still dying in it, as they are after the launcher's death.
    pub fn remove(self) {
        let started = Instant::now();
        while let Err(error) = fs::remove_dir(&self.0) {
            match error.kind() {
                ErrorKind::NotFound => return,
                ErrorKind::ResourceBusy if started.elapsed() < GRACE => self.kill(),
                _ => return tracing::warn!("cannot remove {}: {error}", self.0.display()),
            }
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    /// `oom_kill` alone also counts kills for the limit of the service, or of the host.
    pub fn ran_out_of_memory(&self) -> bool {
        ["oom ", "oom_kill "].iter().all(|event| self.figure("memory.events", event) > Some(0))
    }

    pub fn ran_out_of_processes(&self) -> bool {
        self.figure("pids.events", "max ") > Some(0)
    }

    pub fn cpu_micros(&self) -> u64 {
        self.figure("cpu.stat", "usage_usec ").unwrap_or_default()
    }

    /// Linux 5.19 and later.
    pub fn peak_memory(&self) -> Option<u64> {
        self.figure("memory.peak", "")
    }

    fn figure(&self, file: &str, label: &str) -> Option<u64> {
        fs::read_to_string(self.0.join(file))
            .ok()?
            .lines()
            .find_map(|line| line.strip_prefix(label))?
            .parse()
            .ok()
    }
}

fn set(cgroup: &Path, file: &str, value: impl ToString) -> Result<(), Fault> {
    let path = cgroup.join(file);
    let written = fs::File::options()
        .write(true)
        .open(&path)
        .and_then(|mut file| file.write_all(value.to_string().as_bytes()));
    written.during(format_args!("write {}", path.display()))
}
