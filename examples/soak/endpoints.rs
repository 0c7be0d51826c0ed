//! Messages of mixed sizes among all ranks. A message's tag is its number on its lane, and decides its bytes.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use mpb::{Error, Rank, Source, Tag};

use crate::tally::Tally;

const LONGEST: usize = 200_000;

fn message(pool: &[u8], from: Rank, Tag(number): Tag) -> &[u8] {
    let mut rng = fastrand::Rng::with_seed(u64::from(from.0) << 16 | u64::from(number));
    let most = match rng.u16(..1000) {
        0 => LONGEST,
        1..100 => 2400,
        _ => 96,
    };
    &pool[rng.usize(..LONGEST)..][..rng.usize(..=most)]
}

/// What a rank knows of its lane with another.
#[derive(Clone)]
struct Lane {
    to_send: u16,
    is_sending: bool,
    /// Unknown at the start, and once a restart has been reported.
    due: Option<u16>,
}

/// Fails for any error that no kill accounts for.
fn note(error: Error, lanes: &mut [Lane]) -> Result<()> {
    match error {
        Error::Restarted(rank) => lanes[rank.index()].due = None,
        Error::WouldBlock | Error::TimedOut(_) | Error::Gone(_) => {}
        _ => bail!(error),
    }
    Ok(())
}

pub fn run(mut tally: Tally) -> Result<()> {
    let (mut pool, mut buffer) = (vec![0; 2 * LONGEST], vec![0u8; LONGEST]);
    fastrand::Rng::with_seed(0).fill(&mut pool);
    let mut ep = mpb::hosted::join()?;
    let (me, limit) = (ep.rank(), ep.eager_limit());
    let mut lanes =
        vec![Lane { to_send: fastrand::u16(..), is_sending: false, due: None }; ep.ranks()];
    let (mut ep, mut posted) = (ep.requests::<255>(), Vec::new());
    loop {
        for to in Rank::all(lanes.len()) {
            while let Lane { to_send, is_sending: false, .. } = lanes[to.index()] {
                let bytes = message(&pool, me, Tag(to_send));
                if bytes.len() > limit {
                    posted.push((ep.post_send(to, Tag(to_send), bytes)?, to));
                    lanes[to.index()].is_sending = true;
                } else if let Err(error) = ep.try_send(to, Tag(to_send), bytes) {
                    note(error, &mut lanes)?;
                    break;
                }
                lanes[to.index()].to_send = to_send.wrapping_add(1);
            }
        }
        // Those who are sent nothing would otherwise never send.
        for turn in 0..2000 {
            let wait = Duration::from_micros(if turn == 0 { 500 } else { 0 });
            let found = ep.within(wait).probe(Source::Any);
            let got = match found
                .and_then(|it| ep.within(Duration::from_secs(60)).recv(it.from, &mut buffer[..]))
            {
                Ok(got) => got,
                Err(error) => {
                    note(error, &mut lanes)?;
                    break;
                }
            };
            let due = lanes[got.from.index()].due.replace(got.tag.0.wrapping_add(1));
            ensure!(due.is_none_or(|due| due == got.tag.0), "{got:?} came in place of {due:?}");
            ensure!(buffer[..got.len] == *message(&pool, got.from, got.tag), "{got:?} is damaged");
            tally.add();
        }
        while let Some(done) = ep.test_any() {
            for (_, to) in posted.extract_if(.., |it| it.0 == done.request) {
                lanes[to.index()].is_sending = false;
            }
            done.result.map(drop).or_else(|error| note(error, &mut lanes))?;
        }
        tally.check()?;
    }
}
