//! JSON-RPC batches, which revision 2025-03-26 alone has.

use serde_json::{Value, json};
use toolcell_harness::{Folder, Mcp, assert_contains};

use crate::web::{Response, Web, notification, request};
use crate::{POLICY, await_death, await_descendant, hello, jq};

const REVISION: &str = "2025-03-26";

fn connect(folder: &Folder, policy: &str) -> Mcp {
    let policy = folder.write_policy(policy);
    let mut mcp = Mcp::spawn(&mut folder.command("toolcell", &["serve", "--policy", &policy]));
    mcp.result("initialize", hello(REVISION));
    mcp
}

fn serve(folder: &Folder) -> (Web, String) {
    let web = Web::start(folder, &["--sse", "--policy", &folder.write_policy(POLICY)]);
    let response = web.send("POST /mcp", &[], &request(0, "initialize", hello(REVISION))).head();
    (web, response.header("mcp-session-id").unwrap())
}

fn batch(members: &[String]) -> String {
    format!("[{}]", members.join(","))
}

fn call(id: u64, tool: &str, arguments: impl std::fmt::Display) -> String {
    request(id, "tools/call", format!(r#"{{"name":"{tool}","arguments":{arguments}}}"#))
}

fn cancel(id: u64) -> String {
    notification("notifications/cancelled", json!({"requestId": id}))
}

fn mixed() -> String {
    batch(&[
        call(1, "jq_filter", r#"{"filter_expr":".","json_input":12345678901234567891}"#),
        cancel(99),
        call(2, "no_such", "{}"),
        request(3, "initialize", hello(REVISION)),
        batch(&[request(9, "ping", "{}")]),
        request(4, "ping", "{}"),
    ])
}

#[track_caller]
fn assert_answers_mixed(answers: Value) {
    let mut answers = answers.as_array().expect("an array").clone();
    answers.sort_by_key(|answer| answer["id"].as_u64());
    let summary = answers.iter().map(|answer| json!([answer["id"], answer["error"]["code"]]));
    assert_eq!(
        Value::from_iter(summary),
        json!([[null, -32600], [1, null], [2, -32602], [3, -32600], [4, null]])
    );
    assert_eq!(answers[1]["result"]["content"][0]["text"], "12345678901234567891\n");
}

fn all_events(mut response: Response) -> Value {
    assert_eq!(response.header("content-type").unwrap(), "text/event-stream");
    let data = std::iter::from_fn(|| response.next_data());
    data.map(|data| serde_json::from_str::<Value>(&data).unwrap()).collect()
}

#[test]
fn each_request_of_a_batch_is_answered_on_every_transport() {
    let folder = Folder::new();
    let mut mcp = connect(&folder, POLICY);
    mcp.send_line(batch(&[cancel(99)]));
    mcp.send_line(mixed());
    mcp.close_stdin();
    assert_answers_mixed(mcp.receive().unwrap());
    assert_eq!(mcp.receive(), None);

    let (web, session) = serve(&folder);
    for header in [("Mcp-Session-Id", &*session), ("MCP-Protocol-Version", REVISION)] {
        assert_answers_mixed(all_events(web.send("POST /mcp", &[header], &mixed()).head()));
        assert_eq!(web.send("POST /mcp", &[header], &batch(&[cancel(99)])).head().status, 202);
    }

    let mut events = web.send("GET /sse", &[], "").head();
    let route = format!("POST {}", events.next_data().unwrap());
    web.send(&route, &[], &request(0, "initialize", hello(REVISION))).head();
    events.next_message();
    assert_eq!(web.send(&route, &[], &mixed()).head().status, 202);
    assert_answers_mixed(events.next_message());
}

#[test]
fn other_revisions_refuse_a_batch() {
    let folder = Folder::new();
    let mut mcp = folder.serve_policy(POLICY);
    mcp.send_line(mixed());
    assert_contains(&mcp.receive().unwrap()["error"].to_string(), "each message by itself");

    let (web, _) = serve(&folder);
    for header in [("Mcp-Session-Id", &*web.session()), ("MCP-Protocol-Version", "2025-06-18")] {
        let refused = web.send("POST /mcp", &[header], &mixed()).head();
        assert_eq!(refused.status, 400);
        assert_contains(&refused.json()["error"].to_string(), "each message by itself");
    }
}

#[test]
fn a_batch_that_is_empty_too_long_or_broken_gets_one_error() {
    let folder = Folder::new();
    let mut mcp = connect(&folder, POLICY);
    let pings = |count| batch(&Vec::from_iter((0..count).map(|id| request(id, "ping", "{}"))));
    for (line, why) in [(pings(0), "has 0"), (pings(257), "has 257"), ("[{},".into(), "as JSON")] {
        mcp.send_line(line);
        assert_contains(&mcp.receive().unwrap()["error"].to_string(), why);
    }
}

#[test]
fn the_longest_batch_of_calls_is_served_whole() {
    let folder = Folder::new();
    let mut mcp = connect(&folder, "[bundles.jq]\n[limits]\nconcurrency = 1\ntimeout = '600s'");
    mcp.send_line(batch(&Vec::from_iter((0..256).map(|id| call(id, "jq_filter", jq("1"))))));
    let answers = mcp.receive().unwrap();
    let texts = answers.as_array().unwrap().iter().map(|it| &it["result"]["content"][0]["text"]);
    assert_eq!(Vec::from_iter(texts), ["1\n"; 256]);
}

#[test]
fn requests_with_one_id_are_each_answered() {
    let folder = Folder::new();
    let mut mcp = connect(&folder, POLICY);
    let calls = ["1", "2"].map(|filter| call(3, "jq_filter", jq(filter)));
    let pings = [3, 3, 4].map(|id| request(id, "ping", "{}"));
    mcp.send_line([batch(&[&calls[..], &pings].concat()), calls.join("\n")].join("\n"));
    mcp.close_stdin();
    let (arrays, singles): (Vec<_>, Vec<_>) =
        std::iter::from_fn(|| mcp.receive()).partition(Value::is_array);
    let summary = |answers: &[Value]| {
        let brief = |it: &Value| format!("{} {}", it["id"], it["result"]["content"][0]["text"]);
        let mut briefs = Vec::from_iter(answers.iter().map(brief));
        briefs.sort();
        briefs.join(", ")
    };
    assert_eq!(summary(&singles), r#"3 "1\n", 3 "2\n""#);
    assert_eq!(
        summary(arrays[0].as_array().unwrap()),
        r#"3 "1\n", 3 "2\n", 3 null, 3 null, 4 null"#
    );
}

#[test]
fn a_client_that_does_not_read_holds_up_no_other_batch() {
    let folder = Folder::new();
    let (web, uri) = crate::serve_a_huge_file(&folder);
    let read = batch(&[request(1, "resources/read", json!({"uri": uri}))]);
    let mut unread = web.send("POST /mcp", &[], &read).head();

    let small =
        [request(1, "ping", "{}"), request(2, "tools/list", "{}"), call(3, "jq_filter", jq("1"))];
    let answers = all_events(web.send("POST /mcp", &[], &batch(&small)).head());
    assert_eq!(answers.as_array().unwrap().len(), 3);
    // Had the batch waited, it would have been until this connection was closed.
    assert!(unread.next_data().unwrap().len() > 48_000_000);
}

#[test]
fn a_cancelled_member_is_left_out_of_the_answer() {
    let folder = Folder::new();
    let members = batch(&[request(2, "ping", "{}"), call(1, "wait", "{}")]);
    let rest = json!([{"jsonrpc": "2.0", "id": 2, "result": {}}]);

    let mut mcp = connect(&folder, POLICY);
    mcp.send_line(&members);
    let tool = await_descendant(mcp.child.id(), "sleep");
    mcp.send_line(cancel(1));
    await_death(tool);
    assert_eq!(mcp.receive().unwrap(), rest);

    let (web, session) = serve(&folder);
    let post = |body: &str| web.send("POST /mcp", &[("Mcp-Session-Id", &session)], body);
    let pending = post(&members);
    let tool = await_descendant(web.child.id(), "sleep");
    post(&batch(&[cancel(1)])).head();
    await_death(tool);
    assert_eq!(all_events(pending.head()), rest);
}

#[test]
fn over_http_a_batch_has_progress_and_ends_with_its_connection() {
    let folder = Folder::new();
    let (web, _) = serve(&folder);
    let params = json!({"name": "greet_and_wait", "_meta": {"progressToken": 1}});
    let members = batch(&[request(1, "tools/call", params)]);
    assert_eq!(web.send("POST /mcp", &[("Accept", "text/html")], &members).head().status, 406);
    let mut events = web.send("POST /mcp", &[], &members).head();
    assert_eq!(events.next_message()["params"]["message"], "hello");
    let tool = await_descendant(web.child.id(), "sleep");
    drop(events);
    await_death(tool);
}

#[test]
fn answers_too_large_to_gather_come_in_several_arrays() {
    let folder = Folder::new();
    let mut mcp = connect(&folder, "[bundles.jq]\n[limits]\nreply = '16MiB'\ntimeout = '600s'");
    let calls = (0..6).map(|id| call(id, "jq_filter", jq(r#""x" * 4000000"#)));
    mcp.send_line(batch(&Vec::from_iter(calls)));
    let sizes = [(); 2].map(|()| {
        let size = |answer: &Value| answer["result"]["content"][0]["text"].as_str().unwrap().len();
        Vec::from_iter(mcp.receive().unwrap().as_array().unwrap().iter().map(size))
    });
    assert_eq!(sizes.concat(), [4_000_003; 6]);
}
