//! Nothing outlives its call, however the call ends.

use std::fs;

use nix::sys::signal::Signal;
use serde_json::json;
use toolcell_harness::{Daemon, Folder, Mcp, assert_contains, eventually, probe, processes};

/// A call whose tool has children that tried to leave its process group, and a temporary folder.
struct Running {
    mcp: Mcp,
    id: u64,
    /// The tool and its children.
    family: Vec<u32>,
    daemon: u32,
    launcher: u32,
    folder: Folder,
}

fn policy(timeout: &str) -> String {
    probe::tool("probe", &format!("exec = []\ntmp = true\nlimits = {{ timeout = {timeout:?} }}"))
}

impl Running {
    fn privately(timeout: &str) -> Self {
        let folder = Folder::new();
        let mut command = folder
            .command("toolcell", &["serve", "--policy", &folder.write_policy(&policy(timeout))]);
        let mut mcp = Mcp::connect(command.env("TMPDIR", folder.mkdir("tmp")));
        mcp.tool_names();
        let daemon = processes::children(mcp.child.id())[0];
        Self::start(folder, mcp, daemon)
    }

    fn start(folder: Folder, mut mcp: Mcp, daemon: u32) -> Self {
        let id = mcp.start_call("probe", probe::arguments(&["children", "3"]));
        let tool = processes::await_descendant(daemon, "probe");
        let strays =
            || processes::children(tool).into_iter().filter(|&pid| processes::name(pid) == "stray");
        eventually("the children run", || strays().count() == 3);
        let family = strays().chain([tool]).collect();
        Self { mcp, id, family, daemon, launcher: processes::children(daemon)[0], folder }
    }

    fn is_gone(&self) -> bool {
        !self.family.iter().any(|&pid| processes::is_alive(pid))
    }

    fn assert_next_call_works(&mut self) {
        assert_eq!(probe::confined(&mut self.mcp, &["fork"]), "ok");
    }

    fn assert_all_ends(&self) {
        eventually("every process is gone", || {
            self.is_gone()
                && !processes::is_alive(self.daemon)
                && !processes::is_alive(self.launcher)
        });
    }

    fn assert_no_files_are_left(&self) {
        assert_eq!(fs::read_dir(self.folder.path("tmp")).unwrap().count(), 0);
    }
}

#[test]
fn after_a_timeout() {
    let mut call = Running::privately("5s");
    assert_contains(&call.mcp.finish_call(call.id).error(), "time limit");
    assert!(call.is_gone(), "the answer came before the processes were gone");
}

#[test]
fn after_a_cancellation() {
    let mut call = Running::privately("1h");
    call.mcp.notify("notifications/cancelled", json!({"requestId": call.id}));
    eventually("the call is gone", || call.is_gone());
    call.assert_next_call_works();
}

#[test]
fn after_the_tool_is_killed() {
    let mut call = Running::privately("1h");
    processes::signal(call.family[3], Signal::SIGKILL);
    assert_contains(&call.mcp.finish_call(call.id).error(), "SIGKILL");
    assert!(call.is_gone());
}

#[test]
fn after_the_tool_exits_and_leaves_children() {
    let folder = Folder::new();
    let mut mcp = folder.serve_policy(&policy("1h"));
    assert_eq!(probe::confined(&mut mcp, &["abandon", "3"]), "ok");
    let names: Vec<_> =
        processes::descendants(mcp.child.id()).into_iter().map(processes::name).collect();
    assert!(!names.iter().any(|name| name == "stray" || name.starts_with("probe")), "{names:?}");
}

#[test]
fn after_the_launcher_is_killed_which_is_then_restarted() {
    let mut call = Running::privately("1h");
    processes::signal(call.launcher, Signal::SIGKILL);
    assert_contains(&call.mcp.finish_call(call.id).error(), "launcher died");
    eventually("the call is gone", || call.is_gone());
    call.assert_next_call_works();
    assert_eq!(processes::children(call.daemon).len(), 1, "only the new launcher, and no zombie");
}

#[test]
fn the_kernel_ends_a_cell_with_its_launcher_when_the_daemon_cannot() {
    struct Stopped(u32);
    impl Drop for Stopped {
        fn drop(&mut self) {
            processes::signal(self.0, Signal::SIGCONT);
        }
    }
    let call = Running::privately("1h");
    processes::signal(call.daemon, Signal::SIGSTOP);
    let daemon = Stopped(call.daemon);
    eventually("the daemon has stopped", || {
        fs::read_to_string(format!("/proc/{}/status", daemon.0)).unwrap().contains("State:\tT")
    });
    processes::signal(call.launcher, Signal::SIGKILL);
    eventually("the tool is gone", || !processes::is_alive(call.family[3]));
    drop(daemon);
    eventually("its children are gone", || call.is_gone());
}

#[test]
fn after_the_daemon_is_killed() {
    let mut call = Running::privately("1h");
    processes::signal(call.daemon, Signal::SIGKILL);
    assert_contains(&call.mcp.finish_call(call.id).error(), "connection to sandboxd was lost");
    call.assert_all_ends();
    call.assert_next_call_works();
    call.mcp.close_stdin();
    eventually("no scratch folder is left", || {
        fs::read_dir(call.folder.path("tmp")).unwrap().count() == 0
    });
}

#[test]
fn after_a_private_daemons_front_end_is_killed() {
    let mut call = Running::privately("1h");
    call.mcp.child.kill().unwrap();
    call.assert_all_ends();
    call.assert_no_files_are_left();
}

#[test]
fn after_a_shared_daemons_front_end_is_killed() {
    let folder = Folder::new();
    let daemon = Daemon::start(&folder, &policy("1h"));
    let mcp = folder.serve(&["--socket", &daemon.socket]);
    let mut call = Running::start(folder, mcp, daemon.child.id());
    call.mcp.child.kill().unwrap();
    eventually("the call is gone", || call.is_gone());
    eventually("it is on record", || daemon.log().contains(r#""outcome":"cancelled""#));
}
