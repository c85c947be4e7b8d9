//! The embedded engine's shortcuts change no result.

use std::cell::RefCell;
use std::rc::Rc;

use proptest::prelude::*;
use proptest::sample::select;
use sandboxd_launcher::builtin::Jq;

use super::{Captured, call, documents, seeded, written};
use crate::embedded::{Builder, Memo, compile};
use crate::filter::{Need, Query};
use crate::input::{PIECE_SIZE, Reader, Source};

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
    #![proptest_config(seeded(4000))]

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
