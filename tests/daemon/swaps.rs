//! A file that is swapped exactly between its check and its grant.
//!
//! The daemon hashes a pinned program between the two, and a lease on the program holds it there.

use std::os::unix::fs::symlink;
use std::process::{Command, Stdio};

use serde_json::json;
use toolcell_harness::{Folder, Ran, assert_contains, eventually, probe, processes};

/// The error of a call on `data/file`, which changes places with `other` after it was checked.
fn error_after_swap(folder: &Folder, other: &str) -> String {
    let (file, program) = (folder.write("data/file", "1"), folder.path("program"));
    Ran::of(Command::new("cp").args([probe::path(), &program])).success();
    let hash = &Ran::of(Command::new("sha256sum").arg(&program)).success()[..64];
    let mut mcp = folder.serve_policy(&format!(
        "[roots.data]\npath = 'data'\n[tools.open]\ndescription = 'Opens a file.'\n\
         command = [{program:?}, 'read', '{{{{path}}}}']\nsha256 = '{hash}'\n\
         params.path = {{ type = 'file', required = true }}"
    ));
    assert_eq!(mcp.call("open", json!({"path": "file"})).output(), "ok\n");
    let mut swapper = Command::new(probe::path())
        .args(["swap-when-opened", &program, &file, other])
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    eventually("the lease is held", || processes::name(swapper.id()) == "holding");
    let reply = mcp.call("open", json!({"path": "file"}));
    swapper.wait().unwrap();
    reply.error()
}

#[test]
fn a_file_that_became_a_symlink_is_not_granted() {
    let folder = Folder::new();
    symlink(folder.write("secret", "2"), folder.path("link")).unwrap();
    assert_contains(&error_after_swap(&folder, &folder.path("link")), "as it was when checked");
}

#[test]
fn a_file_that_became_a_folder_is_not_granted() {
    let folder = Folder::new();
    assert_contains(&error_after_swap(&folder, &folder.mkdir("folder")), "changed while the call");
}
