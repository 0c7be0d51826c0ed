//! Gather, scatter, allgather and all-to-all with a count for each member.

use zerocopy::IntoBytes;

use super::call::{Call, Collective};
use super::team::{Team, check_len};
use crate::{Error, Platform, Rank, Receivable, Sendable};

/// Blocks lie side by side, and fill their buffer. A count is in elements, and may be 0. If the two
/// ends of any block disagree on its size, all members get [`Error::Disagreement`], and no data.
impl<P: Platform> Team<'_, P> {
    /// As [`gather`](Self::gather), with `counts[place]` elements from each member. The `output` and
    /// `counts` of all but `root` are ignored, and may be empty.
    pub fn gatherv<T>(
        &mut self,
        root: Rank,
        input: &[T],
        output: &mut [T],
        counts: &[usize],
    ) -> Result<(), Error>
    where
        T: Sendable + Receivable,
    {
        let (root, input) = (self.place_of(root)?, input.as_bytes());
        let call = Call::new(Collective::GATHERV, root, 0);
        if self.members.me() != root {
            let sizes = |place| (if place == root { input.len() } else { 0 }, 0);
            return self
                .sized_round_then(call, &sizes, &mut |it| it.swap(root, input, root, &mut []));
        }
        let (blocks, output) = (self.blocks(output, counts)?, output.as_mut_bytes());
        check_len(input, blocks.len(root))?;
        let sizes = |place| (if place == root { input.len() } else { 0 }, blocks.len(place));
        self.sized_round_then(call, &sizes, &mut |transfer| {
            output[blocks.bytes(root)].copy_from_slice(input);
            let mut others = (0..counts.len()).filter(|&place| place != root);
            others.try_for_each(|place| {
                transfer.swap(place, &[], place, &mut output[blocks.bytes(place)])
            })
        })
    }

    /// As [`scatter`](Self::scatter), with `counts[place]` elements for each member, which fill its
    /// `output`. The `input` and `counts` of all but `root` are ignored, and may be empty.
    pub fn scatterv<T>(
        &mut self,
        root: Rank,
        input: &[T],
        counts: &[usize],
        output: &mut [T],
    ) -> Result<(), Error>
    where
        T: Sendable + Receivable,
    {
        let (root, len, output) =
            (self.place_of(root)?, size_of_val(output), output.as_mut_bytes());
        let call = Call::new(Collective::SCATTERV, root, 0);
        if self.members.me() != root {
            let sizes = |place| (0, if place == root { len } else { 0 });
            return self.sized_round_then(call, &sizes, &mut |it| it.swap(root, &[], root, output));
        }
        let (blocks, input) = (self.blocks(input, counts)?, input.as_bytes());
        check_len(output, blocks.len(root))?;
        let sizes = |place| (blocks.len(place), if place == root { len } else { 0 });
        self.sized_round_then(call, &sizes, &mut |transfer| {
            let mut others = (0..counts.len()).filter(|&place| place != root);
            others.try_for_each(|place| {
                transfer.swap(place, &input[blocks.bytes(place)], place, &mut [])
            })?;
            output.copy_from_slice(&input[blocks.bytes(root)]);
            Ok(())
        })
    }

    /// As [`gatherv`](Self::gatherv), into the `output` of every member.
    pub fn allgatherv<T>(
        &mut self,
        input: &[T],
        output: &mut [T],
        counts: &[usize],
    ) -> Result<(), Error>
    where
        T: Sendable + Receivable,
    {
        let (me, blocks) = (self.members.me(), self.blocks(output, counts)?);
        let (input, output) = (input.as_bytes(), output.as_mut_bytes());
        check_len(input, blocks.len(me))?;
        let sizes = |place| (input.len(), blocks.len(place));
        self.sized_round_then(Call::new(Collective::ALLGATHERV, 0, 0), &sizes, &mut |transfer| {
            output[blocks.bytes(me)].copy_from_slice(input);
            transfer.double(output, |place| blocks.start(place))
        })
    }

    /// As [`all_to_all`](Self::all_to_all), with `send_counts[place]` elements for each member, and
    /// `recv_counts[place]` from it. An `all_to_all` of `send_counts` gives `recv_counts`.
    pub fn all_to_allv<T>(
        &mut self,
        input: &[T],
        send_counts: &[usize],
        output: &mut [T],
        recv_counts: &[usize],
    ) -> Result<(), Error>
    where
        T: Sendable + Receivable,
    {
        let (sent, received) =
            (self.blocks(input, send_counts)?, self.blocks(output, recv_counts)?);
        let (me, input, output) = (self.members.me(), input.as_bytes(), output.as_mut_bytes());
        check_len(&output[received.bytes(me)], sent.len(me))?;
        let sizes = |place| (sent.len(place), received.len(place));
        self.sized_round_then(Call::new(Collective::ALL_TO_ALLV, 0, 0), &sizes, &mut |transfer| {
            output[received.bytes(me)].copy_from_slice(&input[sent.bytes(me)]);
            (1..send_counts.len()).try_for_each(|distance| {
                let (to, from) = transfer.partners(distance);
                transfer.swap(to, &input[sent.bytes(to)], from, &mut output[received.bytes(from)])
            })
        })
    }
}
