//! One call, from its first message to its last.

pub mod confinement;
mod exchange;
pub mod launch;
mod relay;
mod stderr;
mod supervise;
pub mod verdict;

use std::sync::Arc;

use tokio::time::Instant;
use tonic::Status;
use toolcell_policy::{Policy, Tool};
use toolcell_proto::{JQ_VERSION_URI, Start, start};
use uuid::Uuid;

use crate::audit::{self, Event, Subject, Target};
use crate::daemon::Daemon;
use crate::paths::{self, Interest, new_file, resources};
use crate::queue::{self, Slot};
use crate::rpc::{Peer, catalog};
use crate::{Fault, lock, off_thread};
pub use exchange::Exchange;
use exchange::Output;
use launch::{Launch, Wanted};
use verdict::{Limit, Verdict};

/// A record cuts a name here. No tool has a longer one, and no file a longer URI.
const MAX_TOOL_BYTES: usize = 128;
const MAX_URI_BYTES: usize = 16 << 10;

struct Call {
    daemon: Arc<Daemon>,
    policy: Arc<Policy>,
    peer: Peer,
    subject: Subject,
    /// As the record shows them; null until they have been checked.
    arguments: audit::Arguments,
    slot: Option<Arc<Slot>>,
}

/// Why a call never started.
enum Stop {
    /// It is answered with a gRPC status, since there is no such tool for this caller.
    Unknown(Status),
    Verdict(Verdict),
}

/// Identify, queue, decide, record, run, record, answer.
pub async fn serve(daemon: Arc<Daemon>, peer: Peer, start: Start, mut exchange: Exchange) {
    let mut call = Call::new(daemon, peer, &start);
    let outcome = match call.decide(start, &mut exchange).await {
        Ok((launch, started)) => match call.record_start().await {
            Ok(()) => Ok(call.run(launch, started, &mut exchange).await),
            Err(fault) => Ok(Verdict::Fault(format!("the call did not run: {fault}"))),
        },
        Err(stop) => call.refuse(stop).await,
    };
    call.slot = None;
    outcome
        .as_ref()
        .unwrap_or(&Verdict::Refused(String::new()))
        .count(&mut lock(&call.daemon.counts));
    exchange.end(outcome.map(|verdict| verdict.into_end(call.subject.id))).await;
}

impl Call {
    fn new(daemon: Arc<Daemon>, peer: Peer, start: &Start) -> Self {
        let policy = daemon.policy();
        let cut = |name: &str, most| name[..name.floor_char_boundary(most)].to_string();
        let uri_bytes = if policy.admits(&peer.caller) { MAX_URI_BYTES } else { MAX_TOOL_BYTES };
        let target = match &start.target {
            Some(start::Target::Resource(uri)) => Target::Resource(cut(uri, uri_bytes)),
            Some(start::Target::Tool(name)) => Target::Tool(cut(name, MAX_TOOL_BYTES)),
            None => Target::Tool(String::new()),
        };
        let id = Uuid::new_v4().simple().to_string();
        let subject = Subject {
            id,
            uid: peer.caller.uid,
            pid: peer.pid,
            target,
            policy: policy.hash().into(),
        };
        Self { daemon, policy, peer, subject, arguments: audit::Arguments::default(), slot: None }
    }

    /// Everything before the launch. The call's time starts once it has its turn.
    async fn decide(
        &mut self,
        start: Start,
        exchange: &mut Exchange,
    ) -> Result<(Launch, Instant), Stop> {
        self.await_turn(self.find_tool()?.as_ref(), &exchange.output).await?;
        // A reload while it waited may have taken its rights away.
        self.policy = self.daemon.policy();
        self.subject.policy = self.policy.hash().into();
        let tool = self.find_tool()?;
        let started = Instant::now();
        let limits = tool.as_ref().map_or(*self.policy.limits(), |tool| tool.limits);
        let wanted = match tool {
            Some(tool) => {
                exchange.output.admit(catalog::delivery(&tool));
                let text = exchange.arguments(start, limits.timeout).await?;
                let arguments = tool.check(&text)?;
                self.arguments = audit::Arguments::new(arguments.for_audit());
                Wanted::Tool(tool, arguments)
            }
            None => self.find_resource(&exchange.output)?,
        };
        let needs_files = wanted.needs_files();
        let (daemon, policy, caller) =
            (self.daemon.clone(), self.policy.clone(), self.peer.caller.clone());
        let (_holder, interest) = Interest::new();
        let slot = self.slot.clone();
        let prepare = move || {
            // A caller that cancels gets no new turn until this has ended.
            let _held = slot;
            launch::prepare(&daemon, &policy, &caller, wanted, &interest)
        };
        if !needs_files {
            return Ok((prepare()?, started));
        }
        tokio::select! {
            launch = off_thread(prepare) => Ok((launch??, started)),
            limit = verdict::deadline(started, limits.timeout) => Err(Verdict::Limit(limit).into()),
            () = exchange.output.cancelled() => Err(Verdict::Cancelled.into()),
        }
    }

    /// `None` for a resource.
    fn find_tool(&self) -> Result<Option<Arc<Tool>>, Stop> {
        self.peer.admitted_by(&self.policy).map_err(Stop::Unknown)?;
        let Target::Tool(name) = &self.subject.target else { return Ok(None) };
        let unknown = || {
            Stop::Unknown(Status::not_found(format!(
                "there is no tool named {}",
                paths::quoted(name)
            )))
        };
        self.policy.tool(&self.peer.caller, name).cloned().map(Some).ok_or_else(unknown)
    }

    fn find_resource(&self, output: &Output) -> Result<Wanted, Stop> {
        let (Target::Resource(uri) | Target::Tool(uri)) = &self.subject.target;
        let (wanted, mime_type) = match resources::path_of(uri) {
            Some(path) => (Wanted::File(path.clone()), Some(resources::mime_type(&path))),
            None if uri == JQ_VERSION_URI && self.policy.has_jq(&self.peer.caller) => {
                (Wanted::JqVersion, None)
            }
            None => {
                return Err(Stop::Unknown(Status::not_found(format!(
                    "there is no resource {}",
                    paths::quoted(uri)
                ))));
            }
        };
        output.admit(catalog::resource_delivery(self.policy.limits(), mime_type));
        Ok(wanted)
    }

    async fn await_turn(&mut self, tool: Option<&Arc<Tool>>, output: &Output) -> Result<(), Stop> {
        let (slot, turn) = self.daemon.queue.join(self.peer.caller.uid, tool)?;
        output.hold_until_read(slot.0.clone());
        self.slot = Some(Arc::new(slot));
        tokio::select! {
            biased;
            () = output.cancelled() => Err(Verdict::Cancelled.into()),
            turn = turn => turn.map_err(|_| queue::stopping().into()),
        }
    }

    async fn run(&self, mut launch: Launch, started: Instant, exchange: &mut Exchange) -> Verdict {
        let run = supervise::run(&self.daemon.cells, &mut launch, started, exchange).await;
        let mut verdict = run.verdict;
        if !launch.new_files.is_empty() || !launch.temporary.is_empty() {
            // Dropping the launch removes its folders, which may be large.
            let finish = move || match verdict {
                Verdict::Success { exit_code, .. } if run.all_exits_ok => {
                    match new_file::publish(&launch.new_files) {
                        Ok(note) => Verdict::Success { exit_code, note },
                        Err(cause) => Verdict::Failed { exit_code: None, cause },
                    }
                }
                other => {
                    drop(launch);
                    other
                }
            };
            verdict = off_thread(finish).await.unwrap_or_else(Verdict::Fault);
        }
        let end = Event::End {
            outcome: verdict.name(),
            limit: verdict.limit().map(Limit::key),
            exit_code: verdict.exit_code(),
            duration_ms: started.elapsed().as_micros() as f64 / 1000.0,
            peak_memory_bytes: run.peak_memory,
            output_bytes: run.output_bytes,
        };
        let _ = self.record(end).await;
        verdict
    }

    async fn refuse(&self, stop: Stop) -> Result<Verdict, Status> {
        let (reason, outcome) = match stop {
            Stop::Unknown(status) => (status.message().to_string(), Err(status)),
            Stop::Verdict(verdict) => (verdict.to_string(), Ok(verdict)),
        };
        let _ =
            self.record(Event::Refused { reason: &reason, arguments: &self.arguments.shown }).await;
        outcome
    }

    async fn record_start(&self) -> Result<(), Fault> {
        for event in self.arguments.start_events() {
            self.record(event).await?;
        }
        Ok(())
    }

    async fn record(&self, event: Event<'_>) -> Result<(), Fault> {
        let written = self.daemon.audit.write(self.policy.audit_file(), &self.subject, event).await;
        written.inspect_err(|fault| tracing::error!("call {}: {fault}", self.subject.id))
    }
}

impl<T: Into<Verdict>> From<T> for Stop {
    fn from(reason: T) -> Self {
        Self::Verdict(reason.into())
    }
}
