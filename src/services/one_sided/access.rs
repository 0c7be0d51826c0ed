//! Putting and getting.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::Block;
use crate::endpoint::poll::Operation;
use crate::protocol::Step;
use crate::protocol::remote_memory::{Access, RemoteMemory};
use crate::{Endpoint, Error, Platform, Rank, Source};

impl<P: Platform> Endpoint<P> {
    /// Copies `data` into the window of `to`, at `offset` in `block`, and returns once it is there.
    ///
    /// A rank may read it after any later flag, message, barrier or unlock of this one. Where caches
    /// are not coherent, two ranks must not write in one line without such a step between them.
    #[inline]
    pub fn put<T>(&mut self, to: Rank, block: Block, offset: usize, data: &T) -> Result<(), Error>
    where
        T: IntoBytes + Immutable + ?Sized,
    {
        let access = self.access(to, block.part(offset, size_of_val(data))?)?;
        self.perform("put", access, |transport, access| transport.step_put(access, data.as_bytes()))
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
        T: FromBytes + IntoBytes + ?Sized,
    {
        let access = self.access(from, block.part(offset, size_of_val(buffer))?)?;
        self.perform("get", access, |transport, access| {
            transport.step_get(access, buffer.as_mut_bytes())
        })
    }

    #[inline]
    pub(super) fn access(&self, rank: Rank, block: Block) -> Result<Access, Error> {
        block.access(self.platform.transport(), self.check_rank(rank)?)
    }

    #[inline]
    pub(super) fn perform<T>(
        &mut self,
        call: &'static str,
        access: Access,
        step: impl FnMut(&mut P::Transport, &mut Access) -> Step<T>,
    ) -> Result<T, Error> {
        self.block_on(call, Accessing(access, step))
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
