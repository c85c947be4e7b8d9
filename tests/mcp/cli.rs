//! `toolcell call`, `tools`, `status`, `config` and `generate`.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use toolcell_harness::{Daemon, Folder, Mcp, Ran, assert_contains, eventually, program};

use crate::{POLICY, await_death, await_descendant};

fn call(folder: &Folder, arguments: &[&str]) -> Ran {
    Ran::of(folder.command("toolcell", &["call", "--root", ".", "jq_filter"]).args(arguments))
}

#[test]
fn call_prints_the_whole_output_and_nothing_else() {
    let ran = call(&Folder::new(), &["filter_expr=range(20000) | select(. == .)"]);
    assert_eq!(ran.stderr, "");
    assert_eq!(ran.success().lines().count(), 20_000);
}

#[test]
fn call_sends_values_as_text_and_a_repeated_name_as_an_array() {
    let folder = Folder::new();
    folder.write("a.json", "1");
    folder.write("b.json", "2");
    let arguments = ["filter_expr=[inputs]", "files=b.json", "files=a.json", "compact=true"];
    assert_eq!(call(&folder, &arguments).success(), "[2,1]\n");
}

#[test]
fn call_takes_json_arguments_unchanged_from_a_flag_or_stdin() {
    let folder = Folder::new();
    let json = r#"{"json_input": {"b": 12345678901234567891, "a": 1}, "compact": true}"#;
    let expected = "{\"b\":12345678901234567891,\"a\":1}\n";
    assert_eq!(call(&folder, &["filter_expr=.", "--json", json]).success(), expected);

    let mut command =
        folder.command("toolcell", &["call", "--root=.", "jq_filter", "filter_expr=."]);
    let saved_with_bom = folder.write("arguments", format!("\u{feff}{json}"));
    command.args(["--json", "-"]).stdin(File::open(saved_with_bom).unwrap());
    assert_eq!(Ran::of(&mut command).success(), expected);
}

#[test]
fn call_fails_with_the_cause() {
    let folder = Folder::new();
    let failed = call(&folder, &["filter_expr=1, error(\"boom\")"]);
    assert_eq!((failed.code, failed.stdout.as_str()), (Some(1), "1\n"));
    assert_contains(&failed.stderr, "boom");
    for (arguments, cause) in [
        (&["filter_expr"][..], "NAME=VALUE"),
        (&["filter_expr=.", "compact=maybe"], "compact"),
        (&["--json", "[1]"], "JSON object"),
        (&["raw=true", "--json", r#"{"raw":false}"#], "both"),
    ] {
        assert_contains(&call(&folder, arguments).failure(), cause);
    }
    assert_contains(&folder.run("toolcell", &["call", "--root=.", "nope"]).failure(), "nope");
}

#[test]
fn call_shows_output_while_the_tool_runs() {
    let folder = Folder::new();
    let policy = folder.write_policy(POLICY);
    let mut command = folder.command("toolcell", &["call", "greet_and_wait", "--policy", &policy]);
    let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
    let first = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap();
    assert_eq!(first.unwrap(), "hello");
    let tool = await_descendant(child.id(), "sleep");
    child.kill().unwrap();
    child.wait().unwrap();
    await_death(tool);
}

#[test]
fn call_lets_the_tool_finish_while_its_output_waits_for_a_slow_reader() {
    let folder = Folder::new();
    let daemon = Daemon::start(
        &folder,
        "[tools.big]\ndescription = 'Prints.'\ncommand = ['printf', '%08000000d']",
    );
    let mut command = folder.command("toolcell", &["call", "big", "--socket", &daemon.socket]);
    let child = command.stdout(Stdio::piped()).spawn().unwrap();
    eventually("the call has ended", || daemon.log().contains(r#""end""#));
    let ended = child.wait_with_output().unwrap();
    assert_eq!((ended.status.code(), ended.stdout.len()), (Some(0), 8_000_000));
}

#[test]
fn tools_lists_names_parameters_and_descriptions() {
    let folder = Folder::new();
    let policy = folder.write_policy(
        "[tools.say]\ndescription = 'Says it.'\ncommand = ['echo', '{{text}}', '{{times}}']\n\
         params.text = { type = 'string', required = true }\nparams.times = { type = 'integer' }",
    );
    let listing = folder.run("toolcell", &["tools", "--policy", &policy]).success();
    assert_eq!(listing, "say(text: string, times?: integer)\n    Says it.\n");
}

#[test]
fn status_shows_the_daemon_and_its_counts() {
    let folder = Folder::new();
    let daemon = Daemon::start(&folder, POLICY);
    let run =
        |words: &[&str]| folder.run("toolcell", &[words, &["--socket", &daemon.socket]].concat());
    run(&["call", "count"]).success();
    let status: Value = serde_json::from_str(&run(&["status", "--json"]).success()).unwrap();
    assert_eq!(
        (&status["pid"], &status["calls"]["succeeded"]),
        (&json!(daemon.child.id()), &json!(1))
    );
    let text = run(&["status"]).success();
    assert_contains(&text, status["policy_hash"].as_str().unwrap());
    assert_contains(&text, &format!("ABI {}", status["landlock_abi"]));
}

#[test]
fn a_socket_that_is_down_is_an_error_and_excludes_a_private_daemon() {
    let folder = Folder::new();
    let refusal = folder.run("toolcell", &["tools", "--socket", "none.sock"]).failure();
    assert_contains(&refusal, "cannot reach sandboxd at none.sock");
    let both = folder.run("toolcell", &["tools", "--socket", "none.sock", "--root", "."]);
    assert_contains(&both.failure(), "cannot be used with");
}

#[test]
fn config_prints_a_server_that_works_from_any_folder_for_each_client() {
    let folder = Folder::new();
    folder.write("my \"data\"/a.json", "42");
    let config =
        |client| folder.run("toolcell", &["config", client, "--root", "my \"data\""]).success();
    let command = json!(program("toolcell").canonicalize().unwrap());
    let args = json!(["serve", "--root", folder.path("my \"data\"")]);
    let parsed = |client| serde_json::from_str::<Value>(&config(client)).unwrap();

    for client in ["claude-code", "claude-desktop", "cursor", "gemini"] {
        assert_eq!(
            parsed(client),
            json!({"mcpServers": {"toolcell": {"command": command, "args": args}}})
        );
    }
    let vscode = json!({"type": "stdio", "command": command, "args": args});
    assert_eq!(parsed("vscode"), json!({"servers": {"toolcell": vscode}}));
    assert_eq!(
        config("codex"),
        format!("[mcp_servers.toolcell]\ncommand = {command}\nargs = {args}\n")
    );

    let words = args.as_array().unwrap().iter().map(|word| word.as_str().unwrap());
    let mut server = Command::new(command.as_str().unwrap());
    let mut mcp = Mcp::connect(server.args(words).current_dir("/").env_clear());
    assert_eq!(
        mcp.call("jq_filter", json!({"filter_expr": ".", "files": ["a.json"]})).output(),
        "42\n"
    );
}

#[test]
fn generate_writes_man_pages_and_completions() {
    let folder = Folder::new();
    folder.run("toolcell", &["generate", "out"]).success();
    for file in [
        "man/toolcell-serve.1",
        "completions/toolcell.bash",
        "completions/_toolcell",
        "completions/toolcell.fish",
    ] {
        assert_contains(&fs::read_to_string(folder.path(&format!("out/{file}"))).unwrap(), "proxy");
    }
    assert_contains(&fs::read_to_string(folder.path("out/man/toolcell.1")).unwrap(), "serve");
}
