//! Files as people save them, each read as its own input.

use serde_json::json;
use toolcell_harness::assert_contains;
use toolcell_harness::forms::{gzip, utf16, zstd};

use crate::data::{document, lines};
use crate::{Engine, Server, on_every_engine};

on_every_engine!(
    nothing_joins_across_files,
    inputs_covers_a_glob_of_one_file_or_many,
    errors_name_the_file_and_line,
    an_error_deep_in_a_large_document_has_its_line,
    a_failed_input_gives_no_partial_total,
    every_saved_form_reads_as_the_clean_one,
    a_file_that_is_not_json_is_named_with_the_cause,
    odd_names_are_read_and_missing_ones_are_errors,
    input_filename_follows_the_files,
    raw_input_reads_lines,
    raw_input_refuses_text_that_it_would_garble,
    a_filter_may_stop_before_the_end_of_a_large_input,
    long_files_keep_their_order_and_their_errors,
);

fn nothing_joins_across_files(engine: Engine) {
    let mut server = Server::start(engine);
    for (name, text) in
        [("1.json", "1"), ("2.json", "2"), ("open.json", "[1,"), ("close.json", "2]")]
    {
        server.write(name, text);
    }
    assert_eq!(server.on_files("[inputs]", &["1.json", "2.json"]).output(), "[1,2]\n");
    assert_eq!(
        server.jq(".", json!({"files": ["2.json", "1.json"], "slurp": true})).output(),
        "[2,1]\n"
    );
    assert_contains(
        &server.on_files(".", &["open.json", "close.json"]).error(),
        "open.json is not valid JSON",
    );
}

fn inputs_covers_a_glob_of_one_file_or_many(engine: Engine) {
    let mut server = Server::start(engine);
    server.write("a.json", r#"{"t":[1,2]}"#);
    assert_eq!(server.on_files("[inputs.t[]] | add", &["*.json"]).output(), "3\n");
    server.write("b.json", r#"{"t":[10]}"#);
    server.write("c.json", r#"{"t":[100]}"#);
    assert_eq!(server.on_files("[inputs.t[]] | add", &["*.json"]).output(), "113\n");
}

fn errors_name_the_file_and_line(engine: Engine) {
    let mut server = Server::start(engine);
    server.write("good.json", "{\n\"a\": 1\n}\n");
    server.write("bad.json", "{\n\"a\": 1,\n\"b\": x,\n}\n");
    server.write("mixed.jsonl", "{\"a\":1}\n\n[]\n{\"a\":2}");
    server.write("wide.json", format!("[{}1] {}", "1,".repeat(9000), "{} ".repeat(9000)));
    let error = server.on_files(".a", &["good.json", "bad.json"]).error();
    assert_contains(
        &error,
        "bad.json is not valid JSON: Invalid numeric literal at line 3, column 7",
    );
    assert_contains(
        &server.on_files(".a", &["good.json", "mixed.jsonl"]).error(),
        "mixed.jsonl:3): Cannot index array",
    );
    assert_contains(
        &server.on_files(".a | empty", &["good.json", "wide.json"]).error(),
        "wide.json:1)",
    );
}

fn an_error_deep_in_a_large_document_has_its_line(engine: Engine) {
    let mut server = Server::start(engine);
    server.write("big.json", document(5000).replace(r#""id":4000,"#, r#""id":4000,,"#));
    assert_contains(
        &server.on_files(".items | length", &["big.json"]).error(),
        "at line 4002, column 12",
    );
}

fn a_failed_input_gives_no_partial_total(engine: Engine) {
    let mut server = Server::start(engine);
    server.write("cut.jsonl", "70001\n70002\n{\"a\":");
    for filter in ["[inputs] | add", "[try inputs] | length", "[., inputs] | add"] {
        let error = server.on_files(filter, &["cut.jsonl"]).error();
        assert_contains(&error, "cut.jsonl is not valid JSON");
        assert!(!error.contains("140003"), "{filter}: {error}");
    }
}

fn every_saved_form_reads_as_the_clean_one(engine: Engine) {
    let mut server = Server::start(engine);
    let clean = "{\n  \"name\": \"Zoë 🦀 // kept,]\",\n  \"list\": [1, 2]\n}\n";
    let commented = "// head\n{ /* \"a\": [ */\n  \"name\": \"Zoë 🦀 // kept,]\", // tail\n  \"list\": [1, 2,],\n}\n/* foot */";
    let forms: [(&str, Vec<u8>); 12] = [
        ("bom.json", format!("\u{feff}{clean}").into()),
        ("le.json", utf16(clean, u16::to_le_bytes)),
        ("be.json", utf16(clean, u16::to_be_bytes)),
        ("crlf.json", clean.replace('\n', "\r\n").into()),
        ("lines.jsonl", clean.replace('\n', "").into()),
        ("packed.json.gz", gzip(clean)),
        ("joined.gz", [gzip(&clean[..9]), gzip(&clean[9..])].concat()),
        ("packed-le.gz", gzip(utf16(commented, u16::to_le_bytes))),
        ("packed.json.zst", zstd(clean)),
        ("skipped-frame.zst", [&b"P*M\x18\x04\0\0\0size"[..], &zstd(clean)].concat()),
        ("UPPER.JSON", clean.into()),
        ("tsconfig.json", commented.into()),
    ];
    for (name, bytes) in forms {
        server.write(name, &bytes);
        server.write("second", &bytes);
        let expected = "{\"name\":\"Zoë 🦀 // kept,]\",\"list\":[1,2]}\n".repeat(2);
        assert_eq!(server.on_files(".", &[name, "second"]).output(), expected, "{name}");
    }
}

fn a_file_that_is_not_json_is_named_with_the_cause(engine: Engine) {
    let mut server = Server::start(engine);
    let packed = gzip(lines(2000));
    let cases: [(&str, &[u8], &str); 11] = [
        ("empty.json", b"", "is empty"),
        ("blank.json", b" \n// nothing\n", "is empty"),
        ("latin1.json", b"{\n\"a\":\"Zo\xeb\"}", "not UTF-8 at line 2"),
        ("bare16.json", b"1\x002\x00", "UTF-16"),
        ("fenced.json", b"```json\n{\"a\":1}\n```\n", "Markdown fence"),
        ("chat.json", b"Here it is:\n\n```json\n{\"a\":1}\n```\n", "Markdown fence"),
        ("app.log", b"{\"a\":1}\nStarting server\n{\"a\":2}\n", "raw_input"),
        ("first.log", b"[INFO] starting\n{\"a\":2}\n", "raw_input"),
        ("build.log", b"{\"a\":1}\n#5 DONE\n", "line 2"),
        ("page.json", b"<html></html>", "HTML"),
        ("cut.gz", &packed[..packed.len() / 2], "gzip data is damaged or cut short"),
    ];
    for (name, bytes, cause) in cases {
        server.write(name, bytes);
        let error = server.on_files("empty", &[name]).error();
        assert_contains(&error, name);
        assert_contains(&error, cause);
    }
}

fn odd_names_are_read_and_missing_ones_are_errors(engine: Engine) {
    let mut server = Server::start(engine);
    let names = ["a b.json", "a[1].json", "-n.json"];
    for (index, name) in names.iter().enumerate() {
        server.write(name, index.to_string());
    }
    assert_eq!(server.on_files("[inputs]", &names).output(), "[0,1,2]\n");
    assert_contains(&server.on_files(".", &["a b.json", "missing.json"]).error(), "missing.json");
}

fn input_filename_follows_the_files(engine: Engine) {
    let mut server = Server::start(engine);
    server.write("a.jsonl", "1\n2");
    server.write("b\"\\(1).jsonl", "\n3\n");
    let place = "[., input_filename, input_line_number]";
    let expected = r#"[1,"a.jsonl",1] [2,"a.jsonl",2] [3,"b\"\\(1).jsonl",2] "#.replace(' ', "\n");
    for filter in [place.to_string(), format!("inputs | {place}")] {
        assert_eq!(server.on_files(&filter, &["*.jsonl"]).output(), expected);
    }
    assert_eq!(
        server.on_files("[inputs | input_filename]", &["a.jsonl"]).output(),
        "[\"a.jsonl\",\"a.jsonl\"]\n"
    );
    for index in 0..300 {
        server.write(&format!("many/{index:0200}"), index.to_string());
    }
    let matching = "[inputs | select(. == (input_filename[-3:] | tonumber))] | length";
    assert_eq!(server.on_files(matching, &["many/*"]).output(), "300\n");
}

fn raw_input_reads_lines(engine: Engine) {
    let mut server = Server::start(engine);
    server.write("a.log", "\u{feff}one\r\n\r\n{\"n\":1}");
    server.write("b.log", "");
    server.write("c.log", gzip(format!("x{}\n", "é".repeat(5000))));
    server.write("latin1.txt", b"fine\nZo\xeb\n");
    let mut raw = |filter, files, slurp| {
        server.jq(filter, json!({"files": files, "raw_input": true, "slurp": slurp}))
    };
    assert_eq!(raw("[inputs | length]", "*.log", false).output(), "[3,0,7,5001]\n");
    assert_eq!(raw("fromjson? | .n", "a.log", false).output(), "1\n");
    assert_eq!(raw(".[:15]", "*.log", true).output(), "\"one\\n\\n{\\\"n\\\":1}\\nxé\"\n");
    assert_contains(&raw(".", "latin1.txt", false).error(), "latin1.txt is not UTF-8 at line 2");
}

fn a_filter_may_stop_before_the_end_of_a_large_input(engine: Engine) {
    let mut server = Server::start(engine);
    server.write("long.jsonl", lines(20_000));
    assert_eq!(
        server.on_files("first(inputs | select(.id == 2)) | .city", &["long.jsonl"]).output(),
        "\"Pune\"\n"
    );
    assert_contains(&server.on_files(".[", &["long.jsonl"]).error(), "syntax error");
}

/// Long enough for the embedded engine to use its threads.
fn long_files_keep_their_order_and_their_errors(engine: Engine) {
    let mut server = Server::with_policy(engine, "[limits]\ntimeout = \"300s\"");
    let text = lines(60_000).replace(r#"{"id":45000,"#, "{\n\"id\":45000,");
    server.write("long.jsonl", &text);
    let expected: String = (0..60).map(|index| format!("{}\n", index * 1000)).collect();
    assert_eq!(server.on_files("select(.id % 1000 == 0).id", &["long.jsonl"]).output(), expected);
    assert_eq!(
        server.on_files("select(.id == 30000).city", &["long.jsonl"]).output(),
        "\"Oslo\"\n"
    );
    let error = server
        .on_files("select(.id == 25000 or .id == 55000) | .id, .id[0]", &["long.jsonl"])
        .error();
    for part in ["long.jsonl:25001)", "long.jsonl:55002)", "25000\n55000"] {
        assert_contains(&error, part);
    }
    server.write("long.jsonl", text.replace(r#"{"id":28000,"#, "oops "));
    for filter in ["empty", "[inputs | select(.id == 1)]"] {
        assert_contains(&server.on_files(filter, &["long.jsonl"]).error(), "at line 28001");
    }
}

fn raw_input_refuses_text_that_it_would_garble(engine: Engine) {
    let mut server = Server::start(engine);
    let mut read = |bytes: &[u8]| {
        server.write("a.log", bytes);
        server.jq("length", json!({"files": "a.log", "raw_input": true}))
    };
    for text in ["ERROR one\r\ntwo\r\n", "ошибка\n"] {
        for order in [u16::to_le_bytes, u16::to_be_bytes] {
            assert_contains(&read(&utf16(text, order)[2..]).error(), "UTF-16 without");
        }
        for (order, mark) in [u32::to_le_bytes, u32::to_be_bytes]
            .into_iter()
            .flat_map(|order| [(order, ""), (order, "\u{feff}")])
        {
            let bytes: Vec<_> =
                mark.chars().chain(text.chars()).flat_map(|it| order(it.into())).collect();
            assert_contains(&read(&bytes).error(), "UTF-32");
        }
    }
    assert_contains(&read(b"\xff\xfea\0\x00\xd8b\0").error(), "half of a surrogate pair");
    assert_contains(&read(b"\xff\xfea\0b").error(), "middle of a character");
    assert_eq!(read(&utf16("a\u{fffd}", u16::to_le_bytes)).output(), "2\n");
    assert_eq!(read(b"a.txt\0b.txt\0").output(), "12\n");
    assert_eq!(read(b"up\n\0\0\0\0\0\0\0\0\0\0up\n").output(), "2\n12\n");
}
