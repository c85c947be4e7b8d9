//! MCP on stdio, with and without a handshake.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use nix::sys::signal::Signal;
use serde_json::{Value, json};
use toolcell_harness::{Daemon, Folder, Mcp, Ran, assert_contains};

use crate::web::request;
use crate::{MODERN, POLICY, await_death, await_descendant, hello, jq, modern};

const PROMPT: &str = r#"
[prompts.monthly]
description = "Sum one month."
template = "Total the sales of {{month}}."
params.month = { type = "string", enum = ["june", "july", "may"], required = true }
"#;

/// Adds what a client of one era puts in the parameters of each request.
type Era = fn(Value) -> Value;

/// A client that shakes hands, and one that does not.
fn both_eras(folder: &Folder, flags: &[&str]) -> [(Mcp, Era); 2] {
    let without_handshake = Mcp::spawn(folder.command("toolcell", &["serve"]).args(flags));
    [(folder.serve(flags), |params| params), (without_handshake, modern)]
}

#[test]
fn every_handshake_revision_is_served_as_asked() {
    let folder = Folder::new();
    for revision in ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"] {
        let mut mcp = Mcp::spawn(&mut folder.command("toolcell", &["serve", "--root", "."]));
        assert_eq!(mcp.result("initialize", hello(revision))["protocolVersion"], revision);
        assert_eq!(mcp.call("jq_filter", jq("1+1")).output(), "2\n");
    }
}

#[test]
fn discovery_gives_the_revisions_and_the_instructions() {
    let folder = Folder::new();
    let mut mcp = Mcp::spawn(&mut folder.command("toolcell", &["serve", "--root", "."]));
    let server = mcp.result("server/discover", modern(json!({})));
    assert!(server["supportedVersions"].as_array().unwrap().contains(&json!(MODERN)));
    assert_contains(server["instructions"].as_str().unwrap(), "jq_shape");
    let result =
        mcp.result("tools/call", modern(json!({"name": "jq_filter", "arguments": jq("7")})));
    assert_eq!(
        (&result["resultType"], &result["content"][0]["text"]),
        (&json!("complete"), &json!("7\n"))
    );
}

#[test]
fn instructions_hold_the_policys_own_the_short_way_and_the_roots() {
    let folder = Folder::new();
    let data = folder.mkdir("data");
    let mcp = folder.serve_policy(
        "instructions = 'Sales data.'\ntool_prefix = 'ops'\n[bundles.jq]\n[roots.sales]\npath = 'data'",
    );
    let text = mcp.server["instructions"].as_str().unwrap();
    assert!(text.starts_with("Sales data.\n"), "{text}");
    for part in ["1. `ops_list_data_files`", "2. `ops_jq_shape`", "3. `ops_jq_filter`"] {
        assert_contains(text, part);
    }
    assert_contains(text, &format!("sales: {data}"));
}

#[test]
fn instructions_teach_no_tool_that_is_not_served() {
    let folder = Folder::new();
    let mcp = folder.serve_policy("[tools.count]\ndescription = 'Counts.'\ncommand = ['seq', '3']");
    assert_eq!(mcp.server["instructions"], Value::Null);
}

#[test]
fn the_jq_tools_are_listed_in_under_6_kb_with_all_four_hints() {
    let folder = Folder::new();
    let listing = folder.serve(&["--root", "."]).result("tools/list", json!({}));
    assert!(listing.to_string().len() < 6000, "{} bytes", listing.to_string().len());
    let tools = listing["tools"].as_array().unwrap();
    assert_eq!(tools.len(), 5);
    let hints = json!({
        "readOnlyHint": true, "destructiveHint": false, "idempotentHint": true, "openWorldHint": false,
    });
    for tool in tools {
        for (name, value) in hints.as_object().unwrap() {
            assert_eq!(&tool["annotations"][name], value, "{tool}");
        }
    }
}

#[test]
fn an_unknown_tool_is_a_protocol_error_and_a_bad_argument_is_a_tool_error() {
    let folder = Folder::new();
    let mut mcp = folder.serve_policy(POLICY);
    assert_eq!(mcp.request("tools/call", json!({"name": "nope"}))["error"]["code"], -32602);
    assert_contains(&mcp.call("jq_filter", json!({})).error(), "filter_expr");
}

#[test]
fn arguments_keep_their_digits_and_key_order_and_may_be_null() {
    let folder = Folder::new();
    let mut mcp = folder.serve_policy(POLICY);
    let input = r#"{"b":12345678901234567891,"a":1.10}"#;
    let arguments = format!(r#"{{"filter_expr":".","compact":true,"json_input":{input}}}"#);
    assert_eq!(mcp.call("jq_filter", arguments).output(), format!("{input}\n"));
    assert_eq!(mcp.call("count", "null").output(), "1\n2\n3\n");
}

#[test]
fn streamed_lines_arrive_as_progress_before_the_result() {
    let folder = Folder::new();
    for (mut mcp, era) in both_eras(&folder, &["--policy", &folder.write_policy(POLICY)]) {
        let call = json!({"name": "count", "_meta": {"progressToken": "t"}});
        assert_eq!(mcp.result("tools/call", era(call))["content"][0]["text"], "1\n2\n3\n");
        let notices: Vec<_> =
            mcp.backlog.drain(..).map(|notice| notice["params"].clone()).collect();
        let line = |n: u8| json!({"progressToken": "t", "progress": f64::from(n), "message": n.to_string()});
        assert_eq!(notices, [1, 2, 3].map(line));

        mcp.result("tools/call", era(json!({"name": "count"})));
        assert!(mcp.backlog.is_empty(), "progress that nobody asked for");
    }
}

#[test]
fn a_flood_of_lines_is_reported_whole_in_few_notices() {
    let folder = Folder::new();
    let mut mcp = folder.serve_policy(
        "[tools.many]\ndescription = 'Counts.'\ncommand = ['seq', '100000']\nstream = true",
    );
    mcp.result("tools/call", json!({"name": "many", "_meta": {"progressToken": 1}}));
    assert!(mcp.backlog.len() < 2000);
    let lines =
        mcp.backlog.iter().flat_map(|notice| notice["params"]["message"].as_str().unwrap().lines());
    assert!(lines.map(|line| line.parse::<u32>().unwrap()).eq(1..=100_000));
}

#[test]
fn cancelling_kills_the_tool_and_brings_no_answer() {
    let folder = Folder::new();
    for (mut mcp, era) in both_eras(&folder, &["--policy", &folder.write_policy(POLICY)]) {
        let id = mcp.send("tools/call", era(json!({"name": "wait"})));
        let tool = await_descendant(mcp.child.id(), "sleep");
        mcp.notify("notifications/cancelled", json!({"requestId": id}));
        await_death(tool);
        mcp.result("tools/call", era(json!({"name": "count"})));
        assert!(mcp.backlog.is_empty(), "{:?}", mcp.backlog);
    }
}

#[test]
fn a_burst_of_cancellations_harms_no_other_call() {
    let folder = Folder::new();
    let mut mcp = folder.serve_policy(POLICY);
    mcp.start_call("wait", "{}");
    let bystander = await_descendant(mcp.child.id(), "sleep");
    for _ in 0..10 {
        let ids: Vec<_> = (0..150).map(|_| mcp.start_call("wait", "{}")).collect();
        for id in ids {
            mcp.notify("notifications/cancelled", json!({"requestId": id}));
        }
        assert_eq!(mcp.call("jq_filter", jq("1")).output(), "1\n");
    }
    assert!(toolcell_harness::processes::is_alive(bystander));
}

#[test]
fn a_reload_is_announced_unasked_after_a_handshake_and_on_a_subscription_without() {
    let folder = Folder::new();
    let daemon = Daemon::start(&folder, POLICY);
    let [(mut legacy, _), (mut new, _)] = both_eras(&folder, &["--socket", &daemon.socket]);
    new.result("tools/list", modern(json!({})));
    let wanted = json!({"notifications": {"promptsListChanged": true}});
    let subscription = new.send("subscriptions/listen", modern(wanted));
    new.await_notification("notifications/subscriptions/acknowledged");

    folder.write_policy(&format!("{POLICY}{PROMPT}"));
    daemon.signal(Signal::SIGHUP);
    for list in ["tools", "prompts", "resources"] {
        legacy.await_notification(&format!("notifications/{list}/list_changed"));
    }
    let notice = new.await_notification("notifications/prompts/list_changed");
    assert_eq!(notice["params"]["_meta"]["io.modelcontextprotocol/subscriptionId"], subscription);
    assert_eq!(new.result("prompts/list", modern(json!({})))["prompts"][0]["name"], "monthly");
    assert!(new.backlog.is_empty(), "notices that nobody asked for: {:?}", new.backlog);
}

#[test]
fn a_new_file_is_announced_to_clients_that_have_listed_resources() {
    let folder = Folder::new();
    let root = folder.mkdir("data");
    for (index, (mut mcp, era)) in both_eras(&folder, &["--root", &root]).into_iter().enumerate() {
        mcp.result("resources/list", era(json!({})));
        let wanted = json!({"notifications": {"resourcesListChanged": true}});
        if index == 1 {
            mcp.send("subscriptions/listen", era(wanted));
            mcp.await_notification("notifications/subscriptions/acknowledged");
        }
        folder.write(&format!("data/{index}.json"), "1");
        mcp.await_notification("notifications/resources/list_changed");
    }
}

#[test]
fn resources_are_listed_in_pages_and_read_as_text_or_blob() {
    let folder = Folder::new();
    for number in 0..2500 {
        folder.write(&format!("data/{number:04}.json"), number.to_string());
    }
    folder.write("data/binary.gz", b"\xff\x00");
    let mut mcp = folder.serve(&["--root", "data"]);
    let (mut resources, mut params, mut pages) = (Vec::new(), json!({}), 0);
    loop {
        let page = mcp.result("resources/list", params);
        resources.extend(page["resources"].as_array().unwrap().clone());
        pages += 1;
        let Some(cursor) = page.get("nextCursor") else { break };
        params = json!({"cursor": cursor});
    }
    assert!(pages > 1);
    assert_eq!((resources.len(), &resources[0]["uri"]), (2502, &json!("jq://version")));

    let mut read = |index: usize| {
        mcp.result("resources/read", json!({"uri": resources[index]["uri"]}))["contents"][0].take()
    };
    assert!(read(0)["text"].as_str().unwrap().starts_with("jq-1.8.2"));
    assert_eq!(
        (&read(43)["text"], &read(43)["mimeType"]),
        (&json!("42"), &json!("application/json"))
    );
    assert_eq!(read(2501)["blob"], "/wA=");

    let outside = format!("file://{}", folder.write("secret.json", "1"));
    assert_eq!(mcp.request("resources/read", json!({"uri": outside}))["error"]["code"], -32002);
}

#[test]
fn prompts_are_listed_filled_in_and_completed() {
    let folder = Folder::new();
    let mut mcp = folder.serve_policy(&format!("[bundles.jq]\n{PROMPT}"));
    let prompt = &mcp.result("prompts/list", json!({}))["prompts"][0];
    assert_eq!(prompt["arguments"], json!([{"name": "month", "required": true}]));

    let filled =
        mcp.result("prompts/get", json!({"name": "monthly", "arguments": {"month": "may"}}));
    assert_eq!(filled["messages"][0]["content"]["text"], "Total the sales of may.");
    let error = &mcp.request("prompts/get", json!({"name": "monthly"}))["error"];
    assert_eq!(error["code"], -32602);
    assert_contains(error["message"].as_str().unwrap(), "month");

    let asked = json!({
        "ref": {"type": "ref/prompt", "name": "monthly"}, "argument": {"name": "month", "value": "ju"},
    });
    assert_eq!(
        mcp.result("completion/complete", asked)["completion"]["values"],
        json!(["june", "july"])
    );
}

fn script() -> String {
    let call = json!({"name": "jq_filter", "arguments": jq("6*7")});
    format!(
        "{}\r\n\n{}",
        request(1, "initialize", hello("2025-11-25")),
        request(2, "tools/call", call)
    )
}

#[test]
fn files_work_as_stdin_and_stdout_and_the_last_call_is_answered() {
    let folder = Folder::new();
    let requests = File::open(folder.write("requests", script())).unwrap();
    let answers = File::create(folder.path("answers")).unwrap();
    Ran::of(folder.command("toolcell", &["serve", "--root", "."]).stdin(requests).stdout(answers))
        .success();
    let answers = fs::read_to_string(folder.path("answers")).unwrap();
    assert_eq!(answers.lines().count(), 2, "{answers}");
    assert_contains(&answers, r#""text":"42\n""#);
}

#[test]
fn a_socket_works_as_stdin_and_stdout() {
    let folder = Folder::new();
    let (mut ours, theirs) = UnixStream::pair().unwrap();
    let theirs = OwnedFd::from(theirs);
    let mut server = folder
        .command("toolcell", &["serve", "--root", "."])
        .stdin(theirs.try_clone().unwrap())
        .stdout(theirs)
        .stderr(File::create(folder.path("log")).unwrap())
        .spawn()
        .unwrap();
    writeln!(ours, "{}", script()).unwrap();
    assert_contains(&BufReader::new(ours).lines().nth(1).unwrap().unwrap(), r#""text":"42\n""#);
    assert!(server.wait().unwrap().success());
}

#[test]
fn closing_stdin_ends_the_server_and_its_daemon() {
    let folder = Folder::new();
    let mut mcp = folder.serve_policy(POLICY);
    let daemon = await_descendant(mcp.child.id(), "sandboxd");
    mcp.close_stdin();
    assert!(mcp.child.wait().unwrap().success());
    await_death(daemon);
}

#[test]
fn a_slow_call_is_answered_after_stdin_has_closed() {
    let folder = Folder::new();
    let policy = "[tools.slow]\ndescription = 'Waits.'\ncommand = ['sleep', '6']\n[limits]\ntimeout = '600s'";
    let mut clients = both_eras(&folder, &["--policy", &folder.write_policy(policy)]);
    let ids = clients.each_mut().map(|(mcp, era)| {
        let id = mcp.send("tools/call", era(json!({"name": "slow"})));
        mcp.send("subscriptions/listen", era(json!({"notifications": {"toolsListChanged": true}})));
        mcp.close_stdin();
        id
    });
    for ((mut mcp, _), id) in clients.into_iter().zip(ids) {
        assert_eq!(mcp.finish_call(id).output(), "");
        mcp.await_response(id + 1);
        assert!(mcp.child.wait().unwrap().success());
    }
}

#[test]
fn nothing_outlives_a_client_that_has_gone() {
    let folder = Folder::new();
    let policy = folder.write_policy(POLICY);
    let (reader, writer) = std::io::pipe().unwrap();
    let (near, far) = UnixStream::pair().unwrap();
    let ends: [(OwnedFd, OwnedFd); 2] = [(reader.into(), writer.into()), (near.into(), far.into())];
    let call = request(1, "tools/call", modern(json!({"name": "wait"})));
    for (ours, theirs) in ends {
        let requests = File::open(folder.write("requests", &call)).unwrap();
        let mut server = folder
            .command("toolcell", &["serve", "--policy", &policy])
            .stdin(requests)
            .stdout(theirs)
            .stderr(File::create(folder.path("log")).unwrap())
            .spawn()
            .unwrap();
        let tool = await_descendant(server.id(), "sleep");
        drop(ours);
        await_death(tool);
        assert!(server.wait().unwrap().success());
    }
}

#[test]
fn errors_have_the_code_that_their_era_gives_them() {
    let folder = Folder::new();
    let clients = both_eras(&folder, &["--root", "."]);
    for ((mut mcp, era), not_found) in clients.into_iter().zip([-32002, -32602]) {
        let mut code = |method, params| mcp.request(method, era(params))["error"]["code"].take();
        assert_eq!(code("resources/read", json!({"uri": "jq://nothing"})), not_found);
        for list in ["tools/list", "prompts/list", "resources/list"] {
            assert_eq!(code(list, json!({"cursor": "nonsense"})), -32602, "{list}");
        }
    }
}
