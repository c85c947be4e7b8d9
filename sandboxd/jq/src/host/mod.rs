//! Runs a query on the host's jq: feeds it its input, and passes on what it prints.

mod feed;
mod feeder;
mod places;
mod relay;

use std::ffi::OsString;
use std::fs;
use std::io::{self, Write};
use std::sync::{Arc, Mutex};

use sandboxd_launcher::{HostJq, RunningJq};

use crate::failure::{BAD_FILTER, Failure, FilterErrors};
use crate::filter::{Query, start_of_body};
use crate::input::{Content, PIECE_SIZE, Source};
use crate::printer::Printer;
use crate::verbatim::print;
pub use feed::Feed;
use feeder::Fed;
use places::Places;
use relay::Relay;

/// After a halt, jq 1.6 goes on to the next input and forgets the exit code, unless no input is left.
/// It is told from later versions by the lack of `pick`.
const FINAL_HALT: &str = "def __drain: if any(builtins[]; . == \"pick/1\") then empty else inputs | empty end; \
    def __halt: halt; def __halt($code): halt_error($code); \
    def halt: __drain, __halt; def halt_error($code): __drain, __halt($code); \
    def halt_error: halt_error(5); ";

/// jq 1.6 takes an error whose message is null for no output. Later versions stop before the comma.
const NULL_ERROR: &str = "def __error: error; def error: __error, (\"null\" | __error); \
    def error(message): message | error; ";

pub fn version(jq: HostJq) -> Result<u8, Failure> {
    let name = format!("{}\n", jq.program.display());
    let RunningJq { mut stdout, mut stderr, process, .. } =
        jq.start(&["--version".into()]).map_err(broken)?;
    io::copy(&mut stdout, &mut io::stdout()).map_err(broken)?;
    io::copy(&mut stderr, &mut io::stderr()).map_err(broken)?;
    print(name.as_bytes())?;
    process.wait().map_err(broken)
}

/// Returns the exit code.
pub fn run(
    query: &Query,
    mut sources: Vec<Source>,
    jq: HostJq,
    out: impl Write,
) -> Result<u8, Failure> {
    let mut arguments = flags(query, sources.iter().any(|source| source.content.is_live()))?;
    let has_sources = !sources.is_empty();
    let wants_places = has_sources && query.mentions(&["input_filename", "input_line_number"]);
    let halts = has_sources && query.mentions(&["halt", "halt_error"]);
    let raises = query.mentions(&["error"]);
    let body = (wants_places || halts || raises).then(|| start_of_body(&query.filter)).flatten();
    let (mut prefix, mut promised) = (String::new(), None);
    if body.is_some() {
        prefix.extend(halts.then_some(FINAL_HALT));
        prefix.extend(raises.then_some(NULL_ERROR));
        if wants_places {
            let places = promised.insert(places_ahead(query, &mut sources)?);
            let (definitions, tables) = places.definitions(query.filter.contains("$ARGS"));
            prefix += &definitions;
            arguments.extend(tables);
        }
    }
    // `--` does not keep jq 1.6 from taking a filter for an option. A space does.
    if query.filter.starts_with('-') {
        prefix.push(' ');
    }
    let (head, rest) = query.filter.split_at(body.unwrap_or(0));
    arguments.push(format!("{head}{prefix}{rest}").into());

    let RunningJq { stdin, stdout, stderr, process } = jq.start(&arguments).map_err(broken)?;
    // jq may be waiting for this core, and is far from reading its input.
    std::thread::yield_now();
    let fed = Arc::new(Fed::default());
    if has_sources {
        feeder::start(Feed::new(query, sources, PIECE_SIZE), stdin, promised, fed.clone())
            .map_err(broken)?;
    } else {
        drop(stdin);
    }
    let printer = Printer::new(query.style, out);
    let mut relay =
        Relay { query, fed: &fed, prefix: &prefix, printer, errors: FilterErrors::default() };
    relay.until_closed([stdout, stderr])?;
    relay.printer.finish()?;
    let code = relay.errors.conclude(process.wait().map_err(broken)?, &query.hints);
    match fed.failure.get() {
        Some(failure) if code != BAD_FILTER => Err(failure.clone()),
        _ => Ok(code),
    }
}

fn broken(error: io::Error) -> Failure {
    Failure::new(format_args!("cannot run the host's jq: {error}"))
}

fn flags(query: &Query, is_live: bool) -> Result<Vec<OsString>, Failure> {
    let style = query.style;
    let switches = [
        ("-n", query.null_input),
        ("-s", query.slurp && !query.raw_input),
        ("-r", style.raw && !style.collect),
        ("-c", style.compact || style.collect),
        ("-S", style.sort_keys),
        ("--unbuffered", is_live),
    ];
    let mut flags: Vec<OsString> =
        switches.iter().filter(|(_, on)| *on).map(|(flag, _)| flag.into()).collect();
    for (name, value) in query.variables()?.iter() {
        flags.extend(["--argjson", name.as_str(), &value.to_json()].map(OsString::from));
    }
    Ok(flags)
}

/// Finds where each source will start. With several, that takes reading them all beforehand.
fn places_ahead(query: &Query, sources: &mut [Source]) -> Result<Places, Failure> {
    if let [only] = sources {
        return Ok(Places(vec![(0, only.name.clone())]));
    }
    for source in sources.iter_mut().filter(|source| source.content.is_live()) {
        if let Content::File(path) = &source.content {
            let bytes = fs::read(path).map_err(|error| Failure::reading(&source.name, error))?;
            source.content = Content::Bytes(bytes);
        }
    }
    let places = Mutex::default();
    Feed::new(query, sources.to_vec(), PIECE_SIZE).write_to(io::sink(), &places)?;
    Ok(places.into_inner().expect("nothing panics with the lock"))
}
