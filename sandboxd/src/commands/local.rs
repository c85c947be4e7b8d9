//! A call inside this process, for `trace` and `doctor`. It takes the path of any other call.

use std::ffi::OsString;
use std::sync::Arc;

use futures_util::{StreamExt, stream};
use toolcell_policy::Policy;
use toolcell_proto::call_event::Event;
use toolcell_proto::{End, Start, start};

use crate::Fault;
use crate::audit::Audit;
use crate::call::{self, Exchange};
use crate::daemon::{Daemon, Settings};
use crate::host::Machine;
use crate::rpc::Peer;

pub struct Called {
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    pub end: End,
}

pub async fn daemon(
    machine: Machine,
    policy: Policy,
    launcher_wrapper: Vec<OsString>,
) -> Result<Arc<Daemon>, Fault> {
    Daemon::start(machine, policy, Settings { audit: Audit::Never, shell: false, launcher_wrapper })
        .await
}

pub async fn call(daemon: &Arc<Daemon>, tool: &str, arguments: String) -> Result<Called, Fault> {
    let start = Start {
        target: Some(start::Target::Tool(tool.into())),
        arguments: arguments.into(),
        arguments_size: 0,
    };
    let (exchange, mut answer) = Exchange::new(stream::empty().boxed());
    tokio::spawn(call::serve(daemon.clone(), Peer::operator(), start, exchange));
    let mut called = Called { stdout: Vec::new(), stderr: Vec::new(), end: End::default() };
    while let Some(event) = answer.next().await {
        match event.map_err(|status| status.message().to_string())?.event {
            Some(Event::Stdout(bytes)) => called.stdout.extend(bytes),
            Some(Event::Stderr(bytes)) => called.stderr.extend(bytes),
            Some(Event::End(end)) => called.end = end,
            Some(Event::Admitted(_)) | None => {}
        }
    }
    Ok(called)
}
