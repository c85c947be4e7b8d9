//! The `text` bundle.

use std::os::unix::fs::symlink;

use serde_json::{Value, json};
use toolcell_harness::{Folder, Mcp, Reply, assert_contains};

fn serve(folder: &Folder) -> Mcp {
    folder.write("data/a.txt", "Alpha one\n-v two\n");
    folder.write("data/sub/b.txt", "alpha three\n");
    for unseen in ["data/.env", "data/key.pem", "data/.cache/c.txt", "data/private/d.txt", "e.txt"]
    {
        folder.write(unseen, "alpha SECRET\n");
    }
    symlink(folder.path("e.txt"), folder.path("data/outside.txt")).unwrap();
    symlink(".env", folder.path("data/alias.txt")).unwrap();
    folder.serve_policy(
        "bundles.text = {}\nroots.data = { path = 'data', exclude = ['*.pem', 'private'] }",
    )
}

fn paths(reply: Reply) -> Vec<String> {
    let listing: Value = serde_json::from_str(reply.output()).unwrap();
    let files = listing["files"].as_array().unwrap().iter();
    files.map(|file| file["path"].as_str().unwrap().into()).collect()
}

#[test]
fn grep_wc_and_head_read_the_files_of_a_glob() {
    let folder = Folder::new();
    let mut mcp = serve(&folder);
    let data = folder.path("data/");
    let mut output = |tool, arguments: Value| mcp.call(tool, arguments).output().replace(&data, "");
    assert_eq!(
        output(
            "grep",
            json!({"pattern": "alpha (one|three|secret)", "files": "**/*", "ignore_case": true})
        ),
        "a.txt:1:Alpha one\nsub/b.txt:1:alpha three\n"
    );
    assert_eq!(output("grep", json!({"pattern": "-v", "files": "a.txt"})), "a.txt:2:-v two\n");
    assert_eq!(
        output("grep", json!({"pattern": ".", "files": "a.txt", "syntax": "fixed-strings"})),
        ""
    );
    assert_eq!(output("head", json!({"files": "a.txt", "lines": 1})), "Alpha one\n");
    assert_contains(&output("wc", json!({"files": "**/*"})), "3  6 29 total");
}

#[test]
fn ls_and_find_list_only_what_the_root_shows() {
    let folder = Folder::new();
    let mut mcp = serve(&folder);
    assert_eq!(paths(mcp.call("ls", "{}")), ["a.txt", "sub/"]);
    assert_eq!(paths(mcp.call("ls", json!({"dir": "sub"}))), ["sub/b.txt"]);
    assert_eq!(paths(mcp.call("find", "{}")), ["a.txt", "sub/", "sub/b.txt"]);
    assert_eq!(paths(mcp.call("find", json!({"name": "*.txt"}))), ["a.txt", "sub/b.txt"]);
    for name in [".*", "*.pem", "../*", "../../*", "private/*"] {
        let reply = mcp.call("find", json!({"dir": "sub", "name": name})).0.to_string();
        assert!(
            ![".env", "key.pem", "d.txt", "e.txt"].iter().any(|it| reply.contains(it)),
            "{reply}"
        );
    }
}

#[test]
fn what_the_root_does_not_show_is_refused_by_name() {
    let folder = Folder::new();
    let mut mcp = serve(&folder);
    for file in [".env", "key.pem", "private/d.txt", "outside.txt", "alias.txt", "../e.txt"] {
        assert!(!mcp.call("head", json!({"files": file})).error().contains("SECRET"));
    }
    for dir in [".cache", "private", ".."] {
        mcp.call("ls", json!({"dir": dir})).error();
    }
}
