//! The number of tools in a policy, and its size.

use std::fs::File;

use toolcell_harness::{Folder, Mcp, Ran, assert_contains};

use crate::{MEMORY_CAP, capped};

const TOOLS: usize = 1000;
const BYTES: usize = 4 << 20;

/// The tool `tN` prints N.
fn tools(count: usize, description: &str) -> String {
    let tool =
        |n| format!("[tools.t{n}]\ndescription = '{description}'\ncommand = ['echo', '{n}']\n");
    "version = 1\n".to_owned() + &(1..=count).map(tool).collect::<String>()
}

fn padded(policy: String, size: usize) -> String {
    let comment = "#".repeat(size - policy.len());
    policy + &comment
}

fn load_error(folder: &Folder) -> String {
    Ran::of(&mut capped(folder, "sandboxd", &["check", "policy.toml"])).failure()
}

#[test]
fn a_policy_at_both_limits_is_served() {
    let folder = Folder::new();
    let policy = folder.write("policy.toml", padded(tools(TOOLS, &"x".repeat(4000)), BYTES));
    let mut mcp = Mcp::connect(&mut capped(&folder, "toolcell", &["serve", "--policy", &policy]));
    assert_eq!(mcp.tool_names().iter().filter(|name| *name != "read_output").count(), TOOLS);
    assert_eq!(mcp.call("t1000", "{}").output(), "1000\n");
}

#[test]
fn a_policy_with_too_many_tools_does_not_load() {
    let folder = Folder::new();
    for count in [TOOLS + 1, 30 * TOOLS] {
        folder.write("policy.toml", tools(count, "x"));
        assert_contains(&load_error(&folder), "the limit is 1000 tools");
    }
}

#[test]
fn a_policy_that_is_too_large_does_not_load() {
    let folder = Folder::new();
    let path = folder.write("policy.toml", padded(tools(1, "x"), BYTES + 1));
    assert_contains(&load_error(&folder), "4 MiB");
    File::options().write(true).open(path).unwrap().set_len(8 * MEMORY_CAP as u64).unwrap();
    assert_contains(&load_error(&folder), "4 MiB");

    folder.write("policy.toml", tools(1, "x"));
    for name in ["a", "b"] {
        let tool = padded("description = 'x'\ncommand = ['true']\n".into(), BYTES / 2);
        folder.write(&format!("tools.d/{name}.toml"), tool);
    }
    assert_contains(&load_error(&folder), "4 MiB");
}
