//! Decides what may run. Does no I/O: it asks a [`Host`] while loading and [`Paths`] while planning.
//!
//! ```text
//! Sources ── Policy::load ──> Policy, or Mistakes
//! JSON ───── Tool::check ───> Arguments ── Policy::plan ──> Plan, or a Refusal at either step
//! ```

#![forbid(unsafe_code)]

mod arguments;
mod callers;
mod host;
mod input_schema;
mod limits;
mod load;
mod param;
mod plan;
mod planner;
mod policy;
mod prompt;
mod refusal;
mod root;
mod step;
mod template;
mod tool;

pub use arguments::Arguments;
pub use callers::Caller;
pub use host::{Host, Need, PathKind, PathRequest, Paths, Program, RealPath, Resolved};
pub use limits::{Limits, MAX_ARGUMENT_BYTES, MAX_FILES, MAX_POLICY_BYTES, MAX_TOOLS, Rate};
pub use load::{Mistakes, Source, Sources, json_schema};
pub use plan::{Access, Action, Command, Grants, List, PathGrant, Plan, Reach, Step};
pub use policy::Policy;
pub use prompt::{Prompt, PromptArgument};
pub use refusal::Refusal;
pub use root::Root;
pub use sandboxd_query::{Grep, Hints, Input, InputFile, Jq, Shape, Syntax, Text, TextTask};
pub use tool::{Annotations, ResultForm, StderrRules, Tool};
