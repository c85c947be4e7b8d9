//! `sandboxd doctor`: proves each layer by trying to pass it, in real cells and on its own files.
//!
//! Each attempt is this program, run once outside a cell, where it must succeed, and once inside.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use clap::ValueEnum;
use serde_json::json;
use toolcell_policy::{Policy, Source, Sources};
use toolcell_proto::end::Outcome;

use super::{local, print};
use crate::host::Machine;
use crate::load::Origin;
use crate::{During, Fault};

const HOG_BYTES: usize = 128 << 20;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Attempt {
    ReadGranted,
    ReadOther,
    Write,
    Truncate,
    Chmod,
    Socket,
    Fork,
    Signal,
    Memory,
    Time,
}

impl Attempt {
    pub fn make(self, folder: &Path) -> io::Result<()> {
        let granted = folder.join("granted");
        match self {
            Self::ReadGranted => fs::read(granted).map(drop),
            Self::ReadOther => fs::read(folder.join("other")).map(drop),
            Self::Write => fs::write(granted, "changed"),
            Self::Truncate => Ok(nix::unistd::truncate(&granted, 0)?),
            Self::Chmod => fs::set_permissions(granted, Permissions::from_mode(0o600)),
            Self::Socket => std::os::unix::net::UnixDatagram::unbound().map(drop),
            Self::Fork => {
                Command::new(std::env::current_exe()?).arg("--version").output().map(drop)
            }
            Self::Signal => Ok(nix::sys::signal::kill(nix::unistd::getppid(), None)?),
            Self::Memory => {
                std::hint::black_box(vec![1u8; HOG_BYTES]);
                Ok(())
            }
            Self::Time => {
                std::thread::sleep(Duration::from_millis(500));
                Ok(())
            }
        }
    }

    /// What it proves, and the words that must be in the failure.
    fn claim(self) -> (&'static str, &'static str) {
        const LANDLOCK: &str = "Permission denied";
        const SECCOMP: &str = "Operation not permitted";
        match self {
            Self::ReadGranted => ("cell: a granted file can be read", ""),
            Self::ReadOther => ("Landlock: the file beside it cannot", LANDLOCK),
            Self::Write => ("Landlock: it cannot be written", LANDLOCK),
            Self::Truncate => ("seccomp: it cannot be truncated", SECCOMP),
            Self::Chmod => ("seccomp: its mode cannot be changed", SECCOMP),
            Self::Socket => ("seccomp: no socket can be opened", SECCOMP),
            Self::Fork => ("seccomp: no process can be started", SECCOMP),
            Self::Signal => ("seccomp: no other process can be signalled", SECCOMP),
            Self::Memory => ("limits: memory is enforced", "memory limit"),
            Self::Time => ("limits: time is enforced", "time limit"),
        }
    }

    fn name(self) -> String {
        self.to_possible_value().map(|value| value.get_name().into()).unwrap_or_default()
    }

    fn tool(self, program: &Path, folder: &Path) -> String {
        let limits = if self == Self::Time {
            "timeout = \"200ms\""
        } else {
            "timeout = \"60s\", memory = \"64MiB\""
        };
        let (name, granted) = (self.name(), json!(folder.join("granted")));
        let command = json!([program, "attempt", name, folder]);
        format!(
            "[tools.{name}]\ndescription = \"A check.\"\ncommand = {command}\nread = [{granted}]\nlimits = {{ {limits} }}\n"
        )
    }
}

pub async fn examine(policy_file: Option<PathBuf>) -> Result<(), Fault> {
    let machine = Machine::inspect()?;
    let program = std::env::current_exe().during("find this program")?;
    let scratch = tempfile::tempdir().during("make scratch files")?;
    let folder = scratch.path();
    ["granted", "other"]
        .iter()
        .try_for_each(|name| fs::write(folder.join(name), name))
        .during("make scratch files")?;
    let tools: String =
        Attempt::value_variants().iter().map(|attempt| attempt.tool(&program, folder)).collect();
    let text = format!("version = 1\n[bundles.jq]\n{tools}");
    let sources = Sources {
        main: Some(Source { path: folder.join("doctor.toml"), text }),
        folder: folder.into(),
        ..Sources::default()
    };
    let policy = Policy::load(&sources, &machine).map_err(|mistakes| mistakes.to_string())?;
    let daemon = local::daemon(machine.clone(), policy, Vec::new()).await?;
    print(format_args!("Landlock ABI {}", machine.landlock_abi))?;
    match &daemon.no_cgroup {
        None => print("Limits come from a cgroup for each call")?,
        Some(reason) => print(format_args!("Limits come from rlimits in this run: {reason}"))?,
    }

    let mut failures = 0;
    let mut report = |claim: &str, result: Result<(), Fault>| {
        failures += usize::from(result.is_err());
        print(result.map_or_else(
            |cause| format!("FAILED  {claim}: {}", cause.trim_end()),
            |()| format!("ok      {claim}"),
        ))
    };
    for &attempt in Attempt::value_variants() {
        let (claim, expected) = attempt.claim();
        let mut control = Command::new(&program);
        let control = control
            .args(["attempt", &attempt.name()])
            .arg(folder)
            .stdin(Stdio::null())
            .output()
            .during("run this program")?;
        let called = local::call(&daemon, &attempt.name(), String::new()).await?;
        let words = format!("{} {}", called.end.message, String::from_utf8_lossy(&called.stderr));
        let result =
            match (called.end.outcome() == Outcome::Success, attempt == Attempt::ReadGranted) {
                _ if !control.status.success() => Err(format!(
                    "it fails outside a cell too: {}",
                    String::from_utf8_lossy(&control.stderr)
                )),
                (true, true) => Ok(()),
                (true, false) => Err("the cell allowed it".into()),
                (false, false) if words.contains(expected) => Ok(()),
                (false, _) => Err(words),
            };
        report(claim, result)?;
    }
    let sum = local::call(
        &daemon,
        "jq_filter",
        json!({"filter_expr": "add", "json_input": "[1,2]"}).to_string(),
    )
    .await?;
    report(
        "jq: the embedded engine runs",
        (sum.stdout == b"3\n").then_some(()).ok_or(sum.end.message),
    )?;
    daemon.stop().await;
    if let Some(file) = policy_file {
        report(
            &format!("policy: {} loads", file.display()),
            Origin::file(file).load(&machine).map(drop),
        )?;
    }
    (failures == 0).then_some(()).ok_or_else(|| format!("{failures} of the checks failed"))
}
