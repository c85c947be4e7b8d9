//! On plain UTF-8, the text steps print what GNU's programs print.

use serde_json::{Value, json};
use toolcell_harness::{Folder, Mcp};

use crate::support::bare;

const SAMPLE: &str = "alpha beta\nAlpha-Beta\n\nécole ÉCOLE\n  tab\there \na{b} a{2 aa\nC:\\dir\\x.y\n\
                      (one) [two] a]b\nabab 1234 0xFF\nx^y $5 a*b+c?\nsnake_case a&&b ~ <tag>\n日本語\n";

fn serve(folder: &Folder) -> (Mcp, [String; 2]) {
    let numbers: String = (1..=30_000).map(|number| format!("line {number}\n")).collect();
    let files = [folder.write("data/a", SAMPLE), folder.write("data/b", numbers)];
    let policy = "bundles.text.limits.reply = '8MiB'\nroots.data.path = 'data'";
    (folder.serve_policy(policy), files)
}

#[track_caller]
fn assert_same(mcp: &mut Mcp, tool: &str, arguments: Value, flags: &[&str], files: &[String]) {
    let gnu = bare(tool, flags).args(files).output().unwrap();
    assert!(gnu.status.code() < Some(2), "{flags:?}: {}", String::from_utf8_lossy(&gnu.stderr));
    let (ours, gnu) = (mcp.call(tool, &arguments), String::from_utf8(gnu.stdout).unwrap());
    let ours = if gnu.is_empty() && !ours.is_error() { ours.block(0) } else { ours.output() };
    assert!(ours == gnu, "{arguments}\nours: {ours:.2000}\nGNU: {gnu:.2000}");
}

#[test]
#[ignore = "needs GNU grep"]
fn patterns_select_the_same_lines() {
    let folder = Folder::new();
    let (mut mcp, files) = serve(&folder);
    let extended = r#"^$ ^a.*a$ a{2} a{,1}b a{1,}b a{ a{b} a{2 b} \(one) [\] [\.] []] [^]a-z\]$
        a]b [a-]B [-x]\^ [[] [&&] [~~] [x^]y [#-%]5 \[two \$5 a\*b\+c\? *beta (*b|x)e \<beta beta\>
        \<case \bcase \Bcase <tag> \w+_ ^\w+$ \W{3} \s$ ^\S+$ (ab)\1 \<(a)\1\> (.)\1\1 \`a a\' \/|\-B
        ^[[:alpha:]]+$ ^[[:lower:]]+[[:space:]][[:upper:]]+$ [[:digit:]]{4} x[[:xdigit:]]{2} ^.{3}$
        [[:punct:]]{2} b[[:blank:]]h ^[[:alnum:]_]+[^[:alnum:]] ^[[:print:]]*$ ^[[:graph:]]+$
        [[:cntrl:]] a|| ()a (a|b)+$ É [éê] a**b x+*y [\\w] \\[\\dx] [\\-_]"#;
    let perl = r"\d{4} (?<=a)b(?!a) ^\p{Han}+$ (?i)BETA \Qa*b\E \h[a-z] (a)\g1 ^\P{L}*$ \x{e9} \Qa*b (*UCP)É (?x)a#b";
    let fixed = r"a{b} \dir . [two] École a*b+c?";
    for (syntax, patterns) in
        [("extended-regexp", extended), ("perl-regexp", perl), ("fixed-strings", fixed)]
    {
        let two_lines = ["", "alpha\nabab"].into_iter().filter(|_| syntax != "perl-regexp");
        for pattern in patterns.split_whitespace().chain(two_lines) {
            for ignore_case in [false, true] {
                let arguments = json!({"pattern": pattern, "files": "a", "syntax": syntax, "ignore_case": ignore_case});
                let flags = [
                    if ignore_case { "-Hni" } else { "-Hn" },
                    &format!("--{syntax}"),
                    "-e",
                    pattern,
                ];
                assert_same(&mut mcp, "grep", arguments, &flags, &files[..1]);
            }
        }
    }
}

#[test]
#[ignore = "needs GNU grep"]
fn every_mix_of_options_prints_the_same() {
    let folder = Folder::new();
    let (mut mcp, files) = serve(&folder);
    let options = [
        ("invert", json!(true), "-v"),
        ("count", json!(true), "-c"),
        ("names_only", json!(true), "-l"),
        ("context", json!(0), "-C0"),
        ("context", json!(2), "-C2"),
        ("max_matches", json!(2), "-m2"),
        ("syntax", json!("perl-regexp"), "-P"),
    ];
    for mix in 0..1 << options.len() {
        let pattern = "[Aa]l|abab|a[{]|^line [0-9]*77[013]$";
        let (mut arguments, mut flags) = (json!({"pattern": pattern, "files": "*"}), vec!["-Hn"]);
        for (_, (key, value, flag)) in options.iter().enumerate().filter(|it| mix >> it.0 & 1 == 1)
        {
            arguments[key] = value.clone();
            flags.push(flag);
        }
        flags.extend((!flags.contains(&"-P")).then_some("-E"));
        flags.push(pattern);
        assert_same(&mut mcp, "grep", arguments, &flags, &files);
    }
}

#[test]
#[ignore = "needs GNU coreutils"]
fn wc_and_head_print_the_same() {
    let folder = Folder::new();
    let (mut mcp, files) = serve(&folder);
    for (glob, files) in [("a", &files[..1]), ("*", &files[..])] {
        assert_same(&mut mcp, "wc", json!({"files": glob}), &[], files);
        assert_same(&mut mcp, "head", json!({"files": glob}), &[], files);
        assert_same(&mut mcp, "head", json!({"files": glob, "lines": 20_000}), &["-n20000"], files);
    }
}
