//! Every feature through every interface, at three sizes: time and peak memory.

mod clients;
mod features;
mod grpc;
mod http;
mod memory;

use std::sync::Barrier;
use std::thread;
use std::time::Instant;

use anyhow::{Context, Result};

use self::clients::{Interface, Service};
use self::features::{Feature, Load, Task};
use self::memory::Peaks;
use crate::data::Data;
use crate::measure::median;
use crate::{Options, report};

/// Ten times the input may cost this many times the time before the row is marked.
const LINEAR: f64 = 15.0;
const CALLS_PER_CLIENT: usize = 20;

pub fn run(options: &Options, data: &Data) -> Vec<Result<()>> {
    report::header(&[
        "Feature",
        "Interface",
        "Sizes",
        "Small",
        "1×",
        "10×",
        "Growth",
        "MiB at 1×",
        "MiB at 10×",
    ]);
    let mut outcomes = Vec::new();
    for feature in features::all() {
        for &interface in feature.interfaces {
            let name = format!("{}, {}", feature.name, interface.name());
            if options.selects(&name) {
                outcomes.push(row(&feature, interface, options, data).context(name));
            }
        }
    }
    println!(
        "\nMedians. Growth is the time at 10× over that at 1×. MiB is the peak resident memory of \
         the largest front-end, the daemon and the largest cell. The two commands start a private \
         daemon for each call."
    );
    outcomes
}

fn row(feature: &Feature, interface: Interface, options: &Options, data: &Data) -> Result<()> {
    let sizes = feature.scale.sizes(options.quick);
    let at = |size| {
        let load = (feature.load)(data, size)?;
        measure(&load, interface, options, data).with_context(|| feature.scale.shown(size))
    };
    let (small, once, tenfold) = (at(sizes[0])?, at(sizes[1])?, at(sizes[2])?);
    let growth = tenfold.0 / once.0;
    report::row([
        feature.name.into(),
        interface.name().into(),
        sizes.map(|size| feature.scale.shown(size)).join(", "),
        report::time(small.0),
        report::time(once.0),
        report::time(tenfold.0),
        if growth > LINEAR { format!("**{growth:.1}×**") } else { format!("{growth:.1}×") },
        once.1.to_string(),
        tenfold.1.to_string(),
    ]);
    Ok(())
}

/// On fresh processes, whose peaks are this load's alone. The first run is watched and not timed.
fn measure(
    load: &Load,
    interface: Interface,
    options: &Options,
    data: &Data,
) -> Result<(f64, Peaks)> {
    let service = Service::start(interface, &load.policy(data))?;
    let count = if let Task::Crowd(_, clients) = load.task { clients } else { 1 };
    let mut clients = (0..count).map(|_| service.connect()).collect::<Result<Vec<_>>>()?;
    let mut once = || match &load.task {
        Task::Call(work) => clients[0].call(work),
        Task::ListTools(count) => clients[0].list_tools(*count),
        Task::ListResources(count) => clients[0].list_resources(*count),
        Task::Crowd(work, _) => {
            let (ready, started) = (&Barrier::new(count), Instant::now());
            thread::scope(|scope| {
                let threads: Vec<_> = clients
                    .iter_mut()
                    .map(|client| {
                        scope.spawn(move || {
                            ready.wait();
                            (0..CALLS_PER_CLIENT).try_for_each(|_| client.call(work).map(drop))
                        })
                    })
                    .collect();
                threads.into_iter().try_for_each(|thread| thread.join().expect("a client"))
            })?;
            Ok(started.elapsed().as_secs_f64())
        }
    };
    let (first, peaks) = memory::watch(&mut once);
    let affordable = if options.quick { 0.1 } else { 0.5 } / first?;
    let samples = (affordable as usize).clamp(if options.quick { 1 } else { 3 }, 50);
    Ok((median((0..samples).map(|_| once()).collect::<Result<_>>()?), peaks))
}
