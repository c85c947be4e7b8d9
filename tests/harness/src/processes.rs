//! The processes that a test started, as `/proc` shows them.

use std::fs;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

/// The fields of `/proc/PID/stat` after the name: the state, the parent, and so on.
fn stat(pid: u32) -> Option<Vec<String>> {
    let text = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    Some(text.rsplit_once(") ")?.1.split(' ').map(String::from).collect())
}

/// False for a zombie, which holds nothing but its exit status.
pub fn is_alive(pid: u32) -> bool {
    stat(pid).is_some_and(|fields| !matches!(fields[0].as_str(), "Z" | "X"))
}

pub fn children(parent: u32) -> Vec<u32> {
    let entries = fs::read_dir("/proc").expect("/proc");
    let pids = entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    pids.filter(|&pid| stat(pid).is_some_and(|fields| fields[1] == parent.to_string())).collect()
}

pub fn descendants(parent: u32) -> Vec<u32> {
    let with_own = |child| [vec![child], descendants(child)].concat();
    children(parent).into_iter().flat_map(with_own).collect()
}

/// The first 15 bytes of the program's name, or nothing if the process is gone.
pub fn name(pid: u32) -> String {
    fs::read_to_string(format!("/proc/{pid}/comm")).unwrap_or_default().trim_end().into()
}

/// Waits until `parent` has a descendant of this name, and returns the first.
pub fn await_descendant(parent: u32, wanted: &str) -> u32 {
    let mut found = None;
    crate::eventually(&format!("{wanted} runs"), || {
        found = descendants(parent)
            .into_iter()
            .find(|&pid| name(pid).starts_with(wanted) && is_alive(pid));
        found.is_some()
    });
    found.expect("just seen")
}

/// A figure in KiB from `/proc/PID/FILE`, such as `VmHWM` in `status` or `Pss` in `smaps_rollup`.
pub fn kibibytes(pid: u32, file: &str, key: &str) -> Option<u64> {
    let text = fs::read_to_string(format!("/proc/{pid}/{file}")).ok()?;
    let value = text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(':'))?;
    value.split_whitespace().next()?.parse().ok()
}

pub fn signal(pid: u32, signal: Signal) {
    kill(Pid::from_raw(pid as i32), signal).expect("a process of ours to signal");
}
