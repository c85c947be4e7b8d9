//! `jq_shape`.

use serde_json::{Value, json};
use toolcell_harness::assert_contains;
use toolcell_harness::forms::gzip;

use crate::data::{document, lines};
use crate::{Engine, Server};

fn shape_with(input: &Value, mut arguments: Value) -> String {
    arguments["json_input"] = input.to_string().into();
    Server::start(Engine::Embedded).mcp.call("jq_shape", arguments).output().into()
}

fn shape(input: &Value) -> String {
    shape_with(input, json!({}))
}

#[test]
fn a_line_for_each_object_has_presence_types_and_values() {
    let orders = json!({"orders": [
        {"id": 1, "state": "open", "total": 9.5, "tags": ["a"], "id.orig_h": {"up": true}},
        {"id": 2, "state": "paid", "total": null, "tags": []},
        {"id": 30, "state": "open", "total": 20, "tags": ["a", "b"], "note": "n".repeat(90)},
    ]});
    let expected = format!(
        "1 document\n\
         . {{orders:arr[3] of obj}}\n\
         .orders[] {{id:int 1..30, state:str =\"open\"|\"paid\", total:(2×num 9.5..20 | 1×null), \
         tags:arr[0..2] of str =\"a\"|\"b\", \"id.orig_h\"?1/3:obj, note?1/3:str \"{}\"… longest 90}}\n\
         .orders[].\"id.orig_h\" {{up:bool =true}}\n",
        "n".repeat(40)
    );
    assert_eq!(shape(&orders), expected);
}

#[test]
fn every_printed_path_works_as_a_filter_and_as_at() {
    let input =
        json!([{"a b": {"end": [{"1st": {"é\"\\(": {"x": 1}}}]}, "": {"y": 2}}]).to_string();
    let mut server = Server::start(Engine::Embedded);
    let shape = server.mcp.call("jq_shape", json!({"json_input": input})).output().to_string();
    let paths: Vec<_> = shape.lines().filter_map(|line| Some(line.split_once(" {")?.0)).collect();
    assert_eq!(paths.len(), 6, "{shape}");
    for path in paths {
        assert_eq!(
            server.on_text(&format!("{path} | type"), &input).output(),
            "\"object\"\n",
            "{path}"
        );
        let zoomed = server.mcp.call("jq_shape", json!({"json_input": input, "at": path}));
        assert_contains(zoomed.output(), &format!("1 value at {path}\n{path} {{"));
    }
}

#[test]
fn every_document_of_every_file_is_counted() {
    let mut server = Server::start(Engine::Embedded);
    server.write("a.jsonl", lines(5000) + r#"{"id":"last","rare":1}"#);
    server.write("b.jsonl.gz", gzip(lines(10)));
    let reply = server.mcp.call("jq_shape", json!({"files": ["*"]}));
    for part in
        ["5011 documents in 2 files", "id:(5010×int 0..4999 | 1×str =\"last\")", "rare?1/5011"]
    {
        assert_contains(reply.output(), part);
    }
    server.write("c.jsonl", "{}\n{]\n");
    assert_contains(
        &server.mcp.call("jq_shape", json!({"files": ["*"]})).error(),
        "c.jsonl is not valid JSON",
    );
    server.write("app.log", "{}\nStarting\n");
    assert_contains(&server.mcp.call("jq_shape", json!({"files": "app.log"})).error(), "raw_input");
}

#[test]
fn at_zooms_into_a_large_document() {
    let mut server = Server::start(Engine::Embedded);
    server.write("big.json", document(5000));
    let mut at = |path| server.mcp.call("jq_shape", json!({"files": "big.json", "at": path}));
    assert_contains(
        at(".items[].owner").output(),
        "5000 values at .items[].owner\n.items[].owner {name:str",
    );
    assert_contains(at(".items[4321].id").output(), ".items[4321].id int =4321");
    assert_contains(at(".items").output(), ".items arr[5000] of obj");
    assert_contains(&at(".item").error(), "nothing at .item");
    assert_contains(&at("{(.items[0].city): 1}").error(), "at is not a path");
}

#[test]
fn maps_and_recursion_are_folded_and_records_are_not() {
    fn tree(depth: u32) -> Value {
        let below = if depth == 0 { Value::Null } else { tree(depth - 1) };
        json!({"depth": depth, "left": below, "right": below})
    }
    let packages =
        ["ant", "bee", "cat", "dog", "eel", "fox"].map(|name| (name, json!({"version": "1"})));
    let text = shape(&json!({
        "packages": Value::from_iter(packages),
        "days": {"2024-01-01": 3, "2024-01-02": 4},
        "box": {"x1": 1, "y1": 2, "x2": 3, "y2": 4},
        "tree": tree(11),
    }));
    for part in [
        "packages:map[6 keys like \"ant\"] of obj",
        "\n.packages[] {version:str =\"1\"}",
        "days:map[2 keys like \"2024-01-01\"] of int 3..4",
        "\n.box {x1:int =1,",
        "\n.tree {depth:int 0..11, left:(2048×null | 2047×obj)",
        "\n.tree.left recursive: same as .tree",
    ] {
        assert_contains(&text, part);
    }
}

#[test]
fn a_wide_input_is_cut_to_size_with_all_sibling_names() {
    let leaves =
        |section| (0..25).map(move |field| (format!("s{section}_leaf_{field}"), json!(field)));
    let section = |index| Value::from_iter(leaves(index));
    let input =
        Value::from_iter((0..100).map(|index| (format!("section_{index}"), section(index))));
    let text = shape(&input);
    assert!(text.len() < 4300, "{} bytes", text.len());
    (0..100).for_each(|index| assert_contains(&text, &format!("section_{index}")));
    assert_contains(&text, "more paths not shown");
    assert_contains(&text, "set `at`");
    assert_contains(&shape_with(&input, json!({"at": ".section_98"})), "s98_leaf_24:int =24");
}

#[test]
fn secrets_have_no_example_values() {
    let input = json!({
        "author": "shown",
        "password": "hidden", "apiKey": "hidden", "credentials": {"user": "hidden", "pin": 7777},
        "headers": [{"name": "Authorization", "value": "hidden"}],
        "url": "https://example.com/?token=hidden", "database": "postgres://user:hidden@host/db",
        "env": Value::from_iter((0..100).map(|index| (format!("V{index}"), "x")).chain([("A_TOKEN".into(), "hidden")])),
    });
    assert_contains(&shape(&input), "author:str =\"shown\"");
    for at in [".", ".credentials", ".headers[].value", ".headers[][]", ".env", ".env[]", ".[]"] {
        let text = shape_with(&input, json!({"at": at}));
        assert!(!text.contains("hidden") && !text.contains("7777"), "at {at}: {text}");
    }
}

#[test]
fn a_named_value_stays_hidden_among_objects_that_count_as_a_map() {
    let others = |count| (0..count).map(|index| json!({format!("field_{index}"): ""}));
    let pair = json!({"value": "hidden", "name": "Authorization"});
    // The pair comes before the keys turn out to be data, or long after.
    for input in [
        Value::from_iter([pair.clone()].into_iter().chain(others(30))),
        Value::from_iter(others(5000).chain([pair])),
    ] {
        let text = shape(&input);
        assert!(text.contains(" of map[") && !text.contains("hidden"), "{text}");
    }
}

#[test]
fn without_values_only_the_structure_is_shown() {
    let input =
        json!({"name": "Ada", "born": 1815, "by_day": {"2024-01-01": true, "2024-01-02": true}});
    let expected = "1 document\n. {name:str longest 3, born:int, by_day:map[2] of bool}\n";
    assert_eq!(shape_with(&input, json!({"values": false})), expected);
}

#[test]
fn without_values_keys_that_are_ids_are_not_shown_however_few() {
    for (input, expected) in [
        (
            json!({"users": {"alice@corp.com": {"n": 1}, "bob@corp.com": {"n": 2}}}),
            ". {users:map[2] of obj}\n.users[] {n:int}\n",
        ),
        (json!({"alice@corp.com": {"n": 1}}), ". {<id>:obj}\n.[] {n:int}\n"),
        (
            json!({"@type": 1, "bob@corp.com": true, "555-0100": null}),
            ". {\"@type\":int, <id>:bool, <id>:null}\n",
        ),
    ] {
        assert_eq!(shape_with(&input, json!({"values": false})), format!("1 document\n{expected}"));
    }
    assert_contains(&shape(&json!({"alice@corp.com": 1})), "alice@corp.com");
}

#[test]
fn without_values_addresses_and_tokens_are_not_shown_as_keys_however_often_they_recur() {
    let mut server = Server::start(Engine::Embedded);
    for key in [
        "https://intranet/a",
        "db.corp.example.com",
        "Example.ORG.",
        "db.internal:5432",
        "example.org/team/repo",
        "fe80::abcd",
        "[fe80::abcd]:443",
        "gateway at 1.2.3.4:80",
        "aa:bb:cc:dd:ee:ff",
        "/home/ada",
        "AKIAIOSFODNN7EXAMPLE",
        "../notes",
        "~/notes",
        r"C:\Users\ada",
    ] {
        let arguments = json!({"json_input": vec![json!({key: {"n": 1}}); 3], "values": false});
        assert_eq!(
            server.mcp.call("jq_shape", arguments).output(),
            "1 document\n. arr[3] of obj\n.[] {<id>:obj}\n.[][] {n:int}\n"
        );
    }
}

#[test]
fn without_values_a_key_that_is_no_plain_word_is_shown_only_if_it_recurs_in_rows() {
    let mut server = Server::start(Engine::Embedded);
    let mut last_line = |input: Value| {
        let reply = server.mcp.call("jq_shape", json!({"json_input": input, "values": false}));
        reply.output().lines().last().unwrap().to_string()
    };
    for key in ["First Name", "Ada Lovelace", "id.orig_h", "db.example.se", "km/h", "U024BE7LH"] {
        let row = json!({"n": 1, key: 1});
        assert_eq!(last_line(json!({key: 1})), ". {<id>:int}");
        assert_contains(&last_line(json!([row, {"n": 1}])), "<id>?1/2:int");
        assert_contains(&last_line(json!([row, row, {"other": 1}])), "<id>?2/3:int");
        assert_contains(&last_line(json!([row, row])), key);
        assert_contains(&last_line(json!([row, row, {"n": 1}, {"n": 1}, {"n": 1}])), key);
    }
    for key in ["userId", "zip-code", "$ref", "@type", "sha256", "größe", ""] {
        assert_eq!(last_line(json!({key: 1})).replace('"', ""), format!(". {{{key}:int}}"));
    }
}

#[test]
fn a_key_that_holds_a_secret_is_not_shown() {
    for key in ["postgres://user:hidden@host/db", "/feed?token=hidden", "ghp_16C7e42F_hidden"] {
        assert_eq!(shape(&json!({key: null})), "1 document\n. {<id>:null}\n");
    }
    assert_contains(&shape(&json!({"auth:login": null})), "auth:login");
}

#[test]
fn folding_a_recursion_lifts_nothing_out_from_beneath_a_secret() {
    let pair = json!({"name": "shown", "value": {"name": "hidden", "value": {"name": "hidden"}}});
    let list = json!({"text": "shown", "more": [["token", [{"text": "hidden", "more": []}]]]});
    for input in [pair, list] {
        let text = shape(&input);
        assert!(text.contains("shown") && !text.contains("hidden"), "{text}");
    }
    // So many paths have the tally folded after this document, before the secret comes to light.
    let paths = Value::from_iter((0..400).map(|index| (format!("path_{index}"), 1)));
    let inner = json!({"text": "hidden", "hidden.com": 7777, "value": {}, "more": []});
    let first = json!({"text": "", "hidden.com": 1, "value": {"text": "", "value": {}, "more": []},
        "more": [{"text": "", "value": {}, "more": []}], "paths": paths});
    for later in [json!({"name": "Cookie", "value": inner}), json!({"more": ["Cookie", inner]})] {
        let text = Server::start(Engine::Embedded)
            .mcp
            .call("jq_shape", json!({"json_input": format!("{first}\n{later}")}))
            .output()
            .to_string();
        assert_contains(&text, "recursive: same as .");
        assert!(!text.contains("hidden") && !text.contains("7777"), "{text}");
    }
}

/// The document is larger than the limit, and so are its keys alone, or its values.
#[test]
fn neither_keys_nor_values_are_kept_in_memory() {
    let mut server =
        Server::with_policy(Engine::Embedded, "[limits]\nmemory = \"16MiB\"\ntimeout = \"300s\"");
    let members: Vec<_> = (0..120_000)
        .map(|index| format!(r#""name {index:x>150}":{{"text":"{index:y>150}"}}"#))
        .collect();
    server.write("map.json", format!("{{{}}}", members.join(",")));
    let reply = server.mcp.call("jq_shape", json!({"files": "map.json"}));
    assert_contains(reply.output(), ". map[120000 keys like");
    assert_contains(reply.output(), "100+ distinct longest 150");
    server.write("blob.json", format!(r#"{{"blob":"{}"}}"#, "é".repeat(10_000_000)));
    assert_contains(
        server.mcp.call("jq_shape", json!({"files": "blob.json"})).output(),
        "longest 10000000",
    );
}

#[test]
fn a_repeated_key_counts_once_with_its_last_value() {
    let arguments = json!({"json_input": r#"{"a":1,"a":"x"} {"b":1}"#});
    let reply = Server::start(Engine::Embedded).mcp.call("jq_shape", arguments);
    assert_contains(reply.output(), r#"{a?1/2:str ="x", b?1/2:int =1}"#);
}

fn large_object_with_repeats() -> String {
    let long = "x".repeat(100_000);
    format!(r#"{{"a":1,"b":["{long}"],"c":"{long}","b":{{"d":true}},"a":"last"}}"#)
}

#[test]
fn a_repeated_key_counts_once_in_a_large_object() {
    let mut server = Server::start(Engine::Embedded);
    server.write("a.json.gz", gzip(large_object_with_repeats().repeat(2)));
    let mut at = |path| {
        let arguments = json!({"files": "a.json.gz", "at": path, "values": false});
        server.mcp.call("jq_shape", arguments).output().to_string()
    };
    assert_eq!(
        at("."),
        "2 documents\n\
         . {a:str 1 distinct longest 4, b:obj, c:str 1 distinct longest 100000}\n\
         .b {d:bool}\n"
    );
    assert_eq!(at(".b"), "2 documents, 2 values at .b\n.b {d:bool}\n");
    assert_contains(&at(".[]"), "2 documents, 6 values at .[]\n");
}

#[test]
fn a_repeated_key_counts_once_however_many_keys_there_are() {
    let mut server = Server::with_policy(Engine::Embedded, "[limits]\ntimeout = \"300s\"");
    let members = |value| (0..110_000).map(move |index| format!(r#""user{index}":{value}"#));
    let all: Vec<_> = members("true").chain(members("7")).collect();
    server.write("map.json", format!("{{{}}}", all.join(",")));
    assert_eq!(
        server.mcp.call("jq_shape", json!({"files": "map.json"})).output(),
        "1 document\n. map[110000 keys like \"user0\"] of int =7\n"
    );
}

#[test]
fn a_repeated_key_in_a_large_object_from_a_pipe_is_an_error() {
    let mut server = Server::with_policy(
        Engine::Embedded,
        r#"[tools.piped]
        description = "The shape of a file."
        params.file = { type = "file", required = true }
        params.filter = { type = "string" }
        pipeline = [{ command = ["cat", "{{file}}"] }, { jq = { filter = "{{filter}}" } }, { shape = {} }]"#,
    );
    server.write("repeats.json", large_object_with_repeats());
    server.write(
        "none.json",
        large_object_with_repeats().replacen('a', "e", 1).replacen('b', "f", 1),
    );
    let mut call = |arguments| server.mcp.call("piped", arguments);
    assert_contains(&call(json!({"file": "repeats.json"})).error(), "a key repeats");
    assert_contains(
        call(json!({"file": "repeats.json", "filter": "."})).output(),
        r#"{a:str ="last", b:obj,"#,
    );
    assert_contains(call(json!({"file": "none.json"})).output(), "{e:int =1, f:arr[1]");
}

#[test]
fn a_value_stays_hidden_when_a_full_tally_has_no_room_for_its_name() {
    fn tree(depth: usize, path: &str) -> Value {
        let branch = |letter: char| {
            let key = format!("{path}{letter}");
            let below = if depth == 0 { json!(1) } else { tree(depth - 1, &key) };
            (key, below)
        };
        Value::Object("bcdfghj".chars().map(branch).collect())
    }
    let input = json!([
        {"header": {"value": null}},
        {"filler": tree(5, "")},
        {"header": {"name": "Authorization", "value": "hidden"}},
    ]);
    let text = shape(&input);
    assert_contains(&text, "value:");
    assert!(!text.contains("hidden"), "{text}");
}

#[test]
fn header_pairs_and_pins_have_no_example_values() {
    let input = json!({
        "headers": [["Accept", "*"], ["Cookie", "sid=hidden"]],
        "pin": 7777, "cardPin": 7777, "PIN_2": 7777, "shipping": "shown", "ping": "shown",
    });
    assert_contains(&shape(&input), r#"shipping:str ="shown", ping:str ="shown""#);
    for at in [".", ".headers[]", ".headers[][1]", ".headers[1][]", ".pin"] {
        let text = shape_with(&input, json!({"at": at}));
        assert!(!text.contains("hidden") && !text.contains("7777"), "at {at}: {text}");
    }
}
