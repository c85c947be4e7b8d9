//! A client of the daemon itself, with no front-end.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::transport::Channel;
use toolcell_proto::call_event::Event;
use toolcell_proto::call_request::Part;
use toolcell_proto::end::Outcome;
use toolcell_proto::start::Target;
use toolcell_proto::toolcell_client::ToolcellClient;
use toolcell_proto::{CallRequest, DescribeRequest, ListFilesRequest, MAX_CHUNK_BYTES, Start};

use crate::work::{Answer, Work};

pub struct Client {
    daemon: ToolcellClient<Channel>,
    runtime: Runtime,
}

impl Client {
    pub fn connect(socket: &str) -> Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let daemon = runtime.block_on(ToolcellClient::connect(format!("unix://{socket}")))?;
        Ok(Self { daemon, runtime })
    }

    pub fn call(&mut self, work: &Work) -> Result<Answer> {
        let arguments = Bytes::from(work.arguments.to_string());
        let mut chunks = arguments.chunks(MAX_CHUNK_BYTES).map(|chunk| arguments.slice_ref(chunk));
        let start = Start {
            target: Some(Target::Tool(work.tool.clone())),
            arguments: chunks.next().unwrap_or_default(),
            arguments_size: arguments.len() as u64,
        };
        let (sender, requests) = mpsc::unbounded_channel();
        let send = |part| sender.send(CallRequest { part: Some(part) });
        send(Part::Start(start))?;
        timed(&self.runtime, async {
            let mut events =
                self.daemon.call(UnboundedReceiverStream::new(requests)).await?.into_inner();
            let mut output = Vec::new();
            loop {
                match events.message().await?.context("no result came")?.event {
                    Some(Event::Admitted(_)) => {
                        chunks.try_for_each(|chunk| send(Part::Chunk(chunk)))?
                    }
                    Some(Event::Stdout(bytes)) => output.extend_from_slice(&bytes),
                    Some(Event::End(end)) => {
                        ensure!(
                            end.outcome() == Outcome::Success,
                            "the call failed: {}",
                            end.message
                        );
                        events.message().await?;
                        return Ok(String::from_utf8(output)?);
                    }
                    _ => {}
                }
            }
        })
    }

    pub fn tool_names(&mut self) -> Result<Answer> {
        timed(&self.runtime, async {
            let catalog = self.daemon.describe(DescribeRequest {}).await?.into_inner();
            Ok(catalog.tools.into_iter().map(|tool| tool.name + "\n").collect())
        })
    }

    pub fn file_names(&mut self) -> Result<Answer> {
        timed(&self.runtime, async {
            let (mut names, mut cursor) = (String::new(), String::new());
            loop {
                let page = self.daemon.list_files(ListFilesRequest { cursor }).await?.into_inner();
                names.extend(page.files.into_iter().map(|file| file.name + "\n"));
                cursor = page.next_cursor;
                if cursor.is_empty() {
                    return Ok(names);
                }
            }
        })
    }
}

fn timed(runtime: &Runtime, text: impl Future<Output = Result<String>>) -> Result<Answer> {
    let started = Instant::now();
    let text = runtime.block_on(text)?;
    Ok(Answer { text, seconds: started.elapsed().as_secs_f64() })
}
