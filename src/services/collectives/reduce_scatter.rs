//! A reduction of which each member gets one block.

use zerocopy::IntoBytes;

use super::call::{Call, Collective};
use super::counts::Blocks;
use super::reduction::{Fold, Reduction, folding};
use super::team::{Team, check_len};
use super::transfer::{SEGMENT, Transfer, segment_of};
use crate::{Error, Platform, Receivable, Sendable};

impl<P: Platform> Team<'_, P> {
    /// Combines the members' `input`, element by element, and gives each member a block of the
    /// result: `counts[place]` elements, which fill its `output`.
    pub fn reduce_scatter<T: Sendable + Receivable + Copy, R: Reduction<T>>(
        &mut self,
        input: &[T],
        counts: &[usize],
        output: &mut [T],
        reduction: R,
    ) -> Result<(), Error> {
        let (me, blocks, segment) =
            (self.members.me(), self.blocks(input, counts)?, segment_of::<T>());
        let (input, output) = (input.as_bytes(), output.as_mut_bytes());
        check_len(output, blocks.len(me))?;
        let call = Call {
            signature: R::SIGNATURE,
            ..Call::new(Collective::REDUCE_SCATTER, 0, input.len())
        };
        let (sizes, fold) = (|place| (blocks.len(place), blocks.len(me)), &mut folding(reduction));
        self.sized_round_then(call, &sizes, &mut |it| {
            it.fold_blocks(blocks, (input, output), segment, fold)
        })
    }
}

impl<P: Platform> Transfer<'_, '_, P> {
    /// Each pair of members swaps blocks, the nearest first. So a result always covers a run of
    /// members, and grows at either end.
    fn fold_blocks(
        &mut self,
        blocks: Blocks<'_>,
        (input, output): (&[u8], &mut [u8]),
        segment: usize,
        fold: Fold<'_>,
    ) -> Result<(), Error> {
        let (me, size) = (self.members.me(), self.members.len());
        let (own, neighbour) = (&input[blocks.bytes(me)], me ^ 1);
        // The first swap needs no buffer, and so no segments.
        if neighbour < size {
            self.swap(neighbour, &input[blocks.bytes(neighbour)], neighbour, output)?;
            fold(output, own, me.cmp(&neighbour));
        } else {
            output.copy_from_slice(own);
        }
        // Both of a pair come to each other at the same time.
        let peers =
            (1..size).flat_map(|distance| match [me + distance, me.wrapping_sub(distance)] {
                [up, down] if (me / distance).is_multiple_of(2) => [up, down],
                [up, down] => [down, up],
            });
        let mut buffer = [0; SEGMENT];
        for peer in peers.filter(|&peer| peer < size && peer != neighbour) {
            let theirs = &input[blocks.bytes(peer)];
            let segments = theirs.len().max(output.len()).div_ceil(segment);
            let (mut sent, mut results) = (theirs.chunks(segment), output.chunks_mut(segment));
            for _ in 0..segments {
                let result = results.next().unwrap_or_default();
                let received = &mut buffer[..result.len()];
                self.swap(peer, sent.next().unwrap_or_default(), peer, received)?;
                fold(result, received, peer.cmp(&me));
            }
        }
        Ok(())
    }
}
