use std::fs;
use std::process::Command;

use toolcell_harness::{Folder, Mcp, Ran, in_repository, outside};

/// Serves one tool, `t`, with the roots `data` and `out`.
pub fn serve_tool(folder: &Folder, keys: &str) -> Mcp {
    folder.mkdir("data");
    folder.mkdir("out");
    folder.serve_policy(&format!(
        "roots.data.path = 'data'\nroots.out = {{ path = 'out', writable = true }}\n\
         [tools.t]\ndescription = 'A tool.'\n{keys}"
    ))
}

/// Sorted.
pub fn names_in(folder: &Folder, name: &str) -> Vec<String> {
    let entries = fs::read_dir(folder.path(name)).unwrap();
    let mut names: Vec<_> =
        entries.map(|it| it.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

/// A fresh copy of an example.
pub fn example(name: &str) -> Folder {
    let folder = Folder::new();
    let source = in_repository(&format!("policy/examples/{name}/."));
    Ran::of(Command::new("cp").arg("-R").arg(source).arg(folder.root())).success();
    folder
}

pub fn serve_example(folder: &Folder, env: &[(&str, &str)]) -> Mcp {
    let mut command = folder.command("toolcell", &["serve", "--policy", "policy.toml"]);
    Mcp::connect(command.envs(env.iter().copied()))
}

pub fn node_prefix() -> String {
    outside("TOOLCELL_TEST_NODE").strip_suffix("/bin/node").unwrap().into()
}

/// A program outside any cell, free of this user's settings.
pub fn bare(program: &str, arguments: &[&str]) -> Command {
    let mut command = Command::new(program);
    command.args(arguments).env_clear().env("LANG", "C.UTF-8");
    command.env("PATH", std::env::var_os("PATH").unwrap());
    command
}

pub fn git(repository: &str, arguments: &[&str]) -> String {
    let identity = ["-c", "user.name=Tester", "-c", "user.email=tester@localhost"];
    let mut command = bare("git", &identity);
    command.args(arguments).current_dir(repository).env("GIT_CONFIG_NOSYSTEM", "1");
    Ran::of(&mut command).success()
}

/// Two commits of `notes.txt`, on `main`.
pub fn repository(folder: &Folder, name: &str) -> String {
    let path = folder.mkdir(name);
    git(&path, &["init", "--quiet", "--initial-branch=main"]);
    for (message, text) in [("Start the notes", "one\n"), ("Add a line", "one\ntwo\n")] {
        folder.write(&format!("{name}/notes.txt"), text);
        git(&path, &["add", "."]);
        git(&path, &["commit", "--quiet", "--message", message]);
    }
    path
}
