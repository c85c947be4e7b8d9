//! From a client's bytes to a message for rmcp, or to the error that answers them.
//!
//! The arguments of a call are lifted out first and travel beside the message as the client wrote
//! them. So numbers keep their digits, objects their order, and no tree is built of a large input.

use std::borrow::Cow;
use std::sync::Arc;

use bytes::Bytes;
use rmcp::ErrorData;
use rmcp::model::{
    CallToolRequest, ClientJsonRpcMessage, ClientNotification, ClientRequest, JsonRpcRequest,
    ProtocolVersion, RequestId, ServerJsonRpcMessage,
};
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use toolcell_proto::MAX_REQUEST_BYTES;

use super::budget::{Budget, Charge, Reservation};
use super::outline::Outline;

pub const REQUEST_TOO_LARGE: &str = "the request is over the limit of 16 MiB. Put large input in \
    a file inside a root, and name it in `files`";

/// The one revision that has JSON-RPC batches.
pub const BATCH_REVISION: ProtocolVersion = ProtocolVersion::V_2025_03_26;

/// As many calls as the daemon lets wait, so that it takes a whole batch.
const MAX_MEMBERS: usize = 256;

/// All of a message but the arguments is parsed into a tree many times its size.
const MAX_ENVELOPE_BYTES: usize = 1 << 20;

/// Travels in a request's extensions, until its handler is done.
#[derive(Clone)]
pub struct Luggage {
    /// A JSON object, or empty.
    pub arguments: Bytes,
    /// The transport keeps this until it has counted the answer.
    pub reservation: Reservation,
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

    fn invalid(text: &[u8], why: impl Into<Cow<'static, str>>) -> Self {
        Self::of(text, ErrorData::invalid_request(why, None))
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

impl Incoming {
    /// The revision that it asks for, if it is a handshake. One that we know is always granted.
    pub fn handshake(&self) -> Option<&ProtocolVersion> {
        let ClientJsonRpcMessage::Request(request) = &self.message else { return None };
        let ClientRequest::InitializeRequest(hello) = &request.request else { return None };
        Some(&hello.params.protocol_version)
    }

    /// The request that it cancels, if any.
    pub fn cancels(&self) -> Option<&RequestId> {
        let ClientJsonRpcMessage::Notification(message) = &self.message else { return None };
        let ClientNotification::CancelledNotification(it) = &message.notification else {
            return None;
        };
        it.params.request_id.as_ref()
    }

    pub fn request_id(&self) -> Option<&RequestId> {
        let ClientJsonRpcMessage::Request(request) = &self.message else { return None };
        Some(&request.id)
    }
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

/// A line or a body, or a member of the batch that it held.
pub struct Received {
    text: Bytes,
    charge: Charge,
    is_member: bool,
}

impl Received {
    pub fn new(text: Bytes, charge: Charge) -> Self {
        Self { text, charge, is_member: false }
    }

    pub fn is_batch(&self) -> bool {
        self.text.trim_ascii_start().starts_with(b"[")
    }

    pub fn into_members(self) -> Result<Vec<Self>, Rejection> {
        let Self { text, charge, .. } = self;
        let unreadable = |error| Rejection::unreadable(&text, error);
        // Counted first, which takes no memory.
        let count = serde_json::from_slice::<Vec<IgnoredAny>>(&text).map_err(unreadable)?.len();
        if !(1..=MAX_MEMBERS).contains(&count) {
            let why =
                format!("a batch holds 1 to {MAX_MEMBERS} messages, and this one has {count}");
            return Err(Rejection::invalid(&text, why));
        }
        let members: Vec<&RawValue> = serde_json::from_slice(&text).map_err(unreadable)?;
        let batch = Arc::new(charge);
        let member = |member: &RawValue| Self {
            text: text.slice_ref(member.get().as_bytes()),
            charge: Charge::within(batch.clone()),
            is_member: true,
        };
        Ok(members.into_iter().map(member).collect())
    }

    /// A request waits here for its place. A notification, such as a cancellation, does not.
    pub async fn decode(self, budget: &Budget) -> Result<Incoming, Rejection> {
        if self.is_batch() {
            let why = if self.is_member {
                "a batch cannot hold another"
            } else {
                "only revision 2025-03-26 has batches; send each message by itself"
            };
            return Err(Rejection::invalid(&self.text, why));
        }
        let Self { text, mut charge, is_member } = self;
        let whole = &text;
        let invalid = |why| Rejection::invalid(whole, why);
        let unreadable = |error| Rejection::unreadable(whole, error);
        let Envelope { method, params, id } = serde_json::from_slice(whole).map_err(unreadable)?;
        if is_member && method == "initialize" {
            return Err(invalid("`initialize` cannot be part of a batch"));
        }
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
        let luggage = Luggage { arguments, reservation: Reservation::default(), _charge: charge };
        Ok(Incoming { message, text, luggage })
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
