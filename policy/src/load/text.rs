//! The strings of a policy: templates, `${NAME}`, fixed paths and programs.

use std::path::{Path, PathBuf};

use super::Loader;
use super::params::Scope;
use super::spanned::Span;
use crate::RealPath;
use crate::refusal::closest;
use crate::template::{Template, Token, tokens};

impl Loader<'_> {
    pub(super) fn template(
        &mut self,
        scope: &mut Scope,
        text: &str,
        span: Span,
    ) -> Option<Template> {
        let before = self.mistakes.len();
        let mut template = Template::default();
        for token in tokens(text) {
            match token {
                Token::Text(text) => template.push_text(text),
                Token::Variable(name) => template.push_text(&self.variable(name, span.clone())),
                Token::Placeholder(name) => match scope.mention(name) {
                    Some(index) => template.push_param(index),
                    None => self.undeclared(scope, name, span.clone()),
                },
            }
        }
        (self.mistakes.len() == before).then_some(template)
    }

    fn undeclared(&mut self, scope: &mut Scope, name: &str, span: Span) {
        let fix = match closest(name, &scope.names()).map(str::to_owned) {
            Some(meant) => {
                scope.mention(&meant);
                format!("did you mean `{{{{{meant}}}}}`?")
            }
            None => format!(
                "add `params.{name} = {{ type = \"string\" }}`, or write `\\{{{{` for plain text"
            ),
        };
        self.mistake(span, format!("no parameter `{name}` is declared"), fix);
    }

    fn variable(&mut self, name: &str, span: Span) -> String {
        self.host.env(name).unwrap_or_else(|| {
            let cause = format!("`{name}` is not set in the daemon's environment");
            self.mistake(span, cause, "set it there, or write `\\${` for plain text");
            String::new()
        })
    }

    /// Text that no call can change.
    pub(super) fn constant(&mut self, text: &str, span: Span) -> Option<String> {
        if tokens(text).any(|token| matches!(token, Token::Placeholder(_))) {
            let fix = "write a fixed value. To let the caller choose a path, pass a `file` or `dir` \
                       parameter to the program: naming it grants it";
            return self.fail(span, "a placeholder cannot stand here", fix);
        }
        Some(self.template(&mut Scope::default(), text, span)?.prefix().into())
    }

    pub(super) fn absolute(&mut self, text: &str, span: Span) -> Option<PathBuf> {
        let path = self.constant(text, span.clone())?;
        self.beside_policy(&path, span)
    }

    pub(super) fn beside_policy(&mut self, path: &str, span: Span) -> Option<PathBuf> {
        match path {
            "" => self.fail(span, "this path is empty", "write \".\" for the policy's own folder"),
            _ if path.starts_with("~/") => {
                self.fail(span, "`~` is not expanded", "write `${HOME}`")
            }
            _ => Some(self.folder.join(path).components().collect()),
        }
    }

    pub(super) fn real(&mut self, path: &Path, span: Span) -> Option<RealPath> {
        match self.host.real_path(path) {
            Ok(real) => Some(real),
            Err(cause) => {
                let fix = "create it where the daemon's user can reach it, or correct the path";
                self.fail(span, format!("cannot use {}: {cause}", path.display()), fix)
            }
        }
    }

    pub(super) fn real_folder(&mut self, path: &Path, span: Span) -> Option<PathBuf> {
        match self.real(path, span.clone())? {
            RealPath { path, is_dir: true } => Some(path),
            _ => self.fail(span, format!("{} is not a folder", path.display()), "name a folder"),
        }
    }

    pub(super) fn program(
        &mut self,
        name: &str,
        path: Option<&str>,
        span: Span,
    ) -> Option<PathBuf> {
        let full_name = match name.contains('/') {
            true => self.beside_policy(name, span.clone())?.to_string_lossy().into_owned(),
            false => name.into(),
        };
        let key = (full_name, path.map(str::to_owned));
        let found = self.programs.entry(key).or_insert_with_key(|(name, _)| {
            let program = self.host.find_program(name, path)?;
            self.writes.protect(program.path.clone(), "the program");
            program.files.iter().for_each(|file| self.writes.protect(file.clone(), "the code in"));
            Ok(program)
        });
        match found.as_ref().map(|program| program.path.clone()).map_err(String::clone) {
            Ok(path) => Some(path),
            Err(cause) if name.contains(' ') => {
                let fix = "there is no shell: write each argument as an element of its own";
                self.fail(span, format!("cannot run `{name}`: {cause}"), fix)
            }
            Err(cause) => {
                let fix = "install it, or write its path";
                self.fail(span, format!("cannot run `{name}`: {cause}"), fix)
            }
        }
    }
}
