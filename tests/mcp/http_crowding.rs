//! HTTP clients that hold connections, send slowly or do not read, and what is left for the others.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};
use toolcell_harness::{Folder, PATIENCE, eventually};

use crate::web::{TOKEN, Web, request};
use crate::{jq, peak_mebibytes};

fn connect(web: &Web) -> TcpStream {
    let stream = TcpStream::connect(("127.0.0.1", web.port)).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream
}

/// Starts a POST whose body is yet to come.
fn start_post(web: &Web, framing: &str) -> TcpStream {
    let mut stream = connect(web);
    let head = format!(
        "POST /mcp HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {TOKEN}\r\n\
         Content-Type: application/json\r\nAccept: application/json, text/event-stream\r\n\
         Connection: close\r\n{framing}\r\n\r\n"
    );
    stream.write_all(head.as_bytes()).unwrap();
    stream
}

fn is_open_and_silent(mut stream: &TcpStream) -> bool {
    stream.set_nonblocking(true).unwrap();
    stream.read(&mut [0]).is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
}

fn assert_serves(web: &Web) {
    let answer = web.modern("tools/call", json!({"name": "jq_filter", "arguments": jq("1")}));
    assert_eq!(answer.json()["result"]["content"][0]["text"], "1\n");
}

#[test]
fn the_oldest_connection_without_a_token_makes_room() {
    let folder = Folder::new();
    let web = Web::start(&folder, &["--root", "."]);
    let member = start_post(&web, "Content-Length: 9");
    let oldest = connect(&web);
    assert_serves(&web);
    let strangers: Vec<_> = (0..520).map(|_| connect(&web)).collect();
    assert_serves(&web);
    assert!(!is_open_and_silent(&oldest));
    assert!(is_open_and_silent(&member));
    assert!(strangers.iter().filter(|it| is_open_and_silent(it)).count() > 500);
}

#[test]
fn bodies_that_never_come_hold_up_nobody() {
    let folder = Folder::new();
    let web = Web::start(&folder, &["--root", "."]);
    let framings = ["Transfer-Encoding: chunked", "Content-Length: 16777216"].repeat(5);
    let silent: Vec<_> = framings.iter().map(|framing| start_post(&web, framing)).collect();
    assert_serves(&web);
    let large = request(1, "ping", "{}") + &" ".repeat(200_000);
    assert_eq!(web.send("POST /mcp", &[], &large).head().status, 200);
    assert!(silent.iter().all(is_open_and_silent));
}

#[test]
fn half_sent_bodies_past_the_budget_let_small_requests_through_and_all_finish() {
    let folder = Folder::new();
    let web = Web::start(&folder, &["--root", "."]);
    // Refused at its first byte once it is whole, which keeps the test quick.
    let body = vec![b'x'; 12 << 20];
    let (half_sent, halves) = std::sync::mpsc::channel();
    let hold = std::sync::RwLock::new(());
    thread::scope(|scope| {
        let held = hold.write().unwrap();
        for _ in 0..7 {
            scope.spawn(|| {
                let mut stream = start_post(&web, &format!("Content-Length: {}", body.len() + 1));
                stream.write_all(&body).unwrap();
                half_sent.send(()).unwrap();
                drop(hold.read());
                stream.write_all(b"x").unwrap();
                assert!(std::io::read_to_string(stream).unwrap().starts_with("HTTP/1.1 400"));
            });
        }
        halves.recv_timeout(PATIENCE).unwrap();
        assert_serves(&web);
        drop(held);
    });
}

#[test]
fn unread_replies_hold_back_large_outputs_until_they_are_gone() {
    let folder = Folder::new();
    folder.write("data/big", "x".repeat(8_000_000));
    let policy =
        "[bundles.jq]\n[roots.data]\npath = 'data'\n[limits]\nconcurrency = 2\ntimeout = '600s'";
    let web = Web::start(&folder, &["--policy", &folder.write_policy(policy)]);
    let uri = format!("file://{}", folder.path("data/big"));
    let read = || web.send("POST /mcp", &[], &request(1, "resources/read", json!({"uri": uri})));
    let mut unread: Vec<_> = (0..24).map(|_| read()).collect();

    let mut before = 0;
    eventually("the replies stand still", || {
        thread::sleep(Duration::from_secs(2));
        let now = unread.iter().filter(|pending| pending.has_begun()).count();
        std::mem::replace(&mut before, now) == now && now >= 5
    });
    assert!(before < 10, "{before} replies are held");
    let peak = peak_mebibytes(web.child.id());
    assert!(peak < 150, "{peak} MiB");
    assert!(web.modern("tools/list", json!({})).json()["result"]["tools"].is_array());

    let waiting = unread.swap_remove(unread.iter().position(|it| !it.has_begun()).unwrap());
    drop(unread);
    let answer: Value = waiting.json();
    assert_eq!(answer["result"]["contents"][0]["text"].as_str().unwrap().len(), 8_000_000);
}

#[test]
fn unread_replies_do_not_hold_back_an_output_that_is_paged() {
    let folder = Folder::new();
    let (web, uri) = crate::serve_a_huge_file(&folder);
    let unread = web.send("POST /mcp", &[], &request(1, "resources/read", json!({"uri": uri})));
    let unread = unread.head();

    let call = json!({"name": "jq_filter", "arguments": jq("range(100000)")});
    let answer = web.modern("tools/call", call).json();
    assert!(answer["result"]["content"][0]["text"].as_str().unwrap().starts_with("0\n1\n"));
    // Had the call waited, it would have been until this connection was closed.
    assert_eq!(unread.json()["result"]["contents"][0]["text"].as_str().unwrap().len(), 48_000_000);
}
