//! An MCP client on stdio that only writes and reads while the clock runs.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use toolcell_harness::{Folder, eventually, processes};

use crate::work::{Answer, Work, output_of, result_of};

pub const PROTOCOL: &str = "2025-06-18";

pub struct Server {
    child: Child,
    stdin: Option<ChildStdin>,
    stdout: BufReader<ChildStdout>,
    /// Holds the server's stderr: its log, and for toolcell its audit records.
    folder: Folder,
    last_id: u64,
}

pub fn request_line(id: u64, method: &str, params: &str) -> String {
    format!("{{\"jsonrpc\":\"2.0\",\"id\":{id},\"method\":\"{method}\",\"params\":{params}}}\n")
}

impl Server {
    /// Starts the server and completes the handshake.
    pub fn start(mut command: Command) -> Result<Self> {
        let folder = Folder::new();
        let stderr = File::create(folder.path("stderr"))?;
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(stderr);
        let mut child = command.spawn().with_context(|| format!("{command:?}"))?;
        let stdout = BufReader::with_capacity(1 << 16, child.stdout.take().context("a pipe")?);
        let mut server = Self { stdin: child.stdin.take(), child, stdout, folder, last_id: 0 };
        let client = json!({"name": "bench", "version": "1"});
        let hello = json!({"protocolVersion": PROTOCOL, "capabilities": {}, "clientInfo": client});
        server.request("initialize", &hello.to_string())?;
        server.write("{\"jsonrpc\":\"2.0\",\"method\":\"notifications/initialized\"}\n")?;
        Ok(server)
    }

    /// The result, and the seconds that it took.
    pub fn request(&mut self, method: &str, params: &str) -> Result<(Value, f64)> {
        let line = self.next_line(method, params);
        let started = Instant::now();
        self.write(&line)?;
        let (response, arrived) = self.next_response()?;
        ensure!(response["id"] == self.last_id, "the response to another request: {response}");
        Ok((result_of(response)?, (arrived - started).as_secs_f64()))
    }

    /// The seconds that a right answer took.
    pub fn call(&mut self, work: &Work) -> Result<f64> {
        let (result, seconds) = self.request("tools/call", &work.mcp_params())?;
        work.check(Answer { text: output_of(&result)?, seconds })
    }

    /// The seconds per call, over `calls` calls of which `in_flight` are open at any time.
    pub fn flood(&mut self, work: &Work, calls: usize, in_flight: usize) -> Result<f64> {
        let (params, first_id) = (work.mcp_params(), self.last_id + 1);
        let lines: Vec<_> = (0..calls).map(|_| self.next_line("tools/call", &params)).collect();
        let mut responses = Vec::with_capacity(calls);
        let started = Instant::now();
        self.write(&lines[..in_flight].concat())?;
        for answered in 0..calls {
            responses.push(self.next_response()?.0);
            lines.get(answered + in_flight).map(|line| self.write(line)).transpose()?;
        }
        let seconds = started.elapsed().as_secs_f64() / calls as f64;
        responses.sort_by_key(|response| response["id"].as_u64());
        for (id, response) in (first_id..).zip(responses) {
            ensure!(response["id"] == id, "request {id} was not answered exactly once");
            work.check(Answer { text: output_of(&result_of(response)?)?, seconds })?;
        }
        Ok(seconds)
    }

    /// The server and all that it has started.
    pub fn processes(&self) -> Vec<u32> {
        [vec![self.child.id()], processes::descendants(self.child.id())].concat()
    }

    fn next_line(&mut self, method: &str, params: &str) -> String {
        self.last_id += 1;
        request_line(self.last_id, method, params)
    }

    fn write(&mut self, line: &str) -> Result<()> {
        Ok(self.stdin.as_mut().context("an open pipe")?.write_all(line.as_bytes())?)
    }

    fn next_response(&mut self) -> Result<(Value, Instant)> {
        loop {
            let mut line = Vec::new();
            let length = self.stdout.read_until(b'\n', &mut line)?;
            let arrived = Instant::now();
            ensure!(
                length > 0,
                "the server ended:\n{}",
                fs::read_to_string(self.folder.path("stderr"))?
            );
            let message: Value = serde_json::from_slice(&line)?;
            if message.get("method").is_none() {
                return Ok((message, arrived));
            }
        }
    }
}

impl Drop for Server {
    /// Waits for all of it, so that its ending takes no time from the next contender.
    fn drop(&mut self) {
        let all = self.processes();
        self.stdin = None;
        eventually("the server ends", || !all.iter().copied().any(processes::is_alive));
        let _ = self.child.wait();
    }
}
