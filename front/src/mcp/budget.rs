//! Bounds on what clients can make us hold: their requests, and the replies they have yet to read.

use std::sync::{Arc, OnceLock};

use tokio::sync::{Mutex, MutexGuard, OwnedSemaphorePermit, Semaphore, SemaphorePermit, watch};
use toolcell_proto::MAX_REQUEST_BYTES;

/// A message up to this size never waits for room. The bounds on counts cover it.
pub const SMALL_BYTES: usize = 64 << 10;

/// Of tools and resources. They can last, so one more is refused: on stdio, a wait would also hold
/// up the cancellations behind it.
pub const MAX_CALLS: usize = 512;
/// The places that calls cannot keep soon come free, so a request waits for one.
const MAX_REQUESTS: usize = MAX_CALLS + 128;
const SHARED_BYTES: usize = (64 << 20) - MAX_REQUEST_BYTES;

/// Bounds the requests in flight, by count and by bytes.
pub struct Budget {
    places: Arc<Semaphore>,
    calls: Semaphore,
    shared_bytes: Arc<Semaphore>,
    /// Room for one whole request. Without it, half-read requests could spend all the shared
    /// bytes and then wait for each other.
    reserve: Arc<Semaphore>,
}

/// One message's part of the budget, until dropped.
#[derive(Default)]
pub struct Charge {
    covered: usize,
    bytes: Option<OwnedSemaphorePermit>,
    reserve: Option<OwnedSemaphorePermit>,
    place: Option<OwnedSemaphorePermit>,
    _batch: Option<Arc<Charge>>,
}

impl Charge {
    /// For a member of a batch, which keeps all the batch's bytes in memory.
    pub fn within(batch: Arc<Self>) -> Self {
        Self { _batch: Some(batch), ..Self::default() }
    }
}

impl Default for Budget {
    fn default() -> Self {
        let semaphore = |permits| Arc::new(Semaphore::new(permits));
        Self {
            places: semaphore(MAX_REQUESTS),
            calls: Semaphore::new(MAX_CALLS),
            shared_bytes: semaphore(SHARED_BYTES),
            reserve: semaphore(1),
        }
    }
}

impl Budget {
    /// Waits until `charge` covers that many more bytes of its message.
    pub async fn cover(&self, charge: &mut Charge, bytes: usize) {
        let paid = charge.covered.max(SMALL_BYTES);
        charge.covered = (charge.covered + bytes).min(MAX_REQUEST_BYTES);
        if charge.covered <= paid || charge.reserve.is_some() {
            return;
        }
        let due = (charge.covered - paid) as u32;
        tokio::select! {
            biased;
            Ok(more) = self.shared_bytes.clone().acquire_many_owned(due) => match &mut charge.bytes {
                Some(held) => held.merge(more),
                none => *none = Some(more),
            },
            Ok(reserve) = self.reserve.clone().acquire_owned() => charge.reserve = Some(reserve),
        }
    }

    /// Waits for a place among the requests in flight.
    pub async fn admit(&self, charge: &mut Charge) {
        charge.place = self.places.clone().acquire_owned().await.ok();
    }

    pub fn admit_call(&self) -> Result<SemaphorePermit<'_>, String> {
        self.calls.try_acquire().map_err(|_| {
            format!("busy: {MAX_CALLS} calls are in flight already. Try again when some have ended")
        })
    }
}

/// The bytes of replies that have yet to be read.
#[derive(Clone)]
pub struct Backlog {
    bytes: watch::Sender<usize>,
    limit: usize,
    queue: Arc<Mutex<()>>,
}

/// Part of a backlog, until dropped.
pub struct Unread {
    backlog: Backlog,
    bytes: usize,
}

/// Counts a large reply from when its handler makes it until the transport counts its text.
pub type Reservation = Arc<OnceLock<Vec<Unread>>>;

impl Backlog {
    pub fn new(limit: usize) -> Self {
        Self { bytes: watch::Sender::default(), limit, queue: Arc::default() }
    }

    pub fn add(&self, bytes: usize) -> Unread {
        self.bytes.send_modify(|total| *total += bytes);
        Unread { backlog: self.clone(), bytes }
    }

    pub fn is_full(&self) -> bool {
        *self.bytes.borrow() > self.limit
    }

    /// Waits for room, and keeps the others who wait here from taking it until dropped.
    pub async fn await_turn(&self) -> MutexGuard<'_, ()> {
        let turn = self.queue.lock().await;
        self.await_room().await;
        turn
    }

    pub async fn await_room(&self) {
        if self.is_full() {
            let _ = self.bytes.subscribe().wait_for(|&bytes| bytes <= self.limit).await;
        }
    }
}

impl Drop for Unread {
    fn drop(&mut self) {
        self.backlog.bytes.send_modify(|total| *total -= self.bytes);
    }
}
