//! The text steps on files as people save them: the clean file's result, or an error that says why.

use serde_json::{Value, json};
use toolcell_harness::forms::{gzip, utf16, zstd};
use toolcell_harness::{Folder, Mcp, Reply, assert_contains};

const CLEAN: &str = "first café\nsecond line\nthird café\n";

struct Texts {
    folder: Folder,
    mcp: Mcp,
}

impl Texts {
    fn new(files: &[(&str, &[u8])]) -> Self {
        let folder = Folder::new();
        for (name, bytes) in files {
            folder.write(&format!("data/{name}"), bytes);
        }
        Self { mcp: folder.serve_policy("bundles.text = {}\nroots.data.path = 'data'"), folder }
    }

    fn grep(&mut self, pattern: &str, files: &str) -> Reply {
        self.mcp.call("grep", json!({"pattern": pattern, "files": files}))
    }

    fn output(&mut self, tool: &str, arguments: Value) -> String {
        self.mcp.call(tool, arguments).output().replace(&self.folder.path("data/"), "")
    }
}

#[test]
fn every_form_gives_the_result_of_the_clean_file() {
    let crlf = CLEAN.replace('\n', "\r\n");
    for (form, bytes) in [
        ("clean", CLEAN.into()),
        ("no last newline", CLEAN.trim_end().into()),
        ("byte order mark", format!("\u{feff}{CLEAN}").into()),
        ("CRLF", crlf.clone().into()),
        ("CR", CLEAN.replace('\n', "\r").into()),
        ("UTF-16 LE", utf16(&crlf, u16::to_le_bytes)),
        ("UTF-16 BE", utf16(CLEAN, u16::to_be_bytes)),
        ("gzip", gzip(CLEAN)),
        ("gzip of UTF-16", gzip(utf16(CLEAN, u16::to_le_bytes))),
        ("zstd", zstd(CLEAN)),
        ("after a hole", [&[0; 300_000], CLEAN.as_bytes()].concat()),
    ] {
        let mut texts = Texts::new(&[("a", &bytes)]);
        for syntax in ["extended-regexp", "perl-regexp"] {
            for pattern in [r"^\w+ caf.$", r"é\r?$", r"caf[^\r\n]*$"] {
                let arguments = json!({"pattern": pattern, "files": "a", "syntax": syntax});
                assert_eq!(
                    texts.output("grep", arguments),
                    "a:1:first café\na:3:third café\n",
                    "{form}"
                );
            }
        }
        let counts = texts.output("wc", json!({"files": "a"}));
        let counts: Vec<_> = counts.split_whitespace().collect();
        assert_eq!(counts, ["3", "6", &bytes.len().to_string(), "a"], "{form}");
        let head = texts.output("head", json!({"files": "a", "lines": 1}));
        assert_eq!(head.trim_end(), "first café", "{form}");
    }
}

#[test]
fn a_file_that_cannot_be_read_as_text_fails_the_call_by_name_and_the_others_are_read() {
    let packed = gzip(CLEAN);
    let utf32: Vec<_> = CLEAN.chars().flat_map(|it| u32::from(it).to_be_bytes()).collect();
    for (bytes, cause) in [
        (&utf16(CLEAN, u16::to_le_bytes)[2..], "UTF-16 without a byte order mark"),
        (&utf16(CLEAN, u16::to_be_bytes)[2..], "UTF-16 without a byte order mark"),
        (&utf32, "UTF-32"),
        (&packed[..packed.len() - 6], "gzip data is damaged"),
        (b"\xfd7zXZ\0\0\x04", "packed with xz"),
        (b"BZh91AY&SY", "packed with bzip2"),
    ] {
        let mut texts = Texts::new(&[("bad", bytes), ("good", CLEAN.as_bytes())]);
        for (tool, arguments) in [
            ("grep", json!({"pattern": "first", "files": "*"})),
            ("wc", json!({"files": "*"})),
            ("head", json!({"files": "*"})),
        ] {
            let error = texts.mcp.call(tool, arguments).error();
            [r#""bad": "#, cause, "data/good"].iter().for_each(|it| assert_contains(&error, it));
        }
    }
}

#[test]
fn latin_1_is_searched_only_where_its_letters_cannot_change_the_result() {
    let mut texts = Texts::new(&[("a", b"first caf\xe9 here\nsecond\n")]);
    for pattern in ["café", r"caf\w", "caf. ", "caf[^ ]", "caf[[:alpha:]]", r"caf\>"] {
        assert_contains(&texts.grep(pattern, "a").error(), r#""a": it is not UTF-8"#);
    }
    for pattern in [r"\bsecond\b", r"s\w+d$", "sécond|sec.nd"] {
        assert_contains(texts.grep(pattern, "a").output(), ":2:second\n");
    }
    assert_eq!(texts.grep(r"^\s*$", "a").block(0), "");
    let mut late = Texts::new(&[("a", b"abc 1\nabc \xe9\n")]);
    let first = json!({"pattern": "abc .", "files": "a", "max_matches": 1});
    assert_eq!(late.output("grep", first), "a:1:abc 1\n");
    for (pattern, syntax) in [("é h", "fixed-strings"), (r"\x{e9}", "perl-regexp")] {
        let arguments = json!({"pattern": pattern, "files": "a", "syntax": syntax});
        assert_contains(&texts.mcp.call("grep", arguments).error(), "it is not UTF-8");
    }
    for pattern in ["here", "^first.*here$", r"her[a-e]|\.\d"] {
        let reply = texts.grep(pattern, "a");
        assert_contains(reply.output(), ":1:first caf\u{fffd} here\n");
        assert_contains(reply.block(1), "U+FFFD stands for");
    }
}

#[test]
fn a_run_of_nuls_in_a_log_hides_no_line() {
    let mut texts = Texts::new(&[("a", b"error 1\n\0\0\0\0error 2\n")]);
    let found = texts.output("grep", json!({"pattern": "^error", "files": "a"}));
    assert_eq!(found, "a:1:error 1\na:2:error 2\n");
    let nul = json!({"pattern": r"\x00", "files": "a", "syntax": "perl-regexp", "count": true});
    assert_eq!(texts.output("grep", nul), "a:1\n");
}

#[test]
fn a_part_that_was_appended_in_another_form_is_searched() {
    let first = "padding\n".repeat(2000).into_bytes();
    for part in [&utf16("error\r\n", u16::to_le_bytes)[2..], "\u{feff}error\n".as_bytes()] {
        let mut texts = Texts::new(&[("a", &[&first, part].concat())]);
        assert_contains(texts.grep("^error$", "a").output(), "a:2001:error\n");
    }
}

#[test]
fn a_bare_cr_ends_a_line_only_in_a_file_without_lf() {
    let bar = "\rloading".repeat(2000) + "\nfoo\n";
    let long_row = "x".repeat(20_000) + "\rfoo\r";
    let mut texts = Texts::new(&[("bar", bar.as_bytes()), ("table", long_row.as_bytes())]);
    assert_eq!(
        texts.output("grep", json!({"pattern": "^foo$", "files": "*"})),
        "bar:2:foo\ntable:2:foo\n"
    );
    assert_contains(texts.grep("foo", "bar").block(1), "many bare CRs");
}

#[test]
fn a_binary_file_is_searched_as_bytes_and_never_printed() {
    let image = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\x01\xf4 title";
    let font = b"\0\x01\0\0\0\x13\x01\0\0\0\0\0\0\x04\0\x30".repeat(9);
    let mut texts = Texts::new(&[("a.png", image), ("b.txt", CLEAN.as_bytes()), ("c.ttf", &font)]);
    let reply = texts.grep(r"title|sec\w+", "*");
    assert_eq!(reply.output().lines().count(), 1);
    assert_contains(reply.block(1), r#""a.png": binary file matches"#);
    assert_contains(texts.grep("first", "*").block(1), r#""a.png": it is binary"#);
    assert_contains(&texts.grep("first", "a.png").error(), "no file is text");
    let names = json!({"pattern": "title", "files": "*", "names_only": true});
    assert_eq!(texts.output("grep", names), "a.png\n");
}

#[test]
fn a_pattern_can_still_look_for_a_carriage_return() {
    let mut texts = Texts::new(&[("a", b"one\r\ntwo\n")]);
    for syntax in ["extended-regexp", "perl-regexp"] {
        let arguments = json!({"pattern": r"\r$", "files": "a", "syntax": syntax});
        assert_eq!(texts.output("grep", arguments), "a:1:one\r\n");
    }
}

#[test]
fn a_line_break_in_a_files_name_forges_no_line() {
    let mut texts = Texts::new(&[("a\nb:1:c", b"one\n")]);
    assert_eq!(
        texts.output("grep", json!({"pattern": "o", "files": "*"})),
        "\"a\\nb:1:c\":1:one\n"
    );
}

#[test]
fn a_pattern_never_silently_means_less_than_it_says() {
    let mut texts = Texts::new(&[("a", b"id 42\nid d\n")]);
    for pattern in [r"id \d+", r"id[\s][\d]", r"^[^\n]*[\S]2"] {
        assert_eq!(texts.output("grep", json!({"pattern": pattern, "files": "a"})), "a:1:id 42\n");
    }
    for (pattern, words) in [
        (r"42\nid", "each line is searched by itself"),
        (r"\Aid", "perl-regexp"),
        ("[:digit:]", "[[:space:]]"),
        ("\u{feff}", "never part of the text"),
        ("(id", "unclosed group"),
        ("[id", "not closed"),
    ] {
        assert_contains(&texts.grep(pattern, "a").error(), words);
    }
}
