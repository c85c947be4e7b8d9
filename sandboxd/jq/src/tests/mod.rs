//! Seeded property tests, and the documents that they share.

mod engine;
mod reader;
mod shape;

use std::cell::RefCell;
use std::io::{self, Write};
use std::rc::Rc;

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};
use qj::jq::value::ParseFlags;
use qj::jq::value::parse::parse_all;
use sandboxd_launcher::builtin::{Input, Jq};
use serde_json::{Value, json};

use crate::plain_call;

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}

/// Few keys, so that filters find them; strings full of the bytes that the scanner looks for.
fn value() -> impl Strategy<Value = Value> {
    let text = proptest::collection::vec(
        select(&["a", "\"", "\\", "],", "},{", "//", "/*", "é", "🦀", "\u{1}", "\n"][..]),
        0..4,
    );
    let leaf = prop_oneof![
        select(vec![json!(null), json!(true), json!(false), json!(1.5)]),
        (0..3).prop_map(Value::from),
        text.prop_map(|parts| parts.concat().into()),
    ];
    leaf.prop_recursive(4, 60, 5, |inner| {
        let member = (select(&["a", "b", "c", "},"][..]).prop_map(String::from), inner.clone());
        prop_oneof![
            proptest::collection::vec(inner, 0..6).prop_map(Value::Array),
            proptest::collection::vec(member, 0..5).prop_map(Value::from_iter),
        ]
    })
}

fn documents() -> impl Strategy<Value = Vec<Value>> {
    proptest::collection::vec(value(), 1..4)
}

fn written(documents: &[Value], pretty: bool) -> String {
    documents
        .iter()
        .map(|value| if pretty { format!("{value:#}\n") } else { format!("{value}\n") })
        .collect()
}

fn as_jq_reads(text: &[u8]) -> Option<Vec<String>> {
    let values =
        parse_all(text, ParseFlags::default()).into_iter().map(|value| Some(value.ok()?.to_json()));
    values.collect::<Option<Vec<_>>>().filter(|values| !values.is_empty())
}

#[derive(Clone, Default)]
struct Captured(Rc<RefCell<Vec<u8>>>);

impl Write for Captured {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.borrow_mut().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn call(filter: &str, text: &str) -> Jq {
    plain_call(filter, Input::Text { name: "input".into(), bytes: text.into() })
}
