//! A file that a tool makes: staged in a private folder, and moved into place on success.

use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::{AtFlags, OFlag, RenameFlags, renameat2};
use nix::sys::stat::{Mode, SFlag, fchmod, fstat};
use nix::unistd::{Gid, fchown, linkat};

use super::contain::{Denied, Roots, open_exact};
use super::quoted;
use crate::ruleset::file_type;
use crate::scratch::{PrivateFolder, Scratch};
use crate::{During, Fault};

pub struct NewFile {
    /// As the caller wrote it.
    value: String,
    name: OsString,
    staging: PrivateFolder,
    destination: OwnedFd,
    root_group: Gid,
}

impl NewFile {
    /// An error finishes a sentence that starts with the path.
    pub fn stage(roots: &Roots, value: &str, scratch: &Scratch) -> Result<Self, String> {
        let path = Path::new(value);
        let (parent, name) = path
            .parent()
            .zip(path.file_name())
            .filter(|_| !value.ends_with('/'))
            .ok_or("names no file")?;
        let parent = roots.folder(parent).map_err(|denied| match denied {
            Denied::NotShown => denied.explain(roots),
            _ => format!(
                "needs a folder to go in, but {} {}",
                quoted(&parent.to_string_lossy()),
                denied.explain(roots)
            ),
        })?;
        let real = parent.join(name);
        let root = roots
            .showing(&real)
            .filter(|root| root.writable)
            .ok_or_else(|| Denied::NotShown.explain(roots))?;
        match real.symlink_metadata().map_err(Denied::from) {
            Ok(_) => {
                return Err("exists already, and is never replaced. Choose another name".into());
            }
            Err(Denied::Failed(Errno::ENOENT)) => {}
            Err(denied) => return Err(denied.to_string()),
        }
        let open = |folder| open_exact(folder, OFlag::O_PATH | OFlag::O_DIRECTORY);
        let unusable = |errno| Denied::Failed(errno).to_string();
        Ok(Self {
            value: value.into(),
            name: name.into(),
            destination: open(&parent).map_err(unusable)?,
            root_group: open(&root.path).and_then(fstat).map_err(unusable)?.st_gid.into(),
            staging: scratch
                .staging_folder(&root.path)
                .map_err(|fault| format!("cannot be staged: {fault}"))?,
        })
    }

    pub fn staged(&self) -> PathBuf {
        self.staging.path.join(&self.name)
    }

    /// Checks what the tool left and sets its permissions. Returns its size.
    fn seal(&self) -> Result<i64, Fault> {
        let name = quoted(&self.value);
        let file = match open_exact(&self.staged(), OFlag::O_RDONLY | OFlag::O_NONBLOCK) {
            Err(Errno::ENOENT) => {
                return Err(format!("the tool succeeded, but {name} is not there"));
            }
            Ok(file) if file_type(&file)? == SFlag::S_IFREG => file,
            Ok(_) | Err(Errno::ELOOP) => {
                return Err(format!("the tool made {name} as something other than a regular file"));
            }
            Err(errno) => return Err(errno).during(format_args!("open {name}")),
        };
        let stat = fstat(&file).during(format_args!("inspect {name}"))?;
        if stat.st_gid != self.root_group.as_raw() {
            fchown(&file, None, Some(self.root_group))
                .during(format_args!("give {name} to the root's group (run `chmod g+s` on the root, or add the daemon's user to that group)"))?;
        }
        fchmod(&file, Mode::from_bits_truncate(0o640))
            .during(format_args!("set the mode of {name}"))?;
        Ok(stat.st_size)
    }

    fn move_into_place(&self) -> Result<(), Fault> {
        let name = self.name.as_os_str();
        open_exact(&self.staging.path, OFlag::O_PATH)
            .and_then(|staging| {
                match renameat2(
                    &staging,
                    name,
                    &self.destination,
                    name,
                    RenameFlags::RENAME_NOREPLACE,
                ) {
                    // NFS lacks that flag. A link never replaces a file either.
                    Err(Errno::EINVAL) => {
                        linkat(&staging, name, &self.destination, name, AtFlags::empty())
                    }
                    moved => moved,
                }
            })
            .during(format_args!("move {} into place", quoted(&self.value)))
    }
}

/// Moves the files into place once all of them are there. Returns a note for the caller.
pub fn publish(files: &[NewFile]) -> Result<String, Fault> {
    let sizes = files.iter().map(NewFile::seal).collect::<Result<Vec<_>, _>>()?;
    let mut note = String::new();
    for (file, size) in files.iter().zip(sizes) {
        file.move_into_place().map_err(|fault| format!("{note}{fault}"))?;
        note += &format!("Wrote {} ({size} bytes). ", quoted(&file.value));
    }
    Ok(note.trim_end().into())
}
