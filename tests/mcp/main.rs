//! The front-end: MCP on each transport, real clients, and the `toolcell` command.

mod bad_requests;
mod cli;
mod clients;
mod conformance;
mod daemon_faults;
mod http;
mod http_crowding;
mod http_gate;
mod jq_command;
mod paging;
mod protocol;
mod results;
mod web;

use serde_json::{Value, json};
use toolcell_harness::{eventually, processes};

/// The jq bundle, a tool that streams three lines, and two that do not end by themselves.
const POLICY: &str = r#"
[bundles.jq]

[tools.count]
description = "Counts to three."
command = ["seq", "3"]
stream = true

[tools.wait]
description = "Waits."
command = ["sleep", "600"]
limits = { timeout = "600s" }

[tools.greet_and_wait]
description = "Prints a line, then waits."
command = ["sh", "-c", "echo hello; exec sleep 600"]
exec = ["sleep"]
stream = true
limits = { timeout = "600s" }
"#;

const MODERN: &str = "2026-07-28";

/// Adds what revision 2026-07-28 puts in every request in place of a handshake.
fn modern(mut params: Value) -> Value {
    params["_meta"]["io.modelcontextprotocol/protocolVersion"] = MODERN.into();
    params["_meta"]["io.modelcontextprotocol/clientCapabilities"] = json!({});
    params
}

fn hello(revision: &str) -> Value {
    let client = json!({"name": "test", "version": "1"});
    json!({"protocolVersion": revision, "capabilities": {}, "clientInfo": client})
}

fn jq(filter: &str) -> Value {
    json!({"filter_expr": filter, "compact": true})
}

/// Waits for a process of this name beneath `ancestor`.
fn await_process(ancestor: u32, name: &str) -> u32 {
    let find =
        || processes::descendants(ancestor).into_iter().find(|&pid| processes::name(pid) == name);
    let mut found = None;
    eventually(&format!("{name} runs"), || {
        found = find();
        found.is_some()
    });
    found.unwrap()
}

fn await_death(pid: u32) {
    eventually("the process is gone", || !processes::is_alive(pid));
}

fn peak_mebibytes(pid: u32) -> u64 {
    processes::kibibytes(pid, "status", "VmHWM").unwrap() >> 10
}
