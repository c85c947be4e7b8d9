//! Many requests for a large answer, from a client that is late to read.

use std::thread;
use std::time::Duration;

use serde_json::{Value, json};
use toolcell_harness::{Folder, Mcp, eventually};

use crate::web::{Web, request};
use crate::{hello, jq, peak_mebibytes};

/// Together, the answers are well over the memory that the tests allow.
const REQUESTS: u64 = 256;
const ANSWER_BYTES: usize = 600_000;

fn policy(folder: &Folder) -> String {
    let text = "x".repeat(ANSWER_BYTES);
    folder.write_policy(&format!(
        "instructions = '{text}'\n[bundles.jq]\n\
         [tools.long]\ndescription = '{text}'\ncommand = ['true']\n\
         [prompts.long]\ndescription = '{text}'\ntemplate = 'Hello.'"
    ))
}

fn requests(method: &str, params: &Value) -> Vec<String> {
    (0..REQUESTS).map(|id| request(id, method, params)).collect()
}

#[track_caller]
fn assert_settles_below(pid: u32, mebibytes: u64, what: &str) {
    let mut before = 0;
    eventually("the memory stands still", || {
        thread::sleep(Duration::from_secs(1));
        let now = peak_mebibytes(pid);
        assert!(now < mebibytes, "{what}: {now} MiB");
        std::mem::replace(&mut before, now) == now
    });
}

fn start(folder: &Folder) -> Mcp {
    Mcp::spawn(&mut folder.command("toolcell", &["serve", "--policy", &policy(folder)]))
}

#[test]
fn lists_prompts_and_instructions_wait_for_a_client_on_stdio() {
    let folder = Folder::new();
    for (method, params) in [
        ("tools/list", json!({})),
        ("prompts/list", json!({})),
        ("prompts/get", json!({"name": "long"})),
        ("server/discover", json!({})),
    ] {
        let mut mcp = start(&folder);
        let params = crate::modern(params);
        mcp.result(method, params.clone());
        mcp.send_line(requests(method, &params).join("\n"));
        assert_settles_below(mcp.child.id(), 60, method);
        mcp.child.kill().unwrap();
    }
}

#[test]
fn pages_wait_for_their_client_and_all_come() {
    let folder = Folder::new();
    let policy = folder.write_policy("[bundles.jq]\n[limits]\nreply = '2MiB'\ntimeout = '600s'");
    let web = Web::start(&folder, &["--policy", &policy]);
    let long = json!({"name": "jq_filter", "arguments": jq(r#""x" * 3000000"#)});
    let cut = web.modern("tools/call", long).json();
    let note = cut["result"]["content"][1]["text"].as_str().unwrap();
    let id = note.split(|c: char| !c.is_ascii_hexdigit()).find(|word| word.len() == 32).unwrap();
    let page = json!({"name": "read_output", "arguments": {"id": id, "offset": 0}});
    let batch = format!("[{}]", requests("tools/call", &page)[..64].join(","));
    let mut events = web.send("POST /mcp", &[], &batch).head();
    assert_settles_below(web.child.id(), 110, "pages");
    let pages = std::iter::from_fn(|| events.next_data()).filter(|data| data.len() > 2 << 20);
    assert_eq!(pages.count(), 64);
}

#[test]
fn a_batch_of_lists_waits_for_its_client() {
    let folder = Folder::new();
    let batch = format!("[{}]", requests("tools/list", &json!({})).join(","));
    let mut mcp = start(&folder);
    mcp.result("initialize", hello("2025-03-26"));
    mcp.send_line(&batch);
    assert_settles_below(mcp.child.id(), 120, "stdio");
    mcp.child.kill().unwrap();

    let web = Web::start(&folder, &["--policy", &policy(&folder)]);
    let _unread = [(); 3].map(|()| web.send("POST /mcp", &[], &batch));
    // Here each request in flight takes some memory of its own, whatever its answer.
    assert_settles_below(web.child.id(), 220, "HTTP");
    assert_eq!(web.send("POST /mcp", &[], &request(1, "ping", "{}")).head().status, 200);
}
