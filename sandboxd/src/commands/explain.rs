//! `sandboxd explain`: what a call would run, and how far each of its grants reaches.

use std::fmt::Display;
use std::path::Path;

use toolcell_policy::{
    Access, Action, Caller, Grants, Input, Limits, PathGrant, Policy, Reach, Step,
};

use super::{CallLine, print};
use crate::Fault;
use crate::call::confinement::ABI_SIGNALS;
use crate::call::launch;
use crate::call::verdict::{Limit, size};
use crate::host::Machine;
use crate::load::Origin;
use crate::paths::{Interest, Resolver};
use crate::programs::Search;
use crate::scratch::Scratch;

const ABI_UDP: u32 = 10;
const MAX_PATHS_SHOWN: usize = 50;

pub fn explain(call: CallLine) -> Result<(), Fault> {
    let machine = Machine::inspect()?;
    let policy = Origin::file(call.policy.clone()).load(&machine)?;
    let operator = Caller::operator();
    let tool = policy
        .tool(&operator, &call.tool)
        .ok_or_else(|| format!("the policy has no tool named {:?}", call.tool))?;
    let (scratch, (_holder, interest)) = (Scratch::create()?, Interest::new());
    let plan = tool
        .check(call.arguments_json().as_bytes())
        .and_then(|arguments| {
            policy.plan(&operator, tool, arguments, &mut Resolver::new(&scratch, &interest, None))
        })
        .map_err(|refusal| format!("the call would be refused: {refusal}"))?;
    let mut page = Page { lines: Vec::new(), machine: &machine, policy: &policy };
    for (index, step) in plan.steps().iter().enumerate() {
        page.lines.push(format!("step {} of {}", index + 1, plan.steps().len()));
        page.step(step)?;
    }
    page.lines.push("limits".into());
    page.limits(plan.limits());
    tool.concurrency.iter().for_each(|most| page.row("concurrency", most));
    tool.rate.iter().for_each(|rate| page.row("rate", rate));
    page.lines.push("All else is denied. The metadata of any path stays visible.".into());
    print(page.lines.join("\n"))
}

struct Page<'a> {
    lines: Vec<String>,
    machine: &'a Machine,
    policy: &'a Policy,
}

impl Page<'_> {
    fn row(&mut self, label: &str, text: impl Display) {
        self.lines.push(format!("  {label:<12}{text}"));
    }

    fn step(&mut self, step: &Step) -> Result<(), Fault> {
        let program = match &step.action {
            Action::Command(command) => {
                self.row(
                    "argv",
                    format_args!("{:?}", command.redacted_argv.as_ref().unwrap_or(&command.argv)),
                );
                command.sha256.iter().for_each(|hash| self.row("sha256", hash));
                command
                    .stdin
                    .iter()
                    .for_each(|bytes| self.row("stdin", format_args!("{} bytes", bytes.len())));
                Some(command.program.as_path())
            }
            Action::Jq(jq) => {
                self.row("jq", format_args!("{:?} on {}", jq.filter, describe(&jq.input)));
                self.policy.jq_program()
            }
            Action::Shape(shape) => {
                self.row("shape", format_args!("of {}", describe(&shape.input)));
                None
            }
            Action::Text(text) => {
                self.row("text", format_args!("{:?}", text.task));
                None
            }
            Action::List(list) => {
                self.row("list", format_args!("{:?}", list.pattern.as_deref().unwrap_or("**")));
                None
            }
        };
        let env = launch::environment(
            step.env.clone(),
            step.grants.tmp.then_some(Path::new("")),
            matches!(step.action, Action::Command(_)),
        );
        self.row("env", env.iter().map(|(name, _)| name.as_str()).collect::<Vec<_>>().join(" "));
        self.row(
            "cwd",
            step.cwd.as_ref().map_or("an empty folder".into(), |cwd| format!("{cwd:?}")),
        );
        let search = &Search::of(&env);
        for program in
            program.into_iter().chain(step.grants.exec.iter().flatten().map(AsRef::as_ref))
        {
            let needs = self.machine.programs.needs(program, search)?;
            self.row(
                "execute",
                format_args!("{:?}, with {} libraries", needs.execute, needs.libraries.len()),
            );
            needs.runtime.iter().for_each(|path| {
                self.row("read", format_args!("{path:?}: modules and libraries of the program"))
            });
        }
        self.row(
            "read",
            if program.is_some() {
                "time zones, locales, /dev/null and /dev/urandom"
            } else {
                "time zones"
            },
        );
        self.grants(&step.grants);
        Ok(())
    }

    fn grants(&mut self, grants: &Grants) {
        for PathGrant { path, access } in grants.paths.iter().take(MAX_PATHS_SHOWN) {
            let whole = if path.is_dir() {
                "and all beneath it, hidden files too"
            } else {
                "this file alone"
            };
            let (label, reach) = match access {
                Access::ReadFile | Access::ReadDir | Access::FixedRead => ("read", whole),
                Access::WriteDir | Access::FixedWrite => ("write", whole),
                Access::ListDir => {
                    ("list", "the names beneath it, hidden and excluded ones too, and no content")
                }
                Access::NewFile => {
                    ("create", "in a private folder, and moved into place on success")
                }
            };
            self.row(label, format_args!("{path:?}: {reach}"));
        }
        if let more @ 1.. = grants.paths.len().saturating_sub(MAX_PATHS_SHOWN) {
            self.row("", format_args!("and {more} more paths"));
        }
        if grants.tmp {
            self.row("tmp", "a private folder, as TMPDIR and HOME, removed afterwards");
        }
        let abi = self.machine.landlock_abi;
        if grants.exec.is_some() {
            let signals = if abi >= ABI_SIGNALS {
                "and signal them"
            } else {
                "but not signal them: that needs Linux 6.12"
            };
            self.row("exec", format_args!("may start the programs above, {signals}. An interpreter runs whatever it can read"));
        }
        match &grants.tcp {
            Reach::None => {}
            Reach::List(ports) => {
                self.row("tcp", format_args!("connect to ports {ports:?} of any host"))
            }
            Reach::Any => self.row("tcp", "connect to any port of any host"),
        }
        match &grants.unix {
            Reach::None => {}
            Reach::List(sockets) => self.row("unix", format_args!("connect to {sockets:?}")),
            Reach::Any => self.row(
                "unix",
                "connect to any socket that the daemon's user can, but for the daemon's own",
            ),
        }
        if grants.dns {
            let reach = if abi >= ABI_UDP {
                "port 53 of any host"
            } else {
                "and from any port of any host: port 53 alone needs Linux 7.2"
            };
            self.row("dns", format_args!("UDP to {reach}"));
        }
        if grants.dns || grants.tcp != Reach::None {
            self.row("read", "the resolver's files and the CA certificates");
        }
        if grants.locks {
            self.row(
                "locks",
                "lock any file that it can open, which can block other users of that file",
            );
        }
        if grants.metadata {
            self.row(
                "metadata",
                "chmod and utime on every file of the daemon's user, granted or not",
            );
        }
    }

    fn limits(&mut self, limits: &Limits) {
        let all = [
            limits.timeout.map(Limit::Timeout),
            limits.cpu.map(Limit::Cpu),
            limits.memory.map(Limit::Memory),
            limits.output.map(Limit::Output),
            limits.file_size.map(Limit::FileSize),
            Some(Limit::Processes(limits.processes)),
        ];
        all.into_iter().flatten().for_each(|limit| self.row(limit.key(), limit.value()));
        self.row("reply", size(limits.reply));
    }
}

fn describe(input: &Input) -> String {
    match input {
        Input::Null => "null".into(),
        Input::Text { name, bytes } => format!("{} bytes from `{name}`", bytes.len()),
        Input::Files(files) => {
            format!("{} file{}", files.len(), if files.len() == 1 { "" } else { "s" })
        }
        Input::Stdin => "the output of the step before".into(),
    }
}
