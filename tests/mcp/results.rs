//! How a tool's output becomes a result.

use serde_json::{Value, json};
use toolcell_harness::{Folder, Reply, assert_contains};

/// Calls a tool that runs this shell script, with these further policy lines.
fn run(script: &str, more: &str) -> Reply {
    let tool =
        format!("[tools.t]\ndescription = 'A test.'\ncommand = ['sh', '-c', {}]", json!(script));
    Folder::new().serve_policy(&format!("{tool}\n{more}")).call("t", "{}")
}

#[test]
fn plain_output_is_the_only_block_byte_for_byte() {
    let reply = run(r"printf ' a\r\n\0\033é\n\n'", "");
    assert_eq!(reply.0["content"], json!([{"type": "text", "text": " a\r\n\0\x1bé\n\n"}]));
    assert_eq!((reply.is_error(), reply.0.get("structuredContent")), (false, None));
}

#[test]
fn stderr_of_a_success_goes_in_the_second_block() {
    let reply = run("echo out; echo warning >&2", "");
    assert_eq!((reply.output(), reply.block(1)), ("out\n", "stderr:\nwarning"));
}

#[test]
fn no_output_comes_with_a_note_on_what_to_try() {
    let reply = run("true", "");
    assert_eq!(reply.output(), "");
    assert_contains(reply.block(1), "no output. If you expected some, check");
}

#[test]
fn a_failure_gives_the_cause_and_stderr_and_then_the_output_so_far() {
    let reply = run("echo part; echo broken >&2; exit 3", "");
    assert!(reply.is_error());
    for part in ["code 3", "broken", "may be incomplete"] {
        assert_contains(reply.block(0), part);
    }
    assert_eq!(reply.block(1), "part\n");
}

#[test]
fn output_that_is_not_utf8_is_readable_noted_and_attached_whole() {
    let reply = run(r"printf 'caf\351'; printf '\377' >&2", "");
    assert_eq!(reply.output(), "caf\u{fffd}");
    assert_contains(reply.block(1), "The output is not UTF-8");
    assert_contains(reply.block(1), "stderr (U+FFFD");
    assert_eq!(reply.0["content"][2]["resource"]["blob"], "Y2Fm6Q==");

    let failed = run(r"printf 'caf\351'; exit 1", "");
    assert_contains(&failed.error(), "not UTF-8");
    assert_eq!(failed.0["content"][2]["resource"]["blob"], "Y2Fm6Q==");
}

#[test]
fn json_is_passed_on_unchanged() {
    let reply = run(r#"echo '{"b": 12345678901234567891, "a":1.0}'"#, "result = 'json'");
    assert_eq!(reply.output(), "{\"b\": 12345678901234567891, \"a\":1.0}\n");
    assert_eq!(reply.0.get("structuredContent"), None);
}

#[test]
fn a_full_result_is_structured_and_the_same_as_text() {
    let reply = run("echo out; echo err >&2; exit 3", "result = 'full'");
    let expected = json!({
        "stdout": "out\n", "stderr": "err\n", "exit_code": 3, "truncated": false, "output_id": null,
    });
    assert_eq!(reply.0["structuredContent"], expected);
    assert_eq!(serde_json::from_str::<Value>(reply.output()).unwrap(), expected);
}

#[test]
fn a_full_result_that_was_cut_says_how_to_go_on() {
    let reply = run("printf %05000d 0", "result = 'full'\nlimits = { reply = '1KiB' }");
    let report = &reply.0["structuredContent"];
    assert_eq!(
        (report["stdout"].as_str().unwrap().len(), &report["truncated"]),
        (1024, &json!(true))
    );
    let next = json!({"id": report["output_id"], "offset": 1024});
    assert_contains(report["note"].as_str().unwrap(), &next.to_string());
}

#[test]
fn a_mime_type_gives_an_image_or_a_blob_that_is_never_cut() {
    let image = run(r"printf '\211PNG'", "result = 'image/png'");
    assert_eq!(
        image.0["content"],
        json!([{"type": "image", "data": "iVBORw==", "mimeType": "image/png"}])
    );

    let blob = run("printf %03000d 0", "result = 'application/pdf'\nlimits = { reply = '1KiB' }");
    let resource = &blob.0["content"][0]["resource"];
    assert_eq!(resource["mimeType"], "application/pdf");
    assert_eq!(resource["blob"], "MDAw".repeat(1000));
}
