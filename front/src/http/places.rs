//! Bounds the connections, so that those without the token cannot keep the others out.

use std::time::Duration;

use tokio::sync::{AcquireError, Semaphore, SemaphorePermit};

/// Time for a new connection to show the token, however full the server is.
const GRACE: Duration = Duration::from_millis(250);

static PLACES: Semaphore = Semaphore::const_new(512);

/// Has a permit while a new connection needs a place. Strangers queue for it, the oldest first.
static EVICTION: Semaphore = Semaphore::const_new(0);

/// Takes a free place, or else a stranger's, or else waits for one.
pub async fn take() -> Result<SemaphorePermit<'static>, AcquireError> {
    if let Ok(place) = PLACES.try_acquire() {
        return Ok(place);
    }
    EVICTION.add_permits(1);
    let place = PLACES.acquire().await;
    EVICTION.forget_permits(1);
    place
}

/// Returns when this stranger must give up its place.
pub async fn await_eviction() {
    tokio::time::sleep(GRACE).await;
    EVICTION.acquire().await.expect("the semaphore is never closed").forget();
}
