//! The `list` step: names, sizes and times, as JSON that fits in one reply.

use std::collections::BinaryHeap;
use std::path::{Path, PathBuf};

use nix::fcntl::OFlag;
use nix::sys::stat::{FileStat, fstat};
use serde_json::{Value, json};
use toolcell_policy::{List, Refusal};

use super::contain::{Roots, open_exact};
use super::glob::{self, Glob};
use super::walk::{Interest, Seen};

const MAX_ENTRIES: usize = 10_000;
const MAX_COUNTED: usize = 200_000;
/// Room for the total and the notes.
const RESERVED_BYTES: u64 = 1024;

/// Ordered so that a listing that is cut keeps the top of the tree.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Entry {
    depth: usize,
    name: String,
    real: PathBuf,
}

pub fn render(list: &List, reply_limit: u64, interest: &Interest) -> Result<String, Refusal> {
    let pattern = list.pattern.as_deref().filter(|pattern| !pattern.is_empty()).unwrap_or("**");
    let mut found = Found::default();
    found
        .search(list, pattern, interest)
        .map_err(|problem| super::refusal("pattern", pattern, problem))?;

    let mut room = reply_limit.saturating_sub(RESERVED_BYTES).max(RESERVED_BYTES);
    let described = found.shallowest.into_sorted_vec().into_iter().filter_map(|entry| {
        let stat = inspect(&entry.real)?;
        let modified =
            jiff::Timestamp::from_second(stat.st_mtime).ok().map(|time| time.to_string());
        Some(json!({"path": entry.name, "size": stat.st_size, "modified": modified}))
    });
    let fits = |file: &Value| {
        room.checked_sub(file.to_string().len() as u64 + 1).inspect(|left| room = *left).is_some()
    };
    let mut files: Vec<_> = described.take_while(fits).collect();
    files.sort_by(|a, b| a["path"].as_str().cmp(&b["path"].as_str()));

    let mut notes = found
        .omitted
        .map(|name| format!("Left out, as unreadable or not named in UTF-8: {name}"))
        .into_iter()
        .collect::<Vec<_>>();
    let (shown, total) = (files.len(), found.total);
    let mut listing = json!({"files": files, "total": total});
    if shown < total {
        listing["truncated"] = true.into();
        let about = if total == MAX_COUNTED { "at least " } else { "" };
        notes.push(format!("Showing {shown} of {about}{total}, the least deep first. Narrow the pattern, as in \"folder/**/*.json\""));
    } else if total == 0 {
        notes.push("Nothing matches. `*` stays in one folder, and `**/` looks in all below".into());
    }
    if !notes.is_empty() {
        listing["note"] = notes.join(". ").into();
    }
    Ok(format!("{listing}\n"))
}

pub(super) fn inspect(real: &Path) -> Option<FileStat> {
    open_exact(real, OFlag::O_PATH).and_then(fstat).ok()
}

#[derive(Default)]
struct Found {
    shallowest: BinaryHeap<Entry>,
    total: usize,
    /// The first name that could not be listed.
    omitted: Option<String>,
}

impl Found {
    fn search(&mut self, list: &List, pattern: &str, interest: &Interest) -> Result<(), String> {
        // Each start is a folder, and what the caller must write before a name that is found there.
        let starts: Vec<(&Path, &Path)> = match &list.dir {
            Some(dir) => vec![(dir.path.as_ref(), dir.name.as_ref())],
            None => {
                let mut starts: Vec<(&Path, &Path)> =
                    list.roots.iter().map(|root| (&*root.path, &*root.path)).collect();
                starts.truncate(if pattern.starts_with(['/']) || pattern.starts_with("..") {
                    1
                } else {
                    starts.len()
                });
                starts.iter_mut().take(1).for_each(|first| first.1 = Path::new(""));
                starts
            }
        };
        for (start, prefix) in starts {
            let roots = Roots::new(&list.roots, Some(start));
            let is_folder = !glob::is_pattern(pattern) && roots.folder(pattern.as_ref()).is_ok();
            let pattern = if is_folder {
                format!("{}/**", pattern.trim_end_matches('/'))
            } else {
                pattern.into()
            };
            for seen in Glob::new(&roots, &pattern)?.matches(&roots, interest)? {
                if self.total == MAX_COUNTED {
                    break;
                }
                match seen {
                    Seen::File { name, real } => self.add(&prefix.join(name), "", real),
                    Seen::Folder { name, real } if list.folders => {
                        self.add(&prefix.join(name), "/", real)
                    }
                    Seen::Folder { .. } => {}
                    Seen::Unreadable { name, .. } | Seen::BrokenLink { name, .. } => {
                        self.omit(&prefix.join(name))
                    }
                }
            }
        }
        interest.check()
    }

    fn add(&mut self, path: &Path, ending: &str, real: PathBuf) {
        let Some(name) = path.strip_prefix(".").unwrap_or(path).to_str() else {
            return self.omit(path);
        };
        self.total += 1;
        self.shallowest.push(Entry {
            depth: path.components().count(),
            name: format!("{name}{ending}"),
            real,
        });
        if self.shallowest.len() > MAX_ENTRIES {
            self.shallowest.pop();
        }
    }

    fn omit(&mut self, path: &Path) {
        self.omitted.get_or_insert_with(|| super::quoted(&path.to_string_lossy()));
    }
}
