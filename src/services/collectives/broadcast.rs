//! From one member to all.

use zerocopy::{FromBytes, IntoBytes};

use super::call::{Call, Collective};
use super::message::Contribution;
use super::team::Team;
use super::transfer::Transfer;
use super::tree::Tree;
use crate::{Error, Platform, Rank};

impl<P: Platform> Team<'_, P> {
    /// Copies the `data` of `root` over that of every other member.
    pub fn broadcast<T>(&mut self, root: Rank, data: &mut T) -> Result<(), Error>
    where
        T: FromBytes + IntoBytes + ?Sized,
    {
        self.broadcast_bytes(self.place_of(root)?, data.as_mut_bytes())
    }

    fn broadcast_bytes(&mut self, root: usize, data: &mut [u8]) -> Result<(), Error> {
        let call = Call::new(Collective::Broadcast, root, data.len());
        if data.len() > size_of::<Contribution>() {
            return self.round_then(call, &mut |transfer| transfer.spread(root, data));
        }
        let mine = if self.members.me() == root { &*data } else { &[] };
        let merged = self.merge(call, 0, mine)?;
        data.copy_from_slice(&merged[..data.len()]);
        Ok(())
    }

    /// A round to which each member brings some of the bytes: `mine`, from `offset` on.
    pub(super) fn merge(
        &mut self,
        call: Call,
        offset: usize,
        mine: &[u8],
    ) -> Result<Contribution, Error> {
        let mut value = Contribution::default();
        value[offset..][..mine.len()].copy_from_slice(mine);
        self.round_only(call, value, |a, b| core::array::from_fn(|index| a[index] | b[index]))
    }
}

impl<P: Platform> Transfer<'_, '_, P> {
    pub fn spread(&mut self, root: usize, data: &mut [u8]) -> Result<(), Error> {
        let tree = Tree::new(&self.members, root);
        if let Some(parent) = tree.parent() {
            self.recv(parent.peer, data)?;
        }
        tree.children().rev().try_for_each(|child| self.send(child.peer, data))
    }
}
