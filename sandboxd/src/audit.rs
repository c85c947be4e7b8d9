//! The record of every call, as JSON lines. `docs/audit.md` has the format.

use std::fmt::Write as _;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Serialize;
use serde_json::{Value, json};
use tokio::net::UnixDatagram;
use tokio::sync::Mutex;

use crate::host::unit;
use crate::{During, Fault, log};

const FORMAT_VERSION: u32 = 1;
const JOURNAL_SOCKET: &str = "/run/systemd/journal/socket";
/// A record must fit in one datagram to the journal.
const MAX_ARGUMENTS_BYTES: usize = 128 << 10;
const LONGEST_ESCAPE: usize = r"\u007f".len();
/// How long a record waits for a reader that has fallen behind.
const PATIENCE: Duration = Duration::from_secs(2);

/// What all the records of one call say.
#[derive(Serialize)]
pub struct Subject {
    pub id: String,
    pub uid: u32,
    pub pid: Option<i32>,
    #[serde(flatten)]
    pub target: Target,
    pub policy: String,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    Tool(String),
    Resource(String),
}

#[derive(Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event<'a> {
    Start {
        arguments: &'a Value,
    },
    Arguments {
        text: &'a str,
    },
    End {
        outcome: &'a str,
        limit: Option<&'a str>,
        exit_code: Option<i32>,
        duration_ms: f64,
        peak_memory_bytes: u64,
        output_bytes: u64,
    },
    Refused {
        reason: &'a str,
        arguments: &'a Value,
    },
}

#[derive(Serialize)]
struct Record<'a> {
    audit: u32,
    time: String,
    #[serde(flatten)]
    subject: &'a Subject,
    #[serde(flatten)]
    event: Event<'a>,
}

/// Where records go when the policy names no file.
pub enum Audit {
    /// Not even to the policy's file: `trace` and `doctor` are not calls of the service.
    Never,
    Nowhere,
    Journal {
        socket: UnixDatagram,
        copy: Option<PathBuf>,
    },
    /// Holds whether the last line was left unfinished.
    Stderr(Mutex<bool>),
}

impl Audit {
    pub fn to_journal_or_stderr() -> Result<Self, Fault> {
        if log::stderr_is_journal() {
            let socket = UnixDatagram::unbound().during("open a socket for the journal")?;
            return Ok(Self::Journal { socket, copy: unit::audit_copy() });
        }
        Ok(Self::Stderr(Mutex::new(false)))
    }

    pub async fn write(
        &self,
        file: Option<&Path>,
        subject: &Subject,
        event: Event<'_>,
    ) -> Result<(), Fault> {
        let line = || {
            let time = format!("{:.6}", jiff::Timestamp::now());
            let record = Record { audit: FORMAT_VERSION, time, subject, event };
            printable(&record) + "\n"
        };
        match (file, self) {
            (_, Self::Never) | (None, Self::Nowhere) => Ok(()),
            (Some(file), _) => append(file, &line()),
            (None, Self::Journal { socket, copy }) => {
                let line = line();
                copy.iter().try_for_each(|file| append(file, &line))?;
                let entry = format!("SYSLOG_IDENTIFIER=sandboxd\nPRIORITY=6\nTOOLCELL_AUDIT=1\nMESSAGE={line}");
                let sent = patiently(socket.send_to(entry.as_bytes(), JOURNAL_SOCKET)).await;
                sent.map(drop).during("write the audit record to the journal")
            }
            (None, Self::Stderr(unfinished)) => patiently(write_stderr(unfinished, line()))
                .await
                .during("write the audit record to stderr (read it, or set `file` under `[audit]` in the policy)"),
        }
    }
}

/// A call's arguments, as records hold them.
#[derive(Default)]
pub struct Arguments {
    /// Fits in one record: the longest values give way to their size.
    pub shown: Value,
    /// The JSON text of them all, if any had to give way.
    overflow: String,
}

impl Arguments {
    pub fn new(mut shown: Value) -> Self {
        let mut overflow = String::new();
        if printable(&shown).len() > MAX_ARGUMENTS_BYTES {
            overflow = shown.to_string();
            let values = shown.as_object_mut().into_iter().flat_map(|named| named.values_mut());
            let mut values: Vec<_> = values.map(|value| (printable(value).len(), value)).collect();
            values.sort_by_key(|(size, _)| *size);
            let mut total = 0;
            for (size, value) in values {
                total += size;
                if total > MAX_ARGUMENTS_BYTES / 2 {
                    *value = json!({"bytes": value.to_string().len()});
                }
            }
        }
        Self { shown, overflow }
    }

    /// `start`, and then the overflow in parts, so that padding hides nothing from the record.
    pub fn start_events(&self) -> impl Iterator<Item = Event<'_>> {
        let mut rest = self.overflow.as_str();
        let parts = std::iter::from_fn(move || {
            let text;
            (text, rest) =
                rest.split_at(rest.floor_char_boundary(MAX_ARGUMENTS_BYTES / LONGEST_ESCAPE));
            (!text.is_empty()).then_some(Event::Arguments { text })
        });
        [Event::Start { arguments: &self.shown }].into_iter().chain(parts)
    }
}

/// JSON in printable ASCII, so that no caller's text can end a line or steer a terminal.
fn printable(value: &impl Serialize) -> String {
    let json = serde_json::to_string(value).expect("every key is a string");
    let mut text = String::with_capacity(json.len() + 1);
    for unit in json.encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte @ b' '..=b'~') => text.push(byte.into()),
            _ => write!(text, "\\u{unit:04x}").expect("writing to a string"),
        }
    }
    text
}

/// The file is opened for each record, so it can be rotated at any moment with no signal.
pub fn open(path: &Path) -> io::Result<File> {
    File::options()
        .append(true)
        .create(true)
        .mode(0o640)
        .custom_flags(nix::libc::O_NONBLOCK)
        .open(path)
}

fn append(path: &Path, line: &str) -> Result<(), Fault> {
    let written = open(path).and_then(|mut file| {
        let before = file.metadata()?.len();
        // A full disk must not leave half a line for the next record to join.
        file.write_all(line.as_bytes()).inspect_err(|_| drop(file.set_len(before)))
    });
    written.during(format_args!("write the audit record to {}", path.display()))
}

async fn write_stderr(unfinished: &Mutex<bool>, mut line: String) -> io::Result<()> {
    let mut unfinished = unfinished.lock().await;
    if *unfinished {
        line.insert(0, '\n');
    }
    let mut rest = line.as_bytes();
    while !rest.is_empty() {
        match log::try_write_stderr(rest) {
            Ok(written) => {
                rest = &rest[written..];
                *unfinished = !rest.is_empty();
            }
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

async fn patiently<T>(write: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    tokio::time::timeout(PATIENCE, write)
        .await
        .unwrap_or_else(|_| Err(io::Error::other("nobody is reading it")))
}
