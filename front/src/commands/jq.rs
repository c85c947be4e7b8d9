//! `toolcell jq`.

use std::collections::{BTreeMap, HashSet};
use std::io::{self, Read};
use std::os::fd::{AsRawFd, OwnedFd};
use std::process::ExitCode;

use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use serde::{Serialize, Serializer};
use serde_json::value::{RawValue, to_raw_value};
use tokio::sync::{mpsc, oneshot};
use toolcell_proto::end::Outcome;
use toolcell_proto::start::Target;
use toolcell_proto::{End, MAX_CHUNK_BYTES};

use super::relay::{Pace, relay};
use crate::cli::{DaemonFlags, Jq};
use crate::daemon::{Call, Purpose};
use crate::{Error, tell};

/// jq's exit codes for a problem of usage, and for an error while it runs.
const USAGE: u8 = 2;
const RUNTIME_ERROR: u8 = 5;

type Variables = Vec<(String, Box<RawValue>)>;

#[derive(Serialize)]
struct Arguments<'a> {
    filter: &'a str,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    files: &'a [String],
    raw: bool,
    compact: bool,
    sort_keys: bool,
    slurp: bool,
    /// Left out, it is worked out from the filter.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    null_input: bool,
    raw_input: bool,
    #[serde(serialize_with = "as_object")]
    vars: Variables,
    /// An unset TZ means the host's zone, and an empty one UTC.
    #[serde(skip_serializing_if = "Option::is_none")]
    time_zone: Option<String>,
}

fn as_object<S: Serializer>(variables: &Variables, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(variables.iter().map(|(name, value)| (name, value)))
}

pub async fn run(mut flags: Jq) -> Result<ExitCode, Error> {
    let _inherited = name_stdin_for_the_daemon(&mut flags.files)?;
    let arguments = serde_json::to_vec(&Arguments {
        filter: &flags.filter,
        files: &flags.files,
        raw: flags.raw_output,
        compact: flags.compact_output,
        sort_keys: flags.sort_keys,
        slurp: flags.slurp,
        null_input: flags.null_input,
        raw_input: flags.raw_input,
        vars: variables(&flags)?,
        time_zone: std::env::var_os("TZ").map(|zone| zone.to_string_lossy().into()),
    })?;
    // `jq -n` in a shell loop must leave the loop's stdin alone. It can only read through a
    // builtin with "input" in its name.
    let reads_stdin =
        flags.files.is_empty() && (!flags.null_input || flags.filter.contains("input"));
    let (failed, read_error) = oneshot::channel();
    let input = if reads_stdin { stdin_chunks(failed)?.boxed() } else { stream::empty().boxed() };

    let daemon = super::daemon(&DaemonFlags { jq: flags.jq, ..Default::default() }, Purpose::Shell);
    let call = Call::start(&daemon, Target::Tool("jq".into()), arguments.into(), input).await?;
    tokio::select! {
        relayed = relay(call, Pace::Reader) => Ok(conclude(&relayed?.1).into()),
        Ok(error) = read_error => Err(format!("cannot read stdin: {error}").into()),
    }
}

/// Says what jq's own stderr has not, and gives the exit code.
fn conclude(end: &End) -> u8 {
    let code = u8::try_from(end.exit_code()).ok().filter(|&code| code != 0);
    match (end.outcome(), code) {
        (Outcome::Success, _) => code.unwrap_or(0),
        (Outcome::Failed, Some(code)) => code,
        (outcome, _) => {
            tell(&end.message);
            if outcome == Outcome::Refused { USAGE } else { code.unwrap_or(RUNTIME_ERROR) }
        }
    }
}

/// As in jq, the first value given for a name counts.
fn variables(flags: &Jq) -> Result<Variables, Error> {
    let strings = flags.arg.as_chunks().0.iter().map(|pair| (pair, false));
    let json = flags.argjson.as_chunks().0.iter().map(|pair| (pair, true));
    let in_order: BTreeMap<_, _> = flags.variable_places.iter().zip(strings.chain(json)).collect();
    let mut names = HashSet::new();
    let mut variables = Variables::new();
    for ([name, text], is_json) in
        in_order.into_values().filter(|([name, _], _)| names.insert(name))
    {
        let value = if is_json { RawValue::from_string(text.clone()) } else { to_raw_value(text) };
        let value =
            value.map_err(|error| format!("the value of --argjson {name} is not JSON: {error}"))?;
        variables.push((name.clone(), value));
    }
    Ok(variables)
}

/// The daemon's own stdin is our connection, so ours must reach it another way: as chunks when
/// it is the only input, and among files as a descriptor that the daemon inherits.
fn name_stdin_for_the_daemon(files: &mut Vec<String>) -> io::Result<Option<OwnedFd>> {
    let is_stdin = |name: &String| ["-", "/dev/stdin", "/dev/fd/0"].contains(&name.as_str());
    if files.iter().all(is_stdin) {
        files.clear();
    }
    if !files.iter().any(is_stdin) {
        return Ok(None);
    }
    let copy = nix::unistd::dup(io::stdin())?;
    for name in files.iter_mut().filter(|name| is_stdin(name)) {
        *name = format!("/dev/fd/{}", copy.as_raw_fd());
    }
    Ok(Some(copy))
}

/// Reads on a thread, since stdin may be a file or a terminal. After a read error the
/// stream never ends: part of the input must not pass for all of it.
fn stdin_chunks(failed: oneshot::Sender<io::Error>) -> io::Result<impl Stream<Item = Bytes>> {
    let (sender, mut chunks) = mpsc::channel(8);
    std::thread::Builder::new().name("stdin".into()).spawn(move || {
        let mut buffer = vec![0; MAX_CHUNK_BYTES];
        loop {
            match io::stdin().read(&mut buffer) {
                Ok(0) => return,
                Ok(size) => drop(sender.blocking_send(Bytes::copy_from_slice(&buffer[..size]))),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => {
                    std::mem::forget(sender);
                    return drop(failed.send(error));
                }
            }
            if sender.is_closed() {
                return;
            }
        }
    })?;
    Ok(stream::poll_fn(move |context| chunks.poll_recv(context)))
}
