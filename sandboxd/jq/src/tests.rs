//! Seeded property tests of the reader, the embedded engine's shortcuts and the shape pass.

use std::cell::RefCell;
use std::io::{self, Write};
use std::rc::Rc;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};
use qj::jq::value::ParseFlags;
use qj::jq::value::parse::parse_all;
use sandboxd_launcher::builtin::{Input, Jq};
use serde_json::{Value, json};

use crate::embedded::{Builder, Memo, compile};
use crate::filter::{Need, Query};
use crate::input::{PIECE_SIZE, Reader, Source};
use crate::{fuzz, plain_call};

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

/// Makes `{"a": .., "b": ..}` a name and value pair, and the string `"a"` a secret's name. Every
/// other string says whether it is beneath a secret.
fn with_secrets(value: &Value, is_secret: bool) -> Value {
    match value {
        Value::String(text) if text == "a" => "token".into(),
        Value::String(_) if is_secret => "canary".into(),
        Value::Array(elements) => {
            let is_secret = is_secret || elements.first().is_some_and(|first| first == "a");
            elements.iter().map(|element| with_secrets(element, is_secret)).collect()
        }
        Value::Object(members) => Value::from_iter(members.iter().map(|(key, member)| {
            let (key, hides) = match key.as_str() {
                "a" => ("name", false),
                "b" => ("value", members.contains_key("a")),
                "c" => ("c", false),
                _ => ("password", true),
            };
            (key, with_secrets(member, is_secret || hides))
        })),
        _ => value.clone(),
    }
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

/// What the host's jq would be given.
fn fed(text: &str, piece_size: usize) -> Vec<u8> {
    let (query, sources) = Query::settle(call(".", text)).unwrap();
    let out = Captured::default();
    crate::host::Feed::new(&query, sources, piece_size)
        .write_to(out.clone(), &Default::default())
        .unwrap();
    out.0.take()
}

fn filter() -> impl Strategy<Value = String> {
    let leaves = ". .a .b .c? .[] .[]? .[0] .[1:] length keys type not first last reverse arrays objects values \
                  {a} {\"b\"} $x {$x} 1 null empty add any tojson .. input? inputs has(\"a\") .a==1 .b>0 \
                  select(.a==$x) select(.b+1>1) select(.a) select(.a?) select(.b==1) select(type==\"object\") select(length>1)";
    let forms = [
        "A | B",
        "A | B",
        "A | B",
        "(A | B)",
        "(A, B)",
        "[A]",
        "map(A)",
        "select(A)",
        ".[]? | A",
        "{a: (A), b: (B)}",
        "{(A | tojson): (B)}",
        "(A) // (B)",
        "(A) + (B)",
        "((A) and (B))",
        "if A then B end",
        "(try (A) catch (B))",
        "((A) as $x | B)",
        "((A) as {a: $x} | B)",
        "reduce (A) as $x (null; B)",
        "foreach (A) as $x (0; .; B)",
        "group_by(A)",
        "sort_by(A)",
        "unique_by(A)",
        "min_by(A)",
        "limit(2; A)",
        "first(A)",
        "any(A; B)",
        "all(A)",
        "debug(A)",
        "isempty(A)",
        "(def f: A; B | f)",
        "(def g(h): .a | h; g(A), B)",
        "(def select(f): .b; A)",
        "(.a = (A))",
        "\"\\(A)\"",
        "(A)[B]",
    ];
    select(leaves.split_whitespace().map(String::from).collect::<Vec<_>>()).prop_recursive(
        4,
        12,
        2,
        move |inner| {
            (select(forms.to_vec()), inner.clone(), inner)
                .prop_map(|(form, a, b)| form.replace('A', &a).replace('B', &b))
        },
    )
}

/// The results and errors of the bytecode, on documents built as far as `need` asks.
fn results(query: &Query, sources: Vec<Source>, need: Need, piece_size: usize) -> Vec<String> {
    let (mut reader, mut memo) =
        (Reader::new(sources, None, piece_size, || {}), Memo::new(query.variables().unwrap()));
    let next = Rc::new(RefCell::new(move || {
        let mut builder = Builder::new(&need, &mut memo);
        while builder.built.is_none() && reader.next_document(&mut builder).unwrap() {}
        builder.built
    }));
    let mut jq = compile(query).unwrap();
    let for_input = next.clone();
    jq.set_input(Some(Box::new(move || for_input.borrow_mut()().map(Ok))));
    let mut results = Vec::new();
    loop {
        let input =
            if query.null_input { Some(qj::jq::value::Value::Null) } else { next.borrow_mut()() };
        let Some(input) = input else { return results };
        jq.start(input, 0);
        results.extend(jq.by_ref().map(|result| {
            result.map_or_else(|error| format!("error: {error}"), |value| value.to_json())
        }));
        if query.null_input {
            return results;
        }
    }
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

    #[test]
    fn the_piece_size_does_not_change_a_shape(
        documents in documents(),
        size in 1..80_usize,
        at in select(&[".", ".a", ".[]", ".[1]", ".[].b[]"][..]),
    ) {
        let text = written(&documents, false);
        let shape = |size| fuzz::shape(text.as_bytes(), Some(at), true, size);
        prop_assert_eq!(shape(size), shape(PIECE_SIZE));
        prop_assert!(shape(size).is_ok_and(|shape| shape.len() < 4300) || at != ".");
    }

    #[test]
    fn a_repeated_key_has_only_its_last_value_at_any_piece_size(
        documents in documents(),
        size in 1..80_usize,
        at in select(&[".", ".a", ".a.a", ".c"][..]),
    ) {
        let text = written(&documents, false).replace(r#""b":"#, r#""a":"#).replace(r#""},":"#, r#""a":"#);
        let clean = as_jq_reads(text.as_bytes()).unwrap().join("\n");
        let shape = |text: &str, size| fuzz::shape(text.as_bytes(), Some(at), true, size);
        prop_assert_eq!(shape(&text, size), shape(&clean, PIECE_SIZE));
    }

    #[test]
    fn a_shape_without_values_holds_none(documents in documents()) {
        let text = written(&documents, false).replace('é', "canary");
        let shape = fuzz::shape(text.as_bytes(), None, false, PIECE_SIZE).unwrap();
        prop_assert!(!shape.contains("canary") && !shape.contains("1.5") && !shape.contains("true"), "{}", shape);
    }
}

proptest! {
    #![proptest_config(seeded(4000))]

    #[test]
    fn no_fold_shows_what_is_beneath_a_secret(documents in documents(), at in select(&[".", ".[]", ".c"][..])) {
        let documents: Vec<_> = documents.iter().map(|value| with_secrets(value, false)).collect();
        let text = written(&documents, false);
        let shape = fuzz::shape(text.as_bytes(), Some(at), true, PIECE_SIZE).unwrap_or_default();
        prop_assert!(!shape.contains("canary"), "{}{}", text, shape);
    }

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

    #[test]
    fn what_is_left_unbuilt_cannot_be_observed(
        filter in filter(),
        documents in documents(),
        null_input: bool,
        size in select(&[4, 30, PIECE_SIZE][..]),
    ) {
        let call = Jq { null_input: Some(null_input), vars: Some(r#"{"x":1}"#.into()), ..call(&filter, &written(&documents, false)) };
        let (query, sources) = Query::settle(call).unwrap();
        prop_assume!(compile(&query).is_ok());
        let expected = results(&query, sources.clone(), Need::Whole, PIECE_SIZE);
        prop_assert_eq!(results(&query, sources, query.need.clone(), size), expected);
    }
}

#[test]
fn null_input_is_inferred_only_where_the_filter_is_clear() {
    let inferred =
        |filter| Query::settle(call(filter, "1")).ok().map(|(query, _)| query.null_input);
    for filter in [
        "[inputs]",
        "[inputs.t[]] | add",
        "input | .a",
        ". | [inputs]",
        "reduce inputs as $x (0; . + $x)",
        "first(inputs | select(.a))",
        "INDEX(inputs; .id)",
        "def all: [inputs]; all | length",
        "add(inputs.n)",
        "{n: ([inputs] | length), file: input_filename}",
        "input as $a | input as {b: $b} | $a + $b",
    ] {
        assert_eq!(inferred(filter), Some(true), "{filter}");
    }
    for filter in [
        ".",
        "1",
        ".inputs",
        "\"inputs\"",
        "[., inputs]",
        "[., inputs] | length",
        ". as $first | inputs",
        "reduce inputs as $x (.; . + $x)",
        "length + input",
        "[tojson, inputs]",
        "[debug(1), inputs]",
        ".[input]",
        "def inputs: 1; inputs",
        "[inputs",
    ] {
        assert_eq!(inferred(filter), Some(false), "{filter}");
    }
    for filter in [
        "def count(s): reduce s as $_ (0; . + 1); count(inputs)",
        "def log(text): debug(text); log(1) | [inputs]",
        "debug | [inputs]",
        "[inputs] as $a | if $a == [] then halt_error else $a end",
    ] {
        assert_eq!(inferred(filter), None, "{filter}");
    }
}

#[test]
fn a_filter_that_doubles_its_needs_or_nests_deeply_is_settled() {
    for filter in
        ["(.a, .b) | ".repeat(200) + ".", format!("{}1{}", "[".repeat(3000), "]".repeat(3000))]
    {
        let (query, _) = Query::settle(call(&filter, "1")).unwrap();
        assert!(format!("{:?}", query.need).len() < 100_000);
    }
}

#[test]
fn threads_change_no_result() {
    // A line inside a longer document looks like a document, and is one that `select` would reject.
    let line = |id: u32| match id % 9000 {
        8999 => format!("{{\"id\":{id},\"rare\":true,\"inner\":\n{{\"id\":0}}\n}} \r\n\n"),
        _ => format!("{{\"id\":{id},\"rare\":{},\"text\":\"{:200}\"}}\n", id.is_multiple_of(7), ""),
    };
    let text: String = (0..24_000).map(line).collect();
    for filter in [
        "[inputs | select(.rare) | [.id, .inner.id, input_line_number]]",
        "select(.rare) | [.id, .inner.id]",
        "select(.rare).inner",
    ] {
        let [one, several] = [1, 3].map(|workers| {
            let (query, sources) = Query::settle(call(filter, &text)).unwrap();
            let out = Captured::default();
            assert_eq!(crate::embedded::run(&query, sources, workers, out.clone()), Ok(0));
            out.0.take()
        });
        assert!(one.len() > 10_000 && one == several, "{filter}");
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
