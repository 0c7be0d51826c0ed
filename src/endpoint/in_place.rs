//! Zero copy: messages that are written and read in the MPB itself.

use core::fmt;

use super::handle::Endpoint;
use super::operations::check_len;
use super::poll::{Operation, Polling};
use crate::protocol::{
    Fault, InPlace, Peers, Place, Platform, Progress, Record, Route, Topology, discard,
};
use crate::{Envelope, Error, OnLane, Rank, Receivable, Sendable, Source, Tag};

/// ## Zero copy
impl<P: Platform> Endpoint<P> {
    /// The largest message that can be [reserved](Self::reserve) or [borrowed](Self::borrow). At
    /// least the [`eager_limit`](Self::eager_limit).
    pub fn in_place_limit(&self) -> usize {
        self.platform.transport().in_place_limit()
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
        let operation = self.reserving(route, len)?;
        let place = self.block_on("reserve", operation)?;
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
        let operation = self.reserving(route, len)?;
        let place = self.try_once(operation)?;
        Ok(Reservation { platform: &mut self.platform, route, place, len })
    }

    /// Waits for the message that [`recv`](Self::recv) would take, to be read where it lies.
    ///
    /// That works for every message that was reserved, and for every one within the
    /// [`eager_limit`](Self::eager_limit). A larger one from `send` may come in pieces: it then
    /// gives [`Error::TooLarge`], and stays receivable.
    #[inline]
    pub fn borrow(&mut self, from: impl Into<OnLane<Source>>) -> Result<Borrowed<'_, P>, Error> {
        let operation = self.finding(self.source_lane(from.into())?);
        let arrival = self.block_on("borrow", operation)?;
        self.lend(arrival)
    }

    /// As [`borrow`](Self::borrow), but fails with [`Error::WouldBlock`] if no message has arrived.
    #[inline]
    pub fn try_borrow(
        &mut self,
        from: impl Into<OnLane<Source>>,
    ) -> Result<Borrowed<'_, P>, Error> {
        let operation = self.finding(self.source_lane(from.into())?);
        let arrival = self.try_once(operation)?;
        self.lend(arrival)
    }

    #[inline]
    fn reserving(
        &mut self,
        route: Route,
        len: usize,
    ) -> Result<impl Operation<P, Output = Place> + use<P>, Error> {
        check_len(len, self.in_place_limit_on(route))?;
        Ok(Polling(route.peer.into(), move |platform: &mut P| {
            reserve(platform, route, len).map_err(|fault| fault.on(route))
        }))
    }

    #[inline]
    fn lend(&mut self, (route, record): (Route, Record)) -> Result<Borrowed<'_, P>, Error> {
        if record.len < record.remaining {
            check_len(record.remaining, self.in_place_limit_on(route))?;
            let max = self.transport().eager_limit(Some(route.lane));
            return Err(Error::TooLarge { len: record.remaining, max });
        }
        self.transport().pass_turn(route);
        Ok(Borrowed { platform: &mut self.platform, route, record })
    }

    #[inline]
    fn in_place_limit_on(&self, route: Route) -> usize {
        self.in_place_limit().max(self.platform.transport().eager_limit(Some(route.lane)))
    }
}

#[inline]
fn reserve(
    platform: &mut impl Platform,
    route: Route,
    len: usize,
) -> Result<Progress<Place>, Fault> {
    platform.transport_mut().peer_state(route).check()?;
    if !platform.is_sending(route)
        && let Some(place) = platform.transport_mut().reserve(route, len)?
    {
        return Ok(Progress::Done(place));
    }
    // The transport may have learnt of a restart just now.
    platform.transport_mut().peer_state(route).check().map(|()| Progress::Idle)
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
    place: Place,
    len: usize,
}

impl<P: Platform> Reservation<'_, P> {
    /// Writes `data` at byte `offset` of the message. Bytes that are never written keep whatever
    /// the MPB held before.
    #[inline]
    pub fn write<T>(&mut self, offset: usize, data: &T) -> Result<(), Error>
    where
        T: Sendable + ?Sized,
    {
        check_bounds(offset, size_of_val(data), self.len)?;
        self.platform.transport_mut().write_in(self.route, self.place, offset, data.as_bytes());
        Ok(())
    }

    /// Shortens the message to at most `len` bytes.
    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }

    /// Sends the message, without waiting. It fails only if the receiver has gone or restarted.
    #[inline]
    pub fn deliver(self, tag: Tag) -> Result<(), Error> {
        let (transport, route) = (self.platform.transport_mut(), self.route);
        let fault = match transport.deliver(route, self.place, tag, self.len) {
            Ok(true) => return Ok(()),
            Ok(false) => transport.peer_state(route).check().err().unwrap_or(Fault::Gone),
            Err(fault) => fault,
        };
        Err(fault.on(route))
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
    route: Route,
    record: Record,
}

impl<P: Platform> Borrowed<'_, P> {
    /// Its sender, tag and length.
    #[inline]
    pub fn envelope(&self) -> Envelope {
        self.record.envelope(self.route.peer)
    }

    /// Fills `into` from byte `offset` of the message. Fails with [`Error::Restarted`] if its sender
    /// has restarted, and may have written over it.
    #[inline]
    pub fn read<T>(&mut self, offset: usize, into: &mut T) -> Result<(), Error>
    where
        T: Receivable + ?Sized,
    {
        let Borrowed { route, record, .. } = *self;
        check_bounds(offset, size_of_val(into), record.len)?;
        let transport = self.platform.transport_mut();
        if transport.read_in(route, record.place, offset, into.as_mut_bytes()) {
            return Ok(());
        }
        Err(Error::Restarted(route.peer))
    }

    /// The `T` at byte `offset` of the message, which need not be aligned.
    #[inline]
    pub fn value<T: Receivable>(&mut self, offset: usize) -> Result<T, Error> {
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
        discard(self.platform.transport_mut(), self.route);
    }
}

impl<P: Platform> fmt::Debug for Borrowed<'_, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Borrowed").field(&self.envelope()).finish()
    }
}
