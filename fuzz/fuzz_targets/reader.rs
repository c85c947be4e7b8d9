//! Reading in pieces gives what reading whole does, and plain JSON reads as serde_json reads it.

#![no_main]

use libfuzzer_sys::fuzz_target;
use sandboxd_jq::fuzz::read;
use serde_json::Value;

const WHOLE: usize = 1 << 20;

fuzz_target!(|bytes: &[u8]| {
    let whole = read(bytes, WHOLE);
    let in_pieces = read(bytes, 1 + bytes.len() % 32);
    assert!(
        whole.as_ref().ok() == in_pieces.as_ref().ok(),
        "whole: {whole:?}\nin pieces: {in_pieces:?}"
    );

    if let Ok(expected) = serde_json::from_slice::<Value>(bytes) {
        let [document] = &whole.expect("plain JSON is read")[..] else {
            panic!("not one document")
        };
        let found = serde_json::from_str(document).expect("JSON is printed");
        assert!(same(&found, &expected), "{found} is not {expected}");
    }
});

/// `1.0` and `1` are one number.
fn same(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(a), Value::Number(b)) => a.as_f64() == b.as_f64(),
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same(a, b))
        }
        (Value::Object(a), Value::Object(b)) => {
            a.keys().eq(b.keys()) && a.values().zip(b.values()).all(|(a, b)| same(a, b))
        }
        _ => a == b,
    }
}
