//! The paths of a call, kept inside its roots.

pub mod contain;
mod glob;
pub mod listing;
pub mod new_file;
pub mod resources;
mod walk;
pub mod watch;

use std::fmt::Display;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use nix::errno::Errno;
use sandboxd_launcher::message::FIRST_EXTRA_FD;
use toolcell_policy::{MAX_FILES, PathKind, PathRequest, Paths, Refusal, Resolved, Root};

use crate::ruleset;
use crate::scratch::Scratch;
use contain::{Denied, Roots};
use glob::Glob;
use new_file::NewFile;
pub use walk::Interest;
use walk::Seen;

/// One message to a cell carries at most 253 descriptors.
const MAX_PIPES: usize = 200;
/// How far past the limit files are still counted, to say by how much it was passed.
const MAX_COUNTED: usize = 4 * MAX_FILES;

pub struct Resolver<'a> {
    scratch: &'a Scratch,
    interest: &'a Interest,
    /// With `toolcell jq`: where relative paths start. Pipes and devices are files there too.
    shell_folder: Option<&'a Path>,
    files_so_far: usize,
    pub new_files: Vec<NewFile>,
    /// The cell gets these as descriptors, since a pipe has no path of its own.
    pub pipes: Vec<OwnedFd>,
}

impl Paths for Resolver<'_> {
    fn resolve(&mut self, request: PathRequest) -> Result<Vec<Resolved>, Refusal> {
        let roots = Roots::new(request.roots, self.shell_folder);
        let mut resolved = Vec::new();
        for value in request.values {
            if self.files_so_far >= MAX_COUNTED {
                break;
            }
            self.interest.check().map_err(|problem| refusal(request.parameter, value, problem))?;
            self.resolve_value(request.kind, &roots, value, &mut resolved).map_err(|problem| {
                match self.shell_folder {
                    Some(_) => Refusal::new(format!("{} {problem}", quoted(value))),
                    None => refusal(request.parameter, value, problem),
                }
            })?;
        }
        if self.files_so_far > MAX_FILES {
            let count = if self.files_so_far >= MAX_COUNTED { "at least " } else { "" };
            return Err(Refusal::new(format!(
                "`{}` names {count}{} files, and one call may read at most {MAX_FILES}. Use narrower globs",
                request.parameter, self.files_so_far
            )));
        }
        Ok(resolved)
    }
}

impl<'a> Resolver<'a> {
    pub fn new(
        scratch: &'a Scratch,
        interest: &'a Interest,
        shell_folder: Option<&'a Path>,
    ) -> Self {
        Self {
            scratch,
            interest,
            shell_folder,
            files_so_far: 0,
            new_files: Vec::new(),
            pipes: Vec::new(),
        }
    }

    fn resolve_value(
        &mut self,
        kind: PathKind,
        roots: &Roots,
        value: &str,
        into: &mut Vec<Resolved>,
    ) -> Result<(), String> {
        let path = match kind {
            PathKind::Dir => {
                roots.folder(value.as_ref()).map_err(|denied| denied.explain(roots))?
            }
            PathKind::NewFile => {
                let new_file = NewFile::stage(roots, value, self.scratch)?;
                self.new_files.push_mut(new_file).staged()
            }
            PathKind::File | PathKind::Files => {
                // Agents pass on the URI of a resource as they got it.
                let path = resources::path_of(value).unwrap_or_else(|| value.into());
                // A file that really has such a name, as `a[1].json`, wins over the glob.
                let found = self.pipe(value)?.map_or_else(|| roots.file(&path), Ok);
                let is_absent = matches!(
                    found,
                    Err(Denied::NotShown | Denied::Failed(Errno::ENOENT | Errno::ENAMETOOLONG))
                );
                if is_absent && kind == PathKind::Files && glob::is_pattern(value) {
                    return self.expand(roots, value, into);
                }
                self.files_so_far += 1;
                found.map_err(|denied| match denied {
                    Denied::Failed(Errno::ENOENT) if self.shell_folder.is_none() => {
                        denied.explain(roots) + ". List the files to see their names"
                    }
                    _ => denied.explain(roots),
                })?
            }
        };
        into.push(Resolved { name: value.into(), path: text(path)? });
        Ok(())
    }

    fn expand(
        &mut self,
        roots: &Roots,
        pattern: &str,
        into: &mut Vec<Resolved>,
    ) -> Result<(), String> {
        let (first, before) = (into.len(), self.files_so_far);
        let glob = Glob::new(roots, pattern)?.like_a_shell(self.shell_folder.is_some());
        for seen in glob.matches(roots, self.interest)? {
            match seen {
                Seen::File { name, real } => {
                    self.files_so_far += 1;
                    match self.files_so_far {
                        ..=MAX_FILES => {
                            into.push(Resolved { name: text(name)?, path: text(real)? })
                        }
                        MAX_COUNTED.. => break,
                        _ => {}
                    }
                }
                Seen::Folder { .. } => {}
                // To skip it would give an answer about fewer files than were meant.
                Seen::Unreadable { name, errno } | Seen::BrokenLink { name, errno } => {
                    return Err(format!(
                        "leads to {name:?}, which cannot be read: {}. Use a narrower glob",
                        errno.desc()
                    ));
                }
            }
        }
        self.interest.check()?;
        into[first..].sort_unstable_by(|a, b| a.name.cmp(&b.name));
        if self.files_so_far == before {
            return Err(
                "matches no file. `*` stays in one folder, and `**/` looks in all below".into()
            );
        }
        Ok(())
    }

    /// Takes hold of what the shell passed as `/dev/fd/N`, or of a FIFO or a device.
    fn pipe(&mut self, value: &str) -> Result<Option<PathBuf>, String> {
        let Some(path) = self.shell_folder.map(|folder| folder.join(value)) else {
            return Ok(None);
        };
        let by_descriptor = path.starts_with("/dev/fd") || path.starts_with("/proc/self");
        if !path
            .metadata()
            .is_ok_and(|found| !found.is_dir() && (by_descriptor || !found.is_file()))
        {
            return Ok(None);
        }
        if self.pipes.len() == MAX_PIPES {
            return Err(format!("is one pipe more than the {MAX_PIPES} that a call may read"));
        }
        self.pipes.push(ruleset::handle(&path).map_err(|errno| Denied::Failed(errno).to_string())?);
        Ok(Some(pipe_path(self.pipes.len() - 1)))
    }
}

/// Where a cell finds one of the resolver's `pipes`.
pub fn pipe_path(index: usize) -> PathBuf {
    format!("/dev/fd/{}", FIRST_EXTRA_FD as usize + index).into()
}

/// The file that a resource URI names.
pub fn resolve_file(roots: &[Arc<Root>], path: &Path) -> Result<PathBuf, String> {
    let roots = Roots::new(roots, None);
    roots.file(path).map_err(|denied| denied.explain(&roots))
}

fn refusal(parameter: &str, value: &str, problem: impl Display) -> Refusal {
    Refusal::new(format!("`{parameter}`: {} {problem}", quoted(value)))
}

pub fn quoted(value: &str) -> String {
    let end = value.floor_char_boundary(300);
    format!("{:?}{}", &value[..end], if end < value.len() { "..." } else { "" })
}

fn text(path: PathBuf) -> Result<String, String> {
    path.into_os_string()
        .into_string()
        .map_err(|name| format!("leads to {name:?}, whose name is not UTF-8"))
}
