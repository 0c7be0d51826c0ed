//! Windows, flags, locks and counters.

use mpb::{Endpoint, Error, Platform, Rank, Source, Sum, Tag};

use crate::outcome::Outcome;
use crate::pattern::{fill, holds};
use crate::roles::{Role, require_barrier, role};

cases![
    what_is_put_can_be_got,
    ranks_take_turns_to_write_one_line,
    an_access_stays_inside_its_block,
    the_allocator_reuses_what_is_freed,
    a_signal_follows_its_put,
    a_flag_carries_a_payload,
    a_lock_has_one_holder,
    a_held_lock_cannot_be_taken_or_released_by_another,
    a_counter_hands_out_each_number_once,
];

fn require_window<P: Platform>(ep: &Endpoint<P>) -> Outcome {
    require!(ep.window().size() >= 4 * ep.geometry().line_size(), "a window of four lines");
    require_barrier(ep)
}

fn require_one_node<P: Platform>(ep: &Endpoint<P>) -> Outcome {
    require!(Rank::all(ep.ranks()).all(|rank| ep.is_local(rank)), "all ranks on one node");
    require_window(ep)
}

fn what_is_put_can_be_got<P: Platform>(ep: &mut Endpoint<P>, scratch: &mut [u8]) -> Outcome {
    require_window(ep)?;
    let (me, ranks, window) = (ep.rank(), ep.ranks(), ep.window());
    let most = window.size().min(scratch.len());
    for (offset, len) in [(0, 0), (0, most), (3, 1), (29, 38), (window.size() - 5, 5)] {
        let data = &mut scratch[..len];
        ep.put(me.next(ranks), window, offset, fill(data, me.index() + len))?;
        ep.barrier()?;
        for owner in [me, me.previous(ranks)] {
            data.fill(0);
            ep.get(owner, window, offset, data)?;
            check!(holds(data, owner.previous(ranks).index() + len), len);
        }
        ep.barrier()?;
    }
    Ok(())
}

fn ranks_take_turns_to_write_one_line<P: Platform>(ep: &mut Endpoint<P>, _: &mut [u8]) -> Outcome {
    require_window(ep)?;
    let (role, window, flag) = (role(ep)?, ep.window(), ep.flag_at(1)?);
    for turn in 0..6u8 {
        if matches!((role, turn % 2), (Role::Sender { .. }, 0) | (Role::Receiver { .. }, 1)) {
            ep.put(Rank(0), window, turn.into(), &turn)?;
            // Each write leaves the end of the one before it.
            ep.write_flag_with(Rank(0), flag, 1, &[turn; 6][turn.into()..])?;
        }
        ep.barrier()?;
    }
    let (mut put, mut payload) = ([0u8; 6], [0u8; 6]);
    ep.get(Rank(0), window, 0, &mut put)?;
    ep.read_flag_with(Rank(0), flag, &mut payload)?;
    check_eq!((put, payload), ([0, 1, 2, 3, 4, 5], [5, 4, 3, 2, 1, 0]));
    Ok(())
}

fn an_access_stays_inside_its_block<P: Platform>(ep: &mut Endpoint<P>, _: &mut [u8]) -> Outcome {
    require_window(ep)?;
    let (me, ranks, rank) = (ep.rank(), ep.ranks(), Rank(ep.ranks() as u8));
    let block = ep.window().part(0, 10)?;
    ep.put(me, ep.window(), 0, &[1u8; 12])?;
    check_err!(ep.put(me, block, 7, &[2u8; 4]), Error::OutOfBounds { end: 11, size: 10 });
    let end = usize::MAX;
    check_err!(ep.get(me, block, end, &mut 0u8), Error::OutOfBounds { end, size: 10 });
    check_err!(ep.put(rank, block, 0, &0u8), Error::NoSuchRank { rank, ranks });
    ep.put(me, block, 7, &[3u8; 3])?;
    let mut got = [0u8; 6];
    ep.get(me, ep.window(), 6, &mut got)?;
    check_eq!(got, [1, 3, 3, 3, 1, 1]);
    Ok(())
}

fn the_allocator_reuses_what_is_freed<P: Platform>(ep: &mut Endpoint<P>, _: &mut [u8]) -> Outcome {
    require_window(ep)?;
    let (line, size) = (ep.geometry().line_size(), ep.window().size());
    let mut allocator = ep.allocator::<2>();
    let (first, second) = (allocator.allocate(line + 1)?, allocator.allocate(1)?);
    check_eq!((first.offset(), second.offset()), (0, 2 * line));
    check_err!(allocator.allocate(1), Error::TooManyBlocks { capacity: 2 });
    check_err!(allocator.allocate(size), Error::WindowFull { len: size, largest: size - 3 * line });
    allocator.free(first)?;
    check_err!(allocator.free(first), Error::NoSuchBlock);
    check_eq!(allocator.allocate(2 * line)?.offset(), 0);
    Ok(())
}

fn a_signal_follows_its_put<P: Platform>(ep: &mut Endpoint<P>, scratch: &mut [u8]) -> Outcome {
    require_window(ep)?;
    let (me, role, mut allocator) = (ep.rank(), role(ep)?, ep.allocator::<2>());
    let flag = allocator.allocate_flag()?;
    let block = allocator.allocate(allocator.largest().min(2000))?;
    let data = &mut scratch[..block.size()];
    ep.write_flag(me, flag, 0)?;
    ep.barrier()?;
    for round in 1..=8 {
        match role {
            Role::Sender { to } => {
                ep.put_then_signal(to, block, 0, fill(data, round as usize), flag, round)?;
                ep.wait_flag(to, flag, |taken| taken == round)?;
                check_eq!(ep.read_flag(to, flag)?, round);
            }
            Role::Receiver { from } => {
                ep.wait_flag(from, flag, |sent| sent == round)?;
                ep.get(me, block, 0, data)?;
                check!(holds(data, round as usize), round);
                ep.write_flag(from, flag, round)?;
            }
            Role::Bystander => {}
        }
    }
    Ok(())
}

fn a_flag_carries_a_payload<P: Platform>(ep: &mut Endpoint<P>, scratch: &mut [u8]) -> Outcome {
    require_window(ep)?;
    let (me, ranks, flag) = (ep.rank(), ep.ranks(), ep.flag_at(1)?);
    let max = flag.max_payload();
    ep.write_flag(me, flag, 0)?;
    check_err!(ep.until(ep.now()).wait_flag(me, flag, |set| set != 0), Error::TimedOut(me.into()));
    let too_long = ep.write_flag_with(me, flag, 1, &scratch[..=max]);
    check_err!(too_long, Error::TooLarge { len: max + 1, max });
    ep.barrier()?;
    let payload = &mut scratch[..max];
    ep.write_flag_with(me.next(ranks), flag, 5, fill(payload, me.index()))?;
    check_eq!(ep.wait_flag_with(Source::Any, flag, |set| set != 0, payload)?, 5);
    check!(holds(payload, me.previous(ranks).index()));
    Ok(())
}

fn a_lock_has_one_holder<P: Platform>(ep: &mut Endpoint<P>, _: &mut [u8]) -> Outcome {
    const ROUNDS: usize = 4;
    require_one_node(ep)?;
    let (owner, window, mut count) = (Rank(0).previous(ep.ranks()), ep.window(), 0usize);
    ep.put(ep.rank(), window, 0, &count)?;
    ep.barrier()?;
    for _ in 0..ROUNDS {
        ep.lock(owner)?;
        ep.get(owner, window, 0, &mut count)?;
        ep.put(owner, window, 0, &(count + 1))?;
        ep.unlock(owner)?;
    }
    ep.barrier()?;
    ep.get(owner, window, 0, &mut count)?;
    check_eq!(count, ROUNDS * ep.ranks(), count);
    Ok(())
}

fn a_held_lock_cannot_be_taken_or_released_by_another<P: Platform>(
    ep: &mut Endpoint<P>,
    _: &mut [u8],
) -> Outcome {
    require_one_node(ep)?;
    match role(ep)? {
        Role::Sender { to } => {
            ep.try_lock(to)?;
            check_err!(ep.lock(to), Error::WaitsForItself);
            ep.sendrecv(to, Tag(0), &(), to, &mut ())?;
            ep.unlock(to)?;
        }
        Role::Receiver { from } => {
            let me = ep.rank();
            ep.recv(from, &mut ())?;
            check_err!(ep.try_lock(me), Error::WouldBlock);
            check_err!(ep.until(ep.now()).lock(me), Error::TimedOut(from.into()));
            check_err!(ep.unlock(me), Error::NotLocked(me));
            ep.send(from, Tag(0), &())?;
            ep.lock(me)?;
            ep.unlock(me)?;
        }
        Role::Bystander => {}
    }
    Ok(())
}

fn a_counter_hands_out_each_number_once<P: Platform>(
    ep: &mut Endpoint<P>,
    _: &mut [u8],
) -> Outcome {
    const START: u32 = u32::MAX - 2;
    require_one_node(ep)?;
    ep.swap_counter(ep.rank(), START)?;
    ep.barrier()?;
    let mut sum = 0;
    for _ in 0..3 {
        sum += ep.add_to_counter(Rank(0), 1)?.wrapping_sub(START);
    }
    let total = 3 * ep.ranks() as u32;
    check_eq!(ep.allreduce_value(sum, Sum)?, (0..total).sum::<u32>());
    check_eq!(ep.add_to_counter(Rank(0), 0)?, START.wrapping_add(total));
    Ok(())
}
