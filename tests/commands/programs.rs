//! Real programs give the same output in a cell as outside, each from a short policy.

use std::process::Command;

use toolcell_harness::{Folder, Ran, outside};

use crate::http;
use crate::support::*;

/// Calls a tool with these keys and `NAME=VALUE` arguments, and compares it with `expected`.
#[track_caller]
fn assert_same(folder: &Folder, keys: &str, arguments: &[&str], expected: &mut Command) {
    folder.mkdir("data");
    let policy = format!(
        "version = 1\n[roots.data]\npath = 'data'\n[tools.t]\ndescription = 'A tool.'\n{keys}"
    );
    assert!(policy.lines().count() <= 15);
    folder.write("policy.toml", policy);
    let mut call = folder.command("toolcell", &["call", "--policy", "policy.toml", "t"]);
    let inside = call.args(arguments).output().unwrap();
    let outside = expected.current_dir(folder.path("data")).output().unwrap();
    let stderr =
        |output: &std::process::Output| String::from_utf8_lossy(&output.stderr).into_owned();
    assert!(outside.status.success() && !outside.stdout.is_empty(), "{}", stderr(&outside));
    assert!(inside.status.success(), "{}", stderr(&inside));
    assert_eq!(stderr(&inside), stderr(&outside));
    assert!(inside.stdout == outside.stdout, "{:.2000}", String::from_utf8_lossy(&inside.stdout));
}

const FILE: &str = "params.file = { type = 'file', required = true }";

#[test]
fn grep_and_wc_know_utf8() {
    let folder = Folder::new();
    folder.write("data/a", "École\nschool\n");
    let keys = format!("command = ['grep', '-i', '^é.ole', '{{{{file}}}}']\n{FILE}");
    assert_same(&folder, &keys, &["file=a"], &mut bare("grep", &["-i", "^é.ole", "a"]));
    let keys = "command = ['wc', '-m']\nstdin = 'École'";
    assert_same(&folder, keys, &[], &mut bare("echo", &["5"]));
}

#[test]
#[ignore = "needs tzdata"]
fn date_knows_time_zones() {
    let keys = "command = ['date', '-d', '@0', '+%H']\nenv.TZ = 'Asia/Tokyo'";
    assert_same(&Folder::new(), keys, &[], &mut bare("echo", &["09"]));
}

#[test]
fn sort_spills_to_tmp() {
    let folder = Folder::new();
    folder.write(
        "data/a",
        (0..50_000u64).map(|n| format!("{}\n", n * 7919 % 50_021)).collect::<String>(),
    );
    let keys = format!("command = ['sort', '-n', '-S', '64K', '{{{{file}}}}']\n{FILE}");
    assert_same(
        &folder,
        &format!("{keys}\ntmp = true"),
        &["file=a"],
        &mut bare("sort", &["-n", "a"]),
    );
    let error = serve_tool(&folder, &keys).call("t", r#"{"file":"a"}"#).error();
    assert!(error.contains("temporary file"), "{error}");
}

#[test]
#[ignore = "needs git"]
fn git_log() {
    let folder = Folder::new();
    repository(&folder, "data/r");
    let keys = "command = ['git', '-C', '{{repo}}', 'log', '--patch']\nenv.GIT_CONFIG_NOSYSTEM = '1'\n\
                params.repo = { type = 'dir', access = 'read', hidden = true, required = true }";
    assert_same(&folder, keys, &["repo=r"], &mut bare("git", &["-C", "r", "log", "--patch"]));
}

#[test]
#[ignore = "needs sqlite3"]
fn sqlite3() {
    let folder = Folder::new();
    let database = folder.write("data/a.db", "");
    Ran::of(&mut bare("sqlite3", &[&database, "create table t(n); insert into t values (1), (2)"]))
        .success();
    let query = "select sum(n) from t";
    let keys = format!(
        "command = ['sqlite3', '-readonly', '-init', '/dev/null', '{{{{file}}}}', '{query}']\nallow = ['locks']\n{FILE}"
    );
    assert_same(
        &folder,
        &keys,
        &["file=a.db"],
        &mut bare("sqlite3", &["-init", "/dev/null", "a.db", query]),
    );
}

#[test]
#[ignore = "needs ffmpeg"]
fn ffmpeg() {
    let folder = Folder::new();
    let video = format!("{}/a.mp4", folder.mkdir("data"));
    Ran::of(&mut bare("ffmpeg", &["-f", "lavfi", "-i", "testsrc=duration=1:size=64x64", &video]))
        .success();
    let keys = format!(
        "command = ['ffmpeg', '-v', 'error', '-i', '{{{{file}}}}', '-f', 'framemd5', '-']\n{FILE}"
    );
    let mut expected = bare("ffmpeg", &["-v", "error", "-i", "a.mp4", "-f", "framemd5", "-"]);
    assert_same(&folder, &keys, &["file=a.mp4"], &mut expected);
}

#[test]
#[ignore = "needs curl"]
fn curl() {
    let url =
        format!("http://127.0.0.1:{}/", http::on_loopback(|path, _| Some(format!("at {path}"))));
    let keys = format!(
        "command = ['curl', '-sS', '{url}{{{{page}}}}']\nnetwork.tcp = 'any'\n\
         params.page = {{ type = 'string', pattern = '[a-z]+', required = true }}"
    );
    assert_same(
        &Folder::new(),
        &keys,
        &["page=a"],
        &mut bare("curl", &["-qsS", &format!("{url}a")]),
    );
}

#[test]
#[ignore = "needs Python"]
fn a_python_script() {
    let body = "import datetime, hashlib, json, sqlite3, sys, zoneinfo\n\
                data = json.load(open(sys.argv[1]))\n\
                tokyo = datetime.datetime.fromtimestamp(0, zoneinfo.ZoneInfo('Asia/Tokyo'))\n\
                print(data['name'].upper(), hashlib.sha256(b'').hexdigest(), tokyo, sqlite3.sqlite_version)\n";
    for interpreter in ["/usr/bin/python3".into(), outside("TOOLCELL_TEST_PYTHON")] {
        let folder = Folder::new();
        folder.write("data/a.json", r#"{"name": "é"}"#);
        let script = folder.write_script("report.py", &format!("#!{interpreter}\n{body}"));
        let keys = format!("command = ['./report.py', '{{{{file}}}}']\n{FILE}");
        assert_same(&folder, &keys, &["file=a.json"], &mut bare(&script, &["a.json"]));
    }
}

#[test]
#[ignore = "needs Node"]
fn a_node_script() {
    let folder = Folder::new();
    folder.write("data/a.json", "[1, 2, 3]");
    let text = "#!/usr/bin/env node\nconst numbers = JSON.parse(require('fs').readFileSync(process.argv[2]));\n\
                console.log(numbers.map(n => n * 2), require('crypto').createHash('sha1').digest('hex'));\n";
    let script = folder.write_script("report.js", text);
    let path = format!("{}/bin", node_prefix());
    let keys = format!("command = ['./report.js', '{{{{file}}}}']\nenv.PATH = '{path}'\n{FILE}");
    assert_same(&folder, &keys, &["file=a.json"], bare(&script, &["a.json"]).env("PATH", path));
}

#[test]
#[ignore = "needs Go"]
fn a_go_program() {
    let folder = Folder::new();
    folder.write("data/a.go", "package a\nfunc  f( ) {return}");
    let gofmt = format!("{}fmt", outside("TOOLCELL_TEST_GO"));
    let keys = format!("command = ['{gofmt}', '{{{{file}}}}']\n{FILE}");
    assert_same(&folder, &keys, &["file=a.go"], &mut bare(&gofmt, &["a.go"]));
}
