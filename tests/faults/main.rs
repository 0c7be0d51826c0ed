//! Faults that shared-memory transports have shipped, each as a scenario with the right result.

mod caches;
mod counters;
mod edges;
mod fairness;
mod giving_up;
mod growth;
mod lanes;
mod leaving;
mod orderings;
mod restarts;
mod rig;
mod small;
mod starting;
mod wrong_core;

use std::time::Duration;

use mpb::{Endpoint, Error, Geometry, Platform, Rank, Tag};

use crate::rig::Rig;

const A: Rank = Rank(0);
const B: Rank = Rank(1);
const C: Rank = Rank(2);

/// A deadline that passes once nothing more can happen.
const MOMENT: Duration = Duration::from_secs(1);

/// A rig in each of the two geometries.
fn rigs(ranks: usize) -> [Rig; 2] {
    [Geometry::scc(ranks), Geometry::new(ranks)].map(Rig::new)
}

fn pattern(seed: usize, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed as u64).fill(&mut bytes);
    bytes
}

/// A message that is more than all of its sender's chunks hold.
fn huge(rig: &Rig) -> Vec<u8> {
    pattern(1, rig.geometry.mpb_size())
}

/// The next message, whatever its size.
fn next_message<P: Platform>(ep: &mut Endpoint<P>, from: Rank) -> Result<Vec<u8>, Error> {
    let mut message = vec![0; ep.probe(from)?.len];
    ep.recv(from, &mut message[..])?;
    Ok(message)
}

/// Sends the numbers from 0 up until the box is full, and returns how many it took.
fn fill_box<P: Platform>(ep: &mut Endpoint<P>, to: Rank) -> u32 {
    let refused = |number: u32| Some((number, ep.try_send(to, Tag(0), &number).err()?));
    let (count, error) = (0..=1024).find_map(refused).expect("a box has at most 1024 lines");
    assert_eq!(error, Error::WouldBlock);
    count
}

/// Receives what `fill_box` sent.
fn expect_numbers<P: Platform>(ep: &mut Endpoint<P>, from: Rank, numbers: std::ops::Range<u32>) {
    for number in numbers {
        assert_eq!(ep.recv_value(from).map(|(value, _)| value), Ok(number));
    }
}
