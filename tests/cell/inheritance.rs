//! A cell takes nothing over from the processes above it.

use std::fs;
use std::process::{Command, Stdio};

use serde_json::json;
use toolcell_harness::{Folder, Mcp, Ran, assert_contains, probe, processes, program};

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

/// The launcher's own tests show what the second filter stops.
#[test]
fn a_cell_that_parses_for_either_jq_has_both_filters_and_landlock() {
    let folder = Folder::new();
    // A shell in place of jq, which waits for the end of its input.
    let jq = folder
        .write_script("not-jq", "#!/bin/sh\n[ \"$1\" = --version ] && echo jq-1.8.2\nread -r _\n");
    let zone = folder.write("zone", "");
    for engine in [&["jq"][..], &["jq", "--jq", &jq]] {
        // The cell itself opens the file that TZ names.
        let mut local_time = folder.command("toolcell", engine);
        let ran = Ran::of(local_time.args(["-n", "0 | localtime"]).env("TZ", &zone));
        assert_contains(&ran.failure(), "Permission denied");

        let mut waiting = folder.command("toolcell", engine);
        let mut front = waiting.arg(".").stdin(Stdio::piped()).spawn().unwrap();
        let launcher = processes::await_descendant(front.id(), "sandboxd-launch");
        let filters = |pid| processes::kibibytes(pid, "status", "Seccomp_filters");
        let both = filters(front.id()).map(|inherited| inherited + 2);
        toolcell_harness::eventually("every cell has both filters", || {
            let cells = processes::children(launcher);
            !cells.is_empty() && cells.into_iter().all(|cell| filters(cell) == both)
        });
        front.kill().and(front.wait()).unwrap();
    }
}

#[test]
fn the_hosts_jq_is_as_confined_as_the_cell_that_feeds_it() {
    let folder = Folder::new();
    // A shell in place of jq: builtins only, until it tries to fork.
    let script = format!(
        "#!/bin/sh\n[ \"$1\" = --version ] && echo jq-1.8.2 && exit\nulimit -d\nread -r line <{:?}\n(echo forked)\n",
        folder.write("secret", "text\n")
    );
    let jq = folder.write_script("not-jq", &script);
    let ran = folder.run("toolcell", &["call", "--jq", &jq, "jq_filter", "filter_expr=."]);
    assert_eq!(ran.stdout, format!("{}\n", 2 << 20), "{ran:?}");
    assert_contains(&ran.stderr, "Permission denied");
    assert_contains(&ran.failure(), "fork");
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
