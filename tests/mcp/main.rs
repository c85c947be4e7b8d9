//! The front-end: MCP on each transport, real clients, and the `toolcell` command.

mod bad_requests;
mod batches;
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
mod unread;

use serde_json::{Value, json};
use toolcell_harness::processes::{self, await_descendant};
use toolcell_harness::{Folder, MODERN, eventually, hello, modern, web};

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

fn jq(filter: &str) -> Value {
    json!({"filter_expr": filter, "compact": true})
}

/// A server, and the URI of a file that alone fills its bound on unread replies.
fn serve_a_huge_file(folder: &Folder) -> (web::Web, String) {
    let path = folder.write("data/big.txt", "x".repeat(48_000_000));
    let policy = "[bundles.jq]\n[roots.data]\npath = 'data'\n[limits]\noutput = '64MiB'\n\
        timeout = '600s'";
    (web::Web::start(folder, &["--policy", &folder.write_policy(policy)]), format!("file://{path}"))
}

fn await_death(pid: u32) {
    eventually("the process is gone", || !processes::is_alive(pid));
}

fn peak_mebibytes(pid: u32) -> u64 {
    processes::kibibytes(pid, "status", "VmHWM").unwrap() >> 10
}
