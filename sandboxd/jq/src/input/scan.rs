//! Finds the places where JSON text can be cut. It judges nothing: a parser checks every piece.

use memchr::{memchr, memchr2, memmem};

#[derive(Clone, Copy)]
enum Within {
    Structure,
    String,
    LineComment,
    BlockComment,
}

/// A scan that can go on when its text has grown.
pub struct Scan {
    at: usize,
    depth: usize,
    within: Within,
    /// The last comma between members of the outermost container.
    pub comma: Option<usize>,
    /// Where the first container inside the outermost one opens.
    pub child: Option<usize>,
    /// Whether the outermost container has had a colon, and where the last string opened.
    has_colon: bool,
    quote: usize,
}

impl Scan {
    /// Of a text that starts with a bracket or a quote.
    pub fn document() -> Self {
        Self {
            at: 0,
            depth: 0,
            within: Within::Structure,
            comma: None,
            child: None,
            has_colon: false,
            quote: 0,
        }
    }

    /// Of a text that starts with the bracket or comma before some members of a container.
    pub fn members() -> Self {
        Self { at: 1, depth: 1, ..Self::document() }
    }

    /// Returns the index of the byte that ends the outermost value, if the text holds it.
    pub fn advance(&mut self, text: &[u8], stop_at_comma: bool) -> Option<usize> {
        while let Some(rest @ [byte, ..]) = text.get(self.at..) {
            match self.within {
                Within::String => match memchr2(b'"', b'\\', rest) {
                    Some(index) if rest[index] == b'\\' => self.at += index + 2,
                    Some(index) if self.depth == 0 => return Some(self.at + index),
                    Some(index) => self.enter(Within::Structure, index + 1),
                    None => self.at = text.len(),
                },
                Within::LineComment => match end_of_line(rest) {
                    Some(index) => self.enter(Within::Structure, index),
                    None => self.at = text.len(),
                },
                Within::BlockComment => match memmem::find(rest, b"*/") {
                    Some(index) => self.enter(Within::Structure, index + 2),
                    None => {
                        self.at = text.len() - 1;
                        return None;
                    }
                },
                Within::Structure => match byte {
                    b'"' => {
                        self.quote = self.at;
                        self.enter(Within::String, 1);
                    }
                    b':' => {
                        self.has_colon = true;
                        self.at += 1;
                    }
                    b'[' | b'{' => {
                        if self.depth == 1 {
                            self.child.get_or_insert(self.at);
                        }
                        self.depth += 1;
                        self.at += 1;
                    }
                    b']' | b'}' if self.depth == 1 => return Some(self.at),
                    b']' | b'}' => {
                        self.depth -= 1;
                        self.at += 1;
                    }
                    b',' if self.depth == 1 => {
                        self.comma = Some(self.at);
                        self.at += 1;
                        if stop_at_comma {
                            return None;
                        }
                    }
                    b'/' => match rest.get(1) {
                        Some(b'/') => self.enter(Within::LineComment, 2),
                        Some(b'*') => self.enter(Within::BlockComment, 2),
                        Some(_) => self.at += 1,
                        None => return None,
                    },
                    _ => self.at += 1,
                },
            }
        }
        None
    }

    /// Where the string opened that the scan is in, unless it may be a key.
    pub fn open_string(&self, has_keys: bool) -> Option<usize> {
        (matches!(self.within, Within::String) && (self.has_colon || !has_keys))
            .then_some(self.quote)
    }

    fn enter(&mut self, within: Within, skipped: usize) {
        self.within = within;
        self.at += skipped;
    }
}

pub fn is_space(byte: &u8) -> bool {
    b" \t\r\n".contains(byte)
}

/// Where a number, `true` or other bare word ends.
pub fn end_of_word(text: &[u8]) -> Option<usize> {
    text.iter().position(|byte| is_space(byte) || b"\"[]{},:/".contains(byte))
}

/// Where a `//` comment ends, as the library that removes comments has it.
pub fn end_of_line(text: &[u8]) -> Option<usize> {
    memchr2(b'\n', b'\r', text)
}

/// The longest escape: a pair of surrogates.
pub const LONGEST_ESCAPE: usize = 12;

/// How much of this text, from inside a string, is whole characters, and whether the string ends there.
pub fn string_part(text: &[u8]) -> (usize, bool) {
    let mut at = 0;
    while let Some(index) = memchr2(b'"', b'\\', &text[at..]).map(|index| at + index) {
        let length = match text[index..] {
            [b'"', ..] => return (index, true),
            [_, b'u', b'd' | b'D', b'8' | b'9' | b'a' | b'b' | b'A' | b'B', ..] => LONGEST_ESCAPE,
            [_, b'u', ..] => 6,
            _ => 2,
        };
        if index + length > text.len() {
            return (index, false);
        }
        at = index + 2;
    }
    let last_start = text.iter().rev().take(4).position(|byte| *byte >= 0xc0);
    (text.len() - last_start.map_or(0, |back| back + 1), false)
}

/// The bytes that stand around the comma at `text[comma]`, such as `},{"id":`. The members of a
/// long container tend to be alike, so these bytes are a good guess at a later comma between them.
pub fn separator(text: &[u8], comma: usize) -> Option<Separator> {
    let next = &text[comma + 1..text.len().min(comma + 128)];
    let member = next.trim_ascii_start();
    let shared = match member.first()? {
        b'{' => memchr(b':', member)?,
        b'[' | b'"' => 1,
        _ => 0,
    };
    let before = usize::from(matches!(text[comma - 1], b']' | b'}' | b'"'));
    let end = comma + 1 + (next.len() - member.len()) + shared;
    Some(Separator { bytes: text[comma - before..end].to_vec(), before })
}

pub struct Separator {
    bytes: Vec<u8>,
    before: usize,
}

impl Separator {
    /// The comma of its last occurrence after the first byte.
    pub fn last_in(&self, text: &[u8]) -> Option<usize> {
        Some(1 + memmem::rfind(text.get(1..)?, &self.bytes)? + self.before)
    }
}
