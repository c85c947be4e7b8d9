//! One call: arguments and input go out in chunks, events come back.

use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use tokio::sync::oneshot;
use tonic::{CancellationHandle, Request, Streaming};
use toolcell_proto::call_event::Event;
use toolcell_proto::call_request::Part;
use toolcell_proto::start::Target;
use toolcell_proto::{CallEvent, CallRequest, MAX_CHUNK_BYTES, Start};

use super::{Daemon, Fault};

/// Dropping it cancels the call.
pub struct Call {
    // First, so that the request is reset before `admitted` lets it end as if it were whole.
    _reset: ResetOnDrop,
    events: Streaming<CallEvent>,
    admitted: Option<oneshot::Sender<()>>,
}

struct ResetOnDrop(CancellationHandle);

impl Drop for ResetOnDrop {
    fn drop(&mut self) {
        self.0.clone().cancel();
    }
}

impl Call {
    /// `input` follows the arguments, in pieces of at most `MAX_CHUNK_BYTES`.
    pub async fn start(
        daemon: &Daemon,
        target: Target,
        arguments: Bytes,
        input: impl Stream<Item = Bytes> + Send + 'static,
    ) -> Result<Self, Fault> {
        let (admitted, admission) = oneshot::channel();
        let mut request = Request::new(requests(target, arguments, admission, input));
        let reset = ResetOnDrop(request.cancellation_handle());
        let events = daemon.client().call(request).await?.into_inner();
        Ok(Self { _reset: reset, events, admitted: Some(admitted) })
    }

    /// The last event is `End`.
    pub async fn next(&mut self) -> Result<Event, Fault> {
        loop {
            let message = self.events.message().await?;
            // A newer daemon may send events that we do not know.
            let Some(event) = message.ok_or_else(|| Fault::lost("no result came"))?.event else {
                continue;
            };
            if matches!(event, Event::Admitted(_))
                && let Some(admitted) = self.admitted.take()
            {
                let _ = admitted.send(());
            }
            return Ok(event);
        }
    }

    /// After `End`: lets the stream close by itself, which spares the daemon a reset.
    pub fn finish(mut self) {
        tokio::spawn(async move {
            let _ = self.events.message().await;
            drop(self);
        });
    }
}

fn requests(
    target: Target,
    mut arguments: Bytes,
    admission: oneshot::Receiver<()>,
    input: impl Stream<Item = Bytes> + Send + 'static,
) -> impl Stream<Item = CallRequest> + Send + 'static {
    let arguments_size = arguments.len() as u64;
    let mut next_chunk = move || arguments.split_to(arguments.len().min(MAX_CHUNK_BYTES));
    let start = Start { target: Some(target), arguments: next_chunk(), arguments_size };
    let rest = stream::once(async move {
        if arguments_size > MAX_CHUNK_BYTES as u64 {
            let _ = admission.await;
        }
        stream::iter(std::iter::repeat_with(next_chunk).take_while(|chunk| !chunk.is_empty()))
    });
    let chunks = rest.flatten().chain(input).map(Part::Chunk);
    stream::iter([Part::Start(start)]).chain(chunks).map(|part| CallRequest { part: Some(part) })
}
