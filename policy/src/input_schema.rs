//! A tool's parameters as the plain JSON Schema that every MCP client accepts: each property has
//! one type, each array has `items`, and there is no `$ref`, `$schema`, `format` or `oneOf`.

use serde_json::{Map, Value, json};

use crate::param::{Param, Type};
use crate::refusal::listed;

pub(crate) fn input_schema(params: &[Param], one_of: &[usize]) -> String {
    let one_of_note =
        format!("Give exactly one of {}.", listed(one_of.iter().map(|i| &params[*i].name)));
    let properties = params.iter().enumerate().map(|(index, param)| {
        (&param.name, property(param, one_of.contains(&index).then_some(&one_of_note)))
    });
    let mut schema = json!({"type": "object", "properties": properties.collect::<Value>()});
    let required: Vec<_> = params.iter().filter(|it| it.required).map(|it| &it.name).collect();
    if !required.is_empty() {
        schema["required"] = json!(required);
    }
    schema["additionalProperties"] = false.into();
    schema.to_string()
}

fn property(param: &Param, one_of_note: Option<&String>) -> Value {
    let typed = |text: &String| -> Value {
        serde_json::from_str(&param.element.to_json(text)).unwrap_or_default()
    };
    let all_typed = |texts: &[String]| texts.iter().map(typed).collect::<Value>();
    let pattern = param.pattern.as_ref().map(|pattern| pattern.text.as_str());
    let element = [
        (
            "type",
            Some(if param.path_kind().is_some() { "string" } else { param.element.name() }.into()),
        ),
        ("enum", (!param.choices.is_empty()).then(|| all_typed(&param.choices))),
        ("minimum", param.min.clone().map(Value::from)),
        ("maximum", param.max.clone().map(Value::from)),
        ("minLength", param.min_length.map(Value::from)),
        ("maxLength", param.max_length.map(Value::from)),
        ("pattern", pattern.filter(|it| is_portable(it)).map(|it| format!("^(?:{it})$").into())),
    ];
    let element: Map<_, _> =
        element.into_iter().filter_map(|(key, value)| Some((key.into(), value?))).collect();
    let mut property =
        if param.is_list() { json!({"type": "array", "items": element}) } else { element.into() };

    let own_words =
        if param.description.is_empty() { path_words(param) } else { &param.description };
    let pattern_note =
        pattern.filter(|it| !is_portable(it)).map(|it| format!("Must match `{it}`."));
    let notes = pattern_note.iter().chain(one_of_note);
    let description = notes.fold(own_words.to_owned(), |text, note| format!("{text} {note}"));
    if !description.is_empty() {
        property["description"] = description.trim_start().into();
    }
    if let Some(first) = param.default.first().filter(|_| !param.secret) {
        property["default"] =
            if param.is_list() { all_typed(&param.default) } else { typed(first) };
    }
    property
}

/// JSON Schema has no type for a path, so only words can say it.
fn path_words(param: &Param) -> &'static str {
    match param.kind {
        Type::File => "Path of a file.",
        Type::Files => "Paths or globs of files.",
        Type::Dir => "Path of a folder.",
        Type::NewFile => "Path of a file to create. It must not exist yet.",
        _ => "",
    }
}

/// Clients compile `pattern` as JavaScript, and fail on syntax that only Rust has. This admits just
/// what means the same in both.
fn is_portable(pattern: &str) -> bool {
    let escapes = pattern.replace(r"\\", "");
    let mut escaped = escapes.split('\\').skip(1);
    let special = ["(?", "[[", "[:", "[]", "[^]", "&&", "--", "~~"];
    escaped.all(|rest| rest.starts_with(|c| r"dDwWsStnr.*+?()[]{}|^$/".contains(c)))
        && !special.iter().any(|syntax| pattern.replace("(?:", "").contains(syntax))
}
