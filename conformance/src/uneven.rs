//! Collectives with a count for each member, and scans.

use mpb::{Endpoint, Error, Platform, Rank, Sum};

use crate::outcome::Outcome;
use crate::pattern::{fill, holds};
use crate::roles::require_barrier;
use crate::transfer::{UNTOUCHED, is_untouched};

cases![
    blocks_are_gathered_and_scattered,
    blocks_go_from_all_to_all,
    scans_and_a_reduce_scatter_keep_the_order_of_the_ranks,
    members_that_disagree_on_a_count_get_an_error_and_no_data,
];

/// The bytes from one rank to another: none, a few, or as many as there is `room` for.
fn count(from: usize, to: usize, room: usize) -> usize {
    [3, 0, room.min(1500), 1][(from + 2 * to + to / 2) % 4].min(room)
}

/// Each block of `buffer`, with its place.
fn blocks<'b>(
    mut buffer: &'b mut [u8],
    counts: &[usize],
) -> impl Iterator<Item = (usize, &'b mut [u8])> {
    counts.iter().map_while(move |&count| buffer.split_off_mut(..count)).enumerate()
}

fn blocks_are_gathered_and_scattered<P: Platform>(
    ep: &mut Endpoint<P>,
    scratch: &mut [u8],
) -> Outcome {
    require_barrier(ep)?;
    let (me, ranks, root) = (ep.rank().index(), ep.ranks(), Rank(0).previous(ep.ranks()));
    let room = scratch.len() / (ranks + 1);
    let counts =
        &core::array::from_fn::<_, { Rank::LIMIT }, _>(|from| count(from, 0, room))[..ranks];
    let (mine, all) = scratch[..counts[me] + counts.iter().sum::<usize>()].split_at_mut(counts[me]);
    ep.gatherv(root, fill(mine, me), all, counts)?;
    mine.fill(UNTOUCHED);
    check!(ep.rank() != root || blocks(all, counts).all(|(from, block)| holds(block, from)));
    ep.scatterv(root, all, counts, mine)?;
    check!(holds(mine, me));
    all.fill(UNTOUCHED);
    ep.allgatherv(mine, all, counts)?;
    check!(blocks(all, counts).all(|(from, block)| holds(block, from)));
    Ok(())
}

fn blocks_go_from_all_to_all<P: Platform>(ep: &mut Endpoint<P>, scratch: &mut [u8]) -> Outcome {
    require_barrier(ep)?;
    let (me, ranks, room) = (ep.rank().index(), ep.ranks(), scratch.len() / 2 / ep.ranks());
    let sent = &core::array::from_fn::<_, { Rank::LIMIT }, _>(|to| count(me, to, room))[..ranks];
    let received =
        &core::array::from_fn::<_, { Rank::LIMIT }, _>(|from| count(from, me, room))[..ranks];
    let (input, rest) = scratch.split_at_mut(sent.iter().sum());
    let output = &mut rest[..received.iter().sum()];
    blocks(input, sent).for_each(|(to, block)| _ = fill(block, me * ranks + to));
    ep.all_to_allv(input, sent, output, received)?;
    check!(blocks(output, received).all(|(from, block)| holds(block, from * ranks + me)));
    Ok(())
}

/// `x -> a * x + b`, whose composition is associative but not commutative.
type Line = [u8; 2];

fn compose([a, b]: Line, [c, d]: Line) -> Line {
    [a.wrapping_mul(c), b.wrapping_mul(c).wrapping_add(d)]
}

fn scans_and_a_reduce_scatter_keep_the_order_of_the_ranks<P: Platform>(
    ep: &mut Endpoint<P>,
    scratch: &mut [u8],
) -> Outcome {
    require_barrier(ep)?;
    let (me, ranks, lines) = (ep.rank().index(), ep.ranks(), scratch.as_chunks_mut().0);
    let room = (lines.len() / 2 / ranks).min(300);
    let counts = &core::array::from_fn::<_, { Rank::LIMIT }, _>(|to| count(2, to, room))[..ranks];
    let len: usize = counts.iter().sum();
    let (input, output) = lines[..2 * len].split_at_mut(len);
    let line =
        |rank: usize, index: usize| [(2 * (rank + index) + 1) as u8, (7 * rank + index / 3) as u8];
    let is_result = |output: &[Line], start: usize, end: usize| {
        let expected = |index| {
            (0..end).map(|rank| line(rank, index)).reduce(compose).unwrap_or([UNTOUCHED; 2])
        };
        output.iter().zip(start..).all(|(&got, index)| got == expected(index))
    };
    input.iter_mut().enumerate().for_each(|(index, it)| *it = line(me, index));
    output.fill([UNTOUCHED; 2]);
    ep.exscan(input, output, compose)?;
    check!(is_result(output, 0, me));
    ep.scan(input, output, compose)?;
    check!(is_result(output, 0, me + 1));
    ep.reduce_scatter(input, counts, &mut output[..counts[me]], compose)?;
    check!(is_result(&output[..counts[me]], counts[..me].iter().sum(), ranks));
    Ok(())
}

fn members_that_disagree_on_a_count_get_an_error_and_no_data<P: Platform>(
    ep: &mut Endpoint<P>,
    scratch: &mut [u8],
) -> Outcome {
    require_barrier(ep)?;
    require!(ep.ranks() >= 2, "two ranks");
    let (ranks, last) = (ep.ranks(), Rank(0).previous(ep.ranks()));
    let (counts, disagreement) = (&[1; Rank::LIMIT][..ranks], Error::Disagreement(Rank(0), last));
    let (output, len) = (&mut scratch[..ranks], usize::from(ep.rank() != last));
    output.fill(UNTOUCHED);
    check_err!(ep.gatherv(Rank(0), &[0][..len], output, counts), disagreement);
    check_err!(
        ep.scatterv(Rank(0), &[0; Rank::LIMIT][..ranks], counts, &mut output[..len]),
        disagreement
    );
    let scan = if ep.rank() == last { Endpoint::exscan } else { Endpoint::scan };
    check!(matches!(scan(ep, &[1], &mut output[..1], Sum), Err(Error::Disagreement(..))));
    check!(is_untouched(output));
    let too_few = Error::WrongCounts { len: ranks - 1, members: ranks };
    check_err!(ep.allgatherv(&[0], output, &counts[1..]), too_few);
    Ok(())
}
