//! `list_data_files`, and files as resources.

use std::fs;
use std::time::Duration;

use nix::sys::signal::Signal;
use serde_json::{Value, json};
use toolcell_harness::{Folder, Mcp, assert_contains, processes};

use crate::DATA;
use crate::paths::trapped;

fn list(mcp: &mut Mcp, arguments: Value) -> Value {
    serde_json::from_str(mcp.call("list_data_files", arguments).output()).expect("whole JSON")
}

fn paths(listing: &Value) -> Vec<&str> {
    listing["files"].as_array().unwrap().iter().map(|file| file["path"].as_str().unwrap()).collect()
}

/// The file resources of every page.
fn resources(mcp: &mut Mcp) -> Vec<Value> {
    let (mut all, mut request) = (Vec::new(), json!({}));
    loop {
        let page = mcp.result("resources/list", request);
        all.extend(
            page["resources"]
                .as_array()
                .unwrap()
                .iter()
                .filter(|item| item["uri"] != "jq://version")
                .cloned(),
        );
        match page.get("nextCursor") {
            Some(cursor) => request = json!({"cursor": cursor}),
            None => return all,
        }
    }
}

#[test]
fn listings_and_resources_hold_only_what_the_root_shows() {
    let folder = trapped();
    let mut mcp = folder.serve_policy(DATA);
    let listing = list(&mut mcp, json!({}));
    assert_eq!(paths(&listing), ["a.json"]);
    assert_eq!(listing["files"][0]["size"], 1);
    assert!(listing["files"][0]["modified"].as_str().unwrap().ends_with('Z'));
    for pattern in ["../other/*", "folder/*", ".git/*", "/*"] {
        assert_contains(
            &mcp.call("list_data_files", json!({"pattern": pattern})).error(),
            "outside the roots",
        );
    }
    assert_contains(
        list(&mut mcp, json!({"pattern": "*.pem"}))["note"].as_str().unwrap(),
        "Nothing matches",
    );

    let resources = resources(&mut mcp);
    assert_eq!(resources.len(), 1);
    assert_eq!(
        mcp.result("resources/read", json!({"uri": resources[0]["uri"]}))["contents"][0]["text"],
        "1"
    );
    for path in [
        "other/s.json",
        "other/missing.json",
        "data/out.json",
        "data/key.pem",
        "data/.s.json",
        "data/%2E%2E/other/s.json",
    ] {
        let response =
            mcp.request("resources/read", json!({"uri": format!("file://{}", folder.path(path))}));
        assert_contains(response["error"]["message"].as_str().unwrap(), "outside the roots");
    }
}

#[test]
fn every_listed_path_can_be_read_as_it_is_written() {
    let folder = Folder::new();
    for name in ["data/a b.json", "data/deep/é#%?.json", "more/b.json"] {
        folder.write(name, "1");
    }
    let mut mcp = folder.serve(&["--root", "data", "--root", "more"]);
    let listing = list(&mut mcp, json!({}));
    assert_eq!(crate::read(&mut mcp, &paths(&listing)).output(), "[1,1,1]\n");
    assert_eq!(paths(&list(&mut mcp, json!({"pattern": "deep"}))), ["deep/é#%?.json"]);
    for resource in resources(&mut mcp) {
        assert_eq!(crate::read(&mut mcp, &[resource["uri"].as_str().unwrap()]).output(), "[1]\n");
        assert_eq!(
            mcp.result("resources/read", json!({"uri": resource["uri"]}))["contents"][0]["text"],
            "1"
        );
    }
}

#[test]
fn a_long_listing_is_cut_and_says_so_while_resources_come_in_pages() {
    let folder = Folder::new();
    let mut names: Vec<_> =
        (0..2500).map(|number| format!("deep/{}/{number}.json", number % 7)).collect();
    names.push("top.json".into());
    names.iter().for_each(|name| drop(folder.write(&format!("data/{name}"), "1")));
    let mut mcp = folder.serve_policy(DATA);
    let listing = list(&mut mcp, json!({}));
    assert_eq!((&listing["truncated"], &listing["total"]), (&json!(true), &json!(2501)));
    assert!(paths(&listing).contains(&"top.json"));

    let mut listed: Vec<_> =
        resources(&mut mcp).iter().map(|item| item["name"].as_str().unwrap().to_string()).collect();
    listed.sort();
    names.sort();
    assert_eq!(listed, names);
}

#[test]
fn a_cursor_gives_the_same_page_again_and_follows_new_files_and_a_reload() {
    let folder = Folder::new();
    for (root, count) in [("data", 2000), ("more", 1200)] {
        (0..count).for_each(|number| drop(folder.write(&format!("{root}/{number:04}.json"), "1")));
    }
    let policy = |more: &str| format!("{DATA}\n[roots.more]\npath = 'more'\n{more}");
    let mut mcp = folder.serve_policy(&policy(""));
    let mut pages = vec![mcp.result("resources/list", json!({}))];
    while let Some(cursor) = pages[pages.len() - 1].get("nextCursor").cloned() {
        pages.push(mcp.result("resources/list", json!({"cursor": cursor})));
    }
    assert_eq!(pages.len(), 4);
    let next = |page: &Value| json!({"cursor": page["nextCursor"]});
    for index in [2, 0, 0, 1] {
        assert_eq!(mcp.result("resources/list", next(&pages[index])), pages[index + 1]);
    }

    mcp.result("resources/list", next(&pages[1]));
    folder.write("more/1100-new.json", "1");
    std::thread::sleep(Duration::from_millis(2500));
    let after_a_pause = mcp.result("resources/list", next(&pages[2]));
    assert_contains(&after_a_pause.to_string(), "1100-new.json");

    mcp.result("resources/list", next(&pages[1]));
    folder.write_policy(&policy("exclude = ['11*']"));
    processes::signal(processes::children(mcp.child.id())[0], Signal::SIGHUP);
    mcp.await_notification("notifications/tools/list_changed");
    let last = mcp.result("resources/list", next(&pages[2]));
    assert_eq!(last["resources"].as_array().unwrap().len(), 100);
}

#[test]
fn clients_hear_when_files_come_or_go() {
    const CHANGED: &str = "notifications/resources/list_changed";
    let folder = Folder::new();
    folder.mkdir("data");
    let mut mcp = folder.serve_policy(DATA);
    assert_eq!(resources(&mut mcp).len(), 0);
    folder.mkdir("data/new");
    mcp.await_notification(CHANGED);
    let file = folder.write("data/new/a.json", "1");
    mcp.await_notification(CHANGED);
    assert_eq!(resources(&mut mcp).len(), 1);
    fs::remove_file(file).unwrap();
    mcp.await_notification(CHANGED);
}

#[test]
fn watching_a_huge_tree_takes_a_bounded_number_of_watches() {
    let folder = Folder::new();
    (0..3000).for_each(|number| drop(folder.mkdir(&format!("data/{}/{number}", number % 10))));
    let mut mcp = folder.serve_policy(DATA);
    resources(&mut mcp);
    folder.write("data/3/a.json", "1");
    mcp.await_notification("notifications/resources/list_changed");
    let daemon = toolcell_harness::processes::children(mcp.child.id())[0];
    let watches = fs::read_dir(format!("/proc/{daemon}/fdinfo")).unwrap().map(|entry| {
        fs::read_to_string(entry.unwrap().path())
            .unwrap_or_default()
            .lines()
            .filter(|line| line.starts_with("inotify "))
            .count()
    });
    assert_eq!(watches.max(), Some(2048));
}
