//! The main table: toolcell as shipped, over MCP stdio, beside its baselines.

use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde_json::json;
use toolcell_harness::{in_repository, outside, processes, program};

use crate::data::{Data, KB, MB};
use crate::measure::{Contender, Medians, Schedule, medians};
use crate::program::{Program, command};
use crate::stdio::Server;
use crate::work::{Expected, Work};
use crate::{Options, queries, report};

const TOOLCELL: &str = "toolcell";
const WRAPPER: &str = "wrapper";
const BARE: &str = "bare";
const BUBBLEWRAP: &str = "bubblewrap";
const GOJQ: &str = "gojq";

const SMALL: Schedule = Schedule::new(15, 40);
const APART: Schedule = Schedule { pause: Duration::from_millis(10), ..Schedule::new(10, 20) };
const MEDIUM: Schedule = Schedule::new(10, 3);
const LARGE: Schedule = Schedule::new(5, 1);

struct Row {
    name: &'static str,
    schedule: Schedule,
    measure: fn(&Data, Schedule) -> Result<Medians>,
    unit: fn(f64) -> String,
    goals: Vec<Goal>,
}

/// Each names a baseline, or `None` for the best one, then the ratio that is required and the aim.
#[derive(Clone, Copy)]
enum Goal {
    /// The baseline's cost over ours: more is better.
    Gain(Option<&'static str>, f64, f64),
    /// Our cost over the bare programs': less is better.
    Overhead(Option<(f64, f64)>),
}

fn rows() -> Vec<Row> {
    let row = |name, schedule, measure, goals: &[Goal]| Row {
        name,
        schedule,
        measure,
        unit: report::time,
        goals: goals.into(),
    };
    let wrapper = |required, aim| Goal::Gain(Some(WRAPPER), required, aim);
    let (count, whole) = ([Goal::Gain(None, 5.0, 10.0)], [Goal::Gain(None, 2.0, 4.0)]);
    let host_program = [wrapper(1.2, 2.0), Goal::Overhead(Some((1.7, 1.3)))];
    vec![
        row(
            "Small call, back to back",
            SMALL,
            small,
            &[wrapper(4.0, 8.0), Goal::Gain(Some(BARE), 2.0, 3.0)],
        ),
        row("Small call, 10 ms apart", APART, small, &[wrapper(3.0, 5.0)]),
        Row {
            unit: |seconds| format!("{:.0}/s", seconds.recip()),
            ..row(
                "Calls per second, 8 in flight",
                Schedule::new(10, 1),
                in_flight,
                &[wrapper(4.0, 8.0)],
            )
        },
        row(
            "Count in 1 MB, one document",
            MEDIUM,
            |data, schedule| every_jq(data, schedule, &queries::count_in_document(data, MB)),
            &count,
        ),
        row(
            "Count in 1 MB, JSON Lines",
            MEDIUM,
            |data, schedule| every_jq(data, schedule, &queries::count_in_lines(data, MB)),
            &count,
        ),
        row(
            "Count in 50 MB, one document",
            LARGE,
            |data, schedule| every_jq(data, schedule, &queries::count_in_document(data, 50 * MB)),
            &count,
        ),
        row(
            "Count in 50 MB, JSON Lines",
            LARGE,
            |data, schedule| every_jq(data, schedule, &queries::count_in_lines(data, 50 * MB)),
            &count,
        ),
        row(
            "`group_by` in 50 MB",
            LARGE,
            |data, schedule| every_jq(data, schedule, &queries::group_by(data, 50 * MB)),
            &whole,
        ),
        row(
            "`reduce inputs` in 50 MB",
            LARGE,
            |data, schedule| every_jq(data, schedule, &queries::reduce_inputs(data, 50 * MB)),
            &whole,
        ),
        row(
            "`jq_shape` in 50 MB, beside `jq length`",
            LARGE,
            shape,
            &[Goal::Gain(Some(BARE), 2.0, 2.0)],
        ),
        row(
            "5 MB of inline input",
            Schedule::new(10, 1),
            |data, schedule| every_jq(data, schedule, &queries::count_inline(data, 5 * MB)),
            &[wrapper(3.0, 5.0)],
        ),
        row("Small call to the host's jq", SMALL, host_jq, &host_program),
        row("Small call to git", SMALL, git, &host_program),
        row("Small pipeline, grep into wc", SMALL, pipeline, &[Goal::Overhead(None)]),
        row("Start to first result", Schedule::new(10, 1), start, &[wrapper(20.0, 50.0)]),
        Row {
            unit: |kibibytes| format!("{:.1} MiB", kibibytes / 1024.0),
            ..row("Idle memory (PSS)", Schedule::new(3, 1), idle_memory, &[wrapper(4.0, 10.0)])
        },
    ]
}

pub fn run(options: &Options, data: &Data) -> Vec<Result<()>> {
    report::header(&[
        "Work",
        "toolcell",
        "Against",
        "Ratio",
        "Required",
        "Aim",
        "Reached",
        "Other baselines",
    ]);
    let run = |row: Row| {
        let medians =
            (row.measure)(data, row.schedule.shortened(options.quick)).context(row.name)?;
        row.goals.iter().try_for_each(|goal| print(&row, *goal, &medians))
    };
    let outcomes = rows().into_iter().filter(|row| options.selects(row.name)).map(run).collect();
    println!(
        "\nMedians. *wrapper* is FastMCP with no sandbox; *bare* is the same program (jq 1.8 unless \
         the row names another) with no server; *bubblewrap* is that jq under bwrap."
    );
    outcomes
}

fn print(row: &Row, goal: Goal, medians: &Medians) -> Result<()> {
    let ((_, ours), baselines) = medians.split_first().context("no contenders")?;
    let wanted = if let Goal::Gain(baseline, ..) = goal { baseline } else { Some(BARE) };
    let candidates =
        baselines.iter().filter(|(name, _)| wanted.is_none_or(|wanted| wanted == *name));
    let against = candidates.min_by(|a, b| a.1.total_cmp(&b.1)).context("no such baseline")?;
    let reached = |required, aim| {
        if aim {
            "aim"
        } else if required {
            "required"
        } else {
            "**no**"
        }
        .into()
    };
    let (gain, overhead) = (against.1 / ours, ours / against.1);
    let verdict = match goal {
        Goal::Gain(_, least, aim) => [
            format!("{gain:.2}× better"),
            format!("at least {least}×"),
            format!("{aim}×"),
            reached(gain >= least, gain >= aim),
        ],
        Goal::Overhead(Some((most, aim))) => [
            format!("{overhead:.2}× its time"),
            format!("at most {most}×"),
            format!("{aim}×"),
            reached(overhead <= most, overhead <= aim),
        ],
        Goal::Overhead(None) => {
            [format!("{overhead:.2}× its time"), "".into(), "".into(), "".into()]
        }
    };
    let shown = |(name, median): &(&str, f64)| format!("{name} {}", (row.unit)(*median));
    let others: Vec<_> = baselines.iter().filter(|other| other.0 != against.0).map(shown).collect();
    let figures = [row.name.into(), (row.unit)(*ours), shown(against)];
    report::row(figures.into_iter().chain(verdict).chain([others.join(", ")]));
    Ok(())
}

fn jq() -> String {
    outside("TOOLCELL_TEST_JQ")
}

fn toolcell(data: &Data, flags: &[&str]) -> Command {
    command(program("toolcell"), &[&["serve", "--root", &data.root()], flags].concat())
}

fn wrapper() -> Command {
    let mut python = command(outside("TOOLCELL_TEST_PYTHON"), &[]);
    python.arg(in_repository("tests/bench/wrapper.py")).env("JQ", jq());
    python.env("FASTMCP_CHECK_FOR_UPDATES", "off");
    python
}

/// A server that has been started and has answered once.
fn served<'a>(name: &'static str, command: Command, work: &'a Work) -> Result<Contender<'a>> {
    let mut server = Server::start(command).context(name)?;
    server.call(work).context(name)?;
    Ok(Contender::new(name, move || server.call(work)))
}

fn started<'a>(name: &'static str, mut program: Program, work: &'a Work) -> Contender<'a> {
    Contender::new(name, move || work.check(program.run()?))
}

/// toolcell and the wrapper, each started by `sample` itself.
fn both_servers(
    data: &Data,
    schedule: Schedule,
    sample: impl Fn(Command) -> Result<f64>,
) -> Result<Medians> {
    let ours = Contender::new(TOOLCELL, || sample(toolcell(data, &[])));
    medians(schedule, vec![ours, Contender::new(WRAPPER, || sample(wrapper()))])
}

fn every_jq(data: &Data, schedule: Schedule, work: &Work) -> Result<Medians> {
    // The cheapest sandbox that bubblewrap can make with all its namespaces: one mount.
    let confined = ["--unshare-all", "--die-with-parent", "--ro-bind", "/", "/", &jq()];
    let contenders = vec![
        served(TOOLCELL, toolcell(data, &[]), work)?,
        served(WRAPPER, wrapper(), work)?,
        started(BARE, work.on_command_line(Program::new(jq(), &[])), work),
        started(BUBBLEWRAP, work.on_command_line(Program::new("bwrap", &confined)), work),
        started(GOJQ, work.on_command_line(Program::new("gojq", &[])), work),
    ];
    medians(schedule, contenders)
}

fn small(data: &Data, schedule: Schedule) -> Result<Medians> {
    every_jq(data, schedule, &queries::small())
}

fn in_flight(data: &Data, schedule: Schedule) -> Result<Medians> {
    let work = &queries::small();
    let flooded = |name, command| {
        let mut server = Server::start(command).context(name)?;
        server.call(work).context(name)?;
        anyhow::Ok(Contender::new(name, move || server.flood(work, 300, 8)))
    };
    medians(schedule, vec![flooded(TOOLCELL, toolcell(data, &[]))?, flooded(WRAPPER, wrapper())?])
}

fn shape(data: &Data, schedule: Schedule) -> Result<Medians> {
    let file = data.document(50 * MB);
    let length = queries::jq_filter("length", json!({"files": [file]}), Expected::number(2));
    let shape = queries::shape_of(file);
    let bare = started(BARE, length.on_command_line(Program::new(jq(), &[])), &length);
    medians(schedule, vec![served(TOOLCELL, toolcell(data, &[]), &shape)?, bare])
}

fn host_jq(data: &Data, schedule: Schedule) -> Result<Medians> {
    let work = queries::small();
    let bare = work.on_command_line(Program::new(jq(), &[]));
    same_program(schedule, toolcell(data, &["--jq", &jq()]), bare, &work)
}

fn git(data: &Data, schedule: Schedule) -> Result<Medians> {
    let repository = data.repository()?;
    let log = ["-C", &repository, "log", "--format=%h %aI %an%d: %s", "--max-count=20"];
    let mut bare = Program::new("git", &log);
    let work = Work::new("git_log", json!({"repo": repository}), Expected::Text(bare.run()?.text));
    same_program(schedule, toolcell(data, &["--use", "git"]), bare, &work)
}

fn same_program(schedule: Schedule, ours: Command, bare: Program, work: &Work) -> Result<Medians> {
    let (ours, wrapper) = (served(TOOLCELL, ours, work)?, served(WRAPPER, wrapper(), work)?);
    medians(schedule, vec![ours, wrapper, started(BARE, bare, work)])
}

fn pipeline(data: &Data, schedule: Schedule) -> Result<Medians> {
    let work = queries::count_lines(data, 20 * KB);
    let policy =
        data.folder.write_policy(&format!("roots.data.path = 'data'\n{}", queries::PIPELINE_TOOL));
    let ours =
        served(TOOLCELL, command(program("toolcell"), &["serve", "--policy", &policy]), &work)?;
    let mut grep = Program::new("grep", &["-F", "refunded", &data.lines(20 * KB)]);
    let mut wc = Program::new("wc", &["-l"]);
    medians(schedule, vec![ours, Contender::new(BARE, || work.check(grep.run_into(&mut wc)?))])
}

fn start(data: &Data, schedule: Schedule) -> Result<Medians> {
    let work = queries::small();
    both_servers(data, schedule, |command| {
        let started = Instant::now();
        let mut server = Server::start(command)?;
        server.call(&work)?;
        Ok(started.elapsed().as_secs_f64())
    })
}

/// One server at a time, since PSS divides a page among all the processes that map it.
fn idle_memory(data: &Data, schedule: Schedule) -> Result<Medians> {
    let work = queries::small();
    both_servers(data, schedule, |command| {
        let mut server = Server::start(command)?;
        (0..20).try_for_each(|_| server.call(&work).map(drop))?;
        sleep(Duration::from_millis(300));
        let pss =
            |pid| processes::kibibytes(pid, "smaps_rollup", "Pss").context("an unreadable PSS");
        Ok(server.processes().into_iter().map(pss).sum::<Result<u64>>()? as f64)
    })
}
