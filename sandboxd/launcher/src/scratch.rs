//! The daemon's scratch folder, which whoever outlives the other removes: the daemon or the launcher.
//!
//! It holds the cells' empty working folder, their private temporary folders, and a symlink to each
//! staging folder that the daemon has made inside a writable root.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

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

/// Removes a folder that a tool has written to, even if it left folders without permissions.
pub fn remove_tree(top: &Path) {
    if fs::remove_dir_all(top).is_ok() {
        return;
    }
    let mut folders = vec![top.to_path_buf()];
    while let Some(folder) = folders.pop() {
        let _ = fs::set_permissions(&folder, Permissions::from_mode(0o700));
        let entries = fs::read_dir(&folder).into_iter().flatten().flatten();
        let inner = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        folders.extend(inner.map(|entry| entry.path()));
    }
    let _ = fs::remove_dir_all(top);
}
