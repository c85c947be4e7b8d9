//! What one step's grants mean to the kernel: a seccomp profile and a Landlock ruleset.

use std::fs::File;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use nix::fcntl::OFlag;
use nix::sys::stat::SFlag;
use sandboxd_launcher::message::{Kind, Profile, Task};
use toolcell_policy::{Access, Grants, PathGrant, Reach};

use crate::daemon::Daemon;
use crate::paths::contain::open_exact;
use crate::paths::{self, Interest};
use crate::programs::Search;
use crate::ruleset::{self, EXECUTE, LIST, READ, READ_FILE, Ruleset, WRITE, recent};
use crate::{During, Fault};

/// The Landlock ABIs that first checked `truncate`, and first kept signals inside a cell.
const ABI_TRUNCATE: u32 = 3;
pub const ABI_SIGNALS: u32 = 6;

pub struct Confinement<'a> {
    pub daemon: &'a Daemon,
    pub task: &'a Task,
    pub grants: &'a Grants,
    pub search: Search,
    /// The program, if the policy has its `sha256`.
    pub pinned: Option<&'a File>,
    pub temporary: Option<&'a Path>,
    /// Those that `toolcell jq` was given as files.
    pub pipes: &'a [OwnedFd],
}

impl Confinement<'_> {
    pub fn profile(&self) -> Profile {
        let (grants, abi, (kind, _)) =
            (self.grants, self.daemon.machine.landlock_abi, self.program());
        let writes = |grant: &PathGrant| {
            matches!(grant.access, Access::WriteDir | Access::NewFile | Access::FixedWrite)
        };
        Profile {
            kind,
            children: grants.exec.is_some(),
            signals: grants.exec.is_some() && abi >= ABI_SIGNALS,
            truncate: (grants.tmp || grants.paths.iter().any(writes)) && abi >= ABI_TRUNCATE,
            shared_memory: kind == Kind::Program && self.daemon.cells.has_cgroups(),
            tcp: grants.tcp != Reach::None,
            udp: grants.dns,
            unix: grants.unix != Reach::None,
            locks: grants.locks,
            metadata: grants.metadata,
        }
    }

    pub fn ruleset(&self, interest: &Interest) -> Result<OwnedFd, Fault> {
        let (recent, key) = (&self.daemon.rulesets, self.key_for_reuse());
        if let Some(ruleset) = key.as_ref().and_then(|key| recent.find(key)) {
            return Ok(ruleset);
        }
        let (ruleset, sightings) = self.new_ruleset(interest)?.finish()?;
        if let Some(key) = key {
            recent.keep(key, sightings, &ruleset);
        }
        Ok(ruleset)
    }

    /// `None` where the ruleset holds something of this call alone.
    fn key_for_reuse(&self) -> Option<recent::Key> {
        let is_own_file =
            |grant: &PathGrant| matches!(grant.access, Access::ReadFile | Access::NewFile);
        let has_own = self.pinned.is_some()
            || self.temporary.is_some()
            || self.grants.paths.iter().any(is_own_file);
        let program = self.program().1.filter(|_| !has_own)?;
        Some((program.clone(), self.search.clone(), self.grants.clone()))
    }

    fn new_ruleset(&self, interest: &Interest) -> Result<Ruleset, Fault> {
        let mut ruleset = Ruleset::new(self.daemon.machine.landlock_abi, self.grants)?;
        ruleset.allow_existing(ruleset::TIME_ZONES, READ)?;
        if let (_, Some(program)) = self.program() {
            for program in [program].into_iter().chain(self.grants.exec.iter().flatten()) {
                self.allow_program(&mut ruleset, program)?;
            }
            ruleset.allow_existing(ruleset::PROGRAM_BASICS.iter(), READ)?;
            ruleset.allow_path("/dev/null".as_ref(), WRITE)?;
            ruleset.allow_path(&self.daemon.scratch.empty_folder(), LIST)?;
        }
        if self.grants.tcp != Reach::None || self.grants.dns {
            ruleset.allow_existing(ruleset::NETWORK_BASICS, READ)?;
        }
        self.pinned.iter().try_for_each(|program| ruleset.allow(program, EXECUTE))?;
        self.temporary.iter().try_for_each(|folder| ruleset.allow_path(folder, WRITE))?;
        for grant in &self.grants.paths {
            interest.check()?;
            self.allow_grant(&mut ruleset, grant)?;
        }
        Ok(ruleset)
    }

    fn program(&self) -> (Kind, Option<&PathBuf>) {
        match self.task {
            Task::Program { path, .. } => (Kind::Program, Some(path)),
            Task::Twin { path } => (Kind::Twin, Some(path)),
            Task::Builtin { host_jq: Some(path), .. } => (Kind::HostJq, Some(path)),
            Task::Builtin { host_jq: None, .. } => (Kind::Builtin, None),
        }
    }

    fn allow_program(&self, ruleset: &mut Ruleset, program: &Path) -> Result<(), Fault> {
        let needs = self.daemon.machine.programs.needs(program, &self.search);
        let needs = needs.during(format_args!("run {}", program.display()))?;
        needs.execute.iter().try_for_each(|file| ruleset.allow_path(file, EXECUTE))?;
        ruleset.allow_existing(&needs.libraries, READ_FILE)?;
        ruleset.allow_existing(&needs.runtime, READ)
    }

    fn allow_grant(&self, ruleset: &mut Ruleset, grant: &PathGrant) -> Result<(), Fault> {
        let path = grant.path.as_path();
        if let Some(index) = (0..self.pipes.len()).find(|index| paths::pipe_path(*index) == path) {
            // Landlock takes no rule for a pipe without a name, and needs none.
            let _ = ruleset.allow(&self.pipes[index], READ);
            return Ok(());
        }
        let (path, kind, rights) = match grant.access {
            Access::FixedRead => return ruleset.allow_path(path, READ),
            Access::FixedWrite => return ruleset.allow_path(path, WRITE),
            Access::ReadFile => (path, SFlag::S_IFREG, READ_FILE),
            Access::ListDir => (path, SFlag::S_IFDIR, LIST),
            Access::ReadDir => (path, SFlag::S_IFDIR, READ),
            Access::WriteDir => (path, SFlag::S_IFDIR, WRITE),
            Access::NewFile => (path.parent().unwrap_or(path), SFlag::S_IFDIR, WRITE),
        };
        let inode = open_exact(path, OFlag::O_PATH)
            .during(format_args!("open {path:?} as it was when checked"))?;
        if ruleset::file_type(&inode)? != kind {
            return Err(format!("{path:?} changed while the call was being checked"));
        }
        if kind == SFlag::S_IFDIR {
            ruleset.allow_as(path, inode, rights)
        } else {
            ruleset.allow(inode, rights)
        }
    }
}
