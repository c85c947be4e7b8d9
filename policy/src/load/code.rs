//! Finds the places in a command where a value would become code.
//!
//! This knows the common interpreters, to catch an operator's slip. What any program does with its
//! arguments is bounded by the cell, not by this.

use super::Loader;
use super::params::Scope;
use super::spanned::At;
use crate::template::Template;

pub(super) type Word<'a> = At<&'a Template>;

const SHELLS: [&str; 10] =
    ["sh", "ash", "bash", "csh", "dash", "fish", "ksh", "mksh", "tcsh", "zsh"];

/// Where an interpreter other than a shell takes its program.
enum Script {
    AfterOption(&'static [&'static str]),
    /// The first operand. These options take this many values, which are no operands.
    FirstOperand(&'static [(&'static str, usize)]),
}

fn interpreter(name: &str) -> Option<(Script, &'static str)> {
    let own_argument = "pass it as an argument of its own, after the script";
    Some(match name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.') {
        "python" => (Script::AfterOption(&["-c"]), own_argument),
        "node" | "nodejs" => {
            (Script::AfterOption(&["-e", "-p", "--eval", "--print"]), own_argument)
        }
        "perl" | "ruby" => (Script::AfterOption(&["-e", "-E", "-ne", "-pe"]), own_argument),
        "php" => (Script::AfterOption(&["-r"]), own_argument),
        "awk" | "gawk" | "mawk" => (
            Script::FirstOperand(&[("-v", 1), ("-F", 1)]),
            "pass it with `\"-v\", \"name={{name}}\"`",
        ),
        "jq" | "gojq" => {
            let options = &[
                ("--arg", 2),
                ("--argjson", 2),
                ("--slurpfile", 2),
                ("--rawfile", 2),
                ("--indent", 1),
                ("-L", 1),
            ];
            (
                Script::FirstOperand(options),
                "pass it with `--arg`, or use a `jq` step and its `vars`",
            )
        }
        _ => return None,
    })
}

pub(super) fn variable_selects_code(name: &str) -> bool {
    let names = [
        "PATH",
        "BASH_ENV",
        "GCONV_PATH",
        "NODE_OPTIONS",
        "NODE_PATH",
        "PERL5LIB",
        "PERL5OPT",
        "PYTHONHOME",
        "PYTHONPATH",
        "RUBYLIB",
        "RUBYOPT",
    ];
    name.starts_with("LD_") || names.contains(&name)
}

impl Loader<'_> {
    /// Every word is tried as a program, since `env`, `xargs` and the like start another.
    pub(super) fn check_code(&mut self, scope: &Scope, words: &[Word], stdin: Option<Word>) {
        let programs = words.iter().enumerate().filter_map(|(position, word)| {
            let name = word.constant()?.rsplit('/').next()?;
            (SHELLS.contains(&name) || interpreter(name).is_some()).then_some((position, name))
        });
        let programs: Vec<_> = programs.collect();
        let ends = programs.iter().skip(1).map(|(position, _)| *position).chain([words.len()]);
        for (&(position, name), end) in programs.iter().zip(ends) {
            let arguments = &words[position + 1..end];
            let (script, fix) = match interpreter(name) {
                // A lone placeholder there is no accident: the tool is meant to run the caller's code.
                Some((script, fix)) => {
                    (script.find(arguments).filter(|it| it.sole_param().is_none()), fix)
                }
                None => (
                    shell_script(arguments).or(stdin
                        .as_ref()
                        .filter(|_| position == 0 && shell_reads_stdin(arguments))),
                    "write `\"$1\"` in the script, and pass the value after it: \
                     `[\"sh\", \"-c\", '... \"$1\"', \"sh\", \"{{name}}\"]`",
                ),
            };
            if let Some(script) = script
                && let Some(index) = script.params().next()
            {
                let parameter = &scope.params[index].name;
                let cause =
                    format!("inside this script, `{parameter}` would become code for {name}");
                self.mistake(script.span(), cause, fix);
            }
        }
    }
}

impl Script {
    fn find<'a, 't>(&self, arguments: &'a [Word<'t>]) -> Option<&'a Word<'t>> {
        match self {
            Self::AfterOption(options) => {
                let is_option =
                    |word: &Word| word.constant().is_some_and(|it| options.contains(&it));
                arguments.get(arguments.iter().position(is_option)? + 1)
            }
            Self::FirstOperand(options) => {
                let values_of = |option: &str| {
                    options
                        .iter()
                        .find(|(known, _)| *known == option)
                        .map_or(0, |(_, count)| *count)
                };
                first_operand(arguments, values_of).map(|it| &arguments[it])
            }
        }
    }
}

/// With `-c` among its options, a shell's first operand is its script.
fn shell_script<'a, 't>(arguments: &'a [Word<'t>]) -> Option<&'a Word<'t>> {
    let operand = first_operand(arguments, shell_option_values)?;
    let options = &arguments[..operand];
    let has_script =
        has_option(options, 'c') || options.iter().any(|word| word.prefix() == "--command");
    has_script.then(|| &arguments[operand])
}

/// With `-s`, or with no operand, a shell's input is its script.
fn shell_reads_stdin(arguments: &[Word]) -> bool {
    first_operand(arguments, shell_option_values)
        .is_none_or(|operand| has_option(&arguments[..operand], 's'))
}

fn has_option(options: &[Word], letter: char) -> bool {
    let clusters = options.iter().filter_map(|word| word.prefix().strip_prefix('-'));
    clusters.filter(|cluster| !cluster.starts_with('-')).any(|cluster| cluster.contains(letter))
}

/// Each `o` or `O` in a cluster such as `-Eeuo` takes a value.
fn shell_option_values(option: &str) -> usize {
    match option.starts_with("--") {
        true => usize::from(["--rcfile", "--init-file"].contains(&option)),
        false => option.matches(['o', 'O']).count(),
    }
}

fn first_operand(arguments: &[Word], values_of: impl Fn(&str) -> usize) -> Option<usize> {
    let mut position = 0;
    while arguments.get(position)?.prefix().starts_with(['-', '+']) {
        position += 1 + arguments[position].constant().map_or(0, &values_of);
    }
    Some(position)
}
