//! Checksummed messages of mixed sizes among all ranks. `cargo xtask soak` runs it.
//!
//! Each rank prints `pid N` at its start. Rank 0 prints `sent N` now and then, and `received N` last.

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use mpb::{Rank, Source, Sum, Tag};
use zerocopy::IntoBytes;

/// The messages that a rank has under way at a time.
const BATCH: usize = 64;
const MOST_WORDS: usize = 25_000;

fn checksum(from: Rank, words: &[u64]) -> u64 {
    words.iter().fold(from.0.into(), |sum, word| {
        (sum ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29)
    })
}

/// Makes `message` a checksum, its `number` on its lane, and mostly only a few words more.
fn compose(message: &mut Vec<u64>, from: Rank, number: u64, rng: &mut Rng) {
    let most = match rng.u16(..1000) {
        0 => MOST_WORDS,
        1..100 => 300,
        _ => 12,
    };
    message.clear();
    message.extend([0, number]);
    message.extend((2..rng.usize(..=most)).map(|_| rng.u64(..)));
    message[0] = checksum(from, &message[1..]);
}

fn main() -> Result<()> {
    let total: u64 = std::env::args().nth(1).context("usage: soak MESSAGES")?.parse()?;
    let mut ep = mpb::hosted::attach()?;
    println!("pid {}", std::process::id());
    let (me, ranks) = (ep.rank(), ep.ranks());
    let (mut sent, mut received) = (vec![0; ranks], vec![0; ranks]);
    let (mut outgoing, mut incoming) = (vec![Vec::new(); BATCH], vec![0u64; MOST_WORDS]);
    // All ranks shift by the same distances, so each is sent as many messages as it sends.
    let (mut distances, mut rng) = (Rng::with_seed(0), Rng::with_seed(me.0.into()));
    let per_round = (BATCH * ranks) as u64;

    for round in 0..total.div_ceil(per_round) {
        let mut requests = ep.requests::<BATCH>();
        for message in &mut outgoing {
            let to = (me.index() + distances.usize(..ranks)) % ranks;
            compose(message, me, sent[to], &mut rng);
            sent[to] += 1;
            requests.post_send(Rank(to as u8), Tag(0), message.as_bytes())?;
        }
        let mut receive = || -> Result<()> {
            let got = requests.recv(Source::Any, &mut incoming[..])?;
            let (from, words) = (got.from, &incoming[..got.len / size_of::<u64>()]);
            ensure!(words[0] == checksum(from, &words[1..]), "damaged, from rank {from}");
            ensure!(words[1] == received[from.index()], "lost or out of order, from rank {from}");
            received[from.index()] += 1;
            Ok(())
        };
        (0..BATCH).try_for_each(|_| receive())?;
        // No rank starts the next round before this one's messages have all been received.
        requests.barrier()?;
        requests.finish()?;
        if me == Rank(0) && round % 256 == 0 {
            println!("sent {}", round * per_round);
        }
    }
    let mut expected = vec![0; ranks];
    ep.all_to_all(&sent[..], &mut expected[..])?;
    ensure!(expected == received, "rank {me} missed the last messages");
    let all = ep.allreduce_value(received.iter().sum::<u64>(), Sum)?;
    if me == Rank(0) {
        println!("received {all}");
    }
    Ok(())
}
