//! `toolcell config`.

use std::ffi::OsString;
use std::io::{self, Write};

use serde_json::json;

use crate::cli::{Client, DaemonFlags};
use crate::{Error, tell};

pub fn run(client: Client, mut flags: DaemonFlags) -> Result<(), Error> {
    // A client starts its servers in a folder of its own choice. A bare `--jq` name is no path.
    let jq = flags.jq.iter_mut().filter(|program| program.components().count() > 1);
    for path in flags.socket.iter_mut().chain(&mut flags.policy).chain(&mut flags.roots).chain(jq) {
        *path = std::path::absolute(&path)?;
    }
    let command = text(std::env::current_exe()?.into())?;
    let words = std::iter::once("serve".into()).chain(flags.words());
    let args = words.map(text).collect::<Result<Vec<_>, _>>()?;

    let snippet = match client {
        // JSON strings and arrays of them are TOML too.
        Client::Codex => {
            format!("[mcp_servers.toolcell]\ncommand = {}\nargs = {}", json!(command), json!(args))
        }
        Client::Vscode => {
            let server = json!({"type": "stdio", "command": command, "args": args});
            format!("{:#}", json!({"servers": {"toolcell": server}}))
        }
        Client::ClaudeCode | Client::ClaudeDesktop | Client::Cursor | Client::Gemini => {
            format!("{:#}", json!({"mcpServers": {"toolcell": {"command": command, "args": args}}}))
        }
    };
    tell(format_args!("add this to {}", settings_file(client)));
    Ok(writeln!(io::stdout(), "{snippet}")?)
}

fn settings_file(client: Client) -> &'static str {
    match client {
        Client::ClaudeCode => ".mcp.json in your project",
        Client::ClaudeDesktop => "claude_desktop_config.json (Settings, Developer, Edit Config)",
        Client::Cursor => ".cursor/mcp.json in your project or home folder",
        Client::Vscode => ".vscode/mcp.json in your workspace",
        Client::Codex => "~/.codex/config.toml",
        Client::Gemini => ".gemini/settings.json in your project or home folder",
    }
}

fn text(word: OsString) -> Result<String, String> {
    word.into_string().map_err(|word| format!("{word:?} is not UTF-8, which settings files need"))
}
