//! A cell takes nothing over from the processes above it.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

use serde_json::json;
use toolcell_harness::{Folder, Mcp, assert_contains, probe, processes, program};

#[test]
fn no_environment_or_descriptor_is_inherited() {
    let folder = Folder::new();
    let policy = folder.write_policy(&probe::tool("probe", "env = { OWN = \"1\" }"));
    let mut leaky = Command::new("sh");
    leaky
        .args(["-c", r#"exec "$0" serve --policy "$1" 7<"$1""#])
        .arg(program("toolcell"))
        .arg(policy);
    let mut mcp = Mcp::connect(leaky.env("CANARY", "secret"));
    let environment = probe::confined(&mut mcp, &["environment"]);
    assert_eq!(
        environment,
        "HOME=/nonexistent\nLANG=C.UTF-8\nPATH=/usr/local/bin:/usr/bin:/bin\nOWN=1"
    );
    assert_eq!(probe::confined(&mut mcp, &["descriptors"]), "0\n1\n2");
    let launcher = processes::await_descendant(mcp.child.id(), "sandboxd-launch");
    let held = fs::read_dir(format!("/proc/{launcher}/fd")).unwrap().flatten();
    let held: Vec<_> = held.flat_map(|entry| fs::read_link(entry.path())).collect();
    assert!(!held.iter().any(|path| path.ends_with("policy.toml")), "{held:?}");
}

#[test]
fn a_running_cell_has_no_capability_and_both_filters() {
    let folder = Folder::new();
    let mut mcp = folder.serve_policy(&probe::tool("probe", "limits = { timeout = \"60s\" }"));
    mcp.start_call("probe", probe::arguments(&["idle"]));
    let cell = processes::await_descendant(mcp.child.id(), "probe");
    let status = fs::read_to_string(format!("/proc/{cell}/status")).unwrap();
    for set in ["CapInh", "CapPrm", "CapEff", "CapAmb", "SigBlk"] {
        assert_contains(&status, &format!("{set}:\t0000000000000000"));
    }
    assert_contains(&status, "NoNewPrivs:\t1");
    let filters = |pid| processes::kibibytes(pid, "status", "Seccomp_filters").unwrap();
    assert_eq!(filters(cell), filters(mcp.child.id()) + 2);
}

/// The launcher's own tests show that this filter stops a fork.
#[test]
fn both_processes_of_a_host_jq_cell_have_a_third_filter() {
    let folder = Folder::new();
    let script =
        "#!/bin/sh\nif [ \"$1\" = --version ]; then echo jq-1.8.2; else read -r line; fi\n";
    let jq = folder.write("waiting-jq", script);
    fs::set_permissions(&jq, fs::Permissions::from_mode(0o755)).unwrap();
    let mut command = folder.command("toolcell", &["jq", "--jq", &jq, "."]);
    let mut front = command.stdin(Stdio::piped()).spawn().unwrap();
    let filters = |pid| processes::kibibytes(pid, "status", "Seccomp_filters");
    let expected = filters(front.id()).map(|inherited| inherited + 3);
    toolcell_harness::eventually("jq and its parent have three filters", || {
        processes::descendants(front.id()).into_iter().any(|cell| {
            filters(cell) == expected
                && processes::children(cell).into_iter().any(|jq| filters(jq) == expected)
        })
    });
    front.wait().unwrap();
}

#[test]
fn a_jq_cell_holds_only_its_pipes_and_the_launcher_holds_no_callers_data() {
    let folder = Folder::new();
    let mut mcp = folder.serve_policy("[bundles.jq]\n[limits]\ntimeout = \"60s\"");
    assert_eq!(
        mcp.call("jq_filter", json!({"filter_expr": "length", "json_input": "\"canary-4711\""}))
            .output(),
        "11\n"
    );
    let launcher = processes::await_descendant(mcp.child.id(), "sandboxd-launch");
    assert_eq!(fs::read(format!("/proc/{launcher}/environ")).unwrap(), b"");
    assert!(!holds(launcher, b"canary-4711"));

    mcp.start_call(
        "jq_filter",
        json!({"filter_expr": "until(false; .)", "json_input": "\"canary-4712\""}),
    );
    let descriptors = |cell: u32| -> Vec<String> {
        let entries = fs::read_dir(format!("/proc/{cell}/fd")).into_iter().flatten().flatten();
        entries
            .filter_map(|entry| {
                Some(fs::read_link(entry.path()).ok()?.to_str()?.split(':').next()?.into())
            })
            .collect()
    };
    toolcell_harness::eventually("a cell has the job and only its three pipes", || {
        processes::children(launcher)
            .into_iter()
            .any(|cell| descriptors(cell) == ["pipe"; 3] && holds(cell, b"canary-4712"))
    });
}

/// Whether the writable memory of a process holds these bytes.
fn holds(pid: u32, wanted: &[u8]) -> bool {
    use std::os::unix::fs::FileExt;
    let memory = fs::File::open(format!("/proc/{pid}/mem")).expect("the memory of a descendant");
    let maps = fs::read_to_string(format!("/proc/{pid}/maps")).unwrap();
    maps.lines().filter(|line| line.contains(" rw")).any(|line| {
        let (start, end) = line.split(' ').next().unwrap().split_once('-').unwrap();
        let [start, end] = [start, end].map(|address| u64::from_str_radix(address, 16).unwrap());
        let mut bytes = vec![0; (end - start) as usize];
        memory.read_exact_at(&mut bytes, start).is_ok()
            && bytes.windows(wanted.len()).any(|part| part == wanted)
    })
}
