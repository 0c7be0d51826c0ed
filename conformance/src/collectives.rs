//! Operations that all ranks take part in.

use mpb::{
    BitAnd, BitOr, BitXor, Endpoint, Error, Group, Max, Min, Platform, Product, Rank, Sum, Tag,
};

use crate::outcome::Outcome;
use crate::pattern::{fill, holds};
use crate::roles::{Role, require_barrier, role};
use crate::transfer::{check_numbered, long_len};

cases![
    no_rank_leaves_a_barrier_before_the_last_arrives,
    a_barrier_can_be_split,
    a_broadcast_of_any_size_from_any_root,
    every_operator_reduces,
    a_reduction_keeps_the_order_of_the_ranks,
    a_floating_point_sum_has_the_same_bits_everywhere,
    blocks_are_gathered_and_scattered,
    blocks_go_from_all_to_all,
    a_list_of_ranks_is_a_group,
    a_split_orders_its_members_by_key,
    pending_messages_advance_and_do_not_disturb,
    ranks_that_disagree_get_an_error_and_no_data,
    elements_whose_sizes_differ_by_256_disagree,
    wrong_arguments_fail_at_once,
    a_reset_mends_a_collective_that_was_given_up,
];

/// The first, a middle and the last rank.
fn roots<P: Platform>(ep: &Endpoint<P>) -> [Rank; 3] {
    [0, ep.ranks() / 2, ep.ranks() - 1].map(|rank| Rank(rank as u8))
}

/// Block sizes on both sides of each change of algorithm, as far as `room` has one for each rank.
fn block_sizes<P: Platform>(ep: &Endpoint<P>, room: usize) -> impl Iterator<Item = usize> + use<P> {
    let ranks = ep.ranks();
    let sizes = [0, 1, 16 / ranks + 1, 512 / ranks, 1100 / ranks + 1, ep.eager_limit() + 1];
    sizes.into_iter().filter(move |size| size * ranks <= room)
}

fn no_rank_leaves_a_barrier_before_the_last_arrives<P: Platform>(
    ep: &mut Endpoint<P>,
    _: &mut [u8],
) -> Outcome {
    require_barrier(ep)?;
    for last in roots(ep) {
        if ep.rank() == last {
            for rank in Rank::all(ep.ranks()).filter(|&rank| rank != last) {
                ep.recv(rank, &mut ())?;
            }
        } else {
            check_err!(ep.try_barrier(), Error::WouldBlock);
            ep.send(last, Tag(0), &())?;
        }
        ep.barrier()?;
    }
    Ok(())
}

fn a_barrier_can_be_split<P: Platform>(ep: &mut Endpoint<P>, _: &mut [u8]) -> Outcome {
    require_barrier(ep)?;
    let (me, ranks) = (ep.rank(), ep.ranks());
    let mut arrived = ep.arrive()?;
    check_err!(arrived.allreduce_value(1u8, Sum), Error::BarrierPending);
    let mut left = 0u8;
    arrived.sendrecv(me.next(ranks), Tag(0), &me.0, me.previous(ranks), &mut left)?;
    check_eq!(Rank(left), me.previous(ranks));
    Ok(arrived.wait()?)
}

fn a_broadcast_of_any_size_from_any_root<P: Platform>(
    ep: &mut Endpoint<P>,
    scratch: &mut [u8],
) -> Outcome {
    require_barrier(ep)?;
    for root in roots(ep) {
        // Among many members on a chip, the last is scattered and gathered again.
        let large = if ep.ranks() > 8 { ep.geometry().mpb_size().min(64 << 10) / 2 } else { 0 };
        for len in [0, 1, 16, 17, 2 * ep.chunk_size() + 3, large].map(|len| len.min(scratch.len()))
        {
            let (data, seed) = (&mut scratch[..len], len + root.index());
            fill(data, if ep.rank() == root { seed } else { seed + 1 });
            ep.broadcast(root, data)?;
            check!(holds(data, seed), len);
        }
    }
    Ok(())
}

fn every_operator_reduces<P: Platform>(ep: &mut Endpoint<P>, _: &mut [u8]) -> Outcome {
    require_barrier(ep)?;
    let value = |rank: Rank| (i32::from(rank.0) * 37 % 11 - 5) | 1;
    let (mine, all) = (value(ep.rank()), Rank::all(ep.ranks()).map(value));
    let serial = |combine: fn(i32, i32) -> i32| all.clone().reduce(combine);
    check_eq!(Some(ep.allreduce_value(mine, Sum)?), serial(i32::wrapping_add));
    check_eq!(Some(ep.allreduce_value(mine, Product)?), serial(i32::wrapping_mul));
    check_eq!(Some(ep.allreduce_value(mine, Min)?), serial(i32::min));
    check_eq!(Some(ep.allreduce_value(mine, Max)?), serial(i32::max));
    check_eq!(Some(ep.allreduce_value(mine, BitAnd)?), serial(|a, b| a & b));
    check_eq!(Some(ep.allreduce_value(mine, BitOr)?), serial(|a, b| a | b));
    check_eq!(Some(ep.allreduce_value(mine, BitXor)?), serial(|a, b| a ^ b));
    Ok(())
}

/// Composes the maps `x -> a * x + b`, which is associative but not commutative.
fn compose([a, b]: [u8; 2], [c, d]: [u8; 2]) -> [u8; 2] {
    [a.wrapping_mul(c), b.wrapping_mul(c).wrapping_add(d)]
}

fn a_reduction_keeps_the_order_of_the_ranks<P: Platform>(
    ep: &mut Endpoint<P>,
    scratch: &mut [u8],
) -> Outcome {
    require_barrier(ep)?;
    let (me, ranks) = (ep.rank(), ep.ranks());
    let map = |rank: Rank, index: usize| [rank.0.wrapping_mul(6) | 3, rank.0 ^ index as u8];
    let is_result = |(index, got): (usize, &[u8; 2])| {
        Rank::all(ranks).map(|rank| map(rank, index)).reduce(compose) == Some(*got)
    };
    let (input, output) = scratch.split_at_mut(scratch.len() / 2);
    for count in [0, 8, 9, 300] {
        let input = &mut input.as_chunks_mut().0[..count];
        let output = &mut output.as_chunks_mut().0[..count];
        input.iter_mut().enumerate().for_each(|(index, mine)| *mine = map(me, index));
        for root in roots(ep) {
            output.fill([0; 2]);
            ep.reduce(root, input, output, compose)?;
            check!(me != root || output.iter().enumerate().all(is_result), count);
        }
        output.fill([0; 2]);
        ep.allreduce(input, output, compose)?;
        check!(output.iter().enumerate().all(is_result), count);
        check!(input.iter().enumerate().all(|(index, mine)| *mine == map(me, index)), count);
    }
    Ok(())
}

fn a_floating_point_sum_has_the_same_bits_everywhere<P: Platform>(
    ep: &mut Endpoint<P>,
    _: &mut [u8],
) -> Outcome {
    require_barrier(ep)?;
    let mine = [1e7, 0.1, -1e7, 3.3][ep.rank().index() % 4] / (f32::from(ep.rank().0) + 0.7);
    let (mut first, mut again) = ([0.0; 5], [0.0; 5]);
    // Within a round's message, and beyond it.
    for count in [1, 5] {
        ep.allreduce(&[mine; 5][..count], &mut first[..count], Sum)?;
        ep.allreduce(&[mine; 5][..count], &mut again[..count], Sum)?;
        let bits = first[0].to_bits();
        check_eq!(again[0].to_bits(), bits);
        check_eq!(ep.allreduce_value(bits, Min)?, ep.allreduce_value(bits, Max)?);
    }
    Ok(())
}

/// Whether the block at each place holds the pattern of `seed(place)`.
fn blocks_hold(blocks: &[u8], len: usize, seed: impl Fn(usize) -> usize) -> bool {
    blocks.chunks(len.max(1)).enumerate().all(|(place, block)| holds(block, seed(place)))
}

fn blocks_are_gathered_and_scattered<P: Platform>(
    ep: &mut Endpoint<P>,
    scratch: &mut [u8],
) -> Outcome {
    require_barrier(ep)?;
    let (me, ranks) = (ep.rank(), ep.ranks());
    let (one, all) = scratch.split_at_mut(scratch.len() / 2);
    for len in block_sizes(ep, one.len()) {
        let (one, all) = (&mut one[..len], &mut all[..len * ranks]);
        for root in roots(ep) {
            all.fill(0);
            ep.gather(root, fill(one, me.index()), all)?;
            check!(me != root || blocks_hold(all, len, |place| place), len);
            one.fill(0);
            ep.scatter(root, all, one)?;
            check!(holds(one, me.index()), len);
        }
        all.fill(0);
        ep.allgather(one, all)?;
        check!(blocks_hold(all, len, |place| place), len);
    }
    Ok(())
}

fn blocks_go_from_all_to_all<P: Platform>(ep: &mut Endpoint<P>, scratch: &mut [u8]) -> Outcome {
    require_barrier(ep)?;
    let (me, ranks) = (ep.rank().index(), ep.ranks());
    let (input, output) = scratch.split_at_mut(scratch.len() / 2);
    for len in block_sizes(ep, input.len()) {
        let (input, output) = (&mut input[..len * ranks], &mut output[..len * ranks]);
        for (to, block) in input.chunks_mut(len.max(1)).enumerate() {
            fill(block, me * ranks + to);
        }
        ep.all_to_all(input, output)?;
        check!(blocks_hold(output, len, |from| from * ranks + me), len);
    }
    Ok(())
}

fn a_list_of_ranks_is_a_group<P: Platform>(ep: &mut Endpoint<P>, _: &mut [u8]) -> Outcome {
    require_barrier(ep)?;
    let me = ep.rank();
    let group = Group::new(Rank::all(ep.ranks()).rev().step_by(2))?;
    if group.place_of(me).is_none() {
        check_err!(ep.among(&group), Error::NotAMember(me));
        return Ok(());
    }
    let (members, mut team) = (group.members(), ep.among(&group)?);
    let gathered = &mut [0u8; Rank::LIMIT][..members.len()];
    team.allgather(&me.0, gathered)?;
    check!(gathered.iter().eq(members.iter().map(|rank| &rank.0)));
    let (root, mut word) = (members[members.len() / 2], [me.0; 40]);
    team.broadcast(root, &mut word)?;
    check_eq!(word, [root.0; 40]);
    Ok(team.barrier()?)
}

fn a_split_orders_its_members_by_key<P: Platform>(ep: &mut Endpoint<P>, _: &mut [u8]) -> Outcome {
    require_barrier(ep)?;
    let me = ep.rank().0;
    let group = ep.split((me % 3).into(), (!me).into())?;
    let fellows = Rank::all(ep.ranks()).rev().filter(|rank| rank.0 % 3 == me % 3);
    check!(fellows.eq(group.members().iter().copied()));
    check_eq!(ep.among(&group)?.allreduce_value(1usize, Sum)?, group.members().len());
    Ok(())
}

fn pending_messages_advance_and_do_not_disturb<P: Platform>(
    ep: &mut Endpoint<P>,
    scratch: &mut [u8],
) -> Outcome {
    require_barrier(ep)?;
    let (role, ranks) = (role(ep)?, ep.ranks());
    let len = long_len(ep, scratch.len())?;
    let message = &mut scratch[..len];
    if let Role::Receiver { from } = role {
        let mut requests = ep.requests::<1>();
        let request = requests.post_recv(from, message)?;
        // The sender joins only once this receive has finished.
        check_eq!(requests.allreduce_value(1usize, Sum)?, ranks);
        let done = requests.wait(request)?;
        return check_numbered(done.result?, 9, done.buffer.message());
    }
    if let Role::Sender { to } = role {
        ep.send_sync(to, Tag(9), fill(message, 9))?;
    }
    check_eq!(ep.allreduce_value(1usize, Sum)?, ranks);
    Ok(())
}

fn ranks_that_disagree_get_an_error_and_no_data<P: Platform>(
    ep: &mut Endpoint<P>,
    scratch: &mut [u8],
) -> Outcome {
    require_barrier(ep)?;
    let is_odd_one = matches!(role(ep)?, Role::Sender { .. });
    let (me, odd) = (ep.rank().index(), u8::from(is_odd_one));
    let data = &mut scratch[..100];
    fill(data, me);
    let results = [
        ep.broadcast(Rank(0), &mut data[usize::from(odd)..]),
        ep.broadcast(Rank(odd), data),
        if is_odd_one { ep.barrier() } else { ep.broadcast(Rank(0), data) },
        if is_odd_one { ep.allreduce_value(1u8, Min) } else { ep.allreduce_value(1u8, Max) }
            .map(drop),
        if is_odd_one {
            ep.allreduce_value(1u32, Sum).map(drop)
        } else {
            ep.allreduce_value(1f32, Sum).map(drop)
        },
    ];
    for (index, result) in results.into_iter().enumerate() {
        check!(matches!(result, Err(Error::Disagreement(..))), index);
    }
    check!(holds(data, me));
    Ok(())
}

fn elements_whose_sizes_differ_by_256_disagree<P: Platform>(
    ep: &mut Endpoint<P>,
    scratch: &mut [u8],
) -> Outcome {
    require_barrier(ep)?;
    let (input, output) = scratch[..1024].split_at_mut(512);
    let result = if matches!(role(ep)?, Role::Sender { .. }) {
        ep.allreduce(input.as_chunks::<256>().0, output.as_chunks_mut().0, |first, _| first)
    } else {
        ep.allreduce(input.as_chunks::<512>().0, output.as_chunks_mut().0, |first, _| first)
    };
    check!(matches!(result, Err(Error::Disagreement(..))));
    Ok(())
}

fn wrong_arguments_fail_at_once<P: Platform>(ep: &mut Endpoint<P>, _: &mut [u8]) -> Outcome {
    require_barrier(ep)?;
    let (ranks, rank) = (ep.ranks(), Rank(ep.ranks() as u8));
    check_err!(ep.broadcast(rank, &mut 0u8), Error::NoSuchRank { rank, ranks });
    check_err!(ep.allgather(&0u8, &mut ()), Error::WrongLength { len: 0, expected: ranks });
    check_err!(ep.allreduce(&[1u8], &mut [0; 2], Sum), Error::WrongLength { len: 2, expected: 1 });
    check_err!(Group::new([Rank(1), Rank(1)]), Error::RepeatedRank(Rank(1)));
    Ok(())
}

fn a_reset_mends_a_collective_that_was_given_up<P: Platform>(
    ep: &mut Endpoint<P>,
    _: &mut [u8],
) -> Outcome {
    require_barrier(ep)?;
    match role(ep)? {
        Role::Sender { to } => {
            let given_up = ep.until(ep.now()).allreduce_value(7usize, Sum);
            // A rank that has begun its reset already says so.
            check!(matches!(given_up, Err(Error::TimedOut(_) | Error::OutOfStep)));
            check_err!(ep.barrier(), Error::OutOfStep);
            ep.send(to, Tag(0), &())?;
        }
        Role::Receiver { from } => _ = ep.recv(from, &mut ())?,
        Role::Bystander => {}
    }
    ep.reset_collectives()?;
    check_eq!(ep.allreduce_value(1usize, Sum)?, ep.ranks());
    Ok(())
}
