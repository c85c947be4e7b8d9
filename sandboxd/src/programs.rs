//! Finds a program, and the files without which it cannot start.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use lddtree::DependencyAnalyzer;
use nix::unistd::{AccessFlags, access};

use crate::host::cause;
use crate::ruleset::recent::Identity;
use crate::{Fault, lock};

/// A cell's `PATH`, unless its step sets one.
pub const PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// The kernel follows no more `#!` lines than this.
const MAX_INTERPRETERS: usize = 5;

/// The standard libraries of interpreters, from the folder above their `bin`. `NAME` stands for the
/// program's file name and `ARCH` for Debian's folder of this architecture.
const RUNTIMES: &[(&str, &[&str])] = &[
    ("python", &["lib/NAME", "lib64/NAME", "pyvenv.cfg", "/etc/NAME", "/usr/local/lib/NAME"]),
    (
        "perl",
        &[
            "lib/perl5",
            "lib64/perl5",
            "share/perl",
            "share/perl5",
            "lib/ARCH/perl",
            "lib/ARCH/perl5",
            "lib/ARCH/perl-base",
        ],
    ),
    ("ruby", &["lib/ruby", "lib64/ruby", "share/ruby", "share/rubygems", "lib/ARCH/ruby"]),
    (
        "node",
        &["share/nodejs", "ssl/openssl.cnf", "/etc/ssl/openssl.cnf", "/etc/pki/tls/openssl.cnf"],
    ),
];

/// Symlinks are left as they are, so that each call grants what the loader will then find.
#[derive(Default)]
pub struct Needs {
    /// The program, its interpreters and their loaders.
    pub execute: BTreeSet<PathBuf>,
    pub libraries: BTreeSet<PathBuf>,
    /// An interpreter's own files and folders, and the folders of `LD_LIBRARY_PATH`.
    pub runtime: BTreeSet<PathBuf>,
    identities: Vec<Option<Identity>>,
}

/// Where a step's environment makes `#!/usr/bin/env` and the loader look.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Search {
    programs: String,
    libraries: Vec<PathBuf>,
}

impl Search {
    pub fn on_path(path: Option<&str>) -> Self {
        Self { programs: path.unwrap_or(PATH).into(), libraries: Vec::new() }
    }

    pub fn of(env: &[(String, String)]) -> Self {
        let value =
            |wanted| env.iter().find(|(name, _)| name == wanted).map(|(_, value)| value.as_str());
        let folders = std::env::split_paths(value("LD_LIBRARY_PATH").unwrap_or_default());
        Self {
            libraries: folders.filter(|folder| folder.is_absolute()).collect(),
            ..Self::on_path(value("PATH"))
        }
    }
}

/// Remembers each program's needs until one of the files changes, as in a package upgrade.
#[derive(Default)]
pub struct Programs(Mutex<HashMap<(PathBuf, Search), Arc<Needs>>>);

impl Programs {
    pub fn needs(&self, program: &Path, search: &Search) -> Result<Arc<Needs>, Fault> {
        let key = (program.to_path_buf(), search.clone());
        let known = lock(&self.0).get(&key).cloned();
        if let Some(needs) = known.filter(|needs| needs.identities == needs.current_identities()) {
            return Ok(needs);
        }
        let mut needs = Needs::default();
        needs.add_program(program, search, MAX_INTERPRETERS)?;
        needs.runtime.extend(search.libraries.clone());
        needs.identities = needs.current_identities();
        let needs = Arc::new(needs);
        lock(&self.0).insert(key, needs.clone());
        Ok(needs)
    }
}

/// `name` is a bare name or an absolute path.
pub fn find(name: &str, search: &str) -> Result<PathBuf, Fault> {
    let runnable = |path: &Path| match access(path, AccessFlags::X_OK) {
        Ok(()) if path.is_file() => Ok(()),
        Ok(()) => Err("it is not a regular file".to_string()),
        Err(errno) => Err(errno.desc().into()),
    };
    if name.starts_with('/') {
        return runnable(name.as_ref()).map(|()| name.into());
    }
    let folders = std::env::split_paths(search).filter(|folder| folder.is_absolute());
    let found = folders.map(|folder| folder.join(name)).find(|path| runnable(path).is_ok());
    found.ok_or_else(|| "it is not on PATH".into())
}

impl Needs {
    fn current_identities(&self) -> Vec<Option<Identity>> {
        self.execute.iter().chain(&self.libraries).map(|path| Identity::at(path)).collect()
    }

    fn add_program(&mut self, program: &Path, search: &Search, depth: usize) -> Result<(), Fault> {
        let depth = depth.checked_sub(1).ok_or("its `#!` lines go round in a circle")?;
        let mut head = Vec::new();
        let read = File::open(program).and_then(|file| file.take(256).read_to_end(&mut head));
        read.map_err(|error| format!("{}: {}", program.display(), cause(&error)))?;
        self.execute.insert(program.into());
        let Some(line) = head.strip_prefix(b"#!") else {
            self.add_libraries(program, search)?;
            self.add_runtime(program, search);
            return Ok(());
        };
        let line =
            String::from_utf8_lossy(line.split(|&byte| byte == b'\n').next().unwrap_or_default());
        if line.ends_with('\r') {
            return Err(
                "its `#!` line ends in a carriage return; save it with Unix line endings".into()
            );
        }
        let mut words = line.split_whitespace();
        let interpreter = Path::new(words.next().ok_or("its `#!` line is empty")?);
        self.add_program(interpreter, search, depth)?;
        if interpreter.ends_with("env")
            && let Some(name) = words.find(|word| !word.starts_with('-') && !word.contains('='))
        {
            let missing = |_| {
                format!(
                    "its interpreter `{name}` is not in {}; set `PATH` in the step's `env`",
                    search.programs
                )
            };
            self.add_program(&find(name, &search.programs).map_err(missing)?, search, depth)?;
        }
        Ok(())
    }

    fn add_libraries(&mut self, elf: &Path, search: &Search) -> Result<(), Fault> {
        // For any other spelling of `/`, the analyzer ignores the daemon's own LD_LIBRARY_PATH.
        let analyze = |inherited: &[String]| {
            let folders = inherited.iter().map(PathBuf::from).chain(search.libraries.clone());
            DependencyAnalyzer::new("/..".into()).library_paths(folders.collect()).analyze(elf)
        };
        let not_elf = |error| {
            format!(
                "{} is neither a program nor a script with a `#!` line ({error})",
                elf.display()
            )
        };
        let mut tree = analyze(&[]).map_err(not_elf)?;
        if tree.libraries.values().any(|library| !library.found()) {
            // The loader lets libraries inherit the program's RPATH; the analyzer does not.
            tree = analyze(&tree.rpath).map_err(not_elf)?;
        }
        // The loader is listed among the libraries too.
        let loader = tree.interpreter.map(PathBuf::from);
        let real_loader = loader.as_ref().and_then(|loader| loader.canonicalize().ok());
        self.execute.extend(loader);
        self.libraries.extend(
            tree.libraries
                .into_values()
                .filter(|library| library.found() && library.realpath != real_loader)
                .map(|library| library.path),
        );
        Ok(())
    }

    fn add_runtime(&mut self, program: &Path, search: &Search) {
        // A virtual environment is found from the link, and the standard library from its target.
        let spellings = [program.to_path_buf(), program.canonicalize().unwrap_or_default()];
        let prefixes = spellings
            .iter()
            .filter_map(|path| path.parent().filter(|bin| bin.ends_with("bin"))?.parent());
        for name in spellings.iter().filter_map(|path| path.file_name()?.to_str()) {
            let language =
                name.trim_end_matches(|letter: char| letter.is_ascii_digit() || letter == '.');
            let Some((_, parts)) = RUNTIMES.iter().find(|(known, _)| *known == language) else {
                continue;
            };
            let parts =
                parts.iter().map(|part| part.replace("NAME", name).replace("ARCH", &multiarch()));
            let paths =
                parts.flat_map(|part| prefixes.clone().map(move |prefix| prefix.join(&part)));
            for path in paths.filter(|path| path.exists()) {
                if !self.runtime.insert(path.clone()) {
                    continue;
                }
                // Python's own modules bring libraries of their own, such as libssl.
                for module in fs::read_dir(path.join("lib-dynload")).into_iter().flatten().flatten()
                {
                    let _ = self.add_libraries(&module.path(), search);
                }
            }
        }
    }
}

pub fn multiarch() -> String {
    format!("{}-linux-gnu", std::env::consts::ARCH)
}
