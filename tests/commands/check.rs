//! `sandboxd check` on real files.

use std::os::unix::fs::symlink;

use toolcell_harness::{Folder, assert_contains};

fn mistakes(folder: &Folder) -> String {
    let ran = folder.run("sandboxd", &["check", "policy.toml"]);
    assert_eq!(ran.code, Some(1), "{ran:#?}");
    ran.stderr
}

#[test]
fn a_good_policy_passes_and_nothing_runs() {
    let folder = Folder::new();
    let out = folder.mkdir("out");
    folder.write("policy.toml", "\u{feff}version = 1\r\n[bundles.jq]\r\n");
    let tool = format!("description = 'A.'\ncommand = ['mkdir', '{out}/ran']\nwrite = ['out']");
    folder.write("tools.d/mark.toml", tool);
    folder.write("tools.d/mark.toml~", "an editor's backup");
    folder.run("sandboxd", &["check", "policy.toml"]).success();
    assert!(!folder.root().join("out/ran").exists());
    folder.run("toolcell", &["call", "--policy", "policy.toml", "mark"]).success();
    assert!(folder.root().join("out/ran").exists());
}

#[test]
fn every_mistake_in_every_file_is_shown_with_its_line_and_fix() {
    let folder = Folder::new();
    folder.write_policy("[roots.data]\npath = 'nowhere'\n[limits]\ntimout = '5s'");
    folder.write("tools.d/a.toml", "description = 'A.'\ncommand = ['no-such-program']");
    folder.write(
        "tools.d/b.toml",
        "description = 'B.'\ncommand = ['ls', '-{{x}}']\nparams.x.type = 'string'",
    );
    let report = mistakes(&folder);
    for part in [
        "policy.toml:3:8",
        "policy.toml:5:1",
        "help: did you mean `timeout`?",
        "tools.d/a.toml:2:12",
        "cannot run `no-such-program`",
        "tools.d/b.toml:2:18",
        "the policy has 4 mistakes",
    ] {
        assert_contains(&report, part);
    }
}

#[test]
fn a_program_that_a_tool_could_write_is_found_through_a_symlink() {
    let folder = Folder::new();
    symlink(folder.write_script("work/tool", "#!/bin/sh\n"), folder.path("link")).unwrap();
    folder.write_policy("[tools.t]\ndescription = 'A.'\ncommand = ['./link']\nwrite = ['work']");
    assert_contains(&mistakes(&folder), "a tool could write to the program");
}

#[test]
fn a_policy_that_is_not_text_is_named() {
    let folder = Folder::new();
    folder.write("policy.toml", b"\xff\xfev\0");
    let report = mistakes(&folder);
    assert!(report.contains("policy.toml") && report.contains("UTF-8"), "{report}");
}
