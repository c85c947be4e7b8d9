//! Whatever the template, a value lands whole in its one argument and is never expanded again.
//!
//! The input is a template, a newline and a value.

#![no_main]

use libfuzzer_sys::fuzz_target;
use serde_json::json;
use toolcell_fuzz::fake::{HOST, argv, one_tool, sources};
use toolcell_policy::Policy;

/// A value that means nothing to a template. It shows where the placeholders are.
const PLAIN: &str = "\u{f8ff}";

fuzz_target!(|text: &str| {
    let Some((template, value)) = text.split_once('\n') else { return };
    // A JSON string is a TOML string, but for DEL.
    let keys = format!(
        "command = ['prog', 'first', {}, 'last']\nparams.x = {{ type = 'string', required = true }}",
        json!(template)
    );
    let Ok(policy) = Policy::load(&sources(&one_tool(&keys)), &HOST) else { return };
    let Ok(found) = argv(&policy, json!({"x": value})) else { return };
    if !template.contains(PLAIN) {
        let plain = argv(&policy, json!({"x": PLAIN})).expect("a plain value is accepted");
        assert_eq!(found, ["first", &plain[1].replace(PLAIN, value), "last"]);
        assert!(
            !found[1].starts_with('-') || plain[1].replace(PLAIN, "").starts_with('-'),
            "a value made an option"
        );
    }
});
