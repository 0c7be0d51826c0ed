//! Sharing out the window.

use super::{Block, Flag};
use crate::{Endpoint, Error, Platform};

/// Gives out up to `N` blocks and flags of the window at a time. See [`Endpoint::allocator`].
///
/// It sends no message. Ranks that make the same calls in the same order get the same blocks.
#[derive(Clone, Debug)]
pub struct Allocator<const N: usize> {
    /// In the order of their offsets.
    blocks: heapless::Vec<Block, N>,
    window_size: usize,
    line_size: usize,
}

/// ## The window
impl<P: Platform> Endpoint<P> {
    /// The whole window: the last [`window_size`](crate::Geometry::window_size) bytes of an MPB.
    #[inline]
    pub fn window(&self) -> Block {
        Block::window(self.platform.transport())
    }

    /// An allocator for which all of the window is free, so a program has one at a time.
    ///
    /// ```
    /// # mpb::hosted::threads(mpb::Geometry::scc(3), |ep| -> Result<(), mpb::Error> {
    /// let mut allocator = ep.allocator::<4>();
    /// let inbox = allocator.allocate(100)?;
    /// let (me, ranks) = (ep.rank(), ep.ranks());
    /// ep.put(me.next(ranks), inbox, 0, &[me.0; 100])?;
    /// ep.barrier()?;
    /// let mut got = [0u8; 100];
    /// ep.get(me, inbox, 0, &mut got)?;
    /// assert_eq!(got, [me.previous(ranks).0; 100]);
    /// allocator.free(inbox)
    /// # }).into_iter().for_each(Result::unwrap);
    /// ```
    pub fn allocator<const N: usize>(&self) -> Allocator<N> {
        let (window_size, line_size) = (self.window().size(), self.geometry().line_size());
        Allocator { blocks: heapless::Vec::new(), window_size, line_size }
    }
}

impl<const N: usize> Allocator<N> {
    /// The first free block of `size` bytes. It takes up whole lines, and at least one.
    pub fn allocate(&mut self, size: usize) -> Result<Block, Error> {
        let found = self.gaps().enumerate().find(|(_, (_, room))| *room >= size.max(1));
        let Some((index, (offset, _))) = found else {
            return Err(Error::WindowFull { len: size, largest: self.largest() });
        };
        let block = Block { offset: offset as u32, size: size as u32 };
        self.blocks.insert(index, block).map_err(|_| Error::TooManyBlocks { capacity: N })?;
        Ok(block)
    }

    /// A flag in the first free line.
    pub fn allocate_flag(&mut self) -> Result<Flag, Error> {
        self.allocate(self.line_size).map(Flag)
    }

    /// Takes back a block or a flag. The program sees to it that no rank still uses it.
    pub fn free(&mut self, block: impl Into<Block>) -> Result<(), Error> {
        let block = block.into();
        let index = self.blocks.iter().position(|&given| given == block);
        self.blocks.remove(index.ok_or(Error::NoSuchBlock)?);
        Ok(())
    }

    /// The size of the largest block that there is room for.
    pub fn largest(&self) -> usize {
        self.gaps().map(|(_, room)| room).max().unwrap_or(0)
    }

    /// The offset and size of the room before each block, and of that after the last.
    fn gaps(&self) -> impl Iterator<Item = (usize, usize)> {
        let after = |block: &Block| block.offset() + block.size().max(1);
        let starts = [0].into_iter().chain(self.blocks.iter().map(after));
        let ends = self.blocks.iter().map(|block| block.offset()).chain([self.window_size]);
        let starts = starts.map(|start| start.next_multiple_of(self.line_size));
        starts.zip(ends).map(|(start, end)| (start, end - start))
    }
}
