//! Reloading and stopping.

use std::fs;

use nix::sys::signal::Signal;
use serde_json::{Value, json};
use toolcell_harness::{Daemon, Folder, Mcp, assert_contains, eventually, probe, processes};

/// A tool whose answer names its policy, and one that runs until its process gets SIGTERM.
fn policy(name: &str) -> String {
    let waits = probe::tool("waits", "limits = { timeout = \"120s\" }");
    format!(
        "[tools.{name}]\ndescription = \"Its name.\"\njq = {{ filter = '\"{name}\"', raw = true }}\n{waits}"
    )
}

fn start_waiting(mcp: &mut Mcp, daemon: &Daemon) -> impl FnOnce(&mut Mcp) + use<> {
    let id = mcp.start_call("waits", probe::arguments(&["await-signal"]));
    let tool = processes::await_descendant(daemon.child.id(), "waiting");
    move |mcp| {
        processes::signal(tool, Signal::SIGTERM);
        assert_eq!(mcp.finish_call(id).output(), "ok\n");
    }
}

fn status(folder: &Folder, daemon: &Daemon) -> Value {
    serde_json::from_str(
        &folder.run("toolcell", &["status", "--json", "--socket", &daemon.socket]).success(),
    )
    .unwrap()
}

#[test]
fn a_reload_reaches_clients_and_lets_a_running_call_finish() {
    let folder = Folder::new();
    let daemon = Daemon::start(&folder, &policy("old"));
    let mut mcp = folder.serve(&["--socket", &daemon.socket]);
    assert!(mcp.tool_names().contains(&"old".into()));
    let finish = start_waiting(&mut mcp, &daemon);
    folder.write_policy(&policy("new").replace("tools.waits", "tools.renamed"));
    daemon.signal(Signal::SIGHUP);
    mcp.await_notification("notifications/tools/list_changed");
    assert_eq!(mcp.call("new", json!({})).output(), "new\n");
    assert_eq!(mcp.request("tools/call", json!({"name": "old"}))["error"]["code"], -32602);
    finish(&mut mcp);
    let records = crate::records(&daemon.log());
    assert_eq!(records[0]["policy"], records.last().unwrap()["policy"]);
    assert_ne!(records[0]["policy"], records[1]["policy"]);
}

#[test]
fn a_bad_policy_leaves_the_old_one_in_force_and_says_why() {
    let folder = Folder::new();
    let daemon = Daemon::start(&folder, &policy("old"));
    let mut mcp = folder.serve(&["--socket", &daemon.socket]);
    for (bad, cause) in [
        ("colour = \"hunter2\"", "policy.toml:2"),
        ("[sandbox]\nrequire_cgroup = true", "require_cgroup"),
    ] {
        folder.write_policy(&format!("{bad}\n{}", policy("new")));
        daemon.signal(Signal::SIGHUP);
        eventually("the status says why", || status(&folder, &daemon).to_string().contains(cause));
        assert_contains(&daemon.log(), cause);
        assert!(
            !status(&folder, &daemon).to_string().contains("hunter2"),
            "callers see no line of the policy"
        );
        assert_eq!(mcp.call("old", json!({})).output(), "old\n");
    }
}

#[test]
fn a_successor_takes_the_socket_while_the_old_daemon_finishes_its_calls() {
    let folder = Folder::new();
    let mut old = Daemon::start(&folder, &policy("old"));
    let mut mcp = folder.serve(&["--socket", &old.socket]);
    let finish = start_waiting(&mut mcp, &old);
    old.signal(Signal::SIGTERM);
    eventually("the socket is gone", || !fs::exists(&old.socket).unwrap());
    let new = Daemon::start(&folder, &policy("new"));
    let ask = || folder.run("toolcell", &["call", "--socket", &new.socket, "new"]).success();
    assert_eq!(ask(), "new\n");
    finish(&mut mcp);
    assert!(old.child.wait().unwrap().success());
    assert_eq!(ask(), "new\n");
}

#[test]
fn a_stop_lets_running_calls_finish_and_leaves_nothing() {
    let folder = Folder::new();
    let tmp = folder.mkdir("tmp");
    let mut daemon =
        Daemon::start_with(&folder, &policy("old"), |command| _ = command.env("TMPDIR", &tmp));
    let mut mcp = folder.serve(&["--socket", &daemon.socket]);
    let finish = start_waiting(&mut mcp, &daemon);
    let family = processes::descendants(daemon.child.id());
    daemon.signal(Signal::SIGTERM);
    eventually("it is stopping", || daemon.log().contains("stopping"));
    mcp.call("old", json!({})).error();
    finish(&mut mcp);
    assert!(daemon.child.wait().unwrap().success());
    assert!(!family.into_iter().any(processes::is_alive));
    assert_eq!(fs::read_dir(tmp).unwrap().count(), 0);
    assert!(!fs::exists(&daemon.socket).unwrap());
}

#[test]
fn a_second_daemon_does_not_take_a_living_ones_socket_but_replaces_a_dead_ones() {
    let folder = Folder::new();
    let first = Daemon::start(&folder, &policy("old"));
    let serve = ["serve", "--policy", "policy.toml", "--socket", &first.socket];
    assert_contains(&folder.run("sandboxd", &serve).failure(), "in use");
    let mut mcp = folder.serve(&["--socket", &first.socket]);
    assert_eq!(mcp.call("old", json!({})).output(), "old\n");
    drop(first);
    let _second = Daemon::start(&folder, &policy("new"));
    assert_eq!(mcp.call("new", json!({})).output(), "new\n");
}

#[test]
fn a_call_that_waits_is_decided_by_the_policy_in_force_at_its_turn() {
    let folder = Folder::new();
    let one_at_a_time = |name| format!("[limits]\nconcurrency = 1\n{}", policy(name));
    let daemon = Daemon::start(&folder, &one_at_a_time("old"));
    let mut mcp = folder.serve(&["--socket", &daemon.socket]);
    let finish = start_waiting(&mut mcp, &daemon);
    let waiting = mcp.start_call("old", json!({}));
    eventually("it waits", || status(&folder, &daemon)["calls"]["waiting"] == 1);
    folder.write_policy(&one_at_a_time("new"));
    daemon.signal(Signal::SIGHUP);
    eventually("the policy is reloaded", || daemon.log().contains("reloaded"));
    finish(&mut mcp);
    assert_eq!(mcp.await_response(waiting)["error"]["code"], -32602);
}
