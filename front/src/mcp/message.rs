//! From a client's bytes to a message for rmcp, or to the error that answers them.
//!
//! The arguments of a call are lifted out first and travel beside the message as the client wrote
//! them. So numbers keep their digits, objects their order, and no tree is built of a large input.

use std::borrow::Cow;
use std::sync::Arc;

use bytes::Bytes;
use rmcp::ErrorData;
use rmcp::model::{
    CallToolRequest, ClientJsonRpcMessage, JsonRpcRequest, RequestId, ServerJsonRpcMessage,
};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use toolcell_proto::MAX_REQUEST_BYTES;

use super::budget::{Budget, Charge};
use super::outline::Outline;

pub const REQUEST_TOO_LARGE: &str = "the request is over the limit of 16 MiB. Put large input in \
    a file inside a root, and name it in `files`";

/// All of a message but the arguments is parsed into a tree many times its size.
const MAX_ENVELOPE_BYTES: usize = 1 << 20;

/// Travels in a request's extensions, until its handler is done.
#[derive(Clone)]
pub struct Luggage {
    /// A JSON object, or empty.
    pub arguments: Bytes,
    _charge: Option<Arc<Charge>>,
}

/// A message that cannot be handled.
pub struct Rejection {
    id: Option<RequestId>,
    error: Box<ErrorData>,
}

impl Rejection {
    fn of(text: &[u8], error: ErrorData) -> Self {
        let mut outline = Outline::default();
        outline.push(text);
        Self { id: outline.id(), error: error.into() }
    }

    fn unreadable(text: &[u8], error: serde_json::Error) -> Self {
        let error = if error.is_data() {
            ErrorData::invalid_request(format!("this is not a JSON-RPC message: {error}"), None)
        } else {
            ErrorData::parse_error(format!("the message cannot be read as JSON: {error}"), None)
        };
        Self::of(text, error)
    }

    pub fn answer(self) -> ServerJsonRpcMessage {
        ServerJsonRpcMessage::error(*self.error, self.id)
    }
}

/// Gathers one message. Past the size limit it keeps only enough to answer.
#[derive(Default)]
pub struct Collector {
    text: Vec<u8>,
    too_large: Option<Outline>,
}

impl Collector {
    pub fn push(&mut self, bytes: &[u8]) {
        if self.too_large.is_none() && self.text.len() + bytes.len() <= MAX_REQUEST_BYTES {
            return self.text.extend_from_slice(bytes);
        }
        let outline = self.too_large.get_or_insert_default();
        outline.push(&std::mem::take(&mut self.text));
        outline.push(bytes);
    }

    pub fn finish(self) -> Result<Bytes, Rejection> {
        let Some(outline) = self.too_large else { return Ok(self.text.into()) };
        let error = ErrorData::invalid_request(REQUEST_TOO_LARGE, None);
        Err(Rejection { id: outline.id(), error: error.into() })
    }
}

/// A message that has been checked and parted from its arguments.
pub struct Incoming {
    pub message: ClientJsonRpcMessage,
    /// The text of `message`.
    pub text: Bytes,
    pub luggage: Luggage,
}

#[derive(Deserialize)]
struct Envelope<'a> {
    #[serde(borrow, default)]
    method: Cow<'a, str>,
    #[serde(borrow)]
    params: Option<Params<'a>>,
    #[serde(borrow, default, deserialize_with = "even_null")]
    id: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Params<'a> {
    #[serde(borrow, default, deserialize_with = "even_null")]
    arguments: Option<&'a RawValue>,
}

fn even_null<'a, D: Deserializer<'a>>(deserializer: D) -> Result<Option<&'a RawValue>, D::Error> {
    Deserialize::deserialize(deserializer).map(Some)
}

impl Incoming {
    /// A request waits here for its place. A notification, such as a cancellation, does not.
    pub async fn decode(
        whole: &Bytes,
        mut charge: Charge,
        budget: &Budget,
    ) -> Result<Self, Rejection> {
        let invalid = |why| Rejection::of(whole, ErrorData::invalid_request(why, None));
        let unreadable = |error| Rejection::unreadable(whole, error);
        if whole.trim_ascii_start().starts_with(b"[") {
            return Err(invalid("batches are not supported; send each message by itself"));
        }
        let Envelope { method, params, id } = serde_json::from_slice(whole).map_err(unreadable)?;
        let is_call = method == "tools/call";

        let (text, arguments) = match params.and_then(|params| params.arguments) {
            Some(arguments) if is_call || method == "prompts/get" => lift(whole, arguments.get()),
            _ => (whole.clone(), Bytes::new()),
        };
        if text.len() > MAX_ENVELOPE_BYTES {
            return Err(invalid("apart from its arguments, a message may hold at most 1 MiB"));
        }
        // rmcp tries each kind of message in turn, which a call need not wait for.
        let message = match is_call.then(|| serde_json::from_slice(&text)) {
            Some(Ok(JsonRpcRequest::<CallToolRequest> { id, request, .. })) => {
                ClientJsonRpcMessage::request(request.into(), id)
            }
            _ => serde_json::from_slice(&text).map_err(unreadable)?,
        };
        if id.is_some() && matches!(message, ClientJsonRpcMessage::Notification(_)) {
            return Err(invalid("an id must be a string or an integer"));
        }
        // A subscription lasts as long as its client, so those have a bound of their own.
        let is_charged =
            matches!(message, ClientJsonRpcMessage::Request(_)) && method != "subscriptions/listen";
        if is_charged {
            budget.admit(&mut charge).await;
        }
        let charge = is_charged.then(|| Arc::new(charge));
        Ok(Self { message, text, luggage: Luggage { arguments, _charge: charge } })
    }
}

/// The message with `{}` in place of `arguments`, a part of it; and those arguments.
fn lift(whole: &Bytes, arguments: &str) -> (Bytes, Bytes) {
    let lifted = match arguments {
        "null" => Bytes::new(),
        object if object.starts_with('{') => whole.slice_ref(object.as_bytes()),
        // Left in place, for rmcp to refuse.
        _ => return (whole.clone(), Bytes::new()),
    };
    let start = arguments.as_ptr().addr() - whole.as_ptr().addr();
    ([&whole[..start], b"{}", &whole[start + arguments.len()..]].concat().into(), lifted)
}
