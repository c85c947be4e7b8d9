//! A daemon that is down, dies, comes back or cannot start.

use nix::sys::signal::Signal;
use serde_json::json;
use toolcell_harness::{Daemon, Folder, assert_contains, eventually, processes};

use crate::{POLICY, await_death, await_descendant, jq};

#[test]
fn with_the_daemon_down_calls_explain_and_tools_are_announced_when_it_is_up() {
    let folder = Folder::new();
    let socket = folder.path("sandboxd.sock");
    let mut mcp = folder.serve(&["--socket", &socket]);
    assert_contains(mcp.server["instructions"].as_str().unwrap(), "cannot reach sandboxd");
    assert!(mcp.tool_names().is_empty());
    assert_eq!(mcp.result("resources/list", json!({}))["resources"], json!([]));
    assert_contains(&mcp.call("jq_filter", jq("1")).error(), &socket);
    assert!(processes::children(mcp.child.id()).is_empty(), "it fell back to a private daemon");

    let _daemon = Daemon::start(&folder, POLICY);
    mcp.await_notification("notifications/tools/list_changed");
    assert!(mcp.tool_names().contains(&"jq_filter".into()));
    assert_eq!(mcp.call("jq_filter", jq("1")).output(), "1\n");
}

#[test]
fn a_call_cut_off_by_a_restart_fails_and_is_not_run_again() {
    let folder = Folder::new();
    let daemon = Daemon::start(&folder, POLICY);
    let mut mcp = folder.serve(&["--socket", &daemon.socket]);
    let tools = mcp.tool_names();
    let call = json!({"name": "greet_and_wait", "_meta": {"progressToken": 1}});
    let id = mcp.send("tools/call", call);
    mcp.await_notification("notifications/progress");
    drop(daemon);
    let reply = mcp.finish_call(id);
    assert_contains(&reply.error(), "connection to sandboxd was lost");
    assert_eq!(reply.block(1), "hello\n");
    assert_eq!(mcp.tool_names(), tools);

    let daemon = Daemon::start(&folder, POLICY);
    assert_eq!(mcp.call("jq_filter", jq("1")).output(), "1\n");
    // The log goes on from the first daemon's, which holds the one start.
    assert_eq!(daemon.log().matches("greet_and_wait").count(), 1, "{}", daemon.log());
}

#[test]
fn a_private_daemon_that_dies_is_replaced_for_the_next_call() {
    let folder = Folder::new();
    let mut mcp = folder.serve_policy(POLICY);
    for _ in 0..3 {
        let daemon = await_descendant(mcp.child.id(), "sandboxd");
        processes::signal(daemon, Signal::SIGKILL);
        await_death(daemon);
        assert_eq!(mcp.call("jq_filter", jq("1")).output(), "1\n");
        eventually("the dead daemon is reaped", || processes::children(mcp.child.id()).len() == 1);
    }
}

#[test]
fn a_bad_policy_is_explained_everywhere() {
    let folder = Folder::new();
    let mut mcp = folder.serve_policy("[limits]\ntimout = '1s'");
    assert_contains(mcp.server["instructions"].as_str().unwrap(), "timout");
    assert_contains(&mcp.request("tools/list", json!({}))["error"].to_string(), "timout");
    assert_contains(&mcp.call("jq_filter", jq("1")).error(), "timout");
    eventually("the log explains", || mcp.stderr().contains("timout"));
    for command in [&["tools"][..], &["status"], &["call", "jq_filter"]] {
        let arguments = [command, &["--policy", "policy.toml"]].concat();
        assert_contains(&folder.run("toolcell", &arguments).failure(), "timout");
    }
}

#[test]
fn a_daemon_that_is_stopping_finishes_its_call_while_new_calls_go_to_its_successor() {
    let folder = Folder::new();
    let old = Daemon::start(&folder, POLICY);
    let socket = folder.path("current.sock");
    std::os::unix::fs::symlink(&old.socket, &socket).unwrap();
    let mut mcp = folder.serve(&["--socket", &socket]);
    let id = mcp.start_call("wait", "{}");
    let tool = await_descendant(old.child.id(), "sleep");
    // As with a socket that systemd holds, the same path now leads to another daemon.
    let elsewhere = Folder::new();
    let new = Daemon::start(&elsewhere, POLICY);
    std::fs::rename(&new.socket, &socket).unwrap();
    old.signal(Signal::SIGTERM);

    mcp.await_notification("notifications/tools/list_changed");
    assert_eq!(mcp.call("jq_filter", jq("1")).output(), "1\n");
    assert_contains(&new.log(), "jq_filter");
    processes::signal(tool, Signal::SIGTERM);
    assert_contains(&mcp.finish_call(id).error(), "SIGTERM");
}
