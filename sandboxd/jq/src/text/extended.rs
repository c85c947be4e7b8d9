//! POSIX extended regular expressions, with GNU's additions, in the syntax of our two engines.
//!
//! Passed on as they are, some would silently mean another thing: `[\]`, `a{`, `[[:alpha:]]`, `\<`.

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    Linear,
    Perl,
    /// For the linear engine, widened to match whatever characters a line's bytes outside ASCII stand for.
    Loose,
}

const CLASSES: &[(&str, &str)] = &[
    ("alnum", r"\p{L}\p{M}\p{Nd}"),
    ("alpha", r"\p{L}\p{M}"),
    ("blank", r"\t\p{Zs}"),
    ("cntrl", r"\p{Cc}"),
    ("digit", "0-9"),
    ("graph", r"\p{L}\p{M}\p{N}\p{P}\p{S}"),
    ("lower", r"\p{Ll}"),
    ("print", r"\P{Cc}"),
    ("punct", r"\p{P}\p{S}"),
    ("space", r"\s"),
    ("upper", r"\p{Lu}"),
    ("xdigit", "0-9A-Fa-f"),
];

/// Whether an expression, in any of our syntaxes, may match, count or name a character outside ASCII,
/// other than by `.*`.
pub fn has_wide_class(expression: &str) -> bool {
    let mut rest = expression.as_bytes();
    loop {
        rest = match rest {
            [] => return false,
            [b'\\', b'<' | b'>' | 0x80.., ..] => return true,
            [b'\\', next, rest @ ..] if !next.is_ascii_alphanumeric() || b"drt".contains(next) => {
                rest
            }
            [b'.', b'*', rest @ ..] => rest,
            [b'\\' | b'.' | 0x80.., ..] | [b'[', b'^' | b':', ..] => return true,
            [_, rest @ ..] => rest,
        }
    }
}

pub fn translate(expression: &str, dialect: Dialect) -> Result<String, String> {
    let (mut rest, mut out) = (expression, String::new());
    let (mut depth, mut starts_branch) = (0usize, true);
    while let Some(character) = take(&mut rest) {
        let start = out.len();
        match character {
            '\\' => escape(take(&mut rest).ok_or("it ends in a backslash")?, dialect, &mut out)?,
            '[' => bracket(&mut rest, &mut out)?,
            '{' => match interval(&mut rest) {
                Some(interval) => out += &interval,
                None => literal('{', &mut out),
            },
            '*' if starts_branch => continue,
            '(' => {
                depth += 1;
                out.push('(');
            }
            ')' if depth > 0 => {
                depth -= 1;
                out.push(')');
            }
            ')' | ']' | '}' => literal(character, &mut out),
            _ => out.push(character),
        }
        if dialect == Dialect::Loose && has_wide_class(&out[start..]) {
            let exact = out.split_off(start);
            out += &match exact.is_ascii() && !exact.starts_with(r"\g") {
                true => format!(r"(?:{exact}|[^\x00-\x7F]*)"),
                false => "(?:.*)".into(),
            };
        }
        starts_branch = matches!(character, '(' | '|');
    }
    Ok(out)
}

fn take(rest: &mut &str) -> Option<char> {
    let mut characters = rest.chars();
    characters.next().inspect(|_| *rest = characters.as_str())
}

pub fn literal(character: char, out: &mut String) {
    out.extend(r"\.+*?()|[]{}^$&~-:".contains(character).then_some('\\'));
    out.push(character);
}

fn escape(character: char, dialect: Dialect, out: &mut String) -> Result<(), String> {
    match (character, dialect) {
        ('<', Dialect::Perl) => *out += r"\b(?=\w)",
        ('>', Dialect::Perl) => *out += r"\b(?<=\w)",
        ('1'..='9', _) => *out += &format!(r"\g{{{character}}}"),
        ('<' | '>' | 'b' | 'B' | 'r' | 's' | 'S' | 't' | 'w' | 'W', _) => {
            out.extend(['\\', character])
        }
        ('d', _) => *out += "[0-9]",
        ('D', _) => *out += "[^0-9]",
        ('`', _) => out.push('^'),
        ('\'', _) => out.push('$'),
        ('n', _) => return Err(r"`\n` never matches, since each line is searched by itself".into()),
        _ if character.is_ascii_alphanumeric() => {
            return Err(format!(r"`\{character}` needs the syntax `perl-regexp`"));
        }
        _ => literal(character, out),
    }
    Ok(())
}

/// Takes `2,5}` or the like. After anything else, a brace is plain text.
fn interval(rest: &mut &str) -> Option<String> {
    let (inside, after) = rest.split_once('}')?;
    let (least, most) = inside.split_once(',').unwrap_or((inside, ""));
    let is_valid =
        !inside.is_empty() && least.chars().chain(most.chars()).all(|it| it.is_ascii_digit());
    *rest = is_valid.then_some(after)?;
    Some(format!("{{{}{inside}}}", if least.is_empty() { "0" } else { "" }))
}

/// Takes all up to the closing bracket. A backslash is plain text there, but for `\w`, `\t` and the
/// like, which nobody means as two characters.
fn bracket(rest: &mut &str, out: &mut String) -> Result<(), String> {
    if rest
        .strip_prefix(':')
        .and_then(|it| it.split_once(":]"))
        .is_some_and(|(name, _)| class(name).is_ok())
    {
        return Err("write a class as `[[:space:]]`, not `[:space:]`".into());
    }
    out.push('[');
    if let Some(after) = rest.strip_prefix('^') {
        *rest = after;
        out.push('^');
    }
    let start = out.len();
    loop {
        let character = take(rest).ok_or("a `[` is not closed")?;
        match (character, rest.as_bytes()) {
            (']', _) if out.len() > start => break,
            ('[', [b':', ..]) => {
                let (name, after) = rest[1..].split_once(":]").ok_or("a `[:` is not closed")?;
                *out += class(name)?;
                *rest = after;
            }
            ('[', [b'.' | b'=', ..]) => return Err("`[.` and `[=` are not supported".into()),
            ('\\', [b'\\', next, ..]) if *next != b'-' => {
                literal(take(rest).unwrap_or_default(), out)
            }
            (
                '\\',
                [letter @ (b'd' | b'D' | b'n' | b'r' | b's' | b'S' | b't' | b'w' | b'W'), ..],
            ) => {
                *out +=
                    &if *letter == b'd' { "0-9".into() } else { format!(r"\{}", *letter as char) };
                take(rest);
            }
            (_, [b'-', end, ..]) if *end != b']' => {
                literal(character, out);
                out.extend(take(rest));
                literal(take(rest).unwrap_or_default(), out);
            }
            _ => literal(character, out),
        }
    }
    out.push(']');
    Ok(())
}

fn class(name: &str) -> Result<&'static str, String> {
    let found = CLASSES.iter().find(|(known, _)| *known == name);
    found.map(|(_, class)| *class).ok_or_else(|| format!("there is no class `[:{name}:]`"))
}

#[cfg(test)]
mod tests {
    use grep_regex::RegexMatcher;
    use grep_searcher::{Searcher, sinks};
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn matches(expression: &str, line: &str) -> bool {
        let regex = RegexMatcher::new(&translate(expression, Dialect::Linear).unwrap()).unwrap();
        let mut found = false;
        let sink = sinks::Bytes(|_, _| Ok(std::mem::replace(&mut found, true)));
        Searcher::new().search_slice(regex, line.as_bytes(), sink).unwrap();
        found
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

        #[test]
        fn what_is_escaped_or_in_brackets_means_itself(text in r"[!#-&(-/:;=?@\[\\{-~é]{1,6}") {
            let escaped: String = text.chars().flat_map(|it| ['\\', it]).collect();
            let bracketed: String = text.chars().flat_map(|it| ['[', it, ']']).collect();
            for expression in [escaped, bracketed] {
                prop_assert!(matches(&expression, &text), "{expression}");
                prop_assert!(!matches(&expression, "abcdef"), "{expression}");
            }
        }
    }
}
