//! The size of a request, and the number of calls that wait.

use nix::sys::signal::Signal;
use serde_json::{Value, json};
use toolcell_harness::web::{TOKEN, Web, request};
use toolcell_harness::{Daemon, Folder, Mcp, assert_contains, eventually, hello, processes};

use crate::{MEMORY_CAP, POLICY, assert_serves, capped, serve};

const REQUEST: usize = 16 << 20;
const WAITING: usize = 256;
const IN_FLIGHT: usize = 512;

const WAIT: &str = "[tools.wait]\ndescription = 'Waits.'\ncommand = ['sleep', '600']";

/// Tries calls of exactly these sizes, whose id comes last. `ask` returns the answer to one.
fn try_sizes(sizes: [usize; 2], mut ask: impl FnMut(&str) -> Value) {
    let head = r#"{"jsonrpc":"2.0","method":"tools/call","params":{"name":"jq_filter","arguments":{"filter_expr":"length","json_input":"\""#;
    let tail = r#"\""}},"id":"big"}"#;
    for size in sizes {
        let length = size - head.len() - tail.len();
        let answer = ask(&[head, &"x".repeat(length), tail].concat());
        assert_eq!(answer["id"], "big");
        if size <= REQUEST {
            assert_eq!(answer["result"]["content"][0]["text"], format!("{length}\n"), "{answer}");
        } else {
            assert_contains(&answer["error"].to_string(), "16 MiB");
            assert_contains(&answer["error"].to_string(), "`files`");
        }
    }
}

fn try_sizes_on_every_transport(sizes: [usize; 2]) {
    let folder = Folder::new();
    let mut mcp = serve(&folder, "");
    try_sizes(sizes, |call| {
        mcp.send_line(call);
        mcp.receive().unwrap()
    });

    let flags = ["serve", "--http", "0", "--sse", "--policy", &folder.write_policy(POLICY)];
    let web = Web::spawn(&folder, capped(&folder, "toolcell", &flags).env("TOOLCELL_TOKEN", TOKEN));
    let (mut events, messages) = web.sse();
    for route in ["POST /mcp", &messages] {
        try_sizes(sizes, |call| {
            let response = web.send(route, &[], call).head();
            assert_eq!(response.status == 413, call.len() > REQUEST);
            if response.status == 202 { events.next_message() } else { response.json() }
        });
    }
}

#[test]
fn a_request_one_byte_too_large_is_refused_and_the_largest_runs() {
    try_sizes_on_every_transport([REQUEST + 1, REQUEST]);
}

#[test]
#[ignore = "needs a release build"]
fn a_request_larger_than_memory_is_refused() {
    try_sizes_on_every_transport([2 * MEMORY_CAP, 1000]);
}

#[test]
#[ignore = "needs a release build"]
fn a_batch_of_millions_is_refused() {
    let folder = Folder::new();
    let mut mcp = Mcp::spawn(&mut capped(&folder, "toolcell", &["serve", "--root", "."]));
    mcp.result("initialize", hello("2025-03-26"));
    mcp.send_line(format!("[{}0]", "0,".repeat(7_999_999)));
    assert_contains(&mcp.receive().unwrap()["error"].to_string(), "has 8000000");
    assert_serves(&mut mcp);
}

fn cancel(mcp: &mut Mcp, id: u64) {
    mcp.notify("notifications/cancelled", json!({"requestId": id}));
}

#[test]
fn calls_wait_up_to_the_limit_and_a_flood_hears_busy_at_once() {
    const FLOOD: usize = 8 * WAITING;
    let folder = Folder::new();
    let mut mcp = serve(&folder, &format!("concurrency = 1\n{WAIT}"));
    let running = mcp.start_call("wait", "{}");
    processes::await_descendant(mcp.child.id(), "sleep");

    let echo = |id| json!({"name": "jq_filter", "arguments": {"filter_expr": format!("{id}")}});
    for id in 1000..1000 + WAITING + FLOOD {
        mcp.send_line(request(id as u64, "tools/call", echo(id)));
    }
    for _ in 0..FLOOD {
        let refused = mcp.receive().unwrap()["result"].take();
        assert_eq!(refused["isError"], true);
        assert_contains(&refused["content"].to_string(), "busy");
    }
    cancel(&mut mcp, running);
    for _ in 0..WAITING {
        let answer = mcp.receive().unwrap();
        assert_eq!(answer["result"]["content"][0]["text"], format!("{}\n", answer["id"]));
    }
    assert_serves(&mut mcp);
}

#[test]
fn a_front_end_full_of_calls_says_busy_and_still_reads() {
    let folder = Folder::new();
    let daemon = Daemon::start(&folder, &format!("{POLICY}{WAIT}"));
    let mut mcp =
        Mcp::connect(&mut capped(&folder, "toolcell", &["serve", "--socket", &daemon.socket]));
    // While it is stopped, no call ends.
    daemon.signal(Signal::SIGSTOP);
    let held: Vec<_> = (0..IN_FLIGHT).map(|_| mcp.start_call("wait", "{}")).collect();
    let one_more = mcp.call("wait", "{}");
    mcp.result("ping", json!({}));
    held.into_iter().for_each(|id| cancel(&mut mcp, id));
    mcp.result("ping", json!({}));
    daemon.signal(Signal::SIGCONT);

    assert_contains(&one_more.error(), "busy");
    assert_eq!(mcp.backlog.front(), None);
    eventually("the daemon has seen the cancellations", || {
        !mcp.call("jq_filter", json!({"filter_expr": "1"})).is_error()
    });
}
