//! From checked values to steps and grants.

use std::path::Path;

use serde_json::json;
use toolcell_policy::*;

use crate::fake::*;

fn granted(step: &Step) -> Vec<(&str, Access)> {
    step.grants.paths.iter().map(|grant| (grant.path.to_str().unwrap(), grant.access)).collect()
}

#[test]
fn what_names_an_absent_parameter_is_dropped_whole() {
    let policy = load(&one_tool(
        r#"command = ["git", "-n", "{{count}}", "{{stat}}", ["--author", "{{author}}"], "--tag={{tags}}"]
        params.count = { type = "integer", default = 20 }
        params.stat = { type = "boolean", flag = "--stat" }
        params.author.type = "string"
        params.tags.type = "array""#,
    ));
    assert_eq!(argv(&policy, json!({"stat": false})).unwrap(), ["-n", "20"]);
    assert_eq!(
        argv(&policy, json!({"count": 1, "stat": true, "author": "", "tags": ["a", "-b"]}))
            .unwrap(),
        ["-n", "1", "--stat", "--author", "", "--tag=a", "--tag=-b"]
    );
}

#[test]
fn only_an_identifier_in_braces_is_expanded_and_only_once() {
    let policy = load(&one_tool(
        r#"command = ["echo", '{{.Names}} {{ x }} \{{x}} \${CONFIG} ${1} \n', "${CONFIG} ${TRICKY}", "{{{x}}}"]
        params.x.type = "string""#,
    ));
    assert_eq!(
        argv(&policy, json!({"x": "{{x}} ${CONFIG}"})).unwrap(),
        [r"{{.Names}} {{ x }} {{x}} ${CONFIG} ${1} \n", "/etc/app.conf {{x}}", "{{{x}} ${CONFIG}}"]
    );
}

#[test]
fn a_value_starts_an_argument_with_a_dash_only_where_allowed() {
    let policy = load(&one_tool(
        r#"command = ["echo", "{{a}}{{b}}", "{{c}}-o", "{{free}}", "{{n}}", "{{list}}"]
        params = { a.type = "string", b.type = "string", c.type = "string", n.type = "integer", list.type = "array", free = { type = "string", allow_dash = true } }"#,
    ));
    assert_eq!(argv(&policy, json!({"a": "x", "b": "-y", "free": "-z"})).unwrap(), ["x-y", "-z"]);
    for (blamed, arguments) in [
        ("a", json!({"a": "--output=x", "b": ""})),
        ("b", json!({"a": "", "b": "-x"})),
        ("c", json!({"c": ""})),
        ("n", json!({"n": -1})),
        ("list", json!({"list": ["fine", "-x"]})),
    ] {
        let refusal = argv(&policy, arguments).unwrap_err();
        assert_contains(&refusal, &format!("`{blamed}` would start an argument with `-`"));
    }
}

#[test]
fn a_step_is_granted_only_the_paths_that_it_names() {
    let policy = load(&one_tool(
        r#"params.source.type = "files"
        params.target.type = "new_file"
        params.names.type = "dir"
        params.work = { type = "dir", access = "write", hidden = true }
        [[tools.t.pipeline]]
        command = ["cat", "{{source}}"]
        env = { NAMES = "{{names}}" }
        read = ["conf/./a.conf", "${CONFIG}"]
        [[tools.t.pipeline]]
        command = ["tee", "{{target}}"]
        cwd = "{{work}}"
        tmp = true
        exec = ["sh"]
        allow = ["locks"]
        network = { tcp = [443], unix = "any" }"#,
    ));
    let arguments = json!({"source": ["a", "b"], "target": "c", "names": "n", "work": "w"});
    let [first, second] = &plan(&policy, "t", arguments).unwrap().into_steps()[..] else {
        panic!()
    };
    assert_eq!(
        granted(first),
        [
            ("/etc/toolcell/conf/a.conf", Access::FixedRead),
            ("/etc/app.conf", Access::FixedRead),
            ("/data/a", Access::ReadFile),
            ("/data/b", Access::ReadFile),
            ("/data/n", Access::ListDir),
        ]
    );
    assert_eq!(Grants { paths: Vec::new(), ..first.grants.clone() }, Grants::default());
    assert_eq!(first.env, [("NAMES".into(), "/data/n".into())]);
    assert_eq!(granted(second), [("/out/c", Access::NewFile), ("/out/w", Access::WriteDir)]);
    assert_eq!(second.cwd.as_deref(), Some(Path::new("/out/w")));
    let expected = Grants {
        paths: second.grants.paths.clone(),
        tmp: true,
        exec: Some(vec!["/usr/bin/sh".into()]),
        tcp: Reach::List(vec![443]),
        unix: Reach::Any,
        locks: true,
        ..Grants::default()
    };
    assert_eq!(second.grants, expected);
}

#[test]
fn a_jq_step_in_a_pipeline_is_skipped_without_its_filter() {
    let policy = load(&one_tool(
        "params.select.type = 'string'\n\
         pipeline = [{ command = ['date'] }, { jq.filter = '{{select}}' }]",
    ));
    assert_eq!(plan(&policy, "t", "{}").unwrap().steps().len(), 1);
    let plan = plan(&policy, "t", json!({"select": "-length"})).unwrap();
    let step = jq(&plan.steps()[1]);
    assert_eq!((step.filter.as_str(), &step.input), ("-length", &Input::Stdin));
}

#[test]
fn jq_variables_keep_their_types() {
    let policy = load(&one_tool(
        r##"jq = { filter = "$id", files = "sales.json", vars = { id = "{{id}}", tags = "{{tags}}", label = "#{{id}}", none = "{{none}}", rate = 1.5 } }
        params = { id.type = "integer", tags.type = "array", none.type = "string" }"##,
    ));
    let no_tags = plan(&policy, "t", json!({"tags": []})).unwrap();
    assert_contains(jq(&no_tags.steps()[0]).vars.as_deref().unwrap(), r#""tags":[]"#);
    let plan = plan(&policy, "t", json!({"id": "7", "tags": "a\"b"})).unwrap();
    let expected = r##"{"id":7,"tags":["a\"b"],"label":"#7","none":null,"rate":1.5}"##;
    assert_eq!(jq(&plan.steps()[0]).vars.as_deref(), Some(expected));
    assert_eq!(granted(&plan.steps()[0]), [("/etc/toolcell/sales.json", Access::FixedRead)]);
}

#[test]
fn the_jq_bundle_takes_text_or_files_or_neither() {
    let policy = load("tool_prefix = 'ops'\nbundles.jq = {}\nroots.data.path = '/data'");
    let call = |arguments| plan(&policy, "ops_jq_filter", arguments);
    let neither = call(json!({"filter_expr": ".", "compact": "true", "raw": null})).unwrap();
    let step = jq(&neither.steps()[0]);
    assert_eq!(
        (&step.input, step.compact, step.raw, step.null_input),
        (&Input::Null, true, false, None)
    );
    assert_eq!(step.hints.shape_tool.as_deref(), Some("ops_jq_shape"));
    assert_eq!(step.hints.raw_input.as_deref(), Some("raw_input"));

    let files = call(json!({"filter_expr": ".", "files": "a.json", "json_input": ""})).unwrap();
    let file = InputFile { name: "a.json".into(), path: "/data/a.json".into() };
    assert_eq!(jq(&files.steps()[0]).input, Input::Files(vec![file]));
    let both = call(json!({"filter_expr": ".", "files": "a.json", "json_input": "1"}));
    assert_eq!(both.unwrap_err(), "give `json_input` or `files`, not both");

    for empty in [json!([]), json!("[]"), json!("")] {
        let alone = call(json!({"filter_expr": ".", "files": empty}));
        assert_contains(&alone.unwrap_err(), "`files` is empty");
        let beside = call(json!({"filter_expr": ".", "files": empty, "json_input": "1"})).unwrap();
        assert!(matches!(jq(&beside.steps()[0]).input, Input::Text { .. }));
    }
}

#[test]
fn without_a_root_a_call_on_files_says_how_to_add_one() {
    let policy = Policy::load(&Sources::default(), &HOST).unwrap();
    assert_contains(&plan(&policy, "list_data_files", "").unwrap_err(), "--root DIR");
    let arguments = json!({"filter_expr": ".", "files": "a"});
    assert_contains(&plan(&policy, "jq_filter", arguments).unwrap_err(), "--root DIR");
}

#[test]
fn input_that_is_used_twice_reaches_both_places() {
    let policy = load(&one_tool(
        "params.x.type = 'string'\n\
         pipeline = [{ command = ['cat'], stdin = '{{x}}' }, { command = ['grep', '{{x}}'] }]",
    ));
    let plan = plan(&policy, "t", json!({"x": "word"})).unwrap();
    assert_eq!(command(&plan.steps()[0]).stdin.as_deref(), Some(&b"word"[..]));
    assert_eq!(command(&plan.steps()[1]).argv[1], "word");
}

#[test]
fn a_plan_is_made_only_for_a_tools_own_arguments_and_callers() {
    let policy = load("bundles.jq = {}");
    let [filter, keys, ..] = policy.all_tools() else { panic!() };
    let arguments = || keys.check(br#"{"json_input":"1"}"#).unwrap();
    assert!(policy.plan(&owner(), keys, arguments(), &mut FirstRoot).is_ok());
    assert!(policy.plan(&owner(), filter, arguments(), &mut FirstRoot).is_err());
    let stranger = Caller { uid: 0, groups: vec![0] };
    assert!(policy.plan(&stranger, keys, arguments(), &mut FirstRoot).is_err());
}

#[test]
fn a_prompt_is_filled_in() {
    let policy = load(
        "[prompts.monthly]\ndescription = 'Sum.'\ntemplate = 'Total {{month}}.{{extra}}'\n\
         params.month = { type = 'string', required = true, enum = ['May'] }\n\
         params.extra.type = 'string'",
    );
    let render = |json: &str| policy.render_prompt("monthly", json.as_bytes()).unwrap();
    assert_eq!(render(r#"{"month":"May"}"#).unwrap().1, "Total May.");
    assert_eq!(render("{}").unwrap_err().to_string(), "`month` is required");
    assert_eq!(policy.prompts()[0].arguments().next().unwrap().choices, ["May"]);
    assert!(policy.render_prompt("weekly", b"").is_none());
}
