//! Each input limit, at its value and far past it, with our processes under a cap on memory and on
//! CPU time. After each refusal the next call must work.

mod arguments;
mod policies;
mod requests;

use std::process::{Command, Stdio};

use serde_json::json;
use toolcell_harness::{Folder, Mcp, program};

/// For each of the front-end, the daemon and the launcher.
const MEMORY_CAP: usize = 128 << 20;
const CPU_CAP_SECONDS: u32 = 30;

const POLICY: &str = "[bundles.jq]\n[limits]\ntimeout = '600s'\n";

/// One of our programs, under the caps. They are soft limits, which the processes that it starts
/// inherit, and which a cell replaces with the policy's.
fn capped(folder: &Folder, name: &str, arguments: &[&str]) -> Command {
    let kibibytes = MEMORY_CAP >> 10;
    let script =
        format!("ulimit -S -d {kibibytes} && ulimit -S -t {CPU_CAP_SECONDS} && exec \"$@\"");
    let mut command = Command::new("sh");
    command.args(["-c", &script, "sh"]).arg(program(name)).args(arguments);
    command.current_dir(folder.root()).stdin(Stdio::null());
    command
}

/// A front-end and its private daemon, under the caps. `more` follows `POLICY`.
fn serve(folder: &Folder, more: &str) -> Mcp {
    let policy = folder.write_policy(&format!("{POLICY}{more}"));
    Mcp::connect(&mut capped(folder, "toolcell", &["serve", "--policy", &policy]))
}

#[track_caller]
fn assert_serves(mcp: &mut Mcp) {
    assert_eq!(mcp.call("jq_filter", json!({"filter_expr": "1 + 2"})).output(), "3\n");
}
