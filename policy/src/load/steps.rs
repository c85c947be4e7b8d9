//! Pipelines, the `jq`, `shape` and `list` steps, and the settings of all that start no program.

use std::sync::Arc;

use serde_json::Value;

use super::Loader;
use super::format::{JqText, ListText, StepText, Switch, ToolText, Vars};
use super::params::Scope;
use super::spanned::{At, Span};
use crate::param::Type;
use crate::refusal::listed;
use crate::step::{ActionRule, InputRule, JqRule, ListRule, Setting, ShapeRule, StepRule, Var};
use crate::template::{Template, is_identifier};
use crate::{Access, Grants, Hints, MAX_ARGUMENT_BYTES, Resolved, Root};

const KINDS: [&str; 7] = ["command", "jq", "shape", "list", "grep", "wc", "head"];

impl Loader<'_> {
    /// Empty if it is unclear what the steps are.
    pub(super) fn steps(
        &mut self,
        scope: &mut Scope,
        span: Span,
        tool: &mut ToolText,
        roots: &[Arc<Root>],
    ) -> Vec<StepRule> {
        let own = At::new(span.clone(), tool.take_step());
        let Some(pipeline) = tool.pipeline.take() else {
            return self.step(scope, &own, false, roots).into_iter().collect();
        };
        for (key, span) in own.keys() {
            let fix = "move it into the `[[...pipeline]]` step that needs it";
            self.mistake(
                span,
                format!("`{key}` belongs to a step, and this tool has a `pipeline`"),
                fix,
            );
        }
        if pipeline.is_empty() {
            self.mistake(pipeline.span(), "this pipeline is empty", "add a step");
        }
        let steps =
            pipeline.iter().enumerate().map(|(index, it)| self.step(scope, it, index > 0, roots));
        steps.collect::<Vec<_>>().into_iter().collect::<Option<_>>().unwrap_or_default()
    }

    fn step(
        &mut self,
        scope: &mut Scope,
        text: &At<StepText>,
        piped: bool,
        roots: &[Arc<Root>],
    ) -> Option<StepRule> {
        let kind = self.step_kind(text, piped)?;
        let env = self.env(scope, &text.env);
        let step_path =
            env.iter().find(|(name, _)| name == "PATH").and_then(|(_, it)| it.constant());
        let mut grants = self.grants(text, step_path);
        let cwd = text.cwd.as_ref().and_then(|cwd| self.cwd(scope, cwd));
        let action = match (&text.command, &text.jq, &text.shape, &text.list) {
            (Some(command), ..) => {
                ActionRule::Command(self.command(scope, command, text, step_path))
            }
            (_, Some(jq), ..) => ActionRule::Jq(Box::new(self.jq(scope, jq, piped, &mut grants))),
            (_, _, Some(shape), _) => ActionRule::Shape(ShapeRule {
                input: self.input(scope, &shape.input, &shape.files, piped, &mut grants),
                at: shape.at.as_ref().and_then(|at| self.jq_text(scope, at, "a jq path")),
                values: self.switch(scope, &shape.values),
            }),
            (.., Some(list)) => ActionRule::List(self.list(scope, list, roots)),
            (.., None) => self.text_step(scope, text, &mut grants)?,
        };
        let mut path_params = std::mem::take(&mut scope.mentioned);
        path_params.retain(|index| kind != "list" && scope.params[*index].path_kind().is_some());
        path_params.sort_unstable();
        path_params.dedup();
        if let Some(codes) = text.ok_exit.as_ref().filter(|codes| codes.is_empty()) {
            self.mistake(codes.span(), "with no exit code, every call would fail", "write `[0]`");
        }
        let ok_exit = text.ok_exit.as_deref().cloned().unwrap_or(vec![0]);
        Some(StepRule { action, env, cwd, ok_exit, grants, path_params })
    }

    /// Also refuses the keys that would have no effect on a step of that kind, in that place.
    fn step_kind(&mut self, text: &At<StepText>, piped: bool) -> Option<&'static str> {
        let mut kinds = text.keys().filter(|(key, _)| KINDS.contains(key));
        let Some((kind, kind_span)) = kinds.next() else {
            let fix = format!("add one of {}, such as `command = [\"date\"]`", listed(KINDS));
            self.missing(text.span(), "nothing says what this runs", &fix);
            return None;
        };
        if let Some((other, span)) = kinds.next() {
            let cause = format!("one step cannot be both `{kind}` and `{other}`");
            return self.fail(span, cause, "make each a step of a `pipeline`");
        }
        for (key, span) in text.keys() {
            let applies = match kind {
                "command" => true,
                "jq" => ["jq", "env", "read", "ok_exit"].contains(&key),
                _ => key == kind,
            };
            if !applies {
                self.mistake(
                    span,
                    format!("`{key}` does not apply to a `{kind}` step"),
                    "take it out",
                );
            } else if key == "stdin" && piped {
                self.reads_the_pipe(span);
            }
        }
        if piped && !["command", "jq", "shape"].contains(&kind) {
            let cause = format!("a `{kind}` step does not read the output of another");
            self.mistake(kind_span, cause, "make it the first step, or run a `command`");
        }
        Some(kind)
    }

    fn reads_the_pipe(&mut self, span: Span) {
        let cause = "this step reads the output of the one before";
        self.mistake(span, cause, "give input to the first step only");
    }

    fn jq(
        &mut self,
        scope: &mut Scope,
        text: &At<JqText>,
        piped: bool,
        grants: &mut Grants,
    ) -> JqRule {
        if text.filter.is_none() {
            self.missing(text.span(), "this `jq` step has no `filter`", "add `filter = \".\"`");
        }
        let filter = text.filter.as_ref().and_then(|it| self.jq_text(scope, it, "a jq filter"));
        let (null_input, raw_input) =
            (self.switch(scope, &text.null_input), self.switch(scope, &text.raw_input));
        let name = |setting: &Option<Setting<bool>>| match setting {
            Some(Setting::Param(index)) => Some(scope.params[*index].name.clone()),
            _ => None,
        };
        JqRule {
            hints: Hints {
                null_input: name(&null_input),
                raw_input: name(&raw_input),
                shape_tool: None,
            },
            filter: filter.unwrap_or(Setting::Fixed(String::new())),
            input: self.input(scope, &text.input, &text.files, piped, grants),
            raw: self.switch(scope, &text.raw),
            compact: self.switch(scope, &text.compact),
            sort_keys: self.switch(scope, &text.sort_keys),
            slurp: self.switch(scope, &text.slurp),
            null_input,
            raw_input,
            collect: self.switch(scope, &text.collect),
            vars: text.vars.as_ref().and_then(|vars| self.vars(scope, vars)),
        }
    }

    /// A filter or a path, which is code: all the operator's, or all the caller's.
    fn jq_text(
        &mut self,
        scope: &mut Scope,
        text: &At<String>,
        what: &str,
    ) -> Option<Setting<String>> {
        let template = self.template(scope, text, text.span())?;
        if let Some(index) = template.params().next().filter(|_| template.sole_param().is_none()) {
            let name = &scope.params[index].name;
            let fix = format!(
                "write `${name}` here, and add `vars = {{ {name} = \"{{{{{name}}}}}\" }}` to a `jq` step"
            );
            return self.fail(
                text.span(),
                format!("as part of {what}, `{name}` would become code"),
                fix,
            );
        }
        self.check_no_secret(scope, &template, text.span());
        if template.prefix().len() > MAX_ARGUMENT_BYTES {
            return self.fail(text.span(), format!("the limit for {what} is 64 KiB"), "shorten it");
        }
        self.setting(scope, &template, text.span(), &[Type::String])
    }

    /// For places whose value messages quote.
    pub(super) fn check_no_secret(&mut self, scope: &Scope, template: &Template, span: Span) {
        if let Some(param) =
            template.params().map(|index| &scope.params[index]).find(|param| param.secret)
        {
            let cause = format!("`{}` is secret, and messages quote what stands here", param.name);
            self.mistake(span, cause, "pass a secret in `vars`, `env` or `stdin`");
        }
    }

    pub(super) fn input(
        &mut self,
        scope: &mut Scope,
        text: &Option<At<String>>,
        files: &Option<At<String>>,
        piped: bool,
        grants: &mut Grants,
    ) -> InputRule {
        for key in [text, files].into_iter().flatten().filter(|_| piped) {
            self.reads_the_pipe(key.span());
        }
        let text = text.as_ref().and_then(|text| {
            let template = self.template(scope, text, text.span())?;
            let setting =
                self.setting(scope, &template, text.span(), &[Type::String, Type::Object])?;
            template.params().for_each(|index| scope.params[index].uses_as_input += 1);
            Some(setting)
        });
        let files = files.as_ref().and_then(|files| {
            let template = self.template(scope, files, files.span())?;
            match self.setting(scope, &template, files.span(), &[Type::File, Type::Files])? {
                Setting::Param(index) => Some(Setting::Param(index)),
                Setting::Fixed(name) => {
                    let path = self.beside_policy(&name, files.span())?;
                    grants.paths.push(self.fixed_grant(
                        path.clone(),
                        Access::FixedRead,
                        files.span(),
                    )?);
                    Some(Setting::Fixed(Resolved { name, path: path.to_string_lossy().into() }))
                }
            }
        });
        InputRule { text, files }
    }

    fn vars(&mut self, scope: &mut Scope, text: &At<Vars>) -> Option<Setting<Vec<(String, Var)>>> {
        let table = match &**text {
            Vars::Table(table) => table,
            Vars::Placeholder(name) => {
                return self
                    .placeholder(scope, name, text.span(), Type::Object)
                    .map(Setting::Param);
            }
        };
        let vars = table.iter().filter_map(|(name, value)| {
            if !is_identifier(name) {
                let cause = format!("`{name}` cannot name a jq variable");
                self.mistake(text.span(), cause, "use letters, digits and `_`");
            }
            let var = match value {
                Value::String(value) => {
                    Var::Template(self.plain_template(scope, value, text.span())?)
                }
                value => Var::Json(value.to_string()),
            };
            Some((name.clone(), var))
        });
        Some(Setting::Fixed(vars.collect()))
    }

    fn list(&mut self, scope: &mut Scope, text: &ListText, roots: &[Arc<Root>]) -> ListRule {
        let dir =
            text.dir.as_ref().and_then(|dir| self.placeholder(scope, dir, dir.span(), Type::Dir));
        if let (Some(_), Some(roots)) = (&text.dir, &text.roots) {
            let cause = "with `dir`, the roots are those of its parameter";
            self.mistake(roots.span(), cause, "move `roots` to the parameter");
        }
        ListRule {
            pattern: text.pattern.as_ref().and_then(|it| {
                let template = self.plain_template(scope, it, it.span())?;
                self.check_no_secret(scope, &template, it.span());
                Some(template)
            }),
            roots: match dir {
                Some(index) => scope.params[index].roots.clone(),
                None => self.named_roots(&text.roots).unwrap_or_else(|| roots.to_vec()),
            },
            dir,
            folders: self.switch(scope, &text.folders),
        }
    }

    /// A template that names no path parameter.
    fn plain_template(&mut self, scope: &mut Scope, text: &str, span: Span) -> Option<Template> {
        let template = self.template(scope, text, span.clone())?;
        let path = template.params().find(|index| scope.params[*index].path_kind().is_some());
        match path.map(|index| &scope.params[index].name) {
            Some(name) => self.fail(
                span,
                format!("`{name}` is a path, and cannot stand here"),
                "use a `string` parameter",
            ),
            None => Some(template),
        }
    }

    pub(super) fn switch(
        &mut self,
        scope: &mut Scope,
        text: &Option<At<Switch>>,
    ) -> Option<Setting<bool>> {
        let text = text.as_ref()?;
        match &**text {
            Switch::Fixed(on) => Some(Setting::Fixed(*on)),
            Switch::Placeholder(name) => {
                self.placeholder(scope, name, text.span(), Type::Boolean).map(Setting::Param)
            }
        }
    }

    pub(super) fn placeholder(
        &mut self,
        scope: &mut Scope,
        text: &str,
        span: Span,
        kind: Type,
    ) -> Option<usize> {
        let template = self.template(scope, text, span.clone())?;
        match self.setting(scope, &template, span.clone(), &[kind])? {
            Setting::Param(index) => Some(index),
            Setting::Fixed(_) => {
                let fix = format!("write `{{{{name}}}}` for a parameter of type `{}`", kind.name());
                self.fail(span, "plain text cannot stand here", fix)
            }
        }
    }

    /// Constant text, or one placeholder of one of these types.
    pub(super) fn setting(
        &mut self,
        scope: &Scope,
        template: &Template,
        span: Span,
        kinds: &[Type],
    ) -> Option<Setting<String>> {
        match (template.constant(), template.sole_param()) {
            (Some(text), _) => Some(Setting::Fixed(text.into())),
            (_, Some(index)) if kinds.contains(&scope.params[index].kind) => {
                Some(Setting::Param(index))
            }
            (_, Some(index)) => {
                let param = &scope.params[index];
                let kinds: Vec<_> = kinds.iter().map(|kind| format!("`{}`", kind.name())).collect();
                let cause = format!(
                    "`{}` has the type `{}`, which does not fit here",
                    param.name,
                    param.kind.name()
                );
                self.fail(span, cause, format!("give it the type {}", kinds.join(" or ")))
            }
            _ => self.fail(
                span,
                "a placeholder here must be the whole value",
                "take out the text around it",
            ),
        }
    }
}
