//! The peak memory of the processes beneath this one.

use std::time::Duration;
use std::{fmt, fs, thread};

use toolcell_harness::processes::{kibibytes, name};

/// In KiB, for the largest process of each kind.
#[derive(Default)]
pub struct Peaks {
    front_end: u64,
    daemon: u64,
    cell: u64,
}

/// The kernel keeps each peak, so polling misses only what a process gains in its last millisecond.
pub fn watch<T: Send>(work: impl FnOnce() -> T + Send) -> (T, Peaks) {
    let mut peaks = Peaks::default();
    thread::scope(|scope| {
        let worker = scope.spawn(work);
        loop {
            let is_last = worker.is_finished();
            peaks.look_beneath(std::process::id(), false);
            if is_last {
                return (worker.join().expect("the watched work"), peaks);
            }
            thread::sleep(Duration::from_millis(1));
        }
    })
}

impl Peaks {
    fn look_beneath(&mut self, parent: u32, is_in_daemon: bool) {
        for pid in children(parent) {
            let name = name(pid);
            let peak = match name.as_str() {
                "toolcell" => &mut self.front_end,
                "sandboxd" => &mut self.daemon,
                _ if is_in_daemon => &mut self.cell,
                // Ours still, between fork and exec.
                _ => continue,
            };
            *peak = kibibytes(pid, "status", "VmHWM").unwrap_or(0).max(*peak);
            self.look_beneath(pid, is_in_daemon || name == "sandboxd");
        }
    }
}

/// A search of all of `/proc` would be too slow to poll.
fn children(parent: u32) -> Vec<u32> {
    let threads = fs::read_dir(format!("/proc/{parent}/task")).into_iter().flatten().flatten();
    let lists =
        threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok());
    lists.collect::<String>().split_whitespace().filter_map(|pid| pid.parse().ok()).collect()
}

impl fmt::Display for Peaks {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let shown =
            [self.front_end, self.daemon, self.cell].map(|peak| peak.div_ceil(1024).to_string());
        formatter.write_str(&shown.join(" / "))
    }
}
