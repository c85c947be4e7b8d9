//! From policy text to a [`Policy`], or to every mistake in it.
//!
//! A check that fails records its mistake and goes on with a stand-in, so that one run finds all.
//! Nothing that was built is used unless there was no mistake at all.

mod bundles;
mod code;
mod command;
mod decode;
mod format;
mod grants;
mod limits;
mod mistakes;
mod params;
mod roots;
mod spanned;
mod steps;
mod text;
mod text_steps;
mod tools;
mod writes;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use sha2::{Digest, Sha256};
use toml::de::DeValue;

use self::decode::Toml;
pub use self::format::json_schema;
use self::format::{AuditText, PolicyText};
use self::limits::LimitSet;
pub use self::mistakes::Mistakes;
use self::mistakes::{Mistake, Place};
use self::spanned::{At, Span, entries, is_on};
use self::tools::{Inherited, Toolbox};
use self::writes::Writes;
use crate::callers::Callers;
use crate::step::ActionRule;
use crate::{Hints, Host, Limits, MAX_POLICY_BYTES, Need, Policy, Program, Root};

/// All that a policy is made from.
#[derive(Clone, Debug, Default)]
pub struct Sources {
    /// Without one, the policy is the `jq` bundle and the extras.
    pub main: Option<Source>,
    /// The files `tools.d/NAME.toml`, in any order.
    pub tools: Vec<Source>,
    /// Where relative paths start: the absolute path of the main file's folder.
    pub folder: PathBuf,
    pub extra_roots: Vec<PathBuf>,
    pub extra_bundles: Vec<String>,
    /// Overrides `[jq] program`.
    pub jq_program: Option<PathBuf>,
}

#[derive(Clone, Debug)]
pub struct Source {
    /// As messages should show it.
    pub path: PathBuf,
    pub text: String,
}

impl Source {
    /// TOML would keep a CRLF inside a multi-line string, where it breaks a script.
    fn normalized(&self) -> Self {
        let text = self.text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        Self { path: self.path.clone(), text }
    }
}

pub(crate) fn policy(sources: &Sources, host: &dyn Host) -> Result<Policy, Mistakes> {
    let mut files: Vec<_> = sources.tools.iter().collect();
    files.sort_by_key(|file| &file.path);
    files.splice(..0, &sources.main);
    let files: Vec<_> = files.into_iter().map(Source::normalized).collect();
    let mut loader = Loader {
        host,
        folder: &sources.folder,
        origin: Origin::Elsewhere(Place::Nowhere),
        mistakes: Vec::new(),
        damaged: false,
        hash: Sha256::new(),
        roots: Vec::new(),
        programs: HashMap::new(),
        writes: Writes::default(),
    };
    match loader.policy(sources, &files) {
        Some(policy) if loader.mistakes.is_empty() => Ok(policy),
        _ => Err(Mistakes::new(&loader.mistakes, &files)),
    }
}

pub(crate) fn shell(jq_program: Option<PathBuf>, host: &dyn Host) -> Result<Policy, Mistakes> {
    let main = Some(Source { path: "shell.toml".into(), text: bundles::SHELL.into() });
    let sources = Sources { main, folder: "/".into(), jq_program, ..Sources::default() };
    let mut policy = policy(&sources, host)?;
    // A policy file can say neither of these, so that no served tool is ever without limits.
    let (timeout, cpu, memory, output, file_size) = Default::default();
    policy.limits = Limits { timeout, cpu, memory, output, file_size, ..policy.limits };
    for tool in policy.tools.iter_mut().filter_map(Arc::get_mut) {
        tool.limits = policy.limits;
        if let ActionRule::Jq(jq) = &mut tool.steps[0].action {
            let (null_input, raw_input) = (Some("-n".into()), Some("-R".into()));
            jq.hints = Hints { null_input, raw_input, shape_tool: None };
        }
    }
    Ok(policy)
}

struct Loader<'a> {
    host: &'a dyn Host,
    folder: &'a Path,
    origin: Origin,
    mistakes: Vec<Mistake>,
    /// Whether a bad value had to be taken out of the text that was decoded last.
    damaged: bool,
    hash: Sha256,
    roots: Vec<Arc<Root>>,
    /// By name and `PATH`. Many tools share a program, and finding its libraries is slow.
    programs: HashMap<(String, Option<String>), Result<Program, String>>,
    writes: Writes,
}

/// Where the text that is being loaded came from.
#[derive(Clone)]
enum Origin {
    File(usize),
    /// A flag, or a bundle: its mistakes are shown where the operator asked for it.
    Elsewhere(Place),
}

impl Loader<'_> {
    /// `files` holds the main file, if there is one, and then `tools.d`.
    fn policy(&mut self, sources: &Sources, files: &[Source]) -> Option<Policy> {
        let size: usize = files.iter().map(|file| file.text.len()).sum();
        if size > MAX_POLICY_BYTES {
            let cause = format!("the policy is {size} bytes long, and the limit is 4 MiB");
            self.mistake(0..0, cause, "shorten it, or share its tools among several daemons");
            return None;
        }
        self.fingerprint(&format!("{:?}", (&sources.extra_roots, &sources.jq_program)));
        let mut documents = Vec::new();
        for (index, file) in files.iter().enumerate() {
            self.origin = Origin::File(index);
            self.protect_source(file, sources.main.is_some() && index == 0);
            documents.push((index, self.parse(&file.text)));
        }
        let mut documents = documents.into_iter();
        let (mut text, own_tools) = match sources.main {
            Some(_) => self.main_file(documents.next()?.1?)?,
            None => Default::default(),
        };

        let own_user = Callers::Listed { users: vec![self.host.own_uid()], groups: Vec::new() };
        let callers = self.callers(&text.callers).unwrap_or(own_user.clone());
        let mut limits = self.limits(&text.limits, LimitSet::DEFAULT);
        let concurrency = limits.concurrency.take();
        self.load_roots(entries(text.roots.take()), &sources.extra_roots);
        let audit_file = text.audit.as_deref().and_then(|audit| self.audit_file(audit));
        let jq_program = self.jq_program(&text, sources);
        let prompts = entries(text.prompts.take()).into_iter().map(|it| self.prompt(it)).collect();

        let inherited = Inherited { limits, callers: Callers::All, roots: self.roots.clone() };
        let mut toolbox = Toolbox::new(self.tool_prefix(&text.tool_prefix));
        self.bundles(&mut toolbox, entries(text.bundles.take()), sources, &inherited);
        for (name, toml) in own_tools {
            self.tool(&mut toolbox, &name, toml, &inherited);
        }
        for (index, toml) in documents.filter_map(|(index, toml)| Some((index, toml?))) {
            self.origin = Origin::File(index);
            let name = files[index].path.file_stem().unwrap_or_default().to_string_lossy();
            self.tool(&mut toolbox, &At::new(0..0, name.into()), toml, &inherited);
        }
        for path in self.host.own_paths() {
            self.writes.protect(path, "the daemon's own");
        }
        self.check_writes();

        Some(Policy {
            hash: self.hash.clone().finalize().iter().map(|byte| format!("{byte:02x}")).collect(),
            instructions: text.instructions.map(At::into_inner).unwrap_or_default(),
            audit_file,
            require_cgroup: text.sandbox.is_some_and(|sandbox| is_on(&sandbox.require_cgroup)),
            concurrency: concurrency.unwrap_or(self.host.cores().max(1).saturating_mul(2)),
            limits: limits.finish(self.host.cores()),
            jq_program,
            serves_other_users: callers != own_user,
            callers,
            roots: self.roots.clone(),
            shape_tools: toolbox.tools.iter().filter(|tool| tool.is_shape()).cloned().collect(),
            tools: toolbox.tools,
            by_name: toolbox.by_name,
            prompts,
        })
    }

    /// The tools are left undecoded, so that the mistakes of one do not hide those of the next.
    fn main_file<'t>(&mut self, mut toml: Toml<'t>) -> Option<(PolicyText, OwnTools<'t>)> {
        self.origin = Origin::File(0);
        let mut tools = Vec::new();
        if let DeValue::Table(table) = toml.get_mut()
            && let Some(DeValue::Table(table)) = table.get_mut("tools").map(Toml::get_mut)
        {
            let named = std::mem::take(table).into_iter();
            tools.extend(
                named.map(|(name, it)| (At::new(name.span(), name.into_inner().into()), it)),
            );
        }
        let mut text: PolicyText = self.decode(toml)?;
        match &text.version {
            Some(version) if **version != 1 => {
                let cause = format!("this sandboxd does not know version {}", **version);
                self.mistake(version.span(), cause, "write `version = 1`");
            }
            Some(_) => {}
            None => self.missing(0..0, "the policy has no `version`", "start with `version = 1`"),
        }
        // Only a misspelt `tools` gets here, and that is on record already.
        text.tools = None;
        Some((text, tools))
    }

    fn protect_source(&mut self, file: &Source, is_main: bool) {
        let name = file.path.file_name().unwrap_or_default();
        self.fingerprint(&if is_main { "".into() } else { name.to_string_lossy() });
        self.fingerprint(&file.text);
        let tools_folder = self.folder.join("tools.d");
        self.writes.protect(
            if is_main { self.folder } else { &tools_folder }.join(name),
            "the policy file",
        );
        self.writes.protect(tools_folder, "the folder of further tools");
    }

    fn audit_file(&mut self, audit: &AuditText) -> Option<PathBuf> {
        let file = audit.file.as_ref()?;
        let path = self.absolute(file, file.span())?;
        let folder = self.real(path.parent().unwrap_or(&path), file.span())?;
        if self.host.real_path(&path).is_ok_and(|real| real.is_dir) {
            return self.fail(
                file.span(),
                "this is a folder",
                "name a file in it, such as `audit.jsonl`",
            );
        }
        self.needs(Need::Write(&folder.path), file.span());
        self.writes.protect(path.clone(), "the audit file");
        Some(path)
    }

    fn jq_program(&mut self, text: &PolicyText, sources: &Sources) -> Option<PathBuf> {
        if let Some(flag) = &sources.jq_program {
            let name = flag.to_string_lossy();
            return self.elsewhere(Place::Nowhere, |loader| loader.program(&name, None, 0..0));
        }
        let program = text.jq.as_ref()?.program.as_ref()?;
        let name = self.constant(program, program.span())?;
        self.program(&name, None, program.span())
    }

    fn needs(&mut self, need: Need, span: Span) {
        if let Some(obstacle) = self.host.obstacle(need) {
            self.mistake(span, "this host would block this grant", obstacle);
        }
    }

    fn fingerprint(&mut self, text: &str) {
        self.hash.update(text.len().to_le_bytes());
        self.hash.update(text);
    }

    fn place(&self, span: Span) -> Place {
        match &self.origin {
            Origin::File(index) => Place::File(*index, span),
            Origin::Elsewhere(place) => place.clone(),
        }
    }

    /// Runs `work` with all of its mistakes shown at `place`.
    fn elsewhere<T>(&mut self, place: Place, work: impl FnOnce(&mut Self) -> T) -> T {
        let before = std::mem::replace(&mut self.origin, Origin::Elsewhere(place));
        let result = work(self);
        self.origin = before;
        result
    }

    fn mistake(&mut self, span: Span, cause: impl Into<String>, fix: impl Into<String>) {
        let place = self.place(span);
        self.mistakes.push(Mistake { place, cause: cause.into(), fix: fix.into() });
    }

    /// A key that was taken out for its bad value is on record already.
    fn missing(&mut self, span: Span, cause: impl Into<String>, fix: &str) {
        if !self.damaged {
            self.mistake(span, cause, fix);
        }
    }

    /// Records a mistake where a value was wanted.
    fn fail<T>(
        &mut self,
        span: Span,
        cause: impl Into<String>,
        fix: impl Into<String>,
    ) -> Option<T> {
        self.mistake(span, cause, fix);
        None
    }
}

type OwnTools<'t> = Vec<(At<String>, Toml<'t>)>;
