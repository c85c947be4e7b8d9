//! The policy as it is written. The comments here are also the JSON Schema's descriptions.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Number, Value};

use super::spanned::{At, Named, Span};
use crate::param::Type;

/// A JSON Schema of the policy format, for editors. `#/definitions/Tool` fits a `tools.d` file.
pub fn json_schema() -> String {
    let generator = schemars::generate::SchemaSettings::draft07().into_generator();
    format!("{:#}\n", generator.into_root_schema_for::<PolicyText>().as_value())
}

/// Declares a table whose keys are all optional and known, and keep their place in the file.
macro_rules! table {
    ($(#[$about:meta])* $name:ident $title:literal { $($(#[$doc:meta])* $key:ident: $type:ty,)* }) => {
        #[derive(Default, Deserialize, JsonSchema)]
        $(#[$about])*
        #[serde(deny_unknown_fields, expecting = "a table")]
        #[schemars(rename = $title)]
        pub(super) struct $name {
            $($(#[$doc])* pub $key: Option<At<$type>>,)*
        }
    };
}

table! {
    /// A toolcell policy. What is not listed is refused.
    #[schemars(extend("required" = ["version"]))]
    PolicyText "Policy" {
        /// The version of this format: 1.
        version: u32,
        /// Told to every client, to say what these tools are for.
        instructions: String,
        /// With "ops", `git_log` is served as `ops_git_log`.
        tool_prefix: String,
        /// Ready-made sets of tools: `jq`, `git` and `text`.
        bundles: Named<BundleText>,
        /// The folders whose files callers may name.
        roots: Named<RootText>,
        /// Who may call. By default, the daemon's own user.
        callers: CallersText,
        /// The limits of every tool that sets none of its own.
        limits: LimitsText,
        sandbox: SandboxText,
        audit: AuditText,
        jq: EngineText,
        tools: Named<ToolText>,
        prompts: Named<PromptText>,
    }
}

table! { BundleText "Bundle" {
    /// Serve just these tools of the bundle.
    only: Vec<At<String>>,
    /// The roots of its tools. By default, all.
    roots: Vec<At<String>>,
    callers: CallersText,
    limits: LimitsText,
} }

table! { RootText "Root" {
    path: String,
    /// Globs of files and folders to leave out. One without a slash applies at any depth.
    exclude: Vec<At<String>>,
    /// Show names that start with a dot.
    hidden: bool,
    /// Allow `new_file` parameters, and `dir` parameters with `access = "write"`.
    writable: bool,
    callers: CallersText,
} }

table! { CallersText "Callers" {
    users: Vec<At<Account>>,
    groups: Vec<At<Account>>,
} }

table! { LimitsText "Limits" {
    /// Such as "10s" (the default), "500ms" or "2min".
    timeout: String,
    /// CPU time. By default, the timeout times the cores.
    cpu: String,
    /// By default "2GiB".
    memory: String,
    /// Past this the tool is stopped. By default "16MiB".
    output: String,
    /// Past this a text reply is cut and paged. By default "20KiB".
    reply: String,
    /// The largest file that a tool may write. By default "1GiB".
    file_size: String,
    /// Processes and threads. By default 128.
    processes: u32,
    /// Calls at once: in `[limits]` for the whole daemon, elsewhere for each tool.
    concurrency: u32,
    /// Calls for each caller and tool, such as "30/min".
    rate: String,
} }

table! { SandboxText "Sandbox" {
    /// Refuse to start without a delegated cgroup.
    require_cgroup: bool,
} }

table! { AuditText "Audit" {
    /// Append the records to this file, and not to the journal or stderr.
    file: String,
} }

table! { EngineText "Engine" {
    /// Run the host's jq, and not the embedded engine.
    program: String,
} }

table! { PromptText "Prompt" {
    description: String,
    /// The text, with `{{name}}` for each parameter.
    template: String,
    params: Named<ParamText>,
} }

/// A tool of one step has that step's keys beside its own.
macro_rules! step_keys {
    ($($(#[$doc:meta])* $key:ident: $type:ty,)*) => {
        table! { StepText "Step" { $($(#[$doc])* $key: $type,)* } }

        table! { ToolText "Tool" {
            /// Tells the agent what the tool does.
            description: String,
            params: Named<ParamText>,
            /// The call must give exactly one of these parameters.
            one_of: Vec<At<String>>,
            limits: LimitsText,
            callers: CallersText,
            /// Overrides the MCP annotations, which otherwise follow from the grants.
            annotations: AnnotationsText,
            /// Send output lines as progress.
            stream: bool,
            /// "text" (the default), "json", "full" or a MIME type.
            result: String,
            /// Withholds stderr. For each of these phrases that it holds, the caller gets the message.
            stderr_messages: Named<String>,
            /// The call fails, whatever its exit code, if stderr holds one of these phrases.
            stderr_fails: Vec<String>,
            /// Steps joined by pipes.
            pipeline: Vec<At<StepText>>,
            $($(#[$doc])* $key: $type,)*
        } }

        impl ToolText {
            pub fn take_step(&mut self) -> StepText {
                StepText { $($key: self.$key.take(),)* }
            }
        }

        impl StepText {
            /// The keys that are given, and where.
            pub fn keys(&self) -> impl Iterator<Item = (&'static str, Span)> {
                let keys = [$(self.$key.as_ref().map(|it| (stringify!($key), it.span())),)*];
                keys.into_iter().flatten()
            }
        }
    };
}

step_keys! {
    /// The program and its arguments. An inner list is dropped whole if it names an absent parameter.
    command: Vec<At<Element>>,
    jq: JqText,
    /// Describes the structure of JSON.
    shape: ShapeText,
    /// Searches text files.
    grep: GrepText,
    /// Counts the lines, words and bytes of files.
    wc: WcText,
    /// Prints the first lines of files.
    head: HeadText,
    /// Lists files.
    list: ListText,
    /// Text for the program's standard input.
    stdin: String,
    /// A fixed folder, or the placeholder of a `dir` parameter.
    cwd: String,
    env: Named<String>,
    /// The exit codes that mean success. By default [0].
    ok_exit: Vec<u8>,
    /// Run the program only if it has this hash.
    sha256: String,
    /// Fixed paths to read, with all beneath them.
    read: Vec<At<String>>,
    /// Fixed paths to read and write, with all beneath them.
    write: Vec<At<String>>,
    /// A private TMPDIR, removed afterwards.
    tmp: bool,
    /// May start child processes, of these programs.
    exec: Vec<At<String>>,
    network: NetworkText,
    allow: Vec<Allowance>,
}

table! { AnnotationsText "Annotations" {
    title: String,
    read_only: bool,
    destructive: bool,
    idempotent: bool,
    open_world: bool,
} }

table! { JqText "Jq" {
    /// A whole filter, or one placeholder. Values go in `vars`.
    filter: String,
    /// JSON text, or a placeholder.
    input: String,
    /// A fixed path, or the placeholder of a `file` or `files` parameter.
    files: String,
    raw: Switch,
    compact: Switch,
    sort_keys: Switch,
    slurp: Switch,
    null_input: Switch,
    raw_input: Switch,
    /// Each key becomes `$key`.
    vars: Vars,
    /// Several results come back as one array.
    collect: Switch,
} }

table! { ShapeText "Shape" {
    input: String,
    files: String,
    /// A jq path to zoom in on.
    at: String,
    /// With false, no data values are printed.
    values: Switch,
} }

table! { GrepText "Grep" {
    /// A whole pattern, or one placeholder.
    pattern: String,
    files: String,
    /// "extended-regexp" (the default), "fixed-strings", "perl-regexp", or a placeholder.
    syntax: String,
    ignore_case: Switch,
    /// Select the lines that do not match.
    invert: Switch,
    /// Print only how many lines are selected in each file.
    count: Switch,
    /// Print only the paths of the files with a selected line.
    names_only: Switch,
    /// Lines to show before and after each selected line.
    context: Count,
    /// Stop each file after this many selected lines.
    max_matches: Count,
} }

table! { WcText "Wc" { files: String, } }

table! { HeadText "Head" {
    files: String,
    /// By default 10.
    lines: Count,
} }

table! { ListText "List" {
    /// A glob.
    pattern: String,
    /// The placeholder of a `dir` parameter, where the glob starts.
    dir: String,
    /// Without `dir`, the roots to list. By default, all.
    roots: Vec<At<String>>,
    /// List folders too.
    folders: Switch,
} }

table! { NetworkText "Network" {
    /// Ports to connect to, or "any".
    tcp: ReachText<u16>,
    /// Sockets to connect to, or "any".
    unix: ReachText<String>,
    /// Resolve names, and read the CA certificates.
    dns: bool,
} }

table! {
    #[schemars(extend("required" = ["type"]))]
    ParamText "Parameter" {
        r#type: Type,
        description: String,
        required: bool,
        default: Value,
        /// The only values allowed.
        r#enum: Vec<At<Value>>,
        min: Number,
        max: Number,
        min_length: usize,
        max_length: usize,
        /// A regular expression for the whole value.
        pattern: String,
        /// For a boolean: this argument when true, and none when false.
        flag: String,
        /// The value may start an argument with `-`.
        allow_dash: bool,
        /// Keep the value out of the audit log and out of messages.
        secret: bool,
        /// The type of an array's elements.
        items: Type,
        /// Pass a list as one argument, with this between its elements.
        join: String,
        /// Where a path may lie. By default, in any root that the caller may use.
        roots: Vec<At<String>>,
        /// What a `dir` grants. By default "list": names only.
        access: DirAccess,
        /// Accepts that reading or writing a `dir` reaches the hidden files in it.
        hidden: bool,
    }
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum DirAccess {
    List,
    Read,
    Write,
}

#[derive(PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum Allowance {
    /// File locks.
    Locks,
    /// chmod and utime, which reach every file of the daemon's user.
    Metadata,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a name or a numeric id")]
pub(super) enum Account {
    Id(u32),
    Name(String),
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a string in quotes, or a list of such strings")]
pub(super) enum Element {
    One(String),
    Group(Vec<String>),
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected true, false or a placeholder in quotes")]
pub(super) enum Switch {
    Fixed(bool),
    Placeholder(String),
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a count from 0 up, or a placeholder in quotes")]
pub(super) enum Count {
    Fixed(u64),
    Placeholder(String),
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a table, or the placeholder of an `object` parameter")]
pub(super) enum Vars {
    Table(serde_json::Map<String, Value>),
    Placeholder(String),
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected \"any\", or a list (ports for `tcp`, paths for `unix`)")]
#[schemars(inline)]
pub(super) enum ReachText<T> {
    List(Vec<T>),
    Any(AnyWord),
}

#[derive(Deserialize, JsonSchema)]
#[schemars(inline)]
pub(super) enum AnyWord {
    #[serde(rename = "any")]
    Any,
}
