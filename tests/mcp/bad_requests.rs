//! Clients that send the wrong thing, too much, or stop reading.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;
use std::thread;

use serde_json::{Value, json};
use toolcell_harness::{Daemon, Folder, Mcp, assert_contains, eventually};

use crate::web::request;
use crate::{POLICY, hello, jq, modern, peak_mebibytes};

#[test]
fn every_bad_line_is_answered_and_the_connection_goes_on() {
    let folder = Folder::new();
    let mut mcp = folder.serve_policy(POLICY);
    let deep = "[".repeat(200) + &"]".repeat(200);
    let ping =
        |meta: &str| request(90, "ping", format!(r#"{{"_meta":{{"x":{meta}}}}}"#)).into_bytes();
    let not_utf8 =
        ping(r#""~""#).iter().map(|&byte| if byte == b'~' { 0xff } else { byte }).collect();
    let cases: [(Vec<u8>, Value, i32); 13] = [
        (r#"{"jsonrpc":"2.0","id":null,"method":"ping"}"#.into(), Value::Null, -32600),
        ("hello".into(), Value::Null, -32700),
        ("5".into(), Value::Null, -32600),
        (format!("[{}]", request(90, "ping", "{}")).into(), Value::Null, -32600),
        (r#"{"jsonrpc":"2.0","id":90,"method":"ping","params":{"#.into(), json!(90), -32700),
        (r#"{"id":90}"#.into(), json!(90), -32600),
        (ping(&deep), json!(90), -32700),
        (ping("1e999"), json!(90), -32700),
        (ping(r#""\ud800""#), json!(90), -32700),
        (not_utf8, json!(90), -32700),
        (ping(&format!("[{}0]", "0,".repeat(1 << 20))), json!(90), -32600),
        (
            request(90, "tools/call", r#"{"name":"count","arguments":[1]}"#).into(),
            json!(90),
            -32602,
        ),
        (request(90, "no/such", "{}").into(), json!(90), -32601),
    ];
    for (index, (line, id, code)) in cases.into_iter().enumerate() {
        mcp.send_line(line);
        let answer = mcp.receive().unwrap();
        assert_eq!(
            (&answer["id"], &answer["error"]["code"]),
            (&id, &json!(code)),
            "{index}: {answer}"
        );
    }
    assert_eq!(mcp.call("jq_filter", jq("1")).output(), "1\n");
}

#[test]
fn arguments_that_only_jq_can_read_reach_it() {
    let folder = Folder::new();
    let mut mcp = folder.serve_policy(POLICY);
    let deep = "[".repeat(200) + &"]".repeat(200);
    for (input, filter, output) in
        [(&*deep, "[paths] | length", "199\n"), ("[1e999]", ".[0] > 1", "true\n")]
    {
        let arguments = format!(r#"{{"filter_expr":"{filter}","json_input":{input}}}"#);
        assert_eq!(mcp.call("jq_filter", arguments).output(), output);
    }
}

#[test]
fn a_stray_response_before_the_handshake_is_ignored() {
    let folder = Folder::new();
    let mut mcp = Mcp::spawn(&mut folder.command("toolcell", &["serve", "--root", "."]));
    mcp.send_line(r#"{"jsonrpc":"2.0","id":1,"result":{}}"#);
    assert_eq!(mcp.result("initialize", hello("2025-11-25"))["serverInfo"]["name"], "toolcell");
}

#[test]
fn a_client_that_stops_reading_holds_its_calls_back_until_it_reads_again() {
    const CALLS: u64 = 200;
    let folder = Folder::new();
    let daemon = Daemon::start(
        &folder,
        "[tools.big]\ndescription = 'Prints.'\ncommand = ['printf', '%01500000d']\n\
         [limits]\nreply = '16MiB'\ntimeout = '600s'\nconcurrency = 4",
    );
    let mut command = folder.command("toolcell", &["serve", "--socket", &daemon.socket]);
    let mut server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut stdin = server.stdin.take().unwrap();
    let calls = (1..=CALLS).map(|id| request(id, "tools/call", r#"{"name":"big"}"#) + "\n");
    let calls: String = calls.collect();
    write!(stdin, "{}\n{calls}", request(0, "initialize", hello("2025-11-25"))).unwrap();

    let counts = || {
        let status = folder.run("toolcell", &["status", "--json", "--socket", &daemon.socket]);
        serde_json::from_str::<Value>(&status.success()).unwrap()["calls"].take()
    };
    let mut before = Value::Null;
    eventually("the calls stand still", || {
        thread::sleep(std::time::Duration::from_millis(500));
        let now = counts();
        std::mem::replace(&mut before, now.clone()) == now && now["succeeded"] != 0
    });
    assert!(before["waiting"].as_u64().unwrap() > CALLS / 2, "{before}");
    assert!(peak_mebibytes(server.id()) < 100);

    // Reading it all would take long; that the calls move again shows in a tenth.
    let answers = BufReader::new(server.stdout.take().unwrap()).lines().skip(1);
    let longest_string = |answer: String| answer.split('"').map(str::len).max().unwrap();
    let sizes: Vec<_> = answers.take(20).map(Result::unwrap).map(longest_string).collect();
    assert_eq!(sizes, [1_500_000; 20]);
    server.wait().unwrap();
}

#[test]
fn a_log_that_nobody_reads_stops_nothing() {
    let folder = Folder::new();
    let daemon = Daemon::start(&folder, POLICY);
    let mut command = folder.command("toolcell", &["serve", "--socket", &daemon.socket]);
    command.env("TOOLCELL_LOG", "trace").stderr(Stdio::piped());
    let mut server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut stdin = server.stdin.take().unwrap();
    let mut answers = BufReader::new(server.stdout.take().unwrap()).lines();
    writeln!(stdin, "{}", request(0, "initialize", hello("2025-11-25"))).unwrap();
    answers.next().unwrap().unwrap();
    for id in 1..1000 {
        writeln!(stdin, "{}", request(id, "ping", "{}")).unwrap();
        assert_contains(&answers.next().unwrap().unwrap(), &format!(r#""id":{id},"result""#));
    }
    drop(stdin);
    assert!(server.wait().unwrap().success());
}

#[test]
fn subscriptions_are_bounded_and_hold_up_no_call() {
    let folder = Folder::new();
    let mut mcp = Mcp::spawn(&mut folder.command("toolcell", &["serve", "--root", "."]));
    let wanted = modern(json!({"notifications": {"toolsListChanged": true}}));
    for _ in 0..256 {
        mcp.send("subscriptions/listen", &wanted);
        mcp.await_notification("notifications/subscriptions/acknowledged");
    }
    assert_contains(&mcp.request("subscriptions/listen", wanted)["error"].to_string(), "too many");
    let call = modern(json!({"name": "jq_filter", "arguments": jq("1")}));
    assert_eq!(mcp.result("tools/call", call)["content"][0]["text"], "1\n");
}
