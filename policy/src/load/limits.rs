//! `limits` tables. Each overrides the one further out: defaults, policy, bundle, tool.

use std::time::Duration;

use bytesize::ByteSize;

use super::Loader;
use super::format::LimitsText;
use super::spanned::At;
use crate::{Limits, Rate};

/// Longer than any call, and short enough that no sum or product of it overflows.
const LONGEST: Duration = Duration::from_secs(366 * 24 * 3600);

#[derive(Clone, Copy)]
pub(super) struct LimitSet {
    /// `cpu` is `None` until it is set, since its default follows the final timeout.
    limits: Limits,
    pub concurrency: Option<u32>,
    pub rate: Option<Rate>,
}

impl LimitSet {
    pub const DEFAULT: Self = Self {
        limits: Limits {
            timeout: Some(Duration::from_secs(10)),
            cpu: None,
            memory: Some(2 << 30),
            output: Some(16 << 20),
            reply: 20 << 10,
            file_size: Some(1 << 30),
            processes: 128,
        },
        concurrency: None,
        rate: None,
    };

    pub fn finish(self, cores: u32) -> Limits {
        let cpu = self.limits.cpu.or(self.limits.timeout.map(|timeout| timeout * cores.max(1)));
        Limits { cpu, ..self.limits }
    }
}

impl Loader<'_> {
    pub(super) fn limits(&mut self, text: &Option<At<LimitsText>>, outer: LimitSet) -> LimitSet {
        let Some(text) = text else { return outer };
        let time_fix = "write a time above zero and up to a year, such as \"10s\" or \"2min\"";
        let size_fix = "write a size above zero, such as \"20KiB\", \"16MiB\" or \"2GiB\"";
        let count_fix = "write a number above zero";
        let count = |count: &u32| Some(*count).filter(|count| *count > 0);
        let (time, size) = (|it: &String| duration(it), |it: &String| bytes(it));
        let LimitSet { limits, concurrency, rate: outer_rate } = outer;
        LimitSet {
            limits: Limits {
                timeout: self.limit(&text.timeout, time, time_fix).or(limits.timeout),
                cpu: self.limit(&text.cpu, time, time_fix).or(limits.cpu),
                memory: self.limit(&text.memory, size, size_fix).or(limits.memory),
                output: self.limit(&text.output, size, size_fix).or(limits.output),
                reply: self.limit(&text.reply, size, size_fix).unwrap_or(limits.reply),
                file_size: self.limit(&text.file_size, size, size_fix).or(limits.file_size),
                processes: self
                    .limit(&text.processes, count, count_fix)
                    .unwrap_or(limits.processes),
            },
            concurrency: self.limit(&text.concurrency, count, count_fix).or(concurrency),
            rate: self
                .limit(
                    &text.rate,
                    |it| rate(it),
                    "write calls per time, such as \"30/min\" or \"5/10s\"",
                )
                .or(outer_rate),
        }
    }

    fn limit<T, U>(
        &mut self,
        text: &Option<At<T>>,
        parse: impl Fn(&T) -> Option<U>,
        fix: &str,
    ) -> Option<U> {
        let text = text.as_ref()?;
        parse(text).or_else(|| self.fail(text.span(), "this is not a valid limit", fix))
    }
}

fn duration(text: &str) -> Option<Duration> {
    humantime::parse_duration(text).ok().filter(|time| !time.is_zero() && *time <= LONGEST)
}

fn bytes(text: &str) -> Option<u64> {
    text.parse::<ByteSize>().ok().map(|size| size.0).filter(|size| (1..1 << 60).contains(size))
}

fn rate(text: &str) -> Option<Rate> {
    let (calls, per) = text.split_once('/')?;
    let one = if per.trim().starts_with(char::is_alphabetic) { "1" } else { "" };
    let per = duration(&format!("{one}{}", per.trim()))?;
    Some(Rate { calls: calls.trim().parse().ok().filter(|calls| *calls > 0)?, per })
}
