//! Reads a policy from disk, as `serve`, a reload and `check` all do.

use std::fs::{self, File};
use std::io::{ErrorKind, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf, absolute};

use nix::libc::{S_ISVTX, S_IWGRP, S_IWOTH};
use nix::unistd::geteuid;
use toolcell_policy::{MAX_POLICY_BYTES, Policy, Source, Sources};

use crate::host::Machine;
use crate::{During, Fault};

/// Where a policy comes from.
#[derive(Clone, Default, clap::Args)]
pub struct Origin {
    #[arg(long = "policy")]
    pub file: Option<PathBuf>,
    #[arg(long = "root")]
    pub roots: Vec<PathBuf>,
    #[arg(long = "use")]
    pub bundles: Vec<String>,
    #[arg(long)]
    pub jq: Option<PathBuf>,
    /// The policy behind `toolcell jq`.
    #[arg(long, conflicts_with_all = ["file", "roots", "bundles"])]
    pub shell: bool,
}

impl Origin {
    pub fn file(path: PathBuf) -> Self {
        Self { file: Some(path), ..Self::default() }
    }

    pub fn load(&self, machine: &Machine) -> Result<Policy, Fault> {
        let anchored =
            |path: &PathBuf| absolute(path).during(format_args!("find {}", path.display()));
        let is_bare = |path: &PathBuf| path.components().count() == 1;
        let jq_program = self
            .jq
            .as_ref()
            .map(|jq| if is_bare(jq) { Ok(jq.clone()) } else { anchored(jq) })
            .transpose()?;
        if self.shell {
            return Policy::shell(jq_program, machine).map_err(|mistakes| mistakes.to_string());
        }
        let extra_roots = self.roots.iter().map(anchored).collect::<Result<_, _>>()?;
        let extra_bundles = self.bundles.clone();
        let mut sources = Sources {
            folder: "/".into(),
            extra_roots,
            extra_bundles,
            jq_program,
            ..Sources::default()
        };
        if let Some(file) = &self.file {
            sources.folder = anchored(file)?.parent().unwrap_or(&sources.folder).into();
            let mut room = MAX_POLICY_BYTES;
            sources.main = Some(read(file, &mut room)?);
            let tools = tool_files(&file.with_file_name("tools.d"))?;
            sources.tools =
                tools.iter().map(|file| read(file, &mut room)).collect::<Result<_, _>>()?;
        }
        let policy = Policy::load(&sources, machine).map_err(|mistakes| mistakes.to_string())?;
        if policy.serves_other_users() {
            let files = sources.main.iter().chain(&sources.tools).map(|source| source.path.clone());
            let folders = [sources.folder.clone(), sources.folder.join("tools.d")];
            files
                .chain(folders)
                .filter(|path| path.exists())
                .try_for_each(|path| require_guarded(&path))?;
        }
        Ok(policy)
    }
}

fn read(path: &Path, room: &mut usize) -> Result<Source, Fault> {
    let reading = format_args!("read the policy file {}", path.display());
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(*room as u64 + 1).read_to_end(&mut bytes))
        .during(reading)?;
    let too_large = "a policy, with its tools.d, may take at most 4 MiB";
    *room = room.checked_sub(bytes.len()).ok_or(too_large).during(reading)?;
    let text = String::from_utf8(bytes)
        .map_err(|error| format!("save it as UTF-8 ({error})"))
        .during(reading)?;
    Ok(Source { path: path.into(), text })
}

fn tool_files(folder: &Path) -> Result<Vec<PathBuf>, Fault> {
    let mut files = match fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries
            .and_then(|entries| {
                entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>, _>>()
            })
            .during(format_args!("read {}", folder.display()))?,
    };
    // Editors leave lock files that start with a dot.
    let is_hidden = |file: &Path| {
        file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
    };
    files
        .retain(|file| file.extension().is_some_and(|ending| ending == "toml") && !is_hidden(file));
    files.sort();
    Ok(files)
}

/// Whoever can change the policy, or swap a folder above it, can run anything as the daemon.
fn require_guarded(path: &Path) -> Result<(), Fault> {
    let inspecting = format_args!("inspect {}", path.display());
    let spellings = [absolute(path).during(inspecting)?, path.canonicalize().during(inspecting)?];
    for (depth, path) in spellings.iter().flat_map(|path| path.ancestors().enumerate()) {
        let found = fs::metadata(path).during(inspecting)?;
        // In a sticky folder such as /tmp, others can add entries but cannot replace ours.
        let sticky_above = depth > 0 && found.mode() & S_ISVTX != 0;
        let (problem, cure) = if found.uid() != 0 && found.uid() != geteuid().as_raw() {
            (format!("belongs to uid {}", found.uid()), "chown root")
        } else if found.mode() & (S_IWGRP | S_IWOTH) != 0 && !sticky_above {
            ("can be written by other users".into(), "chmod go-w")
        } else {
            continue;
        };
        let path = path.display();
        return Err(format!(
            "this policy serves other users, but {path} {problem}. Run `{cure} {path}`, or move the policy"
        ));
    }
    Ok(())
}
