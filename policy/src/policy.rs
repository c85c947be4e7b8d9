//! A policy that has passed every check.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::callers::Callers;
use crate::step::ActionRule;
use crate::{
    Arguments, Caller, Host, Limits, Mistakes, Paths, Plan, Prompt, Refusal, Root, Sources, Tool,
    load, planner,
};

#[derive(Debug)]
pub struct Policy {
    pub(crate) hash: String,
    pub(crate) instructions: String,
    pub(crate) audit_file: Option<PathBuf>,
    pub(crate) require_cgroup: bool,
    pub(crate) concurrency: u32,
    pub(crate) limits: Limits,
    pub(crate) jq_program: Option<PathBuf>,
    pub(crate) callers: Callers,
    pub(crate) serves_other_users: bool,
    pub(crate) roots: Vec<Arc<Root>>,
    pub(crate) tools: Vec<Arc<Tool>>,
    /// Indexes into `tools`.
    pub(crate) by_name: HashMap<String, usize>,
    /// Those of `tools` that consist of a `shape` step, for error messages to point to.
    pub(crate) shape_tools: Vec<Arc<Tool>>,
    pub(crate) prompts: Vec<Prompt>,
}

impl Policy {
    /// Checks everything, and reports every mistake at once.
    pub fn load(sources: &Sources, host: &dyn Host) -> Result<Self, Mistakes> {
        load::policy(sources, host)
    }

    /// The policy behind `toolcell jq`: one tool, `jq`, on any file and with no limit on size or
    /// time. Without `files` its input is [`Input::Null`](crate::Input::Null).
    pub fn shell(jq_program: Option<PathBuf>, host: &dyn Host) -> Result<Self, Mistakes> {
        load::shell(jq_program, host)
    }

    /// Decides a call whose arguments came from `tool.check`.
    pub fn plan(
        &self,
        caller: &Caller,
        tool: &Tool,
        arguments: Arguments,
        paths: &mut dyn Paths,
    ) -> Result<Plan, Refusal> {
        if !self.admits(caller) || !tool.serves(caller) {
            return Err(Refusal::new(format!("this caller may not use `{}`", tool.name)));
        }
        let shape_tool = self.shape_tools.iter().find(|tool| tool.serves(caller));
        planner::plan(caller, tool, arguments, paths, shape_tool.map(|tool| tool.name.as_str()))
    }

    /// The SHA-256, in hex, of all the text and flags that the policy came from.
    pub fn hash(&self) -> &str {
        &self.hash
    }

    /// Empty if the policy has none.
    pub fn instructions(&self) -> &str {
        &self.instructions
    }

    pub fn audit_file(&self) -> Option<&Path> {
        self.audit_file.as_deref()
    }

    pub fn require_cgroup(&self) -> bool {
        self.require_cgroup
    }

    /// How many calls may run at once in the whole daemon; at least 1.
    pub fn concurrency(&self) -> u32 {
        self.concurrency
    }

    /// The limits of work that belongs to no tool, such as reading a resource.
    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    /// The host's jq, if it was chosen over the embedded engine.
    pub fn jq_program(&self) -> Option<&Path> {
        self.jq_program.as_deref()
    }

    /// Whether one of the caller's tools has a `jq` step.
    pub fn has_jq(&self, caller: &Caller) -> bool {
        let mut steps = self.tools(caller).flat_map(|tool| &tool.steps);
        steps.any(|step| matches!(step.action, ActionRule::Jq(_)))
    }

    pub fn admits(&self, caller: &Caller) -> bool {
        self.callers.admit(caller)
    }

    /// Whether `[callers]` lists anyone but the daemon's own user.
    pub fn serves_other_users(&self) -> bool {
        self.serves_other_users
    }

    /// The tools that this caller may use: bundles, then the policy file's, then `tools.d` by name.
    pub fn tools(&self, caller: &Caller) -> impl Iterator<Item = &Arc<Tool>> {
        self.tools.iter().filter(|tool| self.admits(caller) && tool.serves(caller))
    }

    pub fn tool(&self, caller: &Caller, name: &str) -> Option<&Arc<Tool>> {
        let tool = &self.tools[*self.by_name.get(name)?];
        (self.admits(caller) && tool.serves(caller)).then_some(tool)
    }

    /// Every tool, whoever may use it.
    pub fn all_tools(&self) -> &[Arc<Tool>] {
        &self.tools
    }

    /// The roots that this caller may use, in the policy's order.
    pub fn roots(&self, caller: &Caller) -> Vec<Arc<Root>> {
        let usable = |root: &&Arc<Root>| self.admits(caller) && root.callers.admit(caller);
        self.roots.iter().filter(usable).cloned().collect()
    }

    pub fn all_roots(&self) -> &[Arc<Root>] {
        &self.roots
    }

    pub fn prompts(&self) -> &[Prompt] {
        &self.prompts
    }

    /// The prompt and its text, or `None` if there is no such prompt.
    pub fn render_prompt(
        &self,
        name: &str,
        arguments_json: &[u8],
    ) -> Option<Result<(&Prompt, String), Refusal>> {
        let prompt = self.prompts.iter().find(|prompt| prompt.name == name)?;
        Some(prompt.render(arguments_json).map(|text| (prompt, text)))
    }
}
