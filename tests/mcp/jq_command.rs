//! `toolcell jq` in a shell.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, Stdio};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use toolcell_harness::{Folder, Ran, assert_contains, processes, program};

use crate::await_death;

/// Runs a script in which `jq` is ours.
fn shell(folder: &Folder, script: &str) -> Ran {
    let script = format!("jq() {{ \"$0\" jq \"$@\"; }}; {script}");
    let mut command = Command::new("sh");
    command.args(["-c", &script]).arg(program("toolcell"));
    Ran::of(command.current_dir(folder.root()).stdin(Stdio::null()))
}

#[test]
fn flags_mean_what_they_do_in_jq() {
    let folder = Folder::new();
    for (script, output) in [
        (r#"echo '{"b":1,"a":2}' | jq ."#, "{\n  \"b\": 1,\n  \"a\": 2\n}\n"),
        (r#"echo '{"b":1,"a":2}' | jq -cS ."#, "{\"a\":2,\"b\":1}\n"),
        ("echo 1 2 | jq -s add", "3\n"),
        ("echo 1 2 | jq -nc '[., inputs]'", "[null,1,2]\n"),
        ("echo a b | jq -Rr ascii_upcase", "A B\n"),
        ("echo '[1]' | jq -- -length", "-1\n"),
        ("echo '[1]' | jq . -c -c", "[1]\n"),
        (
            "jq -nc --arg a -1 --argjson b 12345678901234567891 '[$a, $b]'",
            "[\"-1\",12345678901234567891]\n",
        ),
        ("jq -n --arg a 1 --arg a 2 '$a'", "\"1\"\n"),
        ("jq -nc --argjson a 1 --arg a 2 --arg b 3 --argjson b 4 '[$a, $b]'", "[1,\"3\"]\n"),
        ("jq .", ""),
    ] {
        let ran = shell(&folder, script);
        assert_eq!(ran.stderr, "", "{script}");
        assert_eq!(ran.success(), output, "{script}");
    }
}

#[test]
fn it_reads_files_globs_pipes_and_stdin_among_files() {
    let folder = Folder::new();
    for (name, content) in [("a.json", "1"), ("deep/er/b.json", "2"), (".hidden", "3")] {
        folder.write(name, content);
    }
    for (script, output) in [
        ("jq . .hidden '**/*.json'", "3\n1\n2\n"),
        ("cd deep; jq . ../a.json", "1\n"),
        ("echo 4 | jq . /dev/fd/7 a.json 7<&0 </dev/null", "4\n1\n"),
        ("echo 5 | jq . a.json - a.json", "1\n5\n1\n"),
        ("echo 6 | jq . /dev/stdin", "6\n"),
        ("jq . a.json - <.hidden", "1\n3\n"),
    ] {
        assert_eq!(shell(&folder, script).success(), output, "{script}");
    }
}

#[test]
#[ignore = "needs /usr/bin/jq"]
fn the_hosts_jq_gets_each_pipe_in_its_place() {
    let script = "echo 1 | { echo 2 | { echo 3 | jq --jq /usr/bin/jq . /dev/fd/8 - /dev/fd/7; } 8<&0; } 7<&0";
    assert_eq!(shell(&Folder::new(), script).success(), "2\n3\n1\n");
}

#[test]
fn the_filter_gets_the_time_zone_and_no_other_variable() {
    let folder = Folder::new();
    let hour = r#"jq -nr '0 | strflocaltime("%H %Z")'"#;
    assert_eq!(shell(&folder, &format!("export TZ=JST-9; {hour}")).success(), "09 JST\n");
    let typo = shell(&folder, &format!("export TZ=Asia/Tokio; {hour}"));
    assert_contains(&typo.stderr, "time zone Asia/Tokio");
    for (setting, seen) in
        [("export TZ=UTC", "\"UTC\""), ("export TZ=", "\"\""), ("unset TZ", "null")]
    {
        let script = format!("{setting}; export OTHER=1; jq -nc '[$ENV.TZ, $ENV.OTHER]'");
        assert_eq!(shell(&folder, &script).success(), format!("[{seen},null]\n"));
    }
}

#[test]
fn it_leaves_stdin_alone_when_it_has_no_use_for_it() {
    let folder = Folder::new();
    folder.write("a.json", "1");
    assert_eq!(
        shell(&folder, "echo kept | { jq -n 0; jq . a.json; cat; }").success(),
        "0\n1\nkept\n"
    );
}

#[test]
fn it_exits_as_jq_does_and_explains_once() {
    let folder = Folder::new();
    for (script, code, cause) in [
        ("echo 5 | jq '.[]'", 5, "Cannot iterate over number"),
        ("jq -n '.['", 3, "syntax error"),
        ("jq -n '\"stop\" | halt_error(7)'", 7, "stop"),
        ("jq . missing.json", 2, "missing.json"),
        ("jq -n --argjson a nope .", 2, "--argjson a"),
        ("echo '{' | jq .", 2, "not valid JSON"),
        ("jq -e .", 2, "only some of jq's flags"),
        ("jq length <.", 2, "cannot read stdin"),
        ("jq -n 1 >/dev/full", 2, "cannot write the output"),
    ] {
        let ran = shell(&folder, script);
        assert_eq!((ran.code, ran.stdout.as_str()), (Some(code), ""), "{script}: {ran:?}");
        assert_contains(&ran.stderr, cause);
        assert!(!ran.stderr.contains("exited with"), "{ran:?}");
    }
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    let ran = shell(&Folder::new(), "{ jq -n 'repeat(1)'; echo $? >&2; } | head -n 1");
    assert_eq!((ran.stdout.as_str(), ran.stderr.as_str()), ("1\n", "141\n"));
}

#[test]
fn it_streams_past_the_limits_of_a_call() {
    let folder = Folder::new();
    let line = format!("\"{}\"\n", "x".repeat(997));
    let input = folder.write("in", line.repeat(20_000));
    let mut command = folder.command("toolcell", &["jq", "."]);
    assert!(Ran::of(command.stdin(File::open(input).unwrap())).success() == line.repeat(20_000));
}

#[test]
fn it_answers_each_line_as_it_comes_and_ctrl_c_leaves_nothing_behind() {
    // A test run that a script put in the background ignores SIGINT, and so would its children.
    let mut command = Command::new("env");
    command.arg("--default-signal=INT").arg(program("toolcell")).args(["jq", ".+1"]);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.process_group(0).spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    let (lines, answers) = std::sync::mpsc::channel();
    let stdout = BufReader::new(child.stdout.take().unwrap());
    std::thread::spawn(move || stdout.lines().try_for_each(|line| lines.send(line.unwrap())));
    for number in 1..3 {
        writeln!(stdin, "{number}").unwrap();
        assert_eq!(answers.recv_timeout(toolcell_harness::PATIENCE), Ok((number + 1).to_string()));
    }

    let started = processes::descendants(child.id());
    assert!(started.len() >= 3);
    killpg(Pid::from_raw(child.id() as i32), Signal::SIGINT).unwrap();
    let ended = child.wait_with_output().unwrap();
    assert_eq!((ended.status.signal(), ended.stderr), (Some(Signal::SIGINT as i32), vec![]));
    started.into_iter().for_each(await_death);
}
