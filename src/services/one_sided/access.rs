//! Putting and getting.

use super::Block;
use crate::endpoint::poll::Operation;
use crate::protocol::Step;
use crate::protocol::remote_memory::{Access, RemoteMemory};
use crate::{Endpoint, Error, Platform, Rank, Receivable, Sendable, Source};

/// ## One-sided access
impl<P: Platform> Endpoint<P> {
    /// Copies `data` into the window of `to`, at `offset` in `block`, and returns once it is there.
    ///
    /// Another rank may read it once it has seen a later flag, message, barrier or unlock of the caller's. Where
    /// caches are not coherent, two ranks must not write in one line without such a step between them.
    #[inline]
    pub fn put<T>(&mut self, to: Rank, block: Block, offset: usize, data: &T) -> Result<(), Error>
    where
        T: Sendable + ?Sized,
    {
        let block = block.part(offset, size_of_val(data))?;
        self.perform("put", to, block, |transport, access| {
            transport.step_put(access, data.as_bytes())
        })
    }

    /// Fills `buffer` from the window of `from`, at `offset` in `block`.
    #[inline]
    pub fn get<T>(
        &mut self,
        from: Rank,
        block: Block,
        offset: usize,
        buffer: &mut T,
    ) -> Result<(), Error>
    where
        T: Receivable + ?Sized,
    {
        let block = block.part(offset, size_of_val(buffer))?;
        self.perform("get", from, block, |transport, access| {
            transport.step_get(access, buffer.as_mut_bytes())
        })
    }

    #[inline]
    pub(super) fn perform<T>(
        &mut self,
        call: &'static str,
        rank: Rank,
        block: Block,
        step: impl FnMut(&mut P::Transport, &mut Access) -> Step<T>,
    ) -> Result<T, Error> {
        self.check_rank(rank)?;
        block.check(self.platform.transport())?;
        self.block_on(call, Accessing(block.access(rank), step))
    }
}

struct Accessing<F>(Access, F);

impl<P: Platform, T, F: FnMut(&mut P::Transport, &mut Access) -> Step<T>> Operation<P>
    for Accessing<F>
{
    type Output = T;

    #[inline]
    fn step(&mut self, platform: &mut P) -> Step<T> {
        self.1(platform.transport_mut(), &mut self.0)
    }

    fn peer(&self, _: &mut P) -> Source {
        self.0.rank.into()
    }
}
