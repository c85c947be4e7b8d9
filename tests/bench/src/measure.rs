//! Takes samples from contenders in turns, so that a change in the machine's load meets them all.

use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result};

pub struct Contender<'a> {
    name: &'static str,
    /// Does the work once, checks the answer, and gives its cost.
    sample: Box<dyn FnMut() -> Result<f64> + 'a>,
}

impl<'a> Contender<'a> {
    pub fn new(name: &'static str, sample: impl FnMut() -> Result<f64> + 'a) -> Self {
        Self { name, sample: Box::new(sample) }
    }
}

#[derive(Clone, Copy)]
pub struct Schedule {
    pub rounds: usize,
    /// The samples that a contender gives in one turn.
    pub turn: usize,
    /// Before each sample.
    pub pause: Duration,
}

impl Schedule {
    pub const fn new(rounds: usize, turn: usize) -> Self {
        Self { rounds, turn, pause: Duration::ZERO }
    }

    pub fn shortened(self, quick: bool) -> Self {
        Self { rounds: if quick { self.rounds.div_ceil(5) } else { self.rounds }, ..self }
    }
}

/// Each contender's name and median, in the order given.
pub type Medians = Vec<(&'static str, f64)>;

pub fn medians(schedule: Schedule, mut contenders: Vec<Contender>) -> Result<Medians> {
    let mut samples = vec![Vec::new(); contenders.len()];
    for round in 0..schedule.rounds {
        for place in 0..contenders.len() {
            let index = (round + place) % contenders.len();
            let Contender { name, sample } = &mut contenders[index];
            for _ in 0..schedule.turn {
                sleep(schedule.pause);
                samples[index].push(sample().context(*name)?);
            }
        }
    }
    Ok(contenders
        .iter()
        .map(|contender| contender.name)
        .zip(samples.into_iter().map(median))
        .collect())
}

pub fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    f64::midpoint(samples[(samples.len() - 1) / 2], samples[samples.len() / 2])
}
