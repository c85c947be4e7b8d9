//! What a call's processes use, sampled from `/proc` where no cgroup counts it.
//!
//! Rlimits alone leave gaps: root is exempt from `RLIMIT_NPROC`, `RLIMIT_CPU` starts anew in each
//! child, and memory that is filled and then made read-only no longer counts toward `RLIMIT_DATA`.

use std::fs;
use std::ops::RangeInclusive;
use std::path::Path;
use std::time::Duration;

use nix::unistd::Pid;

/// The unit of the times in `/proc`, on every architecture that we run on.
const TICK: Duration = Duration::from_millis(10);
const OWN_AND_WAITED_FOR_TIMES: RangeInclusive<usize> = 14..=17;
const THREADS: usize = 20;

#[derive(Default)]
pub struct Usage {
    pub threads: u64,
    pub cpu: Duration,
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
        // After the name, which a process chooses, come the fields of proc_pid_stat(5) from the third.
        let stat = read(format!("/proc/{pid}/stat"));
        let fields: Vec<u64> = stat
            .rsplit(')')
            .next()
            .unwrap_or_default()
            .split_whitespace()
            .map(|field| field.parse().unwrap_or(0))
            .collect();
        let field = |number: usize| fields.get(number - 3).copied().unwrap_or(0);
        usage.cpu += TICK * OWN_AND_WAITED_FOR_TIMES.map(field).sum::<u64>() as u32;
        usage.threads += field(THREADS);
        // Only a thread that still runs shows the memory, and that need not be the first.
        let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
        let kibibytes =
            threads.map(|thread| read(thread.path().join("status"))).find_map(|status| {
                status.lines().find_map(|line| {
                    line.strip_prefix("RssAnon:")?.split_whitespace().next()?.parse::<u64>().ok()
                })
            });
        usage.memory = usage.memory.max(kibibytes.unwrap_or(0) * 1024);
    }
    usage
}

fn read(path: impl AsRef<Path>) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into()
}
