//! Tools, bundles of them, and prompts.

use std::collections::HashMap;
use std::sync::Arc;

use super::bundles::BUNDLES;
use super::decode::{Toml, decodes_as};
use super::format::{AnnotationsText, BundleText, ParamText, PromptText, ToolText};
use super::limits::LimitSet;
use super::mistakes::Place;
use super::params::Scope;
use super::spanned::{At, Named, elements, is_on};
use super::{Loader, Sources};
use crate::callers::Callers;
use crate::input_schema::input_schema;
use crate::param::Param;
use crate::refusal::suggestion;
use crate::step::StepRule;
use crate::{Access, Annotations, MAX_TOOLS, Prompt, ResultForm, Root, StderrRules, Tool};

/// What a tool has unless it says otherwise.
pub(super) struct Inherited {
    pub limits: LimitSet,
    pub callers: Callers,
    pub roots: Vec<Arc<Root>>,
}

pub(super) struct Toolbox {
    /// Empty, or it ends with `_`.
    prefix: String,
    /// Those with mistakes too.
    count: usize,
    pub tools: Vec<Arc<Tool>>,
    pub by_name: HashMap<String, usize>,
}

impl Toolbox {
    pub fn new(prefix: String) -> Self {
        Self { prefix, count: 0, tools: Vec::new(), by_name: HashMap::new() }
    }
}

const NAME_RULE: &str = "use up to 64 letters, digits, `_` and `-`, the prefix included";

/// The names that every MCP client accepts.
fn is_name(name: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    (1..=64).contains(&name.len()) && name.chars().all(is_allowed)
}

impl Loader<'_> {
    pub(super) fn tool_prefix(&mut self, prefix: &Option<At<String>>) -> String {
        let prefix = prefix.as_ref().and_then(|prefix| match is_name(prefix) {
            true => Some(format!("{}_", **prefix)),
            false => self.fail(prefix.span(), "this cannot start a tool's name", NAME_RULE),
        });
        prefix.unwrap_or_default()
    }

    pub(super) fn bundles(
        &mut self,
        toolbox: &mut Toolbox,
        own: Vec<(At<String>, At<BundleText>)>,
        sources: &Sources,
        outer: &Inherited,
    ) {
        let mut names: Vec<&str> = own.iter().map(|(name, _)| name.as_str()).collect();
        for (name, text) in &own {
            self.bundle(toolbox, name, text, outer);
        }
        let default = sources.main.is_none().then_some("jq");
        for name in default.into_iter().chain(sources.extra_bundles.iter().map(String::as_str)) {
            if !names.contains(&name) {
                names.push(name);
                let (name, text) = (At::new(0..0, name.into()), BundleText::default());
                self.elsewhere(Place::Nowhere, |loader| {
                    loader.bundle(toolbox, &name, &text, outer)
                });
            }
        }
    }

    fn bundle(
        &mut self,
        toolbox: &mut Toolbox,
        name: &At<String>,
        text: &BundleText,
        outer: &Inherited,
    ) {
        let Some((_, tools)) = BUNDLES.iter().find(|(known, _)| *known == **name) else {
            let fix = suggestion(name, &BUNDLES.map(|(name, _)| name));
            return self.mistake(name.span(), format!("there is no bundle `{}`", **name), fix);
        };
        let known: Vec<_> = tools.iter().map(|(name, _)| *name).collect();
        let only = elements(&text.only);
        for wrong in only.iter().filter(|name| !known.contains(&name.as_str())) {
            let cause = format!("this bundle has no tool `{}`", **wrong);
            self.mistake(wrong.span(), cause, suggestion(wrong, &known));
        }
        let inherited = Inherited {
            limits: self.limits(&text.limits, outer.limits),
            callers: self.callers(&text.callers).unwrap_or(Callers::All),
            roots: self.named_roots(&text.roots).unwrap_or_else(|| outer.roots.clone()),
        };
        let is_wanted = |tool: &str| text.only.is_none() || only.iter().any(|name| **name == tool);
        self.elsewhere(self.place(name.span()), |loader| {
            for (name, text) in tools.iter().filter(|(name, _)| is_wanted(name)) {
                loader.fingerprint(text);
                if let Some(toml) = loader.parse(text) {
                    loader.tool(toolbox, &At::new(0..0, name.to_string()), toml, &inherited);
                }
            }
        });
    }

    pub(super) fn tool(
        &mut self,
        toolbox: &mut Toolbox,
        name: &At<String>,
        toml: Toml,
        outer: &Inherited,
    ) {
        toolbox.count += 1;
        if toolbox.count == MAX_TOOLS + 1 {
            let cause = format!("the limit is {MAX_TOOLS} tools, and this is one more");
            self.mistake(name.span(), cause, "share the tools among several daemons");
        }
        if toolbox.count > MAX_TOOLS {
            return;
        }
        let served = format!("{}{}", toolbox.prefix, **name);
        if !is_name(&served) || name.is_empty() {
            self.mistake(name.span(), format!("`{served}` cannot name a tool"), NAME_RULE);
        } else if served == "read_output" {
            self.mistake(
                name.span(),
                "`read_output` is toolcell's own tool",
                "choose another name",
            );
        } else if toolbox.by_name.insert(served.clone(), toolbox.tools.len()).is_some() {
            let fix = "rename one, or leave a bundle's tool out with `only`";
            self.mistake(name.span(), format!("there are two tools named `{served}`"), fix);
        }
        // With a value taken out of a parameter, further checks would find mistakes that are none.
        let params = toml.get_ref().get("params").cloned();
        let has_sound_params = || params.is_none_or(decodes_as::<Named<ParamText>>);
        if let Some(text) = self.decode(toml).filter(|_| !self.damaged || has_sound_params()) {
            toolbox.tools.push(Arc::new(self.build_tool(
                At::new(name.span(), served),
                text,
                outer,
            )));
        }
    }

    fn build_tool(&mut self, name: At<String>, mut text: ToolText, outer: &Inherited) -> Tool {
        let description = self.description(&name, text.description.take());
        let mut scope = self.scope(text.params.take(), &outer.roots);
        let one_of = self.one_of(&scope, &text.one_of);
        let steps = self.steps(&mut scope, name.span(), &mut text, &outer.roots);
        // Without its steps there is no telling which parameters a tool uses.
        let params = if steps.is_empty() { scope.params.into() } else { self.finish_scope(scope) };
        let limits = self.limits(&text.limits, outer.limits);
        Tool {
            name: name.into_inner(),
            description,
            input_schema: input_schema(&params, &one_of),
            annotations: annotations(&params, &steps, text.annotations.as_deref()),
            result: text.result.as_ref().and_then(|it| self.result(it)).unwrap_or(ResultForm::Text),
            stream: is_on(&text.stream),
            stderr: StderrRules {
                messages: text.stderr_messages.map(|table| {
                    let pairs = table.into_inner().0.into_iter();
                    pairs
                        .map(|(phrase, message)| (phrase.into_inner(), message.into_inner()))
                        .collect()
                }),
                fails: elements(&text.stderr_fails).into(),
            },
            limits: limits.finish(self.host.cores()),
            concurrency: limits.concurrency,
            rate: limits.rate,
            callers: self.callers(&text.callers).unwrap_or_else(|| outer.callers.clone()),
            params,
            one_of,
            steps,
        }
    }

    fn description(&mut self, name: &At<String>, description: Option<At<String>>) -> String {
        let description = description.map(|text| text.trim().to_owned()).unwrap_or_default();
        if description.is_empty() {
            let fix = "add `description = \"...\"`: it is all that an agent has to choose by";
            self.missing(name.span(), format!("`{}` has no `description`", **name), fix);
        }
        description
    }

    fn one_of(&mut self, scope: &Scope, names: &Option<At<Vec<At<String>>>>) -> Vec<usize> {
        let indexes = elements(names).iter().filter_map(|name| match scope.find(name) {
            Some(index) if scope.params[index].may_be_absent() => Some(index),
            Some(_) => {
                let cause = format!("`{}` is always there, so no other could be given", **name);
                self.fail(name.span(), cause, "take out its `required` or `default`")
            }
            None => {
                let cause = format!("no parameter `{}` is declared", **name);
                self.fail(name.span(), cause, suggestion(name, &scope.names()))
            }
        });
        let mut indexes: Vec<_> = indexes.collect();
        indexes.sort_unstable();
        indexes.dedup();
        indexes
    }

    fn result(&mut self, text: &At<String>) -> Option<ResultForm> {
        let is_token = |token: &str| {
            let is_allowed = |c: char| c.is_ascii_alphanumeric() || "+-._".contains(c);
            !token.is_empty() && token.chars().all(is_allowed)
        };
        match text.as_str() {
            "text" => Some(ResultForm::Text),
            "json" => Some(ResultForm::Json),
            "full" => Some(ResultForm::Full),
            mime if mime.split_once('/').is_some_and(|(a, b)| is_token(a) && is_token(b)) => {
                Some(ResultForm::Media(mime.to_ascii_lowercase()))
            }
            other => {
                let fix = "write \"text\", \"json\", \"full\" or a MIME type such as \"image/png\"";
                self.fail(text.span(), format!("unknown result `{other}`"), fix)
            }
        }
    }

    pub(super) fn prompt(&mut self, (name, text): (At<String>, At<PromptText>)) -> Prompt {
        let text = text.into_inner();
        if !is_name(&name) {
            self.mistake(name.span(), format!("`{}` cannot name a prompt", *name), NAME_RULE);
        }
        let description = self.description(&name, text.description);
        let mut scope = self.scope(text.params, &[]);
        for (param, span) in scope.params.iter().zip(&scope.spans) {
            if param.path_kind().is_some() {
                self.mistake(span.clone(), "a prompt opens no files", "use `type = \"string\"`");
            }
        }
        if text.template.is_none() {
            self.missing(name.span(), "this prompt has no `template`", "add its text");
        }
        let template = text.template.and_then(|text| self.template(&mut scope, &text, text.span()));
        let params = if template.is_some() { self.finish_scope(scope) } else { Arc::default() };
        Prompt {
            name: name.into_inner(),
            description,
            params,
            template: template.unwrap_or_default(),
        }
    }
}

/// What lies across the network is unknown, so a tool with a network grant may destroy something.
fn annotations(
    params: &[Param],
    steps: &[StepRule],
    text: Option<&AnnotationsText>,
) -> Annotations {
    let grants = || steps.iter().map(|step| &step.grants);
    let fixed = grants().flat_map(|grants| &grants.paths).map(|path| path.access);
    let accesses: Vec<_> = fixed.chain(params.iter().filter_map(|param| param.access)).collect();
    let network = grants().any(|grants| grants.has_network());
    let changes = network
        || grants().any(|grants| grants.metadata)
        || accesses.iter().any(|access| matches!(access, Access::WriteDir | Access::FixedWrite));

    let none = AnnotationsText::default();
    let text = text.unwrap_or(&none);
    let or = |set: &Option<At<bool>>, derived: bool| set.as_deref().copied().unwrap_or(derived);
    let read_only = or(&text.read_only, !changes && !accesses.contains(&Access::NewFile));
    Annotations {
        title: text.title.as_deref().cloned(),
        read_only,
        destructive: or(&text.destructive, changes && !read_only),
        idempotent: or(&text.idempotent, read_only),
        open_world: or(&text.open_world, network),
    }
}
