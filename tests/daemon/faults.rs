//! Trouble on the host gives a clear error, and the next call works. The test guests add a full disk
//! under `tmp`, which needs a mount of its own.

use std::fs;
use std::io::Read;
use std::process::Command;

use serde_json::json;
use toolcell_harness::{Daemon, Folder, Mcp, Ran, assert_contains, probe, processes, program};

use crate::{DATA, add, read, records};

/// Sets a soft limit of a process that the test started.
fn limit(pid: u32, resource: &str, soft: impl std::fmt::Display) {
    Ran::of(
        Command::new("prlimit").args([format!("--pid={pid}"), format!("--{resource}={soft}:")]),
    )
    .success();
}

#[test]
fn running_out_of_descriptors_at_any_point_of_a_call() {
    let folder = Folder::new();
    folder.write("data/a.json", "1");
    let daemon = Daemon::start(&folder, DATA);
    let mut mcp = folder.serve(&["--socket", &daemon.socket]);
    add(&mut mcp).output();
    let mut failures = 0;
    for descriptors in 4..60 {
        limit(daemon.child.id(), "nofile", descriptors);
        let reply = read(&mut mcp, &["*.json"]);
        if reply.is_error() {
            assert_contains(&reply.error(), "Too many open files");
            failures += 1;
        } else {
            assert_eq!(reply.output(), "[1]\n");
        }
    }
    assert!((5..56).contains(&failures), "{failures} calls failed");
    assert_eq!(read(&mut mcp, &["*.json"]).output(), "[1]\n");
}

#[test]
fn an_audit_file_that_fills_up_keeps_only_whole_records() {
    let folder = Folder::new();
    let daemon = Daemon::start(&folder, "[bundles.jq]\n[audit]\nfile = \"audit.jsonl\"");
    let mut mcp = folder.serve(&["--socket", &daemon.socket]);
    add(&mut mcp).output();
    limit(daemon.child.id(), "fsize", fs::metadata(folder.path("audit.jsonl")).unwrap().len() + 20);
    assert_contains(&add(&mut mcp).error(), "cannot write the audit record");
    limit(daemon.child.id(), "fsize", "unlimited");
    assert_eq!(add(&mut mcp).output(), "3\n");
    assert_eq!(records(&fs::read_to_string(folder.path("audit.jsonl")).unwrap()).len(), 4);
}

#[test]
fn a_client_that_stops_reading_stderr_is_told_so() {
    let folder = Folder::new();
    let fifo = folder.path("stderr");
    nix::unistd::mkfifo(&*fifo, nix::sys::stat::Mode::S_IRWXU).unwrap();
    let mut stderr = fs::File::options().read(true).write(true).open(&fifo).unwrap();
    let mut command = Command::new("sh");
    let mut mcp = Mcp::connect(
        command
            .args(["-c", r#"exec "$0" serve --use jq 2>"$1""#])
            .arg(program("toolcell"))
            .arg(fifo),
    );
    let long = json!({"filter_expr": format!("1 # {}", "x".repeat(20_000))});
    let error = (0..100)
        .map(|_| mcp.call("jq_filter", &long))
        .find(|reply| reply.is_error())
        .expect("a full pipe");
    assert_contains(&error.error(), "nobody is reading it");
    assert!(stderr.read(&mut vec![0; 1 << 20]).unwrap() > 0);
    assert_eq!(add(&mut mcp).output(), "3\n");
}

#[test]
fn a_root_that_is_removed_and_comes_back() {
    let folder = Folder::new();
    folder.write("data/a.json", "1");
    let mut mcp = folder.serve_policy(DATA);
    read(&mut mcp, &["a.json"]).output();
    fs::remove_dir_all(folder.path("data")).unwrap();
    for reply in [
        read(&mut mcp, &["a.json"]),
        read(&mut mcp, &["*.json"]),
        mcp.call("list_data_files", json!({})),
    ] {
        assert_contains(&reply.error(), "does not exist");
    }
    folder.write("data/a.json", "2");
    assert_eq!(read(&mut mcp, &["a.json"]).output(), "[2]\n");
}

#[test]
fn a_root_that_is_removed_while_a_tool_writes_to_it() {
    let folder = Folder::new();
    folder.mkdir("data");
    let tool = probe::tool(
        "probe",
        "params.file = { type = \"new_file\" }\nenv = { FILE = \"{{file}}\" }\nlimits = { timeout = \"120s\" }",
    );
    let mut mcp =
        folder.serve_policy(&format!("[roots.data]\npath = \"data\"\nwritable = true\n{tool}"));
    let id = mcp.start_call("probe", json!({"words": ["await-signal"], "file": "made"}));
    let tool = processes::await_descendant(mcp.child.id(), "waiting");
    fs::remove_dir_all(folder.path("data")).unwrap();
    processes::signal(tool, nix::sys::signal::Signal::SIGTERM);
    assert_contains(&mcp.finish_call(id).error(), "\"made\" is not there");
    assert_eq!(probe::confined(&mut mcp, &["thread"]), "ok");
}

#[test]
fn fork_failing_in_the_launcher() {
    let folder = Folder::new();
    let policy = folder.write_policy("[bundles.jq]");
    // A launcher beside a copy of the daemon, for which fork fails as it does at a limit.
    let bin = folder.mkdir("bin");
    Ran::of(Command::new("cp").args([program("toolcell"), program("sandboxd")]).arg(&bin))
        .success();
    let real = program("sandboxd-launcher");
    let script = format!(
        "#!/bin/sh\nexec {:?} without {} {} {real:?} \"$@\"",
        probe::path(),
        nix::libc::SYS_clone,
        nix::libc::EAGAIN
    );
    Ran::of(
        Command::new("install")
            .arg(folder.write("script", script))
            .arg(format!("{bin}/sandboxd-launcher")),
    )
    .success();
    let mut mcp =
        Mcp::connect(Command::new(format!("{bin}/toolcell")).args(["serve", "--policy", &policy]));
    assert_contains(&add(&mut mcp).error(), "cannot fork a cell");

    fs::remove_file(format!("{bin}/sandboxd-launcher")).unwrap();
    std::os::unix::fs::symlink(real, format!("{bin}/sandboxd-launcher")).unwrap();
    let launcher = processes::await_descendant(mcp.child.id(), "sandboxd-launch");
    processes::signal(launcher, nix::sys::signal::Signal::SIGKILL);
    toolcell_harness::eventually("a call works", || !add(&mut mcp).is_error());
}

#[test]
fn a_spare_cell_that_was_killed_is_not_used() {
    let folder = Folder::new();
    let mut mcp = folder.serve(&["--use", "jq"]);
    add(&mut mcp).output();
    let launcher = processes::await_descendant(mcp.child.id(), "sandboxd-launch");
    toolcell_harness::eventually("there are two spares", || {
        processes::children(launcher).len() == 2
    });
    processes::children(launcher)
        .into_iter()
        .for_each(|cell| processes::signal(cell, nix::sys::signal::Signal::SIGKILL));
    toolcell_harness::eventually("they are reaped", || processes::children(launcher).is_empty());
    assert_eq!(add(&mut mcp).output(), "3\n");
}
