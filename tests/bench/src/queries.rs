//! The calls that both tables time. Their answers come from the generator, not from any jq.

use serde_json::{Value, json};

use crate::data::Data;
use crate::work::{Expected, Work};

const PAID_OVER_100: &str = r#"select(.status == "paid" and .total > 100)"#;

/// `grep | wc -l`, for a policy with one root.
pub const PIPELINE_TOOL: &str = r#"
[tools.count_lines]
description = "How many lines of a file hold a text."
params.text = { type = "string", required = true }
params.file = { type = "file", required = true }
pipeline = [
  { command = ["grep", "-F", "{{text}}", "{{file}}"], ok_exit = [0, 1] },
  { command = ["wc", "-l"] },
]
"#;

pub fn jq_filter(filter: &str, mut arguments: Value, expected: Expected) -> Work {
    arguments["filter_expr"] = filter.into();
    arguments["compact"] = true.into();
    Work::new("jq_filter", arguments, expected)
}

pub fn small() -> Work {
    let input = r#"{"name":"Ada","langs":["ada","python"],"active":true}"#;
    jq_filter(".langs", json!({"json_input": input}), Expected::Json(json!(["ada", "python"])))
}

pub fn count_inline(data: &Data, bytes: usize) -> Work {
    count(json!({"json_input": data.orders(bytes).document()}), data, bytes)
}

pub fn count_in_document(data: &Data, bytes: usize) -> Work {
    count(json!({"files": [data.document(bytes)]}), data, bytes)
}

fn count(input: Value, data: &Data, bytes: usize) -> Work {
    let filter = format!("[.orders[] | {PAID_OVER_100}] | length");
    jq_filter(&filter, input, Expected::number(data.orders(bytes).paid_over_100))
}

pub fn count_in_lines(data: &Data, bytes: usize) -> Work {
    jq_filter(
        &format!("[inputs | {PAID_OVER_100}] | length"),
        json!({"files": [data.lines(bytes)], "null_input": true}),
        Expected::number(data.orders(bytes).paid_over_100),
    )
}

pub fn group_by(data: &Data, bytes: usize) -> Work {
    let orders = data.orders(bytes);
    let groups = orders.count_by_country.iter();
    jq_filter(
        ".orders | group_by(.customer.address.country) \
         | map({country: .[0].customer.address.country, orders: length})",
        json!({"files": [data.document(bytes)]}),
        Expected::Json(
            groups.map(|(code, count)| json!({"country": code, "orders": count})).collect(),
        ),
    )
}

pub fn reduce_inputs(data: &Data, bytes: usize) -> Work {
    jq_filter(
        "reduce inputs as $order ({}; .[$order.status] += $order.units)",
        json!({"files": [data.lines(bytes)], "null_input": true}),
        Expected::Json(json!(data.orders(bytes).units_by_status)),
    )
}

pub fn shape_of(file: String) -> Work {
    let parts = [".customer.address", ".items[]", "geo", "sku", "refunded"];
    Work::new("jq_shape", json!({"files": [file]}), Expected::Holds(parts.map(String::from).into()))
}

pub fn count_lines(data: &Data, bytes: usize) -> Work {
    let arguments = json!({"text": "refunded", "file": data.lines(bytes)});
    Work::new("count_lines", arguments, Expected::number(data.orders(bytes).refunded))
}
