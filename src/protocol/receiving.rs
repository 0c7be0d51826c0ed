//! The receive state machine.

use super::layer::{Layer, Match, Matcher, Pattern, Platform};
use super::topology::Topology;
use super::transport::{Peers, Receive};
use super::wildcard;
use crate::memory::layout::{LaneId, Route};
use crate::parts::progress::{Progress, Step};
use crate::parts::record::{Decision, Fault, Record};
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
    if layer.matcher().is_some_and(|(matcher, _)| !matcher.is_idle()) || layer.is_receiving(route) {
        return Progress::Advanced;
    }
    let progress = layer.transport_mut().recv_at_once(route, buffer, is_wanted, false);
    progress.map(|envelope| (layer.transport_mut().end_turn(route), envelope).1)
}

/// The record that starts the next message, which stays. Any before it is of a message whose receive
/// was given up, and is refused.
#[inline]
pub(crate) fn first_record(transport: &mut impl Receive, route: Route) -> Result<Record, Fault> {
    match transport.head(route) {
        Ok(record) if !record.label.is_first() => {
            transport.pass(route, &record, Decision::Refuse, &mut []);
            Err(Fault::Again)
        }
        Err(Fault::WouldBlock | Fault::Aborted) => Err(transport.peer_state(route).idle()),
        head => head,
    }
}

/// One receive. It holds no pointer to the buffer, which each step is given again.
///
/// Giving it up needs no code. The next receive refuses the rest of a half-received message, and the
/// sender then starts that again.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Receiving {
    /// For a wildcard, that of the source which it looked at last.
    route: Route,
    epoch: Session,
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
        let (epoch, is_wildcard) = (peers.peer_state(route).epoch, source == Source::Any);
        Receiving {
            route,
            epoch,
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
        (L::Matcher::MATCHES_TAGS && layer.transport().layout().user_lane(lane.to_user()).is_ok())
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
        if self.is_wildcard || layer.transport_mut().peer_state(self.route).epoch != self.epoch {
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
        if L::Matcher::MATCHES_TAGS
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
        match Matcher::seek(layer, pattern, self.epoch)? {
            Progress::Done((Match::OnLane(route), _)) => {
                (self.route, self.epoch) = (route, layer.transport_mut().peer_state(route).epoch);
                self.step_unclaimed(layer, buffer, accept)
            }
            Progress::Done((
                Match::Stored(offset),
                envelope @ Envelope { from, len: needed, .. },
            )) => {
                accept(envelope)?;
                if needed > buffer.len() {
                    return Err(Error::BufferTooSmall { from, needed, capacity: buffer.len() });
                }
                layer.matcher().into_iter().for_each(|(matcher, _)| matcher.take(offset, buffer));
                Ok(Progress::Done(envelope))
            }
            progress => Ok(progress.map(|(_, envelope)| envelope)),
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
        let progress = Progress::of(self.advance(layer.transport_mut(), buffer, accept));
        let progress = progress.map_err(|fault| self.explain(fault, buffer.len(), accept))?;
        Ok(progress.map(|()| self.envelope()))
    }

    /// Describes the message that `step` would take.
    #[inline]
    pub fn probe(&mut self, layer: &mut impl Platform) -> Step<Envelope> {
        layer.end_receive();
        Ok(match self.pattern(layer) {
            Some(pattern) => {
                Matcher::seek(layer, &pattern, self.epoch)?.map(|(_, envelope)| envelope)
            }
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
        let checked = transport.peer_state(route).check_epoch(self.epoch);
        let found = checked.and_then(|()| first_record(transport, route));
        Progress::of(found.map(|record| (route, record))).map_err(|fault| fault.on(route))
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
    #[cfg_attr(for_size, inline(always))]
    pub fn advance(
        &mut self,
        transport: &mut impl Receive,
        buffer: &mut [u8],
        accept: impl Accept,
    ) -> Result<(), Fault> {
        let route = self.route;
        transport.peer_state(route).check_epoch(self.epoch)?;
        match self.take_next(transport, buffer, accept) {
            Err(Fault::Aborted) if self.received > 0 => Err(Fault::Aborted),
            Err(Fault::WouldBlock | Fault::Aborted) => Err(transport.peer_state(route).idle()),
            step => step,
        }
    }

    #[cfg_attr(for_size, inline(always))]
    fn take_next(
        &mut self,
        transport: &mut impl Receive,
        buffer: &mut [u8],
        accept: impl Accept,
    ) -> Result<(), Fault> {
        let head = transport.head(self.route);
        let record = head.as_ref().map_err(|fault| *fault)?;
        let (mut decision, received) = (Decision::Take, self.received as usize);
        let mut unfilled = buffer.split_at_mut(buffer.len().min(received)).1;
        if record.label.is_first() {
            if received > 0 {
                return Err(Fault::Aborted);
            }
            (self.tag, self.len) = (record.label.tag, record.remaining as u32);
            if record.remaining > unfilled.len() || accept(self.envelope()).is_err() {
                return Err(Fault::Unwanted);
            }
        } else if received == 0 {
            // It is of a message whose receive was given up.
            (decision, unfilled) = (Decision::Refuse, &mut []);
        } else if record.remaining != self.len as usize - received {
            return Err(Fault::Corrupt);
        }
        if !transport.pass(self.route, record, decision, unfilled) {
            return Err(Fault::WouldBlock);
        }
        if decision == Decision::Take {
            self.received += record.len as u32;
            if record.len == record.remaining {
                transport.end_turn(self.route);
                return Ok(());
            }
            self.is_wildcard = false;
        }
        Err(Fault::Again)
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
        self.epoch = layer.transport_mut().peer_state(self.route).epoch;
        Ok(true)
    }
}
