//! The files of the roots as MCP resources: their URIs, and their listing in pages.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};
use toolcell_policy::Root;
use toolcell_proto::{File, FilePage};

use super::contain::Roots;
use super::listing::inspect;
use super::walk::{Interest, Seen, Trail, Walk};

const PAGE_SIZE: usize = 1000;
const ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_').remove(b'~');

fn uri(path: &Path) -> String {
    format!("file://{}", percent_encode(path.as_os_str().as_bytes(), ESCAPED))
}

pub fn path_of(uri: &str) -> Option<PathBuf> {
    let path = uri.strip_prefix("file://").filter(|path| path.starts_with('/'))?;
    Some(OsString::from_vec(percent_decode_str(path).collect()).into())
}

pub fn mime_type(path: &Path) -> String {
    mime_guess::from_path(path).first_raw().unwrap_or("text/plain").into()
}

/// Where a caller's last page ended, so that a huge folder is not read again for each page.
pub struct Bookmark {
    cursor: String,
    roots: Vec<Arc<Root>>,
    /// The root that `trail` is in.
    index: usize,
    trail: Trail,
    made: Instant,
}

impl Bookmark {
    /// Past this its names are stale, and the caller has probably lost interest.
    pub const LIFETIME: Duration = Duration::from_secs(2);

    pub fn has_expired(&self) -> bool {
        self.made.elapsed() >= Self::LIFETIME
    }
}

/// A cursor is the number of a root and the last URI given, so it works without a bookmark too.
pub fn page(
    all: Vec<Arc<Root>>,
    cursor: &str,
    bookmark: &mut Option<Bookmark>,
    interest: &Interest,
) -> Result<FilePage, String> {
    let (mut first_root, after) = parse(cursor).ok_or("the cursor is not one of ours")?;
    let same_roots =
        |mark: &Bookmark| mark.roots.iter().map(Arc::as_ptr).eq(all.iter().map(Arc::as_ptr));
    let mut trail = None;
    if let Some(mark) = bookmark
        .take()
        .filter(|mark| mark.cursor == cursor && same_roots(mark) && !mark.has_expired())
    {
        (first_root, trail) = (mark.index, Some(mark.trail));
    }
    let roots = Roots::new(&all, None);
    let mut page = FilePage::default();
    let mut last_root = first_root;
    for (index, root) in all.iter().enumerate().skip(first_root) {
        let walk = Walk::new(&roots, interest, root.path.clone(), root.path.clone(), None);
        let mut walk = match trail.take() {
            Some(trail) => walk.resume(trail),
            None => walk.after(after.as_deref().filter(|_| index == first_root)),
        };
        while let Some(seen) = walk.next() {
            let Seen::File { name: path, real } = seen else { continue };
            // Where roots overlap, a file is listed under the first that shows it.
            if !roots.showing(&path).is_some_and(|showing| Arc::ptr_eq(showing, root)) {
                continue;
            }
            if let Some(last) = page.files.get(PAGE_SIZE - 1) {
                page.next_cursor = format!("{last_root}:{}", last.uri);
                let (cursor, trail) = (page.next_cursor.clone(), walk.pause_before(&path));
                *bookmark =
                    Some(Bookmark { cursor, roots: all, index, trail, made: Instant::now() });
                return Ok(page);
            }
            let Some(stat) = inspect(&real) else { continue };
            let name = path.strip_prefix(roots.start).unwrap_or(&path).to_string_lossy().into();
            page.files.push(File {
                uri: uri(&path),
                name,
                size: stat.st_size as u64,
                mime_type: mime_type(&path),
            });
            last_root = index;
        }
    }
    interest.check().map(|()| page)
}

fn parse(cursor: &str) -> Option<(usize, Option<PathBuf>)> {
    if cursor.is_empty() {
        return Some((0, None));
    }
    let (root, last) = cursor.split_once(':')?;
    Some((root.parse().ok()?, Some(path_of(last)?)))
}
