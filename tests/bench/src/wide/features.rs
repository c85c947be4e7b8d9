//! What the wide table times.

use anyhow::Result;
use serde_json::json;
use toolcell_harness::outside;

use super::clients::Interface::{self, Call, Grpc, Http, Jq, Stdio};
use crate::data::{Data, KB, MB};
use crate::program::Program;
use crate::queries::{self, jq_filter};
use crate::work::{Expected, Work};

const ALL: &[Interface] = &[Stdio, Http, Grpc, Call, Jq];
const TOOLS: &[Interface] = &[Stdio, Http, Grpc, Call];
const SERVERS: &[Interface] = &[Stdio, Http, Grpc];
const MCP: &[Interface] = &[Stdio, Http];

const JQ_BUNDLE: &str = "[bundles.jq]";

const STDIN_TOOL: &str = r#"
[tools.count_bytes]
description = "The size of a text."
params.text = { type = "string", required = true }
command = ["wc", "-c"]
stdin = "{{text}}"
"#;

const INTO_JQ_TOOL: &str = r#"
[tools.refunds]
description = "How many orders were refunded."
params.file = { type = "file", required = true }
pipeline = [
  { command = ["cat", "{{file}}"] },
  { jq = { filter = '[inputs | select(.status == "refunded")] | length' } },
]
"#;

const JSON_RESULT_TOOL: &str = r#"
[tools.show]
description = "A JSON file."
params.file = { type = "file", required = true }
command = ["cat", "{{file}}"]
result = "json"
limits.reply = "16MiB"
"#;

pub struct Feature {
    pub name: &'static str,
    pub interfaces: &'static [Interface],
    pub scale: Scale,
    pub load: fn(&Data, usize) -> Result<Load>,
}

/// Each holds the largest size.
#[derive(Clone, Copy)]
pub enum Scale {
    Bytes(usize),
    Count(usize),
}

pub struct Load {
    pub task: Task,
    /// The policy, but for its version and its root.
    tools: String,
    /// Unless it is the folder of all the data.
    root: Option<String>,
}

pub enum Task {
    Call(Work),
    /// That many clients at once, each with its own connection.
    Crowd(Work, usize),
    /// Each must find this many of the generated tools or files.
    ListTools(usize),
    ListResources(usize),
}

pub fn all() -> Vec<Feature> {
    let feature = |name, interfaces, scale, load| Feature { name, interfaces, scale, load };
    let (large, output, inline) =
        (Scale::Bytes(50 * MB), Scale::Bytes(10 * MB), Scale::Bytes(10 * MB));
    let (files, tools) = (Scale::Count(10_000), Scale::Count(1000));
    vec![
        feature("Inline input", ALL, inline, |data, size| call(queries::count_inline(data, size))),
        feature("`jq_keys`", TOOLS, inline, keys),
        feature("Count, one document", ALL, large, |data, size| {
            call(queries::count_in_document(data, size))
        }),
        feature("Count, JSON Lines", ALL, large, |data, size| {
            call(queries::count_in_lines(data, size))
        }),
        feature("Count, gzip", ALL, large, gzip),
        feature("Count, host's jq", TOOLS, large, host_jq),
        feature("Select from each line", ALL, large, each_line),
        feature("`group_by`", ALL, large, |data, size| call(queries::group_by(data, size))),
        feature("`reduce inputs`", ALL, large, |data, size| {
            call(queries::reduce_inputs(data, size))
        }),
        feature("Slurp and sort", ALL, large, slurp),
        feature("Raw input", ALL, large, raw_input),
        feature("`jq_shape`, one document", TOOLS, large, |data, size| {
            call(queries::shape_of(data.document(size)))
        }),
        feature("`jq_shape`, JSON Lines", TOOLS, large, |data, size| {
            call(queries::shape_of(data.lines(size)))
        }),
        feature("`jq_shape`, distinct keys", TOOLS, large, shape_of_map),
        feature("Glob", ALL, files, glob),
        feature("Glob, grep", TOOLS, files, grep),
        feature("Count with grep", TOOLS, large, grep_count),
        feature("Listing", TOOLS, files, listing),
        feature("Listing of resources", SERVERS, files, |data, count| {
            resources(data.tree(count).replace("/**/*.json", ""), count)
        }),
        feature("Listing of resources, one folder", SERVERS, files, |data, count| {
            (0..count)
                .for_each(|id| _ = data.file(&format!("flat-{count}/{id}.json"), String::new));
            resources(format!("{}/flat-{count}", data.root()), count)
        }),
        feature("Output in one reply", ALL, output, |data, size| {
            call_with(everything(data, size), "[bundles.jq]\nlimits.reply = '16MiB'")
        }),
        feature("Output in pages", MCP, output, |data, size| call(everything(data, size))),
        feature("Output checked as JSON", TOOLS, output, json_result),
        feature("Command with stdin", TOOLS, inline, stdin),
        feature("Pipeline, grep into wc", TOOLS, large, |data, size| {
            call_with(queries::count_lines(data, size), queries::PIPELINE_TOOL)
        }),
        feature("Pipeline, cat into jq", TOOLS, large, into_jq),
        feature("Many tools, call one", TOOLS, tools, |_, count| {
            let last = format!("generated_{}", count - 1);
            let work = Work::new(&last, json!({"number": 1}), Expected::number(count));
            call_with(work, &many_tools(count))
        }),
        feature("Many tools, list them", TOOLS, tools, |_, count| {
            Ok(Load::new(Task::ListTools(count), &many_tools(count)))
        }),
        feature("Clients at once, 20 calls each", SERVERS, Scale::Count(64), |_, clients| {
            Ok(Load::new(Task::Crowd(queries::small(), clients), JQ_BUNDLE))
        }),
    ]
}

impl Scale {
    /// Small, 1× and 10×.
    pub fn sizes(self, quick: bool) -> [usize; 3] {
        match self {
            Self::Bytes(most) if quick => [5 * KB, most / 100, most / 10],
            Self::Bytes(most) => [5 * KB, most / 10, most],
            Self::Count(most) => [(most / 100).clamp(1, 10), most / 10, most],
        }
    }

    pub fn shown(self, size: usize) -> String {
        match self {
            Self::Bytes(_) if size >= MB => format!("{} MB", size / MB),
            Self::Bytes(_) => format!("{} KB", size / KB),
            Self::Count(_) => size.to_string(),
        }
    }
}

impl Load {
    fn new(task: Task, tools: &str) -> Self {
        Self { task, tools: tools.into(), root: None }
    }

    pub fn policy(&self, data: &Data) -> String {
        let root = json!(self.root.clone().unwrap_or_else(|| data.root()));
        format!("roots.data.path = {root}\n{}", self.tools)
    }
}

fn call(work: Work) -> Result<Load> {
    call_with(work, JQ_BUNDLE)
}

fn call_with(work: Work, tools: &str) -> Result<Load> {
    Ok(Load::new(Task::Call(work), tools))
}

fn keys(data: &Data, size: usize) -> Result<Load> {
    let arguments = json!({"json_input": data.orders(size).document()});
    call(Work::new("jq_keys", arguments, Expected::Json(json!(["orders", "shop"]))))
}

fn gzip(data: &Data, size: usize) -> Result<Load> {
    let (mut work, plain) = (queries::count_in_lines(data, size), data.lines(size));
    let packed = format!("{plain}.gz");
    if !std::fs::exists(&packed)? {
        Program::new("gzip", &["--keep", "--fast", &plain]).run()?;
    }
    work.arguments["files"] = json!([packed]);
    call(work)
}

fn host_jq(data: &Data, size: usize) -> Result<Load> {
    let policy = format!("{JQ_BUNDLE}\n[jq]\nprogram = {}", json!(outside("TOOLCELL_TEST_JQ")));
    call_with(queries::count_in_lines(data, size), &policy)
}

fn each_line(data: &Data, size: usize) -> Result<Load> {
    let ids = (0..data.orders(size).lines.len()).step_by(1000).map(|id| format!("{id}\n"));
    let input = json!({"files": [data.lines(size)]});
    call(jq_filter("select(.id % 1000 == 0) | .id", input, Expected::Text(ids.collect())))
}

fn slurp(data: &Data, size: usize) -> Result<Load> {
    let input = json!({"files": [data.lines(size)], "slurp": true});
    call(jq_filter(
        "sort_by(-.id) | .[0].id + 1",
        input,
        Expected::number(data.orders(size).lines.len()),
    ))
}

fn raw_input(data: &Data, size: usize) -> Result<Load> {
    let input = json!({"files": [data.lines(size)], "raw_input": true, "null_input": true});
    let filter = r#"reduce (inputs | select(contains("refunded"))) as $line (0; . + 1)"#;
    call(jq_filter(filter, input, Expected::number(data.orders(size).refunded)))
}

fn shape_of_map(data: &Data, size: usize) -> Result<Load> {
    call(queries::shape_of(data.file(&format!("by-id-{size}.json"), || {
        let orders = data.orders(size);
        let members =
            orders.lines.iter().enumerate().map(|(id, line)| format!("\"order-{id}\":{line}"));
        format!("{{{}}}", members.collect::<Vec<_>>().join(","))
    })))
}

fn glob(data: &Data, count: usize) -> Result<Load> {
    let input = json!({"files": [data.tree(count)], "null_input": true});
    call(jq_filter("[inputs.id] | add", input, Expected::number((0..count).sum())))
}

fn grep(data: &Data, count: usize) -> Result<Load> {
    let (glob, last) = (data.tree(count), count - 1);
    let arguments =
        json!({"pattern": format!("\"id\":{last},"), "files": [glob], "names_only": true});
    let path = glob.replace("**/*", &format!("{:03}/{last:05}", last / 100));
    call_with(Work::new("grep", arguments, Expected::Text(path + "\n")), "[bundles.text]")
}

fn grep_count(data: &Data, size: usize) -> Result<Load> {
    let (file, count) = (data.lines(size), data.orders(size).refunded);
    let arguments = json!({"pattern": r#""status":\s*"refunded""#, "files": [file], "count": true});
    let expected = Expected::Text(format!("{file}:{count}\n"));
    call_with(Work::new("grep", arguments, expected), "[bundles.text]")
}

fn listing(data: &Data, count: usize) -> Result<Load> {
    let parts = vec![format!("\"total\":{count}"), "000/00009.json".into()];
    call(Work::new("list_data_files", json!({"pattern": data.tree(count)}), Expected::Holds(parts)))
}

fn resources(folder: String, count: usize) -> Result<Load> {
    Ok(Load { root: Some(folder), ..Load::new(Task::ListResources(count), JQ_BUNDLE) })
}

fn everything(data: &Data, size: usize) -> Work {
    let input = json!({"files": [data.document(size)]});
    jq_filter(".orders[]", input, Expected::Text(data.orders(size).json_lines()))
}

fn json_result(data: &Data, size: usize) -> Result<Load> {
    let expected = Expected::Text(data.orders(size).document());
    call_with(Work::new("show", json!({"file": data.document(size)}), expected), JSON_RESULT_TOOL)
}

fn stdin(data: &Data, size: usize) -> Result<Load> {
    let text = data.orders(size).json_lines();
    let expected = Expected::number(text.len());
    call_with(Work::new("count_bytes", json!({"text": text}), expected), STDIN_TOOL)
}

fn into_jq(data: &Data, size: usize) -> Result<Load> {
    let expected = Expected::number(data.orders(size).refunded);
    call_with(Work::new("refunds", json!({"file": data.lines(size)}), expected), INTO_JQ_TOOL)
}

/// Tool N adds N to a number.
fn many_tools(count: usize) -> String {
    let tool = |index| {
        format!(
            "[tools.generated_{index}]\ndescription = 'Adds {index} to a number.'\n\
             params.number = {{ type = 'integer', min = 0, required = true }}\n\
             command = ['expr', '{{{{number}}}}', '+', '{index}']\n"
        )
    };
    (0..count).map(tool).collect()
}
