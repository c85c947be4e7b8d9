//! What a call may use, and how large a call or a policy may be.

use std::fmt;
use std::time::Duration;

/// One filter, one argument or one environment value.
pub const MAX_ARGUMENT_BYTES: usize = 64 << 10;
/// Files in one call, and elements in one array.
pub const MAX_FILES: usize = 50_000;
pub const MAX_TOOLS: usize = 1_000;
/// The policy file and `tools.d` together.
pub const MAX_POLICY_BYTES: usize = 4 << 20;

/// Sizes are in bytes. Only [`Policy::shell`](crate::Policy::shell) leaves a limit out.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limits {
    pub timeout: Option<Duration>,
    pub cpu: Option<Duration>,
    pub memory: Option<u64>,
    /// Past this the tool is stopped.
    pub output: Option<u64>,
    /// Past this a text reply is cut and paged.
    pub reply: u64,
    pub file_size: Option<u64>,
    /// Threads count.
    pub processes: u32,
}

/// How often one caller may call one tool. Displays as a policy writes it: `30/min`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rate {
    /// At least 1.
    pub calls: u32,
    pub per: Duration,
}

impl fmt::Display for Rate {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self.per.as_secs_f64() {
            1.0 => write!(formatter, "{}/s", self.calls),
            60.0 => write!(formatter, "{}/min", self.calls),
            3600.0 => write!(formatter, "{}/hour", self.calls),
            _ => write!(formatter, "{}/{}", self.calls, humantime::format_duration(self.per)),
        }
    }
}
