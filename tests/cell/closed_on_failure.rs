//! Where a layer cannot be set up, nothing runs and the message says why.

use std::fs;
use std::process::Command;

use nix::libc;
use toolcell_harness::{Folder, Ran, assert_contains, probe, program};

/// One of our programs, on a kernel where `call` fails with `errno`.
fn without(call: libc::c_long, errno: i32, name: &str, arguments: &[&str]) -> Ran {
    let mut command = Command::new(probe::path());
    Ran::of(
        command
            .args(["without", &call.to_string(), &errno.to_string()])
            .arg(program(name))
            .args(arguments),
    )
}

#[test]
fn no_tool_runs_when_a_step_of_confinement_fails() {
    let folder = Folder::new();
    let marker = format!("{}/ran", folder.mkdir("out"));
    let policy = folder.write_policy(&probe::tool("probe", "write = [\"out\"]"));
    let arguments = probe::arguments(&["create", &marker]).to_string();
    let call = ["call", "--policy", &policy, "probe", "--json", &arguments];
    for (failing, errno, explanation) in [
        (libc::SYS_landlock_create_ruleset, libc::ENOSYS, "CONFIG_SECURITY_LANDLOCK"),
        (libc::SYS_landlock_create_ruleset, libc::EOPNOTSUPP, "lsm="),
        (libc::SYS_landlock_add_rule, libc::ENOMEM, "cannot add a Landlock rule"),
        (libc::SYS_landlock_restrict_self, libc::EPERM, "cannot enter the Landlock ruleset"),
        (libc::SYS_seccomp, libc::EINVAL, "CONFIG_SECCOMP_FILTER"),
        (libc::SYS_capset, libc::EPERM, "cannot drop capabilities"),
        (libc::SYS_close_range, libc::ENOSYS, "cannot close inherited descriptors"),
    ] {
        assert_contains(&without(failing, errno, "toolcell", &call).failure(), explanation);
        assert!(!fs::exists(&marker).unwrap(), "it ran without {explanation}");
    }
    without(libc::SYS_reboot, libc::ENOSYS, "toolcell", &call).success();
    assert!(fs::exists(&marker).unwrap());
}

#[test]
fn without_landlock_the_daemon_does_not_start_and_jq_does_not_run() {
    let folder = Folder::new();
    let (policy, socket) = (folder.write_policy("[bundles.jq]"), folder.path("socket"));
    for (name, arguments) in [
        ("sandboxd", &["serve", "--policy", &policy, "--socket", &socket][..]),
        ("toolcell", &["jq", "-n", "1"]),
    ] {
        let ran = without(libc::SYS_landlock_create_ruleset, libc::ENOSYS, name, arguments);
        assert_eq!(ran.stdout, "");
        assert_contains(&ran.failure(), "Landlock is not available");
    }
    assert!(!fs::exists(socket).unwrap());
}
