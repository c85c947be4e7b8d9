//! Streamable HTTP and HTTP+SSE.

use std::io::{Read, Write};

use nix::sys::signal::Signal;
use serde_json::json;
use toolcell_harness::{Daemon, Folder, assert_contains, eventually};

use crate::web::{Web, notification, request};
use crate::{POLICY, await_death, await_descendant, jq};

fn serve(folder: &Folder) -> Web {
    Web::start(folder, &["--sse", "--policy", &folder.write_policy(POLICY)])
}

#[test]
fn arguments_keep_their_digits_and_key_order_on_both_transports() {
    let folder = Folder::new();
    let web = serve(&folder);
    let input = r#"{"b":12345678901234567891,"a":1.10}"#;
    let arguments = format!(r#"{{"filter_expr":".","compact":true,"json_input":{input}}}"#);
    let call =
        request(2, "tools/call", format!(r#"{{"name":"jq_filter","arguments":{arguments}}}"#));
    let (mut events, messages) = web.sse();
    web.send(&messages, &[], &call).head();
    for answer in [web.in_session(&web.session(), "POST /mcp", &call).json(), events.next_message()]
    {
        assert_eq!(answer["result"]["content"][0]["text"], format!("{input}\n"));
    }
}

#[test]
fn paging_needs_no_session() {
    let folder = Folder::new();
    let web = serve(&folder);
    let first =
        web.modern("tools/call", json!({"name": "jq_filter", "arguments": jq("[range(9000)]")}));
    let note = first.json()["result"]["content"][1]["text"].take();
    let id = note.as_str().unwrap().split('"').nth(3).unwrap();
    let page = web
        .modern("tools/call", json!({"name": "read_output", "arguments": {"id": id, "offset": 3}}));
    assert!(page.json()["result"]["content"][0]["text"].as_str().unwrap().starts_with("1,2,3"));
}

#[test]
fn progress_streams_ahead_of_the_result() {
    let folder = Folder::new();
    let web = serve(&folder);
    let call = json!({"name": "count", "_meta": {"progressToken": 1}});
    let (events, messages) = web.sse();
    web.send(&messages, &[], &request(2, "tools/call", &call)).head();
    let legacy = web.in_session(&web.session(), "POST /mcp", &request(2, "tools/call", &call));
    for mut stream in [events, legacy.head(), web.modern("tools/call", call).head()] {
        for line in ["1", "2", "3"] {
            assert_eq!(stream.next_message()["params"]["message"], line);
        }
        assert_eq!(stream.next_message()["result"]["content"][0]["text"], "1\n2\n3\n");
    }
}

#[test]
fn a_disconnect_cancels_the_call_before_or_after_its_first_event() {
    let folder = Folder::new();
    let web = serve(&folder);
    let disconnect = |connection: Box<dyn std::any::Any>| {
        let tool = await_descendant(web.child.id(), "sleep");
        drop(connection);
        await_death(tool);
    };
    for name in ["wait", "greet_and_wait"] {
        let params = json!({"name": name, "_meta": {"progressToken": 1}});
        let call = request(2, "tools/call", &params);
        disconnect(Box::new(web.modern("tools/call", params)));
        disconnect(Box::new(web.in_session(&web.session(), "POST /mcp", &call)));
        let (events, messages) = web.sse();
        web.send(&messages, &[], &call).head();
        disconnect(Box::new(events));
        assert_eq!(web.send(&messages, &[], &call).head().status, 404);
    }
}

#[test]
fn a_cancellation_reaches_only_its_own_session() {
    let folder = Folder::new();
    let web = serve(&folder);
    let (mine, other) = (web.session(), web.session());
    let cancel = notification("notifications/cancelled", json!({"requestId": 2}));
    let call = request(2, "tools/call", json!({"name": "wait"}));
    let pending = web.in_session(&mine, "POST /mcp", &call);
    let tool = await_descendant(web.child.id(), "sleep");

    assert_eq!(web.in_session(&other, "POST /mcp", &cancel).head().status, 202);
    web.modern("tools/call", json!({"name": "count"})).json();
    assert!(toolcell_harness::processes::is_alive(tool));

    web.in_session(&mine, "POST /mcp", &cancel).head();
    await_death(tool);
    assert_eq!(pending.head().next_data(), None);
}

#[test]
fn deleting_a_session_ends_its_calls_and_streams() {
    let folder = Folder::new();
    let web = serve(&folder);
    let session = web.session();
    let mut notices = web.in_session(&session, "GET /mcp", "").head();
    let call =
        request(2, "tools/call", json!({"name": "greet_and_wait", "_meta": {"progressToken": 1}}));
    let mut progress = web.in_session(&session, "POST /mcp", &call).head();
    assert_eq!(progress.next_message()["params"]["message"], "hello");
    let tool = await_descendant(web.child.id(), "sleep");

    assert_eq!(web.in_session(&session, "DELETE /mcp", "").head().status, 200);
    await_death(tool);
    assert_eq!((notices.next_data(), progress.next_data()), (None, None));
    assert_eq!(web.in_session(&session, "POST /mcp", &call).head().status, 404);
}

#[test]
fn an_unknown_revision_is_refused_with_every_method() {
    let folder = Folder::new();
    let web = serve(&folder);
    let session = web.session();
    let headers = [("Mcp-Session-Id", &*session), ("MCP-Protocol-Version", "1999-01-01")];
    for route in ["POST /mcp", "GET /mcp", "DELETE /mcp"] {
        assert_eq!(
            web.send(route, &headers, &request(1, "ping", "{}")).head().status,
            400,
            "{route}"
        );
    }
}

#[test]
fn a_reload_is_announced_on_every_kind_of_stream() {
    let folder = Folder::new();
    let daemon = Daemon::start(&folder, POLICY);
    let web = Web::start(&folder, &["--sse", "--socket", &daemon.socket]);
    let (session, (events, _)) = (web.session(), web.sse());
    let wanted = json!({"notifications": {"toolsListChanged": true}});
    let mut subscription = web.modern("subscriptions/listen", wanted).head();
    assert_eq!(subscription.next_message()["method"], "notifications/subscriptions/acknowledged");

    folder.write_policy("[bundles.jq]");
    daemon.signal(Signal::SIGHUP);
    assert_eq!(subscription.next_message()["method"], "notifications/tools/list_changed");
    // A session's stream is opened late here, and still tells what it missed.
    for mut stream in [events, web.in_session(&session, "GET /mcp", "").head()] {
        assert_eq!(stream.next_message()["method"], "notifications/tools/list_changed");
    }
}

#[test]
fn a_bad_body_gets_an_error_with_its_id() {
    let folder = Folder::new();
    let web = serve(&folder);
    let (_events, messages) = web.sse();
    for route in ["POST /mcp", &messages] {
        let broken = web.send(route, &[], r#"{"id":4,"params":{"#).head();
        assert_eq!((broken.status, &broken.json()["id"]), (400, &json!(4)));
    }
}

#[test]
#[ignore = "needs thousands of handshakes"]
fn too_many_sessions_push_out_the_one_idle_longest() {
    let folder = Folder::new();
    let web = serve(&folder);
    let ping =
        |session| web.in_session(session, "POST /mcp", &request(1, "ping", "{}")).head().status;
    let [listening, used, idle] = [(); 3].map(|()| web.session());
    let _stream = web.in_session(&listening, "GET /mcp", "").head();
    for count in 0..4096 {
        web.session();
        if count == 2000 {
            ping(&used);
        }
    }
    assert_eq!([ping(&listening), ping(&used), ping(&idle)], [200, 200, 404]);
}

#[test]
#[ignore = "needs half a minute"]
fn idle_connections_and_unfinished_requests_are_closed() {
    let folder = Folder::new();
    let web = serve(&folder);
    let head = format!("Host: localhost\r\nAuthorization: Bearer {}\r\n", crate::web::TOKEN);
    let starts = [
        (String::new(), ""),
        ("POST /mcp HTTP/1.1\r\nHo".into(), ""),
        (format!("GET / HTTP/1.1\r\n{head}\r\n"), "404"),
        (format!("POST /mcp HTTP/1.1\r\n{head}Content-Length: 9\r\n\r\n{{"), "408"),
    ];
    let connections = starts.map(|(start, status)| {
        let mut connection = std::net::TcpStream::connect(("127.0.0.1", web.port)).unwrap();
        connection.set_read_timeout(Some(toolcell_harness::PATIENCE)).unwrap();
        connection.write_all(start.as_bytes()).unwrap();
        (connection, status)
    });
    for (mut connection, status) in connections {
        let mut answer = String::new();
        connection.read_to_string(&mut answer).expect("a closed connection");
        assert_contains(&answer, status);
    }
}

#[test]
#[ignore = "needs half a minute"]
fn a_connection_that_leaves_its_reply_unread_is_closed() {
    let folder = Folder::new();
    let policy = folder.write_policy("[bundles.jq]\n[limits]\nreply = '16MiB'");
    let web = Web::start(&folder, &["--policy", &policy]);
    let call = json!({"name": "jq_filter", "arguments": jq(r#""x" * 16000000"#)});
    let unread = web.modern("tools/call", call).head();
    assert_eq!(unread.status, 200);
    let descriptors = || std::fs::read_dir(format!("/proc/{}/fd", web.child.id())).unwrap().count();
    let while_open = descriptors();
    eventually("the server gives up", || descriptors() < while_open);
}
