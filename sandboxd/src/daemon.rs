//! What a running daemon holds.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::sync::watch;
use toolcell_policy::Policy;
use toolcell_proto::CallCounts;

use crate::audit::{self, Audit};
use crate::cells::Cells;
use crate::cells::cgroup::Delegation;
use crate::host::Machine;
use crate::load::Origin;
use crate::paths::watch::Watchers;
use crate::queue::Queue;
use crate::ruleset::recent::Recent;
use crate::scratch::Scratch;
use crate::{During, Fault, lock, off_thread};

pub struct Daemon {
    pub machine: Machine,
    /// A call keeps the policy that it started under.
    pub policy: watch::Sender<Arc<Policy>>,
    /// With `toolcell jq`: the shell's working folder.
    pub shell_folder: Option<PathBuf>,
    pub cells: Arc<Cells>,
    /// Why calls get rlimits and not a cgroup.
    pub no_cgroup: Option<Fault>,
    pub queue: Arc<Queue>,
    pub audit: Audit,
    pub rulesets: Recent,
    pub watchers: Watchers,
    pub scratch: Scratch,
    pub counts: Mutex<CallCounts>,
    pub reload_error: Mutex<Option<Fault>>,
    pub stopping: watch::Sender<bool>,
    pub started: Instant,
}

pub struct Settings {
    pub audit: Audit,
    pub shell: bool,
    /// A program, such as a tracer, to start the launcher with.
    pub launcher_wrapper: Vec<OsString>,
}

impl Daemon {
    pub async fn start(
        machine: Machine,
        policy: Policy,
        settings: Settings,
    ) -> Result<Arc<Self>, Fault> {
        // Each call takes a few descriptors, and the usual soft limit is there only for `select`.
        let _ = getrlimit(Resource::RLIMIT_NOFILE)
            .and_then(|(_, hard)| setrlimit(Resource::RLIMIT_NOFILE, hard, hard));
        let delegation = Delegation::claim();
        let no_cgroup = delegation.as_ref().err().cloned();
        if !matches!(settings.audit, Audit::Never) {
            require_enforceable(&policy, no_cgroup.as_ref())?;
        }
        let shell_folder = settings
            .shell
            .then(std::env::current_dir)
            .transpose()
            .during("find the working folder")?;
        let scratch = Scratch::create()?;
        let cells = Cells::start(&scratch.path, settings.launcher_wrapper, delegation.ok()).await?;
        let queue = Arc::new(Queue::default());
        queue.configure(&policy);
        Ok(Arc::new(Self {
            machine,
            policy: watch::Sender::new(Arc::new(policy)),
            shell_folder,
            cells,
            no_cgroup,
            queue,
            audit: settings.audit,
            rulesets: Recent::default(),
            watchers: Watchers::default(),
            scratch,
            counts: Mutex::default(),
            reload_error: Mutex::default(),
            stopping: watch::Sender::new(false),
            started: Instant::now(),
        }))
    }

    pub fn policy(&self) -> Arc<Policy> {
        self.policy.borrow().clone()
    }

    /// Puts the policy on disk in force, or keeps the old one and says why.
    pub async fn reload(&self, origin: &Origin) {
        let (origin, machine, no_cgroup) =
            (origin.clone(), self.machine.clone(), self.no_cgroup.clone());
        let load = move || {
            origin.load(&machine).and_then(|policy| {
                require_enforceable(&policy, no_cgroup.as_ref()).map(|()| policy)
            })
        };
        let loaded = off_thread(load).await.flatten();
        *lock(&self.reload_error) = loaded.as_ref().err().cloned();
        match loaded {
            Ok(policy) => {
                tracing::info!("reloaded: policy {} is in force", policy.hash());
                self.queue.configure(&policy);
                self.policy.send_replace(Arc::new(policy));
            }
            Err(fault) => {
                tracing::error!("not reloaded, so the old policy stays in force:\n{fault}")
            }
        }
    }

    /// Lets running calls finish, then ends the launcher.
    pub async fn stop(&self) {
        self.stopping.send_replace(true);
        self.queue.drain().await;
        self.cells.stop().await;
    }
}

fn require_enforceable(policy: &Policy, no_cgroup: Option<&Fault>) -> Result<(), Fault> {
    if let Some(reason) = no_cgroup.filter(|_| policy.require_cgroup()) {
        return Err(format!("the policy has `require_cgroup = true`, but {reason}"));
    }
    let Some(file) = policy.audit_file() else { return Ok(()) };
    audit::open(file).map(drop).during(format_args!("open the audit file {}", file.display()))
}
