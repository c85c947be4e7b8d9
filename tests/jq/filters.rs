//! Filters, options and errors on inline input.

use serde_json::json;
use toolcell_harness::assert_contains;

use crate::{Engine, Server, on_every_engine};

on_every_engine!(
    options_shape_the_output,
    the_environment_is_hidden,
    an_import_cannot_read_outside_the_call,
    a_filter_is_never_an_option,
    an_error_on_a_middle_input_fails_the_call,
    errors_on_many_inputs_are_summed_up,
    limits_stop_a_filter_and_are_named,
    loosely_typed_arguments_work,
    debug_goes_to_the_second_block,
    no_output_is_noted,
    inputs_sees_every_document,
    an_unclear_use_of_inputs_asks_for_null_input,
    a_wrong_path_points_to_the_shape_tool,
    halt_error_fails_with_its_message,
    vars_are_values_and_never_code,
    the_time_zone_of_the_step_is_used,
    collect_gathers_several_results,
    the_version_names_the_engine,
    an_empty_list_of_files_is_not_null,
    a_doubtful_success_has_a_hint,
    builtins_that_ignore_their_input_lose_no_document,
    a_null_error_fails_the_call,
    input_filename_leaves_no_trace,
    a_file_name_given_as_text_points_to_files,
    inline_input_of_any_size_reaches_the_filter,
);

fn options_shape_the_output(engine: Engine) {
    let mut server = Server::start(engine);
    let input = r#"{"b":"x","a":[1]}"#;
    for (filter, mut arguments, expected) in [
        (".", json!({"compact": false}), "{\n  \"b\": \"x\",\n  \"a\": [\n    1\n  ]\n}\n"),
        (".", json!({"sort_keys": true}), "{\"a\":[1],\"b\":\"x\"}\n"),
        (".b, .a", json!({"raw": true}), "x\n[1]\n"),
        ("map(.b)", json!({"slurp": true}), "[\"x\"]\n"),
        (".", json!({"null_input": true}), "null\n"),
        ("length", json!({"raw_input": true}), "17\n"),
    ] {
        arguments["json_input"] = input.into();
        assert_eq!(server.jq(filter, arguments).output(), expected, "{filter}");
    }
    assert_eq!(server.jq("[., 1 + 1]", json!({})).output(), "[null,2]\n");
    assert_eq!(
        server.mcp.call("jq_keys", json!({"json_input": input})).output(),
        "[\"a\",\"b\"]\n"
    );
}

fn the_environment_is_hidden(engine: Engine) {
    let mut server = Server::start(engine);
    assert_eq!(
        server.on_text("[$ENV.CANARY, env.CANARY, .env]", r#"{"env":1}"#).output(),
        "[null,null,1]\n"
    );
}

fn an_import_cannot_read_outside_the_call(engine: Engine) {
    let mut server = Server::start(engine);
    server.write("s.json", r#""swordfish""#);
    let filter = format!(r#"import "s" as $s {{search: {:?}}}; $s"#, server.folder.path("data"));
    let error = server.on_text(&filter, "1").error();
    assert!(!error.contains("swordfish"), "{error}");
}

fn a_filter_is_never_an_option(engine: Engine) {
    let mut server = Server::start(engine);
    assert_eq!(server.on_text("-length", "[1]").output(), "-1\n");
    assert_contains(&server.on_text("--version", "[1]").error(), "compile error");
}

fn an_error_on_a_middle_input_fails_the_call(engine: Engine) {
    let error = Server::start(engine).on_text(".+1", "1 \"a\" 2").error();
    assert_contains(
        &error,
        r#"jq: error (at json_input:1): string ("a") and number (1) cannot be added"#,
    );
    assert_contains(&error, "2\n3");
}

fn errors_on_many_inputs_are_summed_up(engine: Engine) {
    let error = Server::start(engine).on_text(".a", &"1\n".repeat(5000)).error();
    assert_contains(&error, "failed on 5000 inputs");
    assert!(error.len() < 2000, "{error}");
}

fn limits_stop_a_filter_and_are_named(engine: Engine) {
    for (limit, filter, named) in [
        ("memory = \"256MiB\"\ntimeout = \"300s\"", "[range(1e9)]", "memory"),
        ("output = \"64KiB\"\ntimeout = \"300s\"", "repeat(1)", "output"),
        ("timeout = \"3s\"", "until(false; .)", "time"),
    ] {
        let mut server = Server::with_policy(engine, &format!("[limits]\n{limit}"));
        assert_contains(&server.on_text(filter, "1").error(), named);
        assert_eq!(server.on_text(". + 1", "1").output(), "2\n");
    }
}

fn large_integers_keep_their_digits(engine: Engine) {
    let mut server = Server::start(engine);
    for input in [r#""{\"id\":12345678901234567891}""#, r#"{"id":12345678901234567891}"#] {
        let reply = server
            .mcp
            .call("jq_filter", format!(r#"{{"filter_expr":".id","json_input":{input}}}"#));
        assert_eq!(reply.output(), "12345678901234567891\n");
    }
    let beyond_64_bits = "[123456789012345678901234567890]";
    assert_eq!(server.on_text(".", beyond_64_bits).output().trim(), beyond_64_bits);
}

#[test]
fn large_integers_keep_their_digits_on_the_embedded_engine() {
    large_integers_keep_their_digits(Engine::Embedded);
}

#[test]
#[ignore = "needs jq 1.8"]
fn large_integers_keep_their_digits_on_jq_1_8() {
    large_integers_keep_their_digits(Engine::Jq18);
}

fn loosely_typed_arguments_work(engine: Engine) {
    let mut server = Server::start(engine);
    server.write("a.json", r#"{"b":1,"a":2}"#);
    for arguments in [
        json!({"json_input": {"b": 1, "a": 2}, "compact": "true", "raw": null}),
        json!({"files": "[\"a.json\"]"}),
        json!({"files": "a.json"}),
    ] {
        assert_eq!(server.jq(".", arguments).output(), "{\"b\":1,\"a\":2}\n");
    }
    assert_contains(&server.jq(".", json!({"compact": "maybe"})).error(), "compact");
}

fn debug_goes_to_the_second_block(engine: Engine) {
    let mut server = Server::start(engine);
    let reply = server.on_text("debug", "1");
    assert_eq!(reply.output(), "1\n");
    assert_contains(reply.block(1), r#"["DEBUG:",1]"#);
    assert_eq!(server.on_text("debug | 1", r#""jq: error (at <stdin>:1): no""#).output(), "1\n");
}

fn no_output_is_noted(engine: Engine) {
    let reply = Server::start(engine).on_text(".nope[]?", r#"{"a":1}"#);
    assert!(!reply.is_error());
    assert_contains(&reply.0.to_string(), "no output");
}

fn inputs_sees_every_document(engine: Engine) {
    let mut server = Server::start(engine);
    for filter in
        ["[inputs]", "[limit(3; inputs)]", "[., inputs]", "reduce inputs as $x ([]; . + [$x])"]
    {
        assert_eq!(server.on_text(filter, "1 2 3").output(), "[1,2,3]\n", "{filter}");
    }
    let reply = server.jq("[inputs]", json!({"json_input": "1 2 3", "null_input": false}));
    assert_eq!(reply.output(), "[2,3]\n");
    assert_eq!(
        server.jq("[inputs]", json!({"json_input": "a\nb", "raw_input": true})).output(),
        "[\"a\",\"b\"]\n"
    );
}

fn an_unclear_use_of_inputs_asks_for_null_input(engine: Engine) {
    let mut server = Server::start(engine);
    let filter = "def total(numbers): reduce numbers as $n (0; . + $n); total(inputs)";
    assert_contains(&server.on_text(filter, "1 2 3").error(), "null_input");
    assert_eq!(
        server.jq(filter, json!({"json_input": "1 2 3", "null_input": true})).output(),
        "6\n"
    );
}

fn a_wrong_path_points_to_the_shape_tool(engine: Engine) {
    let error = Server::start(engine).on_text(".packages[0]", r#"{"packages":{"a":1}}"#).error();
    assert_contains(&error, "Cannot index object with number");
    assert_contains(&error, "jq_shape");
}

fn halt_error_fails_with_its_message(engine: Engine) {
    let mut server = Server::start(engine);
    assert_contains(&server.on_text("halt_error", r#"{"no":"good"}"#).error(), r#"{"no":"good"}"#);
    assert_eq!(server.on_text("., halt, 2", "1 3").output(), "1\n");
    let error =
        server.on_text("if . == \"stop\" then halt_error else . * 11 end", "1 \"stop\" 7").error();
    assert!(error.contains("stop") && error.contains("11") && !error.contains("77"), "{error}");
}

fn vars_are_values_and_never_code(engine: Engine) {
    let mut server = Server::start(engine);
    let arguments = json!({"vars": {"text": "\"; halt; \"", "n": {"a": [2]}, "dash": "-n"}});
    assert_eq!(
        server.jq("$text, $n.a[0], $ARGS.named.dash", arguments).output(),
        "\"\\\"; halt; \\\"\"\n2\n\"-n\"\n"
    );
    assert_contains(&server.jq("$missing", json!({})).error(), "$missing is not defined");
}

fn the_time_zone_of_the_step_is_used(engine: Engine) {
    let tool = |name, zone| {
        format!(
            "[tools.{name}]\ndescription = \"The hour.\"\nenv = {{ TZ = \"{zone}\" }}\njq = {{ filter = '0 | strflocaltime(\"%H\")' }}\n"
        )
    };
    let tools = [
        tool("by_rule", "JST-9"),
        tool("by_dates", "CET-1CEST,M3.5.0,M10.5.0/3"),
        tool("by_name", "Asia/Tokyo"),
        tool("typo", "Asia/Tokio"),
        tool("no_such_offset", "Etc/GMT-99"),
        tool("region", "Asia"),
    ];
    let mut server = Server::with_policy(engine, &tools.concat());
    for (name, zone) in
        [("typo", "Asia/Tokio"), ("no_such_offset", "Etc/GMT-99"), ("region", "Asia")]
    {
        assert_contains(&server.mcp.call(name, json!({})).error(), &format!("time zone {zone}:"));
    }
    assert_eq!(server.mcp.call("by_dates", json!({})).output(), "\"01\"\n");
    assert_eq!(server.mcp.call("by_rule", json!({})).output(), "\"09\"\n");
    let by_name = server.mcp.call("by_name", json!({}));
    if std::path::Path::new("/usr/share/zoneinfo/Asia/Tokyo").exists() {
        assert_eq!(by_name.output(), "\"09\"\n");
    } else {
        assert_contains(&by_name.error(), "Asia/Tokyo");
    }
}

fn collect_gathers_several_results(engine: Engine) {
    let tool = r#"
        [tools.gather]
        description = "Gathers."
        params.text = { type = "string", required = true }
        jq = { filter = ".[]", input = "{{text}}", collect = true, raw = true }
    "#;
    let mut server = Server::with_policy(engine, tool);
    for (text, expected) in
        [(r#"["a"]"#, "a\n"), (r#"["a"] [[1]]"#, "[\n  \"a\",\n  [\n    1\n  ]\n]\n")]
    {
        assert_eq!(server.mcp.call("gather", json!({"text": text})).output(), expected);
    }
}

fn the_version_names_the_engine(engine: Engine) {
    let resource =
        Server::start(engine).mcp.result("resources/read", json!({"uri": "jq://version"}));
    let text = resource["contents"][0]["text"].as_str().expect("text");
    assert!(
        text.starts_with(if engine == Engine::System { "jq-1." } else { "jq-1.8.2\n" }),
        "{text}"
    );
    assert_contains(text, if engine == Engine::Embedded { "\nembedded" } else { "/jq" });
}

fn an_empty_list_of_files_is_not_null(engine: Engine) {
    let mut server = Server::start(engine);
    assert_contains(&server.on_files("length", &[]).error(), "`files` is empty");
    assert_eq!(server.jq("length", json!({"files": [], "json_input": "[7]"})).output(), "1\n");
}

fn a_doubtful_success_has_a_hint(engine: Engine) {
    let mut server = Server::start(engine);
    let with = |null_input: Option<bool>| json!({"json_input": r#"{"a":1} {"a":2}"#, "null_input": null_input});
    for (filter, arguments, output, hint) in [
        (".a | length", json!({}), "0\n", "hint: no input was given"),
        (".a", with(Some(true)), "null\n", "hint: with null_input true"),
        ("[inputs.a]", with(Some(false)), "[2]\n", "hint: with null_input false"),
        (".b", with(None), "null\nnull\n", "hint: every result is null; jq_shape"),
        ("{a: 1} | .a", json!({}), "1\n", ""),
        ("[inputs.a]", with(Some(true)), "[1,2]\n", ""),
        ("[.a, inputs.a]", with(Some(false)), "[1,2]\n", ""),
        (".b, .a", with(None), "null\n1\nnull\n2\n", ""),
    ] {
        let reply = server.jq(filter, arguments);
        assert_eq!(reply.output(), output, "{filter}");
        assert_eq!(reply.block(1).is_empty(), hint.is_empty(), "{filter}");
        assert_contains(reply.block(1), hint);
    }
    let shell =
        crate::streams::start(engine, &server.folder, &["-n", ".a"]).wait_with_output().unwrap();
    assert_eq!((&shell.stdout[..], &shell.stderr[..]), (&b"null\n"[..], &b""[..]));
}

fn builtins_that_ignore_their_input_lose_no_document(engine: Engine) {
    let mut server = Server::start(engine);
    assert_eq!(server.on_text("[try repeat(input)]", "1 2 3").output(), "[1,2,3]\n");
    let unclear = "[inputs] as $a | if $a == [] then error else $a | add end";
    assert_contains(&server.on_text(unclear, "1 2 3").error(), "null_input");
    // jq 1.6 lacks these builtins.
    if engine != Engine::System {
        for (filter, expected) in [
            (r#"[inputs] as $a | debug("n") | $a | add"#, "6\n"),
            (r#"debug("go") | [inputs]"#, "[1,2,3]\n"),
            ("[inputs] as $a | [$a, have_literal_numbers]", "[[1,2,3],true]\n"),
        ] {
            assert_eq!(server.on_text(filter, "1 2 3").output(), expected, "{filter}");
        }
    }
}

fn a_null_error_fails_the_call(engine: Engine) {
    let mut server = Server::start(engine);
    for raise in [".reason | error", "error(.reason)"] {
        let filter = format!("if .ok then .ok else {raise} end");
        let error = server.on_text(&filter, "{\"ok\":1}\n{}\n{\"ok\":3}").error();
        assert_contains(&error, "(at json_input:2)");
    }
    assert_eq!(server.on_text("try error catch .", "[7]").output(), "[7]\n");
}

fn input_filename_leaves_no_trace(engine: Engine) {
    let mut server = Server::start(engine);
    let arguments = json!({"json_input": "1", "vars": {"x": 2}});
    let reply = server.jq("module {a: \";\"} ; def f: input_filename; f, $ARGS.named", arguments);
    assert_eq!(reply.output(), "\"json_input\"\n{\"x\":2}\n");
}

fn a_file_name_given_as_text_points_to_files(engine: Engine) {
    let mut server = Server::start(engine);
    for name in ["bom.json", "/data/a b.jsonl.gz", "2024/*.json"] {
        assert_contains(&server.on_text(".", name).error(), "name goes in `files`");
    }
    assert_contains(&server.on_text(".", "Starting the server.").error(), "raw_input");
}

fn inline_input_of_any_size_reaches_the_filter(engine: Engine) {
    let mut server = Server::start(engine);
    for size in [1, 5_000, 32_000, 70_000] {
        let arguments = json!({"json_input": "\u{1}".repeat(size), "raw_input": true});
        assert_eq!(server.jq("length", arguments).output(), format!("{size}\n"));
        let lines = "1\n".repeat(size / 2 + 1);
        assert_eq!(
            server.on_text("[inputs] | add", &lines).output(),
            format!("{}\n", size / 2 + 1)
        );
        assert_contains(&server.on_text(".[", &lines).error(), "syntax error");
    }
}
