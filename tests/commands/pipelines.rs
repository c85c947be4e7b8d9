use serde_json::json;
use toolcell_harness::{Folder, assert_contains};

use crate::support::serve_tool;

#[test]
fn commands_and_jq_steps_mix() {
    let folder = Folder::new();
    let mut mcp = serve_tool(
        &folder,
        "params.select.type = 'string'\n\
         pipeline = [{ command = ['seq', '3'] }, { jq.filter = '{{select}}' }, { command = ['sort', '-r'] }]",
    );
    assert_eq!(mcp.call("t", json!({"select": ". * 10"})).output(), "30\n20\n10\n");
    assert_eq!(mcp.call("t", "{}").output(), "3\n2\n1\n");
    assert_contains(&mcp.call("t", json!({"select": ".[]"})).error(), "Cannot iterate over number");
}

#[test]
fn a_listing_can_be_piped() {
    let folder = Folder::new();
    folder.write("data/a.json", "12345");
    let keys = "pipeline = [{ list.pattern = '*.json' }, { jq.filter = '.files[].size' }]";
    assert_eq!(serve_tool(&folder, keys).call("t", "{}").output(), "5\n");
}

#[test]
fn a_failure_of_any_step_fails_the_call() {
    let fails = "{ command = ['sh', '-c', 'echo 1; echo broke >&2; exit 4'] }";
    let fine = "{ command = ['cat'] }";
    for steps in [[fails, fine, fine], [fine, fails, fine], [fine, fine, fails]] {
        let keys = format!("pipeline = [{}]", steps.join(", "));
        assert_contains(&serve_tool(&Folder::new(), &keys).call("t", "{}").error(), "broke");
    }
}

#[test]
fn a_reader_that_closes_early_is_no_failure() {
    for writer in ["{ command = ['yes', '1'] }", "{ jq.filter = 'repeat(1)' }"] {
        let keys = format!("pipeline = [{writer}, {{ command = ['head', '-n', '2'] }}]");
        assert_eq!(serve_tool(&Folder::new(), &keys).call("t", "{}").output(), "1\n1\n");
    }
}

#[test]
fn a_reader_that_closes_early_hides_no_error_of_a_built_in_step() {
    let folder = Folder::new();
    folder.write("data/a", b"\xfd7zXZ\0\0\x04");
    folder.write("data/b", "1\n".repeat(200_000));
    let call = |writer: &str, arguments| {
        let keys = format!("{writer}, {{ command = ['head', '-n', '1'] }}]");
        serve_tool(&folder, &keys).call("t", arguments)
    };
    let jq = r#"pipeline = [{ jq = { input = '"a" 1', filter = '. + 1 | repeat(1)' } }"#;
    assert_contains(&call(jq, json!({})).error(), "cannot be added");
    let grep = "params.f.type = 'files'\npipeline = [{ grep = { pattern = '1', files = '{{f}}' } }";
    assert_contains(&call(grep, json!({"f": "*"})).error(), "packed with xz");
    assert_contains(call(grep, json!({"f": "b"})).output(), "b:1:1\n");
}

#[test]
fn one_deadline_covers_every_step() {
    let keys = "pipeline = [{ command = ['sleep', '600'] }, { command = ['cat'] }]\nlimits.timeout = '200ms'";
    assert_contains(&serve_tool(&Folder::new(), keys).call("t", "{}").error(), "timeout");
}

#[test]
fn a_step_cannot_read_the_file_of_another() {
    let folder = Folder::new();
    let file = folder.write("data/a", "private");
    let keys = format!(
        "params.file.type = 'file'\n\
         pipeline = [{{ command = ['wc', '{{{{file}}}}'] }}, {{ command = ['cat', '-', '{file}'] }}]"
    );
    let error = serve_tool(&folder, &keys).call("t", json!({"file": "a"})).error();
    assert_contains(&error, &format!("0 1 7 {file}"));
    assert!(error.contains("Permission denied") && !error.contains("private"), "{error}");
}
