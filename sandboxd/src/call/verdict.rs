//! How a call ended, and the words for it.

use std::fmt;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

use nix::sys::signal::Signal;
use sandboxd_launcher::message::Ending;
use tokio::time::Instant;
use toolcell_policy::{Limits, Refusal};
use toolcell_proto::end::Outcome;
use toolcell_proto::{CallCounts, End};

use crate::Fault;

/// What engines and runtimes print when an allocation fails, in lower case.
const OUT_OF_MEMORY: &[&str] = &[
    "memory allocation",
    "cannot allocate memory",
    "out of memory",
    "memory exhausted",
    "memoryerror",
    "bad_alloc",
];

pub enum Verdict {
    Success { exit_code: Option<i32>, note: String },
    Refused(String),
    Failed { exit_code: Option<i32>, cause: String },
    Limit(Limit),
    Cancelled,
    Fault(Fault),
}

#[derive(Clone, Copy)]
pub enum Limit {
    Timeout(Duration),
    Cpu(Duration),
    Memory(u64),
    Output(u64),
    FileSize(u64),
    Processes(u32),
}

pub async fn deadline(started: Instant, timeout: Option<Duration>) -> Limit {
    let Some((timeout, end)) =
        timeout.and_then(|timeout| Some((timeout, started.checked_add(timeout)?)))
    else {
        return std::future::pending().await;
    };
    tokio::time::sleep_until(end).await;
    Limit::Timeout(timeout)
}

/// Judges a step that ended badly. A tool can fake any exit code and text, so only a signal proves
/// a limit; its last words can still suggest one.
pub fn of_failed_step(name: &str, ending: Ending, limits: &Limits, stderr_end: &[u8]) -> Verdict {
    let status = ExitStatus::from_raw(ending.wait_status);
    let last_words = String::from_utf8_lossy(stderr_end).to_lowercase();
    let memory =
        limits.memory.filter(|_| OUT_OF_MEMORY.iter().any(|words| last_words.contains(words)));
    let signal = status.signal().and_then(|number| Signal::try_from(number).ok());
    let limit = match signal {
        Some(Signal::SIGXCPU) => limits.cpu.map(Limit::Cpu),
        Some(Signal::SIGKILL) => limits
            .cpu
            .filter(|cpu| u128::from(ending.cpu_micros) >= cpu.as_micros())
            .map(Limit::Cpu),
        Some(Signal::SIGXFSZ) => limits.file_size.map(Limit::FileSize),
        Some(_) => memory.map(Limit::Memory),
        None => None,
    };
    if let Some(limit) = limit {
        return Verdict::Limit(limit);
    }
    let mut cause = match (status.code(), signal) {
        (Some(code), _) => format!("{name} exited with code {code}"),
        (None, Some(Signal::SIGBUS)) => format!(
            "{name} was killed by SIGBUS: a file was probably cut short while it was being read"
        ),
        (None, Some(signal)) => format!("{name} was killed by {signal}"),
        (None, None) => format!("{name} was killed ({status})"),
    };
    let file_size = limits.file_size.filter(|_| last_words.contains("file too large"));
    if let Some(limit) = memory.map(Limit::Memory).or(file_size.map(Limit::FileSize)) {
        cause += &format!(". It may have met {limit}");
    }
    Verdict::Failed { exit_code: status.code(), cause }
}

impl Verdict {
    /// As the audit record has it.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Success { .. } => "success",
            Self::Refused(_) => "refused",
            Self::Failed { .. } => "failed",
            Self::Limit(_) => "limit",
            Self::Cancelled => "cancelled",
            Self::Fault(_) => "fault",
        }
    }

    pub fn exit_code(&self) -> Option<i32> {
        match self {
            Self::Success { exit_code, .. } | Self::Failed { exit_code, .. } => *exit_code,
            _ => None,
        }
    }

    pub fn limit(&self) -> Option<Limit> {
        if let Self::Limit(limit) = self { Some(*limit) } else { None }
    }

    pub fn count(&self, counts: &mut CallCounts) {
        *match self {
            Self::Success { .. } => &mut counts.succeeded,
            Self::Refused(_) => &mut counts.refused,
            Self::Failed { .. } => &mut counts.failed,
            Self::Limit(_) => &mut counts.limited,
            Self::Cancelled => &mut counts.cancelled,
            Self::Fault(_) => &mut counts.faults,
        } += 1;
    }

    pub fn into_end(self, call_id: String) -> End {
        let outcome = match self {
            Self::Success { .. } => Outcome::Success,
            Self::Refused(_) => Outcome::Refused,
            Self::Failed { .. } => Outcome::Failed,
            Self::Limit(_) => Outcome::Limit,
            Self::Cancelled | Self::Fault(_) => Outcome::Fault,
        };
        End {
            outcome: outcome.into(),
            message: self.to_string(),
            exit_code: self.exit_code(),
            call_id,
        }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Success { note: text, .. }
            | Self::Refused(text)
            | Self::Failed { cause: text, .. }
            | Self::Fault(text) => formatter.write_str(text),
            Self::Limit(limit) => {
                let key = limit.key();
                write!(
                    formatter,
                    "stopped by {limit}. Ask for less, or have the operator raise `{key}` under `limits` in the policy"
                )
            }
            Self::Cancelled => formatter.write_str("the caller cancelled the call"),
        }
    }
}

impl From<Refusal> for Verdict {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal.to_string())
    }
}

impl From<Fault> for Verdict {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

impl Limit {
    /// Its key in the policy.
    pub fn key(self) -> &'static str {
        match self {
            Self::Timeout(_) => "timeout",
            Self::Cpu(_) => "cpu",
            Self::Memory(_) => "memory",
            Self::Output(_) => "output",
            Self::FileSize(_) => "file_size",
            Self::Processes(_) => "processes",
        }
    }

    /// Its value, as a policy writes it.
    pub fn value(self) -> String {
        match self {
            Self::Timeout(time) | Self::Cpu(time) => format!("{time:?}"),
            Self::Memory(bytes) | Self::Output(bytes) | Self::FileSize(bytes) => size(bytes),
            Self::Processes(count) => count.to_string(),
        }
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let name = match self {
            Self::Timeout(_) => "time",
            Self::Cpu(_) => "CPU time",
            Self::FileSize(_) => "file size",
            other => other.key(),
        };
        write!(formatter, "the {name} limit of {}", self.value())
    }
}

pub fn size(bytes: u64) -> String {
    let exact = [(30, "GiB"), (20, "MiB"), (10, "KiB")]
        .into_iter()
        .find(|(shift, _)| bytes != 0 && bytes.trailing_zeros() >= *shift);
    exact.map_or_else(
        || format!("{bytes} bytes"),
        |(shift, unit)| format!("{}{unit}", bytes >> shift),
    )
}
