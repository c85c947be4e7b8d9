//! A call's output as an MCP result.
//!
//! On success the first block is the output itself, and all that we add goes in a second. On
//! failure the cause comes first, so that part of an answer is never read as the answer.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};
use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};
use serde_json::json;
use toolcell_proto::delivery::Form;
use toolcell_proto::end::Outcome;

use super::output::Output;
use super::pages::{self, Page, Pages, Place};

const NO_OUTPUT: &str = "The call succeeded with no output. If you expected some, check the \
    names and values in the arguments against the data, or try a broader query.";
const NOT_UTF8: &str = "The output is not UTF-8. In the text, U+FFFD stands for the bytes that \
    are not; the attached blob holds every byte.";
const OUTPUT_URI: &str = "toolcell://output";
const BINARY: &str = "application/octet-stream";

pub fn tool_result(output: Output, pages: &Pages) -> CallToolResult {
    match (output.end.outcome(), output.delivery.form()) {
        (Outcome::Success, Form::Full) => full(output, pages),
        (Outcome::Success, Form::Media) if !output.stdout.is_empty() => media(output),
        (Outcome::Success, _) => {
            let mut notes = vec![output.end.message, stderr_note(&output.stderr)];
            if output.stdout.is_empty() {
                notes.insert(0, NO_OUTPUT.into());
            }
            page_result(&pages.first(output.stdout, &output.delivery), notes)
        }
        _ => failure(output, pages),
    }
}

pub fn page_result(page: &Page, mut notes: Vec<String>) -> CallToolResult {
    let shown = Shown::of(page);
    notes.splice(..0, shown.notes);
    let blocks = [Some(ContentBlock::text(shown.text)), joined(notes), shown.blob];
    CallToolResult::success(blocks.into_iter().flatten().collect())
}

pub fn error(message: impl Into<String>) -> CallToolResult {
    CallToolResult::error(vec![ContentBlock::text(message)])
}

/// The cause of a failed call, with the tool's own words.
pub fn cause(output: &Output) -> String {
    [output.end.message.trim_end(), &stderr_note(&output.stderr)].join("\n").trim().into()
}

pub fn resource(uri: String, output: Output) -> ResourceContents {
    let contents = match String::from_utf8(output.stdout) {
        Ok(text) => ResourceContents::text(text, uri),
        Err(binary) => blob(binary.as_bytes(), uri),
    };
    match output.delivery.mime_type {
        unknown if unknown.is_empty() => contents,
        mime_type => contents.with_mime_type(mime_type),
    }
}

fn failure(output: Output, pages: &Pages) -> CallToolResult {
    let mut notes = vec![cause(&output)];
    let mut partial = Vec::new();
    if output.delivery.form() == Form::Media && !output.stdout.is_empty() {
        let (size, mime_type) = (output.stdout.len(), &output.delivery.mime_type);
        notes.push(format!("The {size} bytes of unfinished {mime_type} output were left out."));
    } else if !output.stdout.is_empty() {
        let shown = Shown::of(&pages.first(output.stdout, &output.delivery));
        notes.push("The next block is the output so far. It may be incomplete.".into());
        notes.extend(shown.notes);
        partial.push(ContentBlock::text(shown.text));
        partial.extend(shown.blob);
    }
    CallToolResult::error(joined(notes).into_iter().chain(partial).collect())
}

fn full(output: Output, pages: &Pages) -> CallToolResult {
    let page = pages.first(output.stdout, &output.delivery);
    let mut shown = Shown::of(&page);
    let stderr = String::from_utf8_lossy(&output.stderr);
    if matches!(stderr, Cow::Owned(_)) {
        shown.notes.push("In stderr, U+FFFD stands for bytes that are not UTF-8.".into());
    }
    shown.notes.extend(Some(output.end.message).filter(|message| !message.is_empty()));
    let mut report = json!({
        "stdout": shown.text,
        "stderr": stderr,
        "exit_code": output.end.exit_code,
        "truncated": page.place.is_some(),
        "output_id": page.place.map(|place| place.id),
    });
    // Some clients show nothing but the structured content.
    if !shown.notes.is_empty() {
        report["note"] = shown.notes.join("\n").into();
    }
    let mut result = CallToolResult::structured(report);
    result.content.extend(shown.blob);
    result
}

fn media(output: Output) -> CallToolResult {
    let mime_type = output.delivery.mime_type;
    let block = match mime_type.split_once('/') {
        Some(("image", _)) => ContentBlock::image(BASE64_STANDARD.encode(output.stdout), mime_type),
        Some(("audio", _)) => ContentBlock::audio(BASE64_STANDARD.encode(output.stdout), mime_type),
        _ => ContentBlock::resource(blob(&output.stdout, OUTPUT_URI).with_mime_type(mime_type)),
    };
    let notes = joined(vec![output.end.message, stderr_note(&output.stderr)]);
    CallToolResult::success([block].into_iter().chain(notes).collect())
}

/// A page as text, and whatever it takes to say how that differs from the output.
struct Shown {
    text: String,
    notes: Vec<String>,
    blob: Option<ContentBlock>,
}

impl Shown {
    fn of(page: &Page) -> Self {
        let mut notes = Vec::from_iter(page.place.as_ref().map(place_note));
        let text = String::from_utf8_lossy(&page.bytes);
        let blob = matches!(text, Cow::Owned(_)).then(|| {
            notes.push(NOT_UTF8.into());
            ContentBlock::resource(blob(&page.bytes, OUTPUT_URI))
        });
        Self { text: text.into_owned(), notes, blob }
    }
}

fn place_note(Place { id, start, end, total }: &Place) -> String {
    if end == total {
        return format!("This is the end of the output: bytes {start} to {end} of {total}.");
    }
    format!(
        "The output was cut: this is bytes {start} to {end} of {total}. Ask for less, or call {} \
         with {} for the next page.",
        pages::TOOL_NAME,
        json!({"id": id, "offset": end}),
    )
}

fn stderr_note(stderr: &[u8]) -> String {
    match String::from_utf8_lossy(stderr.trim_ascii_end()) {
        Cow::Borrowed("") => String::new(),
        Cow::Borrowed(text) => format!("stderr:\n{text}"),
        Cow::Owned(text) => format!("stderr (U+FFFD stands for bytes that are not UTF-8):\n{text}"),
    }
}

fn joined(mut notes: Vec<String>) -> Option<ContentBlock> {
    notes.retain(|note| !note.is_empty());
    (!notes.is_empty()).then(|| ContentBlock::text(notes.join("\n")))
}

fn blob(bytes: &[u8], uri: impl Into<String>) -> ResourceContents {
    ResourceContents::blob(BASE64_STANDARD.encode(bytes), uri).with_mime_type(BINARY)
}
