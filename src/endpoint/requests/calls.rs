//! The calls that post and collect requests.

use super::buffer::Buffer;
use super::queues::Requests;
use super::slots::{Completion, Request, SlotId, State};
use super::storage::Capacity;
use crate::endpoint::handle::Endpoint;
use crate::endpoint::poll::Operation;
use crate::protocol::{Delivery, Events, Layer, MatchesTags, Platform, Progress, Sending, Step};
use crate::{Error, OnLane, Rank, Receivable, Source, Tag};

/// ## Requests
impl<P: Platform> Endpoint<P> {
    /// Makes room for `N` non-blocking sends and receives at a time. This costs next to nothing,
    /// so a loop can do it on every round, and have its buffers to itself in between.
    ///
    /// ```
    /// # use mpb::{Endpoint, Error, Platform, Tag};
    /// # fn example<P: Platform>(ep: &mut Endpoint<P>) -> Result<(), Error> {
    /// let (left, right) = (ep.rank().previous(ep.ranks()), ep.rank().next(ep.ranks()));
    /// let (mut mine, mut theirs) = ([1.0f64; 4096], [0.0f64; 4096]);
    /// for _ in 0..10 {
    ///     let mut requests = ep.requests::<2>();
    ///     requests.post_recv(left, &mut theirs)?;
    ///     requests.post_send(right, Tag(0), &mine)?;
    ///     requests.finish()?;
    ///     mine[0] += theirs[0];
    /// }
    /// # Ok(()) }
    /// ```
    #[inline]
    pub fn requests<'b, const N: usize>(&mut self) -> Endpoint<Requests<'_, 'b, P, [Request; N]>> {
        Endpoint { platform: Requests::new(&mut self.platform), deadline: self.deadline }
    }

    /// As [`requests`](Self::requests), with the requests on the heap.
    #[cfg(feature = "hosted")]
    #[doc(hidden)]
    pub fn growing_requests<'b>(
        &mut self,
    ) -> Endpoint<Requests<'_, 'b, P, std::vec::Vec<Request>>> {
        Endpoint { platform: Requests::new(&mut self.platform), deadline: self.deadline }
    }
}

/// The calls of [`Requests`].
impl<'e, 'b, P: Platform, C: Capacity> Endpoint<Requests<'e, 'b, P, C>> {
    /// Starts a [`send`](Self::send).
    #[inline]
    pub fn post_send(
        &mut self,
        to: impl Into<OnLane<Rank>>,
        tag: Tag,
        data: impl Into<Buffer<'b>>,
    ) -> Result<Request, Error> {
        self.post_sending(to.into(), tag, data.into(), Self::DELIVERY)
    }

    /// Starts a [`send_sync`](Self::send_sync).
    #[inline]
    pub fn post_send_sync(
        &mut self,
        to: impl Into<OnLane<Rank>>,
        tag: Tag,
        data: impl Into<Buffer<'b>>,
    ) -> Result<Request, Error> {
        self.post_sending(to.into(), tag, data.into(), Delivery::Synchronous)
    }

    /// Starts a [`recv`](Self::recv). Receives are matched in the order posted, wildcards included.
    #[inline]
    pub fn post_recv<T>(
        &mut self,
        from: impl Into<OnLane<Source>>,
        buffer: &'b mut T,
    ) -> Result<Request, Error>
    where
        T: Receivable + ?Sized,
    {
        self.post_receiving(from.into(), None, Buffer::from(buffer).first(0))
    }

    /// Starts a [`recv_tagged`](Self::recv_tagged), among requests that were made from an endpoint that
    /// [matches tags](Self::matching). A message goes to the earliest receive that it matches.
    #[inline]
    pub fn post_recv_tagged<T>(
        &mut self,
        from: impl Into<OnLane<Source>>,
        tag: Tag,
        buffer: &'b mut T,
    ) -> Result<Request, Error>
    where
        P: MatchesTags,
        T: Receivable + ?Sized,
    {
        self.post_receiving(from.into(), Some(tag), Buffer::from(buffer).first(0))
    }

    /// Has a posted receive whose buffer is too small take its message all the same, into what
    /// `allocate` returns for the message's length. The completion hands back that buffer instead.
    ///
    /// ```
    /// # use mpb::{Geometry, Tag};
    /// # mpb::hosted::threads(Geometry::new(1), |ep| {
    /// let (me, mut small) = (ep.rank(), [0u8; 2]);
    /// let mut requests = ep.requests::<1>();
    /// requests.spill_into(|len| vec![0; len].leak());
    /// let request = requests.post_recv(me, &mut small).unwrap();
    /// requests.send(me, Tag(0), b"hello").unwrap();
    /// assert_eq!(requests.wait(request).unwrap().buffer.message(), b"hello");
    /// # });
    /// ```
    #[doc(hidden)]
    pub fn spill_into(&mut self, allocate: fn(usize) -> &'b mut [u8]) {
        self.platform.spill = Some(allocate);
    }

    /// Gives each queue of requests one step, and says whether any advanced.
    pub fn progress(&mut self) -> bool {
        let advanced = self.platform.advance()
            || self.transport().watch(Source::Any) && self.platform.advance();
        self.transport().check_liveness();
        advanced
    }

    /// Makes [`progress`](Self::progress), and collects `request` if it has finished.
    pub fn test(&mut self, request: Request) -> Result<Option<Completion<'b>>, Error> {
        let slot = self.platform.find(request)?;
        self.progress_for(self.platform.awaited_by(slot) == Some(Source::Any));
        Ok(self.platform.collect(slot))
    }

    /// Makes [`progress`](Self::progress), and collects the request that finished first, if any has.
    pub fn test_any(&mut self) -> Option<Completion<'b>> {
        self.progress_for(self.platform.first_finished().is_none());
        self.collect_first()
    }

    /// Waits for `request` to finish, and collects it.
    pub fn wait(&mut self, request: Request) -> Result<Completion<'b>, Error> {
        let slot = self.platform.find(request)?;
        self.block_on("wait", Until::Finished(slot))?;
        self.platform.collect(slot).ok_or(Error::NoSuchRequest)
    }

    /// Waits for any request to finish, and collects the one that did first. `None` if there are no
    /// requests.
    #[inline]
    pub fn wait_any(&mut self) -> Result<Option<Completion<'b>>, Error> {
        // Or requests that finish as they are posted would starve those that are pending.
        self.platform.advance();
        self.block_on("wait_any", Until::AnyFinished)?;
        Ok(self.collect_first())
    }

    /// Waits for all the requests to succeed, and collects them in the order in which they finished. Drop the result if the buffers
    /// and envelopes are not needed.
    ///
    /// As soon as one fails, this returns its error and collects none. They can then be taken one
    /// by one with [`wait_any`](Self::wait_any).
    #[inline]
    pub fn wait_all(&mut self) -> Result<impl Iterator<Item = Completion<'b>>, Error> {
        self.block_on("wait_all", Until::AllFinished)?;
        Ok(Completions(self))
    }

    /// As [`wait_all`](Self::wait_all), and ends the borrows of the endpoint and of all the buffers.
    #[inline]
    pub fn finish(mut self) -> Result<(), Error> {
        self.block_on("finish", Until::AllFinished)
    }

    /// Withdraws `request` and hands back its buffer; nothing is lost. `None` if it is too late,
    /// as part of the message has moved: the request then runs on and is collected as usual.
    pub fn cancel(&mut self, request: Request) -> Result<Option<Buffer<'b>>, Error> {
        let slot = self.platform.find(request)?;
        Ok(self.platform.withdraw(slot))
    }

    #[inline]
    fn post_sending(
        &mut self,
        to: OnLane<Rank>,
        tag: Tag,
        data: Buffer<'b>,
        delivery: Delivery,
    ) -> Result<Request, Error> {
        let route = self.route(to)?;
        let sending = Sending::new(self.transport(), route, tag, delivery);
        self.platform.post(State::Sending(sending), data)
    }

    #[inline]
    fn post_receiving(
        &mut self,
        from: OnLane<Source>,
        tag: Option<Tag>,
        buffer: Buffer<'b>,
    ) -> Result<Request, Error> {
        let receiving = self.receiving(from)?;
        let receiving = tag.map_or(receiving, |tag| receiving.with_tag(tag));
        self.platform.post(State::Receiving(receiving), buffer)
    }

    fn progress_for(&mut self, collects_wildcards: bool) {
        self.platform.collects_wildcards = collects_wildcards;
        self.progress();
        self.platform.collects_wildcards = false;
    }

    #[inline]
    fn collect_first(&mut self) -> Option<Completion<'b>> {
        self.platform.collect(self.platform.first_finished()?)
    }
}

/// What [`wait_all`](Endpoint::wait_all) collects, in the order in which it finished.
struct Completions<'r, 'e, 'b, P: Platform, C: Capacity>(&'r mut Endpoint<Requests<'e, 'b, P, C>>);

impl<'b, P: Platform, C: Capacity> Iterator for Completions<'_, '_, 'b, P, C> {
    type Item = Completion<'b>;

    #[inline]
    fn next(&mut self) -> Option<Completion<'b>> {
        self.0.collect_first()
    }
}

impl<P: Platform, C: Capacity> Drop for Completions<'_, '_, '_, P, C> {
    #[inline]
    fn drop(&mut self) {
        self.for_each(drop);
    }
}

/// What a wait ends on. The work itself is the layer's.
enum Until {
    Finished(SlotId),
    AnyFinished,
    AllFinished,
}

impl<P: Platform, C: Capacity> Operation<Requests<'_, '_, P, C>> for Until {
    type Output = ();

    #[inline]
    fn step(&mut self, queues: &mut Requests<'_, '_, P, C>) -> Step<()> {
        let is_over = match *self {
            Until::Finished(slot) => queues.awaited_by(slot).is_none(),
            Until::AnyFinished => queues.first_finished().is_some() || !queues.is_pending(),
            Until::AllFinished => {
                queues.check()?;
                !queues.is_pending()
            }
        };
        queues.collects_wildcards = !is_over
            && match *self {
                Until::Finished(slot) => queues.awaited_by(slot) == Some(Source::Any),
                Until::AnyFinished | Until::AllFinished => true,
            };
        Ok(Progress::done_with(is_over.then_some(())))
    }

    #[inline]
    fn abandon(&mut self, queues: &mut Requests<'_, '_, P, C>) {
        queues.collects_wildcards = false;
    }

    #[inline]
    fn peer(&self, queues: &mut Requests<'_, '_, P, C>) -> Source {
        match *self {
            Until::Finished(slot) => queues.awaited_by(slot),
            Until::AnyFinished | Until::AllFinished => queues.awaited(),
        }
        .unwrap_or(Source::Any)
    }
}
