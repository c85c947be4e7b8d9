//! `command` steps, and the rules that keep a value in the place that the operator gave it.

use std::path::{Path, PathBuf};

use super::Loader;
use super::code::{self, Word};
use super::format::{Element, StepText};
use super::params::Scope;
use super::spanned::{At, Named, Span};
use crate::MAX_ARGUMENT_BYTES;
use crate::param::{Param, Type};
use crate::step::{CommandRule, Setting};
use crate::template::{Part, Template, Token, is_identifier, tokens};

impl Loader<'_> {
    pub(super) fn command(
        &mut self,
        scope: &mut Scope,
        command: &At<Vec<At<Element>>>,
        step: &StepText,
        step_path: Option<&str>,
    ) -> CommandRule {
        let name = self.program_name(scope, command);
        let program = name.as_ref().and_then(|name| self.program(name, step_path, name.span()));
        let mut groups: Vec<At<Vec<Template>>> = Vec::new();
        for element in command.iter().skip(1) {
            let texts = match &**element {
                Element::One(text) => std::slice::from_ref(text),
                Element::Group(texts) => texts,
            };
            let group: Vec<_> = texts
                .iter()
                .filter_map(|text| self.argument(scope, text, element.span()))
                .collect();
            if let (Element::One(text), Some(before), [template]) =
                (&**element, groups.last(), &group[..])
            {
                self.check_shift(scope, before, template, At::new(element.span(), text));
            }
            groups.push(At::new(element.span(), group));
        }

        let mut first = Template::default();
        first.push_text(name.as_deref().map_or("", String::as_str));
        let rest =
            groups.iter().flat_map(|group| group.iter().map(|it| Word::new(group.span(), it)));
        let words: Vec<_> = [Word::new(command.span(), &first)].into_iter().chain(rest).collect();
        let stdin = step
            .stdin
            .as_ref()
            .and_then(|text| Some(At::new(text.span(), self.stdin(scope, text)?)));
        self.check_code(scope, &words, stdin.as_ref().map(|stdin| Word::new(stdin.span(), stdin)));

        CommandRule {
            sha256: step.sha256.as_ref().and_then(|pin| self.pin(pin, program.as_deref()?)),
            program: program.unwrap_or_default().to_string_lossy().into(),
            groups: groups.into_iter().map(At::into_inner).collect(),
            stdin: stdin.map(At::into_inner),
        }
    }

    fn program_name(
        &mut self,
        scope: &mut Scope,
        command: &At<Vec<At<Element>>>,
    ) -> Option<At<String>> {
        let Some((Element::One(text), span)) = command.first().map(|it| (&**it, it.span())) else {
            return self.fail(
                command.span(),
                "a command starts with its program",
                "write `[\"program\", \"argument\"]`",
            );
        };
        if tokens(text).any(|token| matches!(token, Token::Placeholder(_))) {
            self.template(scope, text, span.clone());
            return self.fail(
                span,
                "the caller would choose the program",
                "write one tool for each program",
            );
        }
        Some(At::new(span.clone(), self.constant(text, span)?))
    }

    fn pin(&mut self, pin: &At<String>, program: &Path) -> Option<String> {
        let (cause, fix) = match self.host.sha256(program) {
            Ok(hash) if hash.eq_ignore_ascii_case(pin) => return Some(hash),
            Ok(hash) => {
                ("has another hash".into(), format!("if you trust that file, write \"{hash}\""))
            }
            Err(cause) => {
                (format!("cannot be hashed: {cause}"), "let the daemon's user read it".into())
            }
        };
        self.fail(pin.span(), format!("{} {cause}", program.display()), fix)
    }

    fn argument(&mut self, scope: &mut Scope, text: &str, span: Span) -> Option<Template> {
        let template = self.c_string(scope, text, span.clone())?;
        let params: Vec<_> = template.params().map(|index| &scope.params[index]).collect();
        let mut spreading = params.iter().filter(|param| param.spreads());
        if let (Some(one), Some(other)) = (spreading.next(), spreading.next()) {
            let cause = format!(
                "`{}` and `{}` each give one argument for each value",
                one.name, other.name
            );
            self.mistake(
                span.clone(),
                cause,
                "put them in separate elements, or give one a `join`",
            );
        }
        if let Some(param) =
            params.iter().find(|it| it.flag.is_some() && template.sole_param().is_none())
        {
            let cause = format!("`{}` has a `flag`, which is a whole argument", param.name);
            self.mistake(span.clone(), cause, "put its placeholder in an element of its own");
        }
        if let Some(param) = free_string_in_option_name(&template, &scope.params) {
            let cause = format!("`{}` could make this any option", param.name);
            let fix =
                "give it an `enum` or a `pattern`, or pass it as a value: `--option={{name}}`";
            self.mistake(span.clone(), cause, fix);
        }
        if let Some(Part::Param(index)) = template.parts().first()
            && let param = &scope.params[*index]
            && !param.allow_dash
            && param.path_kind().is_none()
            && let Some(value) =
                param.default.iter().chain(&param.choices).find(|it| it.starts_with('-'))
        {
            let cause = format!(
                "the value `{value}` of `{}` would be refused for its leading `-`",
                param.name
            );
            self.mistake(span, cause, "add `allow_dash = true` to the parameter");
        }
        Some(template)
    }

    /// An argument or an environment value.
    fn c_string(&mut self, scope: &mut Scope, text: &str, span: Span) -> Option<Template> {
        let template = self.template(scope, text, span.clone())?;
        let own_text = template.fill(|_| Some("".into())).unwrap_or_default();
        if own_text.len() > MAX_ARGUMENT_BYTES || own_text.contains('\0') {
            let cause = "no program can be given a NUL character, or more than 64 KiB in one piece";
            return self.fail(span, cause, "pass it as `stdin`");
        }
        Some(template)
    }

    /// Without the value, its option would take the next argument instead.
    fn check_shift(
        &mut self,
        scope: &Scope,
        before: &[Template],
        value: &Template,
        text: At<&String>,
    ) {
        let Some(option) = before.last().and_then(Template::constant) else { return };
        let takes_value =
            option.starts_with('-') && !matches!(option, "-" | "--") && !option.contains('=');
        let mut params = value.params().map(|index| &scope.params[index]);
        if takes_value
            && !value.prefix().starts_with('-')
            && let Some(param) = params.find(|param| param.may_be_absent() && param.flag.is_none())
        {
            let cause = format!(
                "without `{}`, `{option}` would take the next argument as its value",
                param.name
            );
            let fix = format!(
                "write `[{option:?}, {:?}]`, or `[{0:?}]` if it is not that option's value",
                *text
            );
            self.mistake(text.span(), cause, fix);
        }
    }

    fn stdin(&mut self, scope: &mut Scope, text: &At<String>) -> Option<Template> {
        let template = self.template(scope, text, text.span())?;
        self.check_joined(scope, &template, text.span());
        if let Some(param) = template.sole_param().map(|index| &scope.params[index])
            && param.kind == Type::File
        {
            let cause = format!(
                "this would send the path of `{}`, and not what is in the file",
                param.name
            );
            self.mistake(
                text.span(),
                cause,
                "pass it in `command`, or start a `pipeline` with `cat`",
            );
        }
        for index in template.params() {
            let param = &mut scope.params[index];
            param.uses_as_input += usize::from(param.path_kind().is_none());
        }
        Some(template)
    }

    pub(super) fn env(
        &mut self,
        scope: &mut Scope,
        env: &Option<At<Named<String>>>,
    ) -> Vec<(String, Template)> {
        let variables = env.iter().flat_map(|env| &env.0).filter_map(|(name, text)| {
            if !is_identifier(name) {
                let cause = format!("`{}` cannot name a variable", **name);
                self.mistake(name.span(), cause, "use letters, digits and `_`");
            }
            let template = self.c_string(scope, text, text.span())?;
            self.check_joined(scope, &template, text.span());
            if code::variable_selects_code(name) && template.constant().is_none() {
                let cause = format!("through `{}`, the caller would choose code to run", **name);
                self.mistake(text.span(), cause, "write a fixed value");
            }
            Some((name.to_string(), template))
        });
        variables.collect()
    }

    fn check_joined(&mut self, scope: &Scope, template: &Template, span: Span) {
        if let Some(param) = template.params().map(|it| &scope.params[it]).find(|it| it.spreads()) {
            let cause = format!("`{}` is a list, and there is room for one value here", param.name);
            self.mistake(span, cause, "add `join = \",\"`, or another separator, to the parameter");
        }
    }

    pub(super) fn cwd(&mut self, scope: &mut Scope, text: &At<String>) -> Option<Setting<PathBuf>> {
        let template = self.template(scope, text, text.span())?;
        match self.setting(scope, &template, text.span(), &[Type::Dir])? {
            Setting::Param(index) => Some(Setting::Param(index)),
            Setting::Fixed(path) => {
                let path = self.beside_policy(&path, text.span())?;
                self.real_folder(&path, text.span()).map(|_| Setting::Fixed(path))
            }
        }
    }
}

/// As in `-{{x}}` or `--no-{{x}}`. After an `=`, the option is settled.
fn free_string_in_option_name<'a>(template: &Template, params: &'a [Param]) -> Option<&'a Param> {
    let parts = template.parts().iter().filter(|_| template.prefix().starts_with('-'));
    let mut name = parts.take_while(|part| !matches!(part, Part::Text(text) if text.contains('=')));
    name.find_map(|part| match part {
        Part::Param(index) => {
            Some(&params[*index]).filter(|it| it.is_free_text() && !it.allow_dash)
        }
        Part::Text(_) => None,
    })
}
