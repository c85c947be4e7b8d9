//! Turns what a call wants into a job for each of its cells.

use std::fs::File;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use sandboxd_launcher::builtin::{Builtin, InputFile, MemoryLimit};
use sandboxd_launcher::message::{self, Job, Task};
use toolcell_policy::{
    Access, Action, Arguments, Caller, Grants, Input, Limits, PathGrant, Policy, ResultForm,
    StderrRules, Step, Tool,
};

use super::confinement::Confinement;
use super::verdict::Verdict;
use crate::cells::Order;
use crate::cells::cgroup::Caps;
use crate::daemon::Daemon;
use crate::paths::new_file::NewFile;
use crate::paths::{self, Interest, Resolver, listing};
use crate::programs::Search;
use crate::scratch::PrivateFolder;
use crate::{During, Fault, host, programs};

pub enum Wanted {
    Tool(Arc<Tool>, Arguments),
    File(PathBuf),
    JqVersion,
}

pub struct Launch {
    pub stages: Vec<Stage>,
    /// One for each stage, until they are handed over.
    pub parcels: Vec<Parcel>,
    pub stdin: Stdin,
    pub order: Order,
    pub limits: Limits,
    pub any_exit_is_ok: bool,
    pub stderr: StderrRules,
    pub new_files: Vec<NewFile>,
    pub temporary: Vec<PrivateFolder>,
}

/// One cell's part.
pub struct Stage {
    /// For messages.
    pub name: String,
    pub ok_exit: Vec<u8>,
    pub is_program: bool,
}

/// What a cell is sent.
pub struct Parcel {
    pub job: Job,
    pub ruleset: OwnedFd,
    pub extra: Vec<OwnedFd>,
}

/// What the first stage reads.
pub enum Stdin {
    Bytes(Vec<u8>),
    /// The input of `toolcell jq`.
    Caller,
}

impl Wanted {
    /// Whether preparing it opens files beyond the few that every jq cell gets.
    pub fn needs_files(&self) -> bool {
        match self {
            Self::Tool(tool, arguments) => arguments.names_paths() || !tool.only_reads_json(),
            Self::File(_) | Self::JqVersion => true,
        }
    }
}

pub fn prepare(
    daemon: &Daemon,
    policy: &Policy,
    caller: &Caller,
    wanted: Wanted,
    interest: &Interest,
) -> Result<Launch, Verdict> {
    let mut builder = Builder::new(daemon, policy, interest);
    match wanted {
        Wanted::Tool(tool, arguments) => {
            let mut resolver =
                Resolver::new(&daemon.scratch, interest, daemon.shell_folder.as_deref());
            let plan = policy.plan(caller, &tool, arguments, &mut resolver)?;
            builder.launch.limits = *plan.limits();
            builder.launch.any_exit_is_ok = plan.any_exit_is_ok();
            builder.launch.stderr = tool.stderr.clone();
            // `sandboxd trace` shows the operator what the tool really said.
            builder.launch.stderr.messages.take_if(|_| *caller == Caller::operator());
            builder.launch.new_files = resolver.new_files;
            builder.pipes = resolver.pipes;
            plan.into_steps().into_iter().try_for_each(|step| builder.add_step(step))?;
            if tool.result == ResultForm::Json {
                builder.add_own(
                    "the check that the output is JSON",
                    Builtin::CheckJson,
                    Grants::default(),
                )?;
            }
        }
        Wanted::File(path) => {
            let name = path.to_string_lossy().into_owned();
            let path = paths::resolve_file(&policy.roots(caller), &path).map_err(|problem| {
                Verdict::Refused(format!("{} {problem}", paths::quoted(&name)))
            })?;
            let grants = Grants {
                paths: vec![PathGrant { path: path.clone(), access: Access::ReadFile }],
                ..Grants::default()
            };
            builder.add_own("the reader", Builtin::Copy(InputFile { name, path }), grants)?;
        }
        Wanted::JqVersion => builder.add_own("jq", Builtin::Version, Grants::default())?,
    }
    let mut launch = builder.launch;
    let Limits { memory, processes, .. } = launch.limits;
    launch.order.caps = daemon.cells.has_cgroups().then_some(Caps { memory, processes });
    Ok(launch)
}

struct Builder<'a> {
    daemon: &'a Daemon,
    policy: &'a Policy,
    interest: &'a Interest,
    pipes: Vec<OwnedFd>,
    launch: Launch,
}

/// A step whose action has become a task.
struct Work {
    name: String,
    task: Task,
    pinned: Option<File>,
    env: Vec<(String, String)>,
    cwd: Option<PathBuf>,
    ok_exit: Vec<u8>,
    grants: Grants,
}

impl<'a> Builder<'a> {
    fn new(daemon: &'a Daemon, policy: &'a Policy, interest: &'a Interest) -> Self {
        let launch = Launch {
            stages: Vec::new(),
            parcels: Vec::new(),
            stdin: Stdin::Bytes(Vec::new()),
            order: Order { profiles: Vec::new(), caps: None },
            limits: *policy.limits(),
            any_exit_is_ok: false,
            stderr: StderrRules::default(),
            new_files: Vec::new(),
            temporary: Vec::new(),
        };
        Self { daemon, policy, interest, pipes: Vec::new(), launch }
    }

    fn add_step(&mut self, step: Step) -> Result<(), Verdict> {
        let Step { action, env, cwd, ok_exit, grants } = step;
        let mut pinned = None;
        let (name, task) = match action {
            Action::Command(command) => {
                pinned = command.sha256.map(|wanted| pin(&command.program, &wanted)).transpose()?;
                if let Some(bytes) = command.stdin {
                    self.launch.stdin = Stdin::Bytes(bytes);
                }
                let name = command.program.file_name().unwrap_or_default().to_string_lossy().into();
                (
                    name,
                    Task::Program {
                        path: command.program,
                        argv: command.argv,
                        pinned: pinned.is_some(),
                    },
                )
            }
            Action::Jq(mut jq) => {
                if self.daemon.shell_folder.is_some() && jq.input == Input::Null {
                    (jq.input, self.launch.stdin) = (Input::Stdin, Stdin::Caller);
                }
                ("jq".into(), self.task(Builtin::Jq(jq)))
            }
            Action::Shape(shape) => ("the shape pass".into(), self.task(Builtin::Shape(shape))),
            Action::Text(text) => (text.task.name().into(), self.task(Builtin::Text(text))),
            Action::List(list) => {
                let listing = listing::render(&list, self.launch.limits.reply, self.interest)?;
                ("the listing".into(), self.task(Builtin::Print(listing)))
            }
        };
        Ok(self.add(Work { name, task, pinned, env, cwd, ok_exit, grants })?)
    }

    /// A step that no policy wrote.
    fn add_own(&mut self, name: &str, step: Builtin, grants: Grants) -> Result<(), Fault> {
        let task = self.task(step);
        self.add(Work {
            name: name.into(),
            task,
            pinned: None,
            env: Vec::new(),
            cwd: None,
            ok_exit: vec![0],
            grants,
        })
    }

    fn task(&self, step: Builtin) -> Task {
        let host_jq =
            self.policy.jq_program().filter(|_| matches!(step, Builtin::Jq(_) | Builtin::Version));
        // Leave room for the engine's own helpers and for the other steps of a pipeline.
        let threads =
            self.daemon.machine.cores.min(self.launch.limits.processes / 4).max(1) as usize;
        Task::Builtin { step, threads, host_jq: host_jq.map(Path::to_path_buf) }
    }

    fn add(&mut self, work: Work) -> Result<(), Fault> {
        let Work { name, task, pinned, env, cwd, ok_exit, grants } = work;
        let temporary = grants.tmp.then(|| self.daemon.scratch.temporary_folder()).transpose()?;
        let temporary_path = temporary.as_ref().map(|folder| folder.path.as_path());
        let is_program = matches!(task, Task::Program { .. });
        let env = environment(env, temporary_path, is_program);
        let confinement = Confinement {
            daemon: self.daemon,
            task: &task,
            grants: &grants,
            search: Search::of(&env),
            pinned: pinned.as_ref(),
            temporary: temporary_path,
            pipes: &self.pipes,
        };
        let ruleset = confinement.ruleset(self.interest)?;
        self.launch.order.profiles.push(confinement.profile());
        let job = Job { limits: self.cell_limits(), env, cwd, task };
        let extra = pinned.map(OwnedFd::from).into_iter().chain(self.pipes.drain(..)).collect();
        self.launch.temporary.extend(temporary);
        self.launch.stages.push(Stage { name, ok_exit, is_program });
        self.launch.parcels.push(Parcel { job, ruleset, extra });
        Ok(())
    }

    fn cell_limits(&self) -> message::Limits {
        let Limits { memory, cpu, file_size, processes, .. } = self.launch.limits;
        let in_cgroup = self.daemon.cells.has_cgroups();
        let counted = if in_cgroup { MemoryLimit::Resident } else { MemoryLimit::Reserved };
        // The kernel counts the uid's threads, of which there are at most as many as the machine's.
        let user_threads =
            (!in_cgroup).then(|| u64::from(rustix::system::sysinfo().procs) + u64::from(processes));
        let cpu_seconds = cpu.map(|cpu| cpu.as_secs_f64().ceil() as u64);
        message::Limits {
            memory: memory.map_or(MemoryLimit::Unlimited, counted),
            cpu_seconds,
            file_size,
            user_threads,
        }
    }
}

/// The fixed variables, and then the step's own, which win.
pub fn environment(
    own: Vec<(String, String)>,
    temporary: Option<&Path>,
    is_command: bool,
) -> Vec<(String, String)> {
    // jq handles UTF-8 by itself, and loading a locale would add a fifteenth to its start.
    let locale = if is_command { "C.UTF-8" } else { "C" };
    let temporary = temporary.map(Path::to_string_lossy);
    let home = temporary.as_deref().unwrap_or("/nonexistent");
    let fixed = [("HOME", home), ("LANG", locale), ("PATH", programs::PATH)];
    let fixed = fixed.into_iter().chain(temporary.as_deref().map(|path| ("TMPDIR", path)));
    let kept = fixed.filter(|(name, _)| own.iter().all(|(taken, _)| taken != name));
    let mut env: Vec<_> = kept.map(|(name, value)| (name.to_string(), value.to_string())).collect();
    env.extend(own);
    env
}

/// Opens and hashes the program. The cell executes this very descriptor.
fn pin(program: &Path, wanted: &str) -> Result<File, Verdict> {
    let reading = format_args!("read {}", program.display());
    let mut file = File::open(program).during(reading)?;
    let found = host::sha256(&file).during(reading)?;
    std::io::Seek::rewind(&mut file).during(reading)?;
    if found != wanted {
        let program = program.display();
        return Err(Verdict::Refused(format!(
            "{program} has changed: its SHA-256 is {found}, and the policy's `sha256` is {wanted}"
        )));
    }
    Ok(file)
}
