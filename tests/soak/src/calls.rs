//! The mix of calls, and the one right answer to each.

use fastrand::Rng;
use serde_json::{Value, json};
use toolcell_harness::{Folder, Reply};

const TAG_PREFIX: &str = "soak-call-";
const DATA_FILES: usize = 50;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Inline,
    LargeInline,
    File,
    Glob,
    Echo,
    Pipeline,
    Temporary,
    NewFile,
    Mark,
    Failing,
    Outside,
    Spin,
    Hog,
    Flood,
    Doze,
    Hang,
}

/// Each kind, and how many calls in a thousand are of it.
pub const MIX: [(Kind, usize); 16] = [
    (Kind::Inline, 330),
    (Kind::LargeInline, 20),
    (Kind::File, 150),
    (Kind::Glob, 40),
    (Kind::Echo, 130),
    (Kind::Pipeline, 80),
    (Kind::Temporary, 50),
    (Kind::NewFile, 30),
    (Kind::Mark, 60),
    (Kind::Failing, 30),
    (Kind::Outside, 20),
    (Kind::Spin, 10),
    (Kind::Hog, 5),
    (Kind::Flood, 15),
    (Kind::Doze, 10),
    (Kind::Hang, 20),
];

pub struct Call {
    pub number: usize,
    pub kind: Kind,
    pub tool: &'static str,
    pub arguments: Value,
    expected: Expected,
}

enum Expected {
    Output(String),
    /// An error with these words, which the audit file records under this outcome.
    Error {
        words: String,
        outcome: &'static str,
    },
    Nothing,
}

pub fn tag(number: usize) -> String {
    format!("{TAG_PREFIX}{number}.")
}

/// The numbers of the calls whose tags are in `text`.
pub fn tagged(text: &str) -> impl Iterator<Item = usize> {
    text.split(TAG_PREFIX).skip(1).filter_map(|rest| rest.split_once('.')?.0.parse().ok())
}

pub fn write_data(folder: &Folder) {
    for file in 0..DATA_FILES {
        folder.write(&format!("data/{file}.json"), json!({"value": file}).to_string());
    }
}

impl Call {
    pub fn random(number: usize, rng: &mut Rng) -> Self {
        let weighted = || MIX.iter().flat_map(|&(kind, share)| std::iter::repeat_n(kind, share));
        Self::new(number, weighted().nth(rng.usize(..weighted().count())).expect("in range"))
    }

    pub fn new(number: usize, kind: Kind) -> Self {
        let tag = tag(number);
        let tagged_number = |value: usize| Expected::Output(format!("{tag}{value}\n"));
        let error = |words: &str, outcome| Expected::Error { words: words.into(), outcome };
        let jq = |filter: &str, key: &str, input: String, expected| {
            let arguments =
                json!({"filter_expr": filter, key: input, "raw": true, "vars": {"tag": tag}});
            ("jq_filter", arguments, expected)
        };
        let tool = |name, expected| (name, json!({"tag": tag}), expected);
        let echoed = || Expected::Output(tag.clone());
        let (tool, arguments, expected) = match kind {
            Kind::Inline => jq(
                r#""\($tag)\(. * 3)""#,
                "json_input",
                number.to_string(),
                tagged_number(number * 3),
            ),
            // Too large for one message to the daemon.
            Kind::LargeInline => {
                let input = json!(vec![number; 40_000]).to_string();
                jq(r#""\($tag)\(add)""#, "json_input", input, tagged_number(number * 40_000))
            }
            Kind::File => {
                let file = number % DATA_FILES;
                jq(r#""\($tag)\(.value)""#, "files", format!("{file}.json"), tagged_number(file))
            }
            Kind::Glob => {
                let sum = tagged_number((0..DATA_FILES).sum());
                jq(r#""\($tag)\([inputs.value] | add)""#, "files", "*.json".into(), sum)
            }
            Kind::Failing => jq("error($tag)", "json_input", "1".into(), error(&tag, "failed")),
            Kind::Outside => jq(".", "files", format!("../{tag}json"), error(&tag, "refused")),
            Kind::Echo => tool("echo", echoed()),
            Kind::Pipeline => {
                tool("pipeline", Expected::Output(format!("[\"{}\"]\n", tag.to_uppercase())))
            }
            Kind::Temporary => tool("temporary", echoed()),
            Kind::NewFile => ("new_file", json!({"tag": tag, "file": tag}), echoed()),
            Kind::Mark => tool("mark", echoed()),
            Kind::Spin => tool("spin", error("the time limit of 30ms", "limit")),
            Kind::Hog => tool("hog", error("the memory limit of 128MiB", "limit")),
            Kind::Flood => tool("flood", error("the output limit of 16KiB", "limit")),
            Kind::Doze => tool("doze", error("the time limit of 50ms", "limit")),
            Kind::Hang => tool("hang", Expected::Nothing),
        };
        Self { number, kind, tool, arguments, expected }
    }

    /// If `reply` is the right answer: the outcome that the audit file must show.
    pub fn outcome_if_right(&self, reply: &Reply) -> Option<&'static str> {
        match &self.expected {
            Expected::Output(text) => {
                (!reply.is_error() && reply.block(0) == text).then_some("success")
            }
            Expected::Error { words, outcome } => {
                (reply.is_error() && reply.block(0).contains(words)).then_some(outcome)
            }
            Expected::Nothing => None,
        }
    }
}
