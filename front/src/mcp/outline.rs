//! Finds the id of a request that cannot be parsed or is too large to keep. Without the id the
//! client would wait for an answer in vain, and some clients write it last.

use rmcp::model::RequestId;
use serde::Deserialize;

const MAX_BYTES: usize = 4096;

/// The top level of a JSON text, with every array and object inside it emptied.
#[derive(Default)]
pub struct Outline {
    kept: Vec<u8>,
    /// How much of `kept` is whole members.
    whole: usize,
    depth: usize,
    in_string: bool,
    escaped: bool,
}

impl Outline {
    pub fn push(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            let depth_before = self.depth;
            match byte {
                _ if self.escaped => self.escaped = false,
                b'"' => self.in_string = !self.in_string,
                _ if self.in_string => self.escaped = byte == b'\\',
                b'{' | b'[' => self.depth += 1,
                b'}' | b']' => self.depth = self.depth.saturating_sub(1),
                _ => {}
            }
            if depth_before.min(self.depth) <= 1 && self.kept.len() < MAX_BYTES {
                if depth_before == 1 && !self.in_string && matches!(byte, b',' | b'}') {
                    self.whole = self.kept.len();
                }
                self.kept.push(byte);
            }
        }
    }

    pub fn id(mut self) -> Option<RequestId> {
        #[derive(Deserialize)]
        struct Request {
            id: RequestId,
        }
        self.kept.truncate(self.whole);
        self.kept.push(b'}');
        serde_json::from_slice(&self.kept).ok().map(|request: Request| request.id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn id(text: &str) -> Option<String> {
        let mut outline = Outline::default();
        text.as_bytes().chunks(3).for_each(|piece| outline.push(piece));
        outline.id().map(|id| id.to_string())
    }

    #[test]
    fn finds_the_top_level_id_wherever_it_stands() {
        assert_eq!(id(r#"{"params":{"id":1,"s":"}\"{\\"},"id":"a,}"}"#).unwrap(), "a,}");
        assert_eq!(id(r#"{"id":7,"params":{"cut":["#).unwrap(), "7");
    }

    #[test]
    fn invents_no_id() {
        for text in [r#"{"params":{"id":1}}"#, r#"{"id":12"#, r#"[{"id":1}]"#, "hello", ""] {
            assert_eq!(id(text), None, "{text}");
        }
    }
}
