//! Every call is on record, and the record can be trusted.

use std::fs;

use serde_json::{Value, json};
use toolcell_harness::{Daemon, Folder, assert_contains, probe};

use crate::{DATA, add, read, records};

fn keys(record: &Value) -> String {
    record.as_object().unwrap().keys().cloned().collect::<Vec<_>>().join(" ")
}

/// These are the fields of format 1. Stored logs must stay readable, so none may go or change.
#[test]
fn a_call_has_a_start_and_an_end_or_one_refusal() {
    let folder = Folder::new();
    folder.mkdir("data");
    let daemon = Daemon::start(&folder, DATA);
    let mut mcp = folder.serve(&["--socket", &daemon.socket]);
    add(&mut mcp).output();
    read(&mut mcp, &["../outside"]).error();
    mcp.request("tools/call", json!({"name": "absent"}));

    let [start, end, outside, unknown] = &records(&daemon.log())[..] else {
        panic!("{}", daemon.log())
    };
    assert_eq!(keys(start), "audit time id uid pid tool policy event arguments");
    assert_eq!(
        keys(end),
        "audit time id uid pid tool policy event outcome limit exit_code duration_ms peak_memory_bytes output_bytes"
    );
    assert_eq!(keys(outside), "audit time id uid pid tool policy event reason arguments");
    assert_eq!(
        (&start["audit"], &start["event"], &start["tool"]),
        (&json!(1), &json!("start"), &json!("jq_filter"))
    );
    assert_eq!(
        (&start["uid"], &start["pid"]),
        (&json!(nix::unistd::getuid().as_raw()), &json!(mcp.child.id()))
    );
    assert_eq!(start["arguments"]["filter_expr"], "add");
    assert!(!start.to_string().contains("[1,2]"), "input is recorded by size only: {start}");
    assert_contains(
        &folder.run("toolcell", &["status", "--json", "--socket", &daemon.socket]).success(),
        start["policy"].as_str().unwrap(),
    );

    assert_eq!(
        (&end["id"], &end["outcome"], &end["output_bytes"]),
        (&start["id"], &json!("success"), &json!(2))
    );
    assert!(
        end["peak_memory_bytes"].as_u64() > Some(0) && end["duration_ms"].as_f64() > Some(0.0),
        "{end}"
    );
    assert_eq!(
        (&outside["event"], &outside["arguments"]["files"]),
        (&json!("refused"), &json!(["../outside"]))
    );
    assert_ne!(outside["id"], start["id"]);
    assert_eq!((&unknown["event"], &unknown["tool"]), (&json!("refused"), &json!("absent")));
}

#[test]
fn a_callers_text_forges_no_record_and_steers_no_terminal() {
    let folder = Folder::new();
    let daemon = Daemon::start(&folder, "[bundles.jq]");
    let mut mcp = folder.serve(&["--socket", &daemon.socket]);
    let text = "\n{\"audit\":1,\"event\":\"end\"}\r\u{1b}[2J\u{7f}\u{9b}\u{202e}\u{2028}😀";
    mcp.call("jq_filter", json!({"filter_expr": text})).error();
    mcp.call("jq_filter", json!({text: 1})).error();
    mcp.request("tools/call", json!({"name": text}));
    let log = daemon.log();
    assert!(log.bytes().all(|byte| byte == b'\n' || (b' '..=b'~').contains(&byte)), "{log}");
    let records = records(&log);
    assert_eq!(records.len(), 4);
    assert_eq!(
        (&records[0]["arguments"]["filter_expr"], &records[3]["tool"]),
        (&json!(text), &json!(text))
    );
}

#[test]
fn secrets_never_appear() {
    let folder = Folder::new();
    let tool = r#"
        env = { TOKEN = "{{token}}", KEY = "${KEY}" }
        params.token = { type = "string", secret = true, max_length = 20 }"#;
    let policy = probe::tool("probe", tool);
    let daemon = Daemon::start_with(&folder, &policy, |command| {
        _ = command.env("KEY", "hunter2-key").env("TOOLCELL_LOG", "trace")
    });
    let mut mcp = folder.serve(&["--socket", &daemon.socket]);
    assert_contains(
        mcp.call("probe", json!({"words": ["environment"], "token": "hunter2-token"})).output(),
        "hunter2-token",
    );
    mcp.call("probe", json!({"words": ["environment"], "token": "hunter2-and-much-too-long"}))
        .error();
    assert_eq!(records(&daemon.log()).len(), 3);
    assert!(!daemon.log().contains("hunter2"), "{}", daemon.log());
}

#[test]
fn arguments_too_long_for_one_record_follow_it_whole() {
    let folder = Folder::new();
    let daemon = Daemon::start(&folder, "[bundles.jq]");
    let mut mcp = folder.serve(&["--socket", &daemon.socket]);
    let arguments =
        json!({"filter_expr": format!("#{}\n1 + 1", "\u{7f}é".repeat(20_000)), "raw": true});
    assert_eq!(mcp.call("jq_filter", &arguments).output(), "2\n");
    assert!(daemon.log().lines().all(|line| line.len() < 130 << 10));
    let [start, parts @ .., _end] = &records(&daemon.log())[..] else { panic!("too few records") };
    assert_eq!(start["arguments"], json!({"filter_expr": {"bytes": 60_010}, "raw": true}));
    assert!(parts.iter().all(|part| part["event"] == "arguments" && part["id"] == start["id"]));
    let whole: String = parts.iter().map(|part| part["text"].as_str().unwrap()).collect();
    assert_eq!(whole, arguments.to_string());
}

#[test]
fn the_file_can_be_rotated_at_any_moment() {
    let folder = Folder::new();
    let mut mcp = folder.serve_policy("[bundles.jq]\n[audit]\nfile = \"audit.jsonl\"");
    add(&mut mcp).output();
    fs::rename(folder.path("audit.jsonl"), folder.path("audit.jsonl.1")).unwrap();
    add(&mut mcp).output();
    for name in ["audit.jsonl", "audit.jsonl.1"] {
        assert_eq!(records(&fs::read_to_string(folder.path(name)).unwrap()).len(), 2, "{name}");
    }
    assert_eq!(mcp.stderr(), "");
}

#[test]
fn a_call_whose_start_cannot_be_written_does_not_run() {
    let folder = Folder::new();
    let (marker, audit) = (format!("{}/ran", folder.mkdir("out")), folder.path("audit.jsonl"));
    let mut mcp = folder.serve_policy(&format!(
        "[audit]\nfile = \"audit.jsonl\"\n{}",
        probe::tool("probe", "write = [\"out\"]")
    ));
    mcp.tool_names();
    fs::remove_file(&audit).unwrap();
    std::os::unix::fs::symlink("/dev/full", &audit).unwrap();
    let error = mcp.call("probe", probe::arguments(&["create", &marker])).error();
    assert_contains(&error, "did not run");
    assert_contains(&error, "No space left on device");
    assert!(!fs::exists(&marker).unwrap());
    fs::remove_file(&audit).unwrap();
    assert_eq!(probe::confined(&mut mcp, &["create", &marker]), "ok");
}
