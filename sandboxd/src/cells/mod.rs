//! Cells, made ahead of their calls and used once.

pub mod cgroup;
mod launcher;
pub mod pipes;
pub mod usage;

use std::collections::VecDeque;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::try_join_all;
use nix::unistd::Pid;
use sandboxd_launcher::message::{Kind, PLACED, Profile, VERSION};
use tokio::task::JoinHandle;

use crate::{During, Fault, lock, off_thread};
use cgroup::{Caps, Cgroup, Delegation};
pub use launcher::Cell;
use launcher::Launcher;
use pipes::Pipes;

const SPARES_OF_A_KIND: usize = 2;
const MAX_SPARES: usize = 8;

/// It may still be in the making.
type Spare = JoinHandle<Result<(Crew, Pipes), Fault>>;

pub struct Cells {
    /// Starts the launcher.
    command: Vec<OsString>,
    launcher: tokio::sync::Mutex<Arc<Launcher>>,
    /// Of the present launcher.
    session: Mutex<Pid>,
    delegation: Option<Delegation>,
    /// Oldest first.
    spares: Mutex<VecDeque<(Order, Spare)>>,
}

/// All that must be known to make a call's cells before the call.
#[derive(Clone, PartialEq)]
pub struct Order {
    pub profiles: Vec<Profile>,
    /// Present when a cgroup will enforce them.
    pub caps: Option<Caps>,
}

impl Order {
    pub fn starts_a_program(&self) -> bool {
        self.profiles.iter().any(|profile| profile.kind != Kind::Builtin)
    }
}

/// The cells of one call, one for each step, and the cgroup that holds them.
pub struct Crew {
    pub cells: Vec<Cell>,
    pub cgroup: Option<Cgroup>,
}

impl Cells {
    /// `wrapper` is a program, such as a tracer, to start the launcher with.
    pub async fn start(
        scratch: &Path,
        wrapper: Vec<OsString>,
        delegation: Option<Delegation>,
    ) -> Result<Arc<Self>, Fault> {
        nix::sys::prctl::set_child_subreaper(true).during("adopt orphans")?;

        let command =
            [wrapper, vec![launcher_path()?.into(), scratch.into(), VERSION.into()]].concat();
        let launcher = Launcher::start(&command).await?;
        let session = Mutex::new(launcher.session);
        Ok(Arc::new(Self {
            command,
            launcher: launcher.into(),
            session,
            delegation,
            spares: Mutex::default(),
        }))
    }

    pub fn has_cgroups(&self) -> bool {
        self.delegation.is_some()
    }

    /// The session that every cell is in.
    pub fn session(&self) -> Pid {
        *lock(&self.session)
    }

    pub async fn take(&self, order: &Order) -> Result<(Crew, Pipes), Fault> {
        while let Some(spare) = self.take_spare(order) {
            if let Ok(Ok((crew, pipes))) = spare.await
                && crew.cells.iter().all(Cell::is_alive)
            {
                return Ok((crew, pipes));
            }
        }
        self.make(order.clone()).await
    }

    /// Makes cells for the next calls of this kind, in place of those of the kind least lately used.
    pub fn restock(self: &Arc<Self>, order: &Order) {
        let mut spares = lock(&self.spares);
        for _ in spares.iter().filter(|(kind, _)| kind == order).count()..SPARES_OF_A_KIND {
            let (cells, wanted) = (self.clone(), order.clone());
            let make = async move {
                // A program takes milliseconds, so its start need not share the cores with this.
                if wanted.starts_a_program() {
                    tokio::time::sleep(Duration::ZERO).await;
                }
                cells.make(wanted).await
            };
            spares.push_back((order.clone(), tokio::spawn(make)));
        }
        let surplus = spares.len().saturating_sub(MAX_SPARES);
        spares.drain(..surplus);
    }

    /// Ends the launcher and the spare cells. Call it last.
    pub async fn stop(&self) {
        lock(&self.spares).drain(..).for_each(|(_, spare)| spare.abort());
        let launcher = self.launcher.lock().await;
        launcher.dismiss();
        launcher.gone().await;
        self.delegation.iter().for_each(Delegation::sweep);
    }

    fn take_spare(&self, order: &Order) -> Option<Spare> {
        let mut spares = lock(&self.spares);
        let index = spares.iter().position(|(kind, _)| kind == order)?;
        Some(spares.remove(index)?.1)
    }

    async fn make(&self, order: Order) -> Result<(Crew, Pipes), Fault> {
        let launcher = self.living_launcher().await?;
        let cells =
            try_join_all(order.profiles.iter().map(|profile| launcher.fork(*profile))).await?;
        let mut crew = Crew { cells, cgroup: None };
        if let Some((delegation, caps)) = self.delegation.as_ref().zip(order.caps) {
            let path = delegation.fresh_path();
            crew.cgroup = Some(Cgroup::at(path.clone()));
            let pids: Vec<_> = crew.cells.iter().map(|cell| cell.pid).collect();
            // A move can wait many milliseconds for the kernel, which is why it is done ahead.
            off_thread(move || Cgroup::at(path).create(caps, &pids)).await??;
        }
        for (cell, _) in crew
            .cells
            .iter()
            .zip(&order.profiles)
            .filter(|(_, profile)| profile.kind == Kind::HostJq)
        {
            cell.send(PLACED, &[]).await.during("ready a cell for the host's jq")?;
        }
        Ok((crew, Pipes::new(order.profiles.len()).during("make a call's pipes")?))
    }

    async fn living_launcher(&self) -> Result<Arc<Launcher>, Fault> {
        let mut launcher = self.launcher.lock().await;
        if !launcher.is_alive() {
            launcher.gone().await;
            lock(&self.spares).retain(|(_, spare)| !spare.is_finished());
            *launcher = Launcher::start(&self.command).await?;
            *lock(&self.session) = launcher.session;
        }
        Ok(launcher.clone())
    }
}

pub fn launcher_path() -> Result<PathBuf, Fault> {
    Ok(std::env::current_exe()
        .during("find sandboxd-launcher")?
        .with_file_name("sandboxd-launcher"))
}

impl Crew {
    pub fn kill(&self) {
        self.cells.iter().for_each(Cell::kill);
        self.cgroup.iter().for_each(Cgroup::kill);
    }
}

impl Drop for Crew {
    fn drop(&mut self) {
        let (Some(cgroup), Ok(runtime)) =
            (self.cgroup.take(), tokio::runtime::Handle::try_current())
        else {
            return;
        };
        let cells = std::mem::take(&mut self.cells);
        runtime.spawn(async move {
            for cell in cells {
                cell.kill();
                let _ = cell.ended().await;
            }
            let _ = off_thread(move || cgroup.remove()).await;
        });
    }
}
