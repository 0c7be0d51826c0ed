//! Zero copy: messages that are written and read in the MPB itself.

use core::fmt;

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::wait::{Polling, Task};
use super::{Endpoint, Platform};
use crate::protocol::{Arrival, Inlet, Layer, Progress, Receiving, Route, Wire};
use crate::{Envelope, Error, OnLane, Rank, Source, Tag};

type Place<P> = <<P as Layer>::Wire as Wire>::Place;

impl<P: Platform> Endpoint<P> {
    /// The largest message that can be [reserved](Self::reserve) or [borrowed](Self::borrow). At
    /// least the [`eager_limit`](Self::eager_limit).
    pub fn in_place_limit(&self) -> usize {
        self.platform.wire().in_place_limit()
    }

    /// Waits for room in the MPB for a message of `len` bytes, to be filled in place.
    ///
    /// Over the [`in_place_limit`](Self::in_place_limit) it fails at once with [`Error::TooLarge`].
    /// Over the [`eager_limit`](Self::eager_limit) it needs one of this rank's chunks, so it may
    /// also wait for large messages on other lanes to be received.
    ///
    /// ```
    /// # use mpb::{Error, Geometry, Tag};
    /// # mpb::hosted::threads(Geometry::new(2), |ep| (|| {
    /// let other = ep.rank().next(2);
    /// let mut squares = ep.reserve(other, 400)?;
    /// for n in 0..100 {
    ///     squares.write(4 * n, &((n * n) as u32))?;
    /// }
    /// squares.deliver(Tag(0))?;
    ///
    /// let mut squares = ep.borrow(other)?;
    /// assert_eq!(squares.value::<u32>(4 * 12)?, 144);
    /// squares.release();
    /// # Ok::<(), Error>(()) })().unwrap());
    /// ```
    #[inline]
    pub fn reserve(
        &mut self,
        to: impl Into<OnLane<Rank>>,
        len: usize,
    ) -> Result<Reservation<'_, P>, Error> {
        let route = self.route(to.into())?;
        let task = self.reserving(route, len)?;
        let place = self.block_on("reserve", task)?;
        Ok(Reservation { platform: &mut self.platform, route, place, len })
    }

    /// As [`reserve`](Self::reserve), but fails with [`Error::WouldBlock`] if there is no room yet.
    #[inline]
    pub fn try_reserve(
        &mut self,
        to: impl Into<OnLane<Rank>>,
        len: usize,
    ) -> Result<Reservation<'_, P>, Error> {
        let route = self.route(to.into())?;
        let task = self.reserving(route, len)?;
        let place = self.try_once(task)?;
        Ok(Reservation { platform: &mut self.platform, route, place, len })
    }

    /// Waits for the message that [`recv`](Self::recv) would take, to be read where it lies.
    ///
    /// That works for every message that was reserved, and for every one within the
    /// [`eager_limit`](Self::eager_limit). A larger one from `send` may come in pieces: it then
    /// gives [`Error::TooLarge`], and stays receivable.
    #[inline]
    pub fn borrow(&mut self, from: impl Into<OnLane<Source>>) -> Result<Borrowed<'_, P>, Error> {
        let inlet = self.inlet(from.into())?;
        let task = self.finding(inlet);
        let arrival = self.block_on("borrow", task)?;
        self.lend(inlet, arrival)
    }

    /// As [`borrow`](Self::borrow), but fails with [`Error::WouldBlock`] if no message has arrived.
    #[inline]
    pub fn try_borrow(
        &mut self,
        from: impl Into<OnLane<Source>>,
    ) -> Result<Borrowed<'_, P>, Error> {
        let inlet = self.inlet(from.into())?;
        let task = self.finding(inlet);
        let arrival = self.try_once(task)?;
        self.lend(inlet, arrival)
    }

    #[inline]
    fn reserving(
        &mut self,
        route: Route,
        len: usize,
    ) -> Result<impl Task<P, Output = Place<P>> + use<P>, Error> {
        let max = self.in_place_limit();
        if len > max {
            return Err(Error::TooLarge { len, max });
        }
        Ok(Polling(route.peer.into(), move |platform: &mut P| {
            check_life(platform.wire_mut(), route)?;
            if !platform.is_sending(route)
                && let Some(place) = platform.wire_mut().reserve(route, len)?
            {
                return Ok(Progress::Done(place));
            }
            // The wire may have learnt of a restart just now.
            check_life(platform.wire_mut(), route).map(|()| Progress::Idle)
        }))
    }

    #[inline]
    fn finding(&mut self, inlet: Inlet) -> impl Task<P, Output = Arrival<P::Wire>> + use<P> {
        let receiving = Receiving::new(self.wire(), inlet);
        Polling(inlet.source, move |platform: &mut P| receiving.find(platform))
    }

    #[inline]
    fn lend(&mut self, inlet: Inlet, arrival: Arrival<P::Wire>) -> Result<Borrowed<'_, P>, Error> {
        let (len, limit) = (arrival.record.remaining, self.in_place_limit());
        if arrival.record.len < len {
            let max = if len > limit { limit } else { self.eager_limit() };
            return Err(Error::TooLarge { len, max });
        }
        if inlet.source == Source::Any {
            *self.wire().turn(inlet.lane) = arrival.route.peer.next(self.ranks());
        }
        Ok(Borrowed { platform: &mut self.platform, arrival })
    }
}

/// Fails if the peer has restarted or is gone.
#[inline]
pub(crate) fn check_life(wire: &mut impl Wire, route: Route) -> Result<(), Error> {
    let standing = wire.standing(route);
    standing.check_era(route.peer, standing.known_era())?;
    standing.check_alive(route.peer)
}

#[inline]
fn check_bounds(offset: usize, len: usize, size: usize) -> Result<(), Error> {
    let end = offset.saturating_add(len);
    if end <= size { Ok(()) } else { Err(Error::OutOfBounds { end, size }) }
}

/// Room in the MPB for one message. See [`Endpoint::reserve`].
///
/// Dropping or forgetting it sends nothing. It lends no slice, as no reference may cover memory that
/// a peer can write.
#[must_use = "nothing is sent until `deliver`"]
pub struct Reservation<'e, P: Platform> {
    platform: &'e mut P,
    route: Route,
    place: Place<P>,
    len: usize,
}

impl<P: Platform> Reservation<'_, P> {
    /// Writes `data` at byte `offset` of the message. Bytes that are never written keep whatever
    /// the MPB held before.
    #[inline]
    pub fn write<T>(&mut self, offset: usize, data: &T) -> Result<(), Error>
    where
        T: IntoBytes + Immutable + ?Sized,
    {
        check_bounds(offset, size_of_val(data), self.len)?;
        self.platform.wire_mut().write_in(self.route, self.place, offset, data.as_bytes());
        Ok(())
    }

    /// Shortens the message to at most `len` bytes.
    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }

    /// Sends the message, without waiting. It fails only if the receiver has gone or restarted.
    #[inline]
    pub fn deliver(self, tag: Tag) -> Result<(), Error> {
        let (wire, route) = (self.platform.wire_mut(), self.route);
        let is_sent = wire.deliver(route, self.place, tag, self.len);
        wire.settle();
        if is_sent { Ok(()) } else { check_life(wire, route).and(Err(Error::Gone(route.peer))) }
    }
}

impl<P: Platform> fmt::Debug for Reservation<'_, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reservation").field("to", &self.route.peer).field("len", &self.len).finish()
    }
}

/// A message that still lies in the MPB. See [`Endpoint::borrow`].
///
/// Dropping it releases it. Forgetting it leaves the message for the next receive.
pub struct Borrowed<'e, P: Platform> {
    platform: &'e mut P,
    arrival: Arrival<P::Wire>,
}

impl<P: Platform> Borrowed<'_, P> {
    /// Its sender, tag and length.
    #[inline]
    pub fn envelope(&self) -> Envelope {
        self.arrival.envelope()
    }

    /// Fills `into` from byte `offset` of the message.
    #[inline]
    pub fn read<T>(&mut self, offset: usize, into: &mut T) -> Result<(), Error>
    where
        T: FromBytes + IntoBytes + ?Sized,
    {
        let Arrival { route, record } = self.arrival;
        check_bounds(offset, size_of_val(into), record.len)?;
        self.platform.wire_mut().read_in(route, record.place, offset, into.as_mut_bytes());
        Ok(())
    }

    /// The `T` at byte `offset` of the message, which need not be aligned.
    #[inline]
    pub fn value<T: FromBytes + IntoBytes>(&mut self, offset: usize) -> Result<T, Error> {
        let mut value = T::new_zeroed();
        self.read(offset, &mut value).map(|()| value)
    }

    /// Gives the room back to the sender.
    #[inline]
    pub fn release(self) {}
}

impl<P: Platform> Drop for Borrowed<'_, P> {
    #[inline]
    fn drop(&mut self) {
        let wire = self.platform.wire_mut();
        wire.take(self.arrival.route, &self.arrival.record, &mut []);
        wire.settle();
    }
}

impl<P: Platform> fmt::Debug for Borrowed<'_, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Borrowed").field(&self.envelope()).finish()
    }
}
