//! `toolcell call`.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::process::ExitCode;

use futures_util::stream;
use serde_json::value::{RawValue, to_raw_value};
use toolcell_proto::call_event::Event;
use toolcell_proto::delivery::Form;
use toolcell_proto::end::Outcome;
use toolcell_proto::start::Target;
use toolcell_proto::{End, MAX_REQUEST_BYTES};

use crate::daemon::{Call, Purpose};
use crate::mcp::REQUEST_TOO_LARGE;
use crate::{Error, cli, tell};

pub async fn run(flags: cli::Call) -> Result<ExitCode, Error> {
    let arguments = arguments(flags.json, flags.arguments)?;
    let daemon = super::daemon(&flags.daemon, Purpose::Command);
    let call =
        Call::start(&daemon, Target::Tool(flags.tool), arguments.into(), stream::empty()).await?;
    let (form, end) = relay(call).await?;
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

/// Copies a call's stdout and stderr to ours as they come.
pub async fn relay(mut call: Call) -> Result<(Form, End), Error> {
    // The standard library's handle would split each chunk at its last newline.
    let mut stdout = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let mut form = Form::Text;
    loop {
        match call.next().await? {
            Event::Admitted(admitted) => form = admitted.delivery.unwrap_or_default().form(),
            Event::Stdout(bytes) => stdout.write_all(&bytes).map_err(|error| {
                io::Error::new(error.kind(), format!("cannot write the output: {error}"))
            })?,
            Event::Stderr(bytes) => drop(io::stderr().write_all(&bytes)),
            Event::End(end) => return Ok((form, end)),
        }
    }
}

/// Values stay raw text, so that numbers keep their digits and objects their order.
fn arguments(json: Option<String>, pairs: Vec<(String, String)>) -> Result<Vec<u8>, Error> {
    let json = match json {
        Some(json) if json == "-" => read_stdin()?,
        json => json.unwrap_or_else(|| "{}".into()).into(),
    };
    let mut object: BTreeMap<String, Box<RawValue>> = serde_json::from_slice(&json)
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
