//! Receiving and probing.

use super::blocking::Form;
use super::handle::Endpoint;
use super::operations::{FromPeer, Incoming, at_most, exactly};
use super::poll::{Operation, Polling, Waiter};
use crate::platform::event::Event;
use crate::protocol::{
    Accept, Events, Layer, Matcher, Platform, Progress, Receive, Receiving, Record, Route,
    SourceLane, Topology, accept_any, recv_at_once,
};
use crate::{Envelope, Error, OnLane, Port, Receivable, Source};

/// The polls for which a receive looks at nothing but its own ring.
const QUICK_POLLS: u32 = 48;

/// ## Receiving
impl<P: Platform> Endpoint<P> {
    /// Waits for the next message from a [`Rank`](crate::Rank) or from [`Source::Any`], and copies
    /// it to the start of `buffer`.
    ///
    /// A message that does not fit gives [`Error::BufferTooSmall`], and stays receivable.
    ///
    /// With `Source::Any`, each peer's failure or restart is reported once, as an error after which
    /// the call can be made again. Peers that just finish are passed over, until none is left.
    #[inline]
    pub fn recv<T>(
        &mut self,
        from: impl Into<OnLane<Source>>,
        buffer: &mut T,
    ) -> Result<Envelope, Error>
    where
        T: Receivable + ?Sized,
    {
        let source = self.source_lane(from.into())?;
        self.recv_on("recv", source, buffer.as_mut_bytes(), accept_any)
    }

    /// As [`recv`](Self::recv), for a message that is exactly one `T`.
    ///
    /// One of another size gives [`Error::WrongSize`], and stays receivable.
    #[inline]
    pub fn recv_value<T>(&mut self, from: impl Into<OnLane<Source>>) -> Result<(T, Envelope), Error>
    where
        T: Receivable,
    {
        let source = self.source_lane(from.into())?;
        let mut value = T::new_zeroed();
        let envelope =
            self.recv_on("recv_value", source, value.as_mut_bytes(), exactly(size_of::<T>()))?;
        Ok((value, envelope))
    }

    /// As [`recv`](Self::recv), but fails with [`Error::WouldBlock`] if no message has arrived.
    ///
    /// A message over the [`eager_limit`](Self::eager_limit) may need its sender's help, so it
    /// gives [`Error::TooLarge`] and stays receivable. To poll for messages of any size, use
    /// [`try_probe`](Self::try_probe) or a [request](Self::requests).
    #[inline]
    pub fn try_recv<T>(
        &mut self,
        from: impl Into<OnLane<Source>>,
        buffer: &mut T,
    ) -> Result<Envelope, Error>
    where
        T: Receivable + ?Sized,
    {
        self.try_recv_on(self.source_lane(from.into())?, buffer.as_mut_bytes())
    }

    #[cfg_attr(for_speed, inline(always))]
    fn try_recv_on(&mut self, source: SourceLane, buffer: &mut [u8]) -> Result<Envelope, Error> {
        let max = self.transport().eager_limit(Some(source.lane));
        self.receive(Form::Try, source, buffer, at_most(max))
    }

    /// Waits for a message and describes it, but leaves it for the next receive.
    pub fn probe(&mut self, from: impl Into<OnLane<Source>>) -> Result<Envelope, Error> {
        let receiving = self.receiving(from.into())?;
        self.block_on("probe", probing(receiving))
    }

    /// As [`probe`](Self::probe), but fails with [`Error::WouldBlock`] if no message has arrived.
    pub fn try_probe(&mut self, from: impl Into<OnLane<Source>>) -> Result<Envelope, Error> {
        let receiving = self.receiving(from.into())?;
        self.try_once(probing(receiving))
    }

    #[inline]
    pub(crate) fn receiving(&mut self, from: OnLane<Source>) -> Result<Receiving, Error> {
        let source = self.source_lane(from)?;
        Ok(Receiving::new(self.transport(), source))
    }

    #[cfg_attr(for_speed, inline(always))]
    fn recv_on(
        &mut self,
        call: &'static str,
        source: SourceLane,
        buffer: &mut [u8],
        accept: impl Accept,
    ) -> Result<Envelope, Error> {
        self.begin(Event::Call(call)).0.receive(Form::Blocking(call), source, buffer, accept)
    }

    #[cfg_attr(for_speed, inline(always))]
    fn receive(
        &mut self,
        form: Form,
        source: SourceLane,
        buffer: &mut [u8],
        accept: impl Accept,
    ) -> Result<Envelope, Error> {
        let Source::Rank(peer) = source.source else {
            let operation = self.incoming(source, buffer, accept);
            return self.run(form, operation);
        };
        let route = Route { peer, lane: source.lane };
        let is_wanted = |envelope| accept(envelope).is_ok();
        match recv_at_once(&mut self.platform, route, buffer, is_wanted).done() {
            Some(envelope) => Ok(envelope),
            None => self.receive_slowly(form, route, buffer, accept),
        }
    }

    #[cfg_attr(for_speed, cold, inline(never))]
    fn receive_slowly(
        &mut self,
        form: Form,
        route: Route,
        buffer: &mut [u8],
        accept: impl Accept,
    ) -> Result<Envelope, Error> {
        if P::Matcher::MATCHES_TAGS {
            let operation = self.incoming(route.into(), buffer, accept);
            return self.run(form, operation);
        }
        self.recv_from_peer(form, route, buffer, accept)
    }

    /// A receive that leaves a message on the lane if `accept` objects to it.
    #[inline]
    pub(crate) fn incoming<'b, A: Accept>(
        &mut self,
        source: SourceLane,
        buffer: &'b mut [u8],
        accept: A,
    ) -> Incoming<'b, A> {
        Incoming { receiving: Receiving::new(self.transport(), source), buffer, accept }
    }

    /// Finds the first record of the message that a receive would take.
    #[inline]
    pub(super) fn finding(
        &mut self,
        source: SourceLane,
    ) -> impl Operation<P, Output = (Route, Record)> + use<P> {
        let mut receiving = Receiving::new(self.transport(), source);
        Polling(source.source, move |platform: &mut P| receiving.find(platform))
    }
}

/// The receives of an endpoint and of a half.
impl<L: Layer<Transport: Receive>> Endpoint<L> {
    #[cfg_attr(for_speed, inline(always))]
    pub(super) fn recv_from_peer(
        &mut self,
        form: Form,
        route: Route,
        buffer: &mut [u8],
        accept: impl Accept,
    ) -> Result<Envelope, Error> {
        match self.poll_briefly(form, route, buffer, accept) {
            Ok(envelope) => Ok(envelope),
            Err(polls) => self.wait_for_peer(form, polls, route, buffer, accept),
        }
    }

    /// Takes a short message that comes soon, or says how often it has paused.
    #[cfg_attr(for_speed, inline(always))]
    fn poll_briefly(
        &mut self,
        form: Form,
        route: Route,
        buffer: &mut [u8],
        accept: impl Accept,
    ) -> Result<Envelope, u32> {
        // While nothing else is to be done, the shortest loop is the first to see a message.
        let may_wait = matches!(form, Form::Blocking(_)) && self.deadline.is_none();
        for polls in 0..QUICK_POLLS {
            if self.platform.is_receiving(route) {
                return Err(polls);
            }
            let transport = self.platform.transport_mut();
            match transport.recv_at_once(route, buffer, |it| accept(it).is_ok(), true) {
                Progress::Done(envelope) => return Ok((transport.end_turn(route), envelope).1),
                Progress::Idle if may_wait => {
                    transport.port().trace(Event::Wait(route.peer.into()))
                }
                _ => return Err(polls),
            }
            if !transport.port_mut().linger(polls) || self.platform.advance() {
                return Err(polls + 1);
            }
        }
        Err(QUICK_POLLS)
    }

    #[cfg_attr(not(for_size), cold, inline(never))]
    fn wait_for_peer(
        &mut self,
        form: Form,
        polls: u32,
        route: Route,
        buffer: &mut [u8],
        accept: impl Accept,
    ) -> Result<Envelope, Error> {
        let mut operation = self.on_peer(route, buffer, accept);
        let result = self.resume(form, Waiter::after(polls), &mut operation);
        operation.outcome(result)
    }

    #[inline]
    pub(super) fn on_peer<'b, A>(
        &mut self,
        route: Route,
        buffer: &'b mut [u8],
        accept: A,
    ) -> FromPeer<'b, A> {
        FromPeer(Incoming {
            receiving: Receiving::new(self.platform.transport_mut(), route.into()),
            buffer,
            accept,
        })
    }
}

#[inline]
pub(crate) fn probing<P: Platform>(
    mut receiving: Receiving,
) -> impl Operation<P, Output = Envelope> {
    Polling(receiving.source().source, move |platform: &mut P| receiving.probe(platform))
}
