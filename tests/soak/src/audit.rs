//! Holds the audit file against what the clients saw and what the tools left.

use std::collections::{BTreeSet, HashMap};

use serde_json::Value;

use crate::calls;

/// The `concurrency` of the soak's policy: the most calls that a killed daemon can leave open.
const CONCURRENCY: usize = 8;

#[derive(Default)]
pub struct Audit {
    /// The outcome of each call that started or was refused; none if its daemon was killed first.
    outcomes: HashMap<usize, Option<String>>,
    pub policies: BTreeSet<String>,
    pub breaches: Vec<String>,
}

impl Audit {
    /// `deaths` holds the length of the file at the death of each daemon.
    pub fn read(text: &str, deaths: &[usize]) -> Self {
        let mut audit = Self::default();
        let mut start = 0;
        for &end in deaths {
            audit.read_one_daemon(&text[start..end], CONCURRENCY);
            start = end;
        }
        audit.read_one_daemon(&text[start..], 0);
        audit
    }

    pub fn require_outcome(&mut self, number: usize, outcome: &str) {
        let recorded = self.outcomes.get(&number).and_then(Option::as_deref);
        if recorded != Some(outcome) {
            self.breaches.push(format!(
                "call {number} ended in {outcome}, but its record says {recorded:?}"
            ));
        }
    }

    pub fn require_start(&mut self, number: usize) {
        if self.outcomes.get(&number).is_none_or(|outcome| outcome.as_deref() == Some("refused")) {
            self.breaches.push(format!("call {number} ran with no start on record"));
        }
    }

    fn read_one_daemon(&mut self, text: &str, may_stay_open: usize) {
        let mut open = HashMap::new();
        for line in text.split_inclusive('\n') {
            if self.read_record(line, &mut open).is_none() {
                self.breaches.push(format!(
                    "an audit record is torn, repeated or out of order: {line:.500}"
                ));
            }
        }
        if open.len() > may_stay_open {
            self.breaches.push(format!("these calls have a start and no end: {open:?}"));
        }
    }

    fn read_record(&mut self, line: &str, open: &mut HashMap<String, usize>) -> Option<()> {
        let record: Value = serde_json::from_str(line.strip_suffix('\n')?).ok()?;
        let (id, number) = (record["id"].as_str()?, calls::tagged(line).next());
        self.policies.insert(record["policy"].as_str()?.into());
        let is_in_order = match (record["event"].as_str()?, number) {
            ("start", Some(number)) => {
                open.insert(id.into(), number).is_none()
                    && self.outcomes.insert(number, None).is_none()
            }
            ("end", _) => {
                self.outcomes.insert(open.remove(id)?, Some(record["outcome"].as_str()?.into()));
                true
            }
            ("refused", Some(number)) => {
                // On a busy machine a short time limit can pass before the launch.
                let timed_out = record["reason"].as_str()?.contains("the time limit");
                let outcome = if timed_out { "limit" } else { "refused" };
                self.outcomes.insert(number, Some(outcome.into())).is_none()
            }
            // It was given up before its arguments were read.
            ("refused", None) => !open.contains_key(id),
            _ => false,
        };
        is_in_order.then_some(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn start(id: &str, number: usize) -> String {
        let arguments = json!({"tag": calls::tag(number)});
        format!("{}\n", json!({"id": id, "policy": "p", "event": "start", "arguments": arguments}))
    }

    fn end(id: &str) -> String {
        format!("{}\n", json!({"id": id, "policy": "p", "event": "end", "outcome": "success"}))
    }

    fn breaches(lines: &[String], deaths: &[usize]) -> usize {
        Audit::read(&lines.concat(), deaths).breaches.len()
    }

    #[test]
    fn only_a_killed_daemon_may_leave_a_call_open() {
        assert_eq!(breaches(&[start("a", 1), end("a")], &[]), 0);
        assert_eq!(breaches(&[start("a", 1)], &[]), 1);
        assert_eq!(breaches(&[start("a", 1)], &[start("a", 1).len()]), 0);
    }

    #[test]
    fn torn_repeated_and_stray_records_are_breaches() {
        assert_eq!(breaches(&["{\"id\":".into()], &[]), 1);
        assert_eq!(breaches(&[end("a")], &[]), 1);
        assert_eq!(breaches(&[start("a", 1), end("a"), start("b", 1), end("b")], &[]), 1);
    }

    #[test]
    fn a_call_must_be_on_record_as_its_client_saw_it() {
        let mut audit = Audit::read(&[start("a", 1), end("a")].concat(), &[]);
        audit.require_start(1);
        audit.require_outcome(1, "success");
        assert_eq!(audit.breaches.len(), 0);
        audit.require_start(2);
        audit.require_outcome(1, "limit");
        assert_eq!(audit.breaches.len(), 2);
    }
}
