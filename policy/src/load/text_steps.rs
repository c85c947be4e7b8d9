//! The steps that read text files: `grep`, `wc` and `head`.

use super::Loader;
use super::format::{Count, GrepText, StepText};
use super::params::Scope;
use super::spanned::At;
use crate::Grants;
use crate::param::Type;
use crate::step::{self, ActionRule, GrepRule, Setting, TextRule};

impl Loader<'_> {
    pub(super) fn text_step(
        &mut self,
        scope: &mut Scope,
        text: &StepText,
        grants: &mut Grants,
    ) -> Option<ActionRule> {
        let (span, files, rule) = match (&text.grep, &text.head, &text.wc) {
            (Some(grep), ..) => (grep.span(), &grep.files, self.grep(scope, grep)),
            (_, Some(head), _) => {
                (head.span(), &head.files, TextRule::Head { lines: self.count(scope, &head.lines) })
            }
            (.., wc) => wc.as_ref().map(|wc| (wc.span(), &wc.files, TextRule::Wc))?,
        };
        if files.is_none() {
            self.missing(span, "this step has no `files`", "add `files = \"{{files}}\"`");
        }
        Some(ActionRule::Text(self.input(scope, &None, files, false, grants), rule))
    }

    fn grep(&mut self, scope: &mut Scope, text: &At<GrepText>) -> TextRule {
        if text.pattern.is_none() {
            let fix = "add `pattern = \"{{pattern}}\"`";
            self.missing(text.span(), "this `grep` step has no `pattern`", fix);
        }
        let syntax = self.string(scope, &text.syntax);
        if let (Some(Setting::Fixed(name)), Some(key)) = (&syntax, &text.syntax)
            && let Err(fix) = step::syntax(name)
        {
            self.mistake(key.span(), "there is no such syntax", fix);
        }
        TextRule::Grep(Box::new(GrepRule {
            pattern: self.string(scope, &text.pattern),
            syntax,
            ignore_case: self.switch(scope, &text.ignore_case),
            invert: self.switch(scope, &text.invert),
            count: self.switch(scope, &text.count),
            names_only: self.switch(scope, &text.names_only),
            context: self.count(scope, &text.context),
            max_matches: self.count(scope, &text.max_matches),
        }))
    }

    fn string(&mut self, scope: &mut Scope, text: &Option<At<String>>) -> Option<Setting<String>> {
        let text = text.as_ref()?;
        let template = self.template(scope, text, text.span())?;
        self.check_no_secret(scope, &template, text.span());
        self.setting(scope, &template, text.span(), &[Type::String])
    }

    fn count(&mut self, scope: &mut Scope, text: &Option<At<Count>>) -> Option<Setting<u64>> {
        let text = text.as_ref()?;
        match &**text {
            Count::Fixed(count) => Some(Setting::Fixed(*count)),
            Count::Placeholder(name) => {
                self.placeholder(scope, name, text.span(), Type::Integer).map(Setting::Param)
            }
        }
    }
}
