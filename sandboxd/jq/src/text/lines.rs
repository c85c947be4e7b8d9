//! A file's text as valid UTF-8 whose lines end in LF.

use std::io::{self, BufRead, Read};
use std::mem;

use encoding_rs::{Decoder, UTF_8};

use super::file::Form;

/// Files that were joined have a mark each.
const MARK: (&str, &str) = ("\u{feff}", "");
/// Left by a crash, or by UTF-16 that was appended.
const NUL: (&str, &str) = ("\0", "");

pub struct Lines<R> {
    bytes: R,
    /// `None` after the end.
    decoder: Option<Decoder>,
    /// What is replaced, and with what, in this order.
    changes: &'static [(&'static str, &'static str)],
    text: String,
    /// How much of `text` was read.
    used: usize,
    /// The last part ended in a CR, which may be half of a CRLF.
    owes_return: bool,
    /// U+FFFD stands for bytes that are not UTF-8.
    pub has_replaced: bool,
    pub has_nul: bool,
}

impl<R: BufRead> Lines<R> {
    pub fn new(bytes: R, form: Form, keeps_controls: bool) -> Self {
        Self {
            bytes,
            decoder: Some(UTF_8.new_decoder_without_bom_handling()),
            changes: match (form, keeps_controls) {
                (Form::CrText, false) => &[MARK, NUL, ("\r", "\n")],
                (Form::CrText, true) => &[MARK, ("\r", "\r\n")],
                (_, false) => &[MARK, NUL, ("\r\n", "\n")],
                (_, true) => &[MARK],
            },
            text: String::new(),
            used: 0,
            owes_return: false,
            has_replaced: false,
            has_nul: false,
        }
    }

    /// The next part of the text. Empty only at the end.
    pub fn next_part(&mut self) -> io::Result<&str> {
        self.text.clear();
        self.used = 0;
        while self.text.is_empty()
            && let Some(decoder) = &mut self.decoder
        {
            let bytes = self.bytes.fill_buf()?;
            let is_last = bytes.is_empty();
            self.text.extend(mem::take(&mut self.owes_return).then_some('\r'));
            self.text.reserve(bytes.len() + 8);
            let (_, read, has_replaced) = decoder.decode_to_string(bytes, &mut self.text, is_last);
            self.bytes.consume(read);
            self.has_replaced |= has_replaced;
            if is_last {
                self.decoder = None;
            }
            if memchr::memchr3(0, b'\r', 0xef, self.text.as_bytes()).is_some() {
                self.has_nul |= self.text.contains('\0');
                self.changes.iter().for_each(|(from, to)| {
                    if self.text.contains(from) {
                        self.text = self.text.replace(from, to);
                    }
                });
                self.owes_return = !is_last && self.text.ends_with('\r');
                self.text.truncate(self.text.len() - usize::from(self.owes_return));
            }
        }
        Ok(&self.text)
    }
}

impl<R: BufRead> Read for Lines<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.used == self.text.len() {
            self.next_part()?;
        }
        let count = (&self.text.as_bytes()[self.used..]).read(buffer)?;
        self.used += count;
        Ok(count)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

        #[test]
        fn where_the_parts_are_cut_changes_nothing(
            bytes in prop::collection::vec(prop::sample::select(&b"a\r\n\0\xc3\xa9\xe2\x82\xff"[..]), 0..40),
            part in 1..8usize,
        ) {
            let whole = String::from_utf8_lossy(&bytes).replace('\0', "");
            for (form, expected) in [(Form::CrText, whole.replace('\r', "\n")), (Form::Text, whole.replace("\r\n", "\n"))] {
                let mut lines = Lines::new(io::BufReader::with_capacity(part, &bytes[..]), form, false);
                prop_assert_eq!(io::read_to_string(&mut lines)?, expected);
                prop_assert_eq!(lines.has_replaced, str::from_utf8(&bytes).is_err());
            }
        }
    }
}
