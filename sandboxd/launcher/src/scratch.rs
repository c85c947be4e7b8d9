//! The daemon's scratch folder, which whoever outlives the other removes: the daemon or the launcher.
//!
//! It holds the cells' empty working folder, their private temporary folders, and a symlink to each
//! staging folder that the daemon has made inside a writable root.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use nix::dir::Dir;
use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, AtFlags, OFlag, openat, renameat};
use nix::sys::stat::{FchmodatFlags, Mode, fchmodat, fstatat};
use nix::unistd::{UnlinkatFlags, unlinkat};

/// Starts the name of every folder that the daemon makes. No root shows such a name.
pub const OWN_PREFIX: &str = ".toolcell-";
pub const SCRATCH_PREFIX: &str = ".toolcell-scratch-";
pub const STAGING_PREFIX: &str = ".toolcell-staging-";

pub fn empty_folder(scratch: &Path) -> PathBuf {
    scratch.join("empty")
}

/// Guards against removing some other folder that was given by mistake.
pub(crate) fn is_named(path: &Path, prefix: &str) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(prefix.as_bytes()))
}

pub fn remove(scratch: &Path) {
    for entry in fs::read_dir(scratch).into_iter().flatten().flatten() {
        if let Ok(staging) = fs::read_link(entry.path())
            && is_named(&staging, STAGING_PREFIX)
        {
            remove_tree(&staging);
        }
    }
    remove_tree(scratch);
}

/// Removes a folder that a tool has written to, however deep it is and whatever its modes.
///
/// It does not recurse: each subfolder is first moved up to the top. So depth costs neither stack
/// nor descriptors, and no symlink is followed.
pub fn remove_tree(path: &Path) {
    let Ok(top) = open_folder(AT_FDCWD, path) else { return };
    let mut numbers = (0u64..).map(|number| OsString::from(number.to_string()));
    let mut folders = remove_files(&top);
    while let Some(name) = folders.pop() {
        let Ok(folder) = open_folder(top.as_fd(), name.as_ref()) else { continue };
        for inner in remove_files(&folder) {
            // A folder must be writable to be moved.
            let _ = unlock(folder.as_fd(), inner.as_ref());
            let is_free =
                |name: &OsString| fstatat(&top, &**name, AtFlags::AT_SYMLINK_NOFOLLOW).is_err();
            let moved = numbers.find(is_free);
            folders
                .extend(moved.filter(|moved| renameat(&folder, &*inner, &top, &**moved).is_ok()));
        }
        let _ = unlinkat(&top, &*name, UnlinkatFlags::RemoveDir);
    }
    let _ = fs::remove_dir(path);
}

fn open_folder(parent: BorrowedFd, name: &Path) -> nix::Result<OwnedFd> {
    let _ = unlock(parent, name);
    openat(parent, name, OFlag::O_DIRECTORY | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC, Mode::empty())
}

fn unlock(parent: BorrowedFd, name: &Path) -> nix::Result<()> {
    fchmodat(parent, name, Mode::S_IRWXU, FchmodatFlags::NoFollowSymlink)
}

/// Removes all but the subfolders, and returns their names.
fn remove_files(folder: &OwnedFd) -> Vec<OsString> {
    let entries = Dir::openat(folder, ".", OFlag::O_CLOEXEC, Mode::empty()).into_iter().flatten();
    let names = entries
        .map_while(Result::ok)
        .map(|entry| OsStr::from_bytes(entry.file_name().to_bytes()).to_owned());
    let is_folder = |name: &OsString| {
        unlinkat(folder, &**name, UnlinkatFlags::NoRemoveDir) == Err(Errno::EISDIR)
    };
    names.filter(|name| name != "." && name != "..").filter(is_folder).collect()
}
