//! A caller's glob: the folder where it starts, and what it matches below.

use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobSet};
use nix::errno::Errno;

use super::contain::{Denied, Roots};
use super::walk::{Interest, Seen, Walk};

/// Longer than any path. It bounds the work of compiling a pattern.
const MAX_PATTERN_BYTES: usize = 4096;
const MAX_PRUNED_DEPTH: usize = 32;

pub struct Glob {
    /// The leading part that has no wildcard.
    base: PathBuf,
    below: GlobSet,
    on_the_way: Option<GlobSet>,
    max_depth: Option<usize>,
    names_a_dot: bool,
    skips_dot_names: bool,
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

        let max_depth = (!below.contains("**")).then(|| below.split('/').count());
        let (on_the_way, names_a_dot) =
            (folders_on_the_way(&below), below.starts_with('.') || below.contains("/."));
        Ok(Self {
            base: base.into(),
            below: matcher([&*below]).map_err(invalid)?,
            on_the_way,
            max_depth,
            names_a_dot,
            skips_dot_names: false,
        })
    }

    /// Makes wildcards pass over names that start with a dot, unless the pattern has such a name.
    pub fn like_a_shell(self, is_shell: bool) -> Self {
        Self { skips_dot_names: is_shell && !self.names_a_dot, ..self }
    }

    /// What matches, and the folders on the way that could not be searched.
    pub fn matches<'a>(
        self,
        roots: &'a Roots,
        interest: &'a Interest,
    ) -> Result<impl Iterator<Item = Seen> + 'a, String> {
        roots
            .folder(roots.start)
            .map_err(|denied| format!("starts at {}, which {denied}", roots.start.display()))?;
        let mut walk = match roots.folder(&self.base) {
            Ok(real) => Some(Walk::new(roots, interest, self.base.clone(), real, self.max_depth)),
            Err(Denied::Failed(Errno::ENOENT)) => None,
            Err(denied) => return Err(denied.explain(roots)),
        };
        Ok(std::iter::from_fn(move || self.next_match(walk.as_mut()?)))
    }

    fn next_match(&self, walk: &mut Walk) -> Option<Seen> {
        loop {
            let seen = walk.next()?;
            let name = match &seen {
                // Every ext4 mount has one, which only root can read.
                Seen::Unreadable { name, .. } if name.ends_with("lost+found") => continue,
                Seen::Unreadable { .. } => return Some(seen),
                Seen::File { name, .. }
                | Seen::Folder { name, .. }
                | Seen::BrokenLink { name, .. } => name,
            };
            let below = name.strip_prefix(&self.base).unwrap_or(name);
            let is_skipped = self.skips_dot_names
                && name.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
            if is_skipped
                || self.on_the_way.as_ref().is_some_and(|folders| !folders.is_match(below))
            {
                walk.skip_folder();
            }
            if !is_skipped && self.below.is_match(below) {
                return Some(seen);
            }
        }
    }
}

/// Matches the folders that can hold a match. `None` where a pattern is too odd to tell.
fn folders_on_the_way(pattern: &str) -> Option<GlobSet> {
    let ends: Vec<_> = pattern.match_indices('/').map(|(end, _)| end).collect();
    let whole = pattern.ends_with("**").then_some(pattern);
    let prefixes = ends.iter().map(|&end| &pattern[..end]).chain(whole);
    (ends.len() <= MAX_PRUNED_DEPTH).then(|| matcher(prefixes).ok())?
}

fn matcher<'a>(patterns: impl IntoIterator<Item = &'a str>) -> Result<GlobSet, globset::Error> {
    let globs = patterns
        .into_iter()
        .map(|pattern| GlobBuilder::new(pattern).literal_separator(true).build());
    GlobSet::new(globs.collect::<Result<Vec<_>, _>>()?)
}
