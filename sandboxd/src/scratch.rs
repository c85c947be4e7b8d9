//! Folders that the daemon makes for cells, each removed when it is dropped.

use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::{DirBuilderExt, symlink};
use std::path::{Path, PathBuf};

use sandboxd_launcher::scratch::{self, SCRATCH_PREFIX, STAGING_PREFIX};
use uuid::Uuid;

use crate::{During, Fault};

/// The daemon's own folder. The launcher removes it, even after the daemon is killed.
pub struct Scratch {
    pub path: PathBuf,
    /// systemd-tmpfiles leaves a locked folder alone, however old it is.
    _lock: File,
}

/// A folder for one call.
pub struct PrivateFolder {
    pub path: PathBuf,
    /// How the launcher finds a folder that is outside the scratch folder.
    link: Option<PathBuf>,
}

impl Scratch {
    pub fn create() -> Result<Self, Fault> {
        let parent = std::env::temp_dir();
        let create = || -> std::io::Result<Self> {
            let path = parent.canonicalize()?.join(random_name(SCRATCH_PREFIX));
            make_private(&path)?;
            let scratch = Self { _lock: File::open(&path)?, path };
            scratch._lock.lock_shared()?;
            make_private(&scratch.empty_folder())?;
            Ok(scratch)
        };
        create().during(format_args!(
            "make a scratch folder in {} (set TMPDIR to move it)",
            parent.display()
        ))
    }

    pub fn empty_folder(&self) -> PathBuf {
        scratch::empty_folder(&self.path)
    }

    pub fn temporary_folder(&self) -> Result<PrivateFolder, Fault> {
        let path = self.path.join(random_name("tmp-"));
        make_private(&path)
            .during(format_args!("make a temporary folder in {}", self.path.display()))?;
        Ok(PrivateFolder { path, link: None })
    }

    /// A folder at the top of a root, from which a rename can move a file into place.
    pub fn staging_folder(&self, root: &Path) -> Result<PrivateFolder, Fault> {
        let name = random_name(STAGING_PREFIX);
        let (path, link) = (root.join(&name), self.path.join(&name));
        symlink(&path, &link).during(format_args!("write in {}", self.path.display()))?;
        let folder = PrivateFolder { path, link: Some(link) };
        make_private(&folder.path)
            .during(format_args!("make a staging folder in {}", root.display()))?;
        Ok(folder)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        scratch::remove(&self.path);
    }
}

impl Drop for PrivateFolder {
    fn drop(&mut self) {
        scratch::remove_tree(&self.path);
        let _ = self.link.as_ref().map(fs::remove_file);
    }
}

fn random_name(prefix: &str) -> String {
    format!("{prefix}{}", Uuid::new_v4().simple())
}

fn make_private(path: &Path) -> std::io::Result<()> {
    DirBuilder::new().mode(0o700).create(path)
}
