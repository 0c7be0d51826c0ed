//! The receive state machine.

use super::layer::{Platform, Wanted};
use super::matching::{Match, seek};
use super::progress::{Progress, Step};
use super::topology::Topology;
use super::transport::{Peers, Receive};
use super::unexpected::Pattern;
use super::wildcard;
use crate::memory::layout::{LaneId, Route};
use crate::parts::record::{Decision, Fault, Found, Record};
use crate::ring::Session;
use crate::{Envelope, Error, Rank, Source, Tag};

/// Where a receive listens. The rank, if it names one, and the lane are known to exist.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct SourceLane {
    pub source: Source,
    pub lane: LaneId,
}

impl From<Route> for SourceLane {
    #[inline]
    fn from(route: Route) -> SourceLane {
        SourceLane { source: route.peer.into(), lane: route.lane }
    }
}

/// Says whether a receive takes a message. If not, the message stays on its lane.
pub(crate) trait Accept: Fn(Envelope) -> Result<(), Error> + Copy {}

impl<F: Fn(Envelope) -> Result<(), Error> + Copy> Accept for F {}

/// Accepts any message. Its callers share their code, which those with a closure each would not.
#[inline]
pub(crate) fn accept_any(_: Envelope) -> Result<(), Error> {
    Ok(())
}

/// Takes a short message from `route` that fits and `is_wanted`, if no other receive or stored message
/// comes first and nothing else is to be done. Else it changes nothing.
#[inline]
pub(crate) fn recv_at_once(
    layer: &mut impl Platform,
    route: Route,
    buffer: &mut [u8],
    is_wanted: impl FnOnce(Envelope) -> bool,
) -> Option<Envelope> {
    let is_stored = layer
        .unexpected()
        .is_some_and(|(store, _)| !store.is_empty() || store.index.waiting.is_some());
    if is_stored || layer.is_receiving(route) {
        return None;
    }
    let envelope = layer.transport_mut().recv_at_once(route, buffer, is_wanted)?;
    wildcard::pass_turn(layer.transport_mut(), route);
    Some(envelope)
}

/// One receive. It holds no pointer to the buffer, which each step is given again.
///
/// Giving it up needs no code. The next receive refuses the rest of a half-received message, and the
/// sender then starts that again.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Receiving {
    /// For a wildcard, that of the source which it looked at last.
    route: Route,
    session: Session,
    /// A wildcard narrows to one rank once it has started.
    is_wildcard: bool,
    /// Whether a wildcard has found every source empty.
    has_waited: bool,
    /// The bytes in the buffer. Once there are any, `tag` and `len` are those of their message.
    /// Until then, `len` is 1 if it wants only that `tag`.
    received: u32,
    tag: Tag,
    len: u32,
}

impl Receiving {
    #[inline]
    pub fn new(peers: &mut impl Peers, SourceLane { source, lane }: SourceLane) -> Self {
        let peer = if let Source::Rank(peer) = source { peer } else { Rank(0) };
        let route = Route { peer, lane };
        let (session, is_wildcard) = (peers.peer_state(route).session(), source == Source::Any);
        Receiving {
            route,
            session,
            is_wildcard,
            has_waited: false,
            received: 0,
            tag: Tag(0),
            len: 0,
        }
    }

    /// Has it take only a message with `tag`. The layer must match tags.
    #[inline]
    pub fn with_tag(self, tag: Tag) -> Self {
        Receiving { tag, len: 1, ..self }
    }

    /// The tag that it wants or, once it has started, that of its message.
    #[inline]
    pub fn tag(&self) -> Option<Tag> {
        (self.len > 0).then_some(self.tag)
    }

    #[inline]
    pub fn admits(&self, tag: Tag) -> bool {
        self.tag().is_none_or(|wanted| wanted == tag)
    }

    /// What it takes, if `layer` matches tags on its lane. No layer does on those of the services.
    #[inline]
    pub fn pattern<L: Platform>(&self, layer: &L) -> Option<Pattern> {
        let SourceLane { source, lane } = self.source();
        (L::Wanted::IS_MATCHED && layer.transport().layout().user_lane(lane.to_user()).is_ok())
            .then(|| Pattern { source, lane, tag: self.tag(), among: layer.sources().copied() })
    }

    /// Where it listens now.
    #[inline]
    pub fn source(&self) -> SourceLane {
        let source = if self.is_wildcard { Source::Any } else { self.route.peer.into() };
        SourceLane { source, lane: self.route.lane }
    }

    /// The lane of the long message whose start the buffer holds.
    #[inline]
    pub fn started_on(&self) -> Option<Route> {
        (self.received > 0).then_some(self.route)
    }

    /// Takes a short message if nothing else is to be done, and else changes nothing. It has not started.
    #[inline]
    pub fn finish_at_once(
        &self,
        layer: &mut impl Platform,
        buffer: &mut [u8],
        accept: impl Accept,
    ) -> Option<Envelope> {
        if self.is_wildcard
            || layer.transport_mut().peer_state(self.route).session() != self.session
        {
            return None;
        }
        recv_at_once(layer, self.route, buffer, |it| self.admits(it.tag) && accept(it).is_ok())
    }

    /// As `step_on`, once it has a source, and no earlier receive of `layer` has a claim on that.
    #[inline]
    pub fn step<L: Platform>(
        &mut self,
        layer: &mut L,
        buffer: &mut [u8],
        accept: impl Accept,
    ) -> Step<Envelope> {
        if L::Wanted::IS_MATCHED
            && self.received == 0
            && let Some(pattern) = self.pattern(layer)
        {
            return self.step_matching(layer, &pattern, buffer, accept);
        }
        if self.is_wildcard && !self.choose(layer).map_err(|why| self.error(why))? {
            return Ok(Progress::Idle);
        }
        self.step_from(layer, buffer, accept)
    }

    #[inline]
    fn step_matching(
        &mut self,
        layer: &mut impl Platform,
        pattern: &Pattern,
        buffer: &mut [u8],
        accept: impl Accept,
    ) -> Step<Envelope> {
        if let Some(envelope) = self.finish_at_once(layer, buffer, accept) {
            return Ok(Progress::Done(envelope));
        }
        match seek(layer, pattern, &mut self.session)? {
            Progress::Done(Match::OnLane(route, _)) => {
                (self.route, self.session) =
                    (route, layer.transport_mut().peer_state(route).session());
                self.step_unclaimed(layer, buffer, accept)
            }
            Progress::Done(Match::Stored(entry)) => {
                let (Envelope { from, len: needed, .. }, capacity) = (entry.envelope, buffer.len());
                accept(entry.envelope)?;
                if needed > capacity {
                    return Err(Error::BufferTooSmall { from, needed, capacity });
                }
                layer.unexpected().into_iter().for_each(|(mut store, _)| store.take(entry, buffer));
                Ok(Progress::Done(entry.envelope))
            }
            progress => Ok(progress.map(Match::envelope)),
        }
    }

    /// As `step`, for one that has its source.
    #[inline]
    pub fn step_from(
        &mut self,
        layer: &mut impl Platform,
        buffer: &mut [u8],
        accept: impl Accept,
    ) -> Step<Envelope> {
        if self.received == 0 && layer.is_receiving(self.route) {
            return Ok(Progress::Idle);
        }
        self.step_unclaimed(layer, buffer, accept)
    }

    #[inline]
    fn step_unclaimed(
        &mut self,
        layer: &mut impl Platform,
        buffer: &mut [u8],
        accept: impl Accept,
    ) -> Step<Envelope> {
        let step = self.step_on(layer.transport_mut(), buffer, accept);
        if let Ok(Progress::Done(_)) = step {
            wildcard::pass_turn(layer.transport_mut(), self.route);
        }
        step
    }

    /// Describes the message that `step` would take.
    #[inline]
    pub fn probe(&mut self, layer: &mut impl Platform) -> Step<Envelope> {
        layer.end_receive();
        Ok(match self.pattern(layer) {
            Some(pattern) => seek(layer, &pattern, &mut self.session)?.map(Match::envelope),
            None => self.find(layer)?.map(|(route, record)| record.envelope(route.peer)),
        })
    }

    /// Looks for the next message on the lane, and leaves it there.
    #[inline]
    pub fn find(&mut self, layer: &mut impl Platform) -> Step<(Route, Record)> {
        if self.is_wildcard && !self.choose(layer).map_err(|why| self.error(why))?
            || layer.is_receiving(self.route)
        {
            return Ok(Progress::Idle);
        }
        let (transport, route) = (layer.transport_mut(), self.route);
        transport.peer_state(route).check_session(route.peer, &mut self.session)?;
        let decide = |it: &Record| if it.label.first { Decision::Leave } else { Decision::Refuse };
        match transport.recv(route, &mut [], decide).map_err(|fault| fault.on(route))? {
            Found::Record(record, Decision::Leave) => Ok(Progress::Done((route, record))),
            Found::Record(..) => Ok(Progress::Advanced),
            Found::Nothing | Found::Cut => {
                transport.peer_state(route).check_alive(route.peer).map(|()| Progress::Idle)
            }
        }
    }

    /// Takes at most one record. Once this is done or has failed, it must not be stepped again.
    #[inline]
    pub fn step_on(
        &mut self,
        transport: &mut impl Receive,
        buffer: &mut [u8],
        accept: impl Accept,
    ) -> Step<Envelope> {
        let Receiving { route, received, .. } = *self;
        let (from, capacity, has_started) = (route.peer, buffer.len(), received > 0);
        transport.peer_state(route).check_session(from, &mut self.session)?;
        let unfilled = buffer.split_at_mut(capacity.min(received as usize)).1;
        let found =
            transport.recv(route, unfilled, |record| match (has_started, record.label.first) {
                (false, true) => Decision::take_if(
                    record.remaining <= capacity && accept(record.envelope(from)).is_ok(),
                ),
                // Of a message whose receive was given up.
                (false, false) => Decision::Refuse,
                (true, false) => {
                    Decision::take_if(record.remaining == (self.len - received) as usize)
                }
                (true, true) => Decision::Leave,
            });
        match found.map_err(|fault| fault.on(route))? {
            Found::Record(record, Decision::Take) => {
                if !has_started {
                    (self.tag, self.len) = (record.label.tag, record.remaining as u32);
                }
                if record.len == record.remaining {
                    let (tag, len) = (self.tag, self.len as usize);
                    return Ok(Progress::Done(Envelope { from, tag, len }));
                }
                (self.received, self.is_wildcard) = (received + record.len as u32, false);
                Ok(Progress::Advanced)
            }
            Found::Cut if has_started => Err(Error::Aborted(from)),
            Found::Nothing | Found::Cut => {
                transport.peer_state(route).check_alive(from).map(|()| Progress::Idle)
            }
            Found::Record(_, Decision::Refuse | Decision::Reject) => Ok(Progress::Advanced),
            Found::Record(record, Decision::Leave) => {
                core::hint::cold_path();
                if has_started {
                    return Err(if record.label.first {
                        Error::Aborted(from)
                    } else {
                        Error::Corrupt(from)
                    });
                }
                accept(record.envelope(from))?;
                Err(Error::BufferTooSmall { from, needed: record.remaining, capacity })
            }
        }
    }

    #[inline]
    fn error(&self, (fault, peer): (Fault, Rank)) -> Error {
        fault.on(Route { peer, lane: self.route.lane })
    }

    /// Has a wildcard look at the source whose turn it is, and says if there is one.
    #[inline]
    fn choose(&mut self, layer: &mut impl Platform) -> Result<bool, (Fault, Rank)> {
        let chosen = wildcard::choose(layer, self.route.lane, self.has_waited)?;
        self.has_waited |= chosen.is_none();
        let Some(peer) = chosen else { return Ok(false) };
        self.route.peer = peer;
        self.session = layer.transport_mut().peer_state(self.route).session();
        Ok(true)
    }
}
