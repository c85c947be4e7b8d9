//! The reader gives what jq reads, wherever its input is cut.

use proptest::prelude::*;
use proptest::sample::{Index, select};

use super::{Captured, as_jq_reads, call, documents, seeded, written};
use crate::filter::Query;
use crate::fuzz;
use crate::input::PIECE_SIZE;

/// Pretty JSON with a comment on every line, and a comma after every last member.
fn with_extras(pretty: &str) -> String {
    let mut text = String::new();
    let mut lines = pretty.lines().peekable();
    while let Some(line) = lines.next() {
        let is_last = lines.peek().is_some_and(|next| next.trim_start().starts_with([']', '}']));
        let comma = if is_last { "," } else { "" };
        text += &format!("/* \"[\n*/{line}{comma} // }}, \"\n");
    }
    text
}

/// What the host's jq would be given.
fn fed(text: &str, piece_size: usize) -> Vec<u8> {
    let (query, sources) = Query::settle(call(".", text)).unwrap();
    let out = Captured::default();
    crate::host::Feed::new(&query, sources, piece_size)
        .write_to(out.clone(), &Default::default())
        .unwrap();
    out.0.take()
}

proptest! {
    #![proptest_config(seeded(600))]

    #[test]
    fn pieces_of_any_size_give_the_documents_that_jq_reads(documents in documents(), pretty: bool, size in 1..80_usize) {
        let text = written(&documents, pretty);
        prop_assert_eq!(fuzz::read(text.as_bytes(), size).ok(), as_jq_reads(text.as_bytes()));
    }

    #[test]
    fn a_long_string_reads_the_same_wherever_it_is_cut(
        parts in proptest::collection::vec(select(&["a", "é", "🦀", r"\n", r"\\", r#"\""#, r"\u00e9", r"\ud83e\udd80", r"\udc00"][..]), 0..40),
        size in 1..30_usize,
    ) {
        let string = format!("\"{}\"", parts.concat());
        let text = format!("{string} [{string},{string}] {{{string}:{string}}}");
        prop_assert_eq!(fuzz::read(text.as_bytes(), size).ok(), as_jq_reads(text.as_bytes()));
    }

    #[test]
    fn comments_and_trailing_commas_change_nothing(documents in documents(), size in 1..200_usize) {
        let clean = written(&documents, true);
        let text = with_extras(&clean);
        let expected = as_jq_reads(clean.as_bytes());
        prop_assert_eq!(&fuzz::read(text.as_bytes(), size).ok(), &expected);
        let fed = fed(&text, size);
        prop_assert_eq!(&as_jq_reads(&fed), &expected);
        prop_assert_eq!(fed.split(|byte| *byte == b'\n').count(), text.split('\n').count());
    }
}

proptest! {
    #![proptest_config(seeded(4000))]

    #[test]
    fn damaged_text_is_refused_at_any_piece_size_or_at_none(
        documents in documents(),
        edits in proptest::collection::vec((any::<Index>(), 0..3_usize, select(&b",:[]{}\"/1 \n\xff\0"[..])), 1..3),
        size in 1..60_usize,
    ) {
        let mut text = written(&documents, false).into_bytes();
        for (place, removed, byte) in edits {
            let start = place.index(text.len());
            text.splice(start..text.len().min(start + removed), [byte]);
        }
        let whole = fuzz::read(&text, PIECE_SIZE).ok();
        prop_assert_eq!(&fuzz::read(&text, size).ok(), &whole);
        if let Some(expected) = as_jq_reads(&text).filter(|_| str::from_utf8(&text).is_ok() && !text.contains(&0)) {
            prop_assert_eq!(whole, Some(expected));
        }
    }
}

#[test]
fn a_line_comment_ends_at_any_line_ending() {
    for (ending, size) in
        ["\n", "\r\n", "\r"].into_iter().flat_map(|ending| [(ending, 1), (ending, PIECE_SIZE)])
    {
        let text = format!("// head{ending}{{\"a\":[1,// a\u{2028}3,{ending}2]}}// foot");
        assert_eq!(fuzz::read(text.as_bytes(), size), Ok(vec![r#"{"a":[1,2]}"#.into()]));
    }
}

#[test]
fn nesting_past_the_limit_is_an_error() {
    let error = fuzz::read("[".repeat(50_000).as_bytes(), 64).unwrap_err();
    assert!(error.contains("Exceeds depth limit"), "{error}");
}

#[test]
fn a_comment_must_be_text_wherever_a_cut_falls() {
    let long = "é€😀*".repeat(20_000);
    for piece_size in [1, 7, 1 << 20] {
        let read = |comment: &[u8]| {
            let places =
                [[&b"[[1]"[..], comment, b"]"], [b"[[1", comment, b"]]"], [comment, b"[[1]]", b""]];
            places.map(|parts| crate::fuzz::read(&parts.concat(), piece_size).ok())
        };
        for bad in [&b"//\xff\n"[..], b"/*\xff*/", b"//\0\n", b"/*\0*/"] {
            assert_eq!(read(bad), [None, None, None], "{bad:?} in pieces of {piece_size}");
        }
        for found in read(format!("/*{long}*/").as_bytes()) {
            assert_eq!(found, Some(vec!["[[1]]".to_string()]));
        }
    }
}

#[test]
fn a_byte_order_mark_may_stand_only_between_documents() {
    for piece_size in [1, 1 << 20] {
        let read = |text: &str| crate::fuzz::read(text.as_bytes(), piece_size).ok();
        assert_eq!(read("[[1]]\u{feff}[2]"), Some(vec!["[[1]]".to_string(), "[2]".to_string()]));
        assert_eq!(read("[[1]\u{feff}]"), None);
        assert_eq!(read("[\"text\"\u{feff},2]"), None);
    }
}

#[test]
fn any_value_that_jq_reads_may_stand_before_a_comment_or_a_trailing_comma() {
    for value in [r#""\udc00""#, r#""\udc00\"/*""#, "-inf", "+nan", "1.e5", "-.5", "00", "NaN1"] {
        let expected = as_jq_reads(format!("[{value},[{value}]]").as_bytes());
        for size in [1, PIECE_SIZE] {
            let text = format!("[{value}/*,*/,[{value},],// end\n]");
            assert_eq!(fuzz::read(text.as_bytes(), size).ok(), expected, "{value}");
        }
    }
    let in_a_key = fuzz::read(b"{\"\\ude00\": 1 // end\n}", PIECE_SIZE);
    assert_eq!(in_a_key, Ok(vec!["{\"\u{fffd}\":1}".into()]));
}

#[test]
fn a_long_string_is_one_value_whether_or_not_it_is_cut() {
    let long = format!("\"{}\"", "é".repeat(PIECE_SIZE));
    // A line that has been read to its end is parsed whole.
    let text = format!("{long}\n").repeat(6) + &long;
    let shape = fuzz::shape(text.as_bytes(), None, true, PIECE_SIZE).unwrap();
    assert!(shape.contains("… 1 distinct longest 16384"), "{shape}");
}
