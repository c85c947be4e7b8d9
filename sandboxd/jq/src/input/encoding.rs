//! Text that is not plain UTF-8: decoded if it has a byte order mark, and otherwise recognised.

use std::io::{self, BufRead, Cursor, ErrorKind, Read};

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8};

/// Follows the byte order mark, if there is one. Nothing is ever replaced with U+FFFD.
pub fn as_utf8(mut bytes: Box<dyn BufRead>) -> io::Result<Box<dyn Read>> {
    // A pipe that has sent `1\n` may never send more, so only what may be a mark is waited for.
    let longest_mark = match bytes.fill_buf()? {
        [0xef | 0xfe, ..] => 3,
        [0xff, ..] => 4,
        _ => return Ok(bytes),
    };
    let mut head = Vec::new();
    bytes.by_ref().take(longest_mark).read_to_end(&mut head)?;
    if head == [0xff, 0xfe, 0, 0] {
        return Err(io::Error::new(ErrorKind::InvalidData, "it is UTF-32; save it as UTF-8"));
    }
    let (encoding, mark) = Encoding::for_bom(&head).unwrap_or((UTF_8, 0));
    let bytes = Cursor::new(head.split_off(mark)).chain(bytes);
    if encoding == UTF_8 {
        return Ok(Box::new(bytes));
    }
    Ok(Box::new(Utf16 { bytes, decoder: Some(encoding.new_decoder_without_bom_handling()) }))
}

struct Utf16<R> {
    bytes: R,
    /// `None` after the end.
    decoder: Option<Decoder>,
}

impl<R: BufRead> Read for Utf16<R> {
    /// `text` must have room for a character.
    fn read(&mut self, text: &mut [u8]) -> io::Result<usize> {
        while let Some(decoder) = &mut self.decoder {
            let bytes = self.bytes.fill_buf()?;
            let is_last = bytes.is_empty();
            let (result, read, written) =
                decoder.decode_to_utf8_without_replacement(bytes, text, is_last);
            self.bytes.consume(read);
            match result {
                DecoderResult::Malformed(..) => {
                    let cause = match is_last {
                        true => "its UTF-16 text ends in the middle of a character",
                        false => "its UTF-16 text holds half of a surrogate pair",
                    };
                    return Err(io::Error::new(ErrorKind::InvalidData, cause));
                }
                DecoderResult::InputEmpty if is_last => self.decoder = None,
                DecoderResult::InputEmpty if written == 0 => continue,
                _ => {}
            }
            return Ok(written);
        }
        Ok(0)
    }
}

/// Whether this is UTF-16 or UTF-32 that passes for UTF-8: nearly every other byte is NUL or another
/// control character. NUL as a separator is rarer, and as the padding of a log it comes in runs.
pub fn is_wide(text: &[u8]) -> bool {
    if text.len() < 4 || memchr::memchr(0, text).is_none() {
        return false;
    }
    let is_upper_half = |byte: &&u8| **byte < b' ' && !b"\t\n\r\x1b".contains(byte);
    let alternates = |first: usize| {
        let halves = text[first..].iter().step_by(2);
        halves.clone().filter(is_upper_half).count() * 4 > halves.len() * 3
    };
    (alternates(0) || alternates(1)) && memchr::memmem::find(text, &[0; 6]).is_none()
}
