//! What keeps moving while a rank waits, or while a peer does nothing.

use mpb::{Endpoint, Platform, Rank, Source, Tag};

use crate::outcome::Outcome;
use crate::pattern::fill;
use crate::roles::{Role, await_release, release, require_barrier, role};
use crate::transfer::{check_numbered, long_len, recv_numbered, send_numbered};

cases![
    waiting_for_a_send_advances_the_receives,
    a_blocking_wildcard_advances_the_sends,
    testing_the_last_request_advances_the_first,
    progress_says_when_it_did_nothing,
    a_slow_peer_does_not_hold_up_the_others,
    two_slow_peers_do_not_either,
];

/// Both ranks wait for their send first, which only the other's receive can complete.
fn waiting_for_a_send_advances_the_receives<P: Platform>(
    ep: &mut Endpoint<P>,
    scratch: &mut [u8],
) -> Outcome {
    let len = long_len(ep, scratch.len() / 2)?;
    let (out, into) = scratch[..2 * len].split_at_mut(len);
    let (Role::Sender { to: peer } | Role::Receiver { from: peer }) = role(ep)? else {
        return Ok(());
    };
    let me = ep.rank();
    let mut requests = ep.requests::<2>();
    let sent = requests.post_send_sync(peer, Tag(me.0.into()), fill(out, me.index()))?;
    let received = requests.post_recv(peer, &mut *into)?;
    requests.wait(sent)?.result?;
    let got = requests.wait(received)?.result?;
    drop(requests);
    check_numbered(got, peer.index(), into)
}

/// iRCCE's spins without pushing its queues, so it hangs if the peer waits for a posted send.
fn a_blocking_wildcard_advances_the_sends<P: Platform>(
    ep: &mut Endpoint<P>,
    scratch: &mut [u8],
) -> Outcome {
    let len = long_len(ep, scratch.len() / 2)?;
    let (first, second) = scratch[..2 * len].split_at_mut(len);
    match role(ep)? {
        Role::Sender { to } => {
            recv_numbered(ep, to, 0, first)?;
            recv_numbered(ep, to, 1, second)?;
            send_numbered(ep, to, 2, &mut [])?;
        }
        Role::Receiver { from } => {
            let mut requests = ep.requests::<2>();
            requests.post_send(from, Tag(0), fill(first, 0))?;
            requests.post_send(from, Tag(1), fill(second, 1))?;
            recv_numbered(&mut requests, Source::Any, 2, &mut [])?;
            requests.finish()?;
        }
        Role::Bystander => {}
    }
    Ok(())
}

/// In iRCCE only the head of a queue advances when tested, so polling any other never ends.
fn testing_the_last_request_advances_the_first<P: Platform>(
    ep: &mut Endpoint<P>,
    _: &mut [u8],
) -> Outcome {
    let mut buffers = [[0u8; 4]; 2];
    match role(ep)? {
        Role::Sender { to } => {
            await_release(ep, to)?;
            (0..2).try_for_each(|number| send_numbered(ep, to, number, &mut buffers[0]))?;
        }
        Role::Receiver { from } => {
            let mut requests = ep.requests::<2>();
            let [first, last] = buffers.each_mut().map(|buffer| requests.post_recv(from, buffer));
            release(&mut requests, from)?;
            for (request, number) in [(last?, 1), (first?, 0)] {
                let done = loop {
                    if let Some(done) = requests.test(request)? {
                        break done;
                    }
                };
                check_numbered(done.result?, number, done.buffer.message())?;
            }
        }
        Role::Bystander => {}
    }
    Ok(())
}

fn progress_says_when_it_did_nothing<P: Platform>(ep: &mut Endpoint<P>, _: &mut [u8]) -> Outcome {
    let mut buffer = [0u8; 4];
    match role(ep)? {
        Role::Sender { to } => {
            await_release(ep, to)?;
            send_numbered(ep, to, 0, &mut buffer)?;
        }
        Role::Receiver { from } => {
            let mut requests = ep.requests::<1>();
            requests.post_recv(from, &mut buffer)?;
            // The first few may finish what earlier cases began.
            check!((0..100).any(|_| !requests.progress()));
            check!(requests.test_any().is_none());
            release(&mut requests, from)?;
            while !requests.progress() {}
            requests.finish()?;
        }
        Role::Bystander => {}
    }
    Ok(())
}

fn a_slow_peer_does_not_hold_up_the_others<P: Platform>(
    ep: &mut Endpoint<P>,
    scratch: &mut [u8],
) -> Outcome {
    require!(ep.ranks() >= 3, "three ranks");
    talk_past(ep, scratch, &[Rank(2)])
}

/// Between them they hold every chunk, which leaves only the fast box.
fn two_slow_peers_do_not_either<P: Platform>(ep: &mut Endpoint<P>, scratch: &mut [u8]) -> Outcome {
    require!(ep.ranks() >= 4, "four ranks");
    talk_past(ep, scratch, &[Rank(2), Rank(3)])
}

/// Rank 1 sends as much as it can to ranks that do not receive, and then swaps long messages with 0.
fn talk_past<P: Platform>(ep: &mut Endpoint<P>, scratch: &mut [u8], slow: &[Rank]) -> Outcome {
    require_barrier(ep)?;
    let len = long_len(ep, scratch.len() / 4)?;
    let (passing, stuck) = scratch.split_at_mut(len);
    let stuck_len = stuck.len().min(17 * ep.chunk_size());
    let stuck = &mut stuck[..stuck_len];
    match ep.rank() {
        Rank(0) => {
            recv_numbered(ep, Rank(1), 1, passing)?;
            send_numbered(ep, Rank(1), 2, passing)?;
            ep.barrier()?;
        }
        Rank(1) => {
            let stuck = fill(stuck, 0);
            let mut requests = ep.requests::<2>();
            for &peer in slow {
                requests.post_send(peer, Tag(0), stuck)?;
            }
            while requests.progress() {}
            send_numbered(&mut requests, Rank(0), 1, passing)?;
            recv_numbered(&mut requests, Rank(0), 2, passing)?;
            requests.barrier()?;
            requests.finish()?;
        }
        me => {
            ep.barrier()?;
            if slow.contains(&me) {
                recv_numbered(ep, Rank(1), 0, stuck)?;
            }
        }
    }
    Ok(())
}
