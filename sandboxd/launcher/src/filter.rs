//! Turns the table of system calls into the two seccomp filters that hold every cell.
//!
//! The launcher loads the allow-list once and cells inherit it, because loading a long filter is the
//! largest cost of a cell. Each cell then adds a short one that takes away what it was not granted.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::io;

use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition,
    SeccompFilter, SeccompRule,
};

use crate::During;
use crate::message::{Kind, Profile};
use crate::syscalls::{Check, Need, Row, TABLE};

/// For each system call, the sets of conditions of which one must hold.
type Alternatives = BTreeMap<i64, Vec<Vec<SeccompCondition>>>;

/// Stands for a cell's pid in a filter that is compiled before the fork. No process has it.
const OWN_PID: u32 = 0x7fff_fffe;

/// Refuses all that the table does not list. ENOSYS makes programs fall back, as they do on an
/// older kernel: from `clone3` to `clone`, from `openat2` to `openat`, from io_uring to threads.
pub(crate) fn allow_only_listed() -> io::Result<()> {
    load(&compile_allow_list().during("compile the seccomp filter")?)
}

fn compile_allow_list() -> Result<BpfProgram, BackendError> {
    let allow =
        |calls| compile(calls, SeccompAction::Allow, SeccompAction::Errno(libc::ENOSYS as u32));
    // This filter serves every cell, so it cannot name a cell's pid.
    let listed = collect(TABLE.iter(), None)?;
    // The kernel walks the list for each call whose arguments are checked, and most are opens.
    let (opens, others) = listed.into_iter().partition(|(call, _)| *call == libc::SYS_openat);
    let mut program = allow(opens)?;
    // Its last instruction refuses all other calls, which go on to their own list instead.
    program.pop();
    program.extend(allow(others)?);
    Ok(program)
}

/// The cells' own filters. The launcher compiles each once, and its cells inherit them.
#[derive(Default)]
pub(crate) struct Filters(BTreeMap<Profile, BpfProgram>);

impl Filters {
    /// A failure is left for the cell to meet and report.
    pub fn prepare(&mut self, profile: Profile) {
        let _ = self.compiled(profile);
        if profile.kind == Kind::HostJq {
            self.prepare(Profile { kind: Kind::Twin, ..profile });
        }
    }

    /// Confines the calling process.
    pub fn withhold_ungranted(&mut self, profile: Profile) -> io::Result<()> {
        let mut program = self.compiled(profile).during("compile the seccomp filter")?.clone();
        program.iter_mut().filter(|it| it.k == OWN_PID).for_each(|it| it.k = std::process::id());
        load(&program)
    }

    fn compiled(&mut self, profile: Profile) -> Result<&BpfProgram, BackendError> {
        Ok(match self.0.entry(profile) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(compile_refusals(profile)?),
        })
    }
}

fn compile_refusals(profile: Profile) -> Result<BpfProgram, BackendError> {
    let granted = |need| match need {
        Need::Nothing => true,
        Need::Launcher => false,
        Need::Execute => matches!(profile.kind, Kind::Program | Kind::Twin),
        Need::Children => profile.children,
        Need::Signals => profile.signals,
        Need::Truncate => profile.truncate,
        Need::SharedMemory => profile.shared_memory,
        Need::Tcp => profile.tcp,
        Need::Udp => profile.udp,
        Need::Unix => profile.unix,
        Need::AnySocket => profile.tcp || profile.udp || profile.unix,
        Need::Locks => profile.locks,
        Need::Metadata => profile.metadata,
    };
    let mut refused = collect(TABLE.iter().filter(|row| !granted(row.need)), Some(OWN_PID))?;
    // A call that keeps no use at all is refused whatever its arguments, which is shorter.
    let keeps_a_use = |row: &&Row| granted(row.need) || matches!(row.checks, [Check::NotOwnPid(_)]);
    for (call, alternatives) in &mut refused {
        if !TABLE.iter().filter(keeps_a_use).any(|row| row.calls.contains(call)) {
            *alternatives = vec![Vec::new()];
        }
    }
    compile(refused, SeccompAction::Errno(libc::EPERM as u32), SeccompAction::Allow)
}

fn compile(
    listed: Alternatives,
    action: SeccompAction,
    otherwise: SeccompAction,
) -> Result<BpfProgram, BackendError> {
    let mut rules = BTreeMap::new();
    for (call, mut alternatives) in listed {
        // To seccompiler, no rules at all means any arguments.
        if alternatives.iter().any(Vec::is_empty) {
            alternatives.clear();
        }
        rules.insert(
            call,
            alternatives.into_iter().map(SeccompRule::new).collect::<Result<_, _>>()?,
        );
    }
    SeccompFilter::new(rules, otherwise, action, std::env::consts::ARCH.try_into()?)?.try_into()
}

fn load(program: &BpfProgram) -> io::Result<()> {
    seccompiler::apply_filter(program).during(
        "load a seccomp filter (the kernel needs CONFIG_SECCOMP_FILTER=y, and a container or unit \
         must allow the seccomp call)",
    )
}

fn collect<'a>(
    rows: impl Iterator<Item = &'a Row>,
    own_pid: Option<u32>,
) -> Result<Alternatives, BackendError> {
    let mut listed = Alternatives::new();
    for row in rows {
        let ways = expand(row.checks, own_pid)?;
        row.calls.iter().for_each(|&call| listed.entry(call).or_default().extend_from_slice(&ways));
    }
    Ok(listed)
}

/// Every way to pass all of `checks`, each as conditions that must hold together.
fn expand(
    checks: &[Check],
    own_pid: Option<u32>,
) -> Result<Vec<Vec<SeccompCondition>>, BackendError> {
    // Each argument that the table checks is an int, or has no valid bits above the low 32.
    let condition = |index, op, value: i32| {
        SeccompCondition::new(index, SeccompCmpArgLen::Dword, op, u64::from(value as u32))
    };
    let mut ways = vec![Vec::new()];
    for check in checks {
        let choices = match (*check, own_pid) {
            (Check::OneOf(index, values), _) => values
                .iter()
                .map(|&value| condition(index, SeccompCmpOp::Eq, value))
                .collect::<Result<_, _>>()?,
            (Check::Masked(index, mask, values), _) => {
                let masked = |&value| {
                    condition(index, SeccompCmpOp::MaskedEq(u64::from(mask as u32)), value)
                };
                values.iter().map(masked).collect::<Result<_, _>>()?
            }
            (Check::NotOwnPid(index), Some(pid)) => {
                vec![condition(index, SeccompCmpOp::Ne, pid as i32)?]
            }
            (Check::NotOwnPid(_), None) => continue,
        };
        let with_each_choice = |way: &Vec<_>| {
            choices
                .iter()
                .map(|choice| [way.as_slice(), std::slice::from_ref(choice)].concat())
                .collect::<Vec<_>>()
        };
        ways = ways.iter().flat_map(with_each_choice).collect();
    }
    Ok(ways)
}

#[cfg(test)]
mod tests {
    use nix::errno::Errno;

    use super::*;

    /// Filters bind only the thread that loads them.
    fn in_cell<T: Send + 'static>(kind: Kind, attempt: fn() -> T) -> T {
        let profile = Profile { kind, ..Profile::default() };
        let cell = std::thread::spawn(move || {
            allow_only_listed()
                .and_then(|()| Filters::default().withhold_ungranted(profile))
                .unwrap();
            attempt()
        });
        cell.join().unwrap()
    }

    #[test]
    fn a_builtin_step_can_execute_nothing() {
        let execute = || nix::unistd::execve(c"", &[c""], &[c""]).unwrap_err();
        assert_eq!(in_cell(Kind::Program, execute), Errno::ENOENT);
        assert_eq!(in_cell(Kind::Builtin, execute), Errno::EPERM);
        assert_eq!(in_cell(Kind::HostJq, execute), Errno::EPERM);
    }
}
