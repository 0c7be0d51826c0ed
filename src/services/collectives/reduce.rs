//! Combining the members' values, element by element.

use zerocopy::IntoBytes;

use super::call::{Call, Collective};
use super::message::Contribution;
use super::reduction::{Reduction, fold};
use super::team::{Team, check_len};
use super::transfer::{SEGMENT, Transfer, segment_of};
use super::tree::Tree;
use crate::{Error, Platform, Rank, Receivable, Sendable};

impl<P: Platform> Team<'_, P> {
    /// Combines the members' `input`, element by element, into the `output` of `root`, which is as
    /// long. The others' `output` is ignored, and may be empty.
    pub fn reduce<T: Sendable + Receivable + Copy>(
        &mut self,
        root: Rank,
        input: &[T],
        output: &mut [T],
        reduction: impl Reduction<T>,
    ) -> Result<(), Error> {
        self.reduce_to(Some(self.place_of(root)?), input, output, reduction)
    }

    /// As [`reduce`](Self::reduce), into the `output` of every member.
    #[inline]
    pub fn allreduce<T: Sendable + Receivable + Copy>(
        &mut self,
        input: &[T],
        output: &mut [T],
        reduction: impl Reduction<T>,
    ) -> Result<(), Error> {
        self.reduce_to(None, input, output, reduction)
    }

    /// As [`allreduce`](Self::allreduce), for one value.
    #[inline]
    pub fn allreduce_value<T: Sendable + Receivable + Copy>(
        &mut self,
        value: T,
        reduction: impl Reduction<T>,
    ) -> Result<T, Error> {
        let mut output = [value];
        self.allreduce(&[value], &mut output, reduction).map(|()| output[0])
    }

    /// With no `root`, all members get the result.
    #[inline]
    fn reduce_to<T: Sendable + Receivable + Copy, R: Reduction<T>>(
        &mut self,
        root: Option<usize>,
        input: &[T],
        output: &mut [T],
        mut reduction: R,
    ) -> Result<(), Error> {
        let segment = segment_of::<T>();
        let (input, output, len) = (input.as_bytes(), output.as_mut_bytes(), size_of_val(input));
        let gets_result = root.is_none_or(|root| root == self.members.me());
        if gets_result {
            check_len(output, len)?;
        }
        let operation = if root.is_some() { Collective::REDUCE } else { Collective::ALLREDUCE };
        let call = Call { operation, root: root.unwrap_or(0), len, signature: R::SIGNATURE };

        if len > size_of::<Contribution>() {
            let mut fold = |earlier: &mut [u8], later: &[u8]| fold(&mut reduction, earlier, later);
            return self.round_then(call, &mut |transfer| {
                transfer.fold_up(call.root, input, output, segment, &mut fold)?;
                if root.is_none() { transfer.spread(call.root, output) } else { Ok(()) }
            });
        }
        let mut mine = Contribution::default();
        mine[..len].copy_from_slice(input);
        let result = self.round_only(call, mine, move |mut earlier, later| {
            fold(&mut reduction, &mut earlier[..len], &later[..len]);
            earlier
        })?;
        if gets_result {
            output.copy_from_slice(&result[..len]);
        }
        Ok(())
    }
}

impl<P: Platform> Transfer<'_, '_, P> {
    /// Reduces up the tree, `segment` bytes at a time, so that all its levels work at once.
    fn fold_up(
        &mut self,
        root: usize,
        input: &[u8],
        output: &mut [u8],
        segment: usize,
        fold: &mut dyn FnMut(&mut [u8], &[u8]),
    ) -> Result<(), Error> {
        let tree = Tree::new(&self.members, root);
        let (parent, mut first, mut second) = (tree.parent(), [0; SEGMENT], [0; SEGMENT]);
        for (index, mine) in input.chunks(segment).enumerate() {
            let (mut ours, mut theirs) = (&mut first[..mine.len()], &mut second[..mine.len()]);
            ours.copy_from_slice(mine);
            for child in tree.children() {
                self.recv(child.peer, theirs)?;
                if child.peer < self.members.me() {
                    (ours, theirs) = (theirs, ours);
                }
                fold(ours, theirs);
            }
            match &parent {
                Some(parent) => self.send(parent.peer, ours)?,
                None => output[index * segment..][..ours.len()].copy_from_slice(ours),
            }
        }
        Ok(())
    }
}
