//! The host's jq reads one stream and counts its lines. This turns its counts into files and lines.

use std::ffi::OsString;

use serde_json::json;

/// Keeps each argument far below the kernel's limit of 128 KiB.
const NAME_BYTES_PER_ARGUMENT: usize = 16 << 10;

/// Each source's name, and the number of newlines in the stream before it.
#[derive(Clone, Default, PartialEq)]
pub struct Places(pub Vec<(u64, String)>);

impl Places {
    /// Rewrites the place in one of jq's error messages.
    pub fn translate(&self, message: &str) -> Option<String> {
        let (before, rest) = message.split_once("(at <stdin>:")?;
        let (count, after) = rest.split_once(')')?;
        let count: u64 = count.parse().ok()?;
        let (start, name) =
            self.0[..self.0.partition_point(|(start, _)| *start <= count)].last()?;
        Some(format!("{before}(at {name}:{}){after}", (count - start).max(1)))
    }

    /// Definitions of `input_filename` and `input_line_number` that look jq's count up in tables,
    /// and the arguments that pass those tables, which can be kept out of `$ARGS`.
    pub fn definitions(&self, hide_tables: bool) -> (String, Vec<OsString>) {
        let mut tables = vec![(Vec::new(), Vec::new())];
        let mut bytes = 0;
        for (start, name) in &self.0 {
            if bytes > NAME_BYTES_PER_ARGUMENT {
                tables.push(Default::default());
                bytes = 0;
            }
            bytes += name.len() + 8;
            let (starts, names) = tables.last_mut().expect("there is always one");
            starts.push(start);
            names.push(name);
        }
        let variables: Vec<_> =
            (0..tables.len()).rev().map(|index| format!("$__files{index}")).collect();
        let mut definitions = format!(
            "def __place: input_line_number as $n | [({}) | select(.[0][0] <= $n)][0] \
             | (.[0] | bsearch($n + 0.5)) as $i | [.[1][-2 - $i], $n - .[0][-2 - $i]]; \
             def input_filename: __place[0]; def input_line_number: __place[1]; ",
            variables.join(", ")
        );
        if hide_tables {
            let paths = variables.join(", ").replace('$', ".named.");
            definitions += &format!("($ARGS | del({paths})) as $ARGS | ");
        }
        let arguments = tables.iter().enumerate().flat_map(|(index, table)| {
            ["--argjson".into(), format!("__files{index}").into(), json!(table).to_string().into()]
        });
        (definitions, arguments.collect())
    }
}
