//! Fills a tool's steps with the arguments of one call.

use std::borrow::Cow;
use std::mem;
use std::sync::Arc;

use crate::arguments::REDACTED;
use crate::param::{Type, too_long};
use crate::step::{
    self, ActionRule, CommandRule, InputRule, JqRule, Setting, StepRule, TextRule, Var,
};
use crate::template::{Part, Template};
use crate::{
    Action, Arguments, Caller, Command, Grep, Hints, Input, InputFile, Jq, List,
    MAX_ARGUMENT_BYTES, MAX_FILES, PathGrant, PathRequest, Paths, Plan, Refusal, Resolved, Shape,
    Step, Syntax, Text, TextTask, Tool, root,
};

/// With its usual stack limit, Linux starts no program with more. An element that repeats for each
/// value of a list could otherwise grow to gigabytes.
const MAX_COMMAND_BYTES: usize = 2 << 20;
/// The kernel also counts each argument's pointer and its closing NUL.
const ARGUMENT_OVERHEAD: usize = 9;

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
            ActionRule::Text(files, task) => match self.input(files, false)? {
                Input::Files(files) => Action::Text(Text { files, task: self.text_task(task)? }),
                _ => return Err(Refusal::new("this call names no file to read")),
            },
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
        let has_secret = self.arguments.params.iter().any(|param| param.secret);
        let argv = self.argv(rule, false)?;
        let redacted_argv = has_secret.then(|| self.argv(rule, true)).transpose()?;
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

    fn argv(&self, rule: &CommandRule, redact: bool) -> Result<Vec<String>, Refusal> {
        let Arguments { params, values, .. } = &self.arguments;
        let is_complete = |group: &&Vec<Template>| {
            group.iter().flat_map(Template::params).all(|it| self.arguments.text(it).is_some())
        };
        let (mut argv, mut size) = (vec![rule.program.clone()], 0);
        for element in rule.groups.iter().filter(is_complete).flatten() {
            let spread = element.params().find(|index| params[*index].spreads());
            let once = [String::new()];
            for item in spread.map_or(&once[..], |index| &values[index]) {
                let value = |index: usize| match () {
                    () if redact && params[index].secret => Some(REDACTED.into()),
                    () if Some(index) == spread => Some(Cow::from(item)),
                    () => self.arguments.text(index),
                };
                let argument = element.fill(value).unwrap_or_default();
                self.check_length(element, &argument)?;
                self.check_dash(element, &argument, value)?;
                size += argument.len() + ARGUMENT_OVERHEAD;
                if size > MAX_COMMAND_BYTES {
                    let problem = "makes the command longer than 2 MiB; give fewer at a time";
                    return Err(Refusal::of_parameter(self.largest(element), problem));
                }
                argv.push(argument);
            }
        }
        Ok(argv)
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
        match text.len() {
            ..=MAX_ARGUMENT_BYTES => Ok(()),
            size => Err(Refusal::of_parameter(self.largest(template), too_long(size))),
        }
    }

    /// The name of the parameter that adds most to a template.
    fn largest(&self, template: &Template) -> &str {
        let size = |index: &usize| self.arguments.text(*index).map(|text| text.len());
        let largest = template.params().max_by_key(size);
        largest.map_or("command", |index| &self.arguments.params[index].name)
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

    fn text_task(&self, rule: &TextRule) -> Result<TextTask, Refusal> {
        Ok(match rule {
            TextRule::Wc => TextTask::Wc,
            TextRule::Head { lines } => TextTask::Head { lines: self.count(lines)?.unwrap_or(10) },
            TextRule::Grep(rule) => TextTask::Grep(Grep {
                pattern: self.text(rule.pattern.as_ref()).unwrap_or_default(),
                syntax: match self.text(rule.syntax.as_ref()) {
                    Some(name) => step::syntax(&name).map_err(Refusal::new)?,
                    None => Syntax::ExtendedRegexp,
                },
                ignore_case: self.switch(&rule.ignore_case).unwrap_or(false),
                invert: self.switch(&rule.invert).unwrap_or(false),
                count: self.switch(&rule.count).unwrap_or(false),
                names_only: self.switch(&rule.names_only).unwrap_or(false),
                context: self.count(&rule.context)?,
                max_matches: self.count(&rule.max_matches)?,
            }),
        })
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
            (_, Some((_, files))) => {
                let input_file = |Resolved { name, path }| InputFile { name, path: path.into() };
                Ok(Input::Files(files.into_iter().map(input_file).collect()))
            }
            (Some((name, text)), None) => Ok(Input::Text { name: name.into(), bytes: text.into() }),
            (None, None) if piped => Ok(Input::Stdin),
            (None, None) => match rule.files {
                // On null, a count or a sum would pass for an answer about the files.
                Some(Setting::Param(index)) if self.arguments.mentioned[index] => {
                    let problem =
                        "is empty, and there is no other input; name a file, or leave it out";
                    Err(Refusal::of_parameter(&params[index].name, problem))
                }
                _ => Ok(Input::Null),
            },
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

    fn count(&self, setting: &Option<Setting<u64>>) -> Result<Option<u64>, Refusal> {
        match *setting {
            None => Ok(None),
            Some(Setting::Fixed(count)) => Ok(Some(count)),
            Some(Setting::Param(index)) => {
                let count = self.arguments.text(index).map(|digits| digits.parse()).transpose();
                let name = &self.arguments.params[index].name;
                count.map_err(|_| Refusal::of_parameter(name, "must be a count, from 0 up"))
            }
        }
    }

    fn switch(&self, setting: &Option<Setting<bool>>) -> Option<bool> {
        match setting.as_ref()? {
            Setting::Fixed(on) => Some(*on),
            Setting::Param(index) => self.arguments.values[*index].first().map(|on| on == "true"),
        }
    }
}
