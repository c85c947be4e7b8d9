//! The size of a filter or an argv element, and the number of files.

use std::fs;

use serde_json::{Value, json};
use toolcell_harness::{Folder, Mcp, Reply, assert_contains};

use crate::{assert_serves, serve};

const ARGUMENT: usize = 64 << 10;
const NEARLY_A_REQUEST: usize = 15 << 20;
const FILES: usize = 50_000;

const DATA: &str = "[roots.data]\npath = 'data'";

#[test]
fn a_filter_holds_64_kib() {
    let folder = Folder::new();
    let mut mcp = serve(&folder, "");
    let filter = |size| json!({"filter_expr": format!(r#""{}"|length"#, "x".repeat(size - 9))});
    assert_eq!(mcp.call("jq_filter", filter(ARGUMENT)).output(), format!("{}\n", ARGUMENT - 9));
    for size in [ARGUMENT + 1, NEARLY_A_REQUEST] {
        let error = mcp.call("jq_filter", filter(size)).error();
        assert_contains(&error, "`filter_expr`");
        assert_contains(&error, "64 KiB");
        assert_serves(&mut mcp);
    }
}

#[test]
fn an_argv_element_holds_64_kib() {
    let folder = Folder::new();
    let tool = "[tools.print]\ndescription = 'Prints.'\ncommand = ['printf', '%s', '{{word}}']\n\
        params.word = { type = 'string', required = true }\nlimits = { reply = '1MiB' }";
    let mut mcp = serve(&folder, tool);
    let word = "x".repeat(ARGUMENT);
    assert_eq!(mcp.call("print", json!({"word": word})).output(), word);
    for size in [ARGUMENT + 1, NEARLY_A_REQUEST] {
        let error = mcp.call("print", json!({"word": "x".repeat(size)})).error();
        assert_contains(&error, "`word`");
        assert_contains(&error, "64 KiB");
        assert_serves(&mut mcp);
    }
}

fn sum(mcp: &mut Mcp, files: impl Into<Value>) -> Reply {
    mcp.call("jq_filter", json!({"filter_expr": "[inputs] | add", "files": files.into()}))
}

fn names(count: usize) -> Vec<String> {
    (0..count).map(|number| format!("{number}.json")).collect()
}

/// Each holds the thousands of its number. They are links, which are far quicker to remove.
fn make_files(folder: &Folder, count: usize) {
    let data = folder.mkdir("data");
    for (thousands, names) in names(count).chunks(1000).enumerate() {
        let original = folder.write(&format!("original/{thousands}"), thousands.to_string());
        for name in names {
            fs::hard_link(&original, format!("{data}/{name}")).unwrap();
        }
    }
}

#[test]
#[ignore = "needs a release build"]
fn a_call_reads_50_000_files_by_name_or_by_glob() {
    let folder = Folder::new();
    make_files(&folder, FILES);
    let mut mcp = serve(&folder, DATA);
    let total = format!("{}\n", (0..FILES).map(|number| number / 1000).sum::<usize>());
    assert_eq!(sum(&mut mcp, names(FILES)).output(), total);
    assert_eq!(sum(&mut mcp, ["*.json"]).output(), total);

    folder.write("data/more.json", "0");
    assert_contains(&sum(&mut mcp, ["*.json"]).error(), "50001 files");
    assert_serves(&mut mcp);
}

#[test]
fn too_many_names_are_refused_with_their_count() {
    let folder = Folder::new();
    folder.mkdir("data");
    let mut mcp = serve(&folder, DATA);
    for count in [FILES + 1, 20 * FILES] {
        let error = sum(&mut mcp, names(count)).error();
        assert_contains(&error, &format!("has {count} elements, and the limit is {FILES}"));
        assert_serves(&mut mcp);
    }
}

#[test]
#[ignore = "needs a release build"]
fn a_glob_of_far_too_many_files_is_refused_with_a_count() {
    let folder = Folder::new();
    make_files(&folder, 5 * FILES);
    let mut mcp = serve(&folder, DATA);
    assert_contains(&sum(&mut mcp, ["*.json"]).error(), "at least 200000 files");
    assert_serves(&mut mcp);
}
