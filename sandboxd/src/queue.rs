//! Whose turn it is: bounded concurrency, shared fairly among callers, and each tool's rate.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use tokio::sync::{Notify, oneshot};
use toolcell_policy::{Policy, Refusal, Tool};

use crate::lock;

const MAX_WAITING_PER_CALLER: usize = 256;
/// Finished calls whose output a caller has not taken. Past this its next calls wait.
const MAX_UNREAD_PER_CALLER: usize = 32;

#[derive(Default)]
pub struct Queue {
    state: Mutex<State>,
    call_ended: Notify,
}

#[derive(Default)]
struct State {
    slots: usize,
    slots_per_caller: usize,
    closed: bool,
    last_id: u64,
    /// In order of arrival.
    calls: BTreeMap<u64, Entry>,
    /// How many turns had been given when each caller last got one.
    last_turn: HashMap<u32, u64>,
    turns: u64,
    /// When each caller's recent calls of each tool with a `rate` arrived.
    recent: HashMap<(u32, String), VecDeque<Instant>>,
}

struct Entry {
    uid: u32,
    tool: Option<Arc<Tool>>,
    stage: Stage,
}

enum Stage {
    Waiting(oneshot::Sender<()>),
    Running,
    Unread,
}

/// A call's place, from its arrival until the caller has taken all of its answer.
pub struct Ticket {
    queue: Arc<Queue>,
    id: u64,
}

/// Held by all that works for a call. Dropping it lets another call run, while a slow reader keeps
/// only the ticket.
pub struct Slot(pub Arc<Ticket>);

/// Resolves when the call may run, or to an error if the daemon stops first.
pub type Turn = oneshot::Receiver<()>;

impl Queue {
    pub fn configure(&self, policy: &Policy) {
        let mut state = lock(&self.state);
        state.slots = policy.concurrency() as usize;
        // With several users, one slot stays out of any one caller's reach.
        state.slots_per_caller = (state.slots - usize::from(policy.serves_other_users())).max(1);
        state.give_turns();
    }

    pub fn join(
        self: &Arc<Self>,
        uid: u32,
        tool: Option<&Arc<Tool>>,
    ) -> Result<(Slot, Turn), Refusal> {
        let mut state = lock(&self.state);
        if state.closed {
            return Err(stopping());
        }
        let waiting = state
            .calls
            .values()
            .filter(|call| call.uid == uid && matches!(call.stage, Stage::Waiting(_)));
        if waiting.count() >= MAX_WAITING_PER_CALLER {
            return Err(Refusal::new(format!(
                "busy: {MAX_WAITING_PER_CALLER} of your calls are waiting already. Try again when some have ended"
            )));
        }
        if let Some(tool) = tool {
            state.count_against_rate(uid, tool)?;
        }
        let (start, turn) = oneshot::channel();
        state.last_id += 1;
        let id = state.last_id;
        state.calls.insert(id, Entry { uid, tool: tool.cloned(), stage: Stage::Waiting(start) });
        state.give_turns();
        Ok((Slot(Arc::new(Ticket { queue: self.clone(), id })), turn))
    }

    /// How many calls are running, and how many are waiting.
    pub fn load(&self) -> (usize, usize) {
        let state = lock(&self.state);
        let count = |wanted: fn(&Stage) -> bool| {
            state.calls.values().filter(|call| wanted(&call.stage)).count()
        };
        (
            count(|stage| matches!(stage, Stage::Running)),
            count(|stage| matches!(stage, Stage::Waiting(_))),
        )
    }

    /// Turns away the calls that wait and all new ones, then waits for those that run.
    pub async fn drain(&self) {
        {
            let mut state = lock(&self.state);
            state.closed = true;
            state.calls.retain(|_, call| !matches!(call.stage, Stage::Waiting(_)));
        }
        while self.load().0 > 0 {
            self.call_ended.notified().await;
        }
    }

    fn change(&self, change: impl FnOnce(&mut BTreeMap<u64, Entry>)) {
        let mut state = lock(&self.state);
        change(&mut state.calls);
        state.give_turns();
        self.call_ended.notify_one();
    }
}

pub fn stopping() -> Refusal {
    Refusal::new("the daemon is stopping, so the call did not run. Try again")
}

impl State {
    /// Each free slot goes to the caller with the fewest calls running, then to the one served
    /// least lately, and then to its oldest call.
    fn give_turns(&mut self) {
        loop {
            let running: Vec<_> =
                self.calls.values().filter(|call| matches!(call.stage, Stage::Running)).collect();
            if running.len() >= self.slots {
                return;
            }
            let unread: Vec<_> =
                self.calls.values().filter(|call| matches!(call.stage, Stage::Unread)).collect();
            let of_caller =
                |calls: &[&Entry], uid| calls.iter().filter(|call| call.uid == uid).count();
            let tool_is_full = |tool: &Arc<Tool>| {
                let same = running
                    .iter()
                    .filter(|call| call.tool.as_ref().is_some_and(|other| other.name == tool.name));
                tool.concurrency.is_some_and(|most| same.count() >= most as usize)
            };
            let ready = self.calls.iter().filter(|(_, call)| {
                matches!(call.stage, Stage::Waiting(_))
                    && of_caller(&running, call.uid) < self.slots_per_caller
                    && of_caller(&unread, call.uid) < MAX_UNREAD_PER_CALLER
                    && !call.tool.as_ref().is_some_and(tool_is_full)
            });
            let claim =
                |call: &Entry| (of_caller(&running, call.uid), self.last_turn.get(&call.uid));
            let Some((&id, call)) = ready.min_by_key(|(_, call)| claim(call)) else { return };
            self.turns += 1;
            self.last_turn.insert(call.uid, self.turns);
            let stage = self
                .calls
                .get_mut(&id)
                .map(|call| std::mem::replace(&mut call.stage, Stage::Running));
            if let Some(Stage::Waiting(start)) = stage {
                let _ = start.send(());
            }
        }
    }

    fn count_against_rate(&mut self, uid: u32, tool: &Tool) -> Result<(), Refusal> {
        let Some(rate) = tool.rate else { return Ok(()) };
        let recent = self.recent.entry((uid, tool.name.clone())).or_default();
        while recent.pop_front_if(|arrival| arrival.elapsed() >= rate.per).is_some() {}
        if recent.len() >= rate.calls as usize {
            let wait = rate.per.saturating_sub(recent[0].elapsed()).as_secs() + 1;
            return Err(Refusal::new(format!(
                "`{}` has a `rate` limit of {rate}. Try again in {wait} s",
                tool.name
            )));
        }
        recent.push_back(Instant::now());
        Ok(())
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.0.queue.change(|calls| {
            calls.entry(self.0.id).and_modify(|call| call.stage = Stage::Unread);
        });
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.queue.change(|calls| drop(calls.remove(&self.id)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Ends calls one by one, and returns whose started, in order.
    fn order_of_turns(slots: usize, slots_per_caller: usize, arrivals: &[u32]) -> Vec<u32> {
        let state = State { slots, slots_per_caller, ..State::default() };
        let queue = Arc::new(Queue { state: state.into(), ..Queue::default() });
        let join = |&uid| queue.join(uid, None).map(|(slot, turn)| (uid, slot, turn)).unwrap();
        let (mut calls, mut order): (Vec<_>, _) = (arrivals.iter().map(join).collect(), Vec::new());
        let mut running = VecDeque::new();
        while !calls.is_empty() {
            running.extend(
                calls
                    .extract_if(.., |(.., turn)| turn.try_recv().is_ok())
                    .inspect(|call| order.push(call.0)),
            );
            running.pop_front().expect("some call runs");
        }
        order
    }

    #[test]
    fn callers_take_turns_at_a_single_slot() {
        assert_eq!(order_of_turns(1, 1, &[1, 1, 1, 1, 2, 2]), [1, 2, 1, 2, 1, 1]);
    }

    #[test]
    fn all_callers_together_get_no_more_than_the_slots() {
        let state = State { slots: 2, slots_per_caller: 2, ..State::default() };
        let queue = Arc::new(Queue { state: state.into(), ..Queue::default() });
        let _calls = [1, 2, 3].map(|uid| queue.join(uid, None).unwrap());
        assert_eq!(queue.load(), (2, 1));
    }

    #[test]
    fn a_caller_with_too_many_unread_answers_waits_until_it_reads_one() {
        let state = State { slots: 1, slots_per_caller: 1, ..State::default() };
        let queue = Arc::new(Queue { state: state.into(), ..Queue::default() });
        let finish_unread = |_| queue.join(1, None).unwrap().0.0.clone();
        let mut unread: Vec<_> = (0..MAX_UNREAD_PER_CALLER).map(finish_unread).collect();
        let _next = queue.join(1, None).unwrap();
        assert_eq!(queue.load(), (0, 1));
        unread.pop();
        assert_eq!(queue.load(), (1, 0));
    }

    #[test]
    fn a_flood_leaves_a_slot_for_another_caller() {
        assert_eq!(order_of_turns(3, 2, &[1, 1, 1, 1, 2]), [1, 1, 2, 1, 1]);
    }
}
