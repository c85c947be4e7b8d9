//! Command-line tools in cells: templates, pipelines, the bundles and the example policies.

mod check;
mod examples;
mod git;
mod git_hostile;
mod http;
mod network_examples;
mod new_files;
mod pipelines;
mod programs;
mod running;
mod support;
mod text;
mod text_forms;
mod text_like_gnu;
