//! The tools that are compiled in.

/// The name and the text of each tool, in the order served.
pub(super) type Bundle = &'static [(&'static str, &'static str)];

macro_rules! bundle {
    ($bundle:literal: $($tool:literal),*) => {
        ($bundle, &[$(($tool, include_str!(concat!("../../tools/", $bundle, "/", $tool, ".toml")))),*])
    };
}

pub(super) const BUNDLES: [(&str, Bundle); 3] = [
    bundle!("jq": "jq_filter", "jq_keys", "jq_shape", "list_data_files"),
    bundle!("git": "git_log", "git_show", "git_diff", "git_status", "git_blame"),
    bundle!("text": "grep", "wc", "head", "ls", "find"),
];

/// The policy behind `toolcell jq`.
pub(super) const SHELL: &str = include_str!("../../tools/shell.toml");
