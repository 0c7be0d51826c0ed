//! The order in which messages arrive, and in which receives get them.

use mpb::{Endpoint, Error, Lane, Platform, Rank, Source, Tag};

use crate::outcome::Outcome;
use crate::pattern::fill;
use crate::roles::{Role, await_release, release, require_barrier, role};
use crate::transfer::{
    AFTER_FILLING, check_numbered, drain_lane, fill_lane, long_len, recv_numbered, send_numbered,
};

cases![
    mixed_sizes_arrive_in_the_order_sent,
    a_tiny_message_does_not_overtake_a_queued_large_one,
    lanes_are_independent,
    receives_are_matched_in_the_order_posted,
    a_wildcard_serves_its_sources_in_turn,
    a_wildcard_keeps_the_messages_of_all_ranks_apart,
];

/// Enough to lap a fast box several times, with records that straddle its end.
fn mixed_sizes_arrive_in_the_order_sent<P: Platform>(
    ep: &mut Endpoint<P>,
    scratch: &mut [u8],
) -> Outcome {
    let (limit, long) = (ep.eager_limit(), long_len(ep, scratch.len())?);
    for number in 0..200 {
        let len = match number % 7 {
            0 if number % 5 == 0 => long,
            0 => limit + 1,
            1 | 4 => number * 251 % (limit + 1),
            _ => number % 24,
        };
        match role(ep)? {
            Role::Sender { to } => send_numbered(ep, to, number, &mut scratch[..len])?,
            Role::Receiver { from } => recv_numbered(ep, from, number, &mut scratch[..len])?,
            Role::Bystander => {}
        }
    }
    Ok(())
}

fn a_tiny_message_does_not_overtake_a_queued_large_one<P: Platform>(
    ep: &mut Endpoint<P>,
    scratch: &mut [u8],
) -> Outcome {
    require_barrier(ep)?;
    let (len, large) = (long_len(ep, scratch.len())?, usize::from(AFTER_FILLING.0));
    match role(ep)? {
        Role::Sender { to } => {
            fill_lane(ep, to)?;
            let mut requests = ep.requests::<1>();
            requests.post_send(to, AFTER_FILLING, fill(&mut scratch[..len], large))?;
            requests.barrier()?;
            await_release(&mut requests, to)?;
            send_numbered(&mut requests, to, large + 1, &mut [0])?;
            requests.finish()?;
        }
        Role::Receiver { from } => {
            ep.barrier()?;
            recv_numbered(ep, from, 0, &mut [])?;
            release(ep, from)?;
            drain_lane(ep, from, 1)?;
            recv_numbered(ep, from, large, &mut scratch[..len])?;
            recv_numbered(ep, from, large + 1, &mut [0])?;
        }
        Role::Bystander => ep.barrier()?,
    }
    Ok(())
}

/// A long message waits on the first lane while others pass on all the rest.
fn lanes_are_independent<P: Platform>(ep: &mut Endpoint<P>, scratch: &mut [u8]) -> Outcome {
    let lanes = ep.geometry().user_lanes();
    require!(lanes >= 2, "two user lanes");
    let (waiting, passing) = scratch.split_at_mut(scratch.len() / 2);
    let (stuck_len, len) =
        (waiting.len().min(ep.geometry().mpb_size()), long_len(ep, waiting.len())?);
    let (waiting, passing) = (&mut waiting[..stuck_len], &mut passing[..len]);
    let other_lanes = (1..lanes).map(|lane| (Lane(lane as u8), lane));
    match role(ep)? {
        Role::Sender { to } => {
            let mut requests = ep.requests::<1>();
            requests.post_send(to, Tag(0), fill(waiting, 0))?;
            await_release(&mut requests, to)?;
            for (lane, number) in other_lanes {
                send_numbered(&mut requests, to.on(lane), number, passing)?;
            }
            requests.finish()?;
        }
        Role::Receiver { from } => {
            ep.probe(from)?;
            check_err!(ep.try_probe(Source::Any.on(Lane(1))), Error::WouldBlock);
            release(ep, from)?;
            for (lane, number) in other_lanes {
                recv_numbered(ep, Source::Any.on(lane), number, passing)?;
            }
            recv_numbered(ep, from, 0, waiting)?;
        }
        Role::Bystander => {}
    }
    Ok(())
}

/// In iRCCE a newer named receive beats an older wildcard, and so does a newer wildcard that is
/// tested first. Here three are posted and a fourth blocks, in every mix of the two kinds.
fn receives_are_matched_in_the_order_posted<P: Platform>(
    ep: &mut Endpoint<P>,
    scratch: &mut [u8],
) -> Outcome {
    let long = long_len(ep, scratch.len() / 4)?;
    for wildcards in 0..16 {
        let len = if wildcards % 5 == 1 { long } else { 3 };
        let (posted, last) = scratch[..4 * len].split_at_mut(3 * len);
        match role(ep)? {
            Role::Sender { to } => {
                await_release(ep, to)?;
                (0..4).try_for_each(|number| send_numbered(ep, to, number, last))?;
            }
            Role::Receiver { from } => {
                let source =
                    |n: usize| if wildcards >> n & 1 == 1 { Source::Any } else { from.into() };
                let mut requests = ep.requests::<3>();
                let mut handles = [None; 3];
                for (number, buffer) in posted.chunks_mut(len).enumerate() {
                    handles[number] = Some(requests.post_recv(source(number), buffer)?);
                }
                release(&mut requests, from)?;
                recv_numbered(&mut requests, source(3), 3, last)?;
                for (request, number) in handles.into_iter().flatten().rev().zip([2, 1, 0]) {
                    let done = requests.wait(request)?;
                    check_numbered(done.result?, number, done.buffer.message())?;
                }
            }
            Role::Bystander => {}
        }
    }
    Ok(())
}

/// iRCCE starts each search at rank 0, and starves the higher ranks.
fn a_wildcard_serves_its_sources_in_turn<P: Platform>(
    ep: &mut Endpoint<P>,
    _: &mut [u8],
) -> Outcome {
    const ROUNDS: usize = 5;
    require!(ep.ranks() >= 3, "three ranks");
    let sources = [Rank(1), Rank(0).previous(ep.ranks())];
    if sources.contains(&ep.rank()) {
        (0..=ROUNDS).try_for_each(|number| send_numbered(ep, Rank(0), number, &mut [0]))?;
    } else if ep.rank() == Rank(0) {
        let mut previous = None;
        for turn in 0..2 * ROUNDS {
            sources.into_iter().try_for_each(|source| ep.probe(source).map(drop))?;
            let (seen, mut byte) = (ep.probe(Source::Any)?, [0]);
            let got = ep.recv(Source::Any, &mut byte)?;
            check_eq!(got, seen, turn);
            check!(previous.replace(got.from) != Some(got.from), turn);
            check_numbered(got, turn / 2, &byte)?;
        }
        sources.into_iter().try_for_each(|source| recv_numbered(ep, source, ROUNDS, &mut [0]))?;
    }
    Ok(())
}

/// Each rank sends a long message and then a short one, and two receives are pending at a time.
fn a_wildcard_keeps_the_messages_of_all_ranks_apart<P: Platform>(
    ep: &mut Endpoint<P>,
    scratch: &mut [u8],
) -> Outcome {
    require!(ep.ranks() >= 2, "two ranks");
    let len = long_len(ep, scratch.len() / 2)?.min(2 * ep.chunk_size().max(ep.eager_limit()));
    let (first, second) = scratch[..2 * len].split_at_mut(len);
    let (me, ranks) = (ep.rank().index(), ep.ranks());
    if me != 0 {
        send_numbered(ep, Rank(0), 2 * me, first)?;
        return Ok(send_numbered(ep, Rank(0), 2 * me + 1, &mut [0])?);
    }
    let mut heard = [0u8; Rank::LIMIT];
    for _ in 1..ranks {
        let mut requests = ep.requests::<2>();
        let older = requests.post_recv(Source::Any, first)?;
        let newer = requests.post_recv(Source::Any, second)?;
        for request in [older, newer] {
            let done = requests.wait(request)?;
            let (got, message) = (done.result?, done.buffer.message());
            let count = &mut heard[got.from.index()];
            check_numbered(got, 2 * got.from.index() + usize::from(*count), message)?;
            check_eq!(got.len, if *count == 0 { len } else { 1 }, got.from.0);
            *count += 1;
        }
    }
    check!(heard[1..ranks].iter().all(|&count| count == 2));
    Ok(())
}
