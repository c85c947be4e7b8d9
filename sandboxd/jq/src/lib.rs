//! The steps that run inside a cell without being an operator's program: jq on either engine, shape,
//! the text steps, and a few small ones. Filters and documents are parsed only here.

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
mod text;
mod time_zone;
mod verbatim;

use std::io;

use sandboxd_launcher::builtin::{self, Builtin, Context, Hints, Input, Jq};

use doubts::Doubts;
use failure::{Failure, say};
use filter::Query;
use input::PIECE_SIZE;
use verbatim::{check_json, copy, print};

pub struct Engine;

impl builtin::Engine for Engine {
    /// Asks the processor for its features, which is slow in a virtual machine. Compiling a filter
    /// could seed the hash of jq's objects, so that is left to `warm`.
    fn prepare() {
        embedded::parse_common_builtins();
        let _ = qj::io::simd::SimdParser::new().parse(b"[]", 0, 2);
        std::hint::black_box(memchr::memchr2(b'a', b'b', std::hint::black_box(b"c")));
    }

    fn warm() {
        if let Ok((query, sources)) = Query::settle(small_call()) {
            let _ = embedded::run(&query, sources, 1, io::sink());
        }
    }

    fn warm_for_host_jq() {
        if let Ok((query, sources)) = Query::settle_for_host(small_call()) {
            let _ = host::Feed::new(&query, sources, PIECE_SIZE)
                .write_to(io::sink(), &Default::default());
        }
    }

    fn run(step: Builtin, cell: Context) -> u8 {
        let outcome = match step {
            Builtin::Jq(call) => jq(call, cell),
            Builtin::Shape(call) => {
                shape::describe(call, PIECE_SIZE).and_then(|text| print(text.as_bytes()))
            }
            Builtin::Text(call) => text::run(call),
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
    time_zone::check(&query)?;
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

fn small_call() -> Jq {
    let bytes = br#"{"a":[{"b":1,"c":"d"}]}"#.to_vec();
    plain_call(".a | map(select(.b + 1))", Input::Text { name: String::new(), bytes })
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
