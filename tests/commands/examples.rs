//! The example policies that need no network.

use std::fs;

use serde_json::{Value, json};
use toolcell_harness::{Folder, Mcp, Reply, assert_contains};

use crate::support::*;

fn serve(name: &str) -> (Mcp, Folder) {
    let folder = example(name);
    (serve_example(&folder, &[]), folder)
}

/// Each tool as `name(parameter, ...)`.
fn signatures(mcp: &mut Mcp) -> Vec<String> {
    let listing = mcp.result("tools/list", json!({}));
    let signature = |tool: &Value| {
        let names = tool["inputSchema"]["properties"].as_object().unwrap().keys();
        format!(
            "{}({})",
            tool["name"].as_str().unwrap(),
            names.cloned().collect::<Vec<_>>().join(", ")
        )
    };
    listing["tools"].as_array().unwrap().iter().map(signature).collect()
}

fn parsed(reply: Reply) -> Value {
    serde_json::from_str(reply.output()).unwrap()
}

#[test]
fn tutorial() {
    let (mut mcp, _folder) = serve("tutorial");
    let expected =
        ["jq_keys(json_input)", "jq_filter(filter_expr, json_input, raw, compact, sort_keys)"];
    assert_eq!(signatures(&mut mcp), expected);
    let input = r#"{"name":"Ada","langs":["ada","python"],"active":true}"#;
    let keys = mcp.call("jq_keys", json!({"json_input": input}));
    assert_eq!(keys.output(), "[\"active\",\"langs\",\"name\"]\n");
    let mut filter =
        |it| mcp.call("jq_filter", json!({"filter_expr": it, "json_input": input, "raw": true}));
    assert_eq!(filter(".name").output(), "Ada\n");
    assert_eq!(filter(r#""x" * 250000"#).output().len(), 250_001);
    assert_contains(&filter(r#""x" * 270000"#).error(), "output");
}

#[test]
fn jq_query() {
    let (mut mcp, _folder) = serve("jq-query");
    assert_eq!(signatures(&mut mcp)[0], "jq_query(filter, input_json, file_path, raw_output)");
    let mut call = |arguments: Value| mcp.call("jq_query", arguments);
    let from_file = json!({"filter": ".warehouse", "file_path": "stock.json", "raw_output": true});
    assert_eq!(call(from_file).output(), "north\n");
    assert_eq!(call(json!({"filter": ".a", "input_json": {"a": 1}})).output(), "1\n");
    for arguments in [
        json!({"filter": "."}),
        json!({"filter": ".", "input_json": "1", "file_path": "stock.json"}),
    ] {
        assert_contains(&call(arguments).error(), "exactly one of `input_json`, `file_path`");
    }
}

#[test]
fn run_jq() {
    let (mut mcp, _folder) = serve("run-jq");
    assert_eq!(parsed(mcp.call("list_data_files", "{}"))["files"][1]["path"], "2026-02.json");
    let mut run =
        |it| parsed(mcp.call("run_jq", json!({"jq_filter": it, "file_patterns": ["*.json"]})));
    assert_eq!(run("[inputs.sales[].amount] | add"), 50);
    assert_eq!(run(".month"), json!(["2026-01", "2026-02"]));
}

#[test]
#[ignore = "needs find"]
fn find_count() {
    let (mut mcp, folder) = serve("find-count");
    folder.write("data/.hidden/a.txt", "");
    folder.write("data/two\nlines.csv", "");
    assert_eq!(mcp.call("count_files", "{}").output(), "4\n");
    assert_eq!(mcp.call("count_files", json!({"name": "*.txt"})).output(), "2\n");
    assert_eq!(mcp.call("count_files", json!({"dir": "notes"})).output(), "1\n");
}

#[test]
#[ignore = "needs ffmpeg"]
fn ffmpeg() {
    let (mut mcp, folder) = serve("ffmpeg");
    mcp.call("convert", json!({"input": "tone.wav", "output": "tone.flac", "seconds": 0.1}))
        .output();
    assert!(fs::read(folder.path("out/tone.flac")).unwrap().starts_with(b"fLaC"));

    let picture = &mcp.call("waveform", json!({"input": "tone.wav"})).0["content"][0];
    assert_eq!(picture["mimeType"], "image/png");
    assert!(picture["data"].as_str().unwrap().starts_with("iVBORw0KGgo"));

    folder.write("media/list.txt", "ffconcat version 1.0\nfile tone.wav\n");
    let error = mcp.call("convert", json!({"input": "list.txt", "output": "list.flac"})).error();
    assert_contains(&error, "Permission denied");
}

#[test]
#[ignore = "needs sqlite3"]
fn sqlite() {
    let (mut mcp, folder) = serve("sqlite");
    let before = fs::read(folder.path("data/shop.db")).unwrap();
    let mut sql = |query| mcp.call("sql", json!({"database": "shop.db", "query": query}));
    assert_eq!(parsed(sql("select name from items where count = 0")), json!([{"name": "hinge"}]));
    for query in ["delete from items", "vacuum into 'copy.db'", ".shell echo"] {
        sql(query).error();
    }
    assert_eq!(fs::read(folder.path("data/shop.db")).unwrap(), before);
}

#[test]
#[ignore = "needs Node"]
fn npm() {
    let folder = example("npm");
    let mut mcp = serve_example(&folder, &[("NODE_PREFIX", &node_prefix())]);
    assert_eq!(mcp.call("app_test", "{}").output(), "app: 1 test passed\n");
    let mut run =
        || mcp.call("npm_run", json!({"project": "greeter"})).0["structuredContent"].take();
    assert_eq!(run()["stdout"], "hello from greeter\n");

    folder.write("projects/greeter/greet.js", "require('fs').readFileSync('../../app/test.js')");
    assert_contains(run()["stderr"].as_str().unwrap(), "EACCES");
}

#[test]
#[ignore = "needs git"]
fn git_commit() {
    let (mut mcp, folder) = serve("git-commit");
    let repo = repository(&folder, "repos/r");
    folder.write_script("repos/r/.git/hooks/pre-commit", "#!/bin/sh\nexit 1\n");
    folder.write("repos/r/notes.txt", "changed\n");
    mcp.call("git_commit", json!({"repo": "r", "message": "--amend $(x)\n\nBody."})).output();
    assert_eq!(git(&repo, &["log", "-1", "--format=%an: %B"]), "agent: --amend $(x)\n\nBody.\n\n");
    assert_eq!(git(&repo, &["rev-list", "--count", "HEAD"]), "3\n");
    assert_eq!(git(&repo, &["status", "--short"]), "");
    git(&repo, &["fsck", "--strict"]);
}
