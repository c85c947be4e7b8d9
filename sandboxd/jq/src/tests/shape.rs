//! A shape does not depend on where its input is cut, and shows no secret.

use proptest::prelude::*;
use proptest::sample::select;
use serde_json::Value;

use super::{as_jq_reads, documents, seeded, written};
use crate::fuzz;
use crate::input::PIECE_SIZE;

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

proptest! {
    #![proptest_config(seeded(600))]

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
}
