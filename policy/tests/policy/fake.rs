//! A host on which every path exists and every program is installed, unless its name says otherwise.

use std::path::{Path, PathBuf};

use toolcell_policy::*;

pub const HASH: &str = "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef";
pub const OWN_UID: u32 = 1000;

pub struct FakeHost {
    pub abi: u32,
    /// As under a strict systemd unit.
    pub blocks_grants: bool,
}

pub const HOST: FakeHost = FakeHost { abi: 10, blocks_grants: false };

impl Host for FakeHost {
    fn env(&self, name: &str) -> Option<String> {
        [("CONFIG", "/etc/app.conf"), ("TRICKY", "{{x}}")]
            .into_iter()
            .find_map(|(known, value)| (known == name).then(|| value.into()))
    }

    /// `/link` leads to `/real`. A name with an extension, other than `.d`, is a file.
    fn real_path(&self, path: &Path) -> Result<RealPath, String> {
        if path.to_string_lossy().contains("missing") {
            return Err("No such file or directory".into());
        }
        let path = path.strip_prefix("/link").map_or(path.into(), |it| Path::new("/real").join(it));
        Ok(RealPath { is_dir: path.extension().is_none_or(|it| it == "d"), path })
    }

    fn find_program(&self, name: &str, step_path: Option<&str>) -> Result<Program, String> {
        if name.contains("missing") || name.contains(' ') {
            return Err("not found".into());
        }
        let path = Path::new(step_path.unwrap_or("/usr/bin")).join(name);
        Ok(Program { files: vec![path.clone(), PathBuf::from("/lib/libc.so")], path })
    }

    fn own_paths(&self) -> Vec<PathBuf> {
        vec!["/opt/toolcell/sandboxd-launcher".into()]
    }

    fn sha256(&self, _: &Path) -> Result<String, String> {
        Ok(HASH.into())
    }

    fn user_id(&self, name: &str) -> Option<u32> {
        (name == "guest").then_some(2000)
    }

    fn group_id(&self, name: &str) -> Option<u32> {
        (name == "dev").then_some(50)
    }

    fn own_uid(&self) -> u32 {
        OWN_UID
    }

    fn cores(&self) -> u32 {
        4
    }

    fn landlock_abi(&self) -> u32 {
        self.abi
    }

    fn obstacle(&self, need: Need) -> Option<String> {
        self.blocks_grants.then(|| format!("the unit forbids {need:?}"))
    }
}

/// Puts every value beneath the first root.
pub struct FirstRoot;

impl Paths for FirstRoot {
    fn resolve(&mut self, request: PathRequest) -> Result<Vec<Resolved>, Refusal> {
        let root = request.roots[0].path.display();
        let resolve =
            |name: &String| Resolved { name: name.clone(), path: format!("{root}/{name}") };
        Ok(request.values.iter().map(resolve).collect())
    }
}

pub fn owner() -> Caller {
    Caller { uid: OWN_UID, groups: vec![OWN_UID] }
}

pub fn sources(body: &str) -> Sources {
    let main = Source { path: "policy.toml".into(), text: format!("version = 1\n{body}") };
    Sources { main: Some(main), folder: "/etc/toolcell".into(), ..Sources::default() }
}

#[track_caller]
pub fn load(body: &str) -> Policy {
    Policy::load(&sources(body), &HOST).unwrap()
}

#[track_caller]
pub fn mistakes(body: &str) -> String {
    Policy::load(&sources(body), &HOST).map(|_| body).unwrap_err().to_string()
}

/// A policy body with the roots `data` and `out`, and one tool, `t`, which starts on line 5.
pub fn one_tool(keys: &str) -> String {
    format!(
        "roots.data.path = '/data'\nroots.out = {{ path = '/out', writable = true }}\n\n\
         [tools.t]\ndescription = 'A tool.'\n{keys}"
    )
}

pub fn plan(policy: &Policy, tool: &str, arguments: impl ToString) -> Result<Plan, String> {
    let tool = policy.tool(&owner(), tool).expect("a served tool");
    let plan = tool
        .check(arguments.to_string().as_bytes())
        .and_then(|arguments| policy.plan(&owner(), tool, arguments, &mut FirstRoot));
    plan.map_err(|refusal| refusal.to_string())
}

/// The arguments of the first step of `t`, without the program.
pub fn argv(policy: &Policy, arguments: impl ToString) -> Result<Vec<String>, String> {
    Ok(command(&plan(policy, "t", arguments)?.steps()[0]).argv[1..].to_vec())
}

pub fn command(step: &Step) -> &Command {
    let Action::Command(command) = &step.action else { panic!("not a command: {step:?}") };
    command
}

pub fn jq(step: &Step) -> &Jq {
    let Action::Jq(jq) = &step.action else { panic!("not jq: {step:?}") };
    jq
}

#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "expected {part:?} in:\n{text}");
}
