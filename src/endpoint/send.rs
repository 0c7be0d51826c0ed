//! Sending.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::recv::Incoming;
use super::wait::Task;
use super::{Endpoint, Platform};
use crate::memory::parts::{Data, Parts};
use crate::protocol::{Delivery, Inlet, Progress, Route, Sending, Step, Wire};
use crate::{Envelope, Error, OnLane, Rank, Source, Tag};

impl<P: Platform> Endpoint<P> {
    /// Sends `data`, and returns once it may be reused.
    ///
    /// That may need the receiver, if the lane is full or the message is over the
    /// [`eager_limit`](Self::eager_limit). Two ranks that both send first should therefore use
    /// [`sendrecv`](Self::sendrecv) or [`requests`](Self::requests).
    #[inline]
    pub fn send<T>(&mut self, to: impl Into<OnLane<Rank>>, tag: Tag, data: &T) -> Result<(), Error>
    where
        T: IntoBytes + Immutable + ?Sized,
    {
        let route = self.route(to.into())?;
        match Self::DELIVERY {
            Delivery::Standard => self.send_at_once("send", route, tag, data.as_bytes()),
            delivery => self.send_on("send", route, tag, data.as_bytes(), delivery),
        }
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
        T: IntoBytes + Immutable + ?Sized,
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
        H: IntoBytes + Immutable + ?Sized,
        T: IntoBytes + Immutable + ?Sized,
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
    pub fn try_send<T>(
        &mut self,
        to: impl Into<OnLane<Rank>>,
        tag: Tag,
        data: &T,
    ) -> Result<(), Error>
    where
        T: IntoBytes + Immutable + ?Sized,
    {
        let route = self.route(to.into())?;
        self.check_eager(size_of_val(data))?;
        let task = self.outgoing(route, tag, data.as_bytes(), Delivery::Standard);
        self.try_once(task)
    }

    /// Sends and receives at once, so that ranks can swap or shift data of any size.
    ///
    /// If one half fails, the other is given up as if it had timed out.
    pub fn sendrecv<T, U>(
        &mut self,
        to: impl Into<OnLane<Rank>>,
        tag: Tag,
        data: &T,
        from: impl Into<OnLane<Source>>,
        buffer: &mut U,
    ) -> Result<Envelope, Error>
    where
        T: IntoBytes + Immutable + ?Sized,
        U: FromBytes + IntoBytes + ?Sized,
    {
        let (route, inlet) = (self.route(to.into())?, self.inlet(from.into())?);
        self.exchange("sendrecv", route, tag, data.as_bytes(), inlet, buffer.as_mut_bytes())
    }

    #[inline]
    pub(crate) fn check_eager(&self, len: usize) -> Result<(), Error> {
        let max = self.eager_limit();
        if len <= max { Ok(()) } else { Err(Error::TooLarge { len, max }) }
    }

    /// A standard send, by the express path if that is free.
    #[inline]
    pub(crate) fn send_at_once(
        &mut self,
        call: &'static str,
        route: Route,
        tag: Tag,
        data: &[u8],
    ) -> Result<(), Error> {
        if Sending::at_once(&mut self.platform, route, tag, data) {
            self.wire().settle();
            return Ok(());
        }
        self.send_on(call, route, tag, data, Delivery::Standard)
    }

    #[cfg_attr(target_pointer_width = "64", inline(never))]
    pub(crate) fn send_on(
        &mut self,
        call: &'static str,
        route: Route,
        tag: Tag,
        data: impl Data,
        delivery: Delivery,
    ) -> Result<(), Error> {
        let task = self.outgoing(route, tag, data, delivery);
        self.block_on(call, task)
    }

    #[inline]
    pub(crate) fn exchange(
        &mut self,
        call: &'static str,
        route: Route,
        tag: Tag,
        data: impl Data,
        inlet: Inlet,
        buffer: &mut [u8],
    ) -> Result<Envelope, Error> {
        let outgoing = self.outgoing(route, tag, data, Self::DELIVERY);
        let incoming = self.incoming(inlet, buffer, |_| Ok(()));
        self.block_on(call, Exchange::new(outgoing, incoming))
    }

    #[inline]
    pub(crate) fn outgoing<D: Data>(
        &mut self,
        route: Route,
        tag: Tag,
        data: D,
        delivery: Delivery,
    ) -> Outgoing<D> {
        Outgoing { sending: Sending::new(self.wire(), route, tag, delivery), data }
    }
}

/// A send together with its data.
pub(crate) struct Outgoing<D> {
    pub sending: Sending,
    data: D,
}

impl<P: Platform, D: Data> Task<P> for Outgoing<D> {
    type Output = ();

    #[inline(always)]
    fn step(&mut self, platform: &mut P) -> Step<()> {
        self.sending.step(platform, self.data)
    }

    fn peer(&self, _: &mut P) -> Source {
        self.sending.route().peer.into()
    }

    fn abandon(&mut self, platform: &mut P) {
        self.sending.abandon(platform.wire_mut());
    }
}

/// A send and a receive that advance together.
pub(crate) struct Exchange<'b, D, A> {
    outgoing: Option<Outgoing<D>>,
    incoming: Incoming<'b, A>,
    received: Option<Envelope>,
}

impl<'b, D, A> Exchange<'b, D, A> {
    #[inline]
    pub fn new(outgoing: Outgoing<D>, incoming: Incoming<'b, A>) -> Self {
        Exchange { outgoing: Some(outgoing), incoming, received: None }
    }
}

impl<P: Platform, D: Data, A: Fn(Envelope) -> Result<(), Error>> Task<P> for Exchange<'_, D, A> {
    type Output = Envelope;

    #[inline(always)]
    fn step(&mut self, platform: &mut P) -> Step<Envelope> {
        let mut advanced = false;
        if let Some(outgoing) = &mut self.outgoing {
            let progress = outgoing.step(platform)?;
            advanced = progress != Progress::Idle;
            self.outgoing.take_if(|_| progress == Progress::Done(()));
        }
        if self.received.is_none() {
            let progress = self.incoming.step(platform)?;
            advanced |= progress != Progress::Idle;
            if let Progress::Done(envelope) = progress {
                self.received = Some(envelope);
            }
        }
        Ok(match (&self.outgoing, self.received) {
            (None, Some(envelope)) => Progress::Done(envelope),
            _ => Progress::advanced_if(advanced),
        })
    }

    fn peer(&self, platform: &mut P) -> Source {
        match (&self.outgoing, self.received) {
            (Some(outgoing), Some(_)) => outgoing.peer(platform),
            _ => self.incoming.peer(platform),
        }
    }

    fn abandon(&mut self, platform: &mut P) {
        if let Some(outgoing) = &mut self.outgoing {
            outgoing.abandon(platform);
        }
        if self.received.is_none() {
            self.incoming.abandon(platform);
        }
    }
}
