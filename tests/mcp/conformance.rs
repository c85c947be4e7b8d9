//! The official conformance suite, in both eras.
//!
//! Every scenario of the suite is in one of the tables here. Those with a fixture run a second
//! time without it and must then fail, so that no pass is an empty one.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::time::Duration;

use nix::sys::signal::Signal;
use serde_json::Value;
use toolcell_harness::{Daemon, Folder};

use crate::MODERN;
use crate::clients::{script, scripts};
use crate::web::Web;

const FIXTURES: &str = r#"
[bundles.jq]

[tools]
test_simple_text = { description = "Text.", command = ["echo", "text"] }
test_image_content = { description = "An image.", command = ["echo", "png"], result = "image/png" }
test_audio_content = { description = "Audio.", command = ["echo", "wav"], result = "audio/wav" }
test_embedded_resource = { description = "A blob.", command = ["echo", "x"], result = "text/plain" }
test_error_handling = { description = "Fails.", command = ["false"] }
test_tool_with_progress = { description = "Progress.", command = ["seq", "3"], stream = true }
test_trigger_tool_change = { description = "The test reloads on seeing it.", command = ["true"] }
test_trigger_prompt_change = { description = "The test reloads on seeing it.", command = ["true"] }

[prompts.test_simple_prompt]
description = "A prompt."
template = "A simple prompt."

[prompts.test_prompt_with_arguments]
description = "A prompt with arguments."
template = "arg1={{arg1}}, arg2={{arg2}}"
params.arg1 = { type = "string", required = true }
params.arg2 = { type = "string", required = true }
"#;

const WITH_FIXTURE: &[&str] = &[
    "completion-complete",
    "prompts-get-simple",
    "prompts-get-with-args",
    "server-stateless",
    "tools-call-audio",
    "tools-call-embedded-resource",
    "tools-call-error",
    "tools-call-image",
    "tools-call-simple-text",
    "tools-call-with-progress",
];

/// These check the protocol itself.
const WITHOUT_FIXTURE: &[&str] = &[
    "caching",
    "dns-rebinding-protection",
    "http-header-validation",
    "ping",
    "prompts-list",
    "resources-list",
    "sep-2164-resource-not-found",
    "server-initialize",
    "server-session-lifecycle",
    "server-sse-multiple-streams",
    "tools-list",
];

/// The starts of the names of scenarios, or of single checks, that are not counted; and why.
const NOT_APPLICABLE: &[(&str, &str)] = &[
    ("elicitation-", "a tool cannot ask the client anything"),
    ("input-required-result-", "a tool cannot ask the client anything"),
    ("tools-call-elicitation", "a tool cannot ask the client anything"),
    ("tools-call-sampling", "a tool cannot ask the client anything"),
    ("sep-2575-http-server-no-independent-requests", "a tool cannot ask the client anything"),
    ("sep-2575-server-rejects-undeclared-capability", "no tool needs a client capability"),
    ("sep-2575-missing-capability-http-400", "no tool needs a client capability"),
    ("logging-set-level", "the logging capability is not offered"),
    ("tools-call-with-logging", "the logging capability is not offered"),
    ("sep-2575-server-no-log-without-loglevel", "the logging capability is not offered"),
    ("tools-call-mixed-content", "a tool has one output of one type"),
    ("json-schema-2020-12", "schemas leave out $schema and $ref, which some clients reject"),
    ("http-custom-header-server-validation", "no parameter is mirrored in a header"),
    ("prompts-get-embedded-resource", "prompts are text"),
    ("prompts-get-with-image", "prompts are text"),
    ("resources-read-", "they read test:// URIs, which a policy cannot serve"),
    ("resources-templates-read", "there are no resource templates"),
    ("resources-subscribe", "only changes to the list of resources are announced"),
    ("resources-unsubscribe", "only changes to the list of resources are announced"),
    ("server-sse-polling", "a disconnect cancels the call, so streams are not resumed"),
];

fn applies(name: &str) -> bool {
    NOT_APPLICABLE.iter().all(|(start, _)| !name.starts_with(start))
}

/// Each scenario that applies, with its checks that failed or warned.
fn run_suite(revision: &str, policy: &str) -> BTreeMap<String, Vec<Value>> {
    let folder = scripts();
    let daemon = Daemon::start(&folder, policy);
    let web = Web::start(&folder, &["--socket", &daemon.socket]);
    let mut suite = script(&folder, "TOOLCELL_TEST_NODE", "conformance.ts")
        .args([&web.port.to_string(), "--suite", "all", "--spec-version", revision, "-o", "out"])
        .stdout(fs::File::create(folder.path("suite.log")).unwrap())
        .spawn()
        .unwrap();

    // A tool cannot change the policy, so the test does when the suite calls one of the triggers.
    let is_trigger = |line: &&str| line.contains("test_trigger_") && line.contains(r#""start""#);
    let mut handled = 0;
    while suite.try_wait().unwrap().is_none() {
        let triggers = daemon.log().lines().filter(is_trigger).count();
        if std::mem::replace(&mut handled, triggers) != triggers {
            folder.write_policy(&format!("instructions = 'Change {triggers}.'\n{policy}"));
            daemon.signal(Signal::SIGHUP);
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    read_results(&folder)
}

fn read_results(folder: &Folder) -> BTreeMap<String, Vec<Value>> {
    let mut scenarios = BTreeMap::new();
    for entry in fs::read_dir(folder.path("out")).unwrap().map(Result::unwrap) {
        // The folder is named server-SCENARIO-TIME.
        let name = entry.file_name().into_string().unwrap();
        let name = &name["server-".len()..name.len() - "-2000-01-01T00-00-00-000Z".len()];
        if applies(name) {
            let checks = fs::read(entry.path().join("checks.json")).unwrap();
            let mut checks: Vec<Value> = serde_json::from_slice(&checks).unwrap();
            assert!(!checks.is_empty(), "{name} checked nothing");
            checks.retain(|check| applies(check["id"].as_str().unwrap()));
            checks.retain(|check| check["status"] != "SUCCESS" && check["status"] != "INFO");
            scenarios.insert(name.into(), checks);
        }
    }
    scenarios
}

#[test]
#[ignore = "needs the conformance suite"]
fn every_scenario_that_applies_passes_in_both_eras() {
    let mut passed = BTreeSet::new();
    for revision in ["2025-11-25", MODERN] {
        let control = run_suite(revision, "[bundles.jq]");
        for (scenario, problems) in run_suite(revision, FIXTURES) {
            assert!(problems.is_empty(), "{revision} {scenario}: {:#}", Value::from(problems));
            let needs_fixture = !control[&scenario].is_empty();
            assert_eq!(needs_fixture, WITH_FIXTURE.contains(&&*scenario), "{revision} {scenario}");
            passed.insert(scenario);
        }
    }
    assert_eq!(
        passed,
        WITH_FIXTURE.iter().chain(WITHOUT_FIXTURE).map(|&name| name.into()).collect()
    );
}
