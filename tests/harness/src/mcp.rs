//! A small MCP client on stdio that shares no code with the server.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::os::fd::AsFd;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

pub const MODERN: &str = "2026-07-28";

/// Adds what revision 2026-07-28 puts in every request in place of a handshake.
pub fn modern(mut params: Value) -> Value {
    params["_meta"]["io.modelcontextprotocol/protocolVersion"] = MODERN.into();
    params["_meta"]["io.modelcontextprotocol/clientCapabilities"] = json!({});
    params
}

/// The parameters of `initialize`.
pub fn hello(revision: &str) -> Value {
    let client = json!({"name": "harness", "version": "1"});
    json!({"protocolVersion": revision, "capabilities": {}, "clientInfo": client})
}

pub struct Mcp {
    pub child: Child,
    /// The result of `initialize`, or null before it.
    pub server: Value,
    stdin: Option<ChildStdin>,
    stdout: BufReader<ChildStdout>,
    stderr: NamedTempFile,
    /// Messages that arrived while another was awaited.
    pub backlog: VecDeque<Value>,
    last_id: u64,
}

impl Mcp {
    /// Starts a server and sends it nothing.
    pub fn spawn(command: &mut Command) -> Self {
        let stderr = NamedTempFile::new().expect("a file for stderr");
        let log = File::options().append(true).open(stderr.path()).expect("the stderr file");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(log);
        let mut child = command.spawn().unwrap_or_else(|error| panic!("{command:?}: {error}"));
        let stdin = child.stdin.take();
        let stdout = BufReader::with_capacity(1 << 16, child.stdout.take().expect("piped"));
        Self {
            child,
            server: Value::Null,
            stdin,
            stdout,
            stderr,
            backlog: VecDeque::new(),
            last_id: 0,
        }
    }

    /// Starts a server and completes the handshake.
    pub fn connect(command: &mut Command) -> Self {
        let mut mcp = Self::spawn(command);
        mcp.server = mcp.result("initialize", hello("2025-06-18"));
        mcp.notify("notifications/initialized", json!({}));
        mcp
    }

    pub fn send_line(&mut self, line: impl AsRef<[u8]>) {
        let line = [line.as_ref(), b"\n"].concat();
        self.stdin.as_mut().expect("stdin is open").write_all(&line).expect("a server that reads");
    }

    pub fn notify(&mut self, method: &str, params: Value) {
        self.send_line(json!({"jsonrpc": "2.0", "method": method, "params": params}).to_string());
    }

    /// Sends a request whose parameters are JSON text, and returns its id.
    pub fn send(&mut self, method: &str, params: impl std::fmt::Display) -> u64 {
        self.last_id += 1;
        let id = self.last_id;
        self.send_line(format!(
            r#"{{"jsonrpc":"2.0","id":{id},"method":"{method}","params":{params}}}"#
        ));
        id
    }

    /// The next message from the server, or `None` once it has closed stdout.
    pub fn receive(&mut self) -> Option<Value> {
        if self.stdout.buffer().is_empty() {
            let mut readable = [PollFd::new(self.stdout.get_ref().as_fd(), PollFlags::POLLIN)];
            let timeout = PollTimeout::try_from(crate::PATIENCE * 5).expect("a short timeout");
            assert!(poll(&mut readable, timeout) != Ok(0), "silence; stderr:\n{}", self.stderr());
        }
        let mut line = String::new();
        self.stdout.read_line(&mut line).expect("UTF-8 on stdout");
        line.ends_with('\n').then(|| serde_json::from_str(&line).expect("only JSON on stdout"))
    }

    /// The first message, old or new, that `wanted` accepts.
    pub fn await_message(&mut self, wanted: impl Fn(&Value) -> bool) -> Value {
        if let Some(index) = self.backlog.iter().position(&wanted) {
            return self.backlog.remove(index).expect("just found");
        }
        loop {
            match self.receive() {
                Some(message) if wanted(&message) => return message,
                Some(message) => self.backlog.push_back(message),
                None => panic!("the server ended; stderr:\n{}", self.stderr()),
            }
        }
    }

    pub fn await_response(&mut self, id: u64) -> Value {
        self.await_message(|message| message["id"] == id && message.get("method").is_none())
    }

    pub fn await_notification(&mut self, method: &str) -> Value {
        self.await_message(|message| message["method"] == method)
    }

    /// The whole response, result or error.
    pub fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        self.await_response(id)
    }

    #[track_caller]
    pub fn result(&mut self, method: &str, params: Value) -> Value {
        let response = self.request(method, params);
        self.result_of(response)
    }

    /// Starts a call. The arguments are a `Value` or JSON text.
    pub fn start_call(&mut self, tool: &str, arguments: impl std::fmt::Display) -> u64 {
        self.send(
            "tools/call",
            format_args!(r#"{{"name":{},"arguments":{arguments}}}"#, json!(tool)),
        )
    }

    #[track_caller]
    pub fn finish_call(&mut self, id: u64) -> Reply {
        let response = self.await_response(id);
        Reply(self.result_of(response))
    }

    #[track_caller]
    pub fn call(&mut self, tool: &str, arguments: impl std::fmt::Display) -> Reply {
        let id = self.start_call(tool, arguments);
        self.finish_call(id)
    }

    pub fn tool_names(&mut self) -> Vec<String> {
        let listing = self.result("tools/list", json!({}));
        let tools = listing["tools"].as_array().expect("a list of tools");
        tools.iter().map(|tool| tool["name"].as_str().expect("a name").into()).collect()
    }

    /// All that the server has written to stderr so far.
    pub fn stderr(&self) -> String {
        std::fs::read_to_string(self.stderr.path()).expect("UTF-8 on stderr")
    }

    pub fn close_stdin(&mut self) {
        self.stdin = None;
    }

    #[track_caller]
    fn result_of(&self, mut response: Value) -> Value {
        assert!(response.get("result").is_some(), "{response}\nstderr:\n{}", self.stderr());
        response["result"].take()
    }
}

impl Drop for Mcp {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// The result of `tools/call`.
#[derive(Debug)]
pub struct Reply(pub Value);

impl Reply {
    pub fn is_error(&self) -> bool {
        self.0["isError"] == true
    }

    /// The text of one content block, or nothing if there is no such block.
    pub fn block(&self, index: usize) -> &str {
        self.0["content"][index]["text"].as_str().unwrap_or_default()
    }

    /// The first block of a call that must have succeeded.
    #[track_caller]
    pub fn output(&self) -> &str {
        assert!(!self.is_error(), "the call failed: {:#}", self.0);
        self.block(0)
    }

    /// All the text of a call that must have failed.
    #[track_caller]
    pub fn error(&self) -> String {
        assert!(self.is_error(), "the call succeeded: {:#}", self.0);
        let blocks = self.0["content"].as_array().map_or(0, Vec::len);
        (0..blocks).map(|index| self.block(index)).collect::<Vec<_>>().join("\n")
    }
}
