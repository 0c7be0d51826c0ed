//! Messages between the members of a group, by their places in it.

use super::team::Team;
use crate::endpoint::sources::OnlyFrom;
use crate::{
    Endpoint, Envelope, Error, Lane, MatchesTags, OnLane, Platform, Rank, RankSet, Receivable,
    Sendable, Source, Tag,
};

/// A member of a group, counted from 0 in the group's order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Place(pub usize);

/// Whichever member of a group has a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AnyPlace;

impl Place {
    /// Addresses this member on another lane than the first.
    pub const fn on(self, lane: Lane) -> OnLane<Place> {
        OnLane { peer: self, lane }
    }
}

impl AnyPlace {
    /// Listens to the members on another lane than the first.
    pub const fn on(self, lane: Lane) -> OnLane<Option<Place>> {
        OnLane { peer: None, lane }
    }
}

impl From<Place> for OnLane<Place> {
    fn from(place: Place) -> Self {
        place.on(Lane(0))
    }
}

impl From<OnLane<Place>> for OnLane<Option<Place>> {
    fn from(OnLane { peer, lane }: OnLane<Place>) -> Self {
        OnLane { peer: Some(peer), lane }
    }
}

impl From<Place> for OnLane<Option<Place>> {
    fn from(place: Place) -> Self {
        place.on(Lane(0)).into()
    }
}

impl From<AnyPlace> for OnLane<Option<Place>> {
    fn from(any: AnyPlace) -> Self {
        any.on(Lane(0))
    }
}

/// These use the same lanes as the endpoint's own calls, so give a group a [`Lane`] of its own to keep
/// its messages apart. A receive returns the sender's place. Envelopes and errors name ranks.
impl<P: Platform> Team<'_, P> {
    /// This rank's place.
    pub fn place(&self) -> Place {
        Place(self.members.me())
    }

    /// The number of members.
    pub fn size(&self) -> usize {
        self.members.len()
    }

    /// The rank of the member at `place`.
    pub fn rank_at(&self, Place(place): Place) -> Result<Rank, Error> {
        let members = self.size();
        if place < members {
            Ok(self.members.rank(place))
        } else {
            Err(Error::NoSuchPlace { place, members })
        }
    }

    /// The endpoint, on which [`Source::Any`] means any member. It has the other calls, such as requests.
    pub fn endpoint(&mut self) -> Endpoint<OnlyFrom<'_, P>> {
        self.ep.only_from(self.members.routes().map(|route| route.peer).collect::<RankSet>())
    }

    /// As [`Endpoint::send`].
    pub fn send<T>(&mut self, to: impl Into<OnLane<Place>>, tag: Tag, data: &T) -> Result<(), Error>
    where
        T: Sendable + ?Sized,
    {
        self.ep.send(self.destination(to.into())?, tag, data)
    }

    /// As [`Endpoint::recv`], from a [`Place`] or from [`AnyPlace`].
    ///
    /// ```
    /// # use mpb::{AnyPlace, Geometry, Place, Tag};
    /// # mpb::hosted::threads(Geometry::scc(6), |ep| -> Result<(), mpb::Error> {
    /// let row = ep.split((ep.rank().0 / 3).into(), 0)?;
    /// let mut row = ep.among(&row)?;
    /// let Place(me) = row.place();
    /// row.send(Place((me + 1) % 3), Tag(0), b"hi")?;
    /// let (from, _) = row.recv(AnyPlace, &mut [0u8; 2])?;
    /// assert_eq!(from, Place((me + 2) % 3));
    /// # Ok(()) }).into_iter().for_each(Result::unwrap);
    /// ```
    pub fn recv<T>(
        &mut self,
        from: impl Into<OnLane<Option<Place>>>,
        buffer: &mut T,
    ) -> Result<(Place, Envelope), Error>
    where
        T: Receivable + ?Sized,
    {
        self.hear(from.into(), |ep, source| ep.recv(source, buffer))
    }

    /// As [`Endpoint::recv_tagged`].
    pub fn recv_tagged<T>(
        &mut self,
        from: impl Into<OnLane<Option<Place>>>,
        tag: Tag,
        buffer: &mut T,
    ) -> Result<(Place, Envelope), Error>
    where
        P: MatchesTags,
        T: Receivable + ?Sized,
    {
        self.hear(from.into(), |ep, source| ep.recv_tagged(source, tag, buffer))
    }

    /// As [`Endpoint::probe`].
    pub fn probe(
        &mut self,
        from: impl Into<OnLane<Option<Place>>>,
    ) -> Result<(Place, Envelope), Error> {
        self.hear(from.into(), |ep, source| ep.probe(source))
    }

    /// As [`Endpoint::sendrecv`].
    pub fn sendrecv<T, U>(
        &mut self,
        to: impl Into<OnLane<Place>>,
        tag: Tag,
        data: &T,
        from: impl Into<OnLane<Option<Place>>>,
        buffer: &mut U,
    ) -> Result<(Place, Envelope), Error>
    where
        T: Sendable + ?Sized,
        U: Receivable + ?Sized,
    {
        let to = self.destination(to.into())?;
        self.hear(from.into(), |ep, source| ep.sendrecv(to, tag, data, source, buffer))
    }

    fn destination(&self, to: OnLane<Place>) -> Result<OnLane<Rank>, Error> {
        Ok(self.rank_at(to.peer)?.on(to.lane))
    }

    fn hear(
        &mut self,
        from: OnLane<Option<Place>>,
        receive: impl FnOnce(&mut Endpoint<OnlyFrom<'_, P>>, OnLane<Source>) -> Result<Envelope, Error>,
    ) -> Result<(Place, Envelope), Error> {
        let source =
            from.peer.map_or(Ok(Source::Any), |place| self.rank_at(place).map(Source::Rank))?;
        let envelope = receive(&mut self.endpoint(), source.on(from.lane))?;
        Ok((Place(self.place_of(envelope.from)?), envelope))
    }
}
