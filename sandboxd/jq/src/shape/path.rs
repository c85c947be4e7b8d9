//! The paths that a shape prints, and that `at` takes.

use qj::jq::lang::ast::{Literal, Node, NodeKind};

use crate::failure::Failure;
use crate::filter::{constant_key, plain_tree};

const MOST_STEPS: usize = 200;

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Key(String),
    Index(u64),
    Each,
}

/// Only a path, never a filter: it is followed while the input streams by, and it cannot turn
/// values into keys.
pub fn parse(at: &str) -> Result<Vec<Step>, Failure> {
    let mut steps = Vec::new();
    let is_path = at.trim().is_empty()
        || plain_tree(at).and_then(|tree| add_steps(&tree, &mut steps, 0)).is_some();
    if is_path {
        return Ok(steps);
    }
    Err(Failure::in_filter(format_args!("at is not a path: {at}"))
        .hint(r#"a path has keys, [] and indexes from 0, such as .items[].owner or ."a b"[0]"#))
}

fn add_steps(node: &Node, steps: &mut Vec<Step>, depth: usize) -> Option<()> {
    let mut add = |node| if depth < MOST_STEPS { add_steps(node, steps, depth + 1) } else { None };
    let step = match &node.kind {
        NodeKind::Identity => return Some(()),
        NodeKind::Optional(inner) => return add(inner),
        NodeKind::Pipe(first, second) => return add(first).and_then(|()| add(second)),
        NodeKind::Each { target, .. } => add(target).map(|()| Step::Each)?,
        NodeKind::Index { target, key, .. } => {
            target.as_deref().map_or(Some(()), add)?;
            match &key.kind {
                NodeKind::Literal(Literal::Number(index)) => Step::Index(index.parse().ok()?),
                _ => Step::Key(constant_key(key)?),
            }
        }
        _ => return None,
    };
    steps.push(step);
    Some(())
}

impl Step {
    /// `key` is that of a member of an object; without one, `index` is that of an element.
    pub fn matches(&self, key: Option<&str>, index: u64) -> bool {
        match self {
            Self::Key(wanted) => key == Some(wanted),
            Self::Index(wanted) => key.is_none() && index == *wanted,
            Self::Each => true,
        }
    }

    /// The path, which starts as `.`, with this step added.
    pub fn after(&self, path: &str) -> String {
        match self {
            Self::Key(key) => format!("{}.{}", path.strip_suffix('.').unwrap_or(path), spell(key)),
            Self::Index(index) => format!("{path}[{index}]"),
            Self::Each => format!("{path}[]"),
        }
    }
}

/// A key as jq wants it after a dot.
pub fn spell(key: &str) -> String {
    let is_word = key.starts_with(|first: char| !first.is_ascii_digit())
        && key.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    if is_word { key.into() } else { quote(key) }
}

pub fn quote(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
