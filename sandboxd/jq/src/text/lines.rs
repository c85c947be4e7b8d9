//! A file's text as valid UTF-8 whose lines end in LF.

use std::io::{self, BufRead, Read};
use std::mem;

use encoding_rs::{Decoder, UTF_8};

use super::file::Form;

pub struct Lines<R> {
    bytes: R,
    /// `None` after the end.
    decoder: Option<Decoder>,
    /// The line endings to turn into LF.
    endings: &'static [&'static str],
    text: String,
    /// How much of `text` was read.
    used: usize,
    /// The last part ended in a CR, which may be half of a CRLF.
    owes_return: bool,
    /// U+FFFD stands for bytes that are not UTF-8.
    pub has_replaced: bool,
}

impl<R: BufRead> Lines<R> {
    pub fn new(bytes: R, form: Form, keeps_returns: bool) -> Self {
        Self {
            bytes,
            decoder: Some(UTF_8.new_decoder_without_bom_handling()),
            endings: match form {
                _ if keeps_returns => &[],
                Form::Text | Form::Binary => &["\r\n"],
                Form::CrText => &["\r\n", "\r"],
            },
            text: String::new(),
            used: 0,
            owes_return: false,
            has_replaced: false,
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
            } else if self.text.ends_with('\r') {
                self.owes_return = self.text.pop().is_some();
            }
        }
        if self.text.contains('\r') {
            self.endings.iter().for_each(|ending| self.text = self.text.replace(ending, "\n"));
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
            bytes in prop::collection::vec(prop::sample::select(&b"a\r\n\xc3\xa9\xe2\x82\xff"[..]), 0..40),
            part in 1..8usize,
        ) {
            let whole = String::from_utf8_lossy(&bytes).replace("\r\n", "\n");
            for (form, expected) in [(Form::CrText, whole.replace('\r', "\n")), (Form::Text, whole)] {
                let mut lines = Lines::new(io::BufReader::with_capacity(part, &bytes[..]), form, false);
                prop_assert_eq!(io::read_to_string(&mut lines)?, expected);
                prop_assert_eq!(lines.has_replaced, str::from_utf8(&bytes).is_err());
            }
        }
    }
}
