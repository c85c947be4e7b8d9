//! The five ways in, behind one face.

use std::fs::{self, File};
use std::process::Child;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use toolcell_harness::{Daemon, Folder, eventually, processes, program};

use super::{grpc, http};
use crate::program::{Program, command};
use crate::stdio;
use crate::work::{Answer, Work, output_of};

#[derive(Clone, Copy)]
pub enum Interface {
    Stdio,
    Http,
    Grpc,
    Call,
    Jq,
}

impl Interface {
    pub fn name(self) -> &'static str {
        match self {
            Self::Stdio => "stdio",
            Self::Http => "HTTP",
            Self::Grpc => "gRPC",
            Self::Call => "`toolcell call`",
            Self::Jq => "`toolcell jq`",
        }
    }
}

/// What must be running before a client can connect.
pub struct Service {
    interface: Interface,
    http: Option<(Child, String)>,
    daemon: Option<Daemon>,
    folder: Folder,
}

pub enum Client {
    Stdio(stdio::Server),
    Http(http::Client),
    Grpc(grpc::Client),
    /// Holds the policy's path.
    Call(String),
    Jq,
}

impl Service {
    pub fn start(interface: Interface, policy: &str) -> Result<Self> {
        let mut service = Self { interface, http: None, daemon: None, folder: Folder::new() };
        if matches!(interface, Interface::Call | Interface::Jq) {
            service.folder.write_policy(policy);
        } else {
            service.daemon = Some(Daemon::start(&service.folder, policy));
        }
        if matches!(interface, Interface::Http) {
            let log = service.folder.path("http.log");
            let flags = ["serve", "--socket", service.socket()?, "--http", "127.0.0.1:0"];
            let mut serve = command(program("toolcell"), &flags);
            let child =
                serve.env("TOOLCELL_TOKEN", http::TOKEN).stderr(File::create(&log)?).spawn()?;
            let (_, address) = service.http.insert((child, String::new()));
            eventually("the HTTP server listens", || {
                let log = fs::read_to_string(&log).unwrap_or_default();
                let found = log.split_once("http://").and_then(|(_, url)| url.split_once("/mcp"));
                found.map(|(found, _)| *address = found.into()).is_some()
            });
        }
        Ok(service)
    }

    pub fn connect(&self) -> Result<Client> {
        Ok(match self.interface {
            Interface::Stdio => {
                let serve = command(program("toolcell"), &["serve", "--socket", self.socket()?]);
                Client::Stdio(stdio::Server::start(serve)?)
            }
            Interface::Http => {
                Client::Http(http::Client::connect(&self.http.as_ref().context("no server")?.1)?)
            }
            Interface::Grpc => Client::Grpc(grpc::Client::connect(self.socket()?)?),
            Interface::Call => Client::Call(self.folder.path("policy.toml")),
            Interface::Jq => Client::Jq,
        })
    }

    fn socket(&self) -> Result<&str> {
        Ok(&self.daemon.as_ref().context("no daemon")?.socket)
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        let all = processes::descendants(std::process::id());
        if let Some((child, _)) = &mut self.http {
            let _ = child.kill();
            let _ = child.wait();
        }
        self.daemon = None;
        eventually("the service ends", || !all.iter().copied().any(processes::is_alive));
    }
}

/// Each method gives the seconds that a right answer took.
impl Client {
    pub fn call(&mut self, work: &Work) -> Result<f64> {
        let toolcell = |arguments: &[&str]| Program::new(program("toolcell"), arguments);
        work.check(match self {
            Self::Stdio(_) | Self::Http(_) => self.all_pages(work)?,
            Self::Grpc(client) => client.call(work)?,
            Self::Call(policy) => {
                toolcell(&["call", "--policy", policy, &work.tool, "--json", "-"])
                    .reading(&work.arguments.to_string())
                    .run()?
            }
            Self::Jq => work.on_command_line(toolcell(&["jq"])).run()?,
        })
    }

    pub fn list_tools(&mut self, count: usize) -> Result<f64> {
        let Answer { text, seconds } = match self {
            Self::Grpc(client) => client.tool_names()?,
            Self::Call(policy) => {
                Program::new(program("toolcell"), &["tools", "--policy", policy]).run()?
            }
            _ => self.names("tools")?,
        };
        let found = text.matches("generated_").count();
        ensure!(found == count, "{found} tools are listed");
        Ok(seconds)
    }

    pub fn list_resources(&mut self, count: usize) -> Result<f64> {
        let Answer { text, seconds } = match self {
            Self::Grpc(client) => client.file_names()?,
            _ => self.names("resources")?,
        };
        let found = text.matches(".json").count();
        ensure!(found == count, "{found} files are listed");
        Ok(seconds)
    }

    fn request(&mut self, method: &str, params: &str) -> Result<(Value, f64)> {
        match self {
            Self::Stdio(server) => server.request(method, params),
            Self::Http(client) => client.request(method, params),
            _ => bail!("this interface does not speak MCP"),
        }
    }

    /// Follows the note under each reply that was cut, as an agent would.
    fn all_pages(&mut self, work: &Work) -> Result<Answer> {
        let (mut whole, mut params) = (Answer::default(), work.mcp_params());
        loop {
            let (result, seconds) = self.request("tools/call", &params)?;
            whole.text += &output_of(&result)?;
            whole.seconds += seconds;
            let note = result["content"][1]["text"].as_str().unwrap_or_default();
            let Some(start) = note.find("{\"id\":") else { return Ok(whole) };
            let mut values =
                serde_json::Deserializer::from_str(&note[start..]).into_iter::<Value>();
            let arguments = values.next().context("no arguments")??;
            params = json!({"name": "read_output", "arguments": arguments}).to_string();
        }
    }

    /// The names on every page of `tools/list` or `resources/list`, one to a line.
    fn names(&mut self, kind: &str) -> Result<Answer> {
        let (mut whole, mut params) = (Answer::default(), json!({}));
        loop {
            let (page, seconds) = self.request(&format!("{kind}/list"), &params.to_string())?;
            let entries = page[kind].as_array().context("no list")?;
            whole.text.extend(entries.iter().map(|entry| format!("{}\n", entry["name"])));
            whole.seconds += seconds;
            let Some(cursor) = page["nextCursor"].as_str() else { return Ok(whole) };
            params = json!({"cursor": cursor});
        }
    }
}
