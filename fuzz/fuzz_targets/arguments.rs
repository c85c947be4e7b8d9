//! Any JSON for any type of parameter is refused, or converted exactly and within its rules.
//!
//! The input is a letter that picks the parameter, then the JSON text of its value.

#![no_main]

use std::sync::LazyLock;

use libfuzzer_sys::fuzz_target;
use serde_json::Value;
use toolcell_fuzz::fake::{argv, load, one_tool, plan};
use toolcell_policy::Policy;

/// A declaration, and what must hold for each argument that comes of it.
type Parameter = (&'static str, fn(&str) -> bool);

const PARAMETERS: [Parameter; 12] = [
    ("type = 'string'", |word| !word.starts_with('-')),
    ("type = 'string', min_length = 2, max_length = 5", |word| {
        (2..=5).contains(&word.chars().count())
    }),
    ("type = 'string', pattern = 'a|b+'", |word| {
        word == "a" || word.bytes().all(|byte| byte == b'b')
    }),
    ("type = 'string', enum = ['one', '1']", |word| word == "one" || word == "1"),
    ("type = 'integer', min = -5, max = 500, allow_dash = true", |word| {
        word.parse()
            .is_ok_and(|value: i32| (-5..=500).contains(&value) && value.to_string() == word)
    }),
    ("type = 'number', min = 0.5, max = 1e3", |word| {
        word.parse().is_ok_and(|value: f64| (0.5..=1e3).contains(&value))
    }),
    ("type = 'boolean'", |word| word == "true" || word == "false"),
    ("type = 'boolean', flag = '--on'", |word| word == "--on"),
    ("type = 'object'", |word| word.starts_with('{') && word.ends_with('}')),
    ("type = 'array', items = 'integer', min = 0", |word| word.parse::<u128>().is_ok()),
    ("type = 'array', join = ',', pattern = '[a-z,]'", |word| {
        word.split(',').all(|element| element.len() == 1)
    }),
    ("type = 'files'", |word| word.starts_with("/data/")),
];

static POLICIES: LazyLock<[Policy; PARAMETERS.len()]> = LazyLock::new(|| {
    PARAMETERS.map(|(keys, _)| {
        load(&one_tool(&format!("command = ['prog', '{{{{x}}}}']\nparams.x = {{ {keys} }}")))
    })
});

fuzz_target!(|text: &str| {
    let mut characters = text.chars();
    let index = characters.next().map_or(0, |letter| letter as usize % PARAMETERS.len());
    let (policy, (keys, is_allowed), json) =
        (&POLICIES[index], PARAMETERS[index], characters.as_str());
    let _ = plan(policy, "t", json);
    let Ok(words) = argv(policy, format!("{{\"x\":{json}}}")) else { return };
    assert!(words.iter().all(|word| is_allowed(word) && !word.contains('\0')), "{keys}: {words:?}");
    assert!(
        words.len() <= 1 || keys.contains("items") || keys.contains("files"),
        "{keys}: {words:?}"
    );

    let (Ok(sent), [word]) = (serde_json::from_str::<Value>(json), &words[..]) else { return };
    match sent {
        Value::String(sent) if keys.starts_with("type = 'string'") => assert_eq!(*word, sent),
        Value::Number(sent) if !keys.contains("files") => {
            assert_eq!(word.parse().ok(), sent.as_f64())
        }
        Value::Object(_) => assert_eq!(word, json.trim()),
        _ => {}
    }
});
