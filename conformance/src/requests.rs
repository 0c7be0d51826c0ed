//! Posting, testing, waiting for and cancelling requests.

use mpb::{Endpoint, Error, Platform, Source, Tag};

use crate::outcome::Outcome;
use crate::pattern::fill;
use crate::roles::{Role, await_release, release, require_barrier, role};
use crate::transfer::{
    AFTER_FILLING, UNTOUCHED, check_numbered, drain_lane, fill_lane, is_untouched, long_len,
    recv_numbered, send_numbered,
};

cases![
    buffers_are_handed_back_for_reuse,
    a_full_set_says_so,
    a_request_is_done_only_once_it_has_its_message,
    wait_all_waits_for_all,
    a_failed_receive_leaves_the_message_to_the_next,
    a_cancelled_receive_is_gone_for_good,
    a_queued_send_can_be_cancelled,
    a_send_that_has_started_runs_on,
];

/// Two buffers go round on each side, through many more messages than there are slots.
fn buffers_are_handed_back_for_reuse<P: Platform>(
    ep: &mut Endpoint<P>,
    scratch: &mut [u8],
) -> Outcome {
    const MESSAGES: usize = 12;
    let (role, room) = (role(ep)?, long_len(ep, scratch.len() / 2)?);
    let len_of = |number: usize| if number % 3 == 1 { room } else { number };
    let mut unused = scratch[..2 * room].chunks_mut(room);
    let mut requests = ep.requests::<2>();
    let mut collected = 0;
    for number in 0..MESSAGES + 2 {
        let buffer = match (role, unused.next()) {
            (Role::Bystander, _) => return Ok(()),
            (_, Some(buffer)) => Some(buffer),
            (_, None) => {
                let done = requests.wait_any()?;
                let Some(done) = done else { fail!("a request is left") };
                check_numbered(done.result?, collected, done.buffer.message())?;
                check_eq!(done.buffer.message().len(), len_of(collected), collected);
                collected += 1;
                done.buffer.into_mut::<[u8]>()
            }
        };
        let Some(buffer) = buffer else { fail!("the buffer comes back as it was lent") };
        check_eq!(buffer.len(), room, number);
        match role {
            Role::Sender { to } if number < MESSAGES => {
                fill(buffer, number);
                let data = mpb::Buffer::from(buffer).first(len_of(number));
                requests.post_send(to, Tag(number as u16), data)?;
            }
            Role::Receiver { from } if number < MESSAGES => _ = requests.post_recv(from, buffer)?,
            _ => {}
        }
    }
    check!(requests.wait_any()?.is_none());
    Ok(())
}

fn a_full_set_says_so<P: Platform>(ep: &mut Endpoint<P>, _: &mut [u8]) -> Outcome {
    let me = ep.rank();
    let mut requests = ep.requests::<1>();
    let first = requests.post_send(me, Tag(0), &())?;
    check_err!(requests.post_send(me, Tag(9), &()), Error::TooManyRequests { capacity: 1 });
    recv_numbered(&mut requests, me, 0, &mut [])?;
    requests.wait(first)?.result?;
    let second = requests.post_send(me, Tag(1), &())?;
    // The slot is the same, but the request is not.
    check_err!(requests.wait(first), Error::NoSuchRequest);
    recv_numbered(&mut requests, me, 1, &mut [])?;
    check_eq!(requests.wait(second)?.request, second);
    Ok(())
}

/// iRCCE has a path on which a wildcard that is still unmatched tests as done.
fn a_request_is_done_only_once_it_has_its_message<P: Platform>(
    ep: &mut Endpoint<P>,
    _: &mut [u8],
) -> Outcome {
    let (mut first, mut second) = ([0u8; 4], [0u8; 4]);
    match role(ep)? {
        Role::Sender { to } => (0..2).try_for_each(|number| {
            await_release(ep, to)?;
            Outcome::Ok(send_numbered(ep, to, number, &mut first)?)
        })?,
        Role::Receiver { from } => {
            let mut requests = ep.requests::<2>();
            let named = requests.post_recv(from, &mut first)?;
            let wildcard = requests.post_recv(Source::Any, &mut second)?;
            for (number, request) in [named, wildcard].into_iter().enumerate() {
                check!(requests.test(wildcard)?.is_none(), number);
                release(&mut requests, from)?;
                let done = requests.wait(request)?;
                check_numbered(done.result?, number, done.buffer.message())?;
            }
        }
        Role::Bystander => {}
    }
    Ok(())
}

/// iRCCE's returns as soon as the head of a queue has finished.
fn wait_all_waits_for_all<P: Platform>(ep: &mut Endpoint<P>, scratch: &mut [u8]) -> Outcome {
    let (role, len) = (role(ep)?, long_len(ep, scratch.len() / 3)?);
    let mut requests = ep.requests::<3>();
    for (number, buffer) in scratch.chunks_exact_mut(len).take(3).enumerate() {
        match role {
            Role::Sender { to } => requests.post_send(to, Tag(number as u16), fill(buffer, number)),
            Role::Receiver { from } => requests.post_recv(from, buffer),
            Role::Bystander => return Ok(()),
        }?;
    }
    let mut count = 0;
    for done in requests.wait_all()? {
        check_numbered(done.result?, count, done.buffer.message())?;
        check_eq!(done.buffer.message().len(), len, count);
        count += 1;
    }
    check_eq!(count, 3, count);
    Ok(())
}

fn a_failed_receive_leaves_the_message_to_the_next<P: Platform>(
    ep: &mut Endpoint<P>,
    _: &mut [u8],
) -> Outcome {
    let (mut small, mut large) = ([0u8; 4], [0u8; 5]);
    match role(ep)? {
        Role::Sender { to } => send_numbered(ep, to, 0, &mut large)?,
        Role::Receiver { from } => {
            let mut requests = ep.requests::<2>();
            let failing = requests.post_recv(from, &mut small)?;
            let next = requests.post_recv(from, &mut large)?;
            let too_small = Error::BufferTooSmall { from, needed: 5, capacity: 4 };
            check_err!(requests.wait_all(), too_small);
            check_err!(requests.wait(failing)?.result, too_small);
            let done = requests.wait(next)?;
            check_numbered(done.result?, 0, done.buffer.message())?;
        }
        Role::Bystander => {}
    }
    Ok(())
}

/// iRCCE cannot cancel the first wildcard, which later writes to its buffer. It crashes on a second
/// cancel, and on testing a cancelled wildcard once a sender appears.
fn a_cancelled_receive_is_gone_for_good<P: Platform>(
    ep: &mut Endpoint<P>,
    _: &mut [u8],
) -> Outcome {
    for (is_wildcard, victim) in [(true, 0), (true, 1), (true, 2), (false, 0), (false, 1)] {
        let mut buffers = [[UNTOUCHED; 4]; 3];
        match role(ep)? {
            Role::Sender { to } => {
                await_release(ep, to)?;
                (0..3).try_for_each(|number| send_numbered(ep, to, number, &mut buffers[0]))?;
            }
            Role::Receiver { from } => {
                let source = if is_wildcard { Source::Any } else { from.into() };
                let mut requests = ep.requests::<3>();
                let [first, second, third] =
                    buffers.each_mut().map(|it| requests.post_recv(source, it));
                let cancelled = [first?, second?, third?][victim];
                check!(requests.cancel(cancelled)?.is_some(), victim);
                check_err!(requests.cancel(cancelled), Error::NoSuchRequest);
                release(&mut requests, from)?;
                requests.probe(from)?;
                check_err!(requests.test(cancelled), Error::NoSuchRequest);
                for (number, done) in requests.wait_all()?.enumerate() {
                    check_numbered(done.result?, number, done.buffer.message())?;
                }
                drop(requests);
                check!(is_untouched(&buffers[victim]), victim);
                recv_numbered(ep, from, 2, &mut buffers[0])?;
            }
            Role::Bystander => {}
        }
    }
    Ok(())
}

/// Both the head of the queue and one in the middle, while the lane is full.
fn a_queued_send_can_be_cancelled<P: Platform>(ep: &mut Endpoint<P>, _: &mut [u8]) -> Outcome {
    require_barrier(ep)?;
    let tag = |number: u16| Tag(AFTER_FILLING.0 + number);
    match role(ep)? {
        Role::Sender { to } => {
            // The receiver may owe room from earlier cases, which it would give back in the barrier.
            ep.send_sync(to, Tag(0), &())?;
            fill_lane(ep, to)?;
            let mut requests = ep.requests::<4>();
            let [head, _, middle, _] =
                [0, 1, 2, 3].map(|n| requests.post_send(to, tag(n), b"mine"));
            for request in [middle?, head?] {
                check!(requests.cancel(request)?.is_some_and(|buffer| buffer.message() == b"mine"));
            }
            requests.barrier()?;
            check_eq!(requests.wait_all()?.count(), 2);
        }
        Role::Receiver { from } => {
            recv_numbered(ep, from, 0, &mut [])?;
            ep.barrier()?;
            drain_lane(ep, from, 0)?;
            for number in [1, 3] {
                check_eq!(ep.recv(from, &mut [0u8; 4])?.tag, tag(number), number);
            }
        }
        Role::Bystander => ep.barrier()?,
    }
    Ok(())
}

fn a_send_that_has_started_runs_on<P: Platform>(
    ep: &mut Endpoint<P>,
    scratch: &mut [u8],
) -> Outcome {
    let len = long_len(ep, scratch.len())?;
    match role(ep)? {
        Role::Sender { to } => {
            let mut requests = ep.requests::<1>();
            let request = requests.post_send(to, Tag(0), fill(&mut scratch[..len], 0))?;
            await_release(&mut requests, to)?;
            check!(requests.cancel(request)?.is_none());
            check_eq!(requests.wait(request)?.result?.len, len);
        }
        Role::Receiver { from } => {
            ep.probe(from)?;
            release(ep, from)?;
            recv_numbered(ep, from, 0, &mut scratch[..len])?;
        }
        Role::Bystander => {}
    }
    Ok(())
}
