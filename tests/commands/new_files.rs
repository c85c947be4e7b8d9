//! A `new_file` appears whole, only on success, and never in place of another.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::json;
use toolcell_harness::{Folder, Mcp, assert_contains};

use crate::support::{names_in, serve_tool};

fn serve_script(folder: &Folder, script: &str) -> Mcp {
    let keys = format!(
        "command = ['sh', '-c', '{script}', 'sh', '{{{{file}}}}']\nexec = ['ln', 'mkdir']\n\
         params.file = {{ type = 'new_file', required = true }}"
    );
    serve_tool(folder, &keys)
}

#[test]
fn it_is_moved_into_place_alone_and_its_group_can_read_it() {
    let folder = Folder::new();
    folder.mkdir("out/sub");
    let mut mcp = serve_script(&folder, r#"umask 077; echo "${1##*/}" >"$1"; echo >"$1.extra""#);
    mcp.call("t", json!({"file": "sub/a b.txt"})).output();
    let made = folder.path("out/sub/a b.txt");
    assert_eq!(fs::read_to_string(&made).unwrap(), "a b.txt\n");
    assert_ne!(fs::metadata(made).unwrap().permissions().mode() & 0o040, 0);
    assert_eq!([names_in(&folder, "out"), names_in(&folder, "out/sub")], [["sub"], ["a b.txt"]]);
}

#[test]
fn it_never_replaces_a_file_or_follows_a_symlink() {
    let folder = Folder::new();
    let old = folder.write("out/old", "kept");
    symlink(folder.path("target"), folder.path("out/link")).unwrap();
    let mut mcp = serve_script(&folder, r#"echo new >"$1""#);
    assert_contains(&mcp.call("t", json!({"file": "old"})).error(), "exists");
    mcp.call("t", json!({"file": "link"})).error();
    assert_eq!(fs::read_to_string(old).unwrap(), "kept");
    assert!(!folder.root().join("target").exists());
}

#[test]
fn it_must_be_a_visible_name_in_a_writable_root() {
    let folder = Folder::new();
    let mut mcp = serve_script(&folder, r#"echo new >"$1""#);
    for file in ["../a", &folder.path("data/a"), ".hidden", "no/such/folder", "."] {
        mcp.call("t", json!({"file": file})).error();
    }
    assert_eq!(names_in(&folder, "."), ["data", "out", "policy.toml"]);
    assert!(names_in(&folder, "out").is_empty() && names_in(&folder, "data").is_empty());
}

#[test]
fn nothing_is_left_when_the_tool_fails_or_makes_no_regular_file() {
    for script in
        [r#"echo half >"$1"; exit 1"#, "true", r#"ln -s /etc/passwd "$1""#, r#"mkdir "$1""#]
    {
        let folder = Folder::new();
        let mut mcp = serve_script(&folder, script);
        mcp.call("t", json!({"file": "a"})).error();
        assert_eq!(names_in(&folder, "out"), [""; 0], "{script}");
    }
}
