//! Figures and tables as Markdown.

use std::fs;

pub fn hardware() -> String {
    let read = |path| fs::read_to_string(path).unwrap_or_default();
    let field = |path, name| {
        let text = read(path);
        let line = text.lines().find(|line| line.starts_with(name))?;
        Some(line.split_once(':')?.1.trim().to_owned())
    };
    let memory = field("/proc/meminfo", "MemTotal");
    let kibibytes = memory.and_then(|size| size.trim_end_matches(" kB").parse().ok());
    format!(
        "{}, {} cores, {:.0} GiB, Linux {}. Load average at the start: {}.",
        field("/proc/cpuinfo", "model name").unwrap_or(std::env::consts::ARCH.into()),
        std::thread::available_parallelism().map_or(1, usize::from),
        kibibytes.unwrap_or(0.0) / f64::from(1 << 20),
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
