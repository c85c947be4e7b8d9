//! The official SDKs and the Inspector.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};
use toolcell_harness::{Folder, Ran, assert_contains, in_repository, outside, program};

use crate::POLICY;
use crate::web::{TOKEN, Web};

/// A copy of `tests/clients` in which Node finds the packages.
pub fn scripts() -> Folder {
    let folder = Folder::new();
    for entry in fs::read_dir(in_repository("tests/clients")).unwrap().map(Result::unwrap) {
        if entry.path().is_file() {
            fs::copy(entry.path(), folder.root().join(entry.file_name())).unwrap();
        }
    }
    let packages = outside("TOOLCELL_TEST_NODE_MODULES");
    std::os::unix::fs::symlink(packages, folder.path("node_modules")).unwrap();
    folder
}

/// Runs a script with the interpreter that the variable names, and no settings of the user's.
pub fn script(folder: &Folder, interpreter: &str, script: &str) -> Command {
    let mut command = Command::new(outside(interpreter));
    command.arg(script).current_dir(folder.root()).env_clear();
    command.envs([
        ("TOOLCELL_TOKEN", TOKEN),
        ("HOME", &folder.path("")),
        ("PATH", "/usr/bin:/bin"),
    ]);
    command
}

/// Calls `check` with each era, transport and target.
fn on_every_transport(folder: &Folder, check: impl Fn(&str, &str, &[&str])) {
    let policy = folder.write_policy(POLICY);
    let web = Web::start(folder, &["--sse", "--policy", &policy]);
    let url = |path| format!("http://127.0.0.1:{}/{path}", web.port);
    for era in ["legacy", "modern"] {
        check(era, "stdio", &[program("toolcell").to_str().unwrap(), "serve", "--policy", &policy]);
        check(era, "http", &[&url("mcp")]);
    }
    check("legacy", "sse", &[&url("sse")]);
}

fn check_sdk(interpreter: &str, client: &str) {
    let folder = scripts();
    on_every_transport(&folder, |era, transport, target| {
        println!("{era} {transport}");
        let ran = Ran::of(script(&folder, interpreter, client).args([era, transport]).args(target));
        assert_eq!(ran.success(), "all answers were right\n");
    });
}

#[test]
#[ignore = "needs the Python SDK"]
fn the_python_sdk_lists_and_calls_on_every_transport() {
    check_sdk("TOOLCELL_TEST_PYTHON", "python_client.py");
}

#[test]
#[ignore = "needs the TypeScript SDK"]
fn the_typescript_sdk_lists_and_calls_on_every_transport() {
    check_sdk("TOOLCELL_TEST_NODE", "typescript_client.ts");
}

#[test]
#[ignore = "needs TypeScript"]
fn the_typescript_scripts_are_well_typed() {
    Ran::of(&mut script(&scripts(), "TOOLCELL_TEST_NODE", "node_modules/.bin/tsc")).success();
}

#[test]
#[ignore = "needs the Inspector"]
fn the_inspector_finds_the_schemas_portable_and_calls_on_every_transport() {
    let folder = scripts();
    let inspect = |era: &str, transport: &str, target: &[&str], flags: &[&str]| {
        let server = match transport {
            "stdio" => json!({"command": target[0], "args": target[1..]}),
            _ => json!({
                "type": transport, "url": target[0], "headers": {"Authorization": format!("Bearer {TOKEN}")},
            }),
        };
        folder.write("servers.json", json!({"mcpServers": {"toolcell": server}}).to_string());
        let mut command = script(&folder, "TOOLCELL_TEST_NODE", "node_modules/.bin/mcp-inspector");
        command.args(["--cli", "--config", "servers.json", "--server", "toolcell"]);
        let ran = Ran::of(command.args(["--protocol-era", era]).args(flags));
        assert!(!ran.stderr.to_lowercase().contains("warning"), "{ran:#?}");
        serde_json::from_str::<Value>(&ran.success()).unwrap()
    };
    let list = ["--strict", "--method", "tools/list"];
    on_every_transport(&folder, |era, transport, target| {
        assert_contains(&inspect(era, transport, target, &list)["tools"].to_string(), "jq_filter");
        let call =
            ["--method", "tools/call", "--tool-name", "jq_filter", "--tool-arg", "filter_expr=6*7"];
        assert_eq!(inspect(era, transport, target, &call)["content"][0]["text"], "42\n");
    });

    let toolcell = program("toolcell");
    let bundles = [toolcell.to_str().unwrap(), "serve", "--root=.", "--use=git", "--use=text"];
    assert_contains(&inspect("legacy", "stdio", &bundles, &list)["tools"].to_string(), "git_log");
}
