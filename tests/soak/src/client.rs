//! One agent with its own front-end. It sends a few calls at a time, and sometimes gives up on one.

use std::collections::HashMap;
use std::thread::sleep;
use std::time::Duration;

use fastrand::Rng;
use serde_json::{Value, json};
use toolcell_harness::{Folder, Mcp};

use crate::calls::{Call, Kind};
use crate::faults::Fault;
use crate::ledger::Ledger;
use crate::{Leg, service};

const MAX_BURST: usize = 3;
/// One call in this many is cancelled although it would have ended by itself.
const NEEDLESS_CANCEL: usize = 50;
/// So that a daemon that is down does not use up the calls.
const BACK_OFF: Duration = Duration::from_millis(100);

pub struct Client<'a> {
    folder: &'a Folder,
    ledger: &'a Ledger,
    mcp: Mcp,
    rng: Rng,
    /// Its front-end is never killed, so that its memory can be compared.
    pub is_spared: bool,
    awaited: HashMap<u64, Call>,
    /// Each may still get one answer, which crossed the cancellation.
    cancelled: HashMap<u64, Call>,
}

impl<'a> Client<'a> {
    pub fn new(folder: &'a Folder, ledger: &'a Ledger, rng: Rng, is_spared: bool) -> Self {
        let (awaited, cancelled) = Default::default();
        Self { folder, ledger, mcp: service::front_end(folder), rng, is_spared, awaited, cancelled }
    }

    pub fn front_end(&self) -> u32 {
        self.mcp.child.id()
    }

    pub fn work(&mut self, leg: &Leg) {
        loop {
            let numbers: Vec<_> =
                (0..self.rng.usize(1..=MAX_BURST)).map_while(|_| leg.take()).collect();
            if numbers.is_empty() {
                return self.drain(leg.faults);
            }
            let ids: Vec<_> = numbers.iter().map(|&number| self.send(leg.call(number))).collect();
            if !self.is_spared && numbers.iter().any(|&number| leg.kills_front_end(number)) {
                self.lose_front_end(leg.faults);
                continue;
            }
            for id in ids {
                if self.awaited[&id].kind == Kind::Hang || self.rng.usize(..NEEDLESS_CANCEL) == 0 {
                    self.cancel(id);
                }
            }
            if !self.await_answers(leg.faults) {
                sleep(BACK_OFF);
            }
        }
    }

    /// One call with no fault about.
    pub fn call(&mut self, call: Call) {
        self.send(call);
        self.await_answers(&[]);
    }

    /// Ends the front-end as a client does, and reads what it still had to say.
    pub fn leave(mut self) {
        self.mcp.close_stdin();
        while let Some(message) = self.mcp.receive() {
            self.take(message, &[]);
        }
        let status = self.mcp.child.wait().expect("a child");
        self.ledger.require(status.success(), || format!("a front-end ended with {status}"));
    }

    fn send(&mut self, call: Call) -> u64 {
        let id = self.mcp.start_call(call.tool, &call.arguments);
        self.awaited.insert(id, call);
        id
    }

    /// Long enough that the call may be on its way, waiting, running or over.
    fn hesitate(&mut self) {
        let longest = [200, 20_000, 400_000][self.rng.usize(..3)];
        sleep(Duration::from_micros(self.rng.u64(..longest)));
    }

    fn cancel(&mut self, id: u64) {
        self.hesitate();
        self.mcp.notify("notifications/cancelled", json!({"requestId": id}));
        self.cancelled.extend(self.awaited.remove_entry(&id));
        self.ledger.entries().cancelled += 1;
    }

    fn lose_front_end(&mut self, possible: &[Fault]) {
        self.hesitate();
        self.mcp.child.kill().expect("our own child");
        self.ledger.note(Fault::KillFrontEnd);
        while let Some(message) = self.mcp.receive() {
            self.take(message, possible);
        }
        self.ledger.entries().lost_with_front_end += self.awaited.drain().count();
        self.cancelled.clear();
        self.mcp = service::front_end(self.folder);
    }

    /// Says whether all were right. The harness panics if the front-end falls silent.
    fn await_answers(&mut self, possible: &[Fault]) -> bool {
        let mut all_right = true;
        while !self.awaited.is_empty() {
            let Some(message) = self.mcp.receive() else {
                panic!("a front-end ended by itself:\n{}", self.mcp.stderr());
            };
            all_right &= self.take(message, possible);
        }
        all_right
    }

    /// Takes late answers while the faults that may explain them are still known.
    fn drain(&mut self, possible: &[Fault]) {
        self.mcp.result("ping", json!({}));
        while let Some(message) = self.mcp.backlog.pop_front() {
            self.take(message, possible);
        }
        self.cancelled.clear();
    }

    fn take(&mut self, message: Value, possible: &[Fault]) -> bool {
        if message.get("method").is_some() {
            return true;
        }
        let id = message["id"].as_u64().unwrap_or_default();
        let call = self.awaited.remove(&id).or_else(|| self.cancelled.remove(&id));
        self.ledger.require(call.is_some(), || {
            format!("a second or stray answer: {:.500}", message.to_string())
        });
        call.is_some_and(|call| self.ledger.judge(&call, message, possible))
    }
}
