//! What is still there when no call is running: processes, descriptors, files and memory.

use std::fs;
use std::os::unix::fs::FileTypeExt;
use std::thread::sleep;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use toolcell_harness::{Folder, processes};

use crate::ledger::Ledger;
use crate::service::Service;

/// How long the service gets to finish tidying up.
const GRACE: Duration = Duration::from_secs(20);
/// The allocator keeps some of what was freed. A leak of 100 bytes a call passes this in a full run.
const MEMORY_SLACK_KIB: u64 = 4096;
/// How many wait for a call depends on the last few calls, and must not depend on how many there were.
const MAX_SPARE_CELLS: usize = 32;

/// The holdings of the processes that live from one rest to the next.
pub struct Rest {
    spare_cells: usize,
    holders: Vec<Holder>,
}

struct Holder {
    pid: u32,
    name: String,
    /// Without the daemon's socket to each spare cell.
    descriptors: usize,
    heap_kib: u64,
}

/// Waits until `remains` finds nothing, and records a breach if it never does.
fn require_none(ledger: &Ledger, what: &str, remains: impl Fn() -> Vec<String>) {
    let deadline = Instant::now() + GRACE;
    while !remains().is_empty() && Instant::now() < deadline {
        sleep(Duration::from_millis(50));
    }
    let left = remains();
    ledger.require(left.is_empty(), || format!("{what}: {:.500}", left.join(", ")));
}

pub fn names_in(path: impl AsRef<std::path::Path>) -> Vec<String> {
    let entries = fs::read_dir(path).expect("a folder").flatten();
    entries.map(|entry| entry.file_name().to_string_lossy().into()).collect()
}

/// This process adopts orphans, so nothing that it caused to start can hide.
fn living_descendants() -> Vec<u32> {
    processes::descendants(std::process::id())
        .into_iter()
        .filter(|pid| processes::is_alive(*pid))
        .collect()
}

fn described(pid: u32) -> String {
    format!("{} ({pid})", processes::name(pid))
}

/// Until its job comes, a cell has a socket as its standard input.
fn awaits_job(cell: u32) -> bool {
    fs::metadata(format!("/proc/{cell}/fd/0")).is_ok_and(|input| input.file_type().is_socket())
}

fn staging_folders(folder: &Folder) -> Vec<String> {
    names_in(folder.path("out")).into_iter().filter(|name| name.starts_with('.')).collect()
}

/// Between legs only the front-ends, the daemon, the launcher and its spare cells may be there.
pub fn require_idle(folder: &Folder, service: &Service, front_ends: &[u32], ledger: &Ledger) {
    require_none(ledger, "calls are still open", || {
        let calls = &service.status()["calls"];
        let open = ["running", "waiting"].into_iter().filter(|state| calls[state] != 0);
        open.map(|state| format!("{} {state}", calls[state])).collect()
    });
    require_none(ledger, "processes outlived their calls", || {
        let launcher = service.launcher();
        let mut cells = launcher.map(processes::children).unwrap_or_default();
        cells.retain(|cell| awaits_job(*cell));
        let known = [front_ends, &[service.daemon()], launcher.as_slice(), &cells].concat();
        // The service must reap its own, so beneath it a zombie counts.
        let all = [living_descendants(), processes::descendants(service.daemon())].concat();
        all.into_iter().filter(|pid| !known.contains(pid)).map(described).collect()
    });
    require_none(ledger, "temporary files outlived their calls", || {
        let mut left = names_in(folder.path("tmp"));
        if let [scratch] = &left[..] {
            left = names_in(folder.path(&format!("tmp/{scratch}")));
            left.retain(|name| name != "empty");
        }
        [left, staging_folders(folder)].concat()
    });
}

pub fn require_nothing_left(folder: &Folder, ledger: &Ledger) {
    require_none(ledger, "processes outlived the service", || {
        living_descendants().into_iter().map(described).collect()
    });
    living_descendants().into_iter().for_each(|pid| processes::signal(pid, Signal::SIGKILL));
    require_none(ledger, "temporary files outlived the service", || {
        [names_in(folder.path("tmp")), staging_folders(folder)].concat()
    });
}

impl Rest {
    pub fn take(service: &Service, spared_front_ends: &[u32]) -> Self {
        // Spare cells are made after the answer has gone out.
        sleep(Duration::from_secs(1));
        let launcher = service.launcher().expect("a launcher");
        let spare_cells = processes::children(launcher).len();
        let holder = |&pid: &u32| {
            let for_spares = if pid == service.daemon() { spare_cells } else { 0 };
            Holder {
                pid,
                name: described(pid),
                descriptors: names_in(format!("/proc/{pid}/fd")).len() - for_spares,
                heap_kib: processes::kibibytes(pid, "status", "RssAnon").expect("a living process"),
            }
        };
        let holders =
            [service.daemon(), launcher].iter().chain(spared_front_ends).map(holder).collect();
        Self { spare_cells, holders }
    }

    pub fn require_no_growth_since(&self, earlier: &Self, ledger: &Ledger) {
        let spares = format!("cells at rest: {} -> {}", earlier.spare_cells, self.spare_cells);
        println!("{spares}");
        ledger.require(self.spare_cells <= MAX_SPARE_CELLS, || format!("too many {spares}"));
        for (before, after) in earlier.holders.iter().zip(&self.holders) {
            let change = format!(
                "{}: {} -> {} descriptors, {} -> {} KiB of heap",
                after.name, before.descriptors, after.descriptors, before.heap_kib, after.heap_kib
            );
            println!("{change}");
            ledger.require(after.pid == before.pid, || format!("{} ended by itself", before.name));
            let is_flat = after.descriptors <= before.descriptors
                && after.heap_kib <= before.heap_kib + MEMORY_SLACK_KIB;
            ledger.require(is_flat, || format!("a leak in {change}"));
        }
    }
}
