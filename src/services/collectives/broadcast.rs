//! From one member to all.

use super::call::{Call, Collective};
use super::message::Contribution;
use super::team::Team;
use super::transfer::{SEGMENT, Transfer};
use super::tree::{Branch, Tree};
use crate::protocol::Topology;
use crate::{Error, Platform, Rank, Receivable};

/// From so many members on, a tree has too many levels for a large message.
const MANY: usize = 9;
/// Larger MPBs than this are taken to lie in main memory.
const LARGEST_ON_CHIP: usize = 64 << 10;

impl<P: Platform> Team<'_, P> {
    /// Copies the `data` of `root` over that of every other member.
    pub fn broadcast<T>(&mut self, root: Rank, data: &mut T) -> Result<(), Error>
    where
        T: Receivable + ?Sized,
    {
        self.broadcast_bytes(self.place_of(root)?, data.as_mut_bytes())
    }

    fn broadcast_bytes(&mut self, root: usize, data: &mut [u8]) -> Result<(), Error> {
        let call = Call::new(Collective::BROADCAST, root, data.len());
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
        if self.is_bound_by_copying(data.len()) {
            return self.scatter_and_gather(tree, data);
        }
        if let Some(parent) = tree.parent() {
            self.recv(parent.peer, data)?;
        }
        tree.children().rev().try_for_each(|child| self.send(child.peer, data))
    }

    /// Whether it pays to have every member work in every step: on a chip, and not among processes that
    /// share CPUs. All members give the same answer, as those of one node have one geometry.
    #[inline]
    fn is_bound_by_copying(&self, len: usize) -> bool {
        // With a fixed geometry of fewer ranks, this leaves no code.
        if self.ep.platform.transport().layout().ranks() < MANY {
            return false;
        }
        let geometry = self.ep.geometry();
        let room = geometry.mpb_size() - geometry.window_size();
        let is_on_chip = room <= LARGEST_ON_CHIP && geometry.ranks() == self.ep.ranks();
        is_on_chip && self.members.len() >= MANY && len >= room / 2
    }

    /// Van de Geijn's broadcast. No member copies more than about three times the data, where the
    /// root of a tree sends all of it once for each level.
    fn scatter_and_gather(&mut self, tree: Tree, data: &mut [u8]) -> Result<(), Error> {
        let (len, each) = (data.len(), data.len().div_ceil(self.members.len()));
        let start = |place: usize| len.min(place * each);
        let part = |branch: &Branch| start(branch.places.start)..start(branch.places.end);
        if let Some(parent) = tree.parent() {
            self.recv(parent.peer, &mut data[part(&parent)])?;
        }
        tree.children().rev().try_for_each(|child| self.send(child.peer, &data[part(&child)]))?;
        if each <= SEGMENT {
            return self.double(data, start);
        }
        // Round a ring, which takes more steps, but none in which a block wraps and a member waits.
        (0..self.members.len() - 1).try_for_each(|step| {
            let [(to, from), (_, sent), (_, received)] =
                [1, step, step + 1].map(|it| self.partners(it));
            let blocks = [sent, received].map(|place| start(place)..start(place + 1));
            let [data, buffer] =
                data.get_disjoint_mut(blocks).expect("they are two members' blocks");
            self.swap(to, data, from, buffer)
        })
    }
}
