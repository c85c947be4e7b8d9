//! What a caller gets of a tool's stderr: its start and its end, or the policy's words in its place.

use std::collections::VecDeque;

use tokio::net::unix::pipe;
use toolcell_policy::StderrRules;
use toolcell_proto::call_event::Event;

use super::exchange::Output;
use super::relay::next_chunk;
use super::verdict::Verdict;

/// Of a long stderr, the caller gets this much of the start and of the end.
const KEPT_BYTES: usize = 16 << 10;
const WITHHELD: &str = "The tool wrote to stderr, which the policy withholds (`stderr_messages`). \
                        The operator can see it with `sandboxd trace`";

pub struct Stderr {
    rules: StderrRules,
    /// How much is passed on as it comes.
    most_live: usize,
    total: usize,
    /// The latest bytes.
    end: VecDeque<u8>,
    /// The first of the policy's `stderr_fails` that was seen.
    failed: Option<String>,
}

impl Stderr {
    pub fn new(bounded: bool, rules: StderrRules) -> Self {
        let most_live = match (&rules.messages, bounded) {
            (Some(_), _) => 0,
            (None, true) => KEPT_BYTES,
            (None, false) => usize::MAX,
        };
        Self { rules, most_live, total: 0, end: VecDeque::new(), failed: None }
    }

    pub async fn pass(&mut self, pipe: pipe::Receiver, output: &Output) -> Result<(), Verdict> {
        while let Some(chunk) = next_chunk(&pipe).await? {
            let live = chunk.len().min(self.most_live.saturating_sub(self.total));
            if live > 0 {
                output.send(Event::Stderr(chunk.slice(..live))).await;
            }
            self.total += chunk.len();
            self.end.extend(&chunk);
            if self.failed.is_none() && !self.rules.fails.is_empty() {
                let text = String::from_utf8_lossy(self.end.make_contiguous());
                self.failed =
                    self.rules.fails.iter().find(|phrase| text.contains(*phrase)).cloned();
            }
            self.end.drain(..self.end.len().saturating_sub(KEPT_BYTES));
        }
        Ok(())
    }

    pub fn last_words(&mut self) -> &[u8] {
        self.end.make_contiguous()
    }

    /// Why the call fails, however its tool ended.
    pub fn failure(&self) -> Option<String> {
        let phrase = self.failed.as_ref()?;
        Some(format!("the tool reported an error ({phrase:?}), so its output may be wrong"))
    }

    /// What is left to tell the caller once the tool has ended.
    pub fn rest(&mut self) -> Vec<u8> {
        let (unsent, end) = (self.total.saturating_sub(self.most_live), self.end.make_contiguous());
        if let Some(messages) = self.rules.messages.as_ref().filter(|_| unsent > 0) {
            return in_other_words(&String::from_utf8_lossy(end), messages).into();
        }
        match unsent.checked_sub(end.len()) {
            Some(omitted @ 1..) => {
                [format!("\n[{omitted} bytes of stderr left out]\n").as_bytes(), end].concat()
            }
            _ => end[end.len() - unsent..].into(),
        }
    }
}

fn in_other_words(stderr: &str, messages: &[(String, String)]) -> String {
    let mut said = Vec::new();
    for (phrase, message) in messages {
        if stderr.contains(phrase) && !said.contains(&message.as_str()) {
            said.push(message);
        }
    }
    if said.is_empty() { format!("{WITHHELD}\n") } else { said.join("\n") + "\n" }
}
