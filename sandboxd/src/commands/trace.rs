//! `sandboxd trace`: runs a call under strace, and turns what was denied into policy lines.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};

use serde_json::json;
use toolcell_proto::end::Outcome;

use super::{CallLine, local, print};
use crate::host::Machine;
use crate::load::Origin;
use crate::{During, Fault, programs};

/// Denied calls that programs try as a matter of course, and do without.
const ROUTINE: &[&str] = &[
    "clone3",
    "openat2",
    "prctl",
    "ioctl",
    "io_uring_setup",
    "pidfd_open",
    "capget",
    "sched_getaffinity",
];

pub async fn trace(call: CallLine) -> Result<(), Fault> {
    let search = format!("{}:{}", std::env::var("PATH").unwrap_or_default(), programs::PATH);
    let strace = programs::find("strace", &search)
        .map_err(|_| "`trace` needs strace; install that package")?;
    let machine = Machine::inspect()?;
    let policy = Origin::file(call.policy.clone()).load(&machine)?;
    let log = tempfile::NamedTempFile::new().during("make a file for the trace")?;
    // Failed calls only, with the paths of descriptors, and every string in hex so that none can
    // pass for syntax.
    let flags =
        ["-f", "-qq", "-y", "-xx", "-s", "4096", "-e", "status=failed", "-e", "signal=none", "-o"];
    let wrapper = [strace.into()]
        .into_iter()
        .chain(flags.map(OsString::from))
        .chain([log.path().into()])
        .collect();
    let daemon = local::daemon(machine, policy, wrapper).await?;
    let called = local::call(&daemon, &call.tool, call.arguments_json()).await;
    daemon.stop().await;
    let called = called?;
    let _ = io::stderr().write_all(&called.stderr);

    let mut denials: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for line in BufReader::new(log).lines() {
        if let Some((cure, what)) =
            Failure::parse(&line.during("read the trace")?).and_then(|failure| failure.denial())
        {
            let known = denials.entry(cure).or_default();
            known.extend((!known.contains(&what)).then_some(what));
        }
    }
    let succeeded = called.end.outcome() == Outcome::Success;
    let mut report = match succeeded {
        true => format!("The call succeeded, with {} bytes of output.\n", called.stdout.len()),
        false => format!("The call failed: {}\n", called.end.message),
    };
    report += match denials.is_empty() {
        true => "Nothing was denied.",
        false => "Programs try much that they can do without, so grant only what this one needs.",
    };
    for (cure, denied) in denials {
        report.push('\n');
        denied.iter().for_each(|what| report += &format!("\ndenied: {what}"));
        report += &format!("\n  {cure}");
    }
    print(report)?;
    succeeded.then_some(()).ok_or_else(|| "the traced call failed".into())
}

/// A line such as `41 openat(AT_FDCWD<\x2f>, "\x61", O_RDONLY) = -1 EACCES (Permission denied)`.
struct Failure<'a> {
    call: &'a str,
    arguments: &'a str,
    errno: &'a str,
}

impl<'a> Failure<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let (call, rest) = line.split_once(' ')?.1.trim_start().split_once('(')?;
        let (arguments, result) = rest.rsplit_once("= -1 ")?;
        let errno = result
            .split(' ')
            .next()
            .filter(|errno| ["EACCES", "EPERM", "ENOSYS", "EXDEV"].contains(errno))?;
        Some(Self { call, arguments, errno })
    }

    /// The policy line that would allow it, and what it was.
    fn denial(&self) -> Option<(String, String)> {
        let has = |text| self.arguments.contains(text);
        let line = |cure: &str, what: &str| Some((cure.to_string(), what.to_string()));
        let on_path = |key: &str, granted: &Path, path: &Path| {
            Some((
                format!("{key} = [{}]", json!(granted.to_string_lossy())),
                format!("{key} {path:?}"),
            ))
        };
        let in_folder = |path: PathBuf| match path.parent()? {
            parent if parent == Path::new("/tmp") || parent == Path::new("/var/tmp") => {
                line("tmp = true", &format!("write {path:?}"))
            }
            parent => on_path("write", parent, &path),
        };
        match self.call {
            "open" | "openat" if self.errno == "EACCES" => match self.path()? {
                path if has("O_CREAT") && !path.exists() => in_folder(path),
                path if has("O_WRONLY") || has("O_RDWR") => on_path("write", &path, &path),
                path if path.starts_with("/proc") => line(
                    "read = [\"/proc\"]  # shows every process; rarely needed",
                    &format!("read {path:?}"),
                ),
                path => on_path("read", &path, &path),
            },
            "creat" | "mkdir" | "mkdirat" | "unlink" | "unlinkat" | "rmdir" | "rename"
            | "renameat" | "renameat2" | "link" | "linkat" => in_folder(self.path()?),
            "symlink" | "symlinkat" => {
                in_folder(self.path_from(self.arguments.split_once(", ")?.1)?)
            }
            "truncate" => self.path().and_then(|path| on_path("write", &path, &path)),
            "execve" | "execveat" => self.path().and_then(|path| on_path("exec", &path, &path)),
            "clone" | "fork" | "vfork" if self.errno == "EPERM" => {
                line("exec = []  # then trace again, to learn the programs", "start a process")
            }
            "socket" if self.errno == "EPERM" && has("AF_UNIX") => {
                line("network = { unix = \"any\" }  # or a list of sockets", "open a Unix socket")
            }
            "socket" if self.errno == "EPERM" && has("SOCK_DGRAM") => {
                line("network = { dns = true }", "open a UDP socket")
            }
            "socket" if self.errno == "EPERM" => line(
                "network = { tcp = [443] }  # the port that it needs, or \"any\"",
                "open a TCP socket",
            ),
            "connect" if has("AF_UNIX") => {
                let path = self.path_from(self.arguments.split_once("sun_path=")?.1)?;
                line(
                    &format!("network = {{ unix = [{}] }}", json!(path.to_string_lossy())),
                    &format!("connect to {path:?}"),
                )
            }
            "connect" => {
                let port = between(self.arguments, "htons(", ')')?;
                line(&format!("network = {{ tcp = [{port}] }}"), &format!("connect to port {port}"))
            }
            "flock" | "fcntl" if self.errno == "EPERM" => {
                line("allow = [\"locks\"]", "lock a file")
            }
            "chmod" | "fchmod" | "fchmodat" | "fchmodat2" | "utime" | "utimes" | "futimesat"
            | "utimensat"
                if self.errno == "EPERM" =>
            {
                line("allow = [\"metadata\"]", self.call)
            }
            // Asking about a path is never denied by the cell; the file's own mode refused it.
            _ if ROUTINE.contains(&self.call) || self.errno == "EACCES" && self.call != "bind" => {
                None
            }
            _ => line("no grant allows this", self.call),
        }
    }

    fn path(&self) -> Option<PathBuf> {
        self.path_from(self.arguments)
    }

    /// The first string, joined to the folder of the descriptor before it.
    fn path_from(&self, arguments: &str) -> Option<PathBuf> {
        let folder = between(arguments.split('"').next()?, "<", '>').map(unhex).unwrap_or_default();
        let path = folder.join(unhex(between(arguments, "\"", '"')?));
        Some(if path.is_absolute() { path.canonicalize().unwrap_or(path) } else { path })
    }
}

fn between<'a>(text: &'a str, start: &str, end: char) -> Option<&'a str> {
    Some(text.split_once(start)?.1.split_once(end)?.0)
}

fn unhex(text: &str) -> PathBuf {
    let bytes = text.split("\\x").filter_map(|pair| u8::from_str_radix(pair, 16).ok()).collect();
    <OsString as std::os::unix::ffi::OsStringExt>::from_vec(bytes).into()
}
