//! What a good policy means.

use std::path::Path;
use std::time::Duration;

use serde_json::{Value, json};
use toolcell_policy::*;

use crate::fake::*;

fn names(policy: &Policy, caller: &Caller) -> Vec<String> {
    policy.tools(caller).map(|tool| tool.name.clone()).collect()
}

fn tool_file(name: &str, text: &str) -> Source {
    Source { path: format!("tools.d/{name}.toml").into(), text: text.into() }
}

const DATE: &str = "description = 'The date.'\ncommand = ['date']\n";

#[test]
fn without_a_file_the_policy_is_the_jq_bundle_and_the_flags() {
    let sources = Sources {
        folder: "/home".into(),
        extra_roots: vec!["/a/data".into(), "/link/data".into(), "/".into()],
        extra_bundles: vec!["text".into(), "jq".into()],
        jq_program: Some("jq".into()),
        ..Sources::default()
    };
    let policy = Policy::load(&sources, &HOST).unwrap();
    let expected = "jq_filter jq_keys jq_shape list_data_files grep wc head ls find";
    assert_eq!(names(&policy, &owner()).join(" "), expected);
    let roots = policy.all_roots();
    assert_eq!(roots.iter().map(|it| &it.name).collect::<Vec<_>>(), ["data", "data-2", "root"]);
    assert_eq!(
        (&*roots[1].path, &*roots[1].declared_path),
        (Path::new("/real/data"), Path::new("/link/data"))
    );
    assert_eq!(policy.jq_program(), Some(Path::new("/usr/bin/jq")));
    assert!(policy.has_jq(&owner()) && !policy.serves_other_users());
}

#[test]
fn tools_keep_their_order_and_tool_files_follow_by_name() {
    let mut sources =
        sources(&format!("[tools.z]\n{DATE}[tools.a]\n{DATE}[bundles.jq]\nonly = ['jq_keys']"));
    sources.tools = vec![tool_file("n", DATE), tool_file("m", DATE)];
    let policy = Policy::load(&sources, &HOST).unwrap();
    assert_eq!(names(&policy, &owner()), ["jq_keys", "z", "a", "m", "n"]);

    sources.tools.reverse();
    assert_eq!(Policy::load(&sources, &HOST).unwrap().hash(), policy.hash());
    sources.tools[0].text.push(' ');
    assert_ne!(Policy::load(&sources, &HOST).unwrap().hash(), policy.hash());
}

#[test]
fn a_byte_order_mark_and_crlf_change_nothing() {
    let mut sources = sources(&one_tool("command = ['echo', '''a\nb''']"));
    let main = sources.main.as_mut().unwrap();
    main.text = format!("\u{feff}{}", main.text.replace('\n', "\r\n"));
    assert_eq!(argv(&Policy::load(&sources, &HOST).unwrap(), "").unwrap(), ["a\nb"]);
}

#[test]
fn limits_are_inherited_and_overridden() {
    let defaults = load("");
    let expected = Limits {
        timeout: Some(Duration::from_secs(10)),
        cpu: Some(Duration::from_secs(40)),
        memory: Some(2 << 30),
        output: Some(16 << 20),
        reply: 20 << 10,
        file_size: Some(1 << 30),
        processes: 128,
    };
    assert_eq!((*defaults.limits(), defaults.concurrency()), (expected, 8));

    let policy = load(&format!(
        "limits = {{ memory = '256MiB', concurrency = 3, rate = '30/min' }}\n\
         bundles.jq.limits = {{ concurrency = 1, rate = '5/10s' }}\n\
         [tools.t]\n{DATE}limits.timeout = '500ms'"
    ));
    let tool = |name| policy.tool(&owner(), name).unwrap();
    let (timeout, cpu) = (Some(Duration::from_millis(500)), Some(Duration::from_secs(2)));
    assert_eq!(tool("t").limits, Limits { timeout, cpu, memory: Some(256 << 20), ..expected });
    assert_eq!(
        (policy.concurrency(), tool("t").concurrency, tool("jq_keys").concurrency),
        (3, None, Some(1))
    );
    assert_eq!(tool("t").rate.unwrap().to_string(), "30/min");
    assert_eq!(tool("jq_keys").rate.unwrap().to_string(), "5/10s");
}

#[test]
fn the_shell_policy_reads_any_file_without_limits() {
    let policy = Policy::shell(None, &HOST).unwrap();
    assert!(policy.all_roots()[0].shows(Path::new("home/.config/a.json")));
    let plan = plan(&policy, "jq", json!({"filter": "."})).unwrap();
    let Limits { timeout, cpu, memory, output, file_size, .. } = *plan.limits();
    assert_eq!((timeout, cpu, memory, output, file_size), (None, None, None, None, None));
    assert_eq!(jq(&plan.steps()[0]).hints.null_input.as_deref(), Some("-n"));
}

#[test]
fn a_caller_sees_only_what_it_may_use() {
    let policy = load(&format!(
        "callers = {{ users = ['guest', 3000], groups = ['dev'] }}\n\
         roots.open.path = '/open'\nroots.repos = {{ path = '/repos', callers.groups = [50] }}\n\
         bundles.git = {{ only = ['git_log'], roots = ['repos'] }}\n\
         bundles.jq = {{ only = ['jq_keys'], callers.users = [3000, 4000] }}\n[tools.t]\n{DATE}"
    ));
    let caller = |uid, group| Caller { uid, groups: vec![1, group] };
    let roots = |caller| policy.roots(&caller).iter().map(|it| it.name.clone()).collect::<Vec<_>>();
    assert_eq!(names(&policy, &caller(2000, 1)), ["t"]);
    assert_eq!(names(&policy, &caller(3000, 50)), ["git_log", "jq_keys", "t"]);
    assert_eq!(roots(caller(2000, 1)), ["open"]);
    assert_eq!(roots(caller(9, 50)), ["open", "repos"]);
    assert!(policy.tool(&caller(2000, 1), "git_log").is_none() && !policy.has_jq(&caller(2000, 1)));
    assert!(policy.serves_other_users());
    assert_eq!(names(&policy, &Caller::operator()).len(), 3);
    for outsider in [owner(), caller(4000, 1), caller(0, 0)] {
        assert!(!policy.admits(&outsider) && policy.tool(&outsider, "jq_keys").is_none());
        assert!(names(&policy, &outsider).is_empty() && roots(outsider).is_empty());
    }
}

#[test]
fn a_root_hides_dot_names_and_exclusions_with_all_beneath_them() {
    let policy = load(
        "roots.a = { path = '/a', exclude = ['*.pem', 'private/', '/top.json', 'x/*.key', '**/raw/**'] }\n\
         roots.b = { path = '/b', hidden = true }",
    );
    let [a, b] = policy.all_roots() else { panic!() };
    for shown in ["", "a.json", "d/top.json", "pem", "x/y/z.key", "private2/a", "raw"] {
        assert!(a.shows(Path::new(shown)), "{shown}");
    }
    for hidden in [
        ".env",
        "d/.git/config",
        "k.pem",
        "d/e/K.PEM",
        "k.pem/a",
        "d/private/e/a",
        "top.json",
        "x/z.key",
        "d/raw/a",
        "new\nline/k.pem",
    ] {
        assert!(!a.shows(Path::new(hidden)) && b.shows(Path::new(hidden)), "{hidden}");
    }
    assert!(!b.shows(Path::new("d/../..")) && !b.shows(Path::new("/etc")));
}

#[test]
fn annotations_follow_from_the_grants() {
    for (keys, expected) in [
        ("read = ['/data']\ntmp = true", [true, false, true, false]),
        ("write = ['/out']", [false, true, false, false]),
        ("env.F = '{{f}}'\nparams.f.type = 'new_file'", [false, false, false, false]),
        ("network.tcp = 'any'", [false, true, false, true]),
        ("network.tcp = 'any'\nannotations.read_only = true", [true, false, true, true]),
    ] {
        let policy = load(&one_tool(&format!("command = ['x']\n{keys}")));
        let it = &policy.all_tools()[0].annotations;
        assert_eq!(
            [it.read_only, it.destructive, it.idempotent, it.open_world],
            expected,
            "{keys}"
        );
    }
}

#[test]
fn input_schemas_use_only_what_every_client_accepts() {
    let policy = load(&one_tool(
        r#"command = ["x", "{{a}}", "{{b}}", "{{c}}", "{{d}}", "{{e}}"]
        one_of = ["c", "d"]
        params.a = { type = "array", items = "integer", enum = [1, 2], default = [1] }
        params.b = { type = "string", required = true, pattern = '\d+', max_length = 9, description = "B." }
        params.c = { type = "file" }
        params.d = { type = "string", pattern = '(?i)x' }
        params.e = { type = "number", min = 0.5 }"#,
    ));
    let schema: Value = serde_json::from_str(&policy.all_tools()[0].input_schema).unwrap();
    let expected = json!({
        "type": "object",
        "properties": {
            "a": {"type": "array", "items": {"type": "integer", "enum": [1, 2]}, "default": [1]},
            "b": {"type": "string", "maxLength": 9, "pattern": r"^(?:\d+)$", "description": "B."},
            "c": {"type": "string", "description": "Path of a file. Give exactly one of `c`, `d`."},
            "d": {"type": "string", "description": "Must match `(?i)x`. Give exactly one of `c`, `d`."},
            "e": {"type": "number", "minimum": 0.5},
        },
        "required": ["b"],
        "additionalProperties": false,
    });
    assert_eq!(schema, expected);
}

#[test]
fn the_jq_bundle_is_brief() {
    const NAME_AND_ANNOTATIONS: usize = 200;
    let size =
        |tool: &Tool| tool.description.len() + tool.input_schema.len() + NAME_AND_ANNOTATIONS;
    assert!(load("bundles.jq = {}").all_tools().iter().map(|it| size(it)).sum::<usize>() < 5000);
}

#[test]
fn the_largest_policy_loads_and_a_larger_one_does_not() {
    let tools = |count| (0..count).map(|n| format!("[tools.t{n}]\n{DATE}")).collect::<String>();
    assert_eq!(load(&tools(MAX_TOOLS)).all_tools().len(), MAX_TOOLS);
    assert_contains(&mistakes(&tools(MAX_TOOLS + 1)), "the limit is 1000 tools");
    assert_contains(&mistakes(&"#".repeat(MAX_POLICY_BYTES)), "the limit is 4 MiB");
}

#[test]
fn a_policy_can_be_shared_between_threads() {
    let policy = std::sync::Arc::new(load("instructions = 'Hello.'"));
    let instructions = std::thread::spawn(move || policy.instructions().to_owned());
    assert_eq!(instructions.join().unwrap(), "Hello.");
}

#[test]
fn the_published_schema_is_current() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/policy.schema.json");
    if std::env::var_os("UPDATE_SCHEMA").is_some() {
        std::fs::write(path, json_schema()).unwrap();
    }
    let published = std::fs::read_to_string(path).unwrap();
    assert!(published == json_schema(), "run this test again with UPDATE_SCHEMA=1");
}
