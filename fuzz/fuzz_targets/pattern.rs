//! A `grep` pattern is refused for both engines or for neither, and plain words pass unchanged.

#![no_main]

libfuzzer_sys::fuzz_target!(|expression: &str| {
    let [linear, perl] = sandboxd_jq::fuzz::pattern(expression);
    assert_eq!(linear.as_ref().err(), perl.as_ref().err());
    if expression.chars().all(char::is_alphanumeric) {
        assert_eq!(linear.as_deref(), Ok(expression));
    }
});
