//! `toolcell tools`.

use std::io::{self, BufWriter, Write};

use serde_json::Value;

use crate::Error;
use crate::daemon::Daemon;

pub async fn run(daemon: &Daemon) -> Result<(), Error> {
    let catalog = daemon.describe().await?;
    let mut out = BufWriter::new(io::stdout());
    for tool in catalog.tools {
        let schema = serde_json::from_str(&tool.input_schema)?;
        writeln!(out, "{}({})", tool.name, parameters(&schema).join(", "))?;
        for line in tool.description.lines() {
            writeln!(out, "    {line}")?;
        }
    }
    Ok(out.flush()?)
}

/// Each as `name: type`, with `?` after the name of an optional one.
fn parameters(schema: &Value) -> Vec<String> {
    let required = schema["required"].as_array().map_or(&[][..], Vec::as_slice);
    let describe = |(name, property): (&String, &Value)| {
        let mark = if required.iter().any(|other| other == name) { "" } else { "?" };
        format!("{name}{mark}: {}", property["type"].as_str().unwrap_or("any"))
    };
    schema["properties"].as_object().into_iter().flatten().map(describe).collect()
}
