//! The daemon as callers and operators meet it.

mod audit;
mod callers;
mod fairness;
mod faults;
mod grpc;
mod listings;
mod operator;
mod paths;
mod reload;
mod swaps;

use serde_json::{Value, json};
use toolcell_harness::{Mcp, Reply};

/// The jq bundle on `data/`, which leaves out keys.
const DATA: &str =
    "[bundles.jq]\n[roots.data]\npath = \"data\"\nexclude = [\"**/*.pem\", \"private\"]\n";

/// Every document of these files, as one compact array.
fn read(mcp: &mut Mcp, files: &[&str]) -> Reply {
    mcp.call(
        "jq_filter",
        json!({"filter_expr": ".", "files": files, "slurp": true, "compact": true}),
    )
}

fn add(mcp: &mut Mcp) -> Reply {
    mcp.call("jq_filter", json!({"filter_expr": "add", "json_input": "[1,2]"}))
}

/// The audit records among the lines of a log.
fn records(log: &str) -> Vec<Value> {
    let lines = log.lines().filter(|line| line.starts_with('{'));
    lines.map(|line| serde_json::from_str(line).expect("a whole record")).collect()
}
