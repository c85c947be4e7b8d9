//! PCRE2, for the searcher. ripgrep's own adapter wraps the pattern in a group, which changes what is valid.

use grep_matcher::{Match, Matcher, NoCaptures};
use pcre2::Error;
use pcre2::bytes::{Regex, RegexBuilder};

pub struct Perl(Regex);

impl Perl {
    pub fn new(expression: &str, ignore_case: bool) -> Result<Self, Error> {
        RegexBuilder::new()
            .ucp(true)
            .caseless(ignore_case)
            .jit_if_available(true)
            .max_jit_stack_size(Some(64 << 20))
            .build(expression)
            .map(Self)
    }
}

impl Matcher for Perl {
    type Captures = NoCaptures;
    type Error = Error;

    fn find_at(&self, text: &[u8], at: usize) -> Result<Option<Match>, Error> {
        // With `\K` in a look-ahead, a match can start after its end.
        Ok(self.0.find_at(text, at)?.map(|found| Match::zero(found.end())))
    }

    fn new_captures(&self) -> Result<NoCaptures, Error> {
        Ok(NoCaptures::new())
    }
}
