//! The methods of the gRPC contract. Each checks its caller against the policy in force.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::select_all;
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt};
use tokio::sync::{Semaphore, mpsc};
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Status, Streaming};
use toolcell_policy::Policy;
use toolcell_proto::call_request::Part;
use toolcell_proto::change::Kind;
use toolcell_proto::toolcell_server::Toolcell;
use toolcell_proto::{
    CallEvent, CallRequest, Catalog, Change, DaemonStatus, DescribeRequest, FilePage,
    GetPromptRequest, GetStatusRequest, ListFilesRequest, PromptText, WatchRequest,
};

use super::{Peer, catalog};
use crate::call::{self, Exchange};
use crate::daemon::Daemon;
use crate::paths::resources::{self, Bookmark};
use crate::paths::{self, Interest};
use crate::{Fault, off_thread};

/// How long a call may take to say what it wants.
const START_PATIENCE: Duration = Duration::from_secs(30);
const STRANGERS_RECORDED_PER_SECOND: usize = 8;
/// A status travels in a header, and clients cap those at 8 or 16 KiB after escaping.
const MAX_STATUS_BYTES: usize = 4000;

pub struct Service(pub Result<Arc<Daemon>, Fault>);

type Answer<T> = Result<Response<T>, Status>;

impl Service {
    fn identify<T>(&self, request: &Request<T>) -> Result<(&Arc<Daemon>, Peer), Status> {
        let daemon = self.0.as_ref().map_err(|fault| {
            let (shown, rest) = fault.split_at(fault.floor_char_boundary(MAX_STATUS_BYTES));
            let more = if rest.is_empty() { "" } else { "\n... `sandboxd check` shows the rest" };
            Status::failed_precondition(format!("{shown}{more}"))
        })?;
        let peer = request
            .extensions()
            .get()
            .cloned()
            .ok_or_else(|| Status::permission_denied("the peer is unknown"))?;
        Ok((daemon, peer))
    }

    fn admit<T>(&self, request: &Request<T>) -> Result<(&Arc<Daemon>, Arc<Policy>, Peer), Status> {
        let (daemon, peer) = self.identify(request)?;
        let policy = daemon.policy();
        peer.admitted_by(&policy)?;
        Ok((daemon, policy, peer))
    }
}

#[tonic::async_trait]
impl Toolcell for Service {
    type CallStream = BoxStream<'static, Result<CallEvent, Status>>;
    type WatchStream = ReceiverStream<Result<Change, Status>>;

    async fn call(&self, request: Request<Streaming<CallRequest>>) -> Answer<Self::CallStream> {
        let (daemon, peer) = self.identify(&request)?;
        // The call itself refuses a stranger, on record. But strangers must not fill the log.
        if let Err(refusal) = peer.admitted_by(&daemon.policy()) {
            static RECORDS: Semaphore = Semaphore::const_new(STRANGERS_RECORDED_PER_SECOND);
            let record = RECORDS.try_acquire().map_err(|_| refusal)?;
            tokio::spawn(tokio::time::sleep(Duration::from_secs(1)).map(|()| drop(record)));
        }
        let mut parts = request.into_inner().map(|message| message.map(|message| message.part));
        let first = tokio::time::timeout(START_PATIENCE, parts.next()).await.ok().flatten();
        let Some(Part::Start(start)) = first.transpose()?.flatten() else {
            return Err(Status::invalid_argument("a call begins with `start`"));
        };
        let chunks = parts.map(|part| match part? {
            Some(Part::Chunk(bytes)) => Ok(bytes),
            _ => Err(Status::invalid_argument("only chunks may follow `start`")),
        });
        let (exchange, mut answer) = Exchange::new(chunks.boxed());
        // A task of its own, so that a cancelled call still kills its cells and writes its record.
        tokio::spawn(call::serve(daemon.clone(), peer, start, exchange));
        let first = answer
            .next()
            .await
            .ok_or_else(|| Status::internal("the call ended without an answer"))??;
        Ok(Response::new(stream::iter([Ok(first)]).chain(answer).boxed()))
    }

    async fn describe(&self, request: Request<DescribeRequest>) -> Answer<Catalog> {
        let (_, policy, peer) = self.admit(&request)?;
        Ok(Response::new(catalog::catalog(&policy, &peer.caller)))
    }

    async fn watch(&self, request: Request<WatchRequest>) -> Answer<Self::WatchStream> {
        let (daemon, _, peer) = self.admit(&request)?;
        let (daemon, files) = (daemon.clone(), request.get_ref().files);
        let (changes, receiver) = mpsc::channel(1);
        tokio::spawn(async move {
            let mut stopping = daemon.stopping.subscribe();
            tokio::select! {
                _ = stopping.wait_for(|stopping| *stopping) => {}
                () = changes.closed() => {}
                _ = report_changes(&daemon, &peer, files, &changes) => {}
            }
        });
        Ok(Response::new(ReceiverStream::new(receiver)))
    }

    async fn list_files(&self, request: Request<ListFilesRequest>) -> Answer<FilePage> {
        let (_, policy, peer) = self.admit(&request)?;
        let mut bookmark = peer.account.bookmark.clone().lock_owned().await;
        let (roots, (_holder, interest)) = (policy.roots(&peer.caller), Interest::new());
        let cursor = request.into_inner().cursor;
        let page =
            off_thread(move || resources::page(roots, &cursor, &mut bookmark, &interest)).await;
        tokio::spawn(async move {
            tokio::time::sleep(Bookmark::LIFETIME).await;
            peer.account.bookmark.lock().await.take_if(|mark| mark.has_expired());
        });
        page.map_err(Status::internal)?.map(Response::new).map_err(Status::invalid_argument)
    }

    async fn get_prompt(&self, request: Request<GetPromptRequest>) -> Answer<PromptText> {
        let (_, policy, _) = self.admit(&request)?;
        let GetPromptRequest { name, arguments } = request.get_ref();
        let unknown =
            || Status::not_found(format!("there is no prompt named {}", paths::quoted(name)));
        let rendered = policy.render_prompt(name, arguments.as_bytes()).ok_or_else(unknown)?;
        let (prompt, text) =
            rendered.map_err(|refusal| Status::invalid_argument(refusal.to_string()))?;
        Ok(Response::new(PromptText { description: prompt.description.clone(), text }))
    }

    async fn get_status(&self, request: Request<GetStatusRequest>) -> Answer<DaemonStatus> {
        let (daemon, policy, _) = self.admit(&request)?;
        Ok(Response::new(catalog::status(daemon, &policy)))
    }
}

/// Ends when the caller goes away.
async fn report_changes(
    daemon: &Daemon,
    peer: &Peer,
    files: bool,
    changes: &mpsc::Sender<Result<Change, Status>>,
) -> Option<()> {
    let send = async |kind: Kind| changes.send(Ok(Change { kind: kind.into() })).await.ok();
    let mut policies = daemon.policy.subscribe();
    let mut news = Kind::Watching;
    loop {
        let roots =
            if files { policies.borrow_and_update().roots(&peer.caller) } else { Vec::new() };
        let mut watched: Vec<_> =
            roots.iter().map(|root| daemon.watchers.subscribe(root)).collect();
        for root in &mut watched {
            root.wait_for(|ready| *ready).await.ok()?;
        }
        send(news).await?;
        news = Kind::Policy;
        loop {
            let in_roots = watched
                .iter_mut()
                .map(|root| root.changed().map(|sent| sent.map(|()| Kind::Files)).boxed());
            let in_policy = policies.changed().map(|sent| sent.map(|()| Kind::Policy)).boxed();
            let change = select_all(in_roots.chain([in_policy])).await.0.ok()?;
            match change {
                Kind::Files => send(change).await?,
                _ => break,
            }
        }
    }
}
