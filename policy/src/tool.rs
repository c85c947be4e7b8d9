//! One tool, as loaded.

use std::sync::Arc;

use crate::callers::Callers;
use crate::param::Param;
use crate::step::{ActionRule, StepRule};
use crate::{Arguments, Caller, Limits, Rate, Refusal};

#[derive(Debug)]
pub struct Tool {
    /// As served, with the policy's prefix.
    pub name: String,
    pub description: String,
    /// A JSON Schema, as JSON text.
    pub input_schema: String,
    pub annotations: Annotations,
    pub result: ResultForm,
    /// Send output lines as progress.
    pub stream: bool,
    pub stderr: StderrRules,
    pub limits: Limits,
    /// How many calls of this tool may run at once; at least 1.
    pub concurrency: Option<u32>,
    pub rate: Option<Rate>,
    pub(crate) callers: Callers,
    pub(crate) params: Arc<[Param]>,
    /// Indexes into `params`.
    pub(crate) one_of: Vec<usize>,
    pub(crate) steps: Vec<StepRule>,
}

#[derive(Clone, Debug, Default)]
pub struct StderrRules {
    /// If present, callers get none of stderr, but the message of each phrase that it holds.
    pub messages: Option<Arc<[(String, String)]>>,
    /// Phrases that fail the call.
    pub fails: Arc<[String]>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Annotations {
    pub title: Option<String>,
    pub read_only: bool,
    pub destructive: bool,
    pub idempotent: bool,
    pub open_world: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ResultForm {
    Text,
    Json,
    Full,
    /// An image or a blob of this MIME type.
    Media(String),
}

impl Tool {
    /// Checks a call's arguments, a JSON object, against the parameters. Empty means none.
    pub fn check(&self, arguments_json: &[u8]) -> Result<Arguments, Refusal> {
        let arguments = Arguments::read(&self.params, arguments_json)?;
        arguments.require_one_of(&self.one_of)?;
        Ok(arguments)
    }

    /// Whether every step is `jq` or `shape`, so that no program is found and no folder walked.
    pub fn only_reads_json(&self) -> bool {
        self.steps
            .iter()
            .all(|step| matches!(step.action, ActionRule::Jq(_) | ActionRule::Shape(_)))
    }

    pub(crate) fn is_shape(&self) -> bool {
        matches!(&self.steps[..], [StepRule { action: ActionRule::Shape(_), .. }])
    }

    /// A tool that always needs a path is of no use to a caller who may use none of its roots.
    pub(crate) fn serves(&self, caller: &Caller) -> bool {
        let has_root = |param: &Param| param.roots.iter().any(|root| root.callers.admit(caller));
        let mut paths = self.params.iter().filter(|param| param.path_kind().is_some());
        self.callers.admit(caller) && paths.all(|param| param.may_be_absent() || has_root(param))
    }
}
