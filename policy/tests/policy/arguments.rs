//! From a client's JSON to checked values.

use serde_json::json;
use toolcell_policy::*;

use crate::fake::*;

fn jq_bundle() -> Policy {
    load("bundles.jq = {}\nroots.data.path = '/data'")
}

fn one_param(param: &str) -> Policy {
    load(&one_tool(&format!("command = ['echo', '={{{{x}}}}']\nparams.x = {{ {param} }}")))
}

#[test]
fn values_are_converted_where_that_is_exact() {
    let cases: &[(&str, &str, &[&str])] = &[
        (
            "type = 'string'",
            r#"{"b": 1,"a":12345678901234567891}"#,
            &[r#"={"b": 1,"a":12345678901234567891}"#],
        ),
        ("type = 'string'", "1e999", &["=1e999"]),
        ("type = 'string'", r#""""#, &["="]),
        ("type = 'string'", "null", &[]),
        ("type = 'integer'", r#"" 42""#, &["=42"]),
        ("type = 'integer'", "5.0", &["=5"]),
        ("type = 'integer'", "18446744073709551617", &["=18446744073709551617"]),
        ("type = 'integer'", r#""""#, &[]),
        ("type = 'number'", r#""0.10""#, &["=0.10"]),
        ("type = 'number', enum = [0.5, 1]", "1.0", &["=1.0"]),
        ("type = 'boolean'", r#""True""#, &["=true"]),
        ("type = 'object'", r#""{\"z\":1,\"a\":2}""#, &[r#"={"z":1,"a":2}"#]),
        ("type = 'array'", r#"["a", 1]"#, &["=a", "=1"]),
        ("type = 'array'", r#""[\"a\",\"b\"]""#, &["=a", "=b"]),
        ("type = 'array'", r#""a,b""#, &["=a,b"]),
        ("type = 'array'", "[]", &[]),
        ("type = 'array', default = ['all']", r#""""#, &["=all"]),
        ("type = 'array', items = 'integer', join = ','", r#"[1, "2"]"#, &["=1,2"]),
        ("type = 'files'", r#""[\"a.json\"]""#, &["=/data/a.json"]),
        ("type = 'files'", r#""[1]""#, &["=/data/[1]"]),
        ("type = 'dir'", "2026", &["=/data/2026"]),
        ("type = 'string', max_length = 2", r#""éé""#, &["=éé"]),
    ];
    for (param, json, expected) in cases {
        let argv = argv(&one_param(param), format!(r#"{{"x":{json}}}"#));
        assert_eq!(argv.unwrap(), *expected, "{param} with {json}");
    }
}

#[test]
fn a_bad_value_is_refused_with_the_parameter_and_the_rule() {
    let cases = [
        ("type = 'boolean'", r#""maybe""#, r#"`x` must be true or false; got "maybe""#),
        ("type = 'boolean'", "1", "`x` must be true or false"),
        ("type = 'integer'", "1.5", "`x` must be an integer"),
        ("type = 'integer'", "5.0000000000000000001", "`x` must be an integer"),
        ("type = 'number'", "1e999", "`x` must be a number"),
        ("type = 'number'", r#""NaN""#, "`x` must be a number"),
        ("type = 'object'", "[1]", "`x` must be a JSON object"),
        ("type = 'object'", r#""{} {}""#, "`x` must be a JSON object"),
        ("type = 'file'", r#"["a"]"#, "`x` must be a path"),
        ("type = 'files'", r#"["a", null]"#, "must each be a path"),
        ("type = 'integer', min = 1", "0", "`x` must be at least 1"),
        ("type = 'integer', max = 9007199254740992", "9007199254740993", "must be at most"),
        ("type = 'number', max = 0.5", "0.6", "`x` must be at most 0.5"),
        ("type = 'string', enum = ['a', 'b']", r#""c""#, "`x` must be one of `a`, `b`"),
        ("type = 'string', min_length = 1", r#""""#, "at least 1 characters"),
        ("type = 'string', pattern = 'a|b'", r#""ab""#, "`x` must match the pattern `a|b`"),
        ("type = 'string', pattern = 'a'", r#""a\n""#, "must match"),
        ("type = 'array', pattern = 'a'", r#"["a", "b"]"#, "must each match"),
        ("type = 'array', join = ','", r#"["a,b"]"#, r#"be free of ",""#),
        ("type = 'files', join = ':'", r#"["a:b"]"#, r#"":""#),
        ("type = 'string'", r#""a\u0000b""#, "`x` holds a NUL"),
        ("type = 'string'", r#""\ud800""#, "`x` holds half of a surrogate pair"),
        ("type = 'string', required = true", "null", "`x` is required"),
        ("type = 'array', default = ['all']", "[]", "`x` is an empty list"),
        ("type = 'files', required = true", "[]", "`x` is required"),
    ];
    for (param, json, expected) in cases {
        let refusal = argv(&one_param(param), format!(r#"{{"x":{json}}}"#));
        assert_contains(&refusal.expect_err(json), expected);
    }
}

#[test]
fn malformed_unknown_and_repeated_arguments_are_refused() {
    let refusal = |json: &str| plan(&jq_bundle(), "jq_filter", json).unwrap_err();
    assert_contains(&refusal(r#"{"filter":"."}"#), "did you mean `filter_expr`?");
    assert_contains(&refusal(r#"{"zzz":1}"#), "choose from `filter_expr`, `json_input`");
    assert_contains(&refusal(r#"{"raw":true,"raw":null}"#), "`raw` is given twice");
    assert_contains(&refusal("[1]"), "must be a JSON object");
    assert_contains(&refusal(r#"{"filter_expr":"."} x"#), "not valid JSON");
    assert_contains(&refusal(""), "`filter_expr` is required");
    assert!(refusal(&json!({"x".repeat(100_000): 1}).to_string()).len() < 400);
    assert!(refusal(&json!({"filter_expr": ".", "raw": "y".repeat(9999)}).to_string()).len() < 200);
}

#[test]
fn inline_json_is_passed_on_as_it_was_sent() {
    let deep = format!("{}{}", "[".repeat(100_000), "]".repeat(100_000));
    for document in [r#"{"b":1, "a":12345678901234567891, "c":1e999, "d":"\ud800"}"#, &deep] {
        let arguments = format!(r#"{{"filter_expr":".","json_input":{document}}}"#);
        let plan = plan(&jq_bundle(), "jq_filter", arguments).unwrap();
        let expected = Input::Text { name: "json_input".into(), bytes: document.into() };
        assert!(jq(&plan.steps()[0]).input == expected);
    }
}

#[test]
fn only_input_may_be_larger_than_an_argument() {
    let call = |filter: usize, input: usize| {
        let arguments =
            json!({"filter_expr": " ".repeat(filter), "json_input": "\0".repeat(input)});
        plan(&jq_bundle(), "jq_filter", arguments).map(drop)
    };
    call(MAX_ARGUMENT_BYTES, 4 * MAX_ARGUMENT_BYTES).unwrap();
    assert_contains(
        &call(MAX_ARGUMENT_BYTES + 1, 1).unwrap_err(),
        "`filter_expr` comes to 65537 bytes",
    );
    let with_prefix =
        argv(&one_param("type = 'string'"), json!({"x": "a".repeat(MAX_ARGUMENT_BYTES)}));
    assert_contains(&with_prefix.unwrap_err(), "`x` comes to 65537 bytes");
}

#[test]
fn too_many_files_are_refused_with_their_count() {
    let call = |count| argv(&one_param("type = 'files'"), json!({"x": vec!["a"; count]}));
    assert_eq!(call(MAX_FILES).unwrap().len(), MAX_FILES);
    assert_contains(&call(MAX_FILES + 7).unwrap_err(), "has 50007 elements");
}

#[test]
fn a_list_cannot_multiply_a_large_value() {
    let keys =
        "command = ['x', '{{a}}={{list}}']\nparams = { a.type = 'string', list.type = 'array' }";
    let arguments = json!({"a": "a".repeat(60_000), "list": vec!["b"; MAX_FILES]});
    assert_contains(&argv(&load(&one_tool(keys)), arguments).unwrap_err(), "longer than 2 MiB");
}

#[test]
fn one_of_takes_exactly_one() {
    let policy = load(&one_tool(
        "command = ['echo', '{{a}}', '{{b}}']\none_of = ['a', 'b']\n\
         params = { a.type = 'string', b.type = 'string' }",
    ));
    assert_eq!(argv(&policy, json!({"a": null, "b": "1"})).unwrap(), ["1"]);
    assert_contains(
        &argv(&policy, "{}").unwrap_err(),
        "exactly one of `a`, `b`; this call gives none",
    );
    assert_contains(&argv(&policy, json!({"a": 1, "b": 2})).unwrap_err(), "this call gives 2");
}

#[test]
fn secrets_and_input_stay_out_of_records_and_messages() {
    let policy = load(&one_tool(
        "command = ['send', '--token={{token}}', '{{count}}', '{{file}}']\nstdin = '{{body}}'\n\
         params.token = { type = 'string', secret = true, pattern = '[a-z]+', default = 'fallback' }\n\
         params.count = { type = 'integer', default = 3 }\n\
         params.file.type = 'file'\nparams.body.type = 'string'",
    ));
    let tool = policy.tool(&owner(), "t").unwrap();
    let given = json!({"token": "hunter", "body": "private"});
    let arguments = tool.check(given.to_string().as_bytes()).unwrap();
    assert_eq!(
        arguments.for_audit(),
        json!({"token": "<secret>", "count": 3, "body": {"bytes": 7}})
    );
    assert!(!arguments.names_paths() && tool.check(br#"{"file":"a"}"#).unwrap().names_paths());

    let plan = plan(&policy, "t", given).unwrap();
    let command = command(&plan.steps()[0]);
    assert_eq!(command.argv[1], "--token=hunter");
    assert_eq!(command.redacted_argv.as_ref().unwrap()[1..], ["--token=<secret>", "3"]);
    assert!(!argv(&policy, json!({"token": "hunter2"})).unwrap_err().contains("hunter"));
    assert!(!tool.input_schema.contains("fallback"));
}
