//! One call, and the answer that it must give.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::program::Program;

pub struct Work {
    pub tool: String,
    pub arguments: Value,
    pub expected: Expected,
}

pub enum Expected {
    Text(String),
    /// Keys may come in any order, since gojq sorts them.
    Json(Value),
    /// For output whose wording is the product's own.
    Holds(Vec<String>),
}

/// What came back, and the seconds from the first byte sent to the last byte read.
#[derive(Default)]
pub struct Answer {
    pub text: String,
    pub seconds: f64,
}

impl Work {
    pub fn new(tool: &str, arguments: Value, expected: Expected) -> Self {
        Self { tool: tool.into(), arguments, expected }
    }

    /// The parameters of `tools/call`.
    pub fn mcp_params(&self) -> String {
        json!({"name": self.tool, "arguments": self.arguments}).to_string()
    }

    /// A call of `jq_filter` as a command line of `jq`, or of a program that takes jq's flags.
    pub fn on_command_line(&self, jq: Program) -> Program {
        let flags = [("compact", "-c"), ("null_input", "-n"), ("raw_input", "-R"), ("slurp", "-s")];
        let given = flags.into_iter().filter(|(name, _)| self.arguments[name] == true);
        let files = self.arguments["files"].as_array().into_iter().flatten();
        let words: Vec<_> = given
            .map(|(_, flag)| flag)
            .chain(self.arguments["filter_expr"].as_str())
            .chain(files.filter_map(Value::as_str))
            .collect();
        jq.with(&words).reading(self.arguments["json_input"].as_str().unwrap_or_default())
    }

    /// The time of an answer, if it is right.
    pub fn check(&self, answer: Answer) -> Result<f64> {
        let text = &answer.text;
        let is_right = match &self.expected {
            Expected::Text(expected) => text == expected,
            Expected::Json(expected) => {
                serde_json::from_str::<Value>(text).is_ok_and(|value| value == *expected)
            }
            Expected::Holds(parts) => parts.iter().all(|part| text.contains(part)),
        };
        ensure!(
            is_right,
            "a wrong answer of {} bytes:\n{text:.600}\nexpected:\n{:.600}",
            text.len(),
            self.expected.shown()
        );
        Ok(answer.seconds)
    }
}

impl Expected {
    pub fn number(number: usize) -> Self {
        Self::Text(format!("{number}\n"))
    }

    fn shown(&self) -> String {
        match self {
            Self::Text(text) => text.clone(),
            Self::Json(value) => value.to_string(),
            Self::Holds(parts) => format!("text that holds {parts:?}"),
        }
    }
}

/// The output in the result of `tools/call`.
pub fn output_of(result: &Value) -> Result<String> {
    ensure!(result["isError"] != true, "the call failed: {:.600}", result["content"].to_string());
    Ok(result["content"][0]["text"].as_str().unwrap_or_default().into())
}

/// The result in a JSON-RPC response.
pub fn result_of(mut response: Value) -> Result<Value> {
    ensure!(response.get("result").is_some(), "the request failed: {response}");
    Ok(response["result"].take())
}
