//! Fills a tool's steps with the arguments of one call.

use std::borrow::Cow;
use std::mem;
use std::sync::Arc;

use crate::arguments::REDACTED;
use crate::param::{Type, too_long};
use crate::step::{ActionRule, CommandRule, InputRule, JqRule, Setting, StepRule, Var};
use crate::template::{Part, Template};
use crate::{
    Action, Arguments, Caller, Command, Hints, Input, Jq, List, MAX_ARGUMENT_BYTES, MAX_FILES,
    PathGrant, PathRequest, Paths, Plan, Refusal, Resolved, Shape, Step, Tool, root,
};

pub(crate) fn plan(
    caller: &Caller,
    tool: &Tool,
    arguments: Arguments,
    paths: &mut dyn Paths,
    shape_tool: Option<&str>,
) -> Result<Plan, Refusal> {
    if !Arc::ptr_eq(&tool.params, &arguments.params) {
        return Err(Refusal::new("these arguments were checked for another tool"));
    }
    let mut call = Call { caller, arguments, resolved: Vec::new(), shape_tool };
    call.resolve_paths(paths)?;
    let mut steps = Vec::new();
    for rule in &tool.steps {
        let piped = !steps.is_empty();
        if !(piped && call.lacks_filter(rule)) {
            steps.push(call.step(rule, piped)?);
        }
    }
    Ok(Plan::new(tool, steps))
}

struct Call<'a> {
    caller: &'a Caller,
    /// Once resolved, a path parameter's values are absolute paths.
    arguments: Arguments,
    /// For each parameter.
    resolved: Vec<Vec<Resolved>>,
    shape_tool: Option<&'a str>,
}

impl Call<'_> {
    fn resolve_paths(&mut self, paths: &mut dyn Paths) -> Result<(), Refusal> {
        for (param, values) in self.arguments.params.iter().zip(&mut self.arguments.values) {
            let mut resolved = Vec::new();
            if let Some(kind) = param.path_kind().filter(|_| !values.is_empty()) {
                let roots = &root::usable(&param.roots, self.caller)?;
                let parameter = &param.name;
                resolved = paths.resolve(PathRequest { parameter, kind, values, roots })?;
                *values = resolved.iter().map(|file| file.path.clone()).collect();
                if let Some(separator) = param.join.as_deref()
                    && let Some(file) = resolved.iter().find(|file| file.path.contains(separator))
                {
                    let problem = format!("names {:?}, whose path holds {separator:?}", file.name);
                    return Err(Refusal::of_parameter(parameter, problem));
                }
            }
            self.resolved.push(resolved);
        }
        match self.resolved.iter().map(Vec::len).sum::<usize>() {
            count if count > MAX_FILES => Err(Refusal::new(format!(
                "this call names {count} files, and the limit is {MAX_FILES}"
            ))),
            _ => Ok(()),
        }
    }

    fn lacks_filter(&self, rule: &StepRule) -> bool {
        matches!(&rule.action, ActionRule::Jq(jq) if self.text(Some(&jq.filter)).is_none())
    }

    fn step(&mut self, rule: &StepRule, piped: bool) -> Result<Step, Refusal> {
        let action = match &rule.action {
            ActionRule::Command(command) => Action::Command(self.command(command)?),
            ActionRule::Jq(jq) => Action::Jq(self.jq(jq, piped)?),
            ActionRule::Shape(shape) => Action::Shape(Shape {
                input: self.input(&shape.input, piped)?,
                at: self.text(shape.at.as_ref()),
                values: self.switch(&shape.values).unwrap_or(true),
                hints: Hints::default(),
            }),
            ActionRule::List(list) => Action::List(List {
                pattern: list.pattern.as_ref().and_then(|pattern| self.fill(pattern)),
                dir: list.dir.and_then(|index| self.resolved[index].first().cloned()),
                roots: root::usable(&list.roots, self.caller)?,
                folders: self.switch(&list.folders).unwrap_or(false),
            }),
        };
        let mut env = Vec::new();
        for (name, template) in &rule.env {
            if let Some(value) = self.fill(template) {
                self.check_length(template, &value)?;
                env.push((name.clone(), value));
            }
        }
        let cwd = rule.cwd.as_ref().and_then(|cwd| match cwd {
            Setting::Fixed(path) => Some(path.clone()),
            Setting::Param(index) => self.arguments.values[*index].first().map(Into::into),
        });
        let mut grants = rule.grants.clone();
        for &index in &rule.path_params {
            if let Some(access) = self.arguments.params[index].access {
                let grant = |file: &Resolved| PathGrant { path: file.path.as_str().into(), access };
                grants.paths.extend(self.resolved[index].iter().map(grant));
            }
        }
        Ok(Step { action, env, cwd, ok_exit: rule.ok_exit.clone(), grants })
    }

    fn command(&mut self, rule: &CommandRule) -> Result<Command, Refusal> {
        let is_present = |index| self.arguments.text(index).is_some();
        let is_complete =
            |group: &&Vec<Template>| group.iter().flat_map(Template::params).all(is_present);
        let mut argv = vec![rule.program.clone()];
        let mut redacted = Vec::new();
        for element in rule.groups.iter().filter(is_complete).flatten() {
            let params = &self.arguments.params;
            let spread = element.params().find(|index| params[*index].spreads());
            for position in 0..spread.map_or(1, |index| self.arguments.values[index].len()) {
                let value = |index| match Some(index) == spread {
                    true => Some(Cow::from(&self.arguments.values[index][position])),
                    false => self.arguments.text(index),
                };
                let argument = element.fill(value).unwrap_or_default();
                self.check_length(element, &argument)?;
                self.check_dash(element, &argument, value)?;
                if element.params().any(|index| params[index].secret) {
                    let shown = |index: usize| match params[index].secret {
                        true => Some(REDACTED.into()),
                        false => value(index),
                    };
                    redacted.push((argv.len(), element.fill(shown).unwrap_or_default()));
                }
                argv.push(argument);
            }
        }
        let redacted_argv = (!redacted.is_empty()).then(|| {
            let mut argv = argv.clone();
            redacted.into_iter().for_each(|(position, shown)| argv[position] = shown);
            argv
        });
        let stdin = rule.stdin.as_ref().and_then(|stdin| match stdin.sole_param() {
            Some(index) => self.take(index),
            None => self.fill(stdin),
        });
        Ok(Command {
            program: rule.program.as_str().into(),
            argv,
            redacted_argv,
            sha256: rule.sha256.clone(),
            stdin: stdin.map(String::into_bytes),
        })
    }

    /// Only the operator's text may start an argument with a dash. An empty value that would bare
    /// a dash further on, as in `{{a}}-{{b}}`, is as bad as a value with one.
    fn check_dash<'v>(
        &self,
        element: &Template,
        argument: &str,
        value: impl Fn(usize) -> Option<Cow<'v, str>>,
    ) -> Result<(), Refusal> {
        let Some(&Part::Param(first)) = element.parts().first() else { return Ok(()) };
        let source = element.parts().iter().find_map(|part| match part {
            Part::Param(index) => value(*index).filter(|text| !text.is_empty()).map(|_| *index),
            Part::Text(_) => Some(first),
        });
        let param = &self.arguments.params[source.unwrap_or(first)];
        if !argument.starts_with('-') || param.allow_dash || param.flag.is_some() {
            return Ok(());
        }
        Err(Refusal::of_parameter(
            &param.name,
            "would start an argument with `-`, which the program could take for an option. The \
             policy does not set `allow_dash` for it",
        ))
    }

    fn check_length(&self, template: &Template, text: &str) -> Result<(), Refusal> {
        if text.len() <= MAX_ARGUMENT_BYTES {
            return Ok(());
        }
        let size = |index: &usize| self.arguments.text(*index).map(|text| text.len());
        let largest = template.params().max_by_key(size);
        let name = largest.map_or("command", |index| &self.arguments.params[index].name);
        Err(Refusal::of_parameter(name, too_long(text.len())))
    }

    fn jq(&mut self, rule: &JqRule, piped: bool) -> Result<Jq, Refusal> {
        Ok(Jq {
            filter: self.text(Some(&rule.filter)).unwrap_or_else(|| ".".into()),
            input: self.input(&rule.input, piped)?,
            raw: self.switch(&rule.raw).unwrap_or(false),
            compact: self.switch(&rule.compact).unwrap_or(false),
            sort_keys: self.switch(&rule.sort_keys).unwrap_or(false),
            slurp: self.switch(&rule.slurp).unwrap_or(false),
            null_input: self.switch(&rule.null_input),
            raw_input: self.switch(&rule.raw_input).unwrap_or(false),
            vars: rule.vars.as_ref().and_then(|vars| match vars {
                Setting::Fixed(vars) => Some(self.vars(vars)),
                Setting::Param(index) => self.arguments.text(*index).map(Into::into),
            }),
            collect: self.switch(&rule.collect).unwrap_or(false),
            hints: Hints { shape_tool: self.shape_tool.map(Into::into), ..rule.hints.clone() },
        })
    }

    fn vars(&self, vars: &[(String, Var)]) -> String {
        let quoted = |text: &str| Type::String.to_json(text);
        let json = |var: &Var| match var {
            Var::Json(json) => json.clone(),
            Var::Template(template) => match template.sole_param() {
                Some(index) => self.arguments.json(index),
                None => self.fill(template).map_or("null".into(), |text| quoted(&text)),
            },
        };
        let members = vars.iter().map(|(name, var)| format!("{}:{}", quoted(name), json(var)));
        format!("{{{}}}", members.collect::<Vec<_>>().join(","))
    }

    fn input(&mut self, rule: &InputRule, piped: bool) -> Result<Input, Refusal> {
        let params = self.arguments.params.clone();
        let text = rule.text.as_ref().and_then(|text| match text {
            Setting::Fixed(text) => Some(("input", text.clone())),
            Setting::Param(index) => Some((&params[*index].name, self.take(*index)?)),
        });
        let files = rule.files.as_ref().map(|files| match files {
            Setting::Fixed(file) => ("files", vec![file.clone()]),
            Setting::Param(index) => (params[*index].name.as_str(), self.resolved[*index].clone()),
        });
        match (text, files.filter(|(_, files)| !files.is_empty())) {
            // Some clients fill every parameter, and send "" for those that they do not mean.
            (Some((one, text)), Some((other, _))) if !text.is_empty() => {
                Err(Refusal::new(format!("give `{one}` or `{other}`, not both")))
            }
            (_, Some((_, files))) => Ok(Input::Files(files)),
            (Some((name, text)), None) => Ok(Input::Text { name: name.into(), bytes: text.into() }),
            (None, None) => Ok(if piped { Input::Piped } else { Input::Null }),
        }
    }

    /// Moves a value out if nothing else needs it, since input can be large.
    fn take(&mut self, index: usize) -> Option<String> {
        let param = &self.arguments.params[index];
        match &mut self.arguments.values[index][..] {
            [value] if param.uses == 1 && param.flag.is_none() => Some(mem::take(value)),
            _ => self.arguments.text(index).map(Into::into),
        }
    }

    fn fill(&self, template: &Template) -> Option<String> {
        template.fill(|index| self.arguments.text(index))
    }

    fn text(&self, setting: Option<&Setting<String>>) -> Option<String> {
        match setting? {
            Setting::Fixed(text) => Some(text.clone()),
            Setting::Param(index) => self.arguments.text(*index).map(Into::into),
        }
    }

    fn switch(&self, setting: &Option<Setting<bool>>) -> Option<bool> {
        match setting.as_ref()? {
            Setting::Fixed(on) => Some(*on),
            Setting::Param(index) => self.arguments.values[*index].first().map(|on| on == "true"),
        }
    }
}
