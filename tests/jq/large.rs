//! Inputs at the sizes that the manual promises, under the default memory limit.

use std::fs::File;
use std::io::{self, Write};
use std::thread;

use serde_json::json;
use toolcell_harness::assert_contains;
use toolcell_harness::forms::gzip;

use crate::data::{document, lines};
use crate::{Engine, Server, streams};

const PATIENT: &str = "[limits]\ntimeout = \"300s\"\n";

#[test]
#[ignore = "needs a release build and 200 MB of disk"]
fn a_document_of_200_mb() {
    let mut server = Server::with_policy(Engine::Embedded, PATIENT);
    let text = document(2_100_000);
    assert!(text.len() > 200_000_000);
    server.write("big.json", text);
    for (filter, expected) in [
        ("[.items[] | select(.active)] | length", "700000\n"),
        (".items | group_by(.city) | map(length)", "[525000,525000,525000,525000]\n"),
        ("[.. | numbers] | length", "4200000\n"),
    ] {
        assert_eq!(server.on_files(filter, &["big.json"]).output(), expected, "{filter}");
    }
    assert_contains(
        server.mcp.call("jq_shape", json!({"files": "big.json"})).output(),
        "items:arr[2100000] of obj",
    );
}

#[test]
#[ignore = "needs a release build and 2 GB of disk"]
fn json_lines_of_2_gb_in_a_file_packed_and_on_stdin() {
    const COPIES: usize = 230;
    let mut server = Server::with_policy(Engine::Embedded, PATIENT);
    let part = lines(99_000);
    assert!(part.len() * COPIES > 2 << 30);
    let path = server.write("big.jsonl", "");
    let mut file = File::create(&path).unwrap();
    (0..COPIES).for_each(|_| file.write_all(part.as_bytes()).unwrap());
    server.write("big.jsonl.gz", gzip(&part).repeat(COPIES));

    let count = "reduce (inputs | select(.id == 7)) as $_ (0; . + 1)";
    assert_eq!(
        server.on_files("select(.id == 7).city", &["big.jsonl"]).output(),
        "\"Kyiv\"\n".repeat(COPIES)
    );
    assert_eq!(server.on_files(count, &["big.jsonl.gz"]).output(), format!("{COPIES}\n"));
    let mut child = streams::start(Engine::Embedded, &server.folder, &[count]);
    let mut stdin = child.stdin.take().unwrap();
    thread::spawn(move || io::copy(&mut File::open(path).unwrap(), &mut stdin));
    assert_eq!(child.wait_with_output().unwrap().stdout, format!("{COPIES}\n").as_bytes());
}

#[test]
#[ignore = "needs jq 1.8"]
fn a_glob_of_10000_files() {
    for engine in [Engine::Embedded, Engine::Jq18] {
        let mut server = Server::start(engine);
        for index in 0..10_000 {
            server.write(&format!("{}/{index}.json", index % 10), format!(r#"{{"n":{index}}}"#));
        }
        assert_eq!(server.on_files("[inputs.n] | add", &["**/*.json"]).output(), "49995000\n");
        assert_eq!(
            server.on_files("select(.n == 4321) | input_filename", &["**/*.json"]).output(),
            "\"1/4321.json\"\n"
        );
    }
}

#[test]
#[ignore = "needs jq 1.8 and a release build"]
fn what_jq_does_within_a_memory_limit_the_embedded_engine_does_too() {
    let inputs = [
        (document(120_000), "[.. | numbers] | length"),
        (format!("[{}0]", "1.5,".repeat(1_500_000)), "add"),
        (format!("[{}0]", "nan,123456789012345678901234567890,".repeat(300_000)), "length"),
        (format!("{{\"text\":\"{}\"}}", "x".repeat(70_000_000)), ".text | length"),
        ("{\"a\":1}".repeat(1_000_000), "reduce inputs.a as $a (0; . + $a)"),
    ];
    let mut servers = [Engine::Jq18, Engine::Embedded]
        .map(|engine| Server::with_policy(engine, &format!("{PATIENT}memory = \"256MiB\"")));
    for (text, filter) in inputs {
        let [by_jq, embedded] = servers.each_mut().map(|server| {
            server.write("input.json", &text);
            server.on_files(filter, &["input.json"]).output().to_string()
        });
        assert_eq!(embedded, by_jq, "{filter}");
    }
}
