//! Runs a call's cells: starts them, holds them to their limits, and judges how they ended.

use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::future::{join_all, try_join_all};
use nix::sys::signal::Signal;
use sandboxd_launcher::message::{Ending, Kind, SETUP_FAILED, peer_is_gone};
use tokio::time::{Instant, sleep, timeout};
use toolcell_policy::Limits;

use super::exchange::Exchange;
use super::launch::{Launch, Parcel, Stage, Stdin};
use super::relay::{feed, outlasts_reader, pass_stdout};
use super::stderr::Stderr;
use super::verdict::{self, Limit, Verdict};
use crate::cells::{Cell, Cells, Crew, usage};
use crate::{During, Fault};

const SAMPLE_EVERY: Duration = Duration::from_millis(100);
/// How long a killed cell is waited for. Only one that is stuck in the kernel takes longer.
const BURIAL: Duration = Duration::from_secs(10);

pub struct Run {
    pub verdict: Verdict,
    /// With `result = "full"` a call succeeds even when this is false.
    pub all_exits_ok: bool,
    pub peak_memory: u64,
    pub output_bytes: u64,
}

/// Returns only when every process of the call is gone.
pub async fn run(
    cells: &Arc<Cells>,
    launch: &mut Launch,
    started: Instant,
    exchange: &mut Exchange,
) -> Run {
    let mut run =
        Run { verdict: Verdict::Cancelled, all_exits_ok: false, peak_memory: 0, output_bytes: 0 };
    let limits = launch.limits;
    let crew = tokio::select! {
        biased;
        crew = cells.take(&launch.order) => crew.map_err(Verdict::Fault),
        limit = verdict::deadline(started, limits.timeout) => Err(Verdict::Limit(limit)),
    };
    let (crew, pipes) = match crew {
        Ok(ready) => ready,
        Err(verdict) => return Run { verdict, ..run },
    };
    let Exchange { input, output } = exchange;
    let mut stderr = Stderr::new(limits.output.is_some(), launch.stderr.clone());
    let with_children = launch
        .order
        .profiles
        .iter()
        .any(|profile| profile.children || profile.kind == Kind::HostJq);

    let work = async {
        start(&crew, std::mem::take(&mut launch.parcels), pipes.ends).await?;
        if !launch.order.starts_a_program() {
            // The next cells are made at once, and would take a core from these as they start.
            join_all(crew.cells.iter().map(Cell::started)).await;
        }
        cells.restock(&launch.order);
        let stdin = std::mem::replace(&mut launch.stdin, Stdin::Bytes(Vec::new()));
        let results = async {
            let (excused, (), ()) = tokio::try_join!(
                await_stages(&crew, launch, pipes.between),
                pass_stdout(pipes.stdout, output, limits.output, &mut run.output_bytes),
                stderr.pass(pipes.stderr, output),
            )?;
            Ok(excused)
        };
        tokio::select! {
            biased;
            results = results => results,
            broken = feed(pipes.stdin, stdin, input, output) => Err(broken),
        }
    };
    let finished = tokio::select! {
        biased;
        () = output.cancelled() => Err(Verdict::Cancelled),
        limit = verdict::deadline(started, limits.timeout) => Err(Verdict::Limit(limit)),
        finished = work => finished,
        never = output.keep_flushing() => match never {},
        limit = watch_usage(&crew, &limits, with_children) => Err(Verdict::Limit(limit)),
    };
    if finished.is_err() {
        crew.kill();
    }
    let endings =
        timeout(BURIAL, join_all(crew.cells.iter().map(Cell::ended))).await.unwrap_or_default();
    let endings: Vec<_> = endings.into_iter().flatten().collect();
    let own_peaks = endings.iter().map(|ending| ending.peak_memory).sum();
    run.peak_memory =
        crew.cgroup.as_ref().and_then(|cgroup| cgroup.peak_memory()).unwrap_or(own_peaks);
    output.send_with_end(stderr.rest());

    let setup_fault = crew.cells.iter().zip(&endings).find_map(|(cell, ending)| {
        (exit_code(*ending) == Some(SETUP_FAILED.into())).then(|| cell.setup_fault())?
    });
    run.verdict = match (setup_fault, cgroup_limit(&crew, &limits), finished) {
        (Some(fault), ..) => Verdict::Fault(format!("the cell could not be set up: {fault}")),
        (_, Some(limit), _) => Verdict::Limit(limit),
        (.., Err(verdict)) => verdict,
        (.., Ok(excused)) => {
            let judged =
                launch.stages.iter().zip(&endings).zip(excused).filter(|(_, excused)| !excused);
            let judged: Vec<_> = judged.map(|((stage, ending), _)| (stage, *ending)).collect();
            run.all_exits_ok = judged.iter().all(|(stage, ending)| exited_ok(stage, *ending));
            judge(&judged, launch, &mut stderr)
        }
    };
    run
}

/// The first step that failed decides, since those after it only suffered from it.
fn judge(steps: &[(&Stage, Ending)], launch: &Launch, stderr: &mut Stderr) -> Verdict {
    if let Some((stage, ending)) =
        steps.iter().find(|(stage, ending)| fails_call(stage, *ending, launch))
    {
        return verdict::of_failed_step(&stage.name, *ending, &launch.limits, stderr.last_words());
    }
    if let Some(cause) = stderr.failure() {
        return Verdict::Failed { exit_code: None, cause };
    }
    let telling = steps.iter().find(|(stage, ending)| !exited_ok(stage, *ending)).or(steps.last());
    Verdict::Success {
        exit_code: telling.and_then(|(_, ending)| exit_code(*ending)),
        note: String::new(),
    }
}

fn exit_code(ending: Ending) -> Option<i32> {
    ExitStatus::from_raw(ending.wait_status).code()
}

fn exited_ok(stage: &Stage, ending: Ending) -> bool {
    exit_code(ending).is_some_and(|code| stage.ok_exit.contains(&(code as u8)))
}

fn fails_call(stage: &Stage, ending: Ending, launch: &Launch) -> bool {
    !(exited_ok(stage, ending) || launch.any_exit_is_ok && exit_code(ending).is_some())
}

async fn start(crew: &Crew, parcels: Vec<Parcel>, ends: Vec<[OwnedFd; 3]>) -> Result<(), Fault> {
    for ((cell, Parcel { job, ruleset, extra }), ends) in crew.cells.iter().zip(parcels).zip(ends) {
        let descriptors: Vec<_> =
            extra.iter().chain(&ends).chain([&ruleset]).map(AsFd::as_fd).collect();
        let frame = job.framed().during("encode the job")?;
        // It may hold megabytes of input.
        drop(job);
        match cell.send(&frame, &descriptors).await {
            // The cell has died, and its ending will say of what.
            Err(error) if peer_is_gone(&error) => {}
            sent => sent.during("hand the job to its cell")?,
        }
    }
    Ok(())
}

/// Waits for every stage. Returns which of them are excused: those that lost their reader, and
/// those that were killed because another had failed.
async fn await_stages(
    crew: &Crew,
    launch: &Launch,
    between: Vec<OwnedFd>,
) -> Result<Vec<bool>, Verdict> {
    let failed = &AtomicBool::new(false);
    let mut behind = between.into_iter().zip(&crew.cells[1..]);
    let stages = crew.cells.iter().zip(&launch.stages).map(|(cell, stage)| {
        let behind = behind.next();
        async move {
            let cut_off = match behind {
                Some((pipe, reader)) => tokio::select! {
                    biased;
                    _ = cell.ended() => false,
                    cut_off = outlasts_reader(pipe, reader) => cut_off,
                },
                None => false,
            };
            let ending = cell.ended().await?;
            // A built-in step dies of the closed pipe, unless it had met an error before.
            let cut_off = cut_off && (stage.is_program || exit_code(ending).is_none());
            if cut_off || !fails_call(stage, ending, launch) {
                return Ok::<_, Verdict>(cut_off);
            }
            let another_failed = failed.swap(true, Ordering::Relaxed);
            crew.kill();
            Ok(another_failed
                && ExitStatus::from_raw(ending.wait_status).signal()
                    == Some(Signal::SIGKILL as i32))
        }
    });
    try_join_all(stages).await
}

fn cgroup_limit(crew: &Crew, limits: &Limits) -> Option<Limit> {
    let cgroup = crew.cgroup.as_ref()?;
    let memory = limits.memory.filter(|_| cgroup.ran_out_of_memory()).map(Limit::Memory);
    memory.or_else(|| cgroup.ran_out_of_processes().then_some(Limit::Processes(limits.processes)))
}

/// Resolves when the call is found past a limit that the kernel does not stop it for.
async fn watch_usage(crew: &Crew, limits: &Limits, with_children: bool) -> Limit {
    let past_cpu = |used| limits.cpu.filter(|&cpu| used > cpu).map(Limit::Cpu);
    loop {
        sleep(SAMPLE_EVERY).await;
        let passed = if let Some(cgroup) = &crew.cgroup {
            cgroup_limit(crew, limits).or(past_cpu(Duration::from_micros(cgroup.cpu_micros())))
        } else {
            let living: Vec<_> =
                crew.cells.iter().filter(|cell| cell.is_alive()).map(|cell| cell.pid).collect();
            let usage = usage::sample(&living, with_children);
            let processes = (usage.threads > limits.processes.into())
                .then_some(Limit::Processes(limits.processes));
            let memory = limits.memory.filter(|&memory| usage.memory > memory).map(Limit::Memory);
            processes.or(memory).or(past_cpu(usage.cpu))
        };
        if let Some(limit) = passed {
            return limit;
        }
    }
}
