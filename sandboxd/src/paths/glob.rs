//! A caller's glob: the folder where it starts, and what it matches below.

use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobSet};
use nix::errno::Errno;

use super::contain::{Denied, Roots};
use super::walk::{Interest, Seen, Walk};

/// Longer than any path. It bounds the work of compiling a pattern.
const MAX_PATTERN_BYTES: usize = 4096;

pub struct Glob {
    /// The leading part that has no wildcard.
    base: PathBuf,
    below: GlobSet,
    max_depth: Option<usize>,
}

pub fn is_pattern(text: &str) -> bool {
    text.contains(['*', '?', '[', '{'])
}

impl Glob {
    pub fn new(roots: &Roots, pattern: &str) -> Result<Self, String> {
        if pattern.len() > MAX_PATTERN_BYTES {
            return Err(format!(
                "is longer than the {MAX_PATTERN_BYTES} bytes that a glob may have"
            ));
        }
        let path = Path::new(pattern);
        // Folders that really exist are taken as they are, even with brackets in their names.
        let is_base =
            |base: &&Path| !is_pattern(&base.to_string_lossy()) || roots.folder(base).is_ok();
        let base = path.ancestors().skip(1).find(is_base).unwrap_or(Path::new(""));
        let below = path.strip_prefix(base).unwrap_or(path).to_string_lossy();
        let invalid = |error: globset::Error| {
            format!("does not exist, and is not a valid glob: {}", error.kind())
        };
        let glob = GlobBuilder::new(&below).literal_separator(true).build().map_err(invalid)?;
        let max_depth = (!below.contains("**")).then(|| below.split('/').count());
        Ok(Self { base: base.into(), below: GlobSet::new([glob]).map_err(invalid)?, max_depth })
    }

    /// The files and folders that match, and the folders that could not be searched.
    pub fn matches<'a>(
        self,
        roots: &'a Roots,
        interest: &'a Interest,
    ) -> Result<impl Iterator<Item = Seen> + 'a, String> {
        roots
            .folder(roots.start)
            .map_err(|denied| format!("starts at {}, which {denied}", roots.start.display()))?;
        let walk = match roots.folder(&self.base) {
            Ok(real) => Some(Walk::new(roots, interest, self.base.clone(), real, self.max_depth)),
            Err(Denied::Failed(Errno::ENOENT)) => None,
            Err(denied) => return Err(denied.explain(roots)),
        };
        Ok(walk.into_iter().flatten().filter(move |seen| match seen {
            Seen::File { name, .. } | Seen::Folder { name, .. } => {
                name.strip_prefix(&self.base).is_ok_and(|below| self.below.is_match(below))
            }
            Seen::Unreadable { .. } => true,
        }))
    }
}
