//! A text that a client can ask for, with its arguments filled in.

use std::sync::Arc;

use crate::param::Param;
use crate::template::Template;
use crate::{Arguments, Refusal};

#[derive(Debug)]
pub struct Prompt {
    pub name: String,
    pub description: String,
    pub(crate) params: Arc<[Param]>,
    pub(crate) template: Template,
}

#[derive(Debug, PartialEq)]
pub struct PromptArgument<'a> {
    pub name: &'a str,
    pub description: &'a str,
    pub required: bool,
    /// The parameter's `enum`, or empty.
    pub choices: &'a [String],
}

impl Prompt {
    pub fn arguments(&self) -> impl Iterator<Item = PromptArgument<'_>> {
        self.params.iter().map(|param| PromptArgument {
            name: &param.name,
            description: &param.description,
            required: param.required,
            choices: &param.choices,
        })
    }

    /// An absent argument leaves no text.
    pub(crate) fn render(&self, arguments_json: &[u8]) -> Result<String, Refusal> {
        let arguments = Arguments::read(&self.params, arguments_json)?;
        let text = self.template.fill(|index| Some(arguments.text(index).unwrap_or_default()));
        Ok(text.unwrap_or_default())
    }
}
