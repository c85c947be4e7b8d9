//! Runs a call's cells: connects them, passes on their output and holds them to their limits.

use std::collections::VecDeque;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::future::{join_all, try_join_all};
use nix::sys::signal::Signal;
use sandboxd_launcher::message::{Ending, SETUP_FAILED};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::pipe;
use tokio::time::{Instant, sleep, timeout};
use toolcell_policy::Limits;
use toolcell_proto::MAX_CHUNK_BYTES;
use toolcell_proto::call_event::Event;

use super::exchange::{Exchange, Output};
use super::launch::{Launch, Stage, Stdin};
use super::verdict::{self, Limit, Verdict};
use crate::cells::{Cell, Cells, Crew, usage};
use crate::{During, Fault};

/// Of a long stderr, the caller gets this much of the start and of the end.
const STDERR_KEPT_BYTES: usize = 16 << 10;
const SAMPLE_EVERY: Duration = Duration::from_millis(100);
/// How long a killed cell is waited for. Only one that is stuck in the kernel takes longer.
const BURIAL: Duration = Duration::from_secs(10);
/// After its reader has ended, a step gets this long and this much output to end by itself.
const LAST_WORDS: (Duration, u64) = (Duration::from_millis(100), 256 << 10);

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
    let (crew, pipes) =
        match crew.and_then(|crew| Ok((crew, Pipes::new(launch).during("make a call's pipes")?))) {
            Ok(ready) => ready,
            Err(verdict) => return Run { verdict, ..run },
        };
    let Exchange { input, output } = exchange;
    let mut stderr =
        Stderr { bounded: limits.output.is_some(), total: 0, sent: 0, end: VecDeque::new() };
    let with_children = launch.order.profiles.iter().any(|profile| profile.children);

    let work = async {
        start(&crew, launch, pipes.ends).await?;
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
    stderr.finish(output);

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
            judge(&judged, launch, stderr.end.make_contiguous())
        }
    };
    run
}

/// The first step that failed decides, since those after it only suffered from it.
fn judge(steps: &[(&Stage, Ending)], launch: &Launch, stderr_end: &[u8]) -> Verdict {
    if let Some((stage, ending)) =
        steps.iter().find(|(stage, ending)| fails_call(stage, *ending, launch))
    {
        return verdict::of_failed_step(&stage.name, *ending, &launch.limits, stderr_end);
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

struct Pipes {
    stdin: io::PipeWriter,
    stdout: pipe::Receiver,
    stderr: pipe::Receiver,
    /// Our own copy of the reading end behind each stage but the last.
    between: Vec<OwnedFd>,
    /// Each stage's stdin, stdout and stderr.
    ends: Vec<[OwnedFd; 3]>,
}

impl Pipes {
    fn new(launch: &Launch) -> io::Result<Self> {
        let (reader, stdin) = io::pipe()?;
        let (stderr, stderr_end) = io::pipe()?;
        let (mut reader, mut between, mut ends) = (OwnedFd::from(reader), Vec::new(), Vec::new());
        for _ in &launch.stages {
            if !ends.is_empty() {
                between.push(reader.try_clone()?);
            }
            let (next, writer) = io::pipe()?;
            ends.push([
                std::mem::replace(&mut reader, next.into()),
                writer.into(),
                stderr_end.try_clone()?.into(),
            ]);
        }
        Ok(Self {
            stdin,
            stdout: receiver(reader)?,
            stderr: receiver(stderr.into())?,
            between,
            ends,
        })
    }
}

fn receiver(pipe: OwnedFd) -> io::Result<pipe::Receiver> {
    rustix::io::ioctl_fionbio(&pipe, true)?;
    pipe::Receiver::from_owned_fd_unchecked(pipe)
}

async fn start(crew: &Crew, launch: &Launch, ends: Vec<[OwnedFd; 3]>) -> Result<(), Fault> {
    for ((cell, stage), ends) in crew.cells.iter().zip(&launch.stages).zip(ends) {
        let descriptors: Vec<_> =
            stage.extra.iter().chain(&ends).chain([&stage.ruleset]).map(AsFd::as_fd).collect();
        let job = stage.job.framed().during("encode the job")?;
        match cell.start(&job, &descriptors).await {
            // The cell has died, and its ending will say of what.
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {}
            sent => sent.during("hand the job to its cell")?,
        }
    }
    Ok(())
}

/// Resolves only if the caller breaks off its input. A tool need not read all of it.
async fn feed(
    pipe: io::PipeWriter,
    stdin: Stdin,
    input: &mut (impl futures_util::Stream<Item = Result<Bytes, tonic::Status>> + Unpin),
    output: &Output,
) -> Verdict {
    if !matches!(&stdin, Stdin::Bytes(bytes) if bytes.is_empty()) {
        let mut pipe = match pipe::Sender::from_owned_fd(pipe.into()).during("write to the tool") {
            Ok(pipe) => pipe,
            Err(fault) => return fault.into(),
        };
        if let Stdin::Bytes(bytes) = stdin {
            let _ = pipe.write_all(&bytes).await;
        } else {
            output.announce().await;
            while let Some(chunk) = input.next().await {
                let Ok(chunk) = chunk else { return Verdict::Cancelled };
                if pipe.write_all(&chunk).await.is_err() {
                    break;
                }
            }
        }
    } else {
        drop(pipe);
    }
    std::future::pending().await
}

/// Waits for every stage. Returns which of them are excused: those that lost their reader, and
/// those that were killed because another had failed.
async fn await_stages(
    crew: &Crew,
    launch: &Launch,
    between: Vec<OwnedFd>,
) -> Result<Vec<bool>, Verdict> {
    let failed = &std::sync::atomic::AtomicBool::new(false);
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
            if cut_off || !fails_call(stage, ending, launch) {
                return Ok::<_, Verdict>(cut_off);
            }
            let another_failed = failed.swap(true, std::sync::atomic::Ordering::Relaxed);
            crew.kill();
            Ok(another_failed
                && ExitStatus::from_raw(ending.wait_status).signal()
                    == Some(Signal::SIGKILL as i32))
        }
    });
    try_join_all(stages).await
}

/// Whether a step goes on writing after its reader has ended. Then its pipe is closed, as in a
/// shell, and however it takes that is no failure. Until then its own exit code counts.
async fn outlasts_reader(pipe: OwnedFd, reader: &Cell) -> bool {
    let _ = reader.ended().await;
    let Ok(pipe) = receiver(pipe) else { return false };
    let unread = rustix::io::ioctl_fionread(&pipe).unwrap_or_default();
    let (mut old_and_one_new, mut nowhere) = (pipe.take(unread + 1), tokio::io::sink());
    let _ = tokio::io::copy(&mut old_and_one_new, &mut nowhere).await;
    let (patience, most) = LAST_WORDS;
    let rest = timeout(
        patience,
        tokio::io::copy(&mut old_and_one_new.into_inner().take(most), &mut nowhere),
    )
    .await;
    !matches!(rest, Ok(Ok(length)) if length < most)
}

async fn next_chunk(pipe: &pipe::Receiver) -> Result<Option<Bytes>, Fault> {
    // Most chunks are small, and one that waits for a slow reader should hold no more than itself.
    let read = || {
        let mut buffer = [0; MAX_CHUNK_BYTES];
        pipe.try_read(&mut buffer).map(|length| Bytes::copy_from_slice(&buffer[..length]))
    };
    loop {
        match pipe.readable().await.and_then(|()| read()) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            chunk => {
                return chunk
                    .map(|chunk| (!chunk.is_empty()).then_some(chunk))
                    .during("read the tool's output");
            }
        }
    }
}

async fn pass_stdout(
    pipe: pipe::Receiver,
    output: &Output,
    limit: Option<u64>,
    total: &mut u64,
) -> Result<(), Verdict> {
    while let Some(chunk) = next_chunk(&pipe).await? {
        let allowed = chunk.len().min(limit.map_or(usize::MAX, |limit| (limit - *total) as usize));
        *total += allowed as u64;
        output.send(Event::Stdout(chunk.slice(..allowed))).await;
        if allowed < chunk.len() {
            return Err(Verdict::Limit(Limit::Output(*total)));
        }
    }
    Ok(())
}

struct Stderr {
    bounded: bool,
    total: usize,
    sent: usize,
    /// The latest bytes.
    end: VecDeque<u8>,
}

impl Stderr {
    async fn pass(&mut self, pipe: pipe::Receiver, output: &Output) -> Result<(), Verdict> {
        while let Some(chunk) = next_chunk(&pipe).await? {
            self.total += chunk.len();
            self.end.extend(&chunk);
            self.end.drain(..self.end.len().saturating_sub(STDERR_KEPT_BYTES));
            let live = if self.bounded {
                chunk.len().min(STDERR_KEPT_BYTES - self.sent)
            } else {
                chunk.len()
            };
            if live > 0 {
                output.send(Event::Stderr(chunk.slice(..live))).await;
                self.sent += live;
            }
        }
        Ok(())
    }

    fn finish(&self, output: &Output) {
        let kept = (self.total - self.sent).min(self.end.len());
        let mut text = match self.total - self.sent - kept {
            0 => Vec::new(),
            omitted => format!("\n[{omitted} bytes of stderr left out]\n").into_bytes(),
        };
        text.extend(self.end.range(self.end.len() - kept..));
        output.send_with_end(text);
    }
}

fn cgroup_limit(crew: &Crew, limits: &Limits) -> Option<Limit> {
    let cgroup = crew.cgroup.as_ref()?;
    let memory = limits.memory.filter(|_| cgroup.ran_out_of_memory()).map(Limit::Memory);
    memory.or_else(|| cgroup.ran_out_of_processes().then_some(Limit::Processes(limits.processes)))
}

/// Resolves when the call is found past a limit that the kernel does not stop it for.
async fn watch_usage(crew: &Crew, limits: &Limits, with_children: bool) -> Limit {
    loop {
        sleep(SAMPLE_EVERY).await;
        let passed = if let Some(cgroup) = &crew.cgroup {
            let cpu = limits.cpu.filter(|cpu| u128::from(cgroup.cpu_micros()) > cpu.as_micros());
            cgroup_limit(crew, limits).or(cpu.map(Limit::Cpu))
        } else {
            let living: Vec<_> =
                crew.cells.iter().filter(|cell| cell.is_alive()).map(|cell| cell.pid).collect();
            let usage = usage::sample(&living, with_children);
            let processes = (usage.threads > limits.processes.into())
                .then_some(Limit::Processes(limits.processes));
            processes.or(limits.memory.filter(|&memory| usage.memory > memory).map(Limit::Memory))
        };
        if let Some(limit) = passed {
            return limit;
        }
    }
}
