//! The layer that runs handlers.
//!
//! Every message is one record, and a request stays on its lane until the lane back has room for any
//! reply. So nothing is ever half sent or half received, a handler never waits, and a rank that does
//! not take its replies holds up only its own requests.

use core::fmt;
use core::ops::Range;

use zerocopy::IntoBytes;

use super::handler::{Handler, Kind, Post, Token};
use super::message::{HandlerId, Heading, MAX_ARGS, Message};
use crate::endpoint::in_place::check_life;
use crate::memory::layout::LaneId;
use crate::memory::parts::Parts;
use crate::protocol::{Express, Label, Layer, Record, Route, Wire};
use crate::{Block, Error, Rank};

/// The [`Platform`](crate::Platform) of [`Serving`](super::Serving).
pub struct Server<'e, P, S> {
    pub(super) below: &'e mut P,
    pub(super) terms: Terms<'e, S>,
    pub(super) state: &'e mut S,
    pub(super) buffer: &'e mut [u8],
    /// The first error that no call has reported yet.
    pub(super) trouble: Option<Error>,
    pub(super) dropped: u32,
}

/// What a sender checks a message against.
pub(super) struct Terms<'e, S> {
    pub table: &'e [Handler<S>],
    pub request_lane: LaneId,
    pub eager_limit: usize,
    pub buffer_len: usize,
}

impl<S> Terms<'_, S> {
    #[inline]
    pub fn route(&self, peer: Rank, kind: Kind) -> Route {
        let lane = if kind == Kind::Request { self.request_lane } else { self.request_lane.next() };
        Route { peer, lane }
    }

    /// The largest payload that can follow `head` bytes.
    #[inline]
    pub fn max_payload(&self, head: usize) -> usize {
        self.eager_limit.saturating_sub(head).min(self.buffer_len)
    }

    #[inline]
    pub fn check(&self, kind: Kind, heading: Heading, body: Parts<'_>) -> Result<(), Error> {
        let (len, max) = (body.body.len(), self.max_payload(body.head.len()));
        let HandlerId(index) = heading.handler;
        match (self.table.get(usize::from(index)), kind) {
            _ if len > max && !heading.is_long => Err(Error::TooLarge { len, max }),
            (Some(Handler::Request(_)), Kind::Request) | (Some(Handler::Reply(_)), Kind::Reply) => {
                Ok(())
            }
            _ => Err(Error::NoSuchHandler(index)),
        }
    }
}

impl<P: Layer, S> Server<'_, P, S> {
    #[inline]
    pub(super) fn is_gone(&mut self, peer: Rank) -> bool {
        self.below.wire_mut().standing(self.terms.route(peer, Kind::Request)).is_gone()
    }

    #[inline]
    fn first_unquiet(&mut self, peers: Range<u8>) -> Option<Rank> {
        let (wire, lane) = (self.below.wire_mut(), self.terms.request_lane);
        let asking = wire.find_unquiet(lane, peers.clone());
        wire.find_unquiet(lane.next(), peers.start..asking.map_or(peers.end, |rank| rank.0))
            .or(asking)
    }

    /// Serves at most one message from `peer`, and says if it did.
    #[inline]
    fn serve(&mut self, peer: Rank) -> Result<bool, Error> {
        let (inward, back) =
            (self.terms.route(peer, Kind::Request), self.terms.route(peer, Kind::Reply));
        // Replies go first, and wait for nothing: that is what keeps floods from deadlocking.
        if let Some(served) = self.serve_short(Kind::Reply, back) {
            return served.map(|()| true);
        }
        let wire = self.below.wire_mut();
        if let Some(reply) = wire.peek(back)? {
            return self.dispatch(Kind::Reply, back, reply).map(|()| true);
        }
        if let Some(request) = wire.peek(inward)? {
            if wire.reserve(back, self.terms.eager_limit)?.is_some() {
                let served = self.serve_short(Kind::Request, inward);
                return served
                    .unwrap_or_else(|| self.dispatch(Kind::Request, inward, request))
                    .map(|()| true);
            }
            // A rank that is gone needs no room. Looking for some may have brought news of a
            // restart, which voids the request, so look again.
            if wire.standing(inward).is_gone()
                && let Some(request) = wire.peek(inward)?
            {
                return self.dispatch(Kind::Request, inward, request).map(|()| true);
            }
        }
        if self.trouble.is_none() && wire.standing(inward).has_news() {
            check_life(wire, inward)?;
        }
        Ok(false)
    }

    /// A shortcut for `dispatch`, if the next message is a short one.
    #[inline(always)]
    fn serve_short(&mut self, kind: Kind, route: Route) -> Option<Result<(), Error>> {
        let mut args = [0; MAX_ARGS];
        let is_short =
            |tag, len| Heading::from_tag(tag).is_some_and(|it| it.len() == len && !it.is_long);
        let Express::Taken(tag, _) =
            self.below.wire_mut().take_express(route, args.as_mut_bytes(), is_short)
        else {
            return None;
        };
        Some(self.run(kind, route.peer, Heading::from_tag(tag)?.handler, args, Payload::Lent(0)))
    }

    /// Takes the record off its lane, and only then runs the handler, which may panic.
    #[inline(never)]
    fn dispatch(
        &mut self,
        kind: Kind,
        route: Route,
        record: Record<<P::Wire as Wire>::Place>,
    ) -> Result<(), Error> {
        let (wire, from) = (self.below.wire_mut(), route.peer);
        let is_whole = record.label.first && record.len == record.remaining;
        let heading = Heading::from_tag(record.label.tag);
        let Some(heading) = heading.filter(|heading| is_whole && heading.len() <= record.len)
        else {
            wire.take(route, &record, &mut []);
            return Err(Error::Corrupt(from));
        };
        let (mut args, len) = ([0; MAX_ARGS], record.len - heading.len());
        let head = &mut args.as_mut_bytes()[..heading.len()];
        let mut place = [0u32; 2];
        let room = if heading.is_long { place.as_mut_bytes() } else { &mut *self.buffer };
        let mut payload = room.get_mut(..len);
        match &mut payload {
            Some([]) => wire.take(route, &record, head),
            Some(payload) => {
                wire.read_in(route, record.place, 0, head);
                wire.read_in(route, record.place, heading.len(), payload);
                wire.take(route, &record, &mut []);
            }
            None => wire.take(route, &record, &mut []),
        }

        let payload = if heading.is_long {
            let block = Block::window(wire).part(place[0] as usize, place[1] as usize).ok();
            Payload::Landed(
                block.filter(|_| len == size_of_val(&place)).ok_or(Error::Corrupt(from))?,
            )
        } else {
            Payload::Lent(len)
        };
        self.run(kind, from, heading.handler, args, payload)
    }

    #[inline(always)]
    fn run(
        &mut self,
        kind: Kind,
        from: Rank,
        HandlerId(handler): HandlerId,
        args: [u32; MAX_ARGS],
        payload: Payload,
    ) -> Result<(), Error> {
        let (len, landed) = match payload {
            Payload::Lent(len) => (len, None),
            Payload::Landed(block) => (0, Some(block)),
        };
        let message = self.buffer.get(..len).map(|payload| Message { args, payload, landed });
        let wire = self.below.wire_mut();
        let mut visit = Visit { wire, terms: &self.terms, from, has_returned: false };
        let result = match (self.terms.table.get(usize::from(handler)), kind, message) {
            (Some(Handler::Request(run)), Kind::Request, Some(message)) => {
                run(self.state, Token(&mut visit), message)
            }
            (Some(Handler::Reply(run)), Kind::Reply, Some(message)) => {
                run(self.state, Token(&mut visit), message)
            }
            _ => {
                self.dropped = self.dropped.saturating_add(1);
                Err(Error::Dropped { from, handler, len })
            }
        };
        visit.has_returned = true;
        result
    }
}

/// Where a message's payload is.
#[derive(Clone, Copy)]
enum Payload {
    /// So many bytes at the start of the buffer, if that has room for them.
    Lent(usize),
    Landed(Block),
}

/// One run of a handler.
struct Visit<'a, W: Wire, S> {
    wire: &'a mut W,
    terms: &'a Terms<'a, S>,
    from: Rank,
    has_returned: bool,
}

impl<W: Wire, S> Post for Visit<'_, W, S> {
    fn source(&self) -> Rank {
        self.from
    }

    fn reply(&mut self, heading: Heading, body: Parts<'_>) -> Result<(), Error> {
        self.terms.check(Kind::Reply, heading, body)?;
        let label = Label::short(heading.to_tag());
        // There is room, so nothing is taken only if the source is lost.
        Ok(self.wire.offer(self.terms.route(self.from, Kind::Reply), label, body).map(drop)?)
    }

    fn reply_long(&mut self, heading: Heading, body: Parts<'_>, to: Block) -> Result<(), Error> {
        self.terms.check(Kind::Reply, heading, body)?;
        if !self.wire.is_local(self.from) {
            return Err(Error::NotLocal(self.from));
        }
        // An access within a node is done in one step.
        self.wire.step_put(&mut to.access(self.wire, self.from)?, body.body)?;
        self.reply(heading, Parts { body: to.to_words().as_bytes(), ..body })
    }

    fn get(&mut self, block: Block, into: &mut [u8]) -> Result<(), Error> {
        self.wire.step_get(&mut block.access(self.wire, self.wire.rank())?, into).map(drop)
    }
}

impl<W: Wire, S> Drop for Visit<'_, W, S> {
    #[inline]
    fn drop(&mut self) {
        // A panic cuts short the call that would have woken the source.
        if !self.has_returned {
            self.wire.settle();
        }
    }
}

impl<P: Layer, S> Layer for Server<'_, P, S> {
    type Wire = P::Wire;

    const IS_SYNCHRONOUS: bool = P::IS_SYNCHRONOUS;

    #[inline]
    fn wire(&self) -> &P::Wire {
        self.below.wire()
    }

    #[inline]
    fn wire_mut(&mut self) -> &mut P::Wire {
        self.below.wire_mut()
    }

    #[inline]
    fn advance(&mut self) -> bool {
        let mut advanced = self.below.advance();
        let (ranks, mut next) = (self.below.wire().ranks() as u8, 0);
        while let Some(peer) = self.first_unquiet(next..ranks) {
            next = peer.0 + 1;
            advanced |= self.serve(peer).unwrap_or_else(|error| {
                // A broken lane fails the same way each time, which is no progress.
                let is_progress = self.trouble.is_none() || error != Error::Corrupt(peer);
                self.trouble.get_or_insert(error);
                is_progress
            });
        }
        advanced
    }

    #[inline]
    fn is_sending(&self, route: Route) -> bool {
        self.below.is_sending(route)
    }

    #[inline]
    fn is_receiving(&self, route: Route) -> bool {
        self.below.is_receiving(route)
    }
}

impl<P, S: fmt::Debug> fmt::Debug for Server<'_, P, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").field("state", &self.state).finish_non_exhaustive()
    }
}
