//! The policy and the daemon's state, in the terms of the gRPC contract.

use toolcell_policy::{Caller, Limits, Policy, Prompt, ResultForm, Tool};
use toolcell_proto::delivery::Form;
use toolcell_proto::{self as proto, CallCounts, Catalog, DaemonStatus, Delivery};

use crate::daemon::Daemon;
use crate::lock;

pub fn catalog(policy: &Policy, caller: &Caller) -> Catalog {
    let roots = policy.roots(caller).into_iter().map(|root| proto::Root {
        name: root.name.clone(),
        path: root.path.to_string_lossy().into(),
        writable: root.writable,
    });
    Catalog {
        policy_hash: policy.hash().into(),
        instructions: policy.instructions().into(),
        tools: policy.tools(caller).map(|each| tool(each)).collect(),
        prompts: policy.prompts().iter().map(prompt).collect(),
        roots: roots.collect(),
        has_jq: policy.has_jq(caller),
    }
}

fn tool(tool: &Tool) -> proto::Tool {
    let toolcell_policy::Annotations { title, read_only, destructive, idempotent, open_world } =
        tool.annotations.clone();
    proto::Tool {
        name: tool.name.clone(),
        description: tool.description.clone(),
        input_schema: tool.input_schema.clone(),
        annotations: Some(proto::Annotations {
            title,
            read_only,
            destructive,
            idempotent,
            open_world,
        }),
        delivery: Some(delivery(tool)),
    }
}

fn prompt(prompt: &Prompt) -> proto::Prompt {
    let arguments = prompt.arguments().map(|argument| proto::PromptArgument {
        name: argument.name.into(),
        description: argument.description.into(),
        required: argument.required,
        choices: argument.choices.into(),
    });
    proto::Prompt {
        name: prompt.name.clone(),
        description: prompt.description.clone(),
        arguments: arguments.collect(),
    }
}

pub fn delivery(tool: &Tool) -> Delivery {
    Delivery { stream: tool.stream, ..delivery_as(&tool.result, &tool.limits) }
}

/// A resource without a MIME type is text.
pub fn resource_delivery(limits: &Limits, mime_type: Option<String>) -> Delivery {
    delivery_as(&mime_type.map_or(ResultForm::Text, ResultForm::Media), limits)
}

fn delivery_as(result: &ResultForm, limits: &Limits) -> Delivery {
    let (form, mime_type) = match result {
        ResultForm::Text => (Form::Text, ""),
        ResultForm::Json => (Form::Json, ""),
        ResultForm::Full => (Form::Full, ""),
        ResultForm::Media(mime_type) => (Form::Media, mime_type.as_str()),
    };
    let output_limit = limits.output.unwrap_or(u64::MAX);
    Delivery {
        form: form.into(),
        mime_type: mime_type.into(),
        stream: false,
        reply_limit: limits.reply,
        output_limit,
    }
}

pub fn status(daemon: &Daemon, policy: &Policy) -> DaemonStatus {
    let (running, waiting) = daemon.queue.load();
    DaemonStatus {
        version: env!("CARGO_PKG_VERSION").into(),
        policy_hash: policy.hash().into(),
        reload_error: lock(&daemon.reload_error)
            .as_deref()
            .map(without_excerpts)
            .unwrap_or_default(),
        landlock_abi: daemon.machine.landlock_abi,
        // A launcher that cannot load its filter stops the daemon from starting.
        seccomp: true,
        limits: if daemon.cells.has_cgroups() { "cgroup" } else { "rlimit" }.into(),
        jq_engine: policy
            .jq_program()
            .map_or("embedded".into(), |path| path.to_string_lossy().into()),
        uptime_seconds: daemon.started.elapsed().as_secs(),
        calls: Some(CallCounts {
            running: running as u64,
            waiting: waiting as u64,
            ..*lock(&daemon.counts)
        }),
        pid: std::process::id(),
    }
}

/// The lines of the policy that a report quotes may hold a secret. They are for the daemon's log.
fn without_excerpts(report: &str) -> String {
    let is_summary =
        |line: &&str| line.starts_with("error") || line.trim_start().starts_with("-->");
    let mut lines = report.lines();
    lines.next().into_iter().chain(lines.filter(is_summary)).collect::<Vec<_>>().join("\n")
}
