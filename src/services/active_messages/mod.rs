//! Messages that run a handler where they arrive.
//!
//! ```
//! use mpb::active_messages::{Handler, HandlerId};
//! # use mpb::{Error, Geometry, Rank};
//!
//! #[derive(Default)]
//! struct Bank {
//!     balance: u32,
//!     statement: Option<u32>,
//! }
//!
//! const DEPOSIT: HandlerId = HandlerId(0);
//! const STATEMENT: HandlerId = HandlerId(1);
//! const HANDLERS: &[Handler<Bank>] = &[
//!     Handler::Request(|bank, token, message| {
//!         bank.balance += message.args[0];
//!         token.reply(STATEMENT, [bank.balance])
//!     }),
//!     Handler::Reply(|bank, _, message| {
//!         bank.statement = Some(message.args[0]);
//!         Ok(())
//!     }),
//! ];
//!
//! # mpb::hosted::threads(Geometry::new(3), |ep| (|| {
//! let mut bank = Bank::default();
//! let mut ep = ep.serve(HANDLERS, &mut bank, &mut [])?;
//! ep.request(Rank(0), DEPOSIT, [10])?;
//! ep.serve_until(Rank(0), |bank| bank.statement.is_some())?;
//! // Rank 0 serves the others while it waits here.
//! ep.barrier()?;
//! assert_eq!(ep.state().balance, if ep.rank() == Rank(0) { 30 } else { 0 });
//! # Ok::<(), Error>(()) })().unwrap());
//! ```

mod handler;
mod message;
mod server;

use zerocopy::IntoBytes;

use self::handler::Kind;
pub use self::handler::{Handler, ReplyToken, RequestToken, Token};
use self::message::Heading;
pub use self::message::{HandlerId, MAX_ARGS, Message};
pub use self::server::Serving;
use self::server::Terms;
use crate::endpoint::poll::{Operation, Polling};
use crate::memory::data::Parts;
use crate::protocol::{Delivery, Events, Layer, Progress, Route, Topology};
use crate::{Block, Endpoint, Error, Platform, Rank, Sendable, Service, Source};

/// ## Active messages
impl<P: Platform> Endpoint<P> {
    /// Starts to serve active messages with up to 256 `handlers`.
    ///
    /// Medium payloads are lent to them in `buffer`, which may be empty if there are none. A sender
    /// checks each message against its own table and buffer, so all ranks should have the same.
    #[inline]
    pub fn serve<'e, S>(
        &'e mut self,
        handlers: &'e [Handler<S>],
        state: &'e mut S,
        buffer: &'e mut [u8],
    ) -> Result<Endpoint<Serving<'e, P, S>>, Error> {
        let terms = Terms {
            table: handlers,
            request_lane: self.transport().layout().service_lane(Service::ActiveMessages)?,
            eager_limit: self.eager_limit(),
            buffer_len: buffer.len(),
        };
        let below = &mut self.platform;
        let platform = Serving {
            below,
            terms,
            state,
            buffer,
            trouble: None,
            dropped: 0,
            turn: Rank(0),
            likely: Rank(0),
        };
        Ok(Endpoint { platform, deadline: self.deadline })
    }
}

/// The calls of [`Serving`].
impl<'e, P: Platform, S> Endpoint<Serving<'e, P, S>> {
    /// Sends a short request. If the lane is full, it serves requests and replies until there is
    /// room. Requests from one rank to another are handled in the order sent, and so are replies.
    #[inline]
    pub fn request<const N: usize>(
        &mut self,
        to: Rank,
        handler: HandlerId,
        args: [u32; N],
    ) -> Result<(), Error> {
        self.request_medium(to, handler, args, &())
    }

    /// As [`request`](Self::request), with a payload of up to [`max_medium`](Self::max_medium)
    /// bytes, which is lent to the handler.
    #[inline]
    pub fn request_medium<const N: usize, T>(
        &mut self,
        to: Rank,
        handler: HandlerId,
        args: [u32; N],
        payload: &T,
    ) -> Result<(), Error>
    where
        T: Sendable + ?Sized,
    {
        let body = Parts { head: args.as_bytes(), body: payload.as_bytes() };
        let heading = Heading::new::<N>(handler);
        let route = self.check_request(to, heading, body)?;
        self.send_on("request", route, heading.to_tag(), body, Delivery::Standard)
    }

    /// As [`request`](Self::request), once `payload` has landed at the start of `block` in the
    /// window of `to`. It may be as large as the [`window`](Self::window).
    ///
    /// The block must not be used again until the handler is known to have run, as by its reply.
    pub fn request_long<const N: usize, T>(
        &mut self,
        to: Rank,
        handler: HandlerId,
        args: [u32; N],
        block: Block,
        payload: &T,
    ) -> Result<(), Error>
    where
        T: Sendable + ?Sized,
    {
        let place = block.part(0, size_of_val(payload))?.to_words();
        let body = Parts { head: args.as_bytes(), body: place.as_bytes() };
        let heading = Heading::long::<N>(handler);
        let route = self.check_request(to, heading, body)?;
        self.put(to, block, 0, payload)?;
        self.send_on("request", route, heading.to_tag(), body, Delivery::Standard)
    }

    /// As [`request`](Self::request), but fails with [`Error::WouldBlock`] if the lane is full.
    pub fn try_request<const N: usize>(
        &mut self,
        to: Rank,
        handler: HandlerId,
        args: [u32; N],
    ) -> Result<(), Error> {
        self.try_request_medium(to, handler, args, &())
    }

    /// As [`request_medium`](Self::request_medium), but fails with [`Error::WouldBlock`] if the
    /// lane is full.
    pub fn try_request_medium<const N: usize, T>(
        &mut self,
        to: Rank,
        handler: HandlerId,
        args: [u32; N],
        payload: &T,
    ) -> Result<(), Error>
    where
        T: Sendable + ?Sized,
    {
        let body = Parts { head: args.as_bytes(), body: payload.as_bytes() };
        let heading = Heading::new::<N>(handler);
        let route = self.check_request(to, heading, body)?;
        self.try_send_on(route, heading.to_tag(), body)
    }

    /// The largest payload of a medium request or reply with `args` arguments: what they leave of
    /// the [`eager_limit`](Self::eager_limit), and no more than the buffer holds.
    pub fn max_medium(&self, args: usize) -> usize {
        self.platform.terms.max_payload(args.saturating_mul(size_of::<u32>()))
    }

    /// Serves at most one message from each rank, and says whether anything advanced.
    ///
    /// It reports the first thing that went wrong in serving, in this call or any since the last
    /// report: a handler's error, a message that was [dropped](Error::Dropped), or a rank that has
    /// failed or restarted. Serving carries on regardless.
    #[inline]
    pub fn poll(&mut self) -> Result<bool, Error> {
        let advanced = self.platform.below.advance() | self.platform.serve_each()
            || self.transport().watch(Source::Any);
        self.transport().check_liveness();
        self.platform.trouble.take().map_or(Ok(advanced), Err)
    }

    /// Serves all ranks until `is_done` holds for the state. It reports what [`poll`](Self::poll)
    /// does, and fails once `awaited`, the rank whose message should end the wait, is gone.
    #[inline]
    pub fn serve_until(
        &mut self,
        awaited: impl Into<Source>,
        is_done: impl FnMut(&mut S) -> bool,
    ) -> Result<(), Error> {
        let operation = self.serving(awaited.into(), is_done)?;
        self.block_on("serve_until", operation)
    }

    /// As [`serve_until`](Self::serve_until), as a future that the doorbell wakes. Dropping it
    /// loses nothing.
    pub async fn serve_until_async(
        &mut self,
        awaited: impl Into<Source>,
        is_done: impl FnMut(&mut S) -> bool,
    ) -> Result<(), Error> {
        let operation = self.serving(awaited.into(), is_done)?;
        self.run_async(|| "serve_until_async", operation).await
    }

    /// The state that the handlers work on.
    #[inline]
    pub fn state(&self) -> &S {
        self.platform.state
    }

    /// The state, for the program to change between calls.
    #[inline]
    pub fn state_mut(&mut self) -> &mut S {
        self.platform.state
    }

    /// How many messages have been [dropped](Error::Dropped), reported or not.
    pub fn dropped(&self) -> u32 {
        self.platform.dropped
    }

    #[inline]
    fn check_request(
        &mut self,
        to: Rank,
        heading: Heading,
        body: Parts<'_>,
    ) -> Result<Route, Error> {
        let route = self.platform.terms.route(self.check_rank(to)?, Kind::Request);
        self.platform.likely = to;
        self.platform.terms.check(Kind::Request, heading, body).map(|()| route)
    }

    #[inline]
    fn serving<F: FnMut(&mut S) -> bool>(
        &self,
        awaited: Source,
        mut is_done: F,
    ) -> Result<impl Operation<Serving<'e, P, S>, Output = ()> + use<'e, P, S, F>, Error> {
        let (me, ranks) = (self.rank(), self.ranks());
        let (first, count) = match awaited {
            Source::Rank(rank) => (self.check_rank(rank)?, 1),
            Source::Any => (me.next(ranks), (ranks - 1).max(1)),
        };
        Ok(Polling(awaited, move |server: &mut Serving<'e, P, S>| {
            if let Some(error) = server.trouble.take() {
                return Err(error);
            }
            if is_done(server.state) {
                return Ok(Progress::Done(()));
            }
            let mut awaited =
                core::iter::successors(Some(first), |rank| Some(rank.next(ranks))).take(count);
            if !awaited.all(|peer| server.is_gone(peer)) {
                return Ok(Progress::Idle);
            }
            // What they sent before they went is still served.
            if server.advance() { Ok(Progress::Advanced) } else { Err(Error::Gone(first)) }
        }))
    }
}
