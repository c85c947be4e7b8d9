//! What became of every call, and every broken promise.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard};

use serde_json::Value;
use toolcell_harness::Reply;

use crate::calls::{self, Call, Kind};
use crate::faults::Fault;

/// The share of answers, in a hundred, that must be right in spite of the faults.
const MOST: usize = 85;
const MAX_SHOWN: usize = 20;

#[derive(Default)]
pub struct Ledger(Mutex<Entries>);

#[derive(Default)]
pub struct Entries {
    /// By the call's number: its kind, and the outcome that the audit file must show.
    pub right: BTreeMap<usize, (Kind, &'static str)>,
    /// Calls that ended in the clear error that such a fault gives.
    pub harmed: BTreeMap<Fault, usize>,
    pub faults: BTreeMap<Fault, usize>,
    pub cancelled: usize,
    pub lost_with_front_end: usize,
    pub breaches: Vec<String>,
}

impl Ledger {
    pub fn entries(&self) -> MutexGuard<'_, Entries> {
        self.0.lock().expect("no thread panics with the lock")
    }

    pub fn require(&self, holds: bool, breach: impl FnOnce() -> String) {
        if !holds {
            self.entries().breaches.push(breach());
        }
    }

    pub fn note(&self, fault: Fault) {
        *self.entries().faults.entry(fault).or_default() += 1;
    }

    /// Says whether the answer is right. Only the `possible` faults excuse one that is not.
    pub fn judge(&self, call: &Call, mut response: Value, possible: &[Fault]) -> bool {
        let shown = response.to_string();
        let is_own = calls::tagged(&shown).all(|number| number == call.number);
        let reply = Reply(response["result"].take());
        let outcome = call.outcome_if_right(&reply);
        let explains =
            |fault: &&Fault| fault.words().iter().any(|words| reply.block(0).contains(words));
        let excuse = possible.iter().find(explains).filter(|_| reply.is_error());
        let mut entries = self.entries();
        match (is_own, excuse, outcome) {
            (true, Some(fault), _) => *entries.harmed.entry(*fault).or_default() += 1,
            (true, None, Some(outcome)) => {
                entries.right.insert(call.number, (call.kind, outcome));
                return true;
            }
            _ => entries
                .breaches
                .push(format!("call {} ({:?}) got {shown:.500}", call.number, call.kind)),
        }
        false
    }

    /// A soak in which little worked, or little went wrong, has shown nothing.
    pub fn check_totals(&self) {
        let entries = &mut *self.entries();
        let count =
            |counts: &BTreeMap<Fault, usize>, fault| counts.get(&fault).copied().unwrap_or(0);
        let (right, harmed) = (entries.right.len(), entries.harmed.values().sum::<usize>());
        if right * 100 < (right + harmed) * MOST {
            entries
                .breaches
                .push(format!("faults harmed {harmed} calls, and only {right} were right"));
        }
        if count(&entries.harmed, Fault::KillCell) > count(&entries.faults, Fault::KillCell) {
            entries.breaches.push("more calls lost a cell than cells were killed".into());
        }
        for (kind, _) in calls::MIX {
            if kind != Kind::Hang && !entries.right.values().any(|(right, _)| *right == kind) {
                entries.breaches.push(format!("no call of the kind {kind:?} was answered rightly"));
            }
        }
        for fault in Fault::ALL.into_iter().filter(|fault| count(&entries.faults, *fault) == 0) {
            entries.breaches.push(format!("the fault {fault:?} never happened"));
        }
    }

    /// Prints the totals, and says whether every promise held.
    pub fn report(&self) -> bool {
        let entries = self.entries();
        let succeeded = entries.right.values().filter(|(_, outcome)| *outcome == "success").count();
        println!("right answers: {}, of which {succeeded} are successes", entries.right.len());
        println!("cancelled: {}", entries.cancelled);
        println!("lost with their front-end: {}", entries.lost_with_front_end);
        println!("faults: {:?}", entries.faults);
        println!("clear errors, by fault: {:?}", entries.harmed);
        entries.breaches.iter().take(MAX_SHOWN).for_each(|breach| println!("BREACH: {breach}"));
        println!("breaches: {}", entries.breaches.len());
        entries.breaches.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn is_breach(text: &str, is_error: bool, possible: &[Fault]) -> bool {
        let ledger = Ledger::default();
        let response = json!({"result": {"content": [{"text": text}], "isError": is_error}});
        ledger.judge(&Call::new(7, Kind::Echo), response, possible);
        !ledger.entries().breaches.is_empty()
    }

    #[test]
    fn only_the_calls_own_output_is_right() {
        assert!(!is_breach(&calls::tag(7), false, &[]));
        assert!(is_breach(&calls::tag(8), false, &Fault::ALL));
        assert!(is_breach("", false, &Fault::ALL));
    }

    #[test]
    fn an_error_needs_a_fault_that_explains_it() {
        let killed = "printf was killed by SIGKILL";
        assert!(!is_breach(killed, true, &[Fault::KillCell]));
        assert!(is_breach(killed, true, &[Fault::KillDaemon]));
        assert!(is_breach(killed, false, &[Fault::KillCell]));
        assert!(is_breach(&format!("{killed} {}", calls::tag(8)), true, &[Fault::KillCell]));
        assert!(is_breach("broken pipe", true, &Fault::ALL));
    }
}
