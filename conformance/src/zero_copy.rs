//! Messages that are written and read in place.

use mpb::{Endpoint, Error, Platform, Tag};

use crate::outcome::Outcome;
use crate::pattern::fill;
use crate::roles::{Role, role};
use crate::transfer::{check_numbered, recv_numbered, send_numbered};

cases![
    in_place_and_copying_calls_mix,
    a_size_is_reserved_or_refused_for_good_at_every_offset,
    dropping_either_is_safe,
    a_later_reservation_leaves_an_unread_message_whole,
];

fn in_place_and_copying_calls_mix<P: Platform>(
    ep: &mut Endpoint<P>,
    scratch: &mut [u8],
) -> Outcome {
    let (role, eager, most) = (role(ep)?, ep.eager_limit(), ep.in_place_limit());
    let sizes = [0, 1, 24, 57, eager, eager + 1, most, eager];
    let room = most.min(scratch.len());
    for (number, len) in sizes.into_iter().filter(|&len| len <= room).enumerate() {
        let data = &mut scratch[..len];
        match role {
            Role::Sender { to } => {
                let (front, back) = fill(data, number).split_at(len / 3);
                for _ in 0..2 {
                    let mut message = ep.reserve(to, len)?;
                    message.write(front.len(), back)?;
                    message.write(0, front)?;
                    check_err!(
                        message.write(len, &0u8),
                        Error::OutOfBounds { end: len + 1, size: len }
                    );
                    message.deliver(Tag(number as u16))?;
                }
                send_numbered(ep, to, number, &mut data[..len.min(eager)])?;
            }
            Role::Receiver { from } => {
                recv_numbered(ep, from, number, data)?;
                for len in [len, len.min(eager)] {
                    let (mut message, data) = (ep.borrow(from)?, &mut data[..len]);
                    data.fill(0);
                    message.read(len / 2, &mut data[len / 2..])?;
                    message.read(0, &mut data[..len / 2])?;
                    check_err!(
                        message.value::<u8>(len),
                        Error::OutOfBounds { end: len + 1, size: len }
                    );
                    check_numbered(message.envelope(), number, data)?;
                }
            }
            Role::Bystander => {}
        }
    }
    Ok(())
}

fn a_size_is_reserved_or_refused_for_good_at_every_offset<P: Platform>(
    ep: &mut Endpoint<P>,
    _: &mut [u8],
) -> Outcome {
    let (me, eager, max) = (ep.rank(), ep.eager_limit(), ep.in_place_limit());
    // Each round moves on by an odd number of lines, or by one, so it comes to every line of the box.
    for round in 0..2 * eager.div_ceil(ep.geometry().line_size()) {
        check_err!(ep.try_reserve(me, max + 1), Error::TooLarge { len: max + 1, max });
        for len in [0, eager, eager, max, max] {
            let mut message = ep.try_reserve(me, len)?;
            let last = len.saturating_sub(1);
            message.write(last, &[round as u8][..len.min(1)])?;
            message.deliver(Tag(0))?;
            let mut message = ep.try_borrow(me)?;
            check_eq!(message.envelope().len, len, round);
            check!(len == 0 || message.value::<u8>(last)? == round as u8, round);
        }
    }
    Ok(())
}

fn dropping_either_is_safe<P: Platform>(ep: &mut Endpoint<P>, _: &mut [u8]) -> Outcome {
    let me = ep.rank();
    for len in [4, ep.eager_limit(), ep.in_place_limit()] {
        for _ in 0..20 {
            ep.try_reserve(me, len)?.write(0, &u32::MAX)?;
        }
        check_err!(ep.try_borrow(me), Error::WouldBlock);

        let mut message = ep.try_reserve(me, len)?;
        message.write(0, &7u32)?;
        message.truncate(4);
        message.deliver(Tag(0))?;
        core::mem::forget(ep.try_borrow(me)?);
        check_eq!(ep.try_borrow(me)?.value::<u32>(0)?, 7);
        check_err!(ep.try_borrow(me), Error::WouldBlock);
    }
    Ok(())
}

fn a_later_reservation_leaves_an_unread_message_whole<P: Platform>(
    ep: &mut Endpoint<P>,
    _: &mut [u8],
) -> Outcome {
    let (me, eager, max) = (ep.rank(), ep.eager_limit(), ep.in_place_limit());
    for is_delivered in [false, true, false] {
        let mut first = ep.try_reserve(me, max)?;
        first.write(0, &7u32)?;
        first.deliver(Tag(0))?;
        let mut count = 1;
        // Either may find no room behind the first.
        if let Ok(mut short) = ep.try_reserve(me, eager) {
            short.write(0, &7u32)?;
            count += usize::from(is_delivered && short.deliver(Tag(0)).is_ok());
        }
        if let Ok(mut long) = ep.try_reserve(me, max) {
            long.write(0, &u32::MAX)?;
        }
        for _ in 0..count {
            check_eq!(ep.try_borrow(me)?.value::<u32>(0)?, 7, is_delivered);
        }
    }
    Ok(())
}
