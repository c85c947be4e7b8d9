//! `params` tables.

use std::collections::HashMap;
use std::sync::Arc;

use regex::Regex;
use serde_json::Number;

use super::Loader;
use super::format::{DirAccess, ParamText};
use super::spanned::{At, Named, Span, elements, entries, is_on};
use crate::param::{Param, Pattern, Type};
use crate::template::is_identifier;
use crate::{Access, Root};

/// The parameters of the tool or prompt that is being loaded.
#[derive(Default)]
pub(super) struct Scope {
    pub params: Vec<Param>,
    /// Where each is declared.
    pub spans: Vec<Span>,
    by_name: HashMap<String, usize>,
    /// The parameters that the current step names.
    pub mentioned: Vec<usize>,
}

impl Scope {
    pub fn names(&self) -> Vec<&str> {
        self.params.iter().map(|param| param.name.as_str()).collect()
    }

    pub fn find(&self, name: &str) -> Option<usize> {
        self.by_name.get(name).copied()
    }

    /// Finds a parameter, and counts it as used.
    pub fn mention(&mut self, name: &str) -> Option<usize> {
        let index = self.find(name)?;
        self.params[index].uses += 1;
        self.mentioned.push(index);
        Some(index)
    }
}

impl Loader<'_> {
    /// `roots` are those of a path parameter that names none.
    pub(super) fn scope(
        &mut self,
        params: Option<At<Named<ParamText>>>,
        roots: &[Arc<Root>],
    ) -> Scope {
        let mut scope = Scope::default();
        for (name, text) in entries(params) {
            scope.by_name.insert(name.to_string(), scope.params.len());
            scope.params.push(self.param(&name, &text, roots));
            scope.spans.push(name.span());
        }
        scope
    }

    pub(super) fn finish_scope(&mut self, scope: Scope) -> Arc<[Param]> {
        for (param, span) in scope.params.iter().zip(scope.spans) {
            if param.uses == 0 && is_identifier(&param.name) {
                let fix = format!(
                    "write `{{{{{}}}}}` where its value belongs, or take it out",
                    param.name
                );
                self.missing(span, format!("the parameter `{}` is never used", param.name), &fix);
            }
        }
        scope.params.into()
    }

    fn param(&mut self, name: &At<String>, text: &ParamText, roots: &[Arc<Root>]) -> Param {
        if !is_identifier(name) || name.len() > 64 {
            let fix = "use up to 64 letters, digits and `_`, and start with no digit";
            self.mistake(name.span(), format!("`{}` cannot name a parameter", **name), fix);
        }
        let kind = text.r#type.as_deref().copied().unwrap_or_else(|| {
            self.missing(
                name.span(),
                "this parameter has no `type`",
                "add one, such as `type = \"string\"`",
            );
            Type::String
        });
        let mut param = Param {
            name: name.to_string(),
            description: text.description.as_deref().cloned().unwrap_or_default(),
            kind,
            element: self.element_type(kind, text),
            required: is_on(&text.required),
            min: text.min.as_deref().cloned(),
            max: text.max.as_deref().cloned(),
            min_length: text.min_length.as_deref().copied(),
            max_length: text.max_length.as_deref().copied(),
            pattern: text.pattern.as_ref().and_then(|pattern| self.pattern(pattern)),
            flag: text.flag.as_deref().cloned(),
            join: text.join.as_deref().cloned(),
            allow_dash: is_on(&text.allow_dash),
            secret: is_on(&text.secret),
            ..Param::default()
        };
        self.check_keys(&param, text);
        self.check_bounds(&param, text);
        self.choices_and_default(&mut param, text);
        if param.path_kind().is_some() {
            self.path_param(&mut param, name.span(), text, roots);
        }
        param
    }

    fn element_type(&mut self, kind: Type, text: &ParamText) -> Type {
        match (kind, &text.items) {
            (Type::Files, _) => Type::File,
            (Type::Array, None) => Type::String,
            (Type::Array, Some(items)) => match **items {
                Type::String | Type::Integer | Type::Number | Type::Boolean => **items,
                other => {
                    let fix =
                        "use string, integer, number or boolean; for paths, `type = \"files\"`";
                    self.mistake(
                        items.span(),
                        format!("an array cannot hold `{}`", other.name()),
                        fix,
                    );
                    Type::String
                }
            },
            _ => kind,
        }
    }

    fn pattern(&mut self, text: &At<String>) -> Option<Pattern> {
        // Parsed alone first, or `a)|(b` would slip out of the anchors.
        let whole_value = regex_syntax::parse(text)
            .map_err(|error| error.to_string())
            .and_then(|_| Regex::new(&format!("^(?:{})$", **text)).map_err(|it| it.to_string()));
        match whole_value {
            Ok(whole_value) => Some(Pattern { text: text.to_string(), whole_value }),
            Err(error) => {
                let reason = error.rsplit("error: ").next().unwrap_or_default();
                let fix = "write a regular expression without look-around or backreferences";
                self.fail(text.span(), format!("bad `pattern`: {reason}"), fix)
            }
        }
    }

    /// A key that has no effect is a rule that the operator wrongly believes to be in force.
    fn check_keys(&mut self, param: &Param, text: &ParamText) {
        fn at<T>(key: &Option<At<T>>) -> Option<Span> {
            key.as_ref().map(At::span)
        }
        let is_path = param.path_kind().is_some();
        let numbers = (matches!(param.element, Type::Integer | Type::Number), "numbers");
        let strings = (param.element == Type::String, "strings");
        let texts = (strings.0 || is_path, "strings and paths");
        let folders = (param.kind == Type::Dir, "`dir`");
        let keys = [
            ("min", at(&text.min), numbers),
            ("max", at(&text.max), numbers),
            ("min_length", at(&text.min_length), strings),
            ("max_length", at(&text.max_length), strings),
            // A glob or a symlink would lead to names that the pattern never saw.
            (
                "pattern",
                at(&text.pattern),
                (strings.0 || param.kind == Type::NewFile, "strings and `new_file`"),
            ),
            ("enum", at(&text.r#enum), (texts.0 || numbers.0, "strings, numbers and paths")),
            ("flag", at(&text.flag), (param.kind == Type::Boolean, "`boolean`")),
            ("allow_dash", at(&text.allow_dash), (strings.0 || numbers.0, "strings and numbers")),
            ("secret", at(&text.secret), (!is_path, "what is not a path")),
            ("items", at(&text.items), (param.kind == Type::Array, "`array`")),
            ("join", at(&text.join), (param.is_list(), "`array` and `files`")),
            ("roots", at(&text.roots), (is_path, "paths")),
            ("access", at(&text.access), folders),
            ("hidden", at(&text.hidden), folders),
        ];
        for (key, span, (applies, what)) in keys {
            if let Some(span) = span.filter(|_| !applies) {
                let cause = format!("`{key}` does not apply to the type `{}`", param.kind.name());
                self.mistake(span, cause, format!("take it out: it is for {what}"));
            }
        }
    }

    fn check_bounds(&mut self, param: &Param, text: &ParamText) {
        for bound in [&text.min, &text.max].into_iter().flatten() {
            if param.element == Type::Integer && bound.as_i128().is_none() {
                self.mistake(bound.span(), "this bound is not an integer", "write a whole number");
            }
        }
        let (min, max) = (param.min.as_ref().and_then(Number::as_f64), text.max.as_ref());
        let too_low = max.filter(|max| min > max.as_f64()).map(At::span);
        let too_short = text.max_length.as_ref().filter(|max| param.min_length > Some(***max));
        for span in too_low.into_iter().chain(too_short.map(At::span)) {
            self.mistake(span, "the maximum is below the minimum", "correct one of them");
        }
    }

    fn choices_and_default(&mut self, param: &mut Param, text: &ParamText) {
        if let Some(choices) = text.r#enum.as_ref().filter(|choices| choices.is_empty()) {
            self.mistake(
                choices.span(),
                "`enum` allows no value",
                "list the values, or take it out",
            );
        }
        let choices = elements(&text.r#enum).iter().filter_map(|choice| {
            let accepted = param.accept_one(&choice.to_string());
            self.own_value(param, "this choice", accepted, choice.span())
        });
        param.choices = choices.collect();
        let Some(default) = &text.default else { return };
        if param.required {
            let fix = "take out `default` or `required`";
            self.mistake(default.span(), "a required parameter never takes its default", fix);
        }
        let accepted = param.accept(&default.to_string());
        // The stand-in keeps later checks from taking the parameter for one without a default.
        let stand_in = || vec![String::new()];
        param.default =
            self.own_value(param, "the default", accepted, default.span()).unwrap_or_else(stand_in);
    }

    fn own_value<T>(
        &mut self,
        param: &Param,
        what: &str,
        accepted: Result<T, String>,
        span: Span,
    ) -> Option<T> {
        accepted.map(Some).unwrap_or_else(|problem| {
            let cause = format!("{what} breaks its own rule: `{}` {problem}", param.name);
            self.fail(span, cause, "change the value or the rule")
        })
    }

    fn path_param(&mut self, param: &mut Param, span: Span, text: &ParamText, roots: &[Arc<Root>]) {
        let access = match (param.kind, text.access.as_deref()) {
            (Type::Dir, Some(DirAccess::Read)) => Access::ReadDir,
            (Type::Dir, Some(DirAccess::Write)) => Access::WriteDir,
            (Type::Dir, _) => Access::ListDir,
            (Type::NewFile, _) => Access::NewFile,
            _ => Access::ReadFile,
        };
        let whole_folder = matches!(access, Access::ReadDir | Access::WriteDir);
        let writes = matches!(access, Access::WriteDir | Access::NewFile);
        if whole_folder && !is_on(&text.hidden) {
            let cause = "the kernel cannot grant a folder without the hidden files in it";
            self.mistake(span.clone(), cause, "add `hidden = true` to accept that, or use `files`");
        }
        let objection = |root: &Root| {
            if writes && !root.writable {
                return Some(("is not writable", "add `writable = true` to"));
            }
            let why = "has `exclude`, and the kernel cannot grant part of a folder";
            (whole_folder && !root.exclude.is_empty()).then_some((why, "take `exclude` out of"))
        };
        let named = self.named_roots(&text.roots);
        let offered = named.as_deref().unwrap_or(roots);
        param.access = Some(access);
        param.roots = offered.iter().filter(|root| objection(root).is_none()).cloned().collect();

        // Of the roots that it did not name, a parameter takes those that suit it.
        if named.is_some() || param.roots.is_empty() {
            let span = text.roots.as_ref().map_or(span.clone(), At::span);
            for (root, (why, fix)) in offered.iter().filter_map(|it| Some((it, objection(it)?))) {
                let (name, root) = (&param.name, &root.name);
                let cause = format!("`{name}` cannot use the root `{root}`, which {why}");
                let fix = format!("use another root, or {fix} `[roots.{root}]`");
                self.mistake(span.clone(), cause, fix);
            }
        }
        if self.roots.is_empty() && named.is_none() && !param.may_be_absent() {
            let fix = "add `[roots.NAME]` with a `path`, or pass `--root DIR`";
            let cause = format!("`{}` is a path, and there is no root to take it from", param.name);
            self.mistake(span.clone(), cause, fix);
        }
        for root in param.roots.iter().filter(|_| writes) {
            let place = self.place(span.clone());
            self.writes.allow(root.path.clone(), place, access == Access::NewFile);
        }
    }
}
