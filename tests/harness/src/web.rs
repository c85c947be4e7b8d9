//! `toolcell serve --http`, and a client for it. It speaks HTTP/1.0, so no body is chunked.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command};

use serde_json::{Value, json};

use crate::{Folder, MODERN, PATIENCE, eventually, hello, modern};

pub const TOKEN: &str = "a-token-for-tests-0123456789";

pub struct Web {
    pub child: Child,
    pub port: u16,
    log: String,
}

impl Web {
    pub fn start(folder: &Folder, flags: &[&str]) -> Self {
        Self::start_with(folder, flags, &[("TOOLCELL_TOKEN", TOKEN)])
    }

    pub fn start_with(folder: &Folder, flags: &[&str], environment: &[(&str, &str)]) -> Self {
        let mut command = folder.command("toolcell", &["serve", "--http", "0"]);
        Self::spawn(folder, command.args(flags).envs(environment.iter().copied()))
    }

    /// Starts a server and waits until it listens.
    pub fn spawn(folder: &Folder, command: &mut Command) -> Self {
        let log = folder.path("http.log");
        command.stderr(File::create(&log).unwrap());
        let mut web = Self { child: command.spawn().unwrap(), port: 0, log };
        eventually("the server listens", || {
            assert!(web.child.try_wait().unwrap().is_none(), "{}", web.log());
            web.log().contains("/mcp\n")
        });
        let log = web.log();
        let (_, address) = log.split_once("listening on http://127.0.0.1:").expect(&log);
        web.port = address.split('/').next().unwrap().parse().unwrap();
        web
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    /// Sends a request without waiting. `changes` replace the usual headers; "" removes one.
    pub fn send(&self, route: &str, changes: &[(&str, &str)], body: &str) -> Pending {
        let (host, credentials) = (format!("127.0.0.1:{}", self.port), format!("Bearer {TOKEN}"));
        let mut headers = vec![
            ("Host", host.as_str()),
            ("Authorization", &credentials),
            ("Content-Type", "application/json"),
            ("Accept", "application/json, text/event-stream"),
        ];
        headers.retain(|(name, _)| changes.iter().all(|(changed, _)| changed != name));
        headers.extend(changes.iter().filter(|(_, value)| !value.is_empty()));
        let headers: String =
            headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let request =
            format!("{route} HTTP/1.0\r\n{headers}Content-Length: {}\r\n\r\n{body}", body.len());
        let mut stream = TcpStream::connect(("127.0.0.1", self.port)).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.write_all(request.as_bytes()).unwrap();
        Pending(stream)
    }

    /// Shakes hands and returns the session's id.
    pub fn session(&self) -> String {
        let response = self.send("POST /mcp", &[], &request(1, "initialize", hello("2025-11-25")));
        response.head().header("mcp-session-id").expect("a session id")
    }

    pub fn in_session(&self, session: &str, route: &str, body: &str) -> Pending {
        let headers = [("Mcp-Session-Id", session), ("MCP-Protocol-Version", "2025-11-25")];
        self.send(route, &headers, body)
    }

    pub fn modern(&self, method: &str, params: Value) -> Pending {
        let name = params["name"].as_str().unwrap_or_default();
        let headers =
            [("MCP-Protocol-Version", MODERN), ("Mcp-Method", method), ("Mcp-Name", name)];
        self.send("POST /mcp", &headers, &request(1, method, modern(params.clone())))
    }

    /// Opens an HTTP+SSE session and shakes hands. Returns its events, and the route to post to.
    pub fn sse(&self) -> (Response, String) {
        let mut events = self.send("GET /sse", &[], "").head();
        let route = format!("POST {}", events.next_data().unwrap());
        let post = |body: &str| assert_eq!(self.send(&route, &[], body).head().status, 202);
        post(&request(0, "initialize", hello("2024-11-05")));
        assert_eq!(events.next_message()["result"]["protocolVersion"], "2024-11-05");
        post(&notification("notifications/initialized", json!({})));
        (events, route)
    }
}

impl Drop for Web {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub fn request(id: u64, method: &str, params: impl std::fmt::Display) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"{method}","params":{params}}}"#)
}

pub fn notification(method: &str, params: Value) -> String {
    json!({"jsonrpc": "2.0", "method": method, "params": params}).to_string()
}

/// Dropping it, or its response, disconnects.
pub struct Pending(TcpStream);

impl Pending {
    pub fn has_begun(&self) -> bool {
        self.0.set_nonblocking(true).unwrap();
        let has_begun = self.0.peek(&mut [0]).is_ok();
        self.0.set_nonblocking(false).unwrap();
        has_begun
    }

    pub fn head(self) -> Response {
        let mut body = BufReader::new(self.0);
        let lines = body.by_ref().lines().map(Result::unwrap);
        let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        Response { status: head[0].split(' ').nth(1).unwrap().parse().unwrap(), head, body }
    }

    pub fn json(self) -> Value {
        self.head().json()
    }
}

pub struct Response {
    pub status: u16,
    head: Vec<String>,
    body: BufReader<TcpStream>,
}

impl Response {
    pub fn header(&self, name: &str) -> Option<String> {
        self.head
            .iter()
            .find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
            .map(Into::into)
    }

    pub fn json(self) -> Value {
        let text = std::io::read_to_string(self.body).unwrap();
        serde_json::from_str(&text).expect(&text)
    }

    /// The data of the next event, or nothing at the end of the stream.
    pub fn next_data(&mut self) -> Option<String> {
        // Comments keep a quiet stream open for ever, so only a few are sat through.
        for line in self.body.by_ref().lines().take(12).map(Result::unwrap) {
            if let Some(data) = line.strip_prefix("data: ") {
                return Some(data.into());
            }
        }
        assert!(self.body.fill_buf().unwrap().is_empty(), "the stream is open but silent");
        None
    }

    pub fn next_message(&mut self) -> Value {
        serde_json::from_str(&self.next_data().expect("another event")).unwrap()
    }
}
