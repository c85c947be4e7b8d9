//! `[roots]`, `--root`, and `callers` wherever it stands.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use globset::{Glob, GlobBuilder, GlobSet};

use super::Loader;
use super::format::{Account, CallersText, RootText};
use super::mistakes::Place;
use super::spanned::{At, Span, elements, is_on};
use crate::callers::Callers;
use crate::refusal::suggestion;
use crate::{Need, Root};

impl Loader<'_> {
    pub(super) fn callers(&mut self, text: &Option<At<CallersText>>) -> Option<Callers> {
        let text = text.as_ref()?;
        if elements(&text.users).is_empty() && elements(&text.groups).is_empty() {
            let fix = "list `users` or `groups`, or take the table out";
            self.missing(text.span(), "`callers` names nobody", fix);
        }
        let host = self.host;
        let users = self.ids(elements(&text.users), "user", |name| host.user_id(name));
        let groups = self.ids(elements(&text.groups), "group", |name| host.group_id(name));
        Some(Callers::Listed { users, groups })
    }

    fn ids(
        &mut self,
        accounts: &[At<Account>],
        what: &str,
        find: impl Fn(&str) -> Option<u32>,
    ) -> Vec<u32> {
        let ids = accounts.iter().filter_map(|account| match &**account {
            Account::Id(id) => Some(*id),
            Account::Name(name) => find(name).or(name.parse().ok()).or_else(|| {
                let cause = format!("this host has no {what} `{name}`");
                self.fail(account.span(), cause, "create it, or write its numeric id")
            }),
        });
        let mut ids: Vec<_> = ids.collect();
        ids.dedup();
        ids
    }

    pub(super) fn load_roots(&mut self, own: Vec<(At<String>, At<RootText>)>, extra: &[PathBuf]) {
        for (name, text) in &own {
            if text.path.is_none() {
                self.missing(name.span(), "this root has no `path`", "add `path = \"/a/folder\"`");
            }
            let path = text
                .path
                .as_ref()
                .and_then(|path| Some(At::new(path.span(), self.absolute(path, path.span())?)));
            self.add_root(name.to_string(), path, text);
        }
        for path in extra {
            let path: PathBuf = self.folder.join(path).components().collect();
            let name = self.unique_name(&path);
            let path = Some(At::new(0..0, path));
            self.elsewhere(Place::Nowhere, |loader| {
                loader.add_root(name, path, &RootText::default())
            });
        }
        for (index, (name, _)) in own.iter().enumerate() {
            self.check_not_exposed(index, name.span());
        }
    }

    fn unique_name(&self, path: &Path) -> String {
        let stem = path.file_name().map_or("root".into(), |name| name.to_string_lossy());
        let numbered = (2..).map(|number| format!("{stem}-{number}"));
        let mut names = [stem.to_string()].into_iter().chain(numbered);
        names.find(|name| self.roots.iter().all(|root| root.name != *name)).unwrap_or_default()
    }

    /// A root with a bad path is added all the same, so that tools can still refer to it.
    fn add_root(&mut self, name: String, declared: Option<At<PathBuf>>, text: &RootText) {
        let mut path = PathBuf::new();
        if let Some(declared) = &declared
            && let Some(real) = self.real_folder(declared, declared.span())
        {
            self.writes.anchor(declared.to_path_buf(), self.place(declared.span()));
            path = real;
            if let Some(writable) = text.writable.as_ref().filter(|writable| ***writable) {
                self.needs(Need::Write(&path), writable.span());
            }
        }
        let declared_path = declared.map(At::into_inner).unwrap_or_default();
        let globs: Vec<_> = elements(&text.exclude)
            .iter()
            .filter_map(|it| self.exclusion(it, &declared_path))
            .collect();
        let exclude = GlobSet::new(globs).unwrap_or_else(|error| {
            let span = text.exclude.as_ref().map_or(0..0, At::span);
            self.mistake(span, error.to_string(), "use fewer or simpler globs");
            GlobSet::empty()
        });
        let (writable, hidden) = (is_on(&text.writable), is_on(&text.hidden));
        let callers = self.callers(&text.callers).unwrap_or(Callers::All);
        let root = Root { name, path, declared_path, writable, hidden, exclude, callers };
        self.roots.push(Arc::new(root));
    }

    /// As in `.gitignore`, a glob without a slash applies at any depth. Case is ignored, since a
    /// glob that excludes too little is a leak.
    fn exclusion(&mut self, text: &At<String>, root: &Path) -> Option<Glob> {
        let glob = text.trim_end_matches('/');
        let is_absolute = root.parent().is_some() && Path::new(glob).starts_with(root);
        if glob.is_empty()
            || glob.starts_with('!')
            || is_absolute
            || glob.split('/').any(|it| it == "..")
        {
            let fix =
                "write a glob that starts inside the root, such as \"*.pem\" or \"private/keys\"";
            return self.fail(text.span(), "this would exclude nothing", fix);
        }
        let glob = match glob.contains('/') {
            true => glob.trim_start_matches("./").trim_start_matches('/').to_owned(),
            false => format!("**/{glob}"),
        };
        match GlobBuilder::new(&glob).literal_separator(true).case_insensitive(true).build() {
            Ok(glob) => Some(glob),
            Err(error) => self.fail(text.span(), error.kind().to_string(), "correct the glob"),
        }
    }

    /// A root's restrictions mean nothing if a root around it lacks them.
    fn check_not_exposed(&mut self, index: usize, span: Span) {
        let inner = self.roots[index].clone();
        let exposure =
            self.roots.iter().filter(|outer| !Arc::ptr_eq(outer, &inner)).find_map(|outer| {
                let relative = inner
                    .path
                    .strip_prefix(&outer.path)
                    .ok()
                    .filter(|_| outer.path.is_absolute())?;
                // Without `exclude`, a `dir` parameter can open the whole root, hidden folders too.
                let reaches = outer.exclude.is_empty() || outer.shows(relative);
                let voided = [
                    (!outer.callers.are_among(&inner.callers), "its `callers`"),
                    (!inner.exclude.is_empty(), "its `exclude`"),
                    (outer.hidden && !inner.hidden, "hiding names that start with a dot"),
                    (outer.writable && !inner.writable, "being read-only"),
                ];
                let (_, what) = voided.into_iter().find(|(is_void, _)| reaches && *is_void)?;
                Some((outer.name.clone(), what))
            });
        if let Some((outer, what)) = exposure {
            let cause = format!(
                "callers can reach this root through the root `{outer}`, which gets around {what}"
            );
            self.mistake(span, cause, format!("add this folder to the `exclude` of `{outer}`"));
        }
    }

    /// The roots of a `roots` list, or `None` where there is no such list.
    pub(super) fn named_roots(
        &mut self,
        names: &Option<At<Vec<At<String>>>>,
    ) -> Option<Vec<Arc<Root>>> {
        let names = names.as_ref()?;
        if names.is_empty() {
            self.mistake(names.span(), "`roots` is empty", "name a root, or take the key out");
        }
        let roots = names.iter().filter_map(|name| {
            self.roots.iter().find(|root| root.name == **name).cloned().or_else(|| {
                let known: Vec<_> = self.roots.iter().map(|root| root.name.as_str()).collect();
                let fix = match known.is_empty() {
                    true => format!("add `[roots.{}]` with a `path`", **name),
                    false => suggestion(name, &known),
                };
                self.fail(name.span(), format!("there is no root `{}`", **name), fix)
            })
        });
        Some(roots.collect())
    }
}
