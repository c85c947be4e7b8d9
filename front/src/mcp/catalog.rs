//! The daemon's catalog in MCP's terms.

use rmcp::ErrorData;
use rmcp::model::{JsonObject, Prompt, PromptArgument, Resource, Tool, ToolAnnotations};
use toolcell_proto::{self as proto, Catalog, JQ_VERSION_URI};

use super::pages;

/// The short way to an answer: each step is taught if a tool of that name is served.
const STEPS: [(&str, &str); 3] = [
    ("list_data_files", "finds the files; skip it if you know the path."),
    ("jq_shape", "shows the keys, types and typical values, as paths to paste into a filter."),
    (
        "jq_filter",
        "computes the answer. Count, group and select in the filter, so that only the answer \
         comes back.",
    ),
];

pub fn instructions(catalog: &Catalog) -> Option<String> {
    let mut parts = vec![catalog.instructions.trim().to_owned()];

    let step = |(name, lesson): &(&str, &str)| {
        // A policy may put a prefix before every name.
        let serves = |tool: &&proto::Tool| {
            tool.name.strip_suffix(name).is_some_and(|rest| rest.is_empty() || rest.ends_with('_'))
        };
        catalog.tools.iter().find(serves).map(|tool| format!("`{}` {lesson}", tool.name))
    };
    let steps: Vec<_> = STEPS.iter().filter_map(step).collect();
    if steps.len() > 1 {
        let numbered = (1..).zip(steps).map(|(number, step)| format!("\n{number}. {step}"));
        let steps: String = numbered.collect();
        parts.push(format!("To answer a question about JSON data without reading it all:{steps}"));
    }

    if !catalog.roots.is_empty() {
        let describe = |root: &proto::Root| {
            let access = if root.writable { " (writable)" } else { "" };
            format!("\n- {}: {}{access}", root.name, root.path)
        };
        let roots: String = catalog.roots.iter().map(describe).collect();
        parts.push(format!(
            "Tools can reach files in these roots only. Give a path as absolute, or relative to \
             the tool's first root.{roots}"
        ));
    }
    parts.retain(|part| !part.is_empty());
    (!parts.is_empty()).then(|| parts.join("\n\n"))
}

pub fn tools(catalog: &Catalog) -> Result<Vec<Tool>, ErrorData> {
    let mut tools = catalog.tools.iter().map(tool).collect::<Result<Vec<_>, _>>()?;
    if catalog.tools.iter().filter_map(|tool| tool.delivery.as_ref()).any(pages::applies_to) {
        tools.push(pages::tool());
    }
    Ok(tools)
}

fn tool(tool: &proto::Tool) -> Result<Tool, ErrorData> {
    let schema: JsonObject = serde_json::from_str(&tool.input_schema).map_err(|error| {
        ErrorData::internal_error(format!("the schema of {}: {error}", tool.name), None)
    })?;
    let hints = tool.annotations.clone().unwrap_or_default();
    let mut annotations = ToolAnnotations::new()
        .read_only(hints.read_only)
        .destructive(hints.destructive)
        .idempotent(hints.idempotent)
        .open_world(hints.open_world);
    annotations.title = hints.title;
    Ok(Tool::new(tool.name.clone(), tool.description.clone(), schema).with_annotations(annotations))
}

pub fn prompt(prompt: &proto::Prompt) -> Prompt {
    let argument = |argument: &proto::PromptArgument| {
        let mut converted = PromptArgument::new(&argument.name).with_required(argument.required);
        converted.description = Some(argument.description.clone()).filter(|text| !text.is_empty());
        converted
    };
    let arguments = prompt.arguments.iter().map(argument).collect();
    Prompt::new(&prompt.name, Some(&prompt.description), Some(arguments))
}

pub fn jq_version() -> Resource {
    Resource::new(JQ_VERSION_URI, "jq version")
        .with_description("The version of the jq language, then the engine that runs it.")
        .with_mime_type("text/plain")
}

pub fn file(file: proto::File) -> Resource {
    let mut resource = Resource::new(file.uri, file.name).with_size(file.size);
    resource.mime_type = Some(file.mime_type).filter(|mime_type| !mime_type.is_empty());
    resource
}
