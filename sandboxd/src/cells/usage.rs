//! What a call's processes use, sampled from `/proc` where no cgroup counts it.
//!
//! Rlimits alone leave gaps: root is exempt from `RLIMIT_NPROC`, and memory that is filled and then
//! made read-only no longer counts toward `RLIMIT_DATA`.

use std::fs;

use nix::unistd::Pid;

#[derive(Default)]
pub struct Usage {
    pub threads: u64,
    /// Of the largest process, without mapped files.
    pub memory: u64,
}

/// Of the process groups that these cells lead. Only cells with children need all of `/proc` read.
pub fn sample(cells: &[Pid], with_children: bool) -> Usage {
    let candidates: Vec<String> = match with_children {
        true => fs::read_dir("/proc")
            .into_iter()
            .flatten()
            .filter_map(|entry| entry.ok()?.file_name().into_string().ok())
            .collect(),
        false => cells.iter().map(Pid::to_string).collect(),
    };
    let in_call =
        |pid: &Pid| nix::unistd::getpgid(Some(*pid)).is_ok_and(|group| cells.contains(&group));
    let mut usage = Usage::default();
    for pid in
        candidates.iter().filter_map(|name| name.parse().ok().map(Pid::from_raw)).filter(in_call)
    {
        let status = fs::read(format!("/proc/{pid}/status")).unwrap_or_default();
        // A process chooses its own name, which need not be UTF-8.
        let status = String::from_utf8_lossy(&status);
        let figure = |label| {
            status
                .lines()
                .find_map(|line| line.strip_prefix(label)?.split_whitespace().next()?.parse().ok())
        };
        usage.threads += figure("Threads:").unwrap_or(0);
        usage.memory = usage.memory.max(figure("RssAnon:").unwrap_or(0) * 1024);
    }
    usage
}
