//! Long output: cut into pages, and kept for a while so that `read_output` needs no second run.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use rmcp::model::{JsonObject, Tool, ToolAnnotations, object};
use serde_json::{Value, json};
use tokio::task::AbortHandle;
use toolcell_proto::Delivery;
use toolcell_proto::delivery::Form;

use crate::{lock, unguessable_id};

pub const TOOL_NAME: &str = "read_output";

const KEPT_BYTES: usize = 64 << 20;
const KEPT_OUTPUTS: usize = 256;
const KEPT_FOR: Duration = Duration::from_secs(15 * 60);

/// A page that is not UTF-8 is sent twice, as text and as base64, and each is longer than it.
const BINARY_GROWTH: usize = 5;
const LONGEST_CHARACTER: usize = 4;

/// Whether a tool's output can be longer than its reply.
pub fn applies_to(delivery: &Delivery) -> bool {
    delivery.form() != Form::Media && delivery.output_limit > delivery.reply_limit
}

pub fn page_bytes(delivery: &Delivery) -> usize {
    usize::try_from(delivery.reply_limit).unwrap_or(usize::MAX)
}

pub fn tool() -> Tool {
    let schema = json!({
        "type": "object",
        "properties": {
            "id": {"type": "string", "description": "From the note on the cut output."},
            "offset": {"type": "integer", "minimum": 0, "description": "The byte to start at."},
        },
        "required": ["id", "offset"],
        "additionalProperties": false,
    });
    let hints = ToolAnnotations::new()
        .read_only(true)
        .destructive(false)
        .idempotent(true)
        .open_world(false);
    let description = "Read on in an output that was cut, without running the tool again. A \
        narrower call is often the shorter way.";
    Tool::new(TOOL_NAME, description, object(schema)).with_annotations(hints)
}

pub struct Page {
    pub bytes: Bytes,
    /// Absent when the page is the whole output.
    pub place: Option<Place>,
}

pub struct Place {
    pub id: String,
    pub start: usize,
    pub end: usize,
    pub total: usize,
}

struct Kept {
    id: String,
    output: Bytes,
    page_bytes: usize,
    expiry: AbortHandle,
}

impl Kept {
    fn page(&self, start: usize) -> Page {
        let end = start + page_length(&self.output[start..], self.page_bytes);
        let place = Place { id: self.id.clone(), start, end, total: self.output.len() };
        Page { bytes: self.output.slice(start..end), place: Some(place) }
    }
}

impl Drop for Kept {
    fn drop(&mut self) {
        self.expiry.abort();
    }
}

pub struct Pages {
    /// Oldest first.
    kept: Arc<Mutex<VecDeque<Kept>>>,
    lifetime: Duration,
}

impl Default for Pages {
    fn default() -> Self {
        Self { kept: Arc::default(), lifetime: KEPT_FOR }
    }
}

impl Pages {
    pub fn first(&self, mut output: Vec<u8>, delivery: &Delivery) -> Page {
        let page_bytes = page_bytes(delivery);
        if !applies_to(delivery) || page_length(&output, page_bytes) == output.len() {
            return Page { bytes: output.into(), place: None };
        }
        output.shrink_to_fit();
        let id = unguessable_id();
        let expiry =
            tokio::spawn(expire(self.kept.clone(), id.clone(), self.lifetime)).abort_handle();
        let new = Kept { id, output: output.into(), page_bytes, expiry };
        let page = new.page(0);

        let mut kept = lock(&self.kept);
        let mut bytes = kept.iter().chain([&new]).map(|kept| kept.output.len()).sum::<usize>();
        while (bytes > KEPT_BYTES || kept.len() >= KEPT_OUTPUTS)
            && let Some(oldest) = kept.pop_front()
        {
            bytes -= oldest.output.len();
        }
        kept.push_back(new);
        page
    }

    /// The `read_output` tool.
    pub fn read(&self, arguments: &[u8]) -> Result<Page, String> {
        let (id, offset) = parse(arguments)?;
        let kept = lock(&self.kept);
        let kept = kept.iter().find(|kept| kept.id == id).ok_or_else(|| {
            format!(
                "no output is kept under this `id`. One is kept for {} minutes, or until newer \
                 ones need the room. Call the tool again",
                self.lifetime.as_secs() / 60
            )
        })?;
        if offset > kept.output.len() {
            return Err(format!("`offset` is past the end, which is at {}", kept.output.len()));
        }
        Ok(kept.page(character_start(&kept.output, offset)))
    }
}

async fn expire(kept: Arc<Mutex<VecDeque<Kept>>>, id: String, after: Duration) {
    tokio::time::sleep(after).await;
    lock(&kept).retain(|kept| kept.id != id);
}

fn parse(arguments: &[u8]) -> Result<(String, usize), String> {
    let usage = || format!("{TOOL_NAME} takes `id`, a string, and `offset`, a number of bytes");
    // Real arguments are tiny; large ones are not worth a tree.
    let small = Some(arguments).filter(|arguments| arguments.len() <= 4096).ok_or_else(usage)?;
    let mut object: JsonObject = serde_json::from_slice(small).map_err(|_| usage())?;
    let offset = match object.remove("offset") {
        None | Some(Value::Null) => Some(0),
        Some(Value::String(digits)) => digits.parse().ok(),
        // By way of text, so that 8.0 passes and 8.5 does not.
        Some(number) => number.as_f64().and_then(|number| number.to_string().parse().ok()),
    };
    match (object.remove("id"), offset) {
        (Some(Value::String(id)), Some(offset)) if object.is_empty() => Ok((id, offset)),
        _ => Err(usage()),
    }
}

/// How much of `rest` makes the next page: whole characters, and whole lines unless they are long.
fn page_length(rest: &[u8], limit: usize) -> usize {
    let within = |limit: usize| {
        let limit = limit.max(LONGEST_CHARACTER);
        if rest.len() <= limit {
            return rest.len();
        }
        match memchr::memrchr(b'\n', &rest[..limit]) {
            Some(newline) if newline >= limit / 2 => newline + 1,
            _ => character_start(rest, limit),
        }
    };
    let length = within(limit);
    if str::from_utf8(&rest[..length]).is_ok() { length } else { within(limit / BINARY_GROWTH) }
}

/// `index`, or the start of the character that it falls inside.
fn character_start(bytes: &[u8], index: usize) -> usize {
    let covers_index = |&start: &usize| {
        let window = &bytes[start..bytes.len().min(start + LONGEST_CHARACTER)];
        let first = window.utf8_chunks().next().and_then(|chunk| chunk.valid().chars().next());
        first.is_some_and(|character| start + character.len_utf8() > index)
    };
    (index.saturating_sub(LONGEST_CHARACTER - 1)..index).find(covers_index).unwrap_or(index)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn keep(pages: &Pages, bytes: usize) -> Vec<u8> {
        let delivery = Delivery { reply_limit: 8, output_limit: u64::MAX, ..Delivery::default() };
        let id = pages.first(vec![b'x'; bytes], &delivery).place.unwrap().id;
        json!({"id": id, "offset": 8}).to_string().into()
    }

    #[test]
    fn pages_of_any_size_hold_whole_characters_and_make_headway() {
        let text = "aé€😀\n😀😀€é".repeat(5);
        for limit in 0..40 {
            let mut rest = text.as_str();
            while !rest.is_empty() {
                let length = page_length(rest.as_bytes(), limit);
                assert!((1..=limit.max(LONGEST_CHARACTER)).contains(&length));
                rest = rest.get(length..).expect("a cut between characters");
            }
        }
    }

    #[tokio::test]
    async fn the_oldest_outputs_make_room() {
        let pages = Pages::default();
        let many: Vec<_> = (0..=KEPT_OUTPUTS).map(|_| keep(&pages, 100)).collect();
        assert!(pages.read(&many[0]).is_err() && pages.read(&many[1]).is_ok());
        let large = [keep(&pages, KEPT_BYTES / 2 + 1), keep(&pages, KEPT_BYTES / 2)];
        assert!(pages.read(&large[0]).is_err() && pages.read(&large[1]).is_ok());
    }

    #[tokio::test]
    async fn an_output_is_forgotten_when_its_time_is_up() {
        let pages = Pages { lifetime: Duration::ZERO, ..Pages::default() };
        let arguments = keep(&pages, 100);
        assert!(pages.read(&arguments).is_ok());
        while !lock(&pages.kept).iter().all(|kept| kept.expiry.is_finished()) {
            tokio::task::yield_now().await;
        }
        assert!(pages.read(&arguments).is_err());
    }
}
