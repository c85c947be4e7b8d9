//! Who may use the HTTP server.

use toolcell_harness::{Folder, Ran, assert_contains, eventually};

use crate::web::{TOKEN, Web, request};
use crate::{await_descendant, hello};

fn status(web: &Web, headers: &[(&str, &str)]) -> u16 {
    web.send("POST /mcp", headers, &request(1, "initialize", hello("2025-11-25"))).head().status
}

#[test]
fn every_route_needs_the_token_our_host_and_no_foreign_origin() {
    let folder = Folder::new();
    let web = Web::start(&folder, &["--sse", "--root", "."]);
    let (session, (_events, messages)) = (web.session(), web.sse());
    let ping = request(1, "ping", "{}");
    let (longer, shorter) = (format!("Bearer {TOKEN}0"), format!("Bearer {}", &TOKEN[1..]));
    let (same_length, basic) = (format!("{shorter}x"), format!("Basic {TOKEN}"));
    let refusals = [
        (("Authorization", ""), 401),
        (("Authorization", "Bearer"), 401),
        (("Authorization", &longer), 401),
        (("Authorization", &shorter), 401),
        (("Authorization", &same_length), 401),
        (("Authorization", &basic), 401),
        (("Origin", "https://foreign.example"), 403),
        (("Origin", "http://127.0.0.1:1"), 403),
        (("Origin", "null"), 403),
        (("Host", "foreign.example"), 403),
        (("Host", "127.0.0.1.foreign.example"), 403),
        (("Host", ""), 403),
    ];
    let routes = [
        ("POST /mcp", 200),
        ("GET /mcp", 200),
        ("GET /sse", 200),
        (&messages, 202),
        ("OPTIONS /mcp", 405),
        ("GET /", 404),
        ("DELETE /mcp", 200),
    ];
    for (route, when_admitted) in routes {
        let send = |header| web.send(route, &[("Mcp-Session-Id", &session), header], &ping).head();
        for (header, refused) in refusals {
            assert_eq!(send(header).status, refused, "{route} with {header:?}");
        }
        assert_eq!(send(("Authorization", "")).header("www-authenticate").unwrap(), "Bearer");
        let own_origin = format!("http://127.0.0.1:{}", web.port);
        assert_eq!(send(("Origin", &own_origin)).status, when_admitted, "{route}");
    }
}

#[test]
fn behind_a_proxy_its_name_is_ours_too() {
    let folder = Folder::new();
    let web = Web::start(&folder, &["--behind-proxy", "mcp.example.com", "--root", "."]);
    let host = ("Host", "mcp.example.com");
    assert_eq!(status(&web, &[host]), 200);
    assert_eq!(status(&web, &[host, ("Origin", "https://mcp.example.com")]), 200);
    assert_eq!(status(&web, &[host, ("Origin", "http://mcp.example.com")]), 403);
    assert_eq!(status(&web, &[("Host", "other.example.com")]), 403);
    assert_eq!(status(&web, &[host, ("Authorization", "")]), 401);
}

#[test]
fn it_refuses_to_start_without_a_good_token_or_in_the_open() {
    let folder = Folder::new();
    let refusal = |flags: &[&str]| {
        let mut command = folder.command("toolcell", &["serve", "--http"]);
        Ran::of(command.args(flags).env_remove("TOOLCELL_TOKEN")).failure()
    };
    assert_contains(&refusal(&["0"]), "/dev/urandom");
    for weak in ["", "\n", "secret"] {
        assert_contains(
            &refusal(&["0", "--token-file", &folder.write("weak", weak)]),
            "at least 16",
        );
    }
    assert_contains(&refusal(&["0", "--token-file", "missing"]), "missing");
    // With no token either, so that nothing would listen even if this check were lost.
    assert_contains(&refusal(&["0.0.0.0:0"]), "--behind-proxy");
}

#[test]
fn a_token_file_may_be_saved_by_any_editor() {
    let folder = Folder::new();
    let file = folder.write("token", format!("\u{feff}{TOKEN}\r\n"));
    let web = Web::start_with(&folder, &["--token-file", &file, "--root", "."], &[]);
    assert_eq!(status(&web, &[]), 200);
    assert_eq!(web.send("GET /sse", &[], "").head().status, 404, "served without --sse");
}

#[test]
fn the_token_reaches_neither_the_log_nor_the_daemon() {
    let folder = Folder::new();
    let environment = [("TOOLCELL_TOKEN", TOKEN), ("TOOLCELL_LOG", "trace,h2=off")];
    let policy = folder.write_policy(
        "[tools.leak]\ndescription = 'Leaks.'\ncommand = ['echo', '${TOOLCELL_TOKEN}']",
    );
    let web = Web::start_with(&folder, &["--policy", &policy], &environment);
    await_descendant(web.child.id(), "sandboxd");
    let answer = web.modern("tools/call", serde_json::json!({"name": "leak"})).json();
    assert_eq!(answer["result"]["isError"], true);
    assert_contains(&answer.to_string(), "TOOLCELL_TOKEN");
    eventually("the request is logged", || web.log().contains("response message"));
    assert!(!web.log().contains(TOKEN));
}
