//! The subcommands.

mod call;
mod config;
mod generate;
mod jq;
mod relay;
mod status;
mod tools;

use std::process::ExitCode;

use crate::cli::{Command, DaemonFlags, Serve};
use crate::daemon::{Daemon, Location, Purpose};
use crate::mcp::Server;
use crate::{Error, http, log, mcp};

pub async fn run(command: Command) -> Result<ExitCode, Error> {
    match command {
        Command::Jq(flags) => return jq::run(flags).await,
        Command::Call(flags) => return call::run(flags).await,
        Command::Serve(flags) => serve(flags).await?,
        Command::Tools(flags) => tools::run(&daemon(&flags, Purpose::Command)).await?,
        Command::Status { json, daemon: flags } => {
            status::run(&daemon(&flags, Purpose::Command), json).await?
        }
        Command::Config { client, daemon } => config::run(client, daemon)?,
        Command::Generate { folder } => generate::run(&folder)
            .map_err(|error| format!("cannot write to {}: {error}", folder.display()))?,
    }
    Ok(ExitCode::SUCCESS)
}

fn daemon(flags: &DaemonFlags, purpose: Purpose) -> Daemon {
    Daemon::new(Location::choose(flags, purpose))
}

async fn serve(flags: Serve) -> Result<(), Error> {
    log::start()?;
    let daemon = daemon(&flags.daemon, Purpose::Server);
    match flags.http {
        Some(address) => http::serve(daemon, address, flags.http_flags).await,
        None => mcp::stdio::serve(Server::start(daemon)).await,
    }
}
