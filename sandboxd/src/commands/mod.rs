//! The `sandboxd` command line.

mod doctor;
mod explain;
mod local;
mod serve;
mod trace;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Args, CommandFactory, Parser, Subcommand};
use clap_complete::Shell;
use toolcell_proto::pairs;

use crate::host::Machine;
use crate::load::Origin;
use crate::{During, Fault};

/// The daemon behind toolcell: it holds the policy and runs each call in a kernel sandbox
#[derive(Parser)]
#[command(name = "sandboxd", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Serve a policy on a Unix socket. SIGHUP reloads it; SIGTERM lets running calls finish
    Serve(serve::Options),
    /// Load a policy as `serve` would, run nothing, and list every mistake
    Check { policy: PathBuf },
    /// Show the exact argv, environment names, grants and limits of a call, without running it
    Explain(CallLine),
    /// Run a call under strace, and list what was denied with the policy line that would allow it
    Trace(CallLine),
    /// Prove each layer of the sandbox on this host, in real cells
    Doctor {
        /// Check this policy too
        policy: Option<PathBuf>,
    },
    /// Print the JSON Schema of the policy format, for editors
    Schema,
    /// Serve one front-end on the socket that is standard input
    #[command(hide = true)]
    Private {
        #[command(flatten)]
        origin: Origin,
        #[arg(long)]
        no_audit: bool,
    },
    /// What `doctor` runs inside its cells
    #[command(hide = true)]
    Attempt { attempt: doctor::Attempt, folder: PathBuf },
    /// Write man pages and shell completions, for packaging
    #[command(hide = true)]
    Generate { folder: PathBuf },
}

#[derive(Args)]
struct CallLine {
    policy: PathBuf,
    tool: String,
    /// Repeat a name to give a list
    #[arg(value_name = "NAME=VALUE", value_parser = pairs::parse)]
    arguments: Vec<(String, String)>,
}

pub fn main() -> ExitCode {
    let _ = sandboxd_launcher::sys::use_one_heap();
    // One thread serves every call: they only wait, and the work is in the cells.
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().build().during("start");
    let done = runtime.and_then(|runtime| {
        let done = runtime.block_on(run(Cli::parse().command));
        // A thread may be stuck on a file system that no longer answers.
        runtime.shutdown_background();
        done
    });
    match done {
        Ok(()) => ExitCode::SUCCESS,
        Err(fault) => {
            let label = if fault.starts_with("error") { "" } else { "error: " };
            let _ = writeln!(io::stderr(), "{label}{}", fault.trim_end());
            ExitCode::FAILURE
        }
    }
}

async fn run(command: Command) -> Result<(), Fault> {
    match command {
        Command::Serve(options) => serve::on_socket(options).await,
        Command::Private { origin, no_audit } => serve::privately(origin, no_audit).await,
        Command::Check { policy } => check(policy),
        Command::Explain(call) => explain::explain(call),
        Command::Trace(call) => trace::trace(call).await,
        Command::Doctor { policy } => doctor::examine(policy).await,
        Command::Attempt { attempt, folder } => attempt.make(&folder).during("do it"),
        Command::Schema => print(toolcell_policy::json_schema().trim_end()),
        Command::Generate { folder } => {
            generate(&folder).during(format_args!("write to {}", folder.display()))
        }
    }
}

fn check(file: PathBuf) -> Result<(), Fault> {
    let policy = Origin::file(file.clone()).load(&Machine::inspect()?)?;
    let tools = policy.all_tools().len();
    print(format_args!(
        "{} is valid: {tools} tool{}",
        file.display(),
        if tools == 1 { "" } else { "s" }
    ))
}

fn generate(folder: &Path) -> io::Result<()> {
    let (man, completions) = (folder.join("man"), folder.join("completions"));
    [&man, &completions].into_iter().try_for_each(std::fs::create_dir_all)?;
    clap_mangen::generate_to(Cli::command(), man)?;
    let complete = |shell| {
        clap_complete::generate_to(shell, &mut Cli::command(), "sandboxd", &completions).map(drop)
    };
    [Shell::Bash, Shell::Zsh, Shell::Fish].into_iter().try_for_each(complete)
}

fn print(text: impl std::fmt::Display) -> Result<(), Fault> {
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.during("write to stdout"),
    }
}

impl CallLine {
    fn arguments_json(&self) -> String {
        serde_json::Value::Object(pairs::into_arguments(self.arguments.clone())).to_string()
    }
}
