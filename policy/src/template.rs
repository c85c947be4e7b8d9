//! Text with `{{placeholders}}`. It is split once, at loading, so a value is never expanded again.

use std::borrow::Cow;

#[derive(Clone, Debug, Default)]
pub(crate) struct Template {
    /// No text is empty, and no two texts are adjacent.
    parts: Vec<Part>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Part {
    Text(String),
    /// An index into the tool's parameters.
    Param(usize),
}

#[derive(Debug, PartialEq)]
pub(crate) enum Token<'a> {
    Text(&'a str),
    /// `{{name}}`
    Placeholder(&'a str),
    /// `${NAME}`
    Variable(&'a str),
}

pub(crate) fn is_identifier(name: &str) -> bool {
    !name.is_empty() && leading_identifier(name) == name
}

fn leading_identifier(text: &str) -> &str {
    let end = text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(text.len());
    if text.starts_with(|c: char| c.is_ascii_digit()) { "" } else { &text[..end] }
}

pub(crate) fn tokens(mut text: &str) -> impl Iterator<Item = Token<'_>> {
    std::iter::from_fn(move || {
        let (token, rest) = first_token(text)?;
        text = rest;
        Some(token)
    })
}

fn first_token(text: &str) -> Option<(Token<'_>, &str)> {
    let enclosed = |open: &str, close: &str| {
        let inside = text.strip_prefix(open)?;
        let name = Some(leading_identifier(inside)).filter(|name| !name.is_empty())?;
        Some((name, inside[name.len()..].strip_prefix(close)?))
    };
    if text.starts_with(r"\{{") || text.starts_with(r"\${") {
        Some((Token::Text(&text[1..3]), &text[3..]))
    } else if let Some((name, rest)) = enclosed("{{", "}}") {
        Some((Token::Placeholder(name), rest))
    } else if let Some((name, rest)) = enclosed("${", "}") {
        Some((Token::Variable(name), rest))
    } else {
        let first = text.chars().next()?.len_utf8();
        let end = text[first..].find(['\\', '{', '$']).map_or(text.len(), |next| first + next);
        Some((Token::Text(&text[..end]), &text[end..]))
    }
}

impl Template {
    pub fn push_text(&mut self, text: &str) {
        match self.parts.last_mut() {
            Some(Part::Text(last)) => last.push_str(text),
            _ if text.is_empty() => {}
            _ => self.parts.push(Part::Text(text.into())),
        }
    }

    pub fn push_param(&mut self, index: usize) {
        self.parts.push(Part::Param(index));
    }

    pub fn parts(&self) -> &[Part] {
        &self.parts
    }

    pub fn params(&self) -> impl Iterator<Item = usize> {
        self.parts.iter().filter_map(|part| match part {
            Part::Param(index) => Some(*index),
            Part::Text(_) => None,
        })
    }

    /// The text, if there is no placeholder.
    pub fn constant(&self) -> Option<&str> {
        self.params().next().is_none().then(|| self.prefix())
    }

    /// The text before the first placeholder.
    pub fn prefix(&self) -> &str {
        match self.parts.first() {
            Some(Part::Text(text)) => text,
            _ => "",
        }
    }

    /// The parameter, if the template is one placeholder and nothing else.
    pub fn sole_param(&self) -> Option<usize> {
        match self.parts[..] {
            [Part::Param(index)] => Some(index),
            _ => None,
        }
    }

    /// The text, or `None` if one of its parameters has no value.
    pub fn fill<'a>(&'a self, value: impl Fn(usize) -> Option<Cow<'a, str>>) -> Option<String> {
        let texts = self.parts.iter().map(|part| match part {
            Part::Text(text) => Some(Cow::from(text)),
            Part::Param(index) => value(*index),
        });
        texts.collect()
    }
}
