//! Blocks from all members to one, and back.
//!
//! Small blocks go along the tree, in a buffer on the stack. A member has no room to pass on large
//! ones, and the root must copy them all in any case, so those go straight to or from the root.

use super::call::{Call, Collective};
use super::message::Contribution;
use super::team::Team;
use super::transfer::{SEGMENT, Transfer};
use super::tree::Tree;
use crate::{Error, Platform, Rank, Receivable, Sendable};

impl<P: Platform> Team<'_, P> {
    /// Collects each member's `input` in the `output` of `root`, which has one block of that size
    /// for each member. The others' `output` is ignored, and may be `&mut ()`.
    pub fn gather<T, U>(&mut self, root: Rank, input: &T, output: &mut U) -> Result<(), Error>
    where
        T: Sendable + ?Sized,
        U: Receivable + ?Sized,
    {
        self.gather_bytes(self.place_of(root)?, input.as_bytes(), output.as_mut_bytes())
    }

    /// Gives each member its block of the `input` of `root`, which has one block of the size of
    /// `output` for each member. The others' `input` is ignored, and may be `&()`.
    pub fn scatter<T, U>(&mut self, root: Rank, input: &T, output: &mut U) -> Result<(), Error>
    where
        T: Sendable + ?Sized,
        U: Receivable + ?Sized,
    {
        self.scatter_bytes(self.place_of(root)?, input.as_bytes(), output.as_mut_bytes())
    }

    /// As [`gather`](Self::gather), into the `output` of every member.
    pub fn allgather<T, U>(&mut self, input: &T, output: &mut U) -> Result<(), Error>
    where
        T: Sendable + ?Sized,
        U: Receivable + ?Sized,
    {
        self.allgather_as(Collective::ALLGATHER, input.as_bytes(), output.as_mut_bytes())
    }

    fn gather_bytes(&mut self, root: usize, input: &[u8], output: &mut [u8]) -> Result<(), Error> {
        let (me, len) = (self.members.me(), input.len());
        let is_small = self.check_total(len)? <= SEGMENT;
        if me == root {
            self.check_blocks(output, len)?;
        }
        self.round_then(Call::new(Collective::GATHER, root, len), &mut |transfer| match (
            is_small,
            me == root,
        ) {
            (true, true) => transfer.collect(root, input, output),
            (true, false) => transfer.collect(root, input, &mut [0; SEGMENT]),
            (false, false) => transfer.send(root, input),
            (false, true) => output.chunks_mut(len).enumerate().try_for_each(|(place, block)| {
                if place == me {
                    block.copy_from_slice(input);
                    return Ok(());
                }
                transfer.recv(place, block)
            }),
        })
    }

    fn scatter_bytes(&mut self, root: usize, input: &[u8], output: &mut [u8]) -> Result<(), Error> {
        let (me, len) = (self.members.me(), output.len());
        let is_small = self.check_total(len)? <= SEGMENT;
        if me == root {
            self.check_blocks(input, len)?;
        }
        self.round_then(Call::new(Collective::SCATTER, root, len), &mut |transfer| {
            let (tree, mut relay) = (Tree::new(&transfer.members, root), [0; SEGMENT]);
            let blocks = match tree.parent() {
                None => input,
                Some(_) if !is_small => return transfer.recv(root, output),
                Some(parent) => {
                    transfer.recv(parent.peer, &mut relay[parent.bytes(len)])?;
                    &relay
                }
            };
            output.copy_from_slice(&blocks[me * len..][..len]);
            if is_small {
                let mut children = tree.children().rev();
                children.try_for_each(|child| transfer.send(child.peer, &blocks[child.bytes(len)]))
            } else {
                let mut others = blocks.chunks(len).enumerate().filter(|(place, _)| *place != me);
                others.try_for_each(|(place, block)| transfer.send(place, block))
            }
        })
    }

    pub(super) fn allgather_as(
        &mut self,
        operation: Collective,
        input: &[u8],
        output: &mut [u8],
    ) -> Result<(), Error> {
        self.check_blocks(output, input.len())?;
        let call = Call::new(operation, 0, input.len());
        if output.len() <= size_of::<Contribution>() {
            let merged = self.merge(call, self.members.me() * input.len(), input)?;
            output.copy_from_slice(&merged[..output.len()]);
            return Ok(());
        }
        self.round_then(call, &mut |transfer| {
            if input.len() > SEGMENT || transfer.members.len() == 2 {
                let len = input.len();
                output[transfer.members.me() * len..][..len].copy_from_slice(input);
                return transfer.double(output, |place| place * len);
            }
            transfer.collect(0, input, output)?;
            transfer.spread(0, output)
        })
    }
}

impl<P: Platform> Transfer<'_, '_, P> {
    /// Brings every block up the tree. `blocks` has room for them all.
    fn collect(&mut self, root: usize, mine: &[u8], blocks: &mut [u8]) -> Result<(), Error> {
        let (tree, len) = (Tree::new(&self.members, root), mine.len());
        blocks[self.members.me() * len..][..len].copy_from_slice(mine);
        tree.children()
            .try_for_each(|child| self.recv(child.peer, &mut blocks[child.bytes(len)]))?;
        tree.parent().map_or(Ok(()), |parent| self.send(parent.peer, &blocks[parent.bytes(len)]))
    }
}
