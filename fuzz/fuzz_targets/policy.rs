//! Any policy text is loaded or refused with a message, and what is loaded can be called.

#![no_main]

use libfuzzer_sys::fuzz_target;
use serde_json::{Map, Value, json};
use toolcell_fuzz::fake::{FirstRoot, HOST, owner, sources};
use toolcell_policy::{Action, Policy};

/// Stands for whatever a caller sends.
const VALUE: &str = "\u{f8ff}caller";

fuzz_target!(|text: &str| {
    let body = text.strip_prefix("version = 1").unwrap_or(text);
    let policy = match Policy::load(&sources(body), &HOST) {
        Ok(policy) => policy,
        Err(mistakes) => return assert!(mistakes.to_string().contains("error")),
    };
    for tool in policy.tools(&owner()) {
        let schema: Value = serde_json::from_str(&tool.input_schema).expect("a schema in JSON");
        for arguments in [json!({}), filled(&schema)] {
            let checked = tool.check(arguments.to_string().as_bytes());
            let plan =
                checked.and_then(|checked| policy.plan(&owner(), tool, checked, &mut FirstRoot));
            for step in plan.iter().flat_map(|plan| plan.steps()) {
                match &step.action {
                    Action::Command(command) => {
                        assert!(command.program.is_absolute());
                        assert!(!command.argv[0].contains(VALUE), "a value names the program");
                        assert!(!command.argv.iter().any(|word| word.contains('\0')));
                    }
                    Action::Jq(jq) => {
                        assert!(
                            jq.filter == VALUE || !jq.filter.contains(VALUE),
                            "a value is part of a filter"
                        );
                    }
                    Action::Shape(_) | Action::Text(_) | Action::List(_) => {}
                }
            }
        }
    }
    for prompt in policy.prompts() {
        let arguments: Value = prompt.arguments().map(|argument| (argument.name, VALUE)).collect();
        assert!(policy.render_prompt(&prompt.name, arguments.to_string().as_bytes()).is_some());
    }
});

/// A value for every parameter.
fn filled(schema: &Value) -> Value {
    let example = |property: &Value| match property["type"].as_str() {
        _ if property["enum"].is_array() => property["enum"][0].clone(),
        Some("integer" | "number") => json!(1),
        Some("boolean") => json!(true),
        Some("object") => json!({"key": 1}),
        _ => json!(VALUE),
    };
    let properties = schema["properties"].as_object().into_iter().flat_map(Map::iter);
    properties.map(|(name, property)| (name, example(property))).collect()
}
