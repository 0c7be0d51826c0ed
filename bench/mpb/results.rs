//! The calls of `bench/mpi_results.c`, on the same random inputs. Each rank prints a digest of what
//! each call gave it.

use std::collections::BTreeMap;

use anyhow::Result;
use mpb::{AnyPlace, Place, Rank, Source, Sum, Tag, Unexpected};

use crate::Endpoint;

const SEEDS: usize = 20;
const LONGEST: usize = 700;
const MESSAGES: usize = 6;

fn mix(seed: usize, a: usize, b: usize) -> u32 {
    let word = (seed * 1_000_003 + a * 10_007 + b + 1) as u32;
    (0..3).fold(word, |bits, _| (bits ^ bits >> 15).wrapping_mul(0x9e37_79b9))
}

/// The elements from one rank to another: none, a few or many.
fn count(seed: usize, from: usize, to: usize) -> usize {
    let bits = mix(seed, from, to) as usize;
    (bits >> 8) % [1, 5, 40, LONGEST][bits >> 30]
}

/// Composes `x -> a * x + b` in 16 bits, which is not commutative.
fn compose(earlier: u32, later: u32) -> u32 {
    let factor = later >> 16 | 1;
    ((earlier >> 16 | 1) * factor) << 16 | ((earlier & 0xffff) * factor + (later & 0xffff)) & 0xffff
}

pub fn print(ep: &mut Endpoint) -> Result<()> {
    let (me, mut digests) = (ep.rank(), BTreeMap::<&str, u32>::new());
    let mut note = |call, words: &[u32]| {
        let digest = digests.entry(call).or_default();
        *digest = words
            .iter()
            .fold(*digest, |sum, word| (sum ^ word).wrapping_mul(0x0100_0193).wrapping_add(1));
    };
    for seed in 0..SEEDS {
        let input: Vec<_> =
            (0..ep.ranks() * LONGEST).map(|index| mix(seed, 100 + me.index(), index)).collect();
        collectives(ep, seed, &input, &mut note)?;
        messages(ep, seed, &input, &mut note)?;
    }
    digests.iter().for_each(|(call, digest)| println!("{call} {me} {digest:08x}"));
    Ok(())
}

type Note<'n> = &'n mut dyn FnMut(&'static str, &[u32]);

fn collectives(ep: &mut Endpoint, seed: usize, input: &[u32], note: Note) -> Result<()> {
    let (me, ranks) = (ep.rank().index(), ep.ranks());
    let root = Rank((seed % ranks) as u8);
    let to = |to| -> Vec<_> { (0..ranks).map(|from| count(seed, from, to)).collect() };
    let (counts, received) = (to(root.index()), to(me));
    let sent: Vec<_> = (0..ranks).map(|to| count(seed, me, to)).collect();
    let (mine, total, len) = (counts[me], counts.iter().sum(), count(seed, 50, 50));
    let mut check = |name, len, call: &mut dyn FnMut(&mut [u32]) -> Result<(), mpb::Error>| {
        let mut output = vec![0; len];
        call(&mut output).map(|()| note(name, &output))
    };
    check("gatherv", total, &mut |output| ep.gatherv(root, &input[..mine], output, &counts))?;
    check("scatterv", mine, &mut |output| ep.scatterv(root, &input[..total], &counts, output))?;
    check("allgatherv", total, &mut |output| ep.allgatherv(&input[..mine], output, &counts))?;
    let blocks = &input[..sent.iter().sum()];
    check("alltoallv", received.iter().sum(), &mut |output| {
        ep.all_to_allv(blocks, &sent, output, &received)
    })?;
    check("scan", len, &mut |output| ep.scan(&input[..len], output, Sum))?;
    check("scan", len, &mut |output| ep.scan(&input[..len], output, compose))?;
    check("exscan", len, &mut |output| ep.exscan(&input[..len], output, compose))?;
    check("reduce_scatter", mine, &mut |output| {
        ep.reduce_scatter(&input[..total], &counts, output, Sum)
    })?;
    check("reduce_scatter", mine, &mut |output| {
        ep.reduce_scatter(&input[..total], &counts, output, compose)
    })?;
    Ok(())
}

fn messages(ep: &mut Endpoint, seed: usize, input: &[u32], note: Note) -> Result<()> {
    let (me, ranks, mut output) = (ep.rank(), ep.ranks(), [0u32; LONGEST]);
    let (previous, tag) =
        (me.previous(ranks), |from: Rank, n| Tag((mix(seed, from.index(), n) % 3) as u16));
    let mut unexpected = Unexpected::new(vec![0; 64 << 10]);
    let mut matching = ep.matching(&mut unexpected);
    let mut requests = matching.requests::<MESSAGES>();
    for n in 0..MESSAGES {
        requests.post_send(
            me.next(ranks),
            tag(me, n),
            &input[n..][..count(seed, me.index(), n).saturating_sub(n)],
        )?;
    }
    for n in (0..MESSAGES).rev() {
        let from = if n % 2 == 0 { Source::Any } else { previous.into() };
        let probed = requests.probe_tagged(from, tag(previous, n))?;
        let got = requests.recv_tagged(from, tag(previous, n), &mut output)?;
        note("probe", &[probed.from.0.into(), probed.count::<u32>() as u32]);
        note("recv", &output[..got.count::<u32>()]);
    }
    requests.finish()?;

    let choice = mix(seed, 200, me.index());
    let group = ep.split((choice >> 31) as u16, (choice >> 8 & 3) as u16)?;
    let mut team = ep.among(&group)?;
    let next = Place((team.place().0 + 1) % team.size());
    let (Place(from), _) = team.sendrecv(next, Tag(0), &input[0], AnyPlace, &mut output[0])?;
    note("group", &[from as u32, output[0]]);
    Ok(ep.barrier()?)
}
