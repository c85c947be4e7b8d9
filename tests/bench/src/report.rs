//! Figures and tables as Markdown.

use std::fs;

use toolcell_harness::processes::kibibytes;

pub fn hardware() -> String {
    let read = |path| fs::read_to_string(path).unwrap_or_default();
    let processors = read("/proc/cpuinfo");
    let model =
        processors.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    format!(
        "{}, {} cores, {:.0} GiB, Linux {}. Load average at the start: {}.",
        model.map_or(std::env::consts::ARCH, |(_, model)| model),
        std::thread::available_parallelism().map_or(1, usize::from),
        kibibytes(std::process::id(), "../meminfo", "MemTotal").unwrap_or(0) as f64
            / f64::from(1 << 20),
        read("/proc/sys/kernel/osrelease").trim(),
        read("/proc/loadavg").split(' ').next().unwrap_or_default(),
    )
}

pub fn header(titles: &[&str]) {
    println!("| {} |\n|{}", titles.join(" | "), "---|".repeat(titles.len()));
}

pub fn row(cells: impl IntoIterator<Item = String>) {
    println!("| {} |", Vec::from_iter(cells).join(" | "));
}

pub fn time(seconds: f64) -> String {
    format!("{} ms", figure(seconds * 1000.0))
}

/// About three digits.
pub fn figure(value: f64) -> String {
    let decimals = match value {
        ..10.0 => 2,
        ..100.0 => 1,
        _ => 0,
    };
    format!("{value:.decimals$}")
}
