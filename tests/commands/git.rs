//! The `git` bundle, beside git itself: the same answer, or an error that names the cause.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use toolcell_harness::{Folder, Mcp, Ran, assert_contains};

use crate::support::*;

/// Serves `repos`, which holds the repository `r` with a change that is not staged.
pub fn serve(folder: &Folder) -> (Mcp, String) {
    let repo = repository(folder, "repos/r");
    folder.write("repos/r/notes.txt", "one\ntwo\nthree\n");
    (folder.serve(&["--use", "git", "--root", "repos"]), repo)
}

/// Dates a file in the past: git trusts the index only for files that are older than it.
pub fn touch(path: &str, seconds: u64) {
    let time = SystemTime::UNIX_EPOCH + Duration::from_secs(seconds);
    fs::File::open(path).unwrap().set_modified(time).unwrap();
}

/// Calls every tool, each of which must work, and returns all that they said.
pub fn call_all(mcp: &mut Mcp) -> String {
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
fn a_changed_submodule_is_never_shown_as_clean() {
    let folder = Folder::new();
    let (mut mcp, repo) = serve(&folder);
    let inner = repository(&folder, "repos/r/inner");
    git(&repo, &["add", "."]);
    git(&repo, &["commit", "--quiet", "--message", "Add a submodule"]);
    folder.write("repos/r/inner/notes.txt", "edited\n");
    let mut check = || {
        assert_eq!(mcp.call("git_status", json!({"repo": "r"})).output(), "## main\n M inner\n");
        let diff = git(&repo, &["diff", "--submodule=log"]);
        assert_contains(&diff, "Submodule inner");
        assert_eq!(mcp.call("git_diff", json!({"repo": "r"})).output(), diff);
    };
    check();
    git(&inner, &["commit", "--quiet", "--all", "--message", "Edit"]);
    check();

    // One that is not checked out has no files to check.
    fs::remove_dir_all(&inner).unwrap();
    fs::create_dir(&inner).unwrap();
    assert_eq!(mcp.call("git_status", json!({"repo": "r"})).output(), "## main\n");
    assert_eq!(mcp.call("git_diff", json!({"repo": "r"})).output(), "");
}

#[test]
#[ignore = "needs git"]
fn a_file_that_needs_a_filter_is_never_shown_as_changed_for_lack_of_it() {
    for (filter, more, name) in [
        ("lfs", "", "a.up"),
        // As `git lfs track` writes it.
        ("lfs", " -text", "a.up"),
        ("own", "", "a.up"),
        ("global", "", "d/[1] \"é\".up"),
    ] {
        let folder = Folder::new();
        let (mut mcp, repo) = serve(&folder);
        git(&repo, &["config", "filter.own.clean", "tr a-z A-Z"]);
        folder.write("repos/r/.gitattributes", format!("*.up filter={filter}{more}\n"));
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
fn a_folder_that_git_cannot_read_fails_the_status() {
    let folder = Folder::new();
    let (mut mcp, _) = serve(&folder);
    folder.write("repos/r/shut/new.txt", "");
    let set_mode =
        |mode| fs::set_permissions(folder.path("repos/r/shut"), Permissions::from_mode(mode));
    set_mode(0).unwrap();
    let reply = mcp.call("git_status", json!({"repo": "r"}));
    set_mode(0o755).unwrap();
    assert_contains(&reply.error(), "git may not read a file");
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
