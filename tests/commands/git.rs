//! The `git` bundle, on repositories that someone else made.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use toolcell_harness::{Folder, Mcp, Ran, assert_contains};

use crate::support::*;

/// Serves `repos`, which holds the repository `r` with a change that is not staged.
fn serve(folder: &Folder) -> (Mcp, String) {
    let repo = repository(folder, "repos/r");
    folder.write("repos/r/notes.txt", "one\ntwo\nthree\n");
    (folder.serve(&["--use", "git", "--root", "repos"]), repo)
}

/// Dates a file in the past: git trusts the index only for files that are older than it.
fn touch(path: &str, seconds: u64) {
    let time = SystemTime::UNIX_EPOCH + Duration::from_secs(seconds);
    fs::File::open(path).unwrap().set_modified(time).unwrap();
}

/// Calls every tool, each of which must work, and returns all that they said.
fn call_all(mcp: &mut Mcp) -> String {
    let calls = [
        ("git_log", json!({"repo": "r", "stat": true}), "Add a line"),
        ("git_show", json!({"repo": "r"}), "+two"),
        ("git_diff", json!({"repo": "r"}), "+three"),
        ("git_status", json!({"repo": "r"}), " M notes.txt"),
        ("git_blame", json!({"repo": "r", "path": "notes.txt"}), "2) two"),
    ];
    let replies = calls.map(|(tool, arguments, expected)| {
        let reply = mcp.call(tool, arguments);
        assert_contains(reply.output(), expected);
        reply.0.to_string()
    });
    replies.concat()
}

#[test]
#[ignore = "needs git"]
fn the_tools_say_what_git_says_and_change_nothing() {
    let folder = Folder::new();
    let (mut mcp, repo) = serve(&folder);
    let index = fs::read(format!("{repo}/.git/index")).unwrap();
    call_all(&mut mcp);
    assert_eq!(fs::read(format!("{repo}/.git/index")).unwrap(), index);

    let mut same = |tool, mut arguments: Value, command: &[&str]| {
        arguments["repo"] = "r".into();
        let reply = mcp.call(tool, arguments);
        assert_eq!((reply.output(), reply.block(1)), (git(&repo, command).as_str(), ""));
    };
    same("git_diff", json!({}), &["diff"]);
    same("git_diff", json!({"revision": "HEAD~1"}), &["diff", "HEAD~1"]);
    same(
        "git_diff",
        json!({"revision": "HEAD~1..HEAD", "stat": true}),
        &["diff", "--stat", "HEAD~1..HEAD"],
    );
    same("git_diff", json!({"revision": "HEAD~1...HEAD"}), &["diff", "HEAD~1...HEAD"]);
    same(
        "git_diff",
        json!({"revision": "HEAD~1", "staged": true}),
        &["diff", "--cached", "HEAD~1"],
    );
    same("git_show", json!({"paths": "notes.txt"}), &["show"]);
    same("git_show", json!({"revision": "HEAD~1:notes.txt"}), &["show", "HEAD~1:notes.txt"]);
    same("git_status", json!({}), &["status", "--short", "--branch"]);
    same("git_log", json!({"message": "^Start"}), &["log", "--format=%h %aI %an: %s", "HEAD~1"]);
    let blame = ["blame", "--date=short", "-L2,2", "HEAD", "notes.txt"];
    same("git_blame", json!({"path": "notes.txt", "lines": "2,2"}), &blame);
}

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
fn a_failure_names_its_cause_and_parameter() {
    let folder = Folder::new();
    let (mut mcp, repo) = serve(&folder);
    folder.write("repos/plain/a.txt", "");
    git(&repo, &["init", "--quiet", "../empty"]);
    git(&repo, &["clone", "--quiet", "--bare", ".", "../bare.git"]);
    git(&repo, &["clone", "--quiet", "--shared", ".", "../shared"]);
    git(&repo, &["config", "uploadpack.allowFilter", "true"]);
    git(&repo, &["clone", "--quiet", "--filter=blob:none", "--no-local", ".", "../partial"]);
    for (tool, arguments, expected) in [
        ("git_diff", json!({"repo": "shared", "staged": true}), "may not read a file"),
        ("git_show", json!({"repo": "partial"}), "partial clone"),
        ("git_log", json!({"repo": "plain"}), "`repo` is not the top folder"),
        ("git_diff", json!({"repo": "plain"}), "`repo` is not the top folder"),
        ("git_diff", json!({"repo": "bare.git", "revision": "HEAD"}), "with a working tree"),
        ("git_status", json!({"repo": "bare.git"}), "with a working tree"),
        ("git_log", json!({"repo": "empty"}), "no commits yet"),
        ("git_log", json!({"repo": "r", "message": "["}), "`message` is not a valid"),
        ("git_diff", json!({"repo": "r", "revision": "HEAD:notes.txt"}), "must be a commit"),
        ("git_blame", json!({"repo": "r", "path": "notes.txt", "revision": "^HEAD"}), "one commit"),
        ("git_log", json!({"repo": "r", "paths": "../x"}), "outside the repository"),
        ("git_log", json!({"repo": "r", "paths": ":(nope)x"}), "`paths` holds"),
        ("git_show", json!({"repo": "r", "revision": "HEAD:nope"}), "`revision` names nothing"),
        ("git_show", json!({"repo": "r", "revision": "f".repeat(40)}), "names an object"),
        ("git_diff", json!({"repo": "r", "revision": "@{u}"}), "names an upstream"),
        ("git_blame", json!({"repo": "r", "path": "nope"}), "`path` is not a file"),
        ("git_blame", json!({"repo": "r", "path": "notes.txt", "lines": "8,9"}), "past the end"),
        ("git_blame", json!({"repo": "r", "path": "notes.txt", "lines": "0,1"}), "counts from 1"),
    ] {
        assert_contains(&mcp.call(tool, arguments).error(), expected);
    }
}

#[test]
#[ignore = "needs git"]
fn a_pattern_matches_characters_and_not_bytes() {
    let folder = Folder::new();
    let (mut mcp, repo) = serve(&folder);
    git(&repo, &["commit", "--quiet", "--all", "--message", "Café"]);
    let reply = mcp.call("git_log", json!({"repo": "r", "message": "^Caf.$"}));
    assert_contains(reply.output(), "Café");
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
        assert_contains(&git(&repo, &["diff", "--ignore-submodules=dirty"]), &token);
        let mut check = |revision: Option<&str>, expected| {
            let arguments =
                json!({"repo": "r", "revision": revision, "skip_submodule_files": true});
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
fn a_changed_submodule_is_never_shown_as_clean() {
    let folder = Folder::new();
    let (mut mcp, repo) = serve(&folder);
    let inner = repository(&folder, "repos/r/inner");
    git(&repo, &["add", "."]);
    git(&repo, &["commit", "--quiet", "--message", "Add a submodule"]);
    folder.write("repos/r/inner/notes.txt", "edited\n");
    for tool in ["git_status", "git_diff"] {
        assert_contains(&mcp.call(tool, json!({"repo": "r"})).error(), "`skip_submodule_files`");
    }
    git(&inner, &["commit", "--quiet", "--all", "--message", "Edit"]);
    let skip = json!({"repo": "r", "skip_submodule_files": true});
    assert_eq!(mcp.call("git_status", &skip).output(), "## main\n M inner\n");
    assert_eq!(mcp.call("git_diff", &skip).output(), git(&repo, &["diff", "--submodule=log"]));

    // One that is not checked out has no files to check.
    fs::remove_dir_all(&inner).unwrap();
    fs::create_dir(&inner).unwrap();
    assert_eq!(mcp.call("git_status", json!({"repo": "r"})).output(), "## main\n");
    assert_eq!(mcp.call("git_diff", json!({"repo": "r"})).output(), "");
}

#[test]
#[ignore = "needs git"]
fn a_file_that_needs_a_filter_is_never_shown_as_changed_for_lack_of_it() {
    for (filter, name) in [("lfs", "a.up"), ("own", "a.up"), ("global", "d/[1] \"é\".up")] {
        let folder = Folder::new();
        let (mut mcp, repo) = serve(&folder);
        git(&repo, &["config", "filter.own.clean", "tr a-z A-Z"]);
        folder.write("repos/r/.gitattributes", format!("*.up filter={filter}\n"));
        let file = folder.write(&format!("repos/r/{name}"), "one\n");
        touch(&file, 1);
        git(&repo, &["-c", &format!("filter.{filter}.clean=tr a-z A-Z"), "add", "."]);
        assert_contains(mcp.call("git_status", json!({"repo": "r"})).output(), "M  notes.txt");
        assert_contains(
            mcp.call("git_diff", json!({"repo": "r", "revision": "HEAD"})).output(),
            "+ONE",
        );

        touch(&file, 2);
        for (tool, arguments) in [
            ("git_status", json!({"repo": "r"})),
            ("git_diff", json!({"repo": "r"})),
            ("git_diff", json!({"repo": "r", "revision": "HEAD", "stat": true})),
        ] {
            assert_contains(&mcp.call(tool, arguments).error(), "needs a filter");
        }
        // These answers need no filter.
        assert_contains(
            mcp.call("git_diff", json!({"repo": "r", "staged": true})).output(),
            "+ONE",
        );
        assert_eq!(mcp.call("git_diff", json!({"repo": "r", "paths": "notes.txt"})).output(), "");
        fs::write(file, "of another size\n").unwrap();
        assert_contains(mcp.call("git_status", json!({"repo": "r"})).output(), "AM ");
    }
}

#[test]
#[ignore = "needs git"]
fn a_file_in_the_working_tree_never_stands_in_for_its_blob() {
    let folder = Folder::new();
    let (mut mcp, repo) = serve(&folder);
    // A submodule makes git load the index.
    repository(&folder, "repos/r/inner");
    folder.write("repos/r/.git/info/attributes", "*.txt filter=global\n");
    touch(&folder.path("repos/r/notes.txt"), 1);
    git(&repo, &["-c", "filter.global.clean=echo CLEAN", "add", "."]);
    git(&repo, &["commit", "--quiet", "--message", "Add a submodule"]);
    for (tool, arguments, expected) in [
        ("git_log", json!({"repo": "r", "stat": true, "count": 1}), "notes.txt | 3 +--"),
        ("git_show", json!({"repo": "r"}), "+CLEAN"),
        ("git_diff", json!({"repo": "r", "revision": "HEAD~1..HEAD"}), "+CLEAN"),
        ("git_diff", json!({"repo": "r", "revision": "HEAD~1", "staged": true}), "+CLEAN"),
    ] {
        assert_contains(mcp.call(tool, arguments).output(), expected);
    }
}

#[test]
#[ignore = "needs git"]
fn line_ends_are_never_judged_for_lack_of_the_users_autocrlf() {
    let folder = Folder::new();
    let (mut mcp, repo) = serve(&folder);
    let file = folder.write("repos/r/notes.txt", "one\r\ntwo\r\n");
    let users =
        |arguments: &[&str]| git(&repo, &[&["-c", "core.autocrlf=true"], arguments].concat());
    let (here, last) = (json!({"repo": "r"}), users(&["diff", "HEAD~1..HEAD"]));
    // Without the setting, this is a change.
    assert_eq!(mcp.call("git_status", &here).output(), "## main\n M notes.txt\n");
    git(&repo, &["read-tree", "HEAD"]);
    assert_contains(&mcp.call("git_status", &here).error(), "`core.autocrlf`");

    touch(&file, 1);
    users(&["add", "."]);
    assert_eq!(mcp.call("git_diff", json!({"repo": "r", "revision": "HEAD~1"})).output(), last);
    touch(&file, 2);
    assert_eq!(mcp.call("git_status", &here).output(), "## main\n");

    fs::write(&file, "one\r\ntwo\r\nthree\r\n").unwrap();
    assert_contains(&mcp.call("git_diff", &here).error(), "`core.autocrlf`");
    assert_eq!(
        mcp.call("git_diff", json!({"repo": "r", "revision": "HEAD~1..HEAD"})).output(),
        last
    );
    assert_eq!(mcp.call("git_diff", json!({"repo": "r", "staged": true})).output(), "");
    git(&repo, &["config", "core.autocrlf", "true"]);
    assert_eq!(mcp.call("git_diff", &here).output(), users(&["diff"]));

    // With CRLF in git, the setting does not matter.
    git(&repo, &["config", "--unset", "core.autocrlf"]);
    git(&repo, &["add", "."]);
    for text in ["one\r\nfour\r\n", "one\ntwo\nthree\n"] {
        fs::write(&file, text).unwrap();
        assert_eq!(mcp.call("git_diff", &here).output(), git(&repo, &["diff"]));
    }
}

#[test]
#[ignore = "needs git"]
fn repositories_in_every_state_get_gits_own_answers() {
    let folder = Folder::new();
    let (mut mcp, repo) = serve(&folder);
    folder.write("repos/r/deep/a.txt", "a\n");
    git(&repo, &["add", "."]);
    git(&repo, &["commit", "--quiet", "--message", "Add a folder"]);
    let clone = format!("git clone -q file://{repo} .");
    let blame = ["blame", "--date=short", "HEAD", "notes.txt"];
    let commit = "echo 2 >> notes.txt && git add . && git commit --message Two";
    for (name, script) in [
        ("shallow", format!("{clone} --depth=1")),
        ("sparse", format!("{clone} && git sparse-checkout set --sparse-index other")),
        ("detached", format!("{clone} && git checkout -q HEAD~1")),
        ("replaced", format!("{clone} && git replace --graft HEAD HEAD~2")),
        ("mapped", format!("{clone} && echo 'Ada <tester@localhost>' > .mailmap")),
        ("ignoring", format!("{clone} && git config core.excludesFile x && echo x > x")),
        (
            "merging",
            format!("{clone} && git reset --hard HEAD~2 && {commit} && ! git merge @{{u}}"),
        ),
        ("sha256", format!("git init --object-format=sha256 && {commit}")),
    ] {
        let path = folder.mkdir(&format!("repos/{name}"));
        git(&path, &["-c", &format!("alias.make=!{script} && echo more >> notes.txt"), "make"]);
        for (tool, mut arguments, command) in [
            ("git_status", json!({}), &["status", "--short", "--branch", "--", ":!.mailmap"][..]),
            ("git_diff", json!({}), &["diff"]),
            ("git_diff", json!({"staged": true}), &["diff", "--cached"]),
            ("git_log", json!({"stat": true}), &["log", "--stat", "--format=%h %aI %aN%d: %s"]),
            ("git_show", json!({}), &["show"]),
            ("git_blame", json!({"path": "notes.txt"}), &blame),
        ] {
            arguments["repo"] = name.into();
            assert_eq!(mcp.call(tool, arguments).output(), git(&path, command), "{name}, {tool}");
        }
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

#[test]
#[ignore = "needs git"]
fn a_log_is_narrowed_as_its_parameters_say() {
    let folder = Folder::new();
    let repo = folder.mkdir("r");
    git(&repo, &["init", "--quiet"]);
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
    for (subject, author, date) in [
        ("eve", "Ada", "2020-01-30T23:59:59".into()),
        ("dawn", "bump[bot]", "2020-01-31T00:00:00".into()),
        ("dusk", "Ada", "2020-01-31T23:59:59".into()),
        ("earlier", "Ada", format!("@{} +0000", now - 5 * 3600)),
        ("lately", "Ada", format!("@{} +0000", now - 3600)),
    ] {
        let identity = ["-c", &format!("user.name={author}"), "-c", "user.email=a@localhost"];
        let mut commit = bare("git", &identity);
        commit.args(["commit", "--allow-empty", "--message", subject]).current_dir(&repo);
        Ran::of(commit.env("GIT_COMMITTER_DATE", date)).success();
    }
    let mut mcp = folder.serve(&["--use", "git", "--root", "r"]);
    for (arguments, expected) in [
        (json!({"since": "2020-01-31", "until": "2020-01-31"}), "dusk dawn"),
        (json!({"since": "2020-01-31 12:00", "until": "2020-02-01T12:00:00Z"}), "dusk"),
        (json!({"until": "2020-01-31T12:00"}), "dawn eve"),
        (json!({"since": "2020-02-29", "until": "2099-12-31"}), "lately earlier"),
        (json!({"since": "3 hours ago"}), "lately"),
        (json!({"since": "yesterday", "until": "3 hours ago"}), "earlier"),
        (json!({"until": "2 weeks ago"}), "dusk dawn eve"),
        (json!({"author": "bump[bot]"}), "dawn"),
        (json!({"message": "^(eve|dusk)"}), "dusk eve"),
    ] {
        let reply = mcp.call("git_log", &arguments);
        let subjects = reply.output().lines().filter_map(|line| line.rsplit(": ").next());
        assert_eq!(subjects.collect::<Vec<_>>().join(" "), expected, "{arguments}");
    }
    for since in
        ["lastweek", "2999-01-01", "1960-01-01", "100 years ago", "2021-02-29", "2020-01-31T25:00"]
    {
        assert_contains(&mcp.call("git_log", json!({"since": since})).error(), "`since` must");
    }
    assert_contains(&mcp.call("git_log", json!({"author": r"HOME\Eve"})).error(), "`author` must");
}

#[test]
#[ignore = "needs git"]
fn a_tracked_hidden_file_and_a_bare_repository_work() {
    let folder = Folder::new();
    let (mut mcp, repo) = serve(&folder);
    folder.write("repos/r/.gitignore", "target\n");
    git(&repo, &["add", ".gitignore"]);
    assert_contains(mcp.call("git_status", json!({"repo": "r"})).output(), "A  .gitignore");
    git(&repo, &["clone", "--quiet", "--bare", ".", "../bare.git"]);
    assert_contains(mcp.call("git_show", json!({"repo": "bare.git"})).output(), "+two");
}
