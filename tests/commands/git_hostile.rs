//! The `git` bundle, on repositories that someone else made: it runs no program and leaks no file.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::Path;

use serde_json::json;
use toolcell_harness::{Folder, Ran, assert_contains};

use crate::git::{call_all, serve, touch};
use crate::support::*;

#[test]
#[ignore = "needs git"]
fn an_option_as_a_revision_is_refused_before_launch() {
    let folder = Folder::new();
    let (mut mcp, _) = serve(&folder);
    for tool in ["git_log", "git_show", "git_diff"] {
        let error = mcp.call(tool, json!({"repo": "r", "revision": "--output=made.txt"})).error();
        assert_contains(&error, "`revision` would start an argument with `-`");
    }
    assert!(!mcp.stderr().contains(r#""start""#), "{}", mcp.stderr());
    assert_eq!(names_in(&folder, "repos/r"), [".git", "notes.txt"]);
}

#[test]
#[ignore = "needs git"]
fn no_program_that_a_repository_names_is_run() {
    let folder = Folder::new();
    let (mut mcp, repo) = serve(&folder);
    let program = folder.write_script("repos/r/.git/program", "#!/bin/sh\necho PROGRAM-$((1+1))\n");
    folder.write("repos/r/.git/info/attributes", "* diff=d\n");
    for key in [
        "diff.d.textconv",
        "diff.d.command",
        "diff.external",
        "core.pager",
        "core.fsmonitor",
        "gpg.program",
    ] {
        git(&repo, &["config", key, &program]);
    }
    git(&repo, &["config", "log.showSignature", "true"]);
    assert!(!call_all(&mut mcp).contains("PROGRAM-2"));
    folder.write("repos/r/.git/info/attributes", "* filter=f\n");
    git(&repo, &["config", "filter.f.clean", &program]);
    assert_contains(&mcp.call("git_diff", json!({"repo": "r"})).error(), "none may run here");
    let outside =
        Ran::of(bare("git", &["diff", "--no-ext-diff", "--no-textconv"]).current_dir(repo));
    assert_contains(&outside.stdout, "PROGRAM-2");
}

#[test]
#[ignore = "needs git"]
fn no_program_that_a_submodule_names_is_run() {
    let folder = Folder::new();
    let (mut mcp, repo) = serve(&folder);
    let inner = repository(&folder, "repos/r/inner");
    git(&repo, &["add", "inner"]);
    // If it runs, it makes the touched file look changed.
    let program = folder.write_script("repos/r/.git/program", "#!/bin/sh\necho changed\n");
    folder.write("repos/r/inner/.git/info/attributes", "* filter=f\n");
    touch(&format!("{inner}/notes.txt"), 1);
    let filters = [program.as_str(), "echo changed"];
    for (filter, tool) in filters.iter().flat_map(|it| [(it, "git_status"), (it, "git_diff")]) {
        git(&inner, &["config", "filter.f.clean", filter]);
        let error = mcp.call(tool, json!({"repo": "r"})).error();
        assert_contains(&error, "none may run here");
        assert!(!error.contains("AM inner") && !error.contains("modified content"), "{error}");
    }
    assert_contains(&git(&repo, &["status", "--porcelain"]), "AM inner");
}

#[test]
#[ignore = "needs git"]
fn a_repositorys_config_brings_no_untracked_file_to_light() {
    let folder = Folder::new();
    let (mut mcp, repo) = serve(&folder);
    folder.write("repos/r/.env", "name SECRET/1 <tester@localhost>\n");
    folder.write("repos/r/src/.token", "SECRET\n");
    folder.write("repos/r/new.txt", "");
    folder.write("elsewhere/notes.txt", "SECRET\n");
    for key in ["blame.ignoreRevsFile", "mailmap.file", "core.attributesFile", "diff.orderFile"] {
        git(&repo, &["config", key, ".env"]);
    }
    git(&repo, &["config", "status.showUntrackedFiles", "all"]);
    let outside = Ran::of(bare("git", &["blame", "notes.txt"]).current_dir(&repo));
    assert_contains(&outside.stderr, "SECRET");
    git(&repo, &["config", "core.worktree", &folder.path("elsewhere")]);

    let said = call_all(&mut mcp);
    assert_contains(&said, "?? new.txt");
    assert!(!["SECRET", ".env", ".token"].iter().any(|it| said.contains(it)), "{said}");
}

#[test]
#[ignore = "needs git"]
fn no_symlink_among_gits_own_files_brings_an_untracked_file_to_light() {
    let folder = Folder::new();
    let (mut mcp, repo) = serve(&folder);
    let secret = folder.write("repos/r/.env", "SECRET=1 SECRET/2\n");
    for file in [
        "info/grafts",
        "info/attributes",
        "objects/info/alternates",
        "packed-refs",
        "shallow",
        "commondir",
    ] {
        let link = format!("{repo}/.git/{file}");
        symlink(&secret, &link).unwrap();
        let outside = Ran::of(bare("git", &["log", "--patch"]).current_dir(&repo));
        assert_contains(&outside.stderr, "SECRET");
        for tool in ["git_log", "git_show", "git_diff", "git_status", "git_blame"] {
            let path = (tool == "git_blame").then_some(r#", "path": "notes.txt""#);
            let arguments = format!(r#"{{"repo": "r"{}}}"#, path.unwrap_or_default());
            let reply = mcp.call(tool, arguments).0.to_string();
            assert!(!reply.contains("SECRET"), "{file}, {tool}: {reply}");
        }
        fs::remove_file(link).unwrap();
    }
}

#[test]
#[ignore = "needs git"]
fn no_argument_brings_an_untracked_file_to_light() {
    let folder = Folder::new();
    let (mut mcp, repo) = serve(&folder);
    // It was tracked once, with other content.
    folder.write("repos/r/.env", "example\n");
    git(&repo, &["add", ".env"]);
    git(&repo, &["commit", "--quiet", "--message", "Add an example"]);
    git(&repo, &["rm", "--quiet", "--cached", ".env"]);
    let blob = git(&repo, &["rev-parse", "HEAD:notes.txt"]);
    let revisions = [
        None,
        Some("HEAD"),
        Some("^HEAD"),
        Some("HEAD~2^@"),
        Some("HEAD.."),
        Some("HEAD^{tree}"),
        Some("HEAD:notes.txt"),
        Some(blob.trim()),
        Some(":notes.txt"),
        Some(":.env"),
        Some(".env"),
        Some("--contents=.env"),
    ];
    let lists: [&[&str]; 5] =
        [&[], &[".env"], &[".env", "/dev/null"], &["--no-index", ".env", "/dev/null"], &[":!x"]];
    for name in ["r", "plain"] {
        folder.write(&format!("repos/{name}/.env"), "SECRET\n");
        for revision in revisions {
            let mut calls = vec![
                ("git_blame", json!({"path": ".env"})),
                ("git_blame", json!({"path": "--contents=.env"})),
            ];
            for paths in lists {
                calls.push(("git_diff", json!({"paths": paths})));
                calls.push(("git_diff", json!({"paths": paths, "staged": true})));
                calls.push(("git_show", json!({"paths": paths})));
            }
            for (tool, mut arguments) in calls {
                (arguments["repo"], arguments["revision"]) = (name.into(), revision.into());
                let reply = mcp.call(tool, &arguments).0.to_string();
                assert!(!reply.contains("SECRET"), "{tool} {arguments}: {reply}");
            }
        }
    }
}

#[test]
#[ignore = "needs git"]
fn a_submodules_branch_brings_no_token_to_light() {
    for name in ["inner", "in\n+ner"] {
        let folder = Folder::new();
        let (mut mcp, repo) = serve(&folder);
        let (inner, token) =
            (repository(&folder, &format!("repos/r/{name}")), "c0ffee00".repeat(5));
        let commits = git(&inner, &["rev-list", "HEAD"]);
        git(&repo, &["add", name]);
        let branch = format!("{inner}/.git/refs/heads/main");
        fs::remove_file(&branch).unwrap();
        symlink(folder.write("repos/r/.token", &token), branch).unwrap();
        let reply = mcp.call("git_diff", json!({"repo": "r"}));
        assert!(reply.is_error() && !reply.0.to_string().contains(&token[..6]), "{}", reply.0);
        git(&repo, &["config", "diff.ignoreSubmodules", "dirty"]);
        assert_contains(&git(&repo, &["diff"]), &token);
        let mut check = |revision: Option<&str>, expected| {
            let arguments = json!({"repo": "r", "revision": revision});
            let reply = mcp.call("git_diff", arguments).0.to_string();
            assert_contains(&reply, expected);
            assert!(!reply.contains(&token[..6]), "{reply}");
        };
        if name != "inner" {
            check(None, "looks like a submodule's commit");
            continue;
        }
        check(None, "Submodule inner changed (commits not present)");
        check(Some("HEAD"), "Submodule inner changed (");

        let stages =
            commits.lines().zip(2..).map(|(it, stage)| format!("160000 {it} {stage}\tinner\n"));
        let conflict =
            fs::File::open(folder.write("conflict", stages.collect::<String>())).unwrap();
        git(&repo, &["update-index", "--force-remove", "inner"]);
        let mut update = bare("git", &["update-index", "--index-info"]);
        assert!(update.current_dir(&repo).stdin(conflict).status().unwrap().success());
        check(None, "++Subproject commit (withheld)");
    }
}

#[test]
#[ignore = "needs git"]
fn a_hidden_name_is_left_out_under_a_folder_whose_name_is_not_utf8() {
    let folder = Folder::new();
    let (mut mcp, repo) = serve(&folder);
    let odd = Path::new(&repo).join(OsStr::from_bytes(b"caf\xe9"));
    fs::create_dir(&odd).unwrap();
    fs::write(odd.join("a"), "").unwrap();
    git(&repo, &["add", "."]);
    git(&repo, &["commit", "--quiet", "--message", "Add a folder"]);
    fs::write(odd.join(".env"), "").unwrap();
    assert_eq!(mcp.call("git_status", json!({"repo": "r"})).output(), "## main\n");
}
