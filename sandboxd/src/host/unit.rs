//! The systemd unit around the daemon, so that a message can say when it is what stands in the way.

use std::fmt;
use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

/// What `ProtectHome=` and `PrivateTmp=` cover with an empty folder.
const COVERABLE: [&str; 5] = ["/home", "/root", "/run/user", "/tmp", "/var/tmp"];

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

/// This process's cgroup v2, without the leading slash.
pub fn own_cgroup() -> Option<String> {
    let membership = fs::read_to_string("/proc/self/cgroup").ok()?;
    membership.lines().find_map(|line| line.strip_prefix("0::/")).map(String::from)
}

/// Says so if the unit keeps this path from the daemon: it is a covered folder, or is missing from one.
pub fn hides(path: &Path) -> Option<String> {
    let unit = Unit::own()?;
    let links = path.ancestors().filter_map(|step| fs::read_link(step).ok());
    let is_hidden = |path: &Path, top: &str| {
        path.starts_with(top) && (path == Path::new(top) || !path.exists()) && is_covered(top)
    };
    let mut spellings = [path.to_path_buf()].into_iter().chain(links);
    let hidden = spellings.find(|path| COVERABLE.iter().any(|top| is_hidden(path, top)))?;
    Some(unit.blocks(
        "hides it (ProtectHome=, PrivateTmp=)",
        format_args!("`BindReadOnlyPaths={}`", hidden.display()),
    ))
}

/// systemd covers a folder with one of its own, or with a read-only tmpfs.
fn is_covered(folder: &str) -> bool {
    let mounts = fs::read_to_string("/proc/self/mountinfo").unwrap_or_default();
    let uppermost = mounts.lines().rev().find_map(|line| {
        let [source, place, options] = line.split(' ').skip(3).take(3).collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let is_blank = options.starts_with("ro,") && line.contains(" - tmpfs ");
        (place == folder).then(|| is_blank || source.contains("/systemd"))
    });
    uppermost.unwrap_or(false)
}
