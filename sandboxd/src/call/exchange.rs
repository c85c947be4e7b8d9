//! The two streams of one call: the caller's bytes in, and its events out.

use std::convert::Infallible;
use std::pin::Pin;
use std::sync::{Arc, Mutex, OnceLock};
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream::BoxStream;
use futures_util::{Stream, StreamExt};
use tokio::sync::mpsc;
use tonic::Status;
use toolcell_proto::call_event::Event;
use toolcell_proto::{
    Admitted, CallEvent, Delivery, End, MAX_CHUNK_BYTES, MAX_REQUEST_BYTES, Start,
};

use super::verdict::Verdict;
use crate::lock;
use crate::queue::Ticket;

/// Events that may wait for the caller. Beyond them the tool's pipe fills and the tool waits.
const BUFFERED_EVENTS: usize = 4;

const HOLD: Duration = Duration::from_millis(20);

/// An error means that the caller broke off, which must not look like the end of its input.
pub type Input = BoxStream<'static, Result<Bytes, Status>>;

pub struct Exchange {
    pub input: Input,
    pub output: Output,
}

pub struct Output {
    events: mpsc::Sender<Result<CallEvent, Status>>,
    /// Held back to travel with the first output, which spares the caller a wake-up.
    admitted: Mutex<Option<Delivery>>,
    /// Later output is held back until a chunk is full, another event comes or `HOLD` has passed.
    /// `None` for a tool that streams.
    stdout: Mutex<Option<Vec<u8>>>,
    /// Held back until the call has given up its slot, so that a slow reader cannot keep that.
    last_stderr: OnceLock<Vec<u8>>,
    ticket: Arc<OnceLock<Arc<Ticket>>>,
}

/// The caller's end of the events. Dropping it cancels the call.
pub struct Answer {
    events: mpsc::Receiver<Result<CallEvent, Status>>,
    _ticket: Arc<OnceLock<Arc<Ticket>>>,
}

impl Exchange {
    pub fn new(input: Input) -> (Self, Answer) {
        let (events, receiver) = mpsc::channel(BUFFERED_EVENTS);
        let ticket = Arc::<OnceLock<_>>::default();
        let answer = Answer { events: receiver, _ticket: ticket.clone() };
        (
            Self {
                input,
                output: Output {
                    events,
                    admitted: Mutex::default(),
                    stdout: Mutex::default(),
                    last_stderr: OnceLock::new(),
                    ticket,
                },
            },
            answer,
        )
    }

    /// The whole arguments: what came with `start`, and the chunks that follow.
    pub(super) async fn arguments(
        &mut self,
        start: Start,
        patience: Option<Duration>,
    ) -> Result<Bytes, Verdict> {
        let size = usize::try_from(start.arguments_size).unwrap_or(usize::MAX);
        if size <= start.arguments.len() {
            return Ok(start.arguments);
        }
        if size > MAX_REQUEST_BYTES {
            return Err(Verdict::Refused(format!(
                "the arguments take {size} bytes, and a call may have 16 MiB. Put the data in a file and name it in `files`"
            )));
        }
        self.output.announce().await;
        let mut text = Vec::with_capacity(size);
        text.extend_from_slice(&start.arguments);
        let collect = async {
            while text.len() < size {
                text.extend_from_slice(&self.input.next().await?.ok()?);
            }
            (text.len() == size).then_some(())
        };
        match tokio::time::timeout(patience.unwrap_or(Duration::MAX), collect).await {
            Ok(Some(())) => Ok(text.into()),
            _ => Err(Verdict::Refused(format!(
                "{} bytes of arguments arrived, of {size} announced",
                text.len()
            ))),
        }
    }

    pub(super) async fn end(mut self, end: Result<End, Status>) {
        if let Some(text) = self.output.last_stderr.take().filter(|text| !text.is_empty()) {
            self.output.send(Event::Stderr(text.into())).await;
        }
        match end {
            Ok(end) => self.output.send(Event::End(end)).await,
            Err(status) => drop(self.output.events.send(Err(status)).await),
        }
    }
}

impl Output {
    pub(super) fn admit(&self, delivery: Delivery) {
        *lock(&self.stdout) = (!delivery.stream).then(Vec::new);
        *lock(&self.admitted) = Some(delivery);
    }

    pub(super) fn hold_until_read(&self, ticket: Arc<Ticket>) {
        let _ = self.ticket.set(ticket);
    }

    pub(super) fn cancelled(&self) -> impl Future<Output = ()> {
        self.events.closed()
    }

    /// Tells the caller that it may send more.
    pub(super) async fn announce(&self) {
        let delivery = lock(&self.admitted).take();
        if delivery.is_some() {
            let _ = self
                .events
                .send(Ok(CallEvent { event: Some(Event::Admitted(Admitted { delivery })) }))
                .await;
        }
    }

    pub(super) fn send_with_end(&self, stderr: Vec<u8>) {
        let _ = self.last_stderr.set(stderr);
    }

    pub(super) async fn send_stdout(&self, bytes: Bytes) {
        // Most tools write once, and the caller can take that in while the cell is taken down.
        let is_first = lock(&self.admitted).is_some();
        let fits = |held: &&mut Vec<u8>| held.len() + bytes.len() < MAX_CHUNK_BYTES;
        if !is_first && let Some(held) = lock(&self.stdout).as_mut().filter(fits) {
            return held.extend_from_slice(&bytes);
        }
        self.send(Event::Stdout(bytes)).await;
    }

    /// Waits for room. If the caller is gone, `cancelled` says so.
    pub(super) async fn send(&self, event: Event) {
        self.announce().await;
        self.flush().await;
        let _ = self.events.send(Ok(CallEvent { event: Some(event) })).await;
    }

    pub(super) async fn keep_flushing(&self) -> Infallible {
        loop {
            tokio::time::sleep(HOLD).await;
            self.flush().await;
        }
    }

    async fn flush(&self) {
        if lock(&self.stdout).as_ref().is_none_or(Vec::is_empty) {
            return;
        }
        self.announce().await;
        // Room first, so that what was held is not lost if a limit ends this wait.
        let Ok(room) = self.events.reserve().await else { return };
        let held = lock(&self.stdout).as_mut().map(std::mem::take).unwrap_or_default();
        room.send(Ok(CallEvent { event: Some(Event::Stdout(held.into())) }));
    }
}

impl Stream for Answer {
    type Item = Result<CallEvent, Status>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Self::Item>> {
        self.events.poll_recv(context)
    }
}
