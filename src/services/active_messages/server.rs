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
use crate::memory::data::Parts;
use crate::memory::layout::LaneId;
use crate::protocol::wildcard::BETWEEN_GLANCES;
use crate::protocol::{
    Decision, InPlace, Layer, Peers, Platform, Receive, Record, RemoteMemory, Route, Topology,
    Transmit, Transport, discard, on_top_of, peek,
};
use crate::{Block, Error, Rank};

/// The [`Platform`] of an endpoint that [runs handlers](crate::Endpoint::serve), with the state `S`.
///
/// All the other calls work on it too, and run handlers whenever they have to wait. No handler runs
/// between calls. Dropping it loses nothing: what has not been served stays on its lane.
pub struct Serving<'e, P, S> {
    pub(super) below: &'e mut P,
    pub(super) terms: Terms<'e, S>,
    pub(super) state: &'e mut S,
    pub(super) buffer: &'e mut [u8],
    /// The first error that no call has reported yet.
    pub(super) trouble: Option<Error>,
    pub(super) dropped: u32,
    /// Where the next sweep starts.
    pub(super) turn: Rank,
    /// The rank that was last served or sent a request, and so is the likeliest to send.
    pub(super) likely: Rank,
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

impl<P: Platform, S> Serving<'_, P, S> {
    #[inline]
    pub(super) fn is_gone(&mut self, peer: Rank) -> bool {
        self.below.transport_mut().peer_state(self.terms.route(peer, Kind::Request)).is_gone()
    }

    #[inline]
    fn find_news(&mut self, peers: Range<u8>) -> Option<Rank> {
        let (transport, lane) = (self.below.transport_mut(), self.terms.request_lane);
        let asking = transport.find_news(lane, peers.clone());
        transport
            .find_news(lane.next(), peers.start..asking.map_or(peers.end, |rank| rank.0))
            .or(asking)
    }

    /// Serves at most one message from each rank, and says if it served any.
    #[inline]
    pub(super) fn serve_each(&mut self) -> bool {
        let (ranks, mut next, mut advanced) = (self.below.transport().ranks() as u8, 0, false);
        while let Some(peer) = self.find_news(next..ranks) {
            next = peer.0 + 1;
            advanced |= self.serve(peer);
        }
        advanced
    }

    /// Serves one message, from the next rank in turn that has one. After every few ranks it looks
    /// at the likeliest, so that idle ranks do not delay that one.
    #[inline]
    fn serve_one(&mut self) -> bool {
        let ranks = self.below.transport().ranks() as u8;
        let mut left = ranks;
        while left > 0 {
            let (Rank(next), Rank(likely)) = (self.turn, self.likely);
            let count = left.min(ranks - next).min(BETWEEN_GLANCES);
            let found = self.find_news(next..next + count);
            let end = found.unwrap_or(Rank(next + count - 1));
            (left, self.turn) = (left - (end.0 + 1 - next), end.next(ranks.into()));
            if found.is_some_and(|peer| self.serve(peer))
                || ranks > BETWEEN_GLANCES
                    && self.find_news(likely..likely + 1).is_some_and(|peer| self.serve(peer))
            {
                return true;
            }
        }
        false
    }

    /// As `try_serve`, but keeps an error for a later call to report.
    #[inline(never)]
    fn serve(&mut self, peer: Rank) -> bool {
        self.likely = peer;
        self.try_serve(peer).unwrap_or_else(|error| {
            // A broken lane fails the same way each time, which is no progress.
            let is_progress =
                self.trouble.is_none() || !matches!(error, Error::Corrupt(_) | Error::Detached);
            self.trouble.get_or_insert(error);
            is_progress
        })
    }

    /// Serves at most one message from `peer`, and says if it did.
    #[inline]
    fn try_serve(&mut self, peer: Rank) -> Result<bool, Error> {
        let (inward, back) =
            (self.terms.route(peer, Kind::Request), self.terms.route(peer, Kind::Reply));
        // Replies go first, and wait for nothing: that is what keeps floods from deadlocking.
        if self.serve_next(Kind::Reply, back)? {
            return Ok(true);
        }
        let transport = self.below.transport_mut();
        let room = transport.reserve(back, self.terms.eager_limit).map_err(|it| it.on(back))?;
        // A rank that is gone needs no room.
        if (room.is_some() || transport.peer_state(inward).is_gone())
            && self.serve_next(Kind::Request, inward)?
        {
            return Ok(true);
        }
        let state = self.below.transport_mut().peer_state(inward);
        if self.trouble.is_none() && state.has_news() {
            state.check().map_err(|fault| fault.of(peer))?;
        }
        Ok(false)
    }

    /// Takes the next message off `route`, if there is one, and only then runs its handler, which
    /// may panic.
    #[inline]
    fn serve_next(&mut self, kind: Kind, route: Route) -> Result<bool, Error> {
        let (transport, mut args) = (self.below.transport_mut(), [0; MAX_ARGS]);
        let Some(record) = peek(transport, route)? else { return Ok(false) };
        let is_short = |it: &Heading| record.is_whole() && !it.is_long && it.len() == record.len;
        match Heading::from_tag(record.label.tag).filter(is_short) {
            None => self.serve_with_payload(kind, route, record)?,
            Some(heading)
                if transport.pass(route, &record, Decision::Take, args.as_mut_bytes()) =>
            {
                self.run(kind, route.peer, heading.handler, args, Payload::Lent(0))?;
            }
            Some(_) => return Ok(false),
        }
        Ok(true)
    }

    #[inline(never)]
    fn serve_with_payload(
        &mut self,
        kind: Kind,
        route: Route,
        record: Record,
    ) -> Result<(), Error> {
        let (transport, from) = (self.below.transport_mut(), route.peer);
        let is_whole = record.label.is_first() && record.len == record.remaining;
        let heading = Heading::from_tag(record.label.tag);
        let Some(heading) = heading.filter(|heading| is_whole && heading.len() <= record.len)
        else {
            discard(transport, route);
            return Err(Error::Corrupt(from));
        };
        let (mut args, len) = ([0; MAX_ARGS], record.len - heading.len());
        let head = &mut args.as_mut_bytes()[..heading.len()];
        let mut place = [0u32; 2];
        let room = if heading.is_long { place.as_mut_bytes() } else { &mut *self.buffer };
        if let Some(payload) = room.get_mut(..len) {
            transport.read_in(route, record.place, 0, head);
            transport.read_in(route, record.place, heading.len(), payload);
        }
        discard(transport, route);

        let payload = if heading.is_long {
            let block = Block::window(transport).part(place[0] as usize, place[1] as usize).ok();
            Payload::Landed(
                block.filter(|_| len == size_of_val(&place)).ok_or(Error::Corrupt(from))?,
            )
        } else {
            Payload::Lent(len)
        };
        self.run(kind, from, heading.handler, args, payload)
    }

    #[inline]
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
        let transport = self.below.transport_mut();
        let mut visit = Visit { transport, terms: &self.terms, from };
        match (self.terms.table.get(usize::from(handler)), kind, message) {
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
        }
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
struct Visit<'a, T, S> {
    transport: &'a mut T,
    terms: &'a Terms<'a, S>,
    from: Rank,
}

impl<T: Transmit + RemoteMemory + Topology, S> Post for Visit<'_, T, S> {
    fn source(&self) -> Rank {
        self.from
    }

    fn reply(&mut self, heading: Heading, body: Parts<'_>) -> Result<(), Error> {
        self.terms.check(Kind::Reply, heading, body)?;
        // There is room, so nothing is taken only if the source is lost.
        let route = self.terms.route(self.from, Kind::Reply);
        self.transport
            .send_short(route, heading.to_tag(), body)
            .map(drop)
            .map_err(|fault| fault.on(route))
    }

    fn reply_long(&mut self, heading: Heading, body: Parts<'_>, to: Block) -> Result<(), Error> {
        self.terms.check(Kind::Reply, heading, body)?;
        if self.transport.in_node(self.from).is_none() {
            return Err(Error::NotLocal(self.from));
        }
        to.check(self.transport)?;
        // An access within a node is done in one step.
        self.transport.step_put(&mut to.access(self.from), body.body)?;
        self.reply(heading, Parts { body: to.to_words().as_bytes(), ..body })
    }

    fn get(&mut self, block: Block, into: &mut [u8]) -> Result<(), Error> {
        block.check(self.transport)?;
        self.transport.step_get(&mut block.access(self.transport.rank()), into).map(drop)
    }
}

impl<P: Platform, S> Layer for Serving<'_, P, S> {
    on_top_of!(below: P, delivery, sends, receives, claims, matcher, sources);

    #[inline]
    fn advance(&mut self) -> bool {
        self.below.advance() | self.serve_one()
    }
}

impl<P, S: fmt::Debug> fmt::Debug for Serving<'_, P, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Serving").field("state", &self.state).finish_non_exhaustive()
    }
}
