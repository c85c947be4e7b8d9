//! `toolcell call`.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::process::ExitCode;

use futures_util::stream;
use serde_json::value::{RawValue, to_raw_value};
use toolcell_proto::MAX_REQUEST_BYTES;
use toolcell_proto::delivery::Form;
use toolcell_proto::end::Outcome;
use toolcell_proto::start::Target;

use super::relay::{Pace, relay};
use crate::daemon::{Call, Purpose};
use crate::mcp::REQUEST_TOO_LARGE;
use crate::{Error, cli, tell};

pub async fn run(flags: cli::Call) -> Result<ExitCode, Error> {
    let arguments = arguments(flags.json, flags.arguments)?;
    let daemon = super::daemon(&flags.daemon, Purpose::Command);
    let call =
        Call::start(&daemon, Target::Tool(flags.tool), arguments.into(), stream::empty()).await?;
    let (form, end) = relay(call, Pace::Tool).await?;
    if end.outcome() != Outcome::Success {
        return Err(end.message.into());
    }
    if form == Form::Full && end.exit_code() != 0 {
        tell(format_args!("the tool's exit code was {}", end.exit_code()));
    }
    if !end.message.is_empty() {
        tell(end.message);
    }
    Ok(ExitCode::SUCCESS)
}

/// Values stay raw text, so that numbers keep their digits and objects their order.
fn arguments(json: Option<String>, pairs: Vec<(String, String)>) -> Result<Vec<u8>, Error> {
    let json = match json {
        Some(json) if json == "-" => read_stdin()?,
        json => json.unwrap_or_else(|| "{}".into()).into(),
    };
    let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&json);
    let mut object: BTreeMap<String, Box<RawValue>> = serde_json::from_slice(json)
        .map_err(|error| format!("--json needs a JSON object: {error}"))?;

    for (name, value) in toolcell_proto::pairs::into_arguments(pairs) {
        if object.contains_key(&name) {
            return Err(format!("`{name}` is given both in --json and as {name}=VALUE").into());
        }
        object.insert(name, to_raw_value(&value)?);
    }
    Ok(serde_json::to_vec(&object)?)
}

fn read_stdin() -> Result<Vec<u8>, Error> {
    let mut json = Vec::new();
    io::stdin().take(MAX_REQUEST_BYTES as u64 + 1).read_to_end(&mut json)?;
    if json.len() > MAX_REQUEST_BYTES { Err(REQUEST_TOO_LARGE.into()) } else { Ok(json) }
}
