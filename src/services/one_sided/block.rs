//! Parts of the window.

use crate::protocol::Topology;
use crate::protocol::remote_memory::Access;
use crate::{Error, Rank};

/// A run of bytes at the same place in every rank's window. It holds no pointer.
///
/// Blocks come from an [`Allocator`](crate::Allocator), or from [`Endpoint::window`](crate::Endpoint::window). Their bytes
/// may be anything until they are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Block {
    pub(super) offset: u32,
    pub(super) size: u32,
}

impl Block {
    /// The bytes from the start of the window to the start of the block.
    pub const fn offset(self) -> usize {
        self.offset as usize
    }

    /// The bytes in the block.
    pub const fn size(self) -> usize {
        self.size as usize
    }

    /// As it travels in a long active message.
    pub(crate) fn to_words(self) -> [u32; 2] {
        [self.offset, self.size]
    }

    pub(crate) fn window(transport: &impl Topology) -> Block {
        Block { offset: 0, size: transport.layout().window_size() as u32 }
    }

    /// Checks the block, which may have been made for another geometry.
    #[inline]
    pub(crate) fn check(self, transport: &impl Topology) -> Result<(), Error> {
        Block::window(transport).part(self.offset(), self.size()).map(drop)
    }

    /// An access to it in the window of `rank`. It is [checked](Self::check).
    #[inline]
    pub(crate) fn access(self, rank: Rank) -> Access {
        Access { rank, offset: self.offset, progress: 0 }
    }

    /// The `size` bytes from `offset` on.
    #[inline]
    pub fn part(self, offset: usize, size: usize) -> Result<Block, Error> {
        let end = offset.saturating_add(size);
        if end > self.size() {
            return Err(Error::OutOfBounds { end, size: self.size() });
        }
        Ok(Block { offset: self.offset + offset as u32, size: size as u32 })
    }
}
