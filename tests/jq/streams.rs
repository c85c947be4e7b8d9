//! `toolcell jq` in a pipe, where a test can act while a call is under way.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, Stdio};

use toolcell_harness::{Folder, assert_contains};

use crate::data::lines;
use crate::{Engine, on_every_engine};

on_every_engine!(
    a_result_comes_before_the_next_input,
    a_file_cut_short_during_the_call_is_an_error,
    exit_codes_are_those_of_jq
);

pub fn start(engine: Engine, folder: &Folder, arguments: &[&str]) -> Child {
    let mut command = folder.command("toolcell", &["jq"]);
    command.args(engine.program().iter().flat_map(|program| ["--jq", program])).args(arguments);
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .expect("toolcell starts")
}

fn a_result_comes_before_the_next_input(engine: Engine) {
    let folder = Folder::new();
    for filter in [". + 1", "inputs + 1"] {
        let mut child = start(engine, &folder, &[filter]);
        let mut stdin = child.stdin.take().unwrap();
        let mut results = BufReader::new(child.stdout.take().unwrap()).lines();
        for number in 1..4 {
            writeln!(stdin, "{number}").unwrap();
            assert_eq!(results.next().unwrap().unwrap(), (number + 1).to_string());
        }
        drop(stdin);
        assert!(child.wait().unwrap().success());
    }
}

/// The output is far larger than all the buffers on its way, so the cell waits until it is read.
fn a_file_cut_short_during_the_call_is_an_error(engine: Engine) {
    let folder = Folder::new();
    let text = lines(200_000);
    let path = folder.write("long.jsonl", &text);
    let mut child = start(engine, &folder, &["-c", "inputs | (., ., .)", "long.jsonl"]);
    child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    let end_of_a_line = text[..text.len() * 9 / 10].rfind('\n').unwrap() + 1;
    File::options().write(true).open(path).unwrap().set_len(end_of_a_line as u64).unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert_contains(&String::from_utf8_lossy(&output.stderr), "long.jsonl: it was cut short");
}

fn exit_codes_are_those_of_jq(engine: Engine) {
    let folder = Folder::new();
    folder.write("one.json", "1");
    folder.write("bad.json", "[");
    for (arguments, code) in [
        (&["."][..], 0),
        (&[".", "bad.json"], 2),
        (&[".[", "one.json"], 3),
        (&[".a", "one.json"], 5),
        (&["-n", "{} | halt_error(7)"], 7),
    ] {
        let output = start(engine, &folder, arguments).wait_with_output().unwrap();
        assert_eq!(output.status.code(), Some(code), "{arguments:?}: {output:?}");
    }
}
