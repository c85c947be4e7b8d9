//! Concurrency, rates and floods. Fairness between two uids is shown in the test guests.

use std::io::Read;
use std::os::unix::net::UnixStream;
use std::process::Stdio;

use serde_json::{Value, json};
use toolcell_harness::{Daemon, Folder, assert_contains, eventually, probe, processes};

use crate::add;

fn counts(folder: &Folder, daemon: &Daemon) -> Value {
    let status =
        folder.run("toolcell", &["status", "--json", "--socket", &daemon.socket]).success();
    serde_json::from_str::<Value>(&status).unwrap()["calls"].take()
}

fn await_load(folder: &Folder, daemon: &Daemon, running: u64, waiting: u64) {
    eventually(&format!("{running} calls run and {waiting} wait"), || {
        let counts = counts(folder, daemon);
        counts["running"] == running && counts["waiting"] == waiting
    });
}

#[test]
fn calls_past_the_concurrency_wait_and_too_many_are_told_busy_at_once() {
    let folder = Folder::new();
    let daemon = Daemon::start(
        &folder,
        &format!(
            "[bundles.jq]\n[limits]\nconcurrency = 2\ntimeout = \"1h\"\n{}",
            probe::tool("probe", "")
        ),
    );
    let mut flooders = [(); 2].map(|()| folder.serve(&["--socket", &daemon.socket]));
    let ids = flooders.each_mut().map(|mcp| {
        (0..129).map(|_| mcp.start_call("probe", probe::arguments(&["idle"]))).collect::<Vec<_>>()
    });
    await_load(&folder, &daemon, 2, 256);
    let mut mcp = folder.serve(&["--socket", &daemon.socket]);
    assert_contains(&add(&mut mcp).error(), "busy");
    for (flooder, ids) in flooders.iter_mut().zip(ids) {
        ids.into_iter()
            .for_each(|id| flooder.notify("notifications/cancelled", json!({"requestId": id})));
    }
    await_load(&folder, &daemon, 0, 0);
    assert_eq!(add(&mut flooders[0]).output(), "3\n");
}

#[test]
fn a_tool_at_its_own_concurrency_holds_up_no_other() {
    let folder = Folder::new();
    let tool = probe::tool("probe", "limits = { concurrency = 1, timeout = \"1h\" }");
    let daemon =
        Daemon::start(&folder, &format!("[bundles.jq]\n[limits]\nconcurrency = 4\n{tool}"));
    let mut mcp = folder.serve(&["--socket", &daemon.socket]);
    (0..5).for_each(|_| _ = mcp.start_call("probe", probe::arguments(&["idle"])));
    await_load(&folder, &daemon, 1, 4);
    assert_eq!(add(&mut mcp).output(), "3\n");
}

#[test]
fn a_rate_is_counted_for_the_caller_across_its_connections() {
    let folder = Folder::new();
    let daemon = Daemon::start(
        &folder,
        &format!("[bundles.jq]\n{}", probe::tool("probe", "limits = { rate = \"2/hour\" }")),
    );
    let mut clients = [(); 3].map(|()| folder.serve(&["--socket", &daemon.socket]));
    assert_eq!(probe::confined(&mut clients[0], &["thread"]), "ok");
    assert_eq!(probe::confined(&mut clients[1], &["thread"]), "ok");
    assert_contains(
        &clients[2].call("probe", probe::arguments(&["thread"])).error(),
        "`rate` limit of 2/hour",
    );
    assert_eq!(add(&mut clients[2]).output(), "3\n");
}

#[test]
fn connections_past_a_callers_share_are_closed() {
    let folder = Folder::new();
    let daemon = Daemon::start(&folder, "[bundles.jq]");
    let mut mcp = folder.serve(&["--socket", &daemon.socket]);
    add(&mut mcp).output();
    let flood: Vec<_> = (0..300).map(|_| UnixStream::connect(&daemon.socket).unwrap()).collect();
    // A gRPC server speaks first.
    let greeted =
        flood.iter().filter(|socket| (&**socket).read(&mut [0]).is_ok_and(|length| length == 1));
    assert_eq!(greeted.count(), 127);
    assert_eq!(add(&mut mcp).output(), "3\n");
}

#[test]
fn the_daemon_does_not_grow_with_output() {
    let folder = Folder::new();
    let tool = probe::tool("probe", "limits = { output = \"1GiB\", timeout = \"1h\" }");
    let daemon = Daemon::start(&folder, &tool);
    let call = |stream, mebibytes| {
        let mut call = folder
            .command("toolcell", &["call", "--socket", &daemon.socket, "probe", stream, mebibytes]);
        assert!(call.stdout(Stdio::null()).stderr(Stdio::null()).status().unwrap().success());
        processes::kibibytes(daemon.child.id(), "status", "VmHWM").unwrap()
    };
    let before = call("words=stdout", "words=0");
    for stream in ["words=stdout", "words=stderr"] {
        let peak = call(stream, "words=200");
        assert!(peak - before < 16 << 10, "grew from {before} to {peak} KiB");
    }
}
