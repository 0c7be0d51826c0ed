//! Requests and replies that run handlers.

use mpb::active_messages::{Handler, HandlerId, Message, Serving, Token};
use mpb::{Block, Endpoint, Error, Platform, Rank, Service};

use crate::outcome::Outcome;
use crate::pattern::{fill, holds};
use crate::roles::{Role, require_barrier, role};

cases![
    a_short_request_gets_its_reply,
    a_medium_payload_is_lent_both_ways,
    a_long_payload_lands_in_the_window_first,
    floods_in_both_directions_finish,
    a_try_request_is_sent_whole_or_not_at_all,
    the_sender_refuses_what_cannot_be_served,
    a_message_with_no_handler_is_dropped_and_reported,
];

#[derive(Default)]
struct Notes {
    requests: u32,
    replies: u32,
    /// What the latest reply's handler saw.
    source: Rank,
    args: [u32; 4],
    len: usize,
    is_damaged: bool,
}

const ECHO: HandlerId = HandlerId(0);
const NOTE: HandlerId = HandlerId(1);
const COPY_BACK: HandlerId = HandlerId(2);
const LONG_LEN: usize = 100;

/// The first argument is the seed of the payload.
const HANDLERS: &[Handler<Notes>] = &[
    Handler::Request(|notes, mut token, message| {
        notes.requests += 1;
        notes.is_damaged |= !is_intact(&mut token, message)?;
        token.reply_medium(NOTE, message.args, message.payload)
    }),
    Handler::Reply(|notes, mut token, message| {
        notes.replies += 1;
        notes.is_damaged |= !is_intact(&mut token, message)?;
        notes.len = message.landed.map_or(message.payload.len(), Block::size);
        (notes.source, notes.args) = (token.source(), message.args);
        Ok(())
    }),
    Handler::Request(|_, mut token, message| {
        let (block, mut copy) = (message.landed.ok_or(Error::NoSuchBlock)?, [0u8; LONG_LEN]);
        token.get(block, 0, &mut copy)?;
        token.reply_long(NOTE, message.args, block, &copy)
    }),
];

fn is_intact<const R: bool>(token: &mut Token<'_, R>, message: Message<'_>) -> Result<bool, Error> {
    let Some(block) = message.landed else {
        return Ok(holds(message.payload, message.args[0] as usize));
    };
    let mut copy = [0u8; LONG_LEN];
    token.get(block, 0, &mut copy)?;
    Ok(holds(&copy, message.args[0] as usize))
}

/// Runs `body`, and serves until all ranks have.
fn serving<P: Platform>(
    ep: &mut Endpoint<P>,
    buffer: &mut [u8],
    body: impl FnOnce(&mut Endpoint<Serving<'_, P, Notes>>) -> Outcome,
) -> Outcome {
    require!(ep.geometry().has(Service::ActiveMessages), "active messages");
    require_barrier(ep)?;
    let mut notes = Notes::default();
    let mut ep = ep.serve(HANDLERS, &mut notes, buffer)?;
    body(&mut ep)?;
    ep.barrier()?;
    ep.poll()?;
    check!(!ep.state().is_damaged);
    Ok(())
}

fn await_replies<P: Platform>(
    ep: &mut Endpoint<Serving<'_, P, Notes>>,
    from: Rank,
    count: u32,
) -> Outcome {
    Ok(ep.serve_until(from, |notes| notes.replies == count)?)
}

fn a_short_request_gets_its_reply<P: Platform>(ep: &mut Endpoint<P>, _: &mut [u8]) -> Outcome {
    serving(ep, &mut [], |ep| {
        let (me, next) = (ep.rank(), ep.rank().next(ep.ranks()));
        ep.request(next, ECHO, [1, 2, 3, u32::MAX])?;
        await_replies(ep, next, 1)?;
        check_eq!((ep.state().source, ep.state().args), (next, [1, 2, 3, u32::MAX]));
        ep.request(me, ECHO, [9])?;
        await_replies(ep, me, 2)?;
        check_eq!((ep.state().source, ep.state().args), (me, [9, 0, 0, 0]));
        Ok(())
    })
}

fn a_medium_payload_is_lent_both_ways<P: Platform>(
    ep: &mut Endpoint<P>,
    scratch: &mut [u8],
) -> Outcome {
    let (buffer, payload) = scratch.split_at_mut(scratch.len() / 2);
    serving(ep, buffer, |ep| {
        let (next, max) = (ep.rank().next(ep.ranks()), ep.max_medium(4));
        for (count, len) in (1..).zip([1, max / 2, max, max, max - 1]) {
            ep.request_medium(next, ECHO, [count], fill(&mut payload[..len], count as usize))?;
            await_replies(ep, next, count)?;
            check_eq!(ep.state().len, len, len);
        }
        Ok(())
    })
}

fn a_long_payload_lands_in_the_window_first<P: Platform>(
    ep: &mut Endpoint<P>,
    scratch: &mut [u8],
) -> Outcome {
    require!(ep.window().size() >= LONG_LEN, "a window");
    let (role, window, payload) = (role(ep)?, ep.window(), &mut scratch[..LONG_LEN]);
    serving(ep, &mut [], |ep| {
        let Role::Sender { to } = role else { return Ok(()) };
        ep.request_long(to, ECHO, [3], window, fill(payload, 3))?;
        await_replies(ep, to, 1)?;
        if ep.is_local(to) {
            ep.request_long(to, COPY_BACK, [4], window, fill(payload, 4))?;
            await_replies(ep, to, 2)?;
            check_eq!(ep.state().len, LONG_LEN);
        }
        Ok(())
    })
}

fn floods_in_both_directions_finish<P: Platform>(ep: &mut Endpoint<P>, _: &mut [u8]) -> Outcome {
    // More than any two lanes hold.
    let flood = 5 * (ep.eager_limit() / ep.geometry().line_size()) as u32 + 50;
    let role = role(ep)?;
    serving(ep, &mut [], |ep| {
        let (Role::Sender { to: peer } | Role::Receiver { from: peer }) = role else {
            return Ok(());
        };
        (0..flood).try_for_each(|number| ep.request(peer, ECHO, [number]))?;
        ep.serve_until(peer, |notes| (notes.requests, notes.replies) == (flood, flood))?;
        check_eq!(ep.state().args[0], flood - 1);
        Ok(())
    })
}

fn a_try_request_is_sent_whole_or_not_at_all<P: Platform>(
    ep: &mut Endpoint<P>,
    _: &mut [u8],
) -> Outcome {
    serving(ep, &mut [0; 4], |ep| {
        let (next, mut sent) = (ep.rank().next(ep.ranks()), 0);
        // A link has no room until the last case's lost acknowledgements have been repeated.
        let patience = ep.now() + core::time::Duration::from_secs(30);
        for attempt in 0u64.. {
            if attempt >= 300 && (sent > 0 || ep.now() > patience) {
                break;
            }
            let result = match attempt % 2 {
                0 => ep.try_request(next, ECHO, [sent]),
                _ => ep.try_request_medium(next, ECHO, [sent], fill(&mut [0; 4], sent as usize)),
            };
            if result != Err(Error::WouldBlock) {
                result?;
                sent += 1;
            }
        }
        check!(sent > 0);
        await_replies(ep, next, sent)?;
        check_eq!(ep.state().args[0], sent - 1);
        Ok(())
    })
}

fn the_sender_refuses_what_cannot_be_served<P: Platform>(
    ep: &mut Endpoint<P>,
    _: &mut [u8],
) -> Outcome {
    serving(ep, &mut [0; 4], |ep| {
        let me = ep.rank();
        check_err!(ep.request(me, HandlerId(3), []), Error::NoSuchHandler(3));
        check_err!(ep.request(me, NOTE, []), Error::NoSuchHandler(NOTE.0));
        check_err!(ep.request_medium(me, ECHO, [], &[0u8; 5]), Error::TooLarge { len: 5, max: 4 });
        Ok(())
    })
}

fn a_message_with_no_handler_is_dropped_and_reported<P: Platform>(
    ep: &mut Endpoint<P>,
    _: &mut [u8],
) -> Outcome {
    require!(ep.geometry().has(Service::ActiveMessages), "active messages");
    let mut notes = Notes::default();
    match role(ep)? {
        Role::Sender { to } => {
            let mut ep = ep.serve(HANDLERS, &mut notes, &mut [])?;
            ep.request(to, COPY_BACK, [])?;
            ep.request(to, ECHO, [])?;
            await_replies(&mut ep, to, 1)?;
        }
        Role::Receiver { from } => {
            let mut ep = ep.serve(&HANDLERS[..2], &mut notes, &mut [])?;
            let dropped = Error::Dropped { from, handler: COPY_BACK.0, len: 0 };
            check_err!(ep.serve_until(from, |notes| notes.requests == 1), dropped);
            ep.serve_until(from, |notes| notes.requests == 1)?;
            check_eq!(ep.dropped(), 1);
        }
        Role::Bystander => {}
    }
    Ok(())
}
