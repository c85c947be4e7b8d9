//! The embedded engine, through MCP, against real jq on seeded random filters and inputs.

use std::process::Command;

use serde_json::json;
use toolcell_harness::{Ran, outside};

use crate::{Engine, Server};

const LEAVES: &[&str] = &[
    ".",
    ".a",
    ".b",
    ".a?",
    ".[]",
    ".[]?",
    ".[0]",
    ".[-1]",
    ".[1:]",
    "..",
    "length",
    "keys",
    "type",
    "not",
    "add",
    "tojson",
    "tostring",
    "tonumber?",
    "sort",
    "unique",
    "reverse",
    "flatten",
    "to_entries",
    "paths",
    "min",
    "first",
    "ascii_downcase",
    "explode",
    "floor",
    "abs",
    "@base64",
    "@csv",
    "@uri",
    "test(\"a|é\")",
    "split(\"a\")",
    "ltrimstr(\"a\")",
    "has(\"a\")",
    "del(.a)",
    "{a}",
    "{a, c: .b}",
    "1",
    "\"a\"",
    "null",
    "empty",
    "[inputs]",
    "numbers",
    "objects",
    "select(.a)",
    "select(.a == 1)",
    "select(.b > 0)",
    "tostream",
];
const FORMS: &[&str] = &[
    "A | B",
    "A | B",
    ".[]? | A",
    "(A, B)",
    "[A]",
    "map(A)",
    "select(A)",
    "{a: (A), b: (B)}",
    "((A) + (B))",
    "((A) - (B))",
    "((A) == (B))",
    "((A) < (B))",
    "((A) // (B))",
    "((A) or (B))",
    "if A then B else . end",
    "(try (A) catch .)",
    "(A)?",
    "((A) as $x | [$x, (B)])",
    "reduce (A) as $x (null; [., $x])",
    "group_by(A)",
    "sort_by(A)",
    "max_by(A)",
    "[limit(2; A)]",
    "any(A; B)",
    "(.a |= (A))",
    "with_entries(.value |= (A))",
    "\"<\\(A)>\"",
    "[path(A)?]",
    "(def f: A; [f, (B)])",
];
const SCALARS: &[&str] = &[
    "null",
    "true",
    "false",
    "0",
    "1",
    "-0",
    "2.50",
    "1e3",
    "-7",
    "12345678901234567891",
    "1e1000",
    r#""""#,
    r#""a""#,
    r#""12""#,
    r#""Éa\u00e9\n\ud83e\udd80""#,
    r#""},{\"""#,
];

/// A linear congruential generator, so that a seed means the same on every machine.
struct Random(u64);

impl Random {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 33) as usize % bound
    }

    fn pick(&mut self, choices: &[&'static str]) -> &'static str {
        choices[self.below(choices.len())]
    }

    fn filter(&mut self, depth: usize) -> String {
        if depth == 0 {
            return self.pick(LEAVES).into();
        }
        let form = self.pick(FORMS);
        let [first, second] = [depth - 1, self.below(depth)].map(|depth| self.filter(depth));
        form.replace('A', &first).replace('B', &second)
    }

    /// Objects may repeat a key.
    fn value(&mut self, depth: usize) -> String {
        let (kind, size) = (if depth == 0 { 0 } else { self.below(5) }, self.below(4));
        let mut member = |keyed| {
            let key = if keyed { self.pick(&["\"a\":", "\"b\":", "\"c d\":"]) } else { "" };
            format!("{key}{}", self.value(depth - 1))
        };
        match kind {
            0 => self.pick(SCALARS).into(),
            1 | 2 => {
                format!("[{}]", (0..size).map(|_| member(false)).collect::<Vec<_>>().join(","))
            }
            _ => format!("{{{}}}", (0..=size).map(|_| member(true)).collect::<Vec<_>>().join(",")),
        }
    }

    /// A few documents, or now and then one that is large enough to be read in pieces.
    fn input(&mut self) -> String {
        if self.below(8) > 0 {
            return (0..=self.below(3)).map(|_| self.value(3) + "\n").collect();
        }
        let records =
            (0..900).map(|_| format!(r#"{{"a":{},"b":{}}}"#, self.value(1), self.value(1)));
        format!("[{}]\n", records.collect::<Vec<_>>().join(","))
    }
}

#[test]
#[ignore = "needs jq 1.8"]
fn the_embedded_engine_agrees_with_jq() {
    let jq = outside("TOOLCELL_TEST_JQ");
    let mut server = Server::with_policy(Engine::Embedded, "[limits]\nreply = \"16MiB\"");
    let mut random = Random(2718);
    let (mut answers, mut errors) = (0, 0);
    for case in 0..1500 {
        let depth = 1 + random.below(2);
        let (filter, input) = (random.filter(depth), random.input());
        // Pairing every value of a large document with every other takes too long.
        if input.len() > 5000
            && ["..", "paths", "tostream", ".[]"]
                .iter()
                .map(|many| filter.matches(many).count())
                .sum::<usize>()
                > 1
        {
            continue;
        }
        let path = server.write("input.json", &input);
        let mut arguments = json!({"files": "input.json", "compact": false, "null_input": false});
        let mut command = Command::new(&jq);
        for (parameter, flag) in [
            ("compact", "-c"),
            ("raw", "-r"),
            ("sort_keys", "-S"),
            ("slurp", "-s"),
            ("null_input", "-n"),
        ] {
            if random.below(if flag == "-n" { 12 } else { 3 }) == 0 {
                arguments[parameter] = true.into();
                command.arg(flag);
            }
        }
        let expected = Ran::of(command.args([&filter, &path]));
        if expected.stdout.len() > 1 << 20 {
            continue;
        }
        let reply = server.jq(&filter, arguments.clone());
        let context = format!("case {case}: {filter} with {arguments} on {input:.500}");
        if expected.stderr.is_empty() {
            assert!(!reply.is_error(), "{context}\n{}", reply.0);
            assert!(
                reply.output() == expected.stdout,
                "{context}\n{:.500}\n{:.500}",
                reply.output(),
                expected.stdout
            );
            answers += usize::from(!expected.stdout.is_empty());
        } else {
            assert!(reply.is_error(), "{context}\n{}", expected.stderr);
            let error = reply.error();
            for line in expected.stderr.lines() {
                let words = line.split_once("): ").map_or(line, |(_, words)| words);
                assert!(error.contains(words), "{context}\nexpected {words} in {error:.2000}");
            }
            errors += 1;
        }
    }
    assert!(answers > 400 && errors > 200, "{answers} answers and {errors} errors");
}
