//! The steps that run inside a cell without being an operator's program: jq on either engine, shape,
//! and a few small ones. Filters and documents are parsed here and nowhere else.

mod doubts;
mod embedded;
mod failure;
mod filter;
pub mod fuzz;
mod host;
mod input;
mod printer;
mod shape;
#[cfg(test)]
mod tests;

use std::env;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

use sandboxd_launcher::builtin::{self, Builtin, Context, Hints, Input, InputFile, Jq};
use serde_json::value::RawValue;

use doubts::Doubts;
use failure::{Failure, say};
use filter::Query;
use input::{PIECE_SIZE, WholeFile};

pub struct Engine;

impl builtin::Engine for Engine {
    /// Asks the processor for its features, which is slow in a virtual machine. Compiling a filter
    /// could seed the hash of jq's objects, so that is left to `warm`.
    fn prepare() {
        embedded::parse_common_builtins();
        let _ = qj::io::simd::SimdParser::new().parse(b"[]", 0, 2);
        std::hint::black_box(memchr::memchr2(b'a', b'b', std::hint::black_box(b"c")));
    }

    /// Takes the page faults of a small call before anyone waits for it.
    fn warm() {
        let input =
            Input::Text { name: String::new(), bytes: br#"{"a":[{"b":1,"c":"d"}]}"#.to_vec() };
        if let Ok((query, sources)) = Query::settle(plain_call(".a | map(select(.b + 1))", input)) {
            let _ = embedded::run(&query, sources, 1, io::sink());
        }
    }

    fn run(step: Builtin, cell: Context) -> u8 {
        let outcome = match step {
            Builtin::Jq(call) => jq(call, cell),
            Builtin::Shape(call) => {
                shape::describe(call, PIECE_SIZE).and_then(|text| print(text.as_bytes()))
            }
            Builtin::Version => {
                cell.host_jq.map_or_else(|| print(embedded::VERSION.as_bytes()), host::version)
            }
            Builtin::CheckJson => check_json(),
            Builtin::Copy(file) => copy(&file),
            Builtin::Print(text) => print(text.as_bytes()),
        };
        outcome.unwrap_or_else(|failure| {
            say(failure.text);
            failure.code
        })
    }
}

fn jq(call: Jq, cell: Context) -> Result<u8, Failure> {
    let doubts = Doubts::about(&call);
    let settle = if cell.host_jq.is_some() { Query::settle_for_host } else { Query::settle };
    let (query, sources) = settle(call)?;
    check_time_zone(&query)?;
    let out = doubts.watch(io::stdout());
    let code = match cell.host_jq {
        Some(jq) => host::run(&query, sources, jq, out),
        None => embedded::run(&query, sources, embedded::workers(cell.threads, cell.memory), out),
    }?;
    if code == 0
        && let Some(hint) = doubts.hint(&query)
    {
        say(format!("hint: {hint}\n"));
    }
    Ok(code)
}

/// The C library takes a zone that it cannot find for UTC, and says nothing.
fn check_time_zone(query: &Query) -> Result<(), Failure> {
    let zone = env::var("TZ").unwrap_or_default();
    let name = zone.trim_start_matches(':');
    // A rule such as `JST-9` needs no file.
    let needs_file =
        !matches!(name, "" | "UTC" | "GMT") && !name.contains(|c: char| c.is_ascii_digit());
    let folder = env::var_os("TZDIR").unwrap_or("/usr/share/zoneinfo".into());
    if needs_file && query.mentions(&["localtime", "strflocaltime"]) {
        File::open(Path::new(&folder).join(name)).map_err(|error| {
            Failure::new(format_args!("cannot read the time zone {name}: {error}"))
                .hint("correct TZ in the tool's `env`, or install the tzdata package")
        })?;
    }
    Ok(())
}

/// A call with every option off.
fn plain_call(filter: &str, input: Input) -> Jq {
    Jq {
        filter: filter.into(),
        input,
        raw: false,
        compact: false,
        sort_keys: false,
        slurp: false,
        null_input: None,
        raw_input: false,
        vars: None,
        collect: false,
        hints: Hints::default(),
    }
}

fn print(bytes: &[u8]) -> Result<u8, Failure> {
    let mut out = io::stdout();
    out.write_all(bytes).and_then(|()| out.flush()).map_err(Failure::writing)?;
    Ok(0)
}

/// Passes on all that `from` holds, and shows each part to `seen`.
fn pass_on(
    name: &str,
    from: io::Result<impl Read>,
    mut seen: impl FnMut(&[u8]),
) -> Result<u8, Failure> {
    let unreadable = |error| Failure::new(format_args!("cannot read {name}: {error}"));
    let mut from = from.map_err(unreadable)?;
    let mut chunk = vec![0; 64 << 10];
    loop {
        match from.read(&mut chunk).map_err(unreadable)? {
            0 => return Ok(0),
            count => print(&chunk[..count]).map(|_| seen(&chunk[..count]))?,
        }
    }
}

fn copy(file: &InputFile) -> Result<u8, Failure> {
    pass_on(&file.name, WholeFile::open(&file.path), |_| {})
}

/// The output goes on unchanged, so none of what the reader forgives in a file is allowed here.
fn check_json() -> Result<u8, Failure> {
    let mut all = Vec::new();
    pass_on("the tool's output", Ok(io::stdin()), |part| all.extend_from_slice(part))?;
    match serde_json::from_slice::<&RawValue>(&all) {
        Ok(_) => Ok(0),
        Err(error) => {
            let text = format!("the tool's output is not one JSON value: {error}\n");
            Err(Failure { code: failure::BAD_INPUT, text })
        }
    }
}
