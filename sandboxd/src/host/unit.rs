//! The systemd unit around the daemon, so that a message can say when it is what stands in the way.

use std::fmt;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// What `ProtectHome=` covers with an empty folder, and what `PrivateTmp=` does.
const HOMES: [&str; 3] = ["/home", "/root", "/run/user"];
const TEMPORARY: [&str; 2] = ["/tmp", "/var/tmp"];

pub struct Unit {
    name: String,
    of_user: bool,
}

impl Unit {
    /// The service that systemd started this very process for. A terminal's unit does not count.
    pub fn own() -> Option<Self> {
        std::env::var("SYSTEMD_EXEC_PID")
            .ok()
            .filter(|pid| *pid == std::process::id().to_string())?;
        Path::new(&own_cgroup()?).ancestors().find_map(Self::with_cgroup)
    }

    pub fn with_cgroup(cgroup: &Path) -> Option<Self> {
        let name = cgroup.file_name()?.to_str()?;
        let of_user = cgroup.parent()?.to_str()?.contains("/user@");
        (name.ends_with(".service") || name.ends_with(".scope"))
            .then(|| Self { name: name.into(), of_user })
    }

    /// Whether systemd says that it has delegated this cgroup, which starts below the mount.
    pub fn delegates(&self, cgroup: &str) -> bool {
        let answer = Command::new("systemctl")
            .args(self.of_user.then_some("--user"))
            .args(["show", "--property=Delegate,ControlGroup", "--", &self.name])
            .stdin(Stdio::null())
            .output();
        let answer = answer.map(|answer| answer.stdout).unwrap_or_default();
        let says = |fact: &str| String::from_utf8_lossy(&answer).lines().any(|line| line == fact);
        says("Delegate=yes") && says(&format!("ControlGroup=/{cgroup}"))
    }

    pub fn blocks(&self, what: impl fmt::Display, cure: impl fmt::Display) -> String {
        let (name, user) = (&self.name, if self.of_user { " --user" } else { "" });
        format!(
            "the systemd unit {name} {what}. Add {cure} with `systemctl{user} edit {name}` and \
             restart it; see \"Drop-ins\" in docs/operations.md"
        )
    }
}

/// Under a user's unit journald drops records past its rate limit, and tells no sender. So they also
/// go to this file, in the unit's `LogsDirectory=`.
pub fn audit_copy() -> Option<PathBuf> {
    let folder = PathBuf::from(std::env::var_os("LOGS_DIRECTORY")?);
    Unit::own()?.of_user.then(|| folder.join("audit.jsonl"))
}

/// This process's cgroup v2, without the leading slash.
pub fn own_cgroup() -> Option<String> {
    let membership = fs::read_to_string("/proc/self/cgroup").ok()?;
    membership.lines().find_map(|line| line.strip_prefix("0::/")).map(String::from)
}

/// Says so if the unit hides this path: it is a covered folder, or seems to be missing from one.
pub fn hides(path: &Path) -> Option<String> {
    let unit = Unit::own()?;
    let targets = path.ancestors().filter_map(|step| fs::read_link(step).ok());
    [path.to_path_buf()].into_iter().chain(targets).find_map(|path| {
        let top = HOMES.into_iter().chain(TEMPORARY).find(|top| path.starts_with(top))?;
        let also = if HOMES.contains(&top) { "`ProtectHome=tmpfs` and " } else { "" };
        let cure = format_args!(
            "{also}`BindReadOnlyPaths={}` (to write there, `BindPaths=`)",
            path.display()
        );
        ((path == Path::new(top) || !path.exists()) && is_covered(top))
            .then_some(unit.blocks(format_args!("hides {top}"), cure))
    })
}

/// The setting that makes a path writable. In a covered folder, `ReadWritePaths=` has no effect.
pub fn setting_to_write(path: &Path) -> &'static str {
    let is_in = |top| path.starts_with(top) && is_covered(top);
    if HOMES.into_iter().chain(TEMPORARY).any(is_in) { "BindPaths" } else { "ReadWritePaths" }
}

/// systemd mounts a folder of its own there, or for `ProtectHome=tmpfs` a tmpfs.
fn is_covered(folder: &str) -> bool {
    let mounts = fs::read_to_string("/proc/self/mountinfo").unwrap_or_default();
    let uppermost = mounts.lines().rfind(|mount| mount.split(' ').nth(4) == Some(folder));
    uppermost.is_some_and(|mount| {
        mount.split(' ').nth(3).is_some_and(|source| source.contains("/systemd"))
            || HOMES.contains(&folder) && mount.contains(" - tmpfs ")
    })
}
