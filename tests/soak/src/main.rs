//! Many clients on one daemon, while its processes are killed at random.
//!
//! The run has four legs, with a rest after each. The daemon and the launcher die only in the first,
//! so that their growth can be measured across the last two. The last has no faults and no excuses.

mod audit;
mod calls;
mod client;
mod faults;
mod ledger;
mod leftovers;
mod service;

use std::ops::Range;
use std::process::ExitCode;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};
use std::{fs, thread};

use clap::Parser;
use fastrand::Rng;
use toolcell_harness::Folder;

use audit::Audit;
use calls::{Call, Kind};
use client::Client;
use faults::Fault;
use ledger::Ledger;
use leftovers::{Rest, names_in};
use service::Service;

const CLIENTS: usize = 32;
const SPARED_CLIENTS: usize = 4;

/// Where each leg ends, in hundredths of the calls, and its faults.
const LEGS: [(usize, &[Fault]); 4] =
    [(40, &Fault::ALL), (60, &Fault::MILD), (90, &Fault::MILD), (100, &[])];

#[derive(Parser)]
#[command(
    name = "tests/soak/run",
    about = "Loads toolcell with mixed calls while killing its processes"
)]
struct Options {
    #[arg(default_value_t = 100_000, value_parser = clap::value_parser!(u32).range(5000..))]
    calls: u32,
    /// Decides the calls, and at which of them each fault strikes
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

/// A stretch of the calls, which the clients take in turn.
struct Leg {
    seed: u64,
    next: AtomicUsize,
    end: usize,
    faults: &'static [Fault],
    schedule: Vec<(usize, Fault)>,
}

impl Leg {
    fn new(calls: Range<usize>, faults: &'static [Fault], rng: &mut Rng) -> Self {
        let schedule = faults::schedule(faults, &calls, rng);
        Self { seed: rng.u64(..), next: calls.start.into(), end: calls.end, faults, schedule }
    }

    fn take(&self) -> Option<usize> {
        Some(self.next.fetch_add(1, Ordering::Relaxed)).filter(|number| *number < self.end)
    }

    fn call(&self, number: usize) -> Call {
        Call::random(number, &mut Rng::with_seed(self.seed ^ number as u64))
    }

    fn kills_front_end(&self, number: usize) -> bool {
        self.schedule.binary_search(&(number, Fault::KillFrontEnd)).is_ok()
    }

    fn run(&self, clients: &mut [Client], service: &mut Service, ledger: &Ledger, rng: &mut Rng) {
        thread::scope(|scope| {
            let threads: Vec<_> =
                clients.iter_mut().map(|client| scope.spawn(|| client.work(self))).collect();
            for &(number, fault) in &self.schedule {
                while self.next.load(Ordering::Relaxed) <= number
                    && !threads.iter().all(|thread| thread.is_finished())
                {
                    thread::sleep(Duration::from_millis(1));
                }
                if service.strike(fault, rng) {
                    ledger.note(fault);
                }
            }
        });
    }
}

fn main() -> ExitCode {
    let options = Options::parse();
    nix::sys::prctl::set_child_subreaper(true).expect("to adopt orphans");
    let (folder, ledger) = (Folder::new(), Ledger::default());
    for name in ["tmp", "out", "marks"] {
        folder.mkdir(name);
    }
    calls::write_data(&folder);
    println!("{} calls from {CLIENTS} clients, seed {}", options.calls, options.seed);

    let deaths = soak(&options, &folder, &ledger);
    leftovers::require_nothing_left(&folder, &ledger);
    check_records(&folder, &deaths, &ledger);
    ledger.check_totals();
    if ledger.report() {
        return ExitCode::SUCCESS;
    }
    println!("The audit file and the daemon's log are kept in {}", folder.root().display());
    std::mem::forget(folder);
    ExitCode::FAILURE
}

/// Returns the length of the audit file at the death of each daemon.
fn soak(options: &Options, folder: &Folder, ledger: &Ledger) -> Vec<usize> {
    let (total, mut rng) = (options.calls as usize, Rng::with_seed(options.seed));
    let mut service = Service::start(folder);
    let mut clients: Vec<_> = (0..CLIENTS)
        .map(|index| Client::new(folder, ledger, rng.fork(), index < SPARED_CLIENTS))
        .collect();
    let (started, mut done, mut spare_numbers, mut rests) =
        (Instant::now(), 0, total.., Vec::new());
    for (percent, faults) in LEGS {
        let end = total * percent / 100;
        Leg::new(done..end, faults, &mut rng).run(
            &mut clients,
            &mut service,
            ledger,
            &mut rng.fork(),
        );
        done = end;
        println!("{done} calls after {:.0} s", started.elapsed().as_secs_f64());

        let front_ends: Vec<_> = clients.iter().map(Client::front_end).collect();
        leftovers::require_idle(folder, &service, &front_ends, ledger);
        // After any faults, every kind of call must work again.
        let kinds = calls::MIX.into_iter().map(|(kind, _)| kind).filter(|kind| *kind != Kind::Hang);
        kinds
            .zip(&mut spare_numbers)
            .for_each(|(kind, number)| clients[0].call(Call::new(number, kind)));
        rests.push(Rest::take(&service, &front_ends[..SPARED_CLIENTS]));
    }
    rests[3].require_no_growth_since(&rests[1], ledger);

    clients.into_iter().for_each(Client::leave);
    ledger.require(!service.log().contains("panicked"), || "the daemon's log shows a panic".into());
    let deaths = std::mem::take(&mut service.deaths);
    let status = service.stop();
    ledger.require(status.success(), || format!("the daemon ended with {status}"));
    deaths
}

fn check_records(folder: &Folder, deaths: &[usize], ledger: &Ledger) {
    let read = |name: &str| fs::read_to_string(folder.path(name)).unwrap_or_default();
    let mut audit = Audit::read(&read("audit.jsonl"), deaths);
    let new_files = names_in(folder.path("out"));
    for name in names_in(folder.path("marks")).iter().chain(&new_files) {
        calls::tagged(name).for_each(|number| audit.require_start(number));
    }
    for name in new_files.iter().filter(|name| !name.starts_with('.')) {
        ledger.require(read(&format!("out/{name}")) == *name, || {
            format!("the new file {name} is not whole")
        });
    }
    ledger.require(audit.policies.len() > 1, || "no reload took effect".into());
    let entries = &mut *ledger.entries();
    for (&number, &(kind, outcome)) in &entries.right {
        audit.require_outcome(number, outcome);
        if kind == Kind::NewFile && !new_files.contains(&calls::tag(number)) {
            entries.breaches.push(format!("call {number} succeeded, and its new file is missing"));
        }
    }
    entries.breaches.append(&mut audit.breaches);
}
