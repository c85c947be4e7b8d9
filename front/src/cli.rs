//! The command line. Help, man pages and completions all come from this definition.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand, ValueEnum, ValueHint};
use hyper::http::uri::Authority;

/// jq and other command-line tools for AI agents over MCP, each call in a kernel sandbox
#[derive(Parser)]
#[command(name = "toolcell", version)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

impl Cli {
    /// The command given. Wrong usage ends the program.
    pub fn read() -> Command {
        let matches =
            Self::command().try_get_matches().unwrap_or_else(|error| mend_tip(error).exit());
        let mut cli = Self::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
        if let (Command::Jq(jq), Some((_, matches))) = (&mut cli.command, matches.subcommand()) {
            let places = |flag| matches.indices_of(flag).into_iter().flatten().step_by(2);
            jq.variable_places = places("arg").chain(places("argjson")).collect();
        }
        cli.command
    }
}

/// clap takes a flag of jq's that we lack for a value, and advises passing it as the filter.
fn mend_tip(mut error: clap::Error) -> clap::Error {
    let is_jq = std::env::args_os().nth(1).is_some_and(|command| command == "jq");
    if is_jq && error.kind() == ErrorKind::UnknownArgument {
        let tips = vec![
            "toolcell jq has only some of jq's flags; --help lists them".into(),
            "if this is a filter or a file, put -- before it".into(),
        ];
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(tips));
    }
    error
}

#[derive(Subcommand)]
pub enum Command {
    /// Serve the tools over MCP, on stdio or HTTP
    Serve(Serve),
    /// Run jq in the sandbox, with access to just the files named
    Jq(Jq),
    /// Call one tool and print its output
    Call(Call),
    /// List the tools that are served, with their parameters
    Tools(DaemonFlags),
    /// Show the daemon's version, policy hash, sandbox layers and call counts
    Status {
        /// Print one JSON object
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        daemon: DaemonFlags,
    },
    /// Print the settings that connect an MCP client
    Config {
        /// The client to connect
        client: Client,
        #[command(flatten)]
        daemon: DaemonFlags,
    },
    /// Write man pages and shell completions, for packaging
    #[command(hide = true)]
    Generate {
        #[arg(value_name = "DIR")]
        folder: PathBuf,
    },
}

#[derive(Args, Default)]
#[command(next_help_heading = "Daemon (by default the system's if installed, else a private one)")]
pub struct DaemonFlags {
    /// Use the daemon on this socket, and no other
    #[arg(long, value_name = "PATH", conflicts_with_all = ["policy", "roots", "bundles", "jq"])]
    pub socket: Option<PathBuf>,
    /// Start a private daemon with this policy
    #[arg(long, value_name = "FILE")]
    pub policy: Option<PathBuf>,
    /// Start a private daemon whose tools may read this folder (repeatable)
    #[arg(long = "root", value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub roots: Vec<PathBuf>,
    /// Start a private daemon that also serves this bundle: git or text (repeatable)
    #[arg(long = "use", value_name = "BUNDLE")]
    pub bundles: Vec<String>,
    /// Start a private daemon that runs this jq in place of the embedded engine
    #[arg(long, value_name = "PATH")]
    pub jq: Option<PathBuf>,
}

#[derive(Args)]
pub struct Serve {
    /// Serve Streamable HTTP at /mcp on this port or IP:PORT, in place of stdio
    #[arg(long, value_name = "ADDR", value_parser = listen_address)]
    pub http: Option<SocketAddr>,
    #[command(flatten)]
    pub http_flags: HttpFlags,
    #[command(flatten)]
    pub daemon: DaemonFlags,
}

#[derive(Args)]
pub struct HttpFlags {
    /// Also serve the older HTTP+SSE transport at /sse
    #[arg(long, requires = "http")]
    pub sse: bool,
    /// The public name of the TLS proxy in front; needed for any address but loopback
    #[arg(long, value_name = "HOST", requires = "http", value_parser = public_name)]
    pub behind_proxy: Option<Authority>,
    /// Read the bearer token from this file, not from TOOLCELL_TOKEN
    #[arg(long, value_name = "FILE", requires = "http")]
    pub token_file: Option<PathBuf>,
}

#[derive(Args)]
#[command(args_override_self = true)]
pub struct Jq {
    /// Print each result on one line
    #[arg(short, long)]
    pub compact_output: bool,
    /// Print strings without quotes
    #[arg(short, long)]
    pub raw_output: bool,
    /// Sort the keys of objects
    #[arg(short = 'S', long)]
    pub sort_keys: bool,
    /// Read all inputs into one array
    #[arg(short, long)]
    pub slurp: bool,
    /// Run the filter once on null; `inputs` reads the data
    #[arg(short, long)]
    pub null_input: bool,
    /// Read each line as a string
    #[arg(short = 'R', long)]
    pub raw_input: bool,
    /// Set $NAME to a string
    #[arg(long, num_args = 2, value_names = ["NAME", "VALUE"], allow_hyphen_values = true)]
    pub arg: Vec<String>,
    /// Set $NAME to a JSON value
    #[arg(long, num_args = 2, value_names = ["NAME", "JSON"], allow_hyphen_values = true)]
    pub argjson: Vec<String>,
    /// Where on the command line each `--arg` stands, then each `--argjson`.
    #[arg(skip)]
    pub variable_places: Vec<usize>,
    /// Run this jq in place of the embedded engine
    #[arg(long, value_name = "PATH")]
    pub jq: Option<PathBuf>,
    /// The jq program; put -- before one that starts with a dash
    pub filter: String,
    /// Files or quoted globs; stdin if there are none, or for -
    #[arg(value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub files: Vec<String>,
}

#[derive(Args)]
pub struct Call {
    /// A name from `toolcell tools`
    pub tool: String,
    /// Arguments; repeat a NAME to make an array
    #[arg(value_name = "NAME=VALUE", value_parser = toolcell_proto::pairs::parse)]
    pub arguments: Vec<(String, String)>,
    /// Arguments as a JSON object, or - to read that from stdin
    #[arg(long, value_name = "ARGS")]
    pub json: Option<String>,
    #[command(flatten)]
    pub daemon: DaemonFlags,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Client {
    ClaudeCode,
    ClaudeDesktop,
    Cursor,
    Vscode,
    Codex,
    Gemini,
}

fn listen_address(text: &str) -> Result<SocketAddr, &'static str> {
    let port = text.strip_prefix("localhost:").unwrap_or(text).parse::<u16>();
    port.map(|port| (Ipv4Addr::LOCALHOST, port).into())
        .or_else(|_| text.parse())
        .map_err(|_| "give a port such as 8080, or an IP address and a port such as [::1]:8080")
}

fn public_name(text: &str) -> Result<Authority, &'static str> {
    text.parse().map_err(|_| "give a name such as mcp.example.com, with no scheme or path")
}
