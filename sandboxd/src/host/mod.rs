//! This machine, as the policy loader needs to know it.

pub mod unit;

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use nix::errno::Errno;
use nix::sys::socket::{AddressFamily, SockFlag, SockType, socket};
use nix::unistd::{AccessFlags, Group, User, access, geteuid};
use sandboxd_launcher::scratch::SCRATCH_PREFIX;
use sha2::{Digest, Sha256};
use toolcell_policy::{Host, Need, Program, RealPath};

use crate::Fault;
use crate::programs::{self, Programs, Search};
use unit::Unit;

#[derive(Clone)]
pub struct Machine {
    pub landlock_abi: u32,
    pub cores: u32,
    pub programs: Arc<Programs>,
}

impl Machine {
    /// Fails where no cell could be confined.
    pub fn inspect() -> Result<Self, Fault> {
        let landlock_abi = sandboxd_launcher::sys::landlock_abi().map_err(|errno| {
            let cure = match errno {
                Errno::EOPNOTSUPP => "It is built in but switched off: add `landlock` to `lsm=` on the kernel command line and reboot",
                _ => "It needs Linux 5.15 or later with CONFIG_SECURITY_LANDLOCK=y, and a container or systemd unit must allow \
                      landlock_create_ruleset, landlock_add_rule and landlock_restrict_self",
            };
            format!("Landlock is not available ({errno}), so nothing will run. {cure}.")
        })?;
        let cores = std::thread::available_parallelism().map_or(1, |cores| cores.get() as u32);
        Ok(Self { landlock_abi, cores, programs: Arc::default() })
    }
}

impl Host for Machine {
    fn env(&self, name: &str) -> Option<String> {
        std::env::var(name).ok()
    }

    fn real_path(&self, path: &Path) -> Result<RealPath, String> {
        unit::hides(path).map_or(Ok(()), Err)?;
        let real = path.canonicalize().map_err(|error| cause(&error))?;
        Ok(RealPath { is_dir: real.is_dir(), path: real })
    }

    fn find_program(&self, name: &str, step_path: Option<&str>) -> Result<Program, String> {
        let daemon_path = self.env("PATH").unwrap_or_default();
        let search =
            step_path.map_or_else(|| format!("{}:{daemon_path}", programs::PATH), String::from);
        let path = programs::find(name, &search)
            .map_err(|cause| unit::hides(name.as_ref()).unwrap_or(cause))?;
        let needs = self.programs.needs(&path, &Search::on_path(step_path))?;
        let files = needs
            .execute
            .iter()
            .chain(&needs.libraries)
            .chain(&needs.runtime)
            .filter_map(|file| file.canonicalize().ok());
        Ok(Program { files: files.collect(), path })
    }

    fn own_paths(&self) -> Vec<PathBuf> {
        let scratch = std::env::temp_dir().join(format!("{SCRATCH_PREFIX}*"));
        let programs = std::env::current_exe().into_iter().chain(crate::cells::launcher_path());
        programs.chain([scratch]).chain(unit::audit_copy()).collect()
    }

    fn sha256(&self, path: &Path) -> Result<String, String> {
        File::open(path).and_then(sha256).map_err(|error| cause(&error))
    }

    fn user_id(&self, name: &str) -> Option<u32> {
        Some(User::from_name(name).ok()??.uid.as_raw())
    }

    fn group_id(&self, name: &str) -> Option<u32> {
        Some(Group::from_name(name).ok()??.gid.as_raw())
    }

    fn own_uid(&self) -> u32 {
        geteuid().as_raw()
    }

    fn cores(&self) -> u32 {
        self.cores
    }

    fn landlock_abi(&self) -> u32 {
        self.landlock_abi
    }

    fn obstacle(&self, need: Need) -> Option<String> {
        let (family, kind) = match need {
            Need::Write(path) => return write_obstacle(path),
            Need::Tcp => (AddressFamily::Inet, SockType::Stream),
            Need::Udp => (AddressFamily::Inet, SockType::Datagram),
            Need::Unix => (AddressFamily::Unix, SockType::Stream),
        };
        let errno = socket(family, kind, SockFlag::SOCK_CLOEXEC, None).err()?;
        Some(match Unit::own().filter(|_| errno == Errno::EAFNOSUPPORT) {
            Some(unit) => unit.blocks("blocks the network", "the network drop-in"),
            None => format!("the daemon itself cannot open such a socket: {}", errno.desc()),
        })
    }
}

fn write_obstacle(path: &Path) -> Option<String> {
    let existing = path.ancestors().find(|path| path.exists())?;
    let errno = access(existing, AccessFlags::W_OK).err()?;
    let (setting, existing) = (unit::setting_to_write(existing), existing.display());
    Some(match Unit::own().filter(|_| errno == Errno::EROFS) {
        Some(unit) => unit.blocks("makes it read-only", format_args!("`{setting}={existing}`")),
        None => format!(
            "the daemon's user (uid {}) cannot write to {existing}: {}",
            geteuid(),
            errno.desc()
        ),
    })
}

/// An error's words without its "(os error 2)".
pub fn cause(error: &io::Error) -> String {
    error
        .raw_os_error()
        .map_or_else(|| error.to_string(), |code| Errno::from_raw(code).desc().into())
}

pub fn sha256(mut content: impl Read) -> io::Result<String> {
    let (mut hasher, mut buffer) = (Sha256::new(), vec![0; 64 << 10]);
    while let length @ 1.. = content.read(&mut buffer)? {
        hasher.update(&buffer[..length]);
    }
    Ok(hasher.finalize().iter().map(|byte| format!("{byte:02x}")).collect())
}
