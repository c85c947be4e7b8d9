//! `sandboxd explain`, `trace` and `doctor`.

use std::fs;
use std::net::TcpListener;
use std::process::Command;

use toolcell_harness::{Folder, Ran, assert_contains, probe, program};

#[test]
fn explain_shows_the_call_and_runs_nothing() {
    let folder = Folder::new();
    let file = folder.write("data/a.txt", "text");
    let policy = folder.write_policy(
        r#"[roots.data]
        path = "data"
        writable = true
        [tools.copy]
        description = "Copies."
        command = ["cp", "--suffix={{token}}", "{{from}}", "{{to}}"]
        env = { KEY = "hunter2" }
        network = { tcp = "any" }
        allow = ["metadata"]
        limits = { memory = "64MiB", rate = "30/min" }
        params.token = { type = "string", secret = true, required = true }
        params.from = { type = "file", required = true }
        params.to = { type = "new_file", required = true }"#,
    );
    let explain = |from| {
        folder.run("sandboxd", &["explain", &policy, "copy", "token=hunter2", from, "to=b.txt"])
    };
    let text = explain("from=a.txt").success();
    for part in [
        &format!("{file:?}: this file alone"),
        "HOME LANG PATH KEY",
        "any port of any host",
        "every file of the daemon's user",
        "64MiB",
        "30/min",
        "/cp\", \"--suffix=",
    ] {
        assert_contains(&text, part);
    }
    assert!(!text.contains("hunter2"), "{text}");
    assert_eq!(fs::read_dir(folder.path("data")).unwrap().count(), 1);
    assert_contains(&explain("from=../policy.toml").failure(), "would be refused");
}

#[test]
#[ignore = "needs strace"]
fn each_line_that_trace_suggests_allows_what_was_denied() {
    let folder = Folder::new();
    let (file, new) =
        (folder.write("odd \"name\"/file", "text"), format!("{}/new", folder.mkdir("out")));
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port().to_string();
    for [operation, target] in [
        ["read", &file],
        ["append", &file],
        ["create", &new],
        ["fork", "0"],
        ["chmod", &file],
        ["flock", probe::path()],
        ["udp", "53"],
        ["tcp", &port],
    ] {
        let words = [format!("words={operation}"), format!("words={target}")];
        let run = |name, command: &[&str], grant: &str| {
            folder.write_policy(&probe::tool("probe", grant));
            folder
                .run(name, &[command, &["policy.toml", "probe", &words[0], &words[1]]].concat())
                .success()
        };
        let suggest = |grant: &str| {
            let report = run("sandboxd", &["trace"], grant);
            assert_eq!(
                fs::read_to_string(folder.path("policy.toml")).unwrap(),
                format!("version = 1\n{}", probe::tool("probe", grant))
            );
            let lines: Vec<_> = report
                .lines()
                .filter_map(|line| line.strip_prefix("  "))
                .map(String::from)
                .collect();
            assert_eq!(lines.len(), 1, "{report}");
            lines.concat()
        };
        // The port shows only once a socket can be opened.
        let grant = if operation == "tcp" { suggest(&suggest("")) } else { suggest("") };
        assert_eq!(run("toolcell", &["call", "--policy"], &grant), "ok\n", "{grant}");
        assert_contains(&run("sandboxd", &["trace"], &grant), "Nothing was denied");
    }
}

#[test]
fn doctor_proves_each_layer() {
    let folder = Folder::new();
    let report =
        folder.run("sandboxd", &["doctor", &folder.write_policy("[bundles.jq]")]).success();
    assert_eq!(report.lines().filter(|line| line.starts_with("ok ")).count(), 12, "{report}");
    let ran = folder.run("sandboxd", &["doctor", &folder.write_policy("colour = 1")]);
    assert_contains(&ran.stdout, "FAILED  policy");
    ran.failure();
}

#[test]
fn doctor_notices_a_layer_that_only_claims_to_be_there() {
    let pretend = ["without", &nix::libc::SYS_landlock_restrict_self.to_string(), "0"];
    let ran =
        Ran::of(Command::new(probe::path()).args(pretend).arg(program("sandboxd")).arg("doctor"));
    assert_contains(
        &ran.stdout,
        "FAILED  Landlock: the file beside it cannot: the cell allowed it",
    );
    ran.failure();
}

#[test]
fn a_step_finds_its_libraries_by_its_own_search_path_and_not_the_daemons() {
    let folder = Folder::new();
    let compile = |arguments: &[&str]| {
        Ran::of(Command::new("cc").args(arguments).current_dir(folder.root())).success()
    };
    for (name, number) in [("steps", 1), ("daemons", 2)] {
        let source =
            folder.write(&format!("{name}/own.c"), format!("int own(void) {{ return {number}; }}"));
        compile(&["-shared", "-fPIC", "-o", &format!("{name}/libown.so"), &source]);
    }
    let source = "#include <stdio.h>\nint own(void);\nint main(void) { printf(\"%d\", own()); }";
    compile(&["-o", "program", &folder.write("main.c", source), "-Lsteps", "-lown"]);
    let tool = format!(
        "[tools.own]\ndescription = 'Own.'\ncommand = ['./program']\nenv.LD_LIBRARY_PATH = {:?}",
        folder.path("steps")
    );
    let mut call =
        folder.command("toolcell", &["call", "--policy", &folder.write_policy(&tool), "own"]);
    assert_eq!(Ran::of(call.env("LD_LIBRARY_PATH", folder.path("daemons"))).success(), "1");
}
