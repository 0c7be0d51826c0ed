//! Receiving by tag.

use super::store::{Store, Unexpected};
use crate::endpoint::operations::Incoming;
use crate::endpoint::recv::probing;
use crate::protocol::{Accept, Layer, MatchesTags, Platform, accept_any, on_top_of};
use crate::{Endpoint, Envelope, Error, OnLane, Receivable, Source, Tag};

/// The [`Platform`] of an endpoint that [matches tags](Endpoint::matching).
#[derive(Debug)]
pub struct Matching<'e, P> {
    below: &'e mut P,
    store: Store<'e>,
}

/// ## Receiving by tag
impl<P: Platform> Endpoint<P> {
    /// Lets receives through the result name a tag. Messages that are in their way wait in
    /// `unexpected`, where each receive and probe through the result looks first.
    ///
    /// ```
    /// # use mpb::{Geometry, Tag, Unexpected};
    /// # mpb::hosted::threads(Geometry::new(1), |ep| -> Result<(), mpb::Error> {
    /// let mut unexpected = Unexpected::new([0; 4096]);
    /// let (me, mut ep, mut number) = (ep.rank(), ep.matching(&mut unexpected), 0u32);
    /// ep.send(me, Tag(1), &10u32)?;
    /// ep.send(me, Tag(2), &20u32)?;
    /// ep.recv_tagged(me, Tag(2), &mut number)?;
    /// assert_eq!((number, ep.recv_value(me)?.0), (20, 10u32));
    /// # Ok(()) }).into_iter().for_each(Result::unwrap);
    /// ```
    ///
    /// A receive that does not go through it, such as a half's or one in place, sees only the lanes.
    #[inline]
    pub fn matching<'e>(
        &'e mut self,
        unexpected: &'e mut Unexpected<impl AsMut<[u8]>>,
    ) -> Endpoint<Matching<'e, P>> {
        let mut store = unexpected.store();
        store.resume(self.transport());
        Endpoint {
            platform: Matching { below: &mut self.platform, store },
            deadline: self.deadline,
        }
    }
}

/// The calls of an endpoint that [matches tags](Endpoint::matching).
impl<P: MatchesTags> Endpoint<P> {
    /// As [`recv`](Self::recv), for the next message with `tag`.
    ///
    /// If one with another tag is in the way and there is no room for it, this fails with
    /// [`Error::UnexpectedFull`], and that message stays on its lane.
    #[inline]
    pub fn recv_tagged<T>(
        &mut self,
        from: impl Into<OnLane<Source>>,
        tag: Tag,
        buffer: &mut T,
    ) -> Result<Envelope, Error>
    where
        T: Receivable + ?Sized,
    {
        let operation = self.incoming_tagged(from.into(), tag, buffer.as_mut_bytes())?;
        self.block_on("recv_tagged", operation)
    }

    /// As [`recv_tagged`](Self::recv_tagged), as a future that the doorbell wakes. Dropping it loses nothing.
    pub async fn recv_tagged_async<T>(
        &mut self,
        from: impl Into<OnLane<Source>>,
        tag: Tag,
        buffer: &mut T,
    ) -> Result<Envelope, Error>
    where
        T: Receivable + ?Sized,
    {
        let operation = self.incoming_tagged(from.into(), tag, buffer.as_mut_bytes())?;
        self.run_async(|| "recv_tagged_async", operation).await
    }

    /// As [`probe`](Self::probe), for the message that [`recv_tagged`](Self::recv_tagged) would take.
    pub fn probe_tagged(
        &mut self,
        from: impl Into<OnLane<Source>>,
        tag: Tag,
    ) -> Result<Envelope, Error> {
        let receiving = self.receiving(from.into())?.with_tag(tag);
        self.block_on("probe_tagged", probing(receiving))
    }

    /// As [`probe_tagged`](Self::probe_tagged), but fails with [`Error::WouldBlock`] if no such
    /// message has arrived.
    pub fn try_probe_tagged(
        &mut self,
        from: impl Into<OnLane<Source>>,
        tag: Tag,
    ) -> Result<Envelope, Error> {
        let receiving = self.receiving(from.into())?.with_tag(tag);
        self.try_once(probing(receiving))
    }

    #[inline]
    fn incoming_tagged<'b>(
        &mut self,
        from: OnLane<Source>,
        tag: Tag,
        buffer: &'b mut [u8],
    ) -> Result<Incoming<'b, impl Accept + use<P>>, Error> {
        Ok(Incoming { receiving: self.receiving(from)?.with_tag(tag), buffer, accept: accept_any })
    }
}

impl<'e, P: Platform> Layer for Matching<'e, P> {
    on_top_of!(below: P, delivery, sends, receives, sources);

    type Matcher = Store<'e>;

    #[inline]
    fn advance(&mut self) -> bool {
        self.store.advance(self.below.transport_mut()) | self.below.advance()
    }

    #[inline]
    fn matcher(&mut self) -> Option<(&mut Store<'e>, &mut Self::Transport)> {
        Some((&mut self.store, self.below.transport_mut()))
    }
}
