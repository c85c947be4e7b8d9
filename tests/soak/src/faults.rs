//! What is done to the service while it works.

use std::ops::Range;

use fastrand::Rng;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    Reload,
    BadReload,
    KillCell,
    KillFrontEnd,
    KillLauncher,
    KillDaemon,
}

impl Fault {
    pub const ALL: [Self; 6] = [
        Self::Reload,
        Self::BadReload,
        Self::KillCell,
        Self::KillFrontEnd,
        Self::KillLauncher,
        Self::KillDaemon,
    ];

    /// These leave the daemon and the launcher alive.
    pub const MILD: [Self; 4] = [Self::Reload, Self::BadReload, Self::KillCell, Self::KillFrontEnd];

    /// One of these is in the error of a call that the fault harms. Some faults may harm none.
    pub fn words(self) -> &'static [&'static str] {
        match self {
            Self::Reload | Self::BadReload | Self::KillFrontEnd => &[],
            Self::KillCell => &["killed by SIGKILL"],
            Self::KillLauncher => &["the launcher died"],
            Self::KillDaemon => &["the connection to sandboxd was lost", "cannot reach sandboxd"],
        }
    }

    fn calls_between(self) -> usize {
        match self {
            Self::KillCell => 50,
            Self::Reload | Self::KillFrontEnd => 300,
            Self::KillLauncher => 500,
            Self::BadReload => 1000,
            Self::KillDaemon => 3000,
        }
    }
}

/// Each fault with the number of the call that sets it off, in order.
pub fn schedule(faults: &[Fault], calls: &Range<usize>, rng: &mut Rng) -> Vec<(usize, Fault)> {
    let each =
        |fault: &Fault| std::iter::repeat_n(*fault, (calls.len() / fault.calls_between()).max(2));
    let mut moments: Vec<_> =
        faults.iter().flat_map(each).map(|fault| (rng.usize(calls.clone()), fault)).collect();
    moments.sort();
    moments
}
