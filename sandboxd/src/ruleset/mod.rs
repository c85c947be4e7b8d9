//! The Landlock ruleset of one cell. A rule that cannot be added is an error, never skipped.

pub mod recent;

use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use landlock::{
    ABI, Access, AccessFs, AccessNet, BitFlags, CompatLevel, Compatible, NetPort, PathBeneath,
    RulesetAttr, RulesetCreated, RulesetCreatedAttr, Scope, make_bitflags,
};
use nix::errno::Errno;
use nix::fcntl::{OFlag, open};
use nix::sys::stat::{Mode, SFlag, fstat};
use toolcell_policy::{Grants, Reach};

use crate::programs::multiarch;
use crate::{During, Fault};
use recent::Sighting;

pub type Rights = BitFlags<AccessFs>;

pub const LIST: Rights = make_bitflags!(AccessFs::{ReadDir});
pub const READ_FILE: Rights = make_bitflags!(AccessFs::{ReadFile});
pub const READ: Rights = make_bitflags!(AccessFs::{ReadFile | ReadDir});
pub const EXECUTE: Rights = make_bitflags!(AccessFs::{ReadFile | Execute});
/// Without the right to execute, or to make a device, FIFO or socket.
pub const WRITE: Rights = make_bitflags!(AccessFs::{
    ReadFile | ReadDir | WriteFile | Truncate | RemoveFile | RemoveDir | MakeReg | MakeDir | MakeSym | Refer
});
const CONNECT: Rights = make_bitflags!(AccessFs::{ResolveUnix});

pub const TIME_ZONES: &[&str] = &["/usr/share/zoneinfo", "/etc/localtime"];

/// What any program may read beside its own libraries.
pub static PROGRAM_BASICS: LazyLock<Vec<PathBuf>> = LazyLock::new(|| {
    let folders = [format!("/usr/lib/{}", multiarch()), "/usr/lib64".into(), "/usr/lib".into()];
    // glibc and OpenSSL load these as they run: character sets, the unwinder, ciphers.
    let loaded_late = ["gconv", "libgcc_s.so.1", "ossl-modules"];
    let libraries =
        folders.iter().flat_map(|folder| loaded_late.map(|name| Path::new(folder).join(name)));
    let locales = ["/usr/lib/locale", "/usr/share/locale", "/etc/locale.alias"];
    let others = ["/etc/ld.so.cache", "/dev/urandom", "/dev/random"].into_iter().chain(locales);
    libraries.filter(|path| path.exists()).chain(others.map(PathBuf::from)).collect()
});

/// The resolver's files and the CA certificates.
pub const NETWORK_BASICS: &[&str] = &[
    "/etc/resolv.conf",
    "/etc/hosts",
    "/etc/host.conf",
    "/etc/nsswitch.conf",
    "/etc/gai.conf",
    "/etc/services",
    "/etc/ssl/openssl.cnf",
    "/etc/ssl/cert.pem",
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/openssl.cnf",
    "/etc/pki/ca-trust/extracted",
    "/etc/ca-certificates/extracted",
    "/usr/share/ca-certificates",
    "/usr/local/share/ca-certificates",
];

const DNS_PORT: u16 = 53;
/// A rule for port 0 lets the kernel choose the local port.
const ANY_LOCAL_PORT: u16 = 0;

pub struct Ruleset {
    rules: RulesetCreated,
    abi: ABI,
    sightings: Vec<Sighting>,
}

impl Ruleset {
    /// Denies all that this kernel's Landlock can, but for the network that `grants` opens.
    pub fn new(abi: u32, grants: &Grants) -> Result<Self, Fault> {
        let abi = ABI::from(abi as i32);
        let (mut files, mut ports, mut scopes) =
            (AccessFs::from_all(abi), AccessNet::from_all(abi), Scope::from_all(abi));
        if grants.tcp == Reach::Any {
            ports.remove(AccessNet::ConnectTcp);
        }
        if grants.unix == Reach::Any {
            files.remove(CONNECT);
            scopes.remove(Scope::AbstractUnixSocket);
        }
        let mut open_ports = Vec::new();
        if let Reach::List(list) = &grants.tcp {
            open_ports.extend(list.iter().map(|&port| NetPort::new(port, AccessNet::ConnectTcp)));
        }
        if grants.dns && ports.contains(AccessNet::ConnectSendUdp) {
            open_ports.push(NetPort::new(DNS_PORT, AccessNet::ConnectSendUdp));
            open_ports.push(NetPort::new(ANY_LOCAL_PORT, AccessNet::BindUdp));
        }
        let create = || {
            let mut ruleset = landlock::Ruleset::default()
                .set_compatibility(CompatLevel::HardRequirement)
                .handle_access(files)?;
            if !ports.is_empty() {
                ruleset = ruleset.handle_access(ports)?;
            }
            if !scopes.is_empty() {
                ruleset = ruleset.scope(scopes)?;
            }
            open_ports.into_iter().try_fold(ruleset.create()?, RulesetCreatedAttr::add_rule)
        };
        let mut ruleset = Self {
            rules: create().during("create a Landlock ruleset")?,
            abi,
            sightings: Vec::new(),
        };
        if let Reach::List(sockets) = &grants.unix {
            sockets.iter().try_for_each(|socket| ruleset.allow_path(socket, CONNECT))?;
        }
        Ok(ruleset)
    }

    /// Grants the inode behind a descriptor: a file, or a folder with all beneath it.
    pub fn allow(&mut self, inode: impl AsFd, mut rights: Rights) -> Result<(), Fault> {
        let of_a_file = AccessFs::from_file(self.abi);
        let is_folder = !of_a_file.contains(rights) && file_type(&inode)? == SFlag::S_IFDIR;
        rights &= if is_folder { AccessFs::from_all(self.abi) } else { of_a_file };
        (&mut self.rules)
            .add_rule(PathBeneath::new(inode, rights))
            .map(drop)
            .during("add a Landlock rule")
    }

    /// For paths that the operator or the system chose, whose symlinks are trusted.
    pub fn allow_path(&mut self, path: &Path, rights: Rights) -> Result<(), Fault> {
        self.allow_as(path, handle(path).during(format_args!("grant {}", path.display()))?, rights)
    }

    /// Grants an inode, and notes that `path` led to it.
    pub fn allow_as(&mut self, path: &Path, inode: OwnedFd, rights: Rights) -> Result<(), Fault> {
        self.sightings.push((path.into(), Some(fstat(&inode).during("inspect a file")?.into())));
        self.allow(inode, rights)
    }

    /// For files that not every distribution has.
    pub fn allow_existing(
        &mut self,
        paths: impl IntoIterator<Item = impl AsRef<Path>>,
        rights: Rights,
    ) -> Result<(), Fault> {
        paths.into_iter().try_for_each(|path| match handle(path.as_ref()) {
            Err(Errno::ENOENT | Errno::EACCES | Errno::ENOTDIR) => {
                self.sightings.push((path.as_ref().into(), None));
                Ok(())
            }
            inode => self.allow_as(
                path.as_ref(),
                inode.during(format_args!("grant {}", path.as_ref().display()))?,
                rights,
            ),
        })
    }

    pub fn finish(self) -> Result<(OwnedFd, Vec<Sighting>), Fault> {
        Ok((Option::from(self.rules).ok_or("Landlock gave no ruleset")?, self.sightings))
    }
}

pub fn handle(path: &Path) -> nix::Result<OwnedFd> {
    open(path, OFlag::O_PATH | OFlag::O_CLOEXEC, Mode::empty())
}

pub fn file_type(inode: impl AsFd) -> Result<SFlag, Fault> {
    Ok(SFlag::from_bits_truncate(fstat(inode).during("inspect a file")?.st_mode) & SFlag::S_IFMT)
}

#[cfg(test)]
mod tests {
    use nix::sys::stat::{makedev, mknod};

    use super::*;
    use crate::scratch::Scratch;

    /// In a cell seccomp refuses `mknod` first, so this thread has Landlock alone.
    #[test]
    fn a_writable_folder_takes_no_device_fifo_or_socket() {
        let scratch = Scratch::create().unwrap();
        let abi = sandboxd_launcher::sys::landlock_abi().unwrap();
        let mut ruleset = Ruleset::new(abi, &Grants::default()).unwrap();
        ruleset.allow_path(&scratch.path, WRITE).unwrap();
        let node = scratch.path.join("node");
        let confined = std::thread::spawn(move || {
            ruleset.rules.restrict_self().unwrap();
            // The null device. Number 0 would be a whiteout, which is no device.
            let make = |kind| mknod(&node, kind, Mode::S_IRUSR, makedev(1, 3));
            for kind in [SFlag::S_IFCHR, SFlag::S_IFBLK, SFlag::S_IFIFO, SFlag::S_IFSOCK] {
                assert_eq!(make(kind), Err(Errno::EACCES), "{kind:?}");
            }
            assert_eq!(make(SFlag::S_IFREG), Ok(()));
        });
        confined.join().unwrap();
    }
}
