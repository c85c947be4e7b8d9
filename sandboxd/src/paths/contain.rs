//! Follows a caller's path without ever looking outside the roots, so that a refusal tells nothing
//! about what is there.
//!
//! The result has no symlink in it, and `open_exact` refuses one. So a swap after the check gives an
//! error, never the link's target.

use std::fmt;
use std::fs::{self, FileType};
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileTypeExt;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, OFlag, OpenHow, ResolveFlag, openat2};
use nix::unistd::{AccessFlags, access};
use sandboxd_launcher::scratch::OWN_PREFIX;
use toolcell_policy::Root;

/// As many as the kernel follows.
const MAX_SYMLINKS: usize = 40;

pub struct Roots<'a> {
    pub all: &'a [Arc<Root>],
    /// Where relative paths start.
    pub start: &'a Path,
}

pub enum Denied {
    /// Outside, hidden or excluded: one answer for all three, whether or not the file exists.
    NotShown,
    RootMoved,
    Failed(Errno),
    WrongType {
        is: &'static str,
        wanted: &'static str,
    },
}

impl<'a> Roots<'a> {
    pub fn new(all: &'a [Arc<Root>], start: Option<&'a Path>) -> Self {
        Self { all, start: start.or(all.first().map(|root| &*root.path)).unwrap_or(Path::new("/")) }
    }

    /// The root that shows this path, which must have no symlink in it.
    pub fn showing(&self, real: &Path) -> Option<&'a Arc<Root>> {
        self.all.iter().find(|root| {
            real.strip_prefix(&root.path).is_ok_and(|relative| {
                root.shows(relative)
                    && !relative
                        .iter()
                        .any(|name| name.as_encoded_bytes().starts_with(OWN_PREFIX.as_bytes()))
            })
        })
    }

    /// The real path of a readable regular file.
    pub fn file(&self, path: &Path) -> Result<PathBuf, Denied> {
        let (real, kind) = self.follow(path)?;
        if !kind.is_file() {
            return Err(Denied::WrongType { is: describe(kind), wanted: "a regular file" });
        }
        access(&real, AccessFlags::R_OK).map_err(Denied::Failed)?;
        Ok(real)
    }

    pub fn folder(&self, path: &Path) -> Result<PathBuf, Denied> {
        let (real, kind) = self.follow(path)?;
        if kind.is_dir() {
            Ok(real)
        } else {
            Err(Denied::WrongType { is: describe(kind), wanted: "a folder" })
        }
    }

    pub fn follow(&self, path: &Path) -> Result<(PathBuf, FileType), Denied> {
        let mut real = self.start.to_path_buf();
        self.descend(&mut real, path, &mut 0)?;
        let root = self.showing(&real).ok_or(Denied::NotShown)?;
        // The policy was checked against the old target, whose files would now be the wrong ones.
        if root.declared_path != root.path && root.declared_path.canonicalize()? != root.path {
            return Err(Denied::RootMoved);
        }
        let kind = fs::symlink_metadata(&real)?.file_type();
        Ok((real, kind))
    }

    fn descend(&self, real: &mut PathBuf, path: &Path, symlinks: &mut usize) -> Result<(), Denied> {
        for component in path.components() {
            match component {
                Component::ParentDir => drop(real.pop()),
                Component::CurDir => continue,
                _ => real.push(component),
            }
            if let Some(root) = self.all.iter().find(|root| root.declared_path == *real) {
                real.clone_from(&root.path);
            } else if self.showing(real).is_none() {
                // Outside the roots, only the way to one of them may be taken.
                let leads_in = |root: &Arc<Root>| {
                    root.path.starts_with(&real) || root.declared_path.starts_with(&real)
                };
                self.all.iter().any(leads_in).then_some(()).ok_or(Denied::NotShown)?;
            } else if fs::symlink_metadata(&real)?.is_symlink() {
                *symlinks += 1;
                if *symlinks > MAX_SYMLINKS {
                    return Err(Denied::Failed(Errno::ELOOP));
                }
                let target = fs::read_link(&real)?;
                real.pop();
                self.descend(real, &target, symlinks)?;
            }
        }
        Ok(())
    }
}

/// Opens a real path, and fails if any part of it has become a symlink.
pub fn open_exact(real: &Path, flags: OFlag) -> nix::Result<OwnedFd> {
    openat2(
        AT_FDCWD,
        real,
        OpenHow::new().flags(flags | OFlag::O_CLOEXEC).resolve(ResolveFlag::RESOLVE_NO_SYMLINKS),
    )
}

fn describe(kind: FileType) -> &'static str {
    match kind {
        _ if kind.is_file() => "a file",
        _ if kind.is_dir() => "a folder",
        _ if kind.is_symlink() => "a symlink",
        _ if kind.is_fifo() => "a FIFO",
        _ if kind.is_socket() => "a socket",
        _ => "a device",
    }
}

impl Denied {
    /// Finishes a sentence that starts with the path, and says what to try.
    pub fn explain(&self, roots: &Roots) -> String {
        match self {
            Self::NotShown => {
                let paths: Vec<_> =
                    roots.all.iter().map(|root| root.path.to_string_lossy()).collect();
                format!("{self}. Name a path inside {}", paths.join(" or "))
            }
            Self::Failed(Errno::ENOENT) => {
                format!("{self}. Relative paths start at {}", roots.start.display())
            }
            _ => self.to_string(),
        }
    }
}

impl fmt::Display for Denied {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::NotShown => write!(formatter, "is outside the roots, or is hidden or excluded"),
            Self::RootMoved => write!(
                formatter,
                "is in a root whose symlink now leads elsewhere; reload or restart the daemon"
            ),
            Self::Failed(Errno::ENOENT) => write!(formatter, "does not exist"),
            Self::Failed(errno) => write!(formatter, "cannot be read: {}", errno.desc()),
            Self::WrongType { is, wanted } => write!(formatter, "is {is}, not {wanted}"),
        }
    }
}

impl From<std::io::Error> for Denied {
    fn from(error: std::io::Error) -> Self {
        Self::Failed(Errno::try_from(error).unwrap_or(Errno::EINVAL))
    }
}
