//! The receive state machine.

use super::layer::{Layer, Platform, Wanted};
use super::matching::{Match, seek};
use super::topology::Topology;
use super::transport::{Peers, Receive, idle_unless_gone};
use super::unexpected::Pattern;
use super::wildcard;
use crate::memory::layout::{LaneId, Route};
use crate::parts::progress::{Progress, Step};
use crate::parts::record::{Decision, Fault, Head, Record};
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

/// [`Receive::recv_at_once`], unless another receive or a stored message comes first.
#[cfg_attr(for_speed, inline(always))]
pub(crate) fn recv_at_once(
    layer: &mut impl Platform,
    route: Route,
    buffer: &mut [u8],
    is_wanted: impl FnOnce(Envelope) -> bool,
) -> Progress<Envelope> {
    let is_stored = layer
        .unexpected()
        .is_some_and(|(store, _)| !store.is_empty() || store.index.waiting.is_some());
    if is_stored || layer.is_receiving(route) {
        return Progress::Advanced;
    }
    let progress = layer.transport_mut().recv_at_once(route, buffer, is_wanted, false);
    progress.map(|envelope| (layer.transport_mut().end_turn(route), envelope).1)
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
    /// The only tag that it takes, if it has one.
    wanted: Option<Tag>,
    /// The bytes in the buffer. Once there are any, `tag` and `len` are those of their message.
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
            wanted: None,
            received: 0,
            tag: Tag(0),
            len: 0,
        }
    }

    /// Has it take only a message with `tag`. The layer must match tags.
    #[inline]
    pub fn with_tag(self, tag: Tag) -> Self {
        Receiving { wanted: Some(tag), ..self }
    }

    /// The tag that it wants or, once it has started, that of its message.
    #[inline]
    pub fn tag(&self) -> Option<Tag> {
        if self.received > 0 { Some(self.tag) } else { self.wanted }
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
            .done()
    }

    /// As `advance`, once it has a source, and no earlier receive of `layer` has a claim on that.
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
        if self.is_behind(layer) {
            return Ok(Progress::Idle);
        }
        self.step_unclaimed(layer, buffer, accept)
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

    /// Whether an earlier receive has a claim on its source.
    #[inline]
    pub fn is_behind(&self, layer: &impl Layer) -> bool {
        self.received == 0 && layer.is_receiving(self.route)
    }

    #[inline]
    pub fn route(&self) -> Route {
        self.route
    }

    #[inline]
    fn step_unclaimed(
        &mut self,
        layer: &mut impl Platform,
        buffer: &mut [u8],
        accept: impl Accept,
    ) -> Step<Envelope> {
        let progress = self.advance(layer.transport_mut(), buffer, accept);
        let progress = progress.map_err(|fault| self.explain(fault, buffer.len(), accept))?;
        Ok(progress.map(|()| self.envelope()))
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
        match self.is_wildcard.then(|| self.choose(layer)) {
            Some(Err(why)) => return Err(self.error(why)),
            Some(Ok(false)) => return Ok(Progress::Idle),
            _ if layer.is_receiving(self.route) => return Ok(Progress::Idle),
            _ => {}
        }
        let (transport, route) = (layer.transport_mut(), self.route);
        if let Err(fault) = transport.peer_state(route).check_session(&mut self.session) {
            return Err(fault.on(route));
        }
        match &transport.head(route) {
            Ok(Head::Record(record)) if record.label.first => Ok(Progress::Done((route, *record))),
            Ok(Head::Record(record)) => {
                transport.pass(route, record, Decision::Refuse, &mut []);
                Ok(Progress::Advanced)
            }
            Ok(_) => idle_unless_gone(transport, route).map_err(|fault| fault.on(route)),
            Err(fault) => Err(fault.on(route)),
        }
    }

    /// That of its message, once it is done.
    #[inline]
    pub fn envelope(&self) -> Envelope {
        Envelope { from: self.route.peer, tag: self.tag, len: self.len as usize }
    }

    /// The error for a `fault` of [`advance`](Self::advance).
    #[cold]
    #[inline]
    pub fn explain(&self, fault: Fault, capacity: usize, accept: impl Accept) -> Error {
        if fault != Fault::Unwanted {
            return fault.on(self.route);
        }
        let Envelope { from, len: needed, .. } = self.envelope();
        accept(self.envelope()).err().unwrap_or(Error::BufferTooSmall { from, needed, capacity })
    }

    /// Takes at most one record. Once this is done or has failed, it must not be called again.
    #[inline]
    pub fn advance(
        &mut self,
        transport: &mut impl Receive,
        buffer: &mut [u8],
        accept: impl Accept,
    ) -> Result<Progress<()>, Fault> {
        transport.peer_state(self.route).check_session(&mut self.session)?;
        let head = transport.head(self.route);
        let record = match &head {
            Ok(Head::Record(record)) => record,
            Ok(Head::Cut) if self.received > 0 => return Err(Fault::Aborted),
            Ok(_) => return idle_unless_gone(transport, self.route),
            Err(fault) => return Err(*fault),
        };
        match (self.received > 0, record.label.first) {
            (false, true) => {
                (self.tag, self.len) = (record.label.tag, record.remaining as u32);
                if record.remaining > buffer.len() || accept(self.envelope()).is_err() {
                    return Err(Fault::Unwanted);
                }
            }
            (true, true) => return Err(Fault::Aborted),
            (true, false) if record.remaining != (self.len - self.received) as usize => {
                return Err(Fault::Corrupt);
            }
            (_, false) => {}
        }
        // Any other record is of a message whose receive was given up.
        let is_ours = record.label.first || self.received > 0;
        let decision = if is_ours { Decision::Take } else { Decision::Refuse };
        let unfilled = buffer.split_at_mut(buffer.len().min(self.received as usize)).1;
        if !transport.pass(self.route, record, decision, unfilled) {
            return idle_unless_gone(transport, self.route);
        }
        if !is_ours {
            return Ok(Progress::Advanced);
        }
        self.received += record.len as u32;
        if self.received != self.len {
            self.is_wildcard = false;
            return Ok(Progress::Advanced);
        }
        transport.end_turn(self.route);
        Ok(Progress::Done(()))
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
