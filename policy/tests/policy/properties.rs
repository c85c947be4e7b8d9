//! What holds for any values, and for any policy text. Seeded, so that a failure repeats.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::{Value, json};
use toolcell_policy::*;

use crate::fake::*;

/// `PROPTEST_CASES` and `PROPTEST_RNG_SEED` give a longer or another run.
fn for_all<S: Strategy>(strategy: S, property: impl Fn(S::Value)) {
    let mut config = Config { failure_persistence: None, ..Config::default() };
    if config.rng_seed == RngSeed::Random {
        config.rng_seed = RngSeed::Fixed(1);
    }
    let outcome = TestRunner::new(config).run(&strategy, |value| {
        property(value);
        Ok(())
    });
    outcome.unwrap();
}

/// Text made of the pieces that mean something to a template, a shell, an option parser or JSON.
fn awkward_text() -> impl Strategy<Value = String> {
    let pieces = [
        "{{",
        "}}",
        "{{a}}",
        "${",
        "${CONFIG}",
        "}",
        "\\",
        "-",
        "--",
        "=",
        " ",
        "\n",
        "'",
        "\"",
        "$(x)",
        ";",
        ",",
        "a",
        "1",
        "é",
        "[",
        "]",
        "/",
        "..",
        "true",
    ];
    let piece = prop_oneof![9 => select(pieces.to_vec()).prop_map(String::from), 1 => any::<char>().prop_map(String::from)];
    prop::collection::vec(piece, 0..6).prop_map(|pieces| pieces.concat())
}

fn any_json() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<f64>().prop_map(Value::from),
        awkward_text().prop_map(Value::from),
    ];
    leaf.prop_recursive(3, 12, 3, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            prop::collection::vec((awkward_text(), inner.clone()), 0..3).prop_map(Value::from_iter),
            inner.prop_map(|value| value.to_string().into()),
        ]
    })
}

const TOOL: &str = r#"command = ["prog", "{{a}}", "--b={{b}}", ["-c", "{{c}}"], "{{list}}", "--", "{{file}}", "end"]
env = { FIXED = "1", A = "{{a}}" }
read = ["/fixed"]
params.a = { type = "string", required = true }
params.b = { type = "string" }
params.c = { type = "string" }
params.list = { type = "array" }
params.file = { type = "file" }"#;

#[test]
fn values_change_neither_the_program_nor_the_arguments_places_nor_the_grants() {
    let policy = load(&one_tool(TOOL));
    let maybe = || prop::option::of(awkward_text());
    let values =
        (awkward_text(), maybe(), maybe(), prop::collection::vec(awkward_text(), 0..3), maybe());
    for_all(values, |(a, b, c, list, file)| {
        let result =
            plan(&policy, "t", json!({"a": a, "b": b, "c": c, "list": list, "file": file}));
        let leading = || [&a].into_iter().chain(&c).chain(&list);
        let has_nul = leading().chain(&b).chain(&file).any(|value| value.contains('\0'));
        assert_eq!(result.is_err(), has_nul || leading().any(|value| value.starts_with('-')));
        let Ok(plan) = result else { return };

        let file = file.filter(|name| !name.is_empty()).map(|name| format!("/data/{name}"));
        let mut argv = vec!["/usr/bin/prog".into(), a.clone()];
        argv.extend(b.map(|b| format!("--b={b}")));
        argv.extend(c.into_iter().flat_map(|c| ["-c".into(), c]));
        argv.extend(
            list.into_iter().chain(["--".into()]).chain(file.clone()).chain(["end".into()]),
        );
        let mut paths = vec![PathGrant { path: "/fixed".into(), access: Access::FixedRead }];
        paths.extend(file.map(|file| PathGrant { path: file.into(), access: Access::ReadFile }));
        let [step] = plan.steps() else { panic!("{plan:?}") };
        assert_eq!(
            (command(step).program.to_str(), &command(step).argv),
            (Some("/usr/bin/prog"), &argv)
        );
        assert_eq!(step.env, [("FIXED".into(), "1".into()), ("A".into(), a)]);
        assert_eq!(step.grants, Grants { paths, ..Grants::default() });
    });
}

#[test]
fn any_json_for_any_type_is_refused_or_gives_one_argument() {
    let types = ["string", "integer", "number", "boolean", "object", "file", "dir", "new_file"];
    let lists = ["'files', join = ':'", "'array', items = 'number', join = ','"].map(String::from);
    let policies = types.map(|name| format!("'{name}'")).into_iter().chain(lists).map(|kind| {
        load(&one_tool(&format!(
            "command = ['x', '{{{{x}}}}']\nparams.x = {{ type = {kind}, required = true }}"
        )))
    });
    let policies: Vec<_> = policies.collect();
    for_all(any_json(), |value| {
        for policy in &policies {
            match argv(policy, json!({"x": value})) {
                Ok(argv) => {
                    assert!(argv.len() == 1 && !argv[0].starts_with('-') && !argv[0].contains('\0'))
                }
                Err(refusal) => assert!(refusal.starts_with("`x` "), "{refusal}"),
            }
        }
    });
}

#[test]
fn damaged_arguments_are_accepted_only_while_they_are_json() {
    let policy = load(&one_tool(TOOL));
    for_all((any_json(), any::<Index>(), any::<u8>()), |(value, position, byte)| {
        let mut json = json!({"a": "x", "list": value}).to_string().into_bytes();
        *position.get_mut(&mut json) = byte;
        let is_json = serde_json::from_slice::<serde::de::IgnoredAny>(&json).is_ok();
        assert!(policy.all_tools()[0].check(&json).is_err() || is_json);
    });
}

#[test]
fn any_template_is_a_mistake_or_gives_one_argument_that_no_value_turns_into_an_option() {
    for_all((awkward_text(), awkward_text()), |(template, value)| {
        let quoted = toml::Value::from(template.as_str());
        let keys =
            format!("command = ['x', {quoted}]\nenv.A = '{{{{a}}}}'\nparams.a.type = 'string'");
        if let Ok(policy) = Policy::load(&sources(&one_tool(&keys)), &HOST)
            && let Ok(argv) = argv(&policy, json!({"a": value}))
        {
            assert_eq!(argv.len(), 1);
            assert_eq!(argv[0].starts_with('-'), template.starts_with('-'));
        }
    });
}

#[test]
fn damaged_policy_text_loads_or_is_refused_with_a_place() {
    let policies = [
        format!("version = 1\n{}", one_tool(TOOL)),
        include_str!("../../tools/shell.toml").into(),
        include_str!("../../examples/kubectl/policy.toml").replace("KUBECONFIG}", "CONFIG}"),
        include_str!("../../examples/git-commit/policy.toml").into(),
    ];
    let values = [
        "1",
        "-1",
        "0.5",
        "nan",
        "true",
        "''",
        "'{{a}}'",
        "[]",
        "[[]]",
        "[1]",
        "{}",
        "{ a = 1 }",
        "2026-01-01",
    ];
    let replacement = prop_oneof![awkward_text(), select(values.to_vec()).prop_map(String::from)];
    let edits = prop::collection::vec((any::<Index>(), any::<Index>(), replacement), 1..4);
    for_all((select(policies.to_vec()), edits), |(text, edits)| {
        let mut lines: Vec<_> = text.lines().map(String::from).collect();
        for (line, column, replacement) in edits {
            let line = line.get_mut(&mut lines);
            let values: Vec<_> =
                line.match_indices("= ").map(|(at, _)| at + 2).chain([0]).collect();
            let start = *column.get(&values);
            let end = line[start..].find([',', '}']).filter(|_| line[..start].contains('{'));
            line.replace_range(start..end.map_or(line.len(), |end| start + end), &replacement);
        }
        let main = Some(Source { path: "policy.toml".into(), text: lines.join("\n") });
        match Policy::load(&Sources { main, ..sources("") }, &HOST) {
            Ok(policy) => {
                policy.tools(&owner()).for_each(|tool| drop(plan(&policy, &tool.name, "{}")))
            }
            Err(report) => assert_contains(&report.to_string(), "--> policy.toml:"),
        }
    });
}
