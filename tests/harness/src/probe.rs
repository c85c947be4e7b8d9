//! The probe program of `tests/cell/probe.c`, and a tool that runs it.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;
use std::{env, fs};

use serde_json::{Value, json};

use crate::{Mcp, Ran, in_repository, program};

static PROBE: LazyLock<String> =
    LazyLock::new(|| env::var("TOOLCELL_TEST_PROBE").unwrap_or_else(|_| compile()));

/// The probe's path: from `TOOLCELL_TEST_PROBE`, or compiled once beside the programs.
pub fn path() -> &'static str {
    &PROBE
}

fn compile() -> String {
    let source = in_repository("tests/cell/probe.c");
    let mut version = DefaultHasher::new();
    fs::read(&source).expect("the probe's source").hash(&mut version);
    let probe = program(&format!("probe-{:x}", version.finish()));
    if !probe.exists() {
        // Several test programs may get here at once.
        let draft = PathBuf::from(format!("{}.{}", probe.display(), std::process::id()));
        let flags = ["-O1", "-Wall", "-Wextra", "-pthread", "-o"];
        Ran::of(Command::new("cc").args(flags).arg(&draft).arg(source)).success();
        fs::rename(draft, &probe).expect("the probe in place");
    }
    probe.to_str().expect("a UTF-8 path").into()
}

/// The policy of a tool that runs the probe, with these lines added to it.
pub fn tool(name: &str, lines: &str) -> String {
    format!(
        r#"[tools.{name}]
description = "Tries one operation."
command = [{}, "{{{{words}}}}"]
params.words = {{ type = "array", items = "string", required = true }}
{lines}
"#,
        json!(path())
    )
}

pub fn arguments(words: &[&str]) -> Value {
    json!({"words": words})
}

/// What the probe says from inside the cell of the tool `probe`.
#[track_caller]
pub fn confined(mcp: &mut Mcp, words: &[&str]) -> String {
    mcp.call("probe", arguments(words)).output().trim_end().into()
}

/// What it says with no sandbox.
#[track_caller]
pub fn unconfined(words: &[&str]) -> String {
    Ran::of(Command::new(path()).args(words)).success().trim_end().into()
}
