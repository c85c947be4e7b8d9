//! Refuses a policy under which a tool could change what confines it.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use super::Loader;
use super::mistakes::{Mistake, Place};

#[derive(Default)]
pub(super) struct Writes {
    /// By real path.
    areas: HashMap<PathBuf, Area>,
    /// What no tool may write, and the words for it.
    protected: BTreeMap<PathBuf, &'static str>,
    /// Roots and fixed paths. The daemon follows their symlinks, so no tool may plant one.
    anchors: Vec<(PathBuf, Place)>,
}

struct Area {
    place: Place,
    /// Tools can only add regular files here, and not replace anything.
    new_files_only: bool,
}

impl Writes {
    pub fn allow(&mut self, real: PathBuf, place: Place, new_files_only: bool) {
        if self.areas.get(&real).is_none_or(|area| area.new_files_only && !new_files_only) {
            self.areas.insert(real, Area { place, new_files_only });
        }
    }

    pub fn protect(&mut self, path: PathBuf, what: &'static str) {
        self.protected.entry(path).or_insert(what);
    }

    pub fn anchor(&mut self, path: PathBuf, place: Place) {
        self.anchors.push((path, place));
    }
}

impl Loader<'_> {
    pub(super) fn check_writes(&mut self) {
        let Writes { areas, protected, anchors } = &self.writes;
        if areas.is_empty() {
            return;
        }
        let mut known = HashMap::new();
        let mut real = |path: &Path| {
            let look_up = || self.host.real_path(path).ok().map(|real| real.path);
            known.entry(path.to_owned()).or_insert_with(look_up).clone()
        };
        let around = |path: &Path| -> Vec<_> {
            path.ancestors().filter_map(|it| areas.get_key_value(it)).collect()
        };

        // Whoever can write a folder on the way to a file can put another file in its place.
        let mut reported = std::collections::HashSet::new();
        for (path, what) in protected {
            for (folder, area) in path.ancestors().filter_map(&mut real).flat_map(|it| around(&it))
            {
                if reported.insert(folder) {
                    self.mistakes.push(Mistake {
                        place: area.place.clone(),
                        cause: format!("a tool could write to {what} {}", path.display()),
                        fix: format!("move that out of {}, or grant less", folder.display()),
                    });
                }
            }
        }
        for (path, place) in anchors {
            let mut parents: Vec<_> = path.ancestors().skip(1).filter_map(&mut real).collect();
            parents.extend(real(path).and_then(|real| real.parent().map(Path::to_owned)));
            let mut writable = parents.iter().flat_map(|parent| around(parent));
            if let Some((folder, _)) =
                writable.find(|(it, area)| !area.new_files_only && !reported.contains(it))
            {
                let (path, folder) = (path.display(), folder.display());
                self.mistakes.push(Mistake {
                    place: place.clone(),
                    cause: format!(
                        "a tool that writes {folder} could turn {path} into a symlink to anywhere"
                    ),
                    fix: format!("name {folder} itself, or move this out of it"),
                });
            }
        }
    }
}
