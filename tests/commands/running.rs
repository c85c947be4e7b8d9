//! One command in its cell.

use std::fs;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::process::Stdio;

use serde_json::json;
use toolcell_harness::{Folder, Ran, assert_contains};

use crate::support::*;

#[test]
fn a_value_stays_one_argument_and_is_never_expanded() {
    let folder = Folder::new();
    let keys = "command = ['printf', '<%s>', '{{x}}', '{{other}}']\n\
                params = { x.type = 'string', other.type = 'string' }";
    let mut mcp = serve_tool(&folder, keys);
    for value in ["$(touch m); a | b", "{{other}}", "${HOME}", "", "a\nb 'c' \"d\" * é"] {
        assert_eq!(
            mcp.call("t", json!({"x": value, "other": 1})).output(),
            format!("<{value}><1>")
        );
    }
}

#[test]
fn with_stderr_messages_the_caller_gets_none_of_the_tools_own_stderr() {
    let folder = Folder::new();
    let keys = "command = ['sh', '-c', 'echo \"OWN $1\" >&2; exit $2', 'sh', '{{x}}', '{{code}}']\n\
                params = { x.type = 'string', code.type = 'integer' }\n\
                stderr_messages = { low = 'Refill it.', empty = 'Refill it.', jam = 'Open it.' }\n\
                stderr_fails = ['fire']";
    let mut mcp = serve_tool(&folder, keys);
    let mut said = |x: &str, code: u8| {
        let reply = mcp.call("t", json!({"x": x, "code": code}));
        assert_eq!(reply.is_error(), code != 0 || x.starts_with("fire"));
        assert!(!reply.0.to_string().contains("OWN"), "{}", reply.0);
        reply.0.to_string()
    };
    assert_contains(&said("jam, low and empty", 1), r"\nRefill it.\nOpen it.");
    assert_contains(&said("jam", 0), "Open it.");
    assert_contains(&said("fire", 0), "reported an error");
    assert_contains(&said(&format!("fire{}", " ".repeat(60_000)), 0), "reported an error");
    assert_contains(&said(&"OWN".repeat(20_000), 1), "which the policy withholds");
}

#[test]
fn a_phrase_of_stderr_fails_counts_however_much_follows_it() {
    let keys = "command = ['sh', '-c', 'printf \"fire%300000s\" >&2']\nstderr_fails = ['fire']";
    assert_contains(&serve_tool(&Folder::new(), keys).call("t", "{}").error(), "reported an error");
}

#[test]
fn output_reaches_the_shell_while_its_tool_still_runs() {
    let folder = Folder::new();
    let policy = folder.write_policy(
        "limits.timeout = '1h'\n[tools.t]\ndescription = 'A tool.'\nexec = ['sleep']\n\
         command = ['sh', '-c', 'echo first; sleep 60; echo second']",
    );
    let mut call = folder.command("toolcell", &["call", "--policy", &policy, "t"]);
    let mut call = call.stdout(Stdio::piped()).spawn().unwrap();
    let mut early = [0; 64];
    let length = call.stdout.take().unwrap().read(&mut early).unwrap();
    call.kill().and(call.wait()).unwrap();
    assert_eq!(&early[..length], b"first\n");
}

#[test]
fn without_stdin_a_program_reads_end_of_file() {
    let folder = Folder::new();
    let mut mcp =
        serve_tool(&folder, "command = ['cat']\nstdin = '{{x}}'\nparams.x.type = 'string'");
    let (without, with) = (mcp.start_call("t", "{}"), mcp.start_call("t", json!({"x": "a\0b"})));
    assert_eq!(mcp.finish_call(without).output(), "");
    assert_eq!(mcp.finish_call(with).output(), "a\0b");
}

#[test]
fn the_environment_is_only_what_the_policy_gives() {
    let folder = Folder::new();
    let policy = folder.write_policy(
        "[tools.t]\ndescription = 'A tool.'\ncommand = ['env']\n\
         env = { FIXED = 'a', GIVEN = '{{x}}', ABSENT = '{{y}}', PASSED = '${OUTER}' }\n\
         params = { x.type = 'string', y.type = 'string' }",
    );
    let mut call = folder.command("toolcell", &["call", "--policy", &policy, "t", "x=b"]);
    let output = Ran::of(call.env("OUTER", "c").env("CANARY", "d")).success();
    let is_fixed = |line: &&str| ["HOME=", "LANG=", "PATH="].iter().any(|it| line.starts_with(it));
    let mut variables: Vec<_> = output.lines().filter(|line| !is_fixed(line)).collect();
    variables.sort_unstable();
    assert_eq!(variables, ["FIXED=a", "GIVEN=b", "PASSED=c"]);
}

#[test]
fn a_file_that_may_only_be_read_or_is_outside_the_call_cannot_be_changed() {
    for command in
        ["'truncate', '-s', '0'", "'chmod', '700'", "'touch', '-d', '@1'", "'rm'", "'tee'"]
    {
        let folder = Folder::new();
        let files = [folder.write("data/named", "kept"), folder.write("data/other", "kept")];
        let state = || {
            let stat = |file| fs::metadata(file).map(|it| (it.len(), it.mode(), it.mtime())).ok();
            files.iter().map(stat).collect::<Vec<_>>()
        };
        let before = state();
        let keys = format!(
            "command = [{command}, '{{{{file}}}}', '{}']\nparams.file = {{ type = 'file', required = true }}",
            files[1]
        );
        let error = serve_tool(&folder, &keys).call("t", json!({"file": "named"})).error();
        assert!(files.iter().all(|file| error.contains(file)), "{error}");
        assert_eq!(state(), before, "{command}");

        let words: Vec<_> = command.split(", ").map(|word| word.trim_matches('\'')).collect();
        Ran::of(bare(words[0], &words[1..]).args(&files)).success();
        assert_ne!(state(), before, "outside a cell, {command} changes the files");
    }
}

#[test]
fn output_that_is_not_utf8_is_not_silently_altered() {
    let folder = Folder::new();
    let reply = serve_tool(&folder, r"command = ['printf', 'a\377b']").call("t", "{}");
    let blocks = reply.0["content"].as_array().unwrap();
    assert!(blocks.iter().any(|block| block["resource"]["blob"] == "Yf9i"), "{reply:?}");
    let output = folder.command("toolcell", &["call", "--policy", "policy.toml", "t"]).output();
    assert_eq!(output.unwrap().stdout, b"a\xffb");
}

#[test]
fn only_the_listed_exit_codes_are_a_success() {
    let folder = Folder::new();
    let grep = "command = ['grep', '{{x}}']\nstdin = 'hay'\nparams.x = { type = 'string', required = true }";
    serve_tool(&folder, grep).call("t", json!({"x": "needle"})).error();
    let mut mcp = serve_tool(&folder, &format!("{grep}\nok_exit = [0, 1]"));
    assert_eq!(mcp.call("t", json!({"x": "needle"})).output(), "");
    assert_contains(&mcp.call("t", json!({"x": "["})).error(), "grep: ");
}

#[test]
fn a_program_that_floods_stderr_and_never_reads_its_input_still_ends() {
    let folder = Folder::new();
    let keys = "command = ['sh', '-c', 'head -c 30000000 /dev/zero >&2; echo done']\nexec = ['head']\n\
                read = ['/dev/zero']\nstdin = '{{x}}'\nparams.x.type = 'string'\nlimits.timeout = '2min'";
    let reply = serve_tool(&folder, keys).call("t", json!({"x": "x".repeat(10_000_000)}));
    assert_eq!(reply.output(), "done\n");
    assert!((1..100_000).contains(&reply.block(1).len()), "{}", reply.block(1).len());
}

#[test]
fn a_replaced_program_runs_unless_it_is_pinned() {
    let folder = Folder::new();
    let program = folder.write_script("bin/tool", "#!/bin/sh\necho old\n");
    let hash = Ran::of(&mut bare("sha256sum", &[&program])).success();
    let mut mcp = folder.serve_policy(&format!(
        "tools.free = {{ description = 'A.', command = ['bin/tool'] }}\n\
         tools.pinned = {{ description = 'B.', command = ['bin/tool'], sha256 = '{}' }}",
        &hash[..64]
    ));
    assert_eq!(mcp.call("free", "{}").output(), "old\n");
    assert_eq!(mcp.call("pinned", "{}").output(), "old\n");

    fs::rename(folder.write_script("bin/next", "#!/bin/sh\necho new\n"), &program).unwrap();
    assert_eq!(mcp.call("free", "{}").output(), "new\n");
    assert_contains(&mcp.call("pinned", "{}").error(), "sha256");

    folder.write_script("bin/tool", "#!/bin/sh\necho old\n");
    assert_eq!(mcp.call("pinned", "{}").output(), "old\n");
    folder.write_script("bin/tool", "#!/bin/sh\necho odd\n");
    assert_contains(&mcp.call("pinned", "{}").error(), "sha256");
}

#[test]
fn a_folder_opens_as_far_as_its_access_says() {
    let script = "ls && echo listed; cat a && echo read; echo >b && echo wrote; true";
    for (access, expected) in [
        ("list", "a\nlisted\n"),
        ("read", "a\nlisted\ntext\nread\n"),
        ("write", "a\nlisted\ntext\nread\nwrote\n"),
    ] {
        let folder = Folder::new();
        folder.write("out/work/a", "text\n");
        let keys = format!(
            "command = ['sh', '-c', '{script}']\nexec = ['ls', 'cat']\ncwd = '{{{{dir}}}}'\n\
             params.dir = {{ type = 'dir', roots = ['out'], access = '{access}', hidden = true }}"
        );
        assert_eq!(serve_tool(&folder, &keys).call("t", json!({"dir": "work"})).output(), expected);
    }
}

#[test]
fn a_json_result_is_checked_and_passed_on_unchanged() {
    let folder = Folder::new();
    let keys = "command = ['cat']\nstdin = '{{x}}'\nparams.x.type = 'string'\nresult = 'json'";
    let mut mcp = serve_tool(&folder, keys);
    let json = r#"{"b": 12345678901234567891,  "a": 1.0}"#;
    assert_eq!(mcp.call("t", json!({"x": json})).output(), json);
    assert_contains(&mcp.call("t", json!({"x": "{oops"})).error(), "JSON");
}

#[test]
fn a_full_result_takes_any_exit_code() {
    let folder = Folder::new();
    let keys = "command = ['sh', '-c', 'echo out; echo err >&2; exit 3']\nresult = 'full'";
    let reply = serve_tool(&folder, keys).call("t", "{}");
    let full = &reply.0["structuredContent"];
    assert!(!reply.is_error());
    assert_eq!(
        json!([full["stdout"], full["stderr"], full["exit_code"]]),
        json!(["out\n", "err\n", 3])
    );
}
