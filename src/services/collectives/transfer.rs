//! The messages that carry a collective's data, after its round.

use super::members::Members;
use super::reset::unexpected;
use crate::endpoint::blocking::Form;
use crate::endpoint::operations::Exchange;
use crate::endpoint::poll::Operation;
use crate::protocol::{Accept, Delivery, Peers, Progress, Step};
use crate::{Endpoint, Envelope, Error, Platform, Source, Tag};

/// The bytes in each of the two buffers that a collective may keep on the stack.
pub(super) const SEGMENT: usize = 512;

/// The bytes of as many whole `T`s as a segment holds.
#[inline]
pub(super) const fn segment_of<T>() -> usize {
    const { assert!(matches!(size_of::<T>(), 1..=SEGMENT), "an element has 1 to 512 bytes") };
    SEGMENT - SEGMENT % size_of::<T>()
}

/// The tag of all that is sent after a round.
const DATA: Tag = Tag(0xfffd);

/// Moves data between the places of a team whose members agree on their call.
pub(super) struct Transfer<'e, 'g, P> {
    pub ep: &'e mut Endpoint<P>,
    pub members: Members<'g>,
    pub name: &'static str,
}

impl<P: Platform> Transfer<'_, '_, P> {
    pub fn send(&mut self, to: usize, data: &[u8]) -> Result<(), Error> {
        let operation = self.ep.outgoing(self.members.route(to), DATA, data, Delivery::Standard);
        self.run(operation)
    }

    /// Fills all of `buffer`.
    pub fn recv(&mut self, from: usize, buffer: &mut [u8]) -> Result<(), Error> {
        let accept = data_of(buffer.len());
        let operation = self.ep.incoming(self.members.route(from).into(), buffer, accept);
        self.run(operation).map(drop)
    }

    /// Sends to the place `distance` further on, and receives from the one as far back.
    #[inline]
    pub fn shift(&mut self, distance: usize, data: &[u8], buffer: &mut [u8]) -> Result<(), Error> {
        let (to, from) = self.partners(distance);
        self.exchange(to, data, from, buffer)
    }

    /// As `exchange`, with no message for a half that has no bytes.
    #[inline]
    pub fn swap(
        &mut self,
        to: usize,
        data: &[u8],
        from: usize,
        buffer: &mut [u8],
    ) -> Result<(), Error> {
        match (data, buffer) {
            ([], []) => Ok(()),
            (data, []) => self.send(to, data),
            ([], buffer) => self.recv(from, buffer),
            (data, buffer) => self.exchange(to, data, from, buffer),
        }
    }

    fn exchange(
        &mut self,
        to: usize,
        data: &[u8],
        from: usize,
        buffer: &mut [u8],
    ) -> Result<(), Error> {
        let (to, from) = (self.members.route(to), self.members.route(from));
        let outgoing = self.ep.outgoing(to, DATA, data, Delivery::Standard);
        let accept = data_of(buffer.len());
        let incoming = self.ep.incoming(from.into(), buffer, accept);
        self.run(Exchange::new(outgoing, incoming)).map(drop)
    }

    /// Bruck's allgather, in place. A member has the blocks from its own on, round the group, and
    /// doubles them in each step. So each block reaches it once. `start` gives where each block starts.
    #[inline]
    pub fn double(
        &mut self,
        blocks: &mut [u8],
        start: impl Fn(usize) -> usize,
    ) -> Result<(), Error> {
        let (me, size) = (self.members.me(), self.members.len());
        for distance in (0..size.next_power_of_two().ilog2()).map(|bit| 1 << bit) {
            let ((from, to), count) = (self.partners(distance), distance.min(size - distance));
            // Blocks that run past the last member's go on in a second message.
            let runs = |first: usize| {
                let end = first + count;
                [start(first)..start(end.min(size)), 0..start(end.saturating_sub(size))]
            };
            for pair in runs(me).into_iter().zip(runs(from)) {
                let [data, buffer] =
                    blocks.get_disjoint_mut(pair.into()).expect("it lacks what it receives");
                self.swap(to, data, from, buffer)?;
            }
        }
        Ok(())
    }

    /// The places `distance` further on and as far back, round the group.
    pub fn partners(&self, distance: usize) -> (usize, usize) {
        let (me, members) = (self.members.me(), self.members.len());
        ((me + distance) % members, (me + members - distance) % members)
    }

    fn run<T: Operation<P>>(&mut self, operation: T) -> Result<T::Output, Error> {
        self.ep.run(Form::Blocking(self.name), UnlessMemberLost(operation, self.members))
    }
}

fn data_of(expected: usize) -> impl Accept {
    move |Envelope { from, tag, len }| {
        if (tag, len) == (DATA, expected) { Ok(()) } else { Err(unexpected(from, tag)) }
    }
}

/// An operation that stops waiting once any member is lost, as its peer may have given up over that.
struct UnlessMemberLost<'g, T>(T, Members<'g>);

impl<P: Platform, T: Operation<P>> Operation<P> for UnlessMemberLost<'_, T> {
    type Output = T::Output;

    #[inline]
    fn step(&mut self, platform: &mut P) -> Step<T::Output> {
        let progress = self.0.step(platform);
        if matches!(progress, Ok(Progress::Idle)) {
            for route in self.1.routes() {
                let state = platform.transport_mut().peer_state(route);
                if state.has_failed() {
                    return Err(Error::Gone(route.peer));
                } else if state.has_restarted {
                    return Err(Error::Restarted(route.peer));
                }
            }
        }
        progress
    }

    fn peer(&self, platform: &mut P) -> Source {
        self.0.peer(platform)
    }

    fn abandon(&mut self, platform: &mut P) {
        self.0.abandon(platform);
    }
}
