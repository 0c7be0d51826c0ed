//! A parallel sample sort that checks its result.

use mpb::{Endpoint, Error, Platform, Rank, Sum, Tag};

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

    // A message's length travels with it, so no counts need be swapped first.
    let mut len = 0;
    for distance in 0..ranks {
        let (to, from) = ((me + distance) % ranks, (me + ranks - distance) % ranks);
        let theirs = &keys[start_of(to)..start_of(to + 1)];
        let got =
            ep.sendrecv(Rank(to as u8), Tag(0), theirs, Rank(from as u8), &mut sorted[len..])?;
        len += got.len / size_of::<u32>();
    }
    sorted[..len].sort_unstable();
    check(ep, keys, &sorted[..len])
}

fn check<P: Platform>(ep: &mut Endpoint<P>, before: &[u32], after: &[u32]) -> Result<usize, Error> {
    let digest = |keys: &[u32]| keys.iter().map(|&key| u64::from(scramble(key))).sum::<u64>();
    let digests = [digest(before), digest(after)];
    let mut totals = [0; 2];
    ep.allreduce(&digests, &mut totals, Sum)?;
    assert_eq!(totals[0], totals[1], "keys were lost or changed");

    let (me, ranks, mut highest_before) = (ep.rank(), ep.ranks(), 0u32);
    let highest = after.last().expect("a rank gets at least the keys that were sampled for it");
    ep.sendrecv(me.next(ranks), Tag(1), highest, me.previous(ranks), &mut highest_before)?;
    assert!(after.is_sorted() && (me == Rank(0) || highest_before <= after[0]), "out of order");
    ep.allreduce_value(after.len(), Sum)
}

/// A permutation of the numbers that looks random.
fn scramble(number: u32) -> u32 {
    (0..3).fold(number, |bits, _| (bits ^ bits >> 15).wrapping_mul(0x9e37_79b9))
}
