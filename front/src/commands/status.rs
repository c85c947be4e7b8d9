//! `toolcell status`.

use std::io::{self, Write};

use serde_json::json;

use crate::Error;
use crate::daemon::Daemon;

pub async fn run(daemon: &Daemon, as_json: bool) -> Result<(), Error> {
    let status = daemon.status().await?;
    let kind = if daemon.is_private() { "private" } else { "shared" };
    let calls = status.calls.unwrap_or_default();
    let counts = [
        ("running", calls.running),
        ("waiting", calls.waiting),
        ("succeeded", calls.succeeded),
        ("failed", calls.failed),
        ("limited", calls.limited),
        ("refused", calls.refused),
        ("cancelled", calls.cancelled),
        ("faults", calls.faults),
    ];
    let reload_error = Some(status.reload_error.trim_end()).filter(|error| !error.is_empty());

    let mut out = io::stdout();
    if as_json {
        let report = json!({
            "version": status.version,
            "daemon": kind,
            "pid": status.pid,
            "uptime_seconds": status.uptime_seconds,
            "policy_hash": status.policy_hash,
            "reload_error": reload_error,
            "landlock_abi": status.landlock_abi,
            "seccomp": status.seccomp,
            "limits": status.limits,
            "jq_engine": status.jq_engine,
            "calls": serde_json::Value::from_iter(counts),
        });
        return Ok(writeln!(out, "{report}")?);
    }
    let (pid, uptime) = (status.pid, status.uptime_seconds);
    writeln!(out, "sandboxd  {} ({kind}, pid {pid}, up {uptime} s)", status.version)?;
    writeln!(out, "policy    {}", status.policy_hash)?;
    writeln!(out, "landlock  ABI {}", status.landlock_abi)?;
    writeln!(out, "seccomp   {}", if status.seccomp { "enforced" } else { "not enforced" })?;
    writeln!(out, "limits    {}", status.limits)?;
    writeln!(out, "jq        {}", status.jq_engine)?;
    writeln!(
        out,
        "calls     {}",
        counts.map(|(name, count)| format!("{count} {name}")).join(", ")
    )?;
    if let Some(error) = reload_error {
        writeln!(out, "\nThe last reload was refused, so the older policy is in force:\n{error}")?;
    }
    Ok(())
}
