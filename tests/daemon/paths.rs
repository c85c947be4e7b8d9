//! Paths and globs stay inside their roots.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::sync::atomic::{AtomicBool, Ordering};

use nix::fcntl::{AT_FDCWD, RenameFlags, renameat2};
use nix::sys::stat::Mode;
use serde_json::json;
use toolcell_harness::{Folder, assert_contains};

use crate::{DATA, read};

const REFUSED: &str = "is outside the roots, or is hidden or excluded";

/// A root with one file of its own, and every kind of way to a secret.
pub fn trapped() -> Folder {
    let folder = Folder::new();
    folder.write("data/a.json", "1");
    for secret in [
        "other/s.json",
        "data2/s.json",
        "data/.s.json",
        "data/.git/s.json",
        "data/key.pem",
        "data/private/s.json",
    ] {
        folder.write(secret, "\"secret\"");
    }
    for (link, target) in [
        ("out.json", "../other/s.json"),
        ("absolute.json", &folder.path("other/s.json")),
        ("dangling.json", "../other/missing.json"),
        ("hidden.json", ".s.json"),
        ("excluded.json", "key.pem"),
        ("folder", "../other"),
        ("chain.json", "out.json"),
    ] {
        symlink(target, folder.path(&format!("data/{link}"))).unwrap();
    }
    folder
}

#[test]
fn a_path_outside_is_refused_in_the_same_words_whether_or_not_it_exists() {
    let folder = trapped();
    let mut mcp = folder.serve_policy(DATA);
    let mut words = |path: &str| read(&mut mcp, &[path]).error().replace(path, "PATH");
    let expected = words("../other/s.json");
    assert_contains(&expected, REFUSED);
    for path in [
        "../other/missing.json",
        &folder.path("other/s.json"),
        &folder.path("other/missing.json"),
        &folder.path("data2/s.json"),
        "../data2/s.json",
        "../other/../data/a.json",
        "../missing/../data/a.json",
        ".s.json",
        ".missing.json",
        ".git/s.json",
        "key.pem",
        "missing.pem",
        "private/s.json",
        "out.json",
        "absolute.json",
        "dangling.json",
        "hidden.json",
        "excluded.json",
        "chain.json",
        "folder/s.json",
        "folder/missing.json",
        "../other/*.json",
        "../missing/*.json",
        "../*/s.json",
        "folder/*.json",
        ".git/*",
        "/**",
    ] {
        assert_eq!(words(path), expected, "{path}");
    }
}

#[test]
fn globs_leave_out_what_the_root_does_not_show() {
    let folder = trapped();
    let mut mcp = folder.serve_policy(DATA);
    for glob in ["*", "**", "**/*.json", "{a,out,.s}.json"] {
        assert_eq!(read(&mut mcp, &[glob]).output(), "[1]\n", "{glob}");
    }
    for glob in ["*/*.json", ".*", "*.pem"] {
        assert_contains(&read(&mut mcp, &[glob]).error(), "matches no file");
    }
}

#[test]
fn symlinks_that_stay_inside_work() {
    let folder = Folder::new();
    folder.write("real/2027/a.json", "1");
    for (link, target) in [
        ("data", "real"),
        ("real/relative.json", "2027/a.json"),
        ("real/absolute.json", &folder.path("data/2027/a.json")),
        ("real/latest", "2027"),
        ("real/2027/circle", ".."),
        ("real/loop", "loop"),
    ] {
        symlink(target, folder.path(link)).unwrap();
    }
    let mut mcp = folder.serve_policy(DATA);
    for path in [
        "relative.json",
        "absolute.json",
        "latest/a.json",
        "latest/*.json",
        "l*/a.json",
        "./2027/../relative.json",
        "**/a.json",
        &folder.path("data/2027/a.json"),
        &folder.path("real/2027/a.json"),
    ] {
        assert_eq!(read(&mut mcp, &[path]).output(), "[1]\n", "{path}");
    }
    assert_contains(&read(&mut mcp, &["loop"]).error(), "symbolic links");
}

#[test]
fn a_swap_for_a_symlink_gives_the_original_or_an_error() {
    let folder = Folder::new();
    folder.write("other/a.json", "\"secret\"");
    let swaps = [
        (folder.write("data/a.json", "1"), folder.path("data/.file"), folder.path("other/a.json")),
        (folder.mkdir("data/deep"), folder.path("data/.folder"), folder.path("other")),
    ];
    folder.write("data/deep/a.json", "1");
    swaps.iter().for_each(|(_, link, target)| symlink(target, link).unwrap());
    let mut mcp = folder.serve_policy(DATA);
    let done = AtomicBool::new(false);
    let replies: Vec<_> = std::thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Ordering::Relaxed) {
                for (real, link, _) in &swaps {
                    renameat2(AT_FDCWD, &**real, AT_FDCWD, &**link, RenameFlags::RENAME_EXCHANGE)
                        .unwrap();
                }
                std::thread::sleep(std::time::Duration::from_micros(300));
            }
        });
        let paths = ["a.json", "deep/a.json", "deep/*.json"].into_iter().cycle().take(600);
        let replies = paths.map(|path| read(&mut mcp, &[path])).collect();
        done.store(true, Ordering::Relaxed);
        replies
    });
    for reply in &replies {
        assert!(!reply.0.to_string().contains("secret"), "{reply:?}");
        assert!(reply.is_error() || reply.output() == "[1]\n", "{reply:?}");
    }
    assert!(replies.iter().any(|reply| reply.is_error()), "no call met a swap");
}

#[test]
fn what_is_not_a_readable_file_is_named_for_what_it_is() {
    let folder = Folder::new();
    folder.mkdir("data/folder");
    nix::unistd::mkfifo(&*folder.path("data/fifo"), Mode::S_IRWXU).unwrap();
    fs::set_permissions(folder.write("data/locked.json", "1"), Permissions::from_mode(0o000))
        .unwrap();
    let mut mcp = folder.serve_policy(&format!("{DATA}[roots.devices]\npath = \"/dev\""));
    for (path, cause) in [
        ("folder", "is a folder"),
        ("fifo", "is a FIFO"),
        ("/dev/null", "is a device"),
        ("locked.json", "Permission denied"),
        ("missing.json", "does not exist"),
        ("*.yaml", "matches no file"),
        ("f*", "matches no file"),
        ("[a", "not a valid glob"),
    ] {
        let error = read(&mut mcp, &[path]).error();
        assert_contains(&error, cause);
        assert_contains(&error, path);
    }
}

#[test]
fn files_come_in_the_callers_order_and_sorted_within_a_glob() {
    let folder = Folder::new();
    for (name, number) in [
        ("z.json", 0),
        ("b/2.json", 3),
        ("b/1.json", 2),
        ("a.json", 1),
        ("b/c/1.json", 4),
        ("x[1]/q.json", 5),
    ] {
        folder.write(&format!("data/{name}"), number.to_string());
    }
    let mut mcp = folder.serve_policy(DATA);
    assert_eq!(
        read(&mut mcp, &["z.json", "b/**/*.json", "[a].json", "x[1]/*"]).output(),
        "[0,2,3,4,1,5]\n"
    );
    let names = mcp.call(
        "jq_filter",
        json!({"filter_expr": "input_filename", "files": ["b/*.json"], "raw": true}),
    );
    assert_eq!(names.output(), "b/1.json\nb/2.json\n");
}

#[test]
fn one_call_reads_at_most_50_000_files() {
    let folder = Folder::new();
    (0..500).for_each(|number| drop(folder.write(&format!("data/{number}.json"), "1")));
    let mut mcp = folder.serve_policy(&format!("{DATA}[limits]\ntimeout = \"120s\""));
    let mut count = |globs: usize| {
        mcp.call(
            "jq_filter",
            json!({"filter_expr": "[inputs] | add", "files": vec!["*.json"; globs]}),
        )
    };
    assert_eq!(count(100).output(), "50000\n");
    assert_contains(&count(101).error(), "50500 files");
    assert_contains(&count(40_000).error(), "at least 200000 files");
}
