//! A parallel sample sort that checks its result.

use mpb::{Endpoint, Error, Max, Platform, Rank, Sum};

const KEYS_EACH: usize = 4096;
const SAMPLES_EACH: usize = 64;

/// The words of memory that a rank needs: its keys, room for twice as many, and all the samples.
pub const WORDS: usize = 3 * KEYS_EACH + Rank::LIMIT * SAMPLES_EACH;

/// Sorts random keys so that each rank ends up with one run of them. Returns their number.
///
/// # Panics
/// If they are then out of order, or not the same keys.
pub fn run<P: Platform>(ep: &mut Endpoint<P>, memory: &mut [u32; WORDS]) -> Result<usize, Error> {
    let (me, ranks) = (ep.rank().index(), ep.ranks());
    let (keys, rest) = memory.split_at_mut(KEYS_EACH);
    let (sorted, samples) = rest.split_at_mut(2 * KEYS_EACH);
    keys.iter_mut().zip(me * KEYS_EACH..).for_each(|(key, index)| *key = scramble(index as u32));

    // Every rank picks the same splitters from the same samples.
    let samples = &mut samples[..ranks * SAMPLES_EACH];
    ep.allgather(&keys[..SAMPLES_EACH], samples)?;
    samples.sort_unstable();
    keys.sort_unstable();
    let start_of = |rank: usize| match samples.get(rank * SAMPLES_EACH) {
        _ if rank == 0 => 0,
        Some(splitter) => keys.partition_point(|key| key < splitter),
        None => keys.len(),
    };

    let (sent, received) = (&mut [0; Rank::LIMIT][..ranks], &mut [0; Rank::LIMIT][..ranks]);
    (0..ranks).for_each(|rank| sent[rank] = start_of(rank + 1) - start_of(rank));
    ep.all_to_all(sent, received)?;
    let sorted = &mut sorted[..received.iter().sum()];
    ep.all_to_allv(keys, sent, sorted, received)?;
    sorted.sort_unstable();
    check(ep, keys, sorted)
}

fn check<P: Platform>(ep: &mut Endpoint<P>, before: &[u32], after: &[u32]) -> Result<usize, Error> {
    let digest = |keys: &[u32]| keys.iter().map(|&key| u64::from(scramble(key))).sum::<u64>();
    let digests = [digest(before), digest(after)];
    let mut totals = [0; 2];
    ep.allreduce(&digests, &mut totals, Sum)?;
    assert_eq!(totals[0], totals[1], "keys were lost or changed");

    let mut highest_before = [0];
    ep.exscan(&after[after.len() - 1..], &mut highest_before, Max)?;
    assert!(after.is_sorted() && highest_before[0] <= after[0], "out of order");
    ep.allreduce_value(after.len(), Sum)
}

/// A permutation of the numbers that looks random.
fn scramble(number: u32) -> u32 {
    (0..3).fold(number, |bits, _| (bits ^ bits >> 15).wrapping_mul(0x9e37_79b9))
}
