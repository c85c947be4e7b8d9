//! The manual is true: its commands run, its policies load, and what it points to exists.
//!
//! A `console` block holds `$ command` lines, each followed by its output, in which a line of `...`
//! matches any lines. A block after `<!-- file: NAME -->` is written to that file first.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use toolcell_harness::{Folder, Ran, in_repository, program};

struct Block {
    language: String,
    file: Option<String>,
    text: String,
}

fn pages() -> Vec<PathBuf> {
    let docs = fs::read_dir(in_repository("docs")).unwrap().map(|entry| entry.unwrap().path());
    docs.filter(|path| path.extension().is_some_and(|ending| ending == "md"))
        .chain([in_repository("README.md")])
        .collect()
}

fn blocks(page: &Path) -> Vec<Block> {
    let text = fs::read_to_string(page).unwrap();
    let (mut lines, mut blocks, mut before) = (text.lines(), Vec::new(), "");
    while let Some(line) = lines.next() {
        if let Some(language) = line.strip_prefix("```") {
            let file =
                before.strip_prefix("<!-- file: ").and_then(|rest| rest.strip_suffix(" -->"));
            let text = lines
                .by_ref()
                .take_while(|line| *line != "```")
                .map(|line| format!("{line}\n"))
                .collect();
            blocks.push(Block { language: language.into(), file: file.map(String::from), text });
        }
        before = line;
    }
    blocks
}

fn matches(expected: &[&str], found: &[&str]) -> bool {
    match expected {
        [] => found.is_empty(),
        ["...", rest @ ..] => (0..=found.len()).any(|skipped| matches(rest, &found[skipped..])),
        [line, rest @ ..] => found.first() == Some(line) && matches(rest, &found[1..]),
    }
}

/// Runs a shell command in the folder, with our programs on `PATH`.
fn shell(folder: &Folder, command: &str) -> Ran {
    let path = format!("{}:{}", program("").display(), std::env::var("PATH").unwrap());
    Ran::of(
        Command::new("sh")
            .args(["-c", &format!("exec 2>&1; {command}")])
            .env("PATH", path)
            .current_dir(folder.root()),
    )
}

fn with_examples() -> Folder {
    let folder = Folder::new();
    Ran::of(
        Command::new("cp")
            .arg("-r")
            .arg(in_repository("policy/examples"))
            .arg(folder.mkdir("policy")),
    )
    .success();
    folder
}

#[test]
fn commands_print_what_is_shown_and_policies_load() {
    let (mut commands, mut policies) = (0, 0);
    for page in pages() {
        let folder = with_examples();
        for block in blocks(&page) {
            if let Some(file) = &block.file {
                folder.write(file, &block.text);
            }
            if block.language == "toml" && block.text.starts_with("version = 1") {
                let ran =
                    folder.run("sandboxd", &["check", &folder.write("shown.toml", &block.text)]);
                assert_eq!(ran.code, Some(0), "{}: {}", page.display(), ran.stderr);
                policies += 1;
            }
            if block.language == "console" {
                for session in format!("\n{}", block.text).split("\n$ ").skip(1) {
                    let lines: Vec<_> = session.lines().collect();
                    let printed = shell(&folder, lines[0]).stdout;
                    let is_as_shown = matches(&lines[1..], &printed.lines().collect::<Vec<_>>());
                    assert!(is_as_shown, "{}: $ {session}\nprinted:\n{printed}", page.display());
                    commands += 1;
                }
            }
        }
    }
    assert!(
        commands > 10 && policies > 3,
        "only {commands} commands and {policies} policies were found"
    );
}

/// `.ci/run` runs the install itself.
#[test]
fn the_readmes_first_query_gives_the_result_shown() {
    let blocks = blocks(&in_repository("README.md"));
    let (_install, query) = blocks[0].text.split_once("&&").expect("an install, then a query");
    assert_eq!(shell(&with_examples(), query).success(), blocks[1].text);
}

#[test]
fn links_lead_somewhere() {
    let anchor = |heading: &str| {
        let kept = heading
            .trim_start_matches('#')
            .trim()
            .chars()
            .filter(|letter| letter.is_alphanumeric() || " -_".contains(*letter));
        kept.collect::<String>().to_lowercase().replace(' ', "-")
    };
    for page in pages() {
        let text = fs::read_to_string(&page).unwrap();
        // Code sits between backticks, and `.a[](...)` there is no link.
        let prose: String = text.split('`').step_by(2).collect();
        for link in prose.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0)) {
            let (file, section) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_section = || {
                fs::read_to_string(&target)
                    .unwrap()
                    .lines()
                    .any(|line| line.starts_with('#') && anchor(line) == section)
            };
            let is_good = link.starts_with("https://")
                || target.exists() && (section.is_empty() || has_section());
            assert!(is_good, "{}: {link}", page.display());
        }
    }
}

#[test]
fn the_threat_model_names_real_tests() {
    let text = fs::read_to_string(in_repository("docs/threat-model.md")).unwrap();
    let cells = text
        .lines()
        .filter_map(|row| row.rsplit_once(" | "))
        .map(|(_, last)| last)
        .filter(|cell| cell.contains(".rs`:"));
    let mut named = 0;
    for cell in cells {
        let mut source = String::new();
        for name in cell.split('`').skip(1).step_by(2) {
            if name.ends_with(".rs") {
                source = fs::read_to_string(in_repository(&format!("tests/{name}"))).expect(name);
            } else {
                assert!(source.contains(&format!("fn {name}(")), "there is no test {name}");
                named += 1;
            }
        }
    }
    assert!(named > 20, "only {named} tests were found");
}
