//! Lanes taken out of the endpoint. These cases need a memory and a port that are `Clone`, so
//! [`cases`](crate::cases) leaves them out.
//!
//! Where the outcome of each call must be certain, a rank holds both ends of its lane to itself.

use core::ops::Range;
use core::time::Duration;

use embassy_futures::select::{Either, select};
use embassy_futures::{block_on, yield_now};
use mpb::halves::{Half, Receiver, Sender, Splittable};
use mpb::{Endpoint, Error, Lane, Rank, Source, Tag};

use crate::outcome::Outcome;
use crate::pattern::fill;
use crate::roles::{Role, await_release, release, require_barrier, role_in_node};
use crate::transfer::{check_numbered, fill_lane, long_len, recv_numbered, send_numbered};

cases![Splittable:
    only_lanes_within_the_node_can_be_taken,
    every_size_in_all_four_pairings,
    the_endpoint_goes_on_meanwhile,
    only_a_full_or_empty_lane_would_block,
    try_calls_stop_at_the_eager_limit,
    a_deep_lane_holds_more,
    every_wait_times_out,
    a_sleeping_half_is_woken,
    futures_send_and_receive,
    every_call_on_a_taken_lane_says_so,
    a_wildcard_passes_a_taken_lane_over,
    unread_messages_stay_with_the_lane
];

/// No case depends on how long this is.
const BRIEFLY: Duration = Duration::from_millis(1);

fn only_lanes_within_the_node_can_be_taken<P: Splittable>(
    ep: &mut Endpoint<P>,
    _: &mut [u8],
) -> Outcome {
    for peer in Rank::all(ep.ranks()) {
        if ep.is_local(peer) {
            let (sender, receiver) = ep.take_halves(peer)?;
            check_eq!((sender.peer(), receiver.peer()), (peer, peer));
            give_back_both(ep, sender, receiver)?;
        } else {
            check_err!(ep.take_sender(peer), Error::NotLocal(peer));
            check_err!(ep.take_receiver(peer), Error::NotLocal(peer));
        }
    }
    let lanes = ep.geometry().user_lanes();
    let lane = Lane(lanes as u8);
    check_err!(ep.take_halves(ep.rank().on(lane)), Error::NoSuchLane { lane, lanes });
    Ok(())
}

fn every_size_in_all_four_pairings<P: Splittable>(
    ep: &mut Endpoint<P>,
    scratch: &mut [u8],
) -> Outcome {
    let (role, lane, room) = (role_in_node(ep)?, deepest_lane(ep), scratch.len());
    let (sender, receiver) = ep.take_halves(ep.rank().on(lane))?;
    let (line, limit, chunk) = (ep.geometry().line_size(), sender.eager_limit(), ep.chunk_size());
    give_back_both(ep, sender, receiver)?;
    let edges = [limit, 2 * limit, 3 * limit, chunk, room.min(3 * chunk + limit + 3) - 1];
    let around_edges = edges.into_iter().flat_map(|edge| edge - 1..=edge + 1);
    let lens = (0..=4 * line + 1).chain(around_edges).filter(|&len| len <= room);
    // The endpoint sends last, as a sender cannot be taken until its long messages are through.
    for (half_sends, half_receives) in [(true, true), (true, false), (false, true), (false, false)]
    {
        match role {
            Role::Sender { to } if half_sends => {
                let mut sender = ep.take_sender(to.on(lane))?;
                lens.clone().try_for_each(|len| send(&mut sender, len, &mut scratch[..len]))?;
                give_back(ep, sender)?;
            }
            Role::Sender { to } => lens
                .clone()
                .try_for_each(|len| send_numbered(ep, to.on(lane), len, &mut scratch[..len]))?,
            Role::Receiver { from } if half_receives => {
                let mut receiver = ep.take_receiver(from.on(lane))?;
                lens.clone().try_for_each(|len| recv(&mut receiver, len, &mut scratch[..len]))?;
                give_back(ep, receiver)?;
            }
            Role::Receiver { from } => lens
                .clone()
                .try_for_each(|len| recv_numbered(ep, from.on(lane), len, &mut scratch[..len]))?,
            Role::Bystander => {}
        }
    }
    Ok(())
}

/// The other direction of the same lane, and the barrier, while a message waits for the half.
fn the_endpoint_goes_on_meanwhile<P: Splittable>(
    ep: &mut Endpoint<P>,
    scratch: &mut [u8],
) -> Outcome {
    require_barrier(ep)?;
    let (role, long) = (role_in_node(ep)?, long_len(ep, scratch.len())?);
    match role {
        Role::Sender { to } => {
            let mut sender = ep.take_sender(to)?;
            for number in 0..3 {
                send(&mut sender, number, &mut scratch[..8])?;
                recv_numbered(ep, to, number, &mut scratch[..long])?;
                ep.barrier()?;
            }
            give_back(ep, sender)
        }
        Role::Receiver { from } => {
            let mut receiver = ep.take_receiver(from)?;
            for number in 0..3 {
                send_numbered(ep, from, number, &mut scratch[..long])?;
                ep.barrier()?;
                recv(&mut receiver, number, &mut scratch[..8])?;
            }
            give_back(ep, receiver)
        }
        Role::Bystander => Ok((0..3).try_for_each(|_| ep.barrier())?),
    }
}

fn only_a_full_or_empty_lane_would_block<P: Splittable>(
    ep: &mut Endpoint<P>,
    scratch: &mut [u8],
) -> Outcome {
    let me = ep.rank();
    let held = capacity(ep, Lane(0))?;
    check_eq!(fill_lane(ep, me)?, held, held);
    let (mut sender, mut receiver) = ep.take_halves(me)?;
    check_err!(try_send(&mut sender, 0, &mut []), Error::WouldBlock);
    drain(&mut receiver, 0..held)?;
    // Wherever in the ring it starts, a lane that has been emptied takes the largest message.
    let limit = sender.eager_limit().min(scratch.len());
    for (number, len) in [0, limit, 1, limit, limit / 2, limit, limit].into_iter().enumerate() {
        let data = &mut scratch[..len];
        try_send(&mut sender, number, data)?;
        data.fill(0);
        check_numbered(receiver.try_recv(data)?, number, data)?;
        drain(&mut receiver, 0..0)?;
    }
    give_back_both(ep, sender, receiver)
}

fn try_calls_stop_at_the_eager_limit<P: Splittable>(
    ep: &mut Endpoint<P>,
    scratch: &mut [u8],
) -> Outcome {
    require!(scratch.len() > ep.eager_limit(), "more scratch");
    for lane in lanes(ep) {
        let (mut sender, mut receiver) = ep.take_halves(ep.rank().on(lane))?;
        let (max, of_endpoint) = (sender.eager_limit(), ep.eager_limit_on(lane)?);
        check_eq!((receiver.eager_limit(), receiver.lane(), sender.lane()), (max, lane, lane));
        // A link can lower the endpoint's limit.
        check!(max == of_endpoint || max > of_endpoint && ep.ranks() > ep.geometry().ranks(), max);
        if let Some(data) = scratch.get_mut(..=max) {
            check_err!(try_send(&mut sender, 0, data), Error::TooLarge { len: max + 1, max });
            try_send(&mut sender, 1, &mut data[..max])?;
            data.fill(0);
            check_numbered(receiver.try_recv(data)?, 1, &data[..max])?;
        }
        give_back_both(ep, sender, receiver)?;
    }
    Ok(())
}

fn a_deep_lane_holds_more<P: Splittable>(ep: &mut Endpoint<P>, _: &mut [u8]) -> Outcome {
    let deep = deepest_lane(ep);
    require!(ep.eager_limit_on(deep)? > ep.eager_limit(), "a deep lane");
    let (held, line) = (capacity(ep, deep)?, ep.geometry().line_size());
    check!(held * line > 2 * ep.eager_limit_on(deep)?, held);
    for lane in lanes(ep).filter(|&lane| lane != deep) {
        check_eq!(ep.eager_limit_on(lane)?, ep.eager_limit(), lane.0);
        check!(capacity(ep, lane)? < held, lane.0);
    }
    Ok(())
}

fn every_wait_times_out<P: Splittable>(ep: &mut Endpoint<P>, _: &mut [u8]) -> Outcome {
    let (me, timed_out) = (ep.rank(), Error::TimedOut(ep.rank().into()));
    let (mut sender, mut receiver) = ep.take_halves(me)?;
    let (deadline, nothing): (_, &mut [u8]) = (ep.now() + BRIEFLY, &mut []);
    check_err!(receiver.until(deadline).recv(nothing), timed_out);
    check!(ep.now() >= deadline);
    // The earlier of two deadlines holds.
    check_err!(receiver.within(BRIEFLY).within(Duration::MAX).recv_value::<u32>(), timed_out);

    let (held, deadline) = (fill_up(&mut sender)?, ep.now() + BRIEFLY);
    check_err!(send(&mut sender.until(deadline), held, nothing), timed_out);
    check!(ep.now() >= deadline);
    // A deadline that has passed still takes what is there.
    recv(&mut receiver.until(deadline), 0, nothing)?;
    drain(&mut receiver, 1..held)?;
    give_back_both(ep, sender, receiver)
}

/// First one end dawdles and then the other. A wait that timed out leaves no deadline behind.
fn a_sleeping_half_is_woken<P: Splittable>(ep: &mut Endpoint<P>, scratch: &mut [u8]) -> Outcome {
    let (role, long) = (role_in_node(ep)?, long_len(ep, scratch.len())?);
    let (me, data) = (ep.rank(), &mut scratch[..long]);
    let dawdle = |ep: &mut Endpoint<P>| -> Outcome {
        check_err!(ep.within(5 * BRIEFLY).probe(me), Error::TimedOut(me.into()));
        Ok(())
    };
    match role {
        Role::Sender { to } => {
            let mut sender = ep.take_sender(to)?;
            await_release(ep, to)?;
            dawdle(ep)?;
            (0..2).try_for_each(|number| send(&mut sender, number, data))?;
            give_back(ep, sender)
        }
        Role::Receiver { from } => {
            let mut receiver = ep.take_receiver(from)?;
            check_err!(receiver.within(BRIEFLY).recv(data), Error::TimedOut(from.into()));
            release(ep, from)?;
            recv(&mut receiver, 0, data)?;
            dawdle(ep)?;
            recv(&mut receiver, 1, data)?;
            give_back(ep, receiver)
        }
        Role::Bystander => Ok(()),
    }
}

/// Each receive first races an arm that is ready at its second poll, and loses nothing by that.
fn futures_send_and_receive<P: Splittable>(ep: &mut Endpoint<P>, scratch: &mut [u8]) -> Outcome {
    let (role, lens) = (role_in_node(ep)?, [0, long_len(ep, scratch.len())?, 8]);
    match role {
        Role::Sender { to } => {
            let mut sender = ep.take_sender(to)?;
            for len in lens {
                block_on(sender.send_async(Tag(3), fill(&mut scratch[..len], 3)))?;
            }
            give_back(ep, sender)
        }
        Role::Receiver { from } => {
            let mut receiver = ep.take_receiver(from)?;
            for len in lens {
                let data = &mut scratch[..len];
                let got = match block_on(select(receiver.recv_async(data), yield_now())) {
                    Either::First(got) => got,
                    Either::Second(()) => block_on(receiver.recv_async(data)),
                };
                check_numbered(got?, 3, data)?;
            }
            give_back(ep, receiver)
        }
        Role::Bystander => Ok(()),
    }
}

fn every_call_on_a_taken_lane_says_so<P: Splittable>(
    ep: &mut Endpoint<P>,
    scratch: &mut [u8],
) -> Outcome {
    let (me, tag) = (ep.rank(), Tag(1));
    let taken = Error::LaneTaken { rank: me, lane: Lane(0) };
    let (data, buffer) = scratch[..16].split_at_mut(8);
    let mut receiver = ep.take_receiver(me)?;
    check_err!(ep.take_halves(me), taken);
    // That took neither, so the sending direction is still the endpoint's.
    send_numbered(ep, me, 0, data)?;
    check_err!(ep.take_receiver(me), taken);
    check_err!(ep.recv(me, buffer), taken);
    check_err!(ep.recv_value::<u32>(me), taken);
    check_err!(ep.try_recv(me, buffer), taken);
    check_err!(ep.probe(me), taken);
    check_err!(ep.try_probe(me), taken);
    check_err!(ep.borrow(me), taken);
    check_err!(ep.try_borrow(me), taken);
    check_err!(block_on(ep.recv_async(me, buffer)), taken);
    recv(&mut receiver, 0, buffer)?;

    let sender = ep.take_sender(me)?;
    check_err!(ep.take_sender(me), taken);
    check_err!(ep.send(me, tag, data), taken);
    check_err!(ep.send_sync(me, tag, data), taken);
    check_err!(ep.send_parts(me, tag, data, data), taken);
    check_err!(ep.try_send(me, tag, data), taken);
    check_err!(ep.reserve(me, 8), taken);
    check_err!(ep.try_reserve(me, 8), taken);
    check_err!(ep.sendrecv(me, tag, data, me, buffer), taken);
    check_err!(block_on(ep.send_async(me, tag, data)), taken);
    check_err!(block_on(ep.sendrecv_async(me, tag, data, me, buffer)), taken);
    let mut requests = ep.requests::<1>();
    check_err!(requests.post_send(me, tag, &*data).and_then(|it| requests.wait(it)?.result), taken);
    check_err!(requests.post_recv(me, buffer).and_then(|it| requests.wait(it)?.result), taken);
    drop(requests);
    drain(&mut receiver, 0..0)?;
    give_back_both(ep, sender, receiver)
}

fn a_wildcard_passes_a_taken_lane_over<P: Splittable>(
    ep: &mut Endpoint<P>,
    scratch: &mut [u8],
) -> Outcome {
    require_barrier(ep)?;
    let (me, data) = (ep.rank(), &mut scratch[..8]);
    match role_in_node(ep)? {
        Role::Sender { to } => send_numbered(ep, to, 0, data)?,
        Role::Receiver { from } => {
            ep.probe(from)?;
            let receiver = ep.take_receiver(from)?;
            for number in 1..3 {
                send_numbered(ep, me, number, data)?;
                recv_numbered(ep, Source::Any, number, data)?;
            }
            // With no other rank left to hear from, it says why.
            let taken = Error::LaneTaken { rank: from, lane: Lane(0) };
            let expected = if ep.ranks() == 2 { taken } else { Error::WouldBlock };
            check_err!(ep.try_recv(Source::Any, data), expected);
            give_back(ep, receiver)?;
            recv_numbered(ep, Source::Any, 0, data)?;
        }
        Role::Bystander => {}
    }
    Ok(())
}

/// Each message is read by the other kind of end than the one before it.
fn unread_messages_stay_with_the_lane<P: Splittable>(
    ep: &mut Endpoint<P>,
    _: &mut [u8],
) -> Outcome {
    let me = ep.rank();
    let mut sender = ep.take_sender(me)?;
    let held = fill_up(&mut sender)?;
    give_back(ep, sender)?;
    check_err!(ep.try_send(me, Tag(0), &()), Error::WouldBlock);
    for number in 0..held {
        let mut receiver = ep.take_receiver(me)?;
        if number % 2 == 0 {
            recv(&mut receiver, number, &mut [])?;
        }
        give_back(ep, receiver)?;
        if number % 2 == 1 {
            recv_numbered(ep, me, number, &mut [])?;
        }
    }
    send_numbered(ep, me, held, &mut [])?;
    recv_numbered(ep, me, held, &mut [])
}

fn lanes<P: Splittable>(ep: &Endpoint<P>) -> impl Iterator<Item = Lane> + use<P> {
    (0..ep.geometry().user_lanes() as u8).map(Lane)
}

fn deepest_lane<P: Splittable>(ep: &Endpoint<P>) -> Lane {
    lanes(ep).max_by_key(|&lane| ep.eager_limit_on(lane).ok()).unwrap_or(Lane(0))
}

/// How many empty messages `lane` holds. The first filling only brings the credit up to date.
fn capacity<P: Splittable>(ep: &mut Endpoint<P>, lane: Lane) -> Outcome<usize> {
    let (mut sender, mut receiver) = ep.take_halves(ep.rank().on(lane))?;
    let mut held = 0;
    for _ in 0..2 {
        held = fill_up(&mut sender)?;
        check!(held * ep.geometry().line_size() > sender.eager_limit(), held);
        drain(&mut receiver, 0..held)?;
    }
    give_back_both(ep, sender, receiver).map(|()| held)
}

/// Sends empty messages, numbered from 0, until the lane is full. Returns their count.
fn fill_up<P: Splittable>(sender: &mut Sender<P>) -> Outcome<usize> {
    for count in 0..usize::from(u16::MAX) {
        match try_send(sender, count, &mut []) {
            Err(Error::WouldBlock) => return Ok(count),
            sent => sent?,
        }
    }
    fail!("the lane fills up")
}

/// Checks that the lane holds the empty messages of these `numbers`, and no more.
fn drain<P: Splittable>(receiver: &mut Receiver<P>, numbers: Range<usize>) -> Outcome {
    let nothing: &mut [u8] = &mut [];
    for number in numbers {
        check_numbered(receiver.try_recv(nothing)?, number, nothing)?;
    }
    check_err!(receiver.try_recv(nothing), Error::WouldBlock);
    Ok(())
}

fn send<P: Splittable>(half: &mut Sender<P>, number: usize, data: &mut [u8]) -> Result<(), Error> {
    half.send(Tag(number as u16), fill(data, number))
}

fn try_send<P: Splittable>(
    half: &mut Sender<P>,
    number: usize,
    data: &mut [u8],
) -> Result<(), Error> {
    half.try_send(Tag(number as u16), fill(data, number))
}

#[track_caller]
fn recv<P: Splittable>(half: &mut Receiver<P>, number: usize, buffer: &mut [u8]) -> Outcome {
    buffer.fill(0);
    let got = half.recv(buffer)?;
    check_eq!(got.from, half.peer());
    check_numbered(got, number, buffer)
}

#[track_caller]
fn give_back<P: Splittable>(ep: &mut Endpoint<P>, half: impl Half<P>) -> Outcome {
    check!(ep.give_back(half).is_ok());
    Ok(())
}

#[track_caller]
fn give_back_both<P: Splittable>(
    ep: &mut Endpoint<P>,
    sender: Sender<P>,
    receiver: Receiver<P>,
) -> Outcome {
    give_back(ep, sender)?;
    give_back(ep, receiver)
}
