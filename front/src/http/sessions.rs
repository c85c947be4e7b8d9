//! Sessions of Streamable HTTP, for the revisions that shake hands.
//!
//! Every request is served by itself. A session only lets its client cancel a request by id and
//! hear of changes, so it is small and holds no task.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use rmcp::model::RequestId;
use tokio_util::sync::CancellationToken;

use crate::mcp::changes::Notices;
use crate::{lock, unguessable_id};

/// Past this, a new session replaces the one that has been idle longest.
const MAX_SESSIONS: usize = 4096;

pub struct Session {
    /// Shared by the session's open streams, so each notice goes out on one of them.
    pub notices: tokio::sync::Mutex<Notices>,
    pub closed: CancellationToken,
    pub takes_batches: bool,
    running: Mutex<HashMap<RequestId, CancellationToken>>,
    last_used: Mutex<Instant>,
}

/// A request that can be cancelled by its id, until this is dropped.
pub struct Running {
    session: Arc<Session>,
    id: RequestId,
    pub cancelled: CancellationToken,
}

impl Session {
    pub fn begin(self: Arc<Self>, id: RequestId) -> Running {
        let cancelled = self.closed.child_token();
        lock(&self.running).insert(id.clone(), cancelled.clone());
        Running { session: self, id, cancelled }
    }

    pub fn cancel(&self, id: &RequestId) {
        if let Some(request) = lock(&self.running).get(id) {
            request.cancel();
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        lock(&self.session.running).remove(&self.id);
    }
}

#[derive(Default)]
pub struct Sessions(Mutex<HashMap<String, Arc<Session>>>);

impl Sessions {
    pub fn open(&self, notices: Notices, takes_batches: bool) -> String {
        let mut sessions = lock(&self.0);
        if sessions.len() >= MAX_SESSIONS {
            // Whatever else holds a session holds a connection, and those are fewer.
            let idle = sessions.iter().filter(|(_, session)| Arc::strong_count(session) == 1);
            let oldest = idle.min_by_key(|(_, session)| *lock(&session.last_used));
            if let Some(id) = oldest.map(|(id, _)| id.clone()) {
                sessions.remove(&id);
            }
        }
        let session = Session {
            notices: notices.into(),
            closed: CancellationToken::new(),
            takes_batches,
            running: Mutex::default(),
            last_used: Instant::now().into(),
        };
        let id = unguessable_id();
        sessions.insert(id.clone(), session.into());
        id
    }

    pub fn get(&self, id: &str) -> Option<Arc<Session>> {
        let session = lock(&self.0).get(id)?.clone();
        *lock(&session.last_used) = Instant::now();
        Some(session)
    }

    pub fn close(&self, id: &str) {
        if let Some(session) = lock(&self.0).remove(id) {
            session.closed.cancel();
        }
    }
}
