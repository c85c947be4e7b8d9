//! A folder whose files callers may name.

use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use globset::GlobSet;

use crate::callers::Callers;
use crate::{Caller, Refusal};

#[derive(Debug)]
pub struct Root {
    pub name: String,
    /// With every symlink followed, as of loading.
    pub path: PathBuf,
    /// Absolute, as the policy wrote it.
    pub declared_path: PathBuf,
    pub writable: bool,
    pub(crate) hidden: bool,
    pub(crate) exclude: GlobSet,
    pub(crate) callers: Callers,
}

impl Root {
    /// Whether callers may see this path, which is relative to the root. A hidden or excluded
    /// folder hides all beneath it. The empty path is the root itself; `..` is never shown.
    pub fn shows(&self, relative: &Path) -> bool {
        let mut so_far = PathBuf::new();
        relative.components().all(|component| match component {
            Component::CurDir => true,
            Component::Normal(name) if !self.hidden && name.as_bytes().starts_with(b".") => false,
            Component::Normal(_) if self.exclude.is_empty() => true,
            Component::Normal(name) => {
                so_far.push(name);
                !self.exclude.is_match(&so_far)
            }
            _ => false,
        })
    }
}

/// Those of `roots` that the caller may use, which must be some.
pub(crate) fn usable(roots: &[Arc<Root>], caller: &Caller) -> Result<Vec<Arc<Root>>, Refusal> {
    let usable: Vec<_> = roots.iter().filter(|root| root.callers.admit(caller)).cloned().collect();
    if usable.is_empty() {
        return Err(Refusal::new(
            "no folder is open to this tool, so it cannot use files. The operator opens one with \
             `--root DIR`, or under `[roots]` in the policy",
        ));
    }
    Ok(usable)
}
