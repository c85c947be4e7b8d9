//! Who may call. The test guests repeat this with real users and groups.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use nix::sys::signal::Signal;
use nix::unistd::{getgid, getuid};
use serde_json::json;
use toolcell_harness::{Daemon, Folder, assert_contains, eventually, probe};

use crate::{add, read, records};

/// A uid and gid that the test does not run as.
const STRANGER: u32 = 54321;

#[test]
fn a_caller_that_the_policy_does_not_list_is_refused_on_every_request() {
    let folder = Folder::new();
    let daemon =
        Daemon::start(&folder, &format!("[bundles.jq]\n[callers]\ngroups = [{}]", getgid()));
    let mut mcp = folder.serve(&["--socket", &daemon.socket]);
    assert_eq!(add(&mut mcp).output(), "3\n");
    folder.write_policy(&format!(
        "[bundles.jq]\n[callers]\nusers = [{STRANGER}]\ngroups = [{STRANGER}]"
    ));
    daemon.signal(Signal::SIGHUP);
    eventually("the policy is reloaded", || daemon.log().contains("reloaded"));

    assert_contains(&add(&mut mcp).error(), "may not use this daemon");
    assert_eq!(records(&daemon.log()).last().unwrap()["event"], "refused");
    for command in ["tools", "status"] {
        assert_contains(
            &folder.run("toolcell", &[command, "--socket", &daemon.socket]).failure(),
            "may not use this daemon",
        );
    }
    assert_contains(
        &mcp.request("resources/read", json!({"uri": "jq://version"})).to_string(),
        "may not use this daemon",
    );
}

#[test]
fn a_caller_sees_only_its_own_tools_and_roots() {
    let folder = Folder::new();
    let secret = folder.write("theirs/a.json", "2");
    folder.write("ours/a.json", "1");
    let theirs = format!("callers = {{ users = [{STRANGER}] }}");
    let mut mcp = folder.serve_policy(&format!(
        "[callers]\nusers = [{}, {STRANGER}]\n[bundles.jq]\n[roots.theirs]\npath = \"theirs\"\n{theirs}\n[roots.ours]\npath = \"ours\"\n{}",
        getuid(),
        probe::tool("probe", &theirs)
    ));
    assert!(!mcp.tool_names().contains(&"probe".into()));
    assert_eq!(mcp.request("tools/call", json!({"name": "probe"}))["error"]["code"], -32602);
    assert_eq!(read(&mut mcp, &["a.json"]).output(), "[1]\n");
    assert_contains(&read(&mut mcp, &[&secret]).error(), "outside the roots");
    let all_it_is_told = [
        mcp.result("resources/list", json!({})),
        mcp.call("list_data_files", json!({})).0,
        mcp.server.clone(),
    ];
    assert!(!json!(all_it_is_told).to_string().contains("theirs"));
    assert!(
        mcp.request("resources/read", json!({"uri": format!("file://{secret}")}))["error"]
            .is_object()
    );
}

#[test]
fn a_daemon_for_other_users_refuses_a_policy_that_they_could_write() {
    let folder = Folder::new();
    let (shared, own) =
        (format!("version = 1\n[callers]\nusers = [{STRANGER}]\n"), "version = 1\n");
    let policy = folder.write("etc/toolcell/policy.toml", &shared);
    folder
        .write("etc/toolcell/tools.d/one.toml", "description = \"One.\"\njq = { filter = \"1\" }");
    let paths = [
        "etc",
        "etc/toolcell",
        "etc/toolcell/policy.toml",
        "etc/toolcell/tools.d",
        "etc/toolcell/tools.d/one.toml",
    ];
    let set_mode = |path: &str, mode| {
        fs::set_permissions(folder.path(path), Permissions::from_mode(mode)).unwrap()
    };
    paths.iter().for_each(|path| set_mode(path, 0o755));
    for path in paths {
        set_mode(path, 0o775);
        fs::write(&policy, &shared).unwrap();
        assert_contains(
            &folder.run("sandboxd", &["check", &policy]).failure(),
            &format!("chmod go-w {}`", folder.path(path)),
        );
        fs::write(&policy, own).unwrap();
        folder.run("sandboxd", &["check", &policy]).success();
        set_mode(path, 0o755);
    }
    fs::write(&policy, &shared).unwrap();
    folder.run("sandboxd", &["check", &policy]).success();
}

#[test]
fn a_stranger_cannot_fill_the_audit_log() {
    let folder = Folder::new();
    let daemon = Daemon::start(&folder, &format!("[bundles.jq]\n[callers]\nusers = [{STRANGER}]"));
    let mut mcp = folder.serve(&["--socket", &daemon.socket]);
    let started = std::time::Instant::now();
    for _ in 0..200 {
        assert_contains(
            &mcp.call(&"x".repeat(10_000), json!({})).error(),
            "may not use this daemon",
        );
    }
    let (log, seconds) = (daemon.log(), started.elapsed().as_secs() as usize + 1);
    assert!((8..=8 * seconds).contains(&records(&log).len()), "{log}");
    assert!(log.lines().all(|line| line.len() < 1000));
}
