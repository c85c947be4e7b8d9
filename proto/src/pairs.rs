//! A call's arguments as a command line gives them: `NAME=VALUE`.

use serde_json::map::Entry;
use serde_json::{Map, Value};

pub fn parse(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write an argument as NAME=VALUE")?;
    Ok((name.into(), value.into()))
}

/// Values stay strings, which the daemon converts. A repeated name makes an array.
pub fn into_arguments(pairs: Vec<(String, String)>) -> Map<String, Value> {
    let mut arguments = Map::new();
    for (name, value) in pairs {
        match arguments.entry(name) {
            Entry::Vacant(entry) => drop(entry.insert(value.into())),
            Entry::Occupied(entry) => match entry.into_mut() {
                Value::Array(values) => values.push(value.into()),
                first => *first = Value::Array(vec![first.take(), value.into()]),
            },
        }
    }
    arguments
}
