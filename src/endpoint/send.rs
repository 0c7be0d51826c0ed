//! Sending.

use super::blocking::Form;
use super::handle::Endpoint;
use super::operations::{Exchange, Outgoing, ToPeer, check_len};
use super::span::Span;
use crate::memory::data::{Data, Parts};
use crate::platform::event::Event;
use crate::protocol::{
    Delivery, Layer, Platform, Route, Sending, SourceLane, Topology, Transmit, accept_any,
    check_size,
};
use crate::{Envelope, Error, OnLane, Rank, Receivable, Sendable, Source, Tag};

/// ## Sending
impl<P: Platform> Endpoint<P> {
    /// Sends `data`, and returns once it may be reused.
    ///
    /// That may need the receiver, if the lane is full or the message is over the
    /// [`eager_limit`](Self::eager_limit). Two ranks that both send first should therefore use
    /// [`sendrecv`](Self::sendrecv) or [`requests`](Self::requests).
    #[cfg_attr(for_speed, inline(always))]
    pub fn send<T>(&mut self, to: impl Into<OnLane<Rank>>, tag: Tag, data: &T) -> Result<(), Error>
    where
        T: Sendable + ?Sized,
    {
        let (route, data) = (self.route(to.into())?, data.as_bytes());
        let Span(ep) = &mut self.begin(Event::Call("send"));
        if ep.may_hurry(route, Self::DELIVERY) && ep.transport().send_at_once(route, tag, data) {
            return Ok(());
        }
        ep.send_slowly(Form::Blocking("send"), route, tag, data, Self::DELIVERY)
    }

    /// Sends `data`, and returns once the receiver has taken it.
    #[inline]
    pub fn send_sync<T>(
        &mut self,
        to: impl Into<OnLane<Rank>>,
        tag: Tag,
        data: &T,
    ) -> Result<(), Error>
    where
        T: Sendable + ?Sized,
    {
        let route = self.route(to.into())?;
        self.send_on("send_sync", route, tag, data.as_bytes(), Delivery::Synchronous)
    }

    /// As [`send`](Self::send), for one message made of `header` followed by `payload`. They are
    /// not joined in memory first.
    #[inline]
    pub fn send_parts<H, T>(
        &mut self,
        to: impl Into<OnLane<Rank>>,
        tag: Tag,
        header: &H,
        payload: &T,
    ) -> Result<(), Error>
    where
        H: Sendable + ?Sized,
        T: Sendable + ?Sized,
    {
        let route = self.route(to.into())?;
        let data = Parts { head: header.as_bytes(), body: payload.as_bytes() };
        self.send_on("send_parts", route, tag, data, Self::DELIVERY)
    }

    /// Sends all of `data` now, or none of it.
    ///
    /// Fails with [`Error::WouldBlock`] if the lane is full, and with [`Error::TooLarge`] over the
    /// [`eager_limit`](Self::eager_limit). To send more without blocking, post a
    /// [request](Self::requests).
    #[inline]
    pub fn try_send<T>(
        &mut self,
        to: impl Into<OnLane<Rank>>,
        tag: Tag,
        data: &T,
    ) -> Result<(), Error>
    where
        T: Sendable + ?Sized,
    {
        let route = self.route(to.into())?;
        check_len(size_of_val(data), self.transport().eager_limit(Some(route.lane)))?;
        self.try_send_on(route, tag, data.as_bytes())
    }

    /// Sends and receives at once, so that ranks can swap or shift data of any size.
    ///
    /// If the send or the receive fails, the other is given up as if it had timed out. A message that was received
    /// by then is in `buffer`, and the error is [`Error::OnlyReceived`]. After any other error nothing was
    /// received, though the send may have finished.
    pub fn sendrecv<T, U>(
        &mut self,
        to: impl Into<OnLane<Rank>>,
        tag: Tag,
        data: &T,
        from: impl Into<OnLane<Source>>,
        buffer: &mut U,
    ) -> Result<Envelope, Error>
    where
        T: Sendable + ?Sized,
        U: Receivable + ?Sized,
    {
        let (route, source) = (self.route(to.into())?, self.source_lane(from.into())?);
        self.exchange(route, tag, data.as_bytes(), source, buffer.as_mut_bytes())
    }

    fn exchange(
        &mut self,
        route: Route,
        tag: Tag,
        data: &[u8],
        source: SourceLane,
        buffer: &mut [u8],
    ) -> Result<Envelope, Error> {
        let outgoing = self.outgoing(route, tag, data, Self::DELIVERY);
        let incoming = self.incoming(source, buffer, accept_any);
        let mut exchange = Exchange::new(outgoing, incoming);
        self.block_on("sendrecv", &mut exchange).map_err(|error| exchange.report(error))
    }
}

/// The sends of an endpoint and of a half.
impl<L: Layer<Transport: Transmit>> Endpoint<L> {
    #[cfg_attr(for_speed, inline(always))]
    pub(crate) fn send_on(
        &mut self,
        call: &'static str,
        route: Route,
        tag: Tag,
        data: impl Data,
        delivery: Delivery,
    ) -> Result<(), Error> {
        let span = self.begin(Event::Call(call));
        if span.0.try_fast_path(route, tag, data, delivery) {
            return Ok(());
        }
        span.0.send_slowly(Form::Blocking(call), route, tag, data, delivery)
    }

    #[cfg_attr(for_speed, inline(always))]
    pub(crate) fn try_send_on(
        &mut self,
        route: Route,
        tag: Tag,
        data: impl Data,
    ) -> Result<(), Error> {
        if self.try_fast_path(route, tag, data, Delivery::Standard) {
            return Ok(());
        }
        self.send_slowly(Form::Try, route, tag, data, Delivery::Standard)
    }

    #[cfg_attr(for_speed, inline(always))]
    pub(super) fn try_fast_path(
        &mut self,
        route: Route,
        tag: Tag,
        data: impl Data,
        delivery: Delivery,
    ) -> bool {
        self.may_hurry(route, delivery)
            && self.platform.transport_mut().send_at_once(route, tag, data)
    }

    /// Whether a send waits neither for its receiver nor behind an earlier one.
    #[inline]
    fn may_hurry(&self, route: Route, delivery: Delivery) -> bool {
        delivery == Delivery::Standard && !self.platform.is_sending(route)
    }

    #[cfg_attr(not(for_size), cold, inline(never))]
    pub(super) fn send_slowly(
        &mut self,
        form: Form,
        route: Route,
        tag: Tag,
        data: impl Data,
        delivery: Delivery,
    ) -> Result<(), Error> {
        check_size(data)?;
        let operation = ToPeer(self.outgoing(route, tag, data, delivery));
        self.run(form, operation).map_err(|fault| fault.on(route))
    }

    #[inline]
    pub(crate) fn outgoing<D: Data>(
        &mut self,
        route: Route,
        tag: Tag,
        data: D,
        delivery: Delivery,
    ) -> Outgoing<D> {
        Outgoing {
            sending: Sending::new(self.platform.transport_mut(), route, tag, delivery),
            data,
        }
    }
}
