//! mpb beside the plain queues that a kernel's author would otherwise use, on two pinned threads.
//! `cargo xtask bench queues` makes a table of several runs.
//!
//! The queues carry fixed-size items and only spin, so this is the best case for them. The
//! contenders take turns in short batches, and a ratio is the median over the rounds of mpb's time
//! over the fastest queue's.

mod bare;
mod batch;
mod calls;
mod endpoints;
mod plain;

use std::sync::Barrier;
use std::thread;

use anyhow::{Result, bail, ensure};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use crate::batch::{Batch, Contender, Pattern, Side};
use crate::endpoints::Halves;

const USAGE: &str = "usage: cargo bench --bench queues -- [--quick] [PATTERN,BYTES]...";

/// Each has a line of output in each case.
fn ours<const N: usize>() -> Vec<Contender> {
    vec![
        Contender::new("spsc", plain::spsc::<N>()),
        Contender::new("spsc in place", plain::borrowing::<N>()),
        Contender::new("spsc with a fence", plain::notifying::<N>()),
        Contender::new("bare slots", bare::slots::<N>()),
        Contender::new::<N>("bare records", bare::records()),
        Contender::new::<N>("endpoint", endpoints::hosted()),
        Contender::new::<N>("endpoint with a kernel's copies", endpoints::kernel::<true>()),
        Contender::new::<N>("halves", endpoints::hosted().map(Halves::from)),
        Contender::new::<N>(
            "halves with a kernel's copies",
            endpoints::kernel::<true>().map(Halves::from),
        ),
        Contender::new::<N>("halves with a fence", endpoints::kernel::<false>().map(Halves::from)),
    ]
}

fn queues<const N: usize>() -> Vec<Contender> {
    vec![
        Contender::new("rtrb", plain::rtrb::<N>()),
        Contender::new("heapless", plain::heapless::<N>()),
        Contender::new("crossbeam", plain::crossbeam::<N>()),
        Contender::new("takoude", plain::takoude::<N>()),
        Contender::new("nexus-queue", plain::nexus::<N>()),
    ]
}

/// The size of an item, with mpb's contenders and the queues for that size.
type Size = (usize, fn() -> Vec<Contender>, fn() -> Vec<Contender>);

const fn size<const N: usize>() -> Size {
    (N, ours::<N>, queues::<N>)
}

const SIZES: [Size; 4] = [size::<8>(), size::<48>(), size::<200>(), size::<1500>()];

struct Race {
    cpus: [usize; 2],
    rounds: usize,
    messages: u64,
}

impl Race {
    /// The leader's times, by round and then by contender.
    fn run(&self, pattern: Pattern, sides: [Vec<Side>; 2]) -> Vec<Vec<f64>> {
        let start = &Barrier::new(2);
        let run = |me: usize, mut sides: Vec<Side>| -> Vec<Vec<f64>> {
            let mut cpu = CpuSet::new();
            cpu.set(self.cpus[me]);
            sched_setaffinity(None, &cpu).expect("this process may use that CPU");
            let batch = Batch { pattern, messages: self.messages, leads: me == 0, start };
            (0..self.rounds).map(|_| sides.iter_mut().map(|side| side(&batch)).collect()).collect()
        };
        let [leader, follower] = sides;
        thread::scope(|scope| {
            scope.spawn(|| run(1, follower));
            scope.spawn(|| run(0, leader)).join().expect("the leader ends well")
        })
    }

    fn report(&self, pattern: Pattern, (bytes, ours, queues): Size) {
        let (ours, queues) = (ours(), queues());
        let first_queue = ours.len();
        let (names, (leaders, followers)): (Vec<_>, _) =
            ours.into_iter().chain(queues).map(|it| (it.name, it.sides.into())).unzip();
        let rounds = self.run(pattern, [leaders, followers]);
        let time = |contender: usize| median(rounds.iter().map(|round| round[contender]));
        let best = (first_queue..names.len()).min_by(|&a, &b| time(a).total_cmp(&time(b)));
        let best = best.expect("there are queues");
        let (queue, queue_ns) = (names[best], time(best));
        for (contender, name) in names[..first_queue].iter().enumerate() {
            let ns = time(contender);
            let ratio = median(rounds.iter().map(|round| round[contender] / round[best]));
            println!("{pattern},{bytes},{name},{ns:.1},{queue},{queue_ns:.1},{ratio:.3}");
        }
    }
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn two_cpus() -> Result<[usize; 2]> {
    let allowed = sched_getaffinity(None)?;
    let mut cpus = (0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu));
    let (Some(first), Some(second)) = (cpus.next(), cpus.next()) else {
        bail!("the queues only spin, so they need two CPUs");
    };
    Ok([first, second])
}

fn main() -> Result<()> {
    let all = [Pattern::Echo, Pattern::Stream].map(|pattern| SIZES.map(|size| (pattern, size)));
    let call: Size = (8, calls::ours, calls::mailboxes);
    let all = &[all.as_flattened(), &[(Pattern::Call, call)]].concat();
    let mut race = Race { cpus: two_cpus()?, rounds: 41, messages: 20_000 };
    let mut cases = Vec::new();
    for argument in std::env::args().skip(1) {
        match argument.as_str() {
            // `cargo bench` passes it.
            "--bench" => {}
            "--quick" => (race.rounds, race.messages) = (1, 4),
            name => {
                let case =
                    all.iter().find(|(pattern, size)| format!("{pattern},{}", size.0) == name);
                ensure!(case.is_some(), "there is no case `{name}`\n{USAGE}");
                cases.extend(case);
            }
        }
    }
    println!("pattern,bytes,contender,ns,queue,queue_ns,ratio");
    for &(pattern, size) in if cases.is_empty() { all } else { &cases } {
        race.report(pattern, size);
    }
    Ok(())
}
