//! Each limit stops a tool and is named with its value. Then the next call works.

use toolcell_harness::{Folder, assert_contains, probe, processes};

#[track_caller]
fn assert_stopped(lines: &str, words: &[&str], named: &str) {
    let folder = Folder::new();
    let out = folder.mkdir("out");
    let policy = format!(
        "[limits]\ntimeout = \"60s\"\n{}{}",
        probe::tool("limited", lines),
        probe::tool("probe", "")
    );
    let mut mcp = folder.serve_policy(&policy);
    let file = format!("{out}/file");
    assert_contains(
        &mcp.call("limited", probe::arguments(&[words, &[&file]].concat())).error(),
        named,
    );
    assert_eq!(probe::confined(&mut mcp, &["thread"]), "ok");
}

#[test]
fn time() {
    assert_stopped(
        "limits = { timeout = \"300ms\" }",
        &["idle"],
        "stopped by the time limit of 300ms",
    );
}

#[test]
fn cpu_time() {
    assert_stopped("limits = { cpu = \"1s\" }", &["spin"], "stopped by the CPU time limit of 1s");
}

#[test]
fn cpu_time_that_is_spread_over_children() {
    let lines = "exec = []\nlimits = { cpu = \"1s\" }";
    assert_stopped(lines, &["spin-in-turns", "8"], "stopped by the CPU time limit of 1s");
}

#[test]
fn memory() {
    assert_stopped(
        "limits = { memory = \"16MiB\" }",
        &["hog", "20"],
        "stopped by the memory limit of 16MiB",
    );
}

#[test]
fn memory_that_the_rlimit_no_longer_counts() {
    assert_stopped(
        "limits = { memory = \"32MiB\" }",
        &["hog-read-only", "64"],
        "stopped by the memory limit of 32MiB",
    );
}

#[test]
fn output() {
    assert_stopped(
        "limits = { output = \"1MiB\" }",
        &["stdout", "1"],
        "stopped by the output limit of 1MiB",
    );
}

#[test]
fn file_size() {
    let lines = "write = [\"out\"]\nlimits = { file_size = \"1MiB\" }";
    assert_stopped(lines, &["big-file", "2"], "stopped by the file size limit of 1MiB");
}

#[test]
fn threads_and_processes() {
    let named = "stopped by the processes limit of 8";
    assert_stopped("limits = { processes = 8 }", &["threads", "20"], named);
    assert_stopped("exec = []\nlimits = { processes = 8 }", &["children", "20"], named);
}

/// Sampling would stop most tools too, but later, and not while the daemon is held up.
#[test]
fn the_kernel_holds_a_running_cell_to_its_limits() {
    let folder = Folder::new();
    let limits =
        "limits = { timeout = \"60s\", cpu = \"7s\", memory = \"32MiB\", file_size = \"1MiB\" }";
    let mut mcp = folder.serve_policy(&probe::tool("probe", limits));
    mcp.start_call("probe", probe::arguments(&["idle"]));
    let cell = processes::await_descendant(mcp.child.id(), "probe");
    let soft_and_hard = |pid: u32, name: &str| {
        let table = std::fs::read_to_string(format!("/proc/{pid}/limits")).unwrap();
        let row = table.lines().find_map(|line| line.strip_prefix(name)).unwrap();
        let mut words = row.split_whitespace();
        [(); 2].map(|()| words.next().unwrap().parse().unwrap_or(u64::MAX))
    };
    for (name, wanted) in [
        ("Max cpu time", [7, 8]),
        ("Max data size", [32 << 20; 2]),
        ("Max file size", [1 << 20; 2]),
        ("Max stack size", [8 << 20; 2]),
        ("Max core file size", [1; 2]),
        ("Max open files", [4096; 2]),
    ] {
        let [_, inherited] = soft_and_hard(mcp.child.id(), name);
        assert_eq!(soft_and_hard(cell, name), wanted.map(|limit| inherited.min(limit)), "{name}");
    }
    // This one follows the number of threads on the machine, which sysinfo gives in 16 bits.
    assert!(soft_and_hard(cell, "Max processes")[1] <= u64::from(u16::MAX) + 128);
}

#[test]
fn just_under_its_limits_a_tool_is_left_alone() {
    let folder = Folder::new();
    let file = format!("{}/file", folder.mkdir("out"));
    // The probe writes one mebibyte and then "ok\n".
    let limits = "limits = { memory = \"32MiB\", file_size = \"1MiB\", output = \"1048579B\", timeout = \"60s\" }";
    let mut mcp =
        folder.serve_policy(&probe::tool("probe", &format!("write = [\"out\"]\n{limits}")));
    assert_eq!(probe::confined(&mut mcp, &["hog", "28"]), "ok");
    assert_eq!(probe::confined(&mut mcp, &["big-file", "1", &file]), "ok");
    assert_contains(&probe::confined(&mut mcp, &["stdout", "1"]), "xxx");
}
