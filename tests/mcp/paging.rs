//! Long output and `read_output`.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use toolcell_harness::{Daemon, Folder, Mcp, Reply, assert_contains};

use crate::{POLICY, jq};

const REPLY_LIMIT: usize = 20 << 10;

/// The arguments for the next page, as the note gives them.
fn next(reply: &Reply) -> Option<Value> {
    let note = reply.block(1);
    Some(serde_json::from_str(&note[note.find('{')?..=note.find('}')?]).unwrap())
}

fn all_pages(mcp: &mut Mcp, first: Reply) -> Vec<Reply> {
    let following = |page: &Reply| Some(mcp.call("read_output", next(page)?));
    std::iter::successors(Some(first), following).collect()
}

#[test]
fn pages_stay_within_the_limit_and_join_to_the_whole_after_one_run() {
    let folder = Folder::new();
    let daemon = Daemon::start(&folder, POLICY);
    let mut mcp = folder.serve(&["--socket", &daemon.socket]);
    let numbers: Vec<_> = (0..50_000).collect();
    let whole = format!("{:#}\n", json!(numbers));

    let first = mcp.call("jq_filter", json!({"filter_expr": "[range(50000)]"}));
    assert_contains(first.block(1), &format!("of {}", whole.len()));
    drop(daemon);
    let pages = all_pages(&mut mcp, first);
    assert!(
        pages
            .iter()
            .all(|page| page.output().len() <= REPLY_LIMIT && page.output().ends_with('\n'))
    );
    assert_eq!(pages.iter().map(Reply::output).collect::<String>(), whole);
    assert_contains(pages.last().unwrap().block(1), "end of the output");
}

#[test]
fn neither_a_cut_nor_an_offset_splits_a_character() {
    let folder = Folder::new();
    let mut mcp = folder.serve_policy(POLICY);
    let first = mcp.call("jq_filter", jq(r#""😀" * 20000"#));
    let id = next(&first).unwrap()["id"].take();
    let joined: String = all_pages(&mut mcp, first).iter().map(Reply::output).collect();
    assert_eq!(joined, format!("\"{}\"\n", "😀".repeat(20_000)));

    let inside = mcp.call("read_output", json!({"id": id, "offset": "3"}));
    assert!(inside.output().starts_with('😀'));
    assert_contains(inside.block(1), "bytes 1 to");
}

#[test]
fn binary_pages_join_to_the_whole() {
    let folder = Folder::new();
    let bytes: Vec<u8> = (0..=255).cycle().take(50_000).collect();
    let file = folder.write("binary", &bytes);
    let mut mcp = folder.serve_policy(&format!(
        "[tools.cat]\ndescription = 'Reads.'\ncommand = ['cat', '{file}']\nread = ['{file}']"
    ));
    let first = mcp.call("cat", "{}");
    let blob = |page: &Reply| {
        BASE64_STANDARD.decode(page.0["content"][2]["resource"]["blob"].as_str().unwrap()).unwrap()
    };
    assert_eq!(all_pages(&mut mcp, first).iter().flat_map(blob).collect::<Vec<_>>(), bytes);
}

#[test]
fn wrong_arguments_to_read_output_are_explained() {
    let folder = Folder::new();
    let mut mcp = folder.serve_policy(POLICY);
    let id = next(&mcp.call("jq_filter", jq("[range(9000)]"))).unwrap()["id"].take();
    for (arguments, explanation) in [
        (json!({"id": "0", "offset": 0}), "Call the tool again"),
        (json!({"id": id, "offset": 1_000_000}), "past the end"),
        (json!({"id": id, "offset": -1}), "a number of bytes"),
        (json!({"id": id, "start": 100}), "takes `id`"),
    ] {
        assert_contains(&mcp.call("read_output", arguments).error(), explanation);
    }
}

#[test]
fn read_output_is_served_only_when_output_can_be_cut() {
    let folder = Folder::new();
    let mut mcp = folder.serve_policy(
        "[bundles.jq]\nonly = ['jq_filter']\n[limits]\noutput = '256KiB'\nreply = '256KiB'",
    );
    assert_eq!(mcp.tool_names(), ["jq_filter"]);
    assert_eq!(mcp.call("jq_filter", jq(r#""x" * 200000"#)).output().len(), 200_003);
}

#[test]
fn two_front_ends_on_one_daemon_cannot_see_each_others_output() {
    let folder = Folder::new();
    let daemon = Daemon::start(&folder, POLICY);
    let [mut one, mut other] = [(); 2].map(|()| folder.serve(&["--socket", &daemon.socket]));
    // The same request ids, at the same time.
    let start =
        |mcp: &mut Mcp, letter| mcp.start_call("jq_filter", jq(&format!("\"{letter}\" * 30000")));
    let ids: Vec<_> = (0..8).map(|_| (start(&mut one, 'a'), start(&mut other, 'b'))).collect();
    for (first, second) in ids {
        let (mine, theirs) = (one.finish_call(first), other.finish_call(second));
        assert!(mine.output()[1..].bytes().all(|byte| byte == b'a'));
        assert!(theirs.output()[1..].bytes().all(|byte| byte == b'b'));
        assert_contains(
            &other.call("read_output", next(&mine).unwrap()).error(),
            "no output is kept",
        );
        assert!(one.call("read_output", next(&mine).unwrap()).output().starts_with('a'));
    }
}
