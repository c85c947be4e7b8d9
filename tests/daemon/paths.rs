//! Paths and globs stay inside their roots.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;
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
    symlink("loop", folder.path("real/loop")).unwrap();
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

#[test]
fn a_glob_never_passes_over_a_match_that_it_cannot_read() {
    let folder = Folder::new();
    folder.write("data/2026/a.json", "1");
    symlink("gone.json", folder.path("data/2026/b.json")).unwrap();
    let mut mcp = folder.serve_policy(DATA);
    assert_contains(
        &read(&mut mcp, &["*/*.json"]).error(),
        "\"2026/b.json\", which cannot be read",
    );
    assert_eq!(read(&mut mcp, &["*/a*"]).output(), "[1]\n");
}

#[test]
fn a_glob_enters_only_the_folders_that_can_match() {
    let folder = Folder::new();
    folder.write("data/2026/a.json", "1");
    // Its path is too long to open, which stops even root.
    let script =
        "cd data && mkdir other && cd other && for n in $(seq 20); do mkdir $0 && cd -P $0; done";
    Command::new("sh")
        .args(["-c", script, &"x".repeat(250)])
        .current_dir(folder.root())
        .output()
        .unwrap();
    let mut mcp = folder.serve_policy(DATA);
    assert_contains(&read(&mut mcp, &["**/*.json"]).error(), "which cannot be read");
    for glob in ["2*/**/*.json", "2*/**", "{2026/a,2027/a}.json"] {
        assert_eq!(read(&mut mcp, &[glob]).output(), "[1]\n", "{glob}");
    }
}

#[test]
fn a_name_with_brackets_that_exists_is_never_taken_for_a_glob() {
    let folder = Folder::new();
    folder.write("data/b1.json", "1");
    folder.mkdir("data/b[1].json");
    assert_contains(&read(&mut folder.serve_policy(DATA), &["b[1].json"]).error(), "is a folder");
}

#[test]
fn a_root_whose_symlink_has_moved_gives_no_stale_data() {
    let folder = Folder::new();
    folder.write("old/a.json", "1");
    folder.write("new/a.json", "2");
    symlink("old", folder.path("data")).unwrap();
    let mut mcp = folder.serve_policy(DATA);
    assert_eq!(read(&mut mcp, &["a.json"]).output(), "[1]\n");
    fs::remove_file(folder.path("data")).unwrap();
    symlink("new", folder.path("data")).unwrap();
    for path in ["a.json", "*.json", &folder.path("data/a.json")] {
        assert_contains(&read(&mut mcp, &[path]).error(), "reload");
    }
}

#[test]
fn in_the_shell_a_wildcard_passes_over_dot_names() {
    let folder = Folder::new();
    for (name, number) in [("a.json", "1"), ("._a.json", "2"), (".cache/a.json", "3")] {
        folder.write(name, number);
    }
    assert_eq!(folder.run("toolcell", &["jq", ".", "**/*.json"]).success(), "1\n");
    assert_eq!(folder.run("toolcell", &["jq", ".", ".*.json", ".cache/*"]).success(), "2\n3\n");
}
