//! What is wrong with a policy, shown in the style of rustc.

use std::collections::HashSet;
use std::fmt;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

use super::Source;
use super::spanned::Span;

/// Past this many, more would help nobody.
const MOST_SHOWN: usize = 200;

/// Every mistake of a policy, each with its file, line, cause and fix.
#[derive(Clone)]
pub struct Mistakes(String);

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Place {
    /// A command-line flag, or the policy as a whole.
    Nowhere,
    /// A part of the file with this index.
    File(usize, Span),
}

#[derive(PartialEq, Eq, Hash)]
pub(super) struct Mistake {
    pub place: Place,
    pub cause: String,
    pub fix: String,
}

impl Mistakes {
    pub(super) fn new(mistakes: &[Mistake], files: &[Source]) -> Self {
        let mut seen = HashSet::new();
        let mut mistakes: Vec<_> = mistakes.iter().filter(|it| seen.insert(*it)).collect();
        mistakes.sort_by_key(|mistake| match &mistake.place {
            Place::Nowhere => None,
            Place::File(file, span) => Some((*file, span.start)),
        });
        let shown = mistakes.iter().take(MOST_SHOWN).map(|it| it.render(files) + "\n\n");
        let summary = match mistakes.len() {
            1 => "1 mistake".into(),
            count if count <= MOST_SHOWN => format!("{count} mistakes"),
            count => format!("{count} mistakes, of which these are the first {MOST_SHOWN}"),
        };
        Self(format!("{}the policy has {summary}", shown.collect::<String>()))
    }
}

impl Mistake {
    fn render(&self, files: &[Source]) -> String {
        let mut group = Group::with_title(Level::ERROR.primary_title(&self.cause));
        if let Place::File(file, span) = &self.place {
            // Only the one line, so that the work does not grow with the file.
            let text = &files[*file].text;
            let start = text.floor_char_boundary(span.start);
            let line_start = text[..start].rfind('\n').map_or(0, |newline| newline + 1);
            let line = text[line_start..].lines().next().unwrap_or_default();
            let column =
                |offset: usize| line.floor_char_boundary(offset.saturating_sub(line_start));
            let snippet = Snippet::source(line)
                .path(files[*file].path.to_string_lossy())
                .line_start(1 + text[..line_start].matches('\n').count())
                .annotation(AnnotationKind::Primary.span(column(start)..column(span.end)));
            group = group.element(snippet);
        }
        Renderer::plain().render(&[group.element(Level::HELP.message(&self.fix))])
    }
}

impl fmt::Display for Mistakes {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl fmt::Debug for Mistakes {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "\n{self}")
    }
}

impl std::error::Error for Mistakes {}
