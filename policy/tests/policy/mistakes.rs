//! What loading refuses, and how it says so.

use toolcell_policy::*;

use crate::fake::*;

/// There is one mistake, on this line, and its message holds these words.
#[track_caller]
fn assert_one(report: &str, line: usize, words: &str) {
    assert!(report.ends_with("has 1 mistake"), "{report}");
    assert_contains(report, &format!("policy.toml:{line}:"));
    assert_contains(report, words);
}

#[test]
fn a_mistake_shows_its_file_line_cause_and_fix() {
    let expected = "\
error: unknown key `comand`
 --> policy.toml:7:1
  |
7 | comand = ['date']
  | ^^^^^^
  |
  = help: did you mean `command`?

the policy has 1 mistake";
    assert_eq!(mistakes(&one_tool("comand = ['date']")), expected);
}

#[test]
fn all_mistakes_come_in_one_run() {
    let mut sources = sources(
        "limits = { timout = '1s', memory = 'lots' }\n\
         [tools.a]\ndescription = 'A.'\ncommand = ['missing', '{{y}}']\ncolour = 1\n\
         [tools.b]\ndescription = 5\ncommand = 'date'\nparams.x = { type = 'strng', requird = true }",
    );
    let tool_file = |name: &str, text: &str| Source { path: name.into(), text: text.into() };
    sources.tools =
        vec![tool_file("c.toml", "description = oops"), tool_file("d.toml", "command = ['date']")];
    let report = Policy::load(&sources, &HOST).unwrap_err().to_string();
    let places: Vec<_> =
        report.lines().filter_map(|line| line.trim().strip_prefix("--> ")).collect();
    let lines: Vec<_> = places.iter().map(|place| place.rsplit_once(':').unwrap().0).collect();
    let expected = [2, 2, 5, 5, 6, 8, 9, 10, 10].map(|line| format!("policy.toml:{line}"));
    assert_eq!(
        lines,
        [&expected[..], &["c.toml:1".into(), "d.toml:1".into()]].concat(),
        "{report}"
    );
    assert_contains(&report, "wrong kind of value for `command`: a string");
    assert_contains(&report, "did you mean `string`?");
}

#[test]
fn a_bad_value_does_not_hide_the_other_mistakes_of_its_tool() {
    let report = mistakes(&one_tool("command = ['missing']\ntmp = 'yes'"));
    assert!(report.contains("cannot run") && report.ends_with("2 mistakes"), "{report}");
}

#[test]
fn mistakes_in_a_step() {
    let string = "params.x = { type = 'string', required = true }";
    for (step, words) in [
        ("command = ['{{x}}']", "the caller would choose the program"),
        ("command = ['ls -l', '{{x}}']", "there is no shell"),
        ("command = ['missing', '{{x}}']", "cannot run `missing`"),
        ("command = ['ls', '{{x}}', '{{y}}']", "no parameter `y` is declared"),
        ("command = ['ls', '{{x}}', '${UNSET}']", "`UNSET` is not set"),
        ("command = ['ls', '{{x}}', 5]", "write a string in quotes"),
        ("command = ['ls', '-{{x}}']", "could make this any option"),
        ("command = ['ls', '--no-{{x}}=1']", "could make this any option"),
        ("command = ['sh', '-c', 'echo {{x}}']", "would become code for sh"),
        ("command = ['/bin/bash', '-o', 'pipefail', '-ec', '{{x}}']", "\"$1\""),
        ("command = ['env', 'A=1', 'sh', ['-c', '--', 'echo {{x}}']]", "would become code"),
        ("command = ['bash', '-Eeuo', 'pipefail', '-c', 'echo {{x}}']", "would become code"),
        ("pipeline = [{ command = ['sh', '-e'], stdin = 'echo {{x}}' }]", "would become code"),
        ("pipeline = [{ command = ['sh', '-s', 'a'], stdin = '{{x}}' }]", "would become code"),
        ("pipeline = [{ command = ['a', '{{x}}'], write = ['/opt'] }]", "the daemon's own"),
        ("command = ['python3.11', '-c', 'print({{x}})']", "would become code"),
        ("command = ['jq', '--arg', 'a', 'b', '.id == {{x}}']", "`--arg`"),
        ("command = ['awk', '/{{x}}/']", "would become code"),
        ("jq.filter = '.id == {{x}}'", "vars = { x = \"{{x}}\" }"),
        ("jq = { filter = '.', input = '[{{x}}]' }", "must be the whole value"),
        ("jq = { filter = '.', raw = '{{x}}' }", "give it the type `boolean`"),
        ("jq = { filter = '.', files = '{{x}}' }", "`file` or `files`"),
        ("jq = { input = '{{x}}' }", "has no `filter`"),
        ("pipeline = [{ jq.filter = '{{x}}', tmp = true }]", "`tmp` does not apply to a `jq` step"),
        ("pipeline = [{ command = ['a'], jq.filter = '{{x}}' }]", "cannot be both"),
        (
            "pipeline = [{ command = ['a'] }, { command = ['b'], stdin = '{{x}}' }]",
            "the one before",
        ),
        ("pipeline = [{ command = ['a'] }, { list.pattern = '{{x}}' }]", "the first step"),
        ("pipeline = [{ command = ['a'], env.LD_PRELOAD = '{{x}}' }]", "choose code to run"),
        ("pipeline = [{ command = ['a'], cwd = '{{x}}' }]", "give it the type `dir`"),
        ("pipeline = [{ command = ['a', '{{x}}'], read = ['/{{x}}'] }]", "cannot stand here"),
        ("pipeline = [{ command = ['a', '{{x}}'], read = ['missing'] }]", "/etc/toolcell/missing"),
        ("pipeline = [{ command = ['a', '{{x}}'], read = ['~/a'] }]", "${HOME}"),
        ("pipeline = [{ command = ['a', '{{x}}'], sha256 = 'abc' }]", HASH),
        ("pipeline = [{ command = ['a', '{{x}}'], ok_exit = [256] }]", "from 0 to 255"),
        ("pipeline = [{ command = ['a', '{{x}}'], allow = ['lock'] }]", "did you mean `locks`?"),
        ("pipeline = [{ command = ['a', '{{x}}'], network.tcp = 'all' }]", "\"any\""),
        ("pipeline = []", "is empty"),
    ] {
        assert_one(&mistakes(&one_tool(&format!("{step}\n{string}"))), 7, words);
    }
}

#[test]
fn values_may_stand_where_they_stay_values() {
    for command in [
        r#"['sh', '-c', 'echo "$1"', 'sh', '{{x}}']"#,
        "['sh', 'script.sh', '-c', '{{x}}']",
        "['python3', '-c', 'import sys', '{{x}}']",
        "['jq', '--arg', 'id', 'n{{x}}', '.id == $id']",
        "['grep', '-c', 'a{{x}}']",
        "['ls', '--sort={{x}}']",
    ] {
        let keys =
            format!("command = {command}\nparams.x = {{ type = 'string', required = true }}");
        assert!(argv(&load(&one_tool(&keys)), r#"{"x":"v"}"#).unwrap().concat().contains('v'));
    }
}

#[test]
fn a_secret_cannot_stand_where_messages_quote_it() {
    for step in ["jq.filter = '{{x}}'", "list.pattern = '{{x}}/*'", "shape.at = '{{x}}'"] {
        let keys = format!("{step}\nparams.x = {{ type = 'string', secret = true }}");
        assert_one(&mistakes(&one_tool(&keys)), 7, "is secret");
    }
    let grep = "grep = { pattern = '{{x}}', files = '{{f}}' }\n\
                params = { x = { type = 'string', secret = true }, f.type = 'files' }";
    assert_one(&mistakes(&one_tool(grep)), 7, "is secret");
}

#[test]
fn mistakes_in_a_text_step() {
    let files = "files = '{{f}}'";
    for (step, words) in [
        (format!("grep = {{ {files} }}"), "has no `pattern`"),
        (format!("grep = {{ {files}, pattern = 'a', syntax = 'glob' }}"), "no such syntax"),
        (format!("head = {{ {files}, lines = -1 }}"), "a count from 0 up"),
        (format!("wc = {{ {files}, lines = 1 }}"), "unknown key `lines`"),
        (
            format!("pipeline = [{{ command = ['date'] }}, {{ wc.{files} }}]"),
            "make it the first step",
        ),
    ] {
        let keys = format!("{step}\nparams.f.type = 'files'");
        assert_one(&mistakes(&one_tool(&keys)), 7, words);
    }
    assert_one(&mistakes(&one_tool("wc = {}")), 7, "has no `files`");
}

#[test]
fn mistakes_in_a_parameter() {
    for (param, words) in [
        ("description = 'No type.'", "has no `type`"),
        ("type = 'integer', max = 5, default = 6", "the default breaks its own rule"),
        ("type = 'string', enum = ['a'], default = 'b'", "must be one of `a`"),
        ("type = 'integer', enum = ['a']", "this choice breaks its own rule"),
        ("type = 'string', required = true, default = 'a'", "never takes its default"),
        ("type = 'string', min = 1", "`min` does not apply to the type `string`"),
        ("type = 'files', pattern = 'a'", "`pattern` does not apply"),
        ("type = 'file', secret = true", "`secret` does not apply"),
        ("type = 'integer', min = 2, max = 1", "below the minimum"),
        ("type = 'integer', max = 1.5", "not an integer"),
        ("type = 'string', pattern = 'a)|(b'", "bad `pattern`"),
        ("type = 'string', enum = []", "allows no value"),
        ("type = 'array', items = 'file'", "type = \"files\""),
        ("type = 'file', roots = ['dta']", "did you mean `data`?"),
        ("type = 'dir', access = 'read'", "add `hidden = true`"),
        ("type = 'new_file', roots = ['data', 'out']", "add `writable = true` to `[roots.data]`"),
    ] {
        let keys = format!("command = ['echo', '{{{{x}}}}']\nparams.x = {{ {param} }}");
        assert_one(&mistakes(&one_tool(&keys)), 8, words);
    }
}

#[test]
fn mistakes_between_a_command_and_its_parameters() {
    for (command, param, line, words) in [
        ("'-n', '{{x}}'", "type = 'string'", 7, r#"write `["-n", "{{x}}"]`, or `["{{x}}"]`"#),
        ("'-l', 'app={{x}}'", "type = 'string'", 7, "would take the next argument"),
        ("'{{x}}'", "type = 'string', enum = ['-a']", 7, "allow_dash = true"),
        ("'a{{x}}'", "type = 'boolean', flag = '-a'", 7, "an element of its own"),
        ("'{{x}}{{x}}'", "type = 'array'", 7, "one argument for each value"),
        ("'plain'", "type = 'string'", 8, "`x` is never used"),
    ] {
        let keys = format!("command = ['echo', {command}]\nparams.x = {{ {param} }}");
        assert_one(&mistakes(&one_tool(&keys)), line, words);
    }
}

#[test]
fn mistakes_beside_the_tools() {
    for (body, words) in [
        ("limits.timeout = 10", "write a string in quotes"),
        ("limits.timeout = '0s'", "above zero"),
        ("limits.timeout = '9999999999y'", "up to a year"),
        ("limits.rate = '30'", "30/min"),
        ("limits.rate = '30/0s'", "30/min"),
        ("callers.users = ['nobody-here']", "no user `nobody-here`"),
        ("callers = {}", "names nobody"),
        ("bundles.gti = {}", "did you mean `git`?"),
        ("bundles.jq.only = ['jq_key']", "did you mean `jq_keys`?"),
        ("bundles.git = {}", "--root DIR"),
        ("roots.a.path = '/missing'", "No such file or directory"),
        ("roots.a.path = '/a.json'", "is not a folder"),
        ("roots.a.path = 5", "wrong kind of value for `path`"),
        ("roots.a.hidden = true", "has no `path`"),
        ("roots.a = { path = '/a', exclude = ['/a/keys'] }", "would exclude nothing"),
        ("roots.a = { path = '/a', exclude = ['[x'] }", "correct the glob"),
        (
            "roots.a = { path = '/b/a', callers.users = [1] }\nroots.b.path = '/b'",
            "through the root `b`",
        ),
        (
            "roots.a = { path = '/b/.a', callers.users = [1] }\nroots.b = { path = '/b', callers.users = [1, 2] }",
            "around its `callers`",
        ),
        (
            "roots.a = { path = '/b', exclude = ['*.pem'] }\nroots.b.path = '/b'",
            "around its `exclude`",
        ),
        ("roots.a.path = '/b/a'\nroots.b = { path = '/b', hidden = true }", "start with a dot"),
        ("roots.a.path = '/b/a'\nroots.b = { path = '/b', writable = true }", "read-only"),
        ("audit.file = '/var/log'", "is a folder"),
        ("bundles.git = {}\nroots.a = { path = '/a', exclude = ['*.pem'] }", "has `exclude`"),
        ("tools.read_output = { description = 'A.', command = ['a'] }", "toolcell's own tool"),
        ("tools.'a b' = { description = 'A.', command = ['a'] }", "cannot name a tool"),
        ("tools.a = { description = 'A.' }", "nothing says what this runs"),
        ("tools.a = { description = 'A.', command = ['a'], result = 'png' }", "image/png"),
        ("tools.jq_keys = { description = 'A.', command = ['a'] }\nbundles.jq = {}", "two tools"),
        ("jq.program = 'missing'", "cannot run `missing`"),
        ("audit.file = '/missing/audit.log'", "cannot use /missing"),
        ("prompts.p.description = 'P.'", "has no `template`"),
        ("instructions = \"open", "valid TOML"),
    ] {
        assert_one(&mistakes(body), 2, words);
    }
}

#[test]
fn the_version_must_be_given_and_known() {
    for (text, words) in [("", "has no `version`"), ("version = 2", "does not know version 2")] {
        let main = Some(Source { path: "policy.toml".into(), text: text.into() });
        let report = Policy::load(&Sources { main, ..sources("") }, &HOST).unwrap_err();
        assert_one(&report.to_string(), 1, words);
    }
}

#[test]
fn no_tool_may_write_to_what_confines_it() {
    for (write, other, words) in [
        ("/etc", "", "the policy file /etc/toolcell/policy.toml"),
        ("policy.toml", "", "the policy file"),
        ("tools.d", "", "the folder of further tools"),
        ("/usr/bin", "", "the program /usr/bin/x"),
        ("/lib", "", "/lib/libc.so"),
        ("/opt", "exec = ['/opt/helper']", "the program /opt/helper"),
        ("/real", "[jq]\nprogram = '/link/jq'", "the program /link/jq"),
        ("/link", "[audit]\nfile = '/real/audit.log'", "the audit file"),
    ] {
        let keys = format!("command = ['x']\nwrite = ['{write}']\n{other}");
        assert_one(&mistakes(&one_tool(&keys)), 8, words);
    }
    let new_file = "command = ['x', '{{f}}']\nparams.f.type = 'new_file'\n";
    let beside_policy = format!("{new_file}[roots.here]\npath = '.'\nwritable = true");
    assert_one(&mistakes(&one_tool(&beside_policy)), 8, "the policy file");
}

#[test]
fn no_tool_may_redirect_a_fixed_path() {
    let keys = "command = ['x']\nwrite = ['/work']\nread = ['/work/cache']";
    assert_one(&mistakes(&one_tool(keys)), 9, "could turn /work/cache into a symlink");
    load(&one_tool(
        "command = ['x', '{{f}}']\nparams.f.type = 'new_file'\nread = ['/out/logo.png']",
    ));
}

#[test]
fn a_grant_that_the_kernel_cannot_enforce_is_refused() {
    let load_on = |abi, network: &str| {
        let body = one_tool(&format!("command = ['x']\nexec = ['y']\nnetwork = {{ {network} }}"));
        Policy::load(&sources(&body), &FakeHost { abi, ..HOST }).map_err(|it| it.to_string())
    };
    assert_one(&load_on(3, "tcp = [443]").unwrap_err(), 9, "tcp = \"any\"");
    assert_one(&load_on(8, "unix = ['/run/a.sock']").unwrap_err(), 9, "unix = \"any\"");
    load_on(4, "tcp = [443]").unwrap();
    load_on(9, "unix = ['/run/a.sock']").unwrap();
    load_on(1, "tcp = 'any', unix = 'any', dns = true").unwrap();
}

#[test]
fn a_grant_that_the_host_blocks_is_refused_with_the_reason() {
    let body = one_tool(
        "command = ['x']\nwrite = ['/w']\nnetwork = { tcp = 'any', unix = 'any', dns = true }",
    );
    let host = FakeHost { blocks_grants: true, ..HOST };
    let report = Policy::load(&sources(&body), &host).unwrap_err().to_string();
    for need in [r#"Write("/out")"#, r#"Write("/w")"#, "Tcp", "Unix", "Udp"] {
        assert_contains(&report, &format!("the unit forbids {need}"));
    }
}
