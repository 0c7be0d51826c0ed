//! Deadlines, and transfers that are given up halfway.

use core::mem;
use core::time::Duration;

use mpb::{Endpoint, Error, Platform, Rank, Source, Tag};

use crate::outcome::Outcome;
use crate::pattern::fill;
use crate::roles::{Role, await_release, release, require_barrier, role};
use crate::transfer::{
    AFTER_FILLING, UNTOUCHED, check_numbered, drain_lane, fill_lane, is_untouched, long_len,
    recv_numbered, send_numbered,
};

cases![
    every_wait_for_a_message_times_out,
    every_wait_for_room_times_out,
    a_deadline_that_has_passed_still_takes_what_is_there,
    a_send_given_up_halfway_gives_all_or_an_error,
    a_receive_given_up_halfway_loses_nothing,
];

/// What these calls wait for never comes, so no case depends on how long this is.
const BRIEFLY: Duration = Duration::from_millis(1);

/// Fails the case unless `$call` on a view of `$ep` times out waiting for `$source`, and not early.
macro_rules! check_times_out {
    ($ep:ident.$call:ident($($argument:expr),*), $source:expr) => {{
        let deadline = $ep.now() + BRIEFLY;
        check_err!($ep.until(deadline).$call($($argument),*), Error::TimedOut($source.into()));
        check!($ep.now() >= deadline);
    }};
}

fn every_wait_for_a_message_times_out<P: Platform>(ep: &mut Endpoint<P>, _: &mut [u8]) -> Outcome {
    let mut buffer = [0u8; 4];
    match role(ep)? {
        Role::Sender { to } => {
            await_release(ep, to)?;
            await_release(ep, to)?;
            send_numbered(ep, to, 0, &mut buffer)?;
        }
        Role::Receiver { from } => {
            check_times_out!(ep.recv(from, &mut buffer), from);
            check_times_out!(ep.recv(Source::Any, &mut buffer), Source::Any);
            check_times_out!(ep.probe(from), from);
            let timed_out = Error::TimedOut(from.into());
            // The earlier of two deadlines holds.
            check_err!(ep.within(BRIEFLY).within(Duration::MAX).recv_value::<u32>(from), timed_out);
            release(ep, from)?;

            let mut unused = ();
            let mut brief = ep.within(BRIEFLY);
            let mut requests = brief.requests::<1>();
            requests.post_recv(from, &mut unused)?;
            check_err!(requests.finish(), timed_out);
            drop(brief);

            let mut requests = ep.requests::<1>();
            let request = requests.post_recv(from, &mut buffer)?;
            check_times_out!(requests.wait(request), from);
            check_times_out!(requests.wait_any(), from);
            check_times_out!(requests.wait_all(), from);
            // The request is still pending, and no deadline is left behind.
            release(&mut requests, from)?;
            let done = requests.wait(request)?;
            check_numbered(done.result?, 0, done.buffer.message())?;
        }
        Role::Bystander => {}
    }
    Ok(())
}

/// Nothing of these sends has left, so nothing of them arrives.
fn every_wait_for_room_times_out<P: Platform>(ep: &mut Endpoint<P>, _: &mut [u8]) -> Outcome {
    require_barrier(ep)?;
    let (lost, last) = (AFTER_FILLING, usize::from(AFTER_FILLING.0) + 1);
    match role(ep)? {
        Role::Sender { to } => {
            // Room that earlier cases gave back may still be on its way.
            ep.send_sync(to, Tag(0), &())?;
            fill_lane(ep, to)?;
            check_times_out!(ep.send(to, lost, &()), to);
            check_times_out!(ep.send_sync(to, lost, &()), to);
            check_times_out!(ep.send_parts(to, lost, &1u8, &2u8), to);
            check_times_out!(ep.sendrecv(to, lost, &(), to, &mut ()), to);
            ep.barrier()?;
            send_numbered(ep, to, last, &mut [])?;
        }
        Role::Receiver { from } => {
            recv_numbered(ep, from, 0, &mut [])?;
            ep.barrier()?;
            drain_lane(ep, from, 0)?;
            recv_numbered(ep, from, last, &mut [])?;
        }
        Role::Bystander => ep.barrier()?,
    }
    Ok(())
}

fn a_deadline_that_has_passed_still_takes_what_is_there<P: Platform>(
    ep: &mut Endpoint<P>,
    _: &mut [u8],
) -> Outcome {
    match role(ep)? {
        Role::Sender { to } => send_numbered(&mut ep.within(Duration::ZERO), to, 0, &mut [0])?,
        Role::Receiver { from } => {
            ep.probe(from)?;
            recv_numbered(&mut ep.within(Duration::ZERO), from, 0, &mut [0])?;
        }
        Role::Bystander => {}
    }
    Ok(())
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Ending {
    Dropped,
    Forgotten,
    TimedOut,
}

const ENDINGS: [Ending; 3] = [Ending::Dropped, Ending::Forgotten, Ending::TimedOut];

impl Ending {
    fn end<R>(self, requests: R) {
        if self == Ending::Forgotten { mem::forget(requests) } else { drop(requests) }
    }
}

/// The receiver takes nothing until the sender has given up.
fn a_send_given_up_halfway_gives_all_or_an_error<P: Platform>(
    ep: &mut Endpoint<P>,
    scratch: &mut [u8],
) -> Outcome {
    require_barrier(ep)?;
    let len = long_len(ep, scratch.len())?;
    let buffer = &mut scratch[..len];
    for ending in ENDINGS {
        match role(ep)? {
            Role::Sender { to } => {
                begin_and_give_up(ep, to, fill(buffer, 0), ending)?;
                buffer.fill(0);
                ep.barrier()?;
                // A sender that has said it gave up need not send anything more to be understood.
                if ending != Ending::Forgotten {
                    await_release(ep, to)?;
                }
                ep.send_sync(to, Tag(1), fill(buffer, 1))?;
            }
            Role::Receiver { from } => {
                ep.barrier()?;
                match ep.recv(from, buffer) {
                    Ok(got) => check_numbered(got, 0, buffer)?,
                    aborted => check_err!(aborted, Error::Aborted(from)),
                }
                if ending != Ending::Forgotten {
                    release(ep, from)?;
                }
                recv_numbered(ep, from, 1, buffer)?;
            }
            Role::Bystander => ep.barrier()?,
        }
    }
    Ok(())
}

fn begin_and_give_up<P: Platform>(
    ep: &mut Endpoint<P>,
    to: Rank,
    data: &[u8],
    ending: Ending,
) -> Outcome {
    if ending == Ending::TimedOut {
        check_times_out!(ep.send_sync(to, Tag(0), data), to);
    } else {
        let mut requests = ep.requests::<1>();
        requests.post_send(to, Tag(0), data)?;
        ending.end(requests);
    }
    Ok(())
}

fn a_receive_given_up_halfway_loses_nothing<P: Platform>(
    ep: &mut Endpoint<P>,
    scratch: &mut [u8],
) -> Outcome {
    let len = long_len(ep, scratch.len() / 2)?;
    require!(len > 2 * ep.chunk_size() + ep.eager_limit(), "scratch for several chunks");
    let (abandoned, buffer) = scratch[..2 * len].split_at_mut(len);
    for ending in ENDINGS {
        match role(ep)? {
            Role::Sender { to } => {
                send_numbered(ep, to, 0, buffer)?;
                send_numbered(ep, to, 1, &mut [0])?;
            }
            Role::Receiver { from } => {
                ep.probe(from)?;
                if ending == Ending::TimedOut {
                    let timed_out = Error::TimedOut(from.into());
                    check_err!(ep.within(Duration::ZERO).recv(from, abandoned), timed_out);
                } else {
                    let mut requests = ep.requests::<1>();
                    requests.post_recv(from, &mut *abandoned)?;
                    ending.end(requests);
                }
                abandoned.fill(UNTOUCHED);
                recv_numbered(ep, from, 0, buffer)?;
                recv_numbered(ep, from, 1, &mut [0])?;
                check!(is_untouched(abandoned));
            }
            Role::Bystander => {}
        }
    }
    Ok(())
}
