//! Whatever can be read has a short shape, the same in pieces as whole.
//!
//! The input is documents, and may end in a NUL and a path for `at`.

#![no_main]

use libfuzzer_sys::fuzz_target;
use sandboxd_jq::fuzz::{read, shape};

const WHOLE: usize = 1 << 20;
const MAX_SHAPE_BYTES: usize = 4500;

fuzz_target!(|bytes: &[u8]| {
    let mut parts = bytes.splitn(2, |byte| *byte == 0);
    let documents = parts.next().unwrap_or_default();
    let at = parts.next().and_then(|path| str::from_utf8(path).ok());
    let values = bytes.len().is_multiple_of(2);

    let whole = shape(documents, at, values, WHOLE);
    let in_pieces = shape(documents, at, values, 1 + bytes.len() % 31);
    assert!(
        whole.as_ref().ok() == in_pieces.as_ref().ok(),
        "whole: {whole:?}\nin pieces: {in_pieces:?}"
    );
    if at.is_none() {
        assert_eq!(whole.is_ok(), read(documents, WHOLE).is_ok(), "{whole:?}");
    }
    if let Ok(text) = whole {
        assert!(text.len() <= MAX_SHAPE_BYTES + at.map_or(0, str::len), "{} bytes", text.len());
        assert!(!text.contains(|c: char| c < ' ' && c != '\n'), "{text:?}");
    }
});
