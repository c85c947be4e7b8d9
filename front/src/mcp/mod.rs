//! MCP, apart from HTTP.

pub mod budget;
mod catalog;
pub mod changes;
pub mod channel;
mod handler;
pub mod message;
mod outbox;
mod outline;
mod output;
mod pages;
mod reply;
pub mod stdio;

use std::sync::{Arc, Mutex};

use tonic::Code;
use toolcell_proto::Catalog;

use self::budget::{Backlog, Budget};
use self::changes::Changes;
pub use self::handler::Handler;
pub use self::message::REQUEST_TOO_LARGE;
use self::pages::Pages;
use crate::daemon::{Daemon, Fault};
use crate::lock;

const MAX_UNREAD_BYTES: usize = 32 << 20;

/// What all the clients of one front-end share. To the daemon they are one caller.
pub struct Server {
    daemon: Daemon,
    pub changes: Changes,
    pub budget: Budget,
    /// Of all clients together. While it is full, large outputs wait.
    pub backlog: Backlog,
    pages: Pages,
    last_catalog: Mutex<Arc<Catalog>>,
}

impl Server {
    pub fn start(daemon: Daemon) -> Arc<Self> {
        Arc::new(Self {
            changes: Changes::follow(daemon.clone()),
            daemon,
            budget: Budget::default(),
            backlog: Backlog::new(MAX_UNREAD_BYTES),
            pages: Pages::default(),
            last_catalog: Mutex::default(),
        })
    }

    async fn fresh_catalog(&self) -> Result<Arc<Catalog>, Fault> {
        let catalog = Arc::new(self.daemon.describe().await?);
        *lock(&self.last_catalog) = catalog.clone();
        Ok(catalog)
    }

    /// While the daemon is down, what it last served: clients give up on a server whose lists
    /// fail, and a call explains the fault better than a missing tool does.
    async fn catalog(&self) -> Result<Arc<Catalog>, Fault> {
        match self.fresh_catalog().await {
            Err(fault) if fault.code == Code::Unavailable => Ok(lock(&self.last_catalog).clone()),
            result => result,
        }
    }
}
