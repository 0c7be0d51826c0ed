//! The receive state machine.

use super::layer::{Platform, Wanted};
use super::matching::{Match, seek};
use super::progress::{Progress, Step};
use super::topology::Topology;
use super::transport::{Decision, Fault, Found, Path, Peers, Receive, Record};
use super::unexpected::Pattern;
use super::wildcard;
use crate::memory::layout::{LaneId, Route};
use crate::parts::peer_state::Epoch;
use crate::{Envelope, Error, Rank, Source, Tag};

/// Where a receive listens. The rank, if it names one, and the lane are known to exist.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct SourceLane {
    pub source: Source,
    pub lane: LaneId,
}

impl From<Route> for SourceLane {
    #[inline(always)]
    fn from(route: Route) -> SourceLane {
        SourceLane { source: route.peer.into(), lane: route.lane }
    }
}

/// Says whether a receive takes a message. If not, the message stays on its lane.
pub(crate) trait Accept: Fn(Envelope) -> Result<(), Error> + Copy {}

impl<F: Fn(Envelope) -> Result<(), Error> + Copy> Accept for F {}

/// Accepts any message. Its callers share their code, which those with a closure each would not.
#[inline(always)]
pub(crate) fn accept_any(_: Envelope) -> Result<(), Error> {
    Ok(())
}

/// One receive. It holds no pointer to the buffer, which each step is given again.
///
/// Giving it up needs no code. The next receive refuses the rest of a half-received message, and the
/// sender then starts that again.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Receiving {
    /// For a wildcard, that of the source which it looked at last.
    route: Route,
    epoch: Epoch,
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
    #[inline(always)]
    pub fn new(peers: &mut impl Peers, SourceLane { source, lane }: SourceLane) -> Self {
        let peer = if let Source::Rank(peer) = source { peer } else { Rank(0) };
        let route = Route { peer, lane };
        let (epoch, is_wildcard) = (peers.peer_state(route).known_epoch(), source == Source::Any);
        Receiving { route, epoch, is_wildcard, has_waited: false, received: 0, tag: Tag(0), len: 0 }
    }

    /// Has it take only a message with `tag`. The layer must match tags.
    #[inline(always)]
    pub fn with_tag(self, tag: Tag) -> Self {
        Receiving { tag, len: 1, ..self }
    }

    /// The tag that it wants or, once it has started, that of its message.
    #[inline(always)]
    pub fn tag(&self) -> Option<Tag> {
        (self.len > 0).then_some(self.tag)
    }

    #[inline(always)]
    pub fn admits(&self, tag: Tag) -> bool {
        self.tag().is_none_or(|wanted| wanted == tag)
    }

    /// What it takes, if `layer` matches tags on its lane. No layer does on those of the services.
    #[inline(always)]
    pub fn pattern<L: Platform>(&self, layer: &L) -> Option<Pattern> {
        let SourceLane { source, lane } = self.source();
        (L::Wanted::IS_MATCHED && layer.transport().layout().user_lane(lane.to_user()).is_ok())
            .then(|| Pattern { source, lane, tag: self.tag(), among: layer.sources().copied() })
    }

    /// Where it listens now.
    #[inline(always)]
    pub fn source(&self) -> SourceLane {
        let source = if self.is_wildcard { Source::Any } else { self.route.peer.into() };
        SourceLane { source, lane: self.route.lane }
    }

    /// The lane of the long message whose start the buffer holds.
    #[inline(always)]
    pub fn started_on(&self) -> Option<Route> {
        (self.received > 0).then_some(self.route)
    }

    /// As `finish_at_once_on`, unless an earlier receive of `layer` has a claim on the source.
    #[inline(always)]
    pub fn finish_at_once<L: Platform>(
        &self,
        layer: &mut L,
        buffer: &mut [u8],
        accept: impl Accept,
    ) -> Option<Envelope> {
        if self.is_wildcard || layer.is_receiving(self.route) {
            return None;
        }
        let envelope = if L::Wanted::IS_MATCHED {
            let (store, transport) = layer.unexpected()?;
            (store.is_empty() && store.index.waiting.is_none()).then_some(())?;
            let if_wanted = move |it: Envelope| {
                if self.admits(it.tag) { accept(it) } else { Err(Error::WouldBlock) }
            };
            self.finish_at_once_on(transport, buffer, if_wanted)?
        } else {
            self.finish_at_once_on(layer.transport_mut(), buffer, accept)?
        };
        wildcard::pass_turn(layer.transport_mut(), self.route);
        Some(envelope)
    }

    /// Takes a whole message by the fast path, or changes nothing. It has not started.
    #[inline(always)]
    pub fn finish_at_once_on(
        &self,
        transport: &mut impl Receive,
        buffer: &mut [u8],
        accept: impl Accept,
    ) -> Option<Envelope> {
        let (from, capacity) = (self.route.peer, buffer.len());
        if transport.peer_state(self.route).epoch() != self.epoch {
            return None;
        }
        let found = transport.recv(
            self.route,
            buffer,
            Path::Fast,
            #[inline(always)]
            |record| {
                let is_wanted = record.len <= capacity && accept(record.envelope(from)).is_ok();
                Decision::take_if(record.is_whole() && is_wanted)
            },
        );
        let Ok(Found::Record(record, Decision::Take)) = found else { return None };
        Some(record.envelope(from))
    }

    /// As `step_on`, once it has a source, and no earlier receive of `layer` has a claim on that.
    #[inline(always)]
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
        if let Some(envelope) =
            Path::HAS_FAST.then(|| self.finish_at_once(layer, buffer, accept)).flatten()
        {
            return Ok(Progress::Done(envelope));
        }
        match seek(layer, pattern, self.epoch)? {
            Progress::Done(Match::OnLane(route, _)) => {
                (self.route, self.epoch) =
                    (route, layer.transport_mut().peer_state(route).known_epoch());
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
    #[inline(always)]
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

    #[inline(always)]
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
    #[inline(always)]
    pub fn probe(&mut self, layer: &mut impl Platform) -> Step<Envelope> {
        layer.end_receive();
        Ok(match self.pattern(layer) {
            Some(pattern) => seek(layer, &pattern, self.epoch)?.map(Match::envelope),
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
        transport.peer_state(route).check_epoch(route.peer, self.epoch)?;
        let decide = |it: &Record| if it.label.first { Decision::Leave } else { Decision::Refuse };
        match transport.recv(route, &mut [], Path::Full, decide).map_err(|fault| fault.on(route))? {
            Found::Record(record, Decision::Leave) => Ok(Progress::Done((route, record))),
            Found::Record(..) => Ok(Progress::Advanced),
            Found::Nothing | Found::Cut => {
                transport.peer_state(route).check_alive(route.peer).map(|()| Progress::Idle)
            }
        }
    }

    /// Takes at most one record. Once this is done or has failed, it must not be stepped again.
    // Not in a debug build, which would only take longer to make.
    #[cfg_attr(all(target_pointer_width = "64", not(debug_assertions)), inline(always))]
    pub fn step_on(
        &mut self,
        transport: &mut impl Receive,
        buffer: &mut [u8],
        accept: impl Accept,
    ) -> Step<Envelope> {
        let Receiving { route, received, .. } = *self;
        let (from, capacity, has_started) = (route.peer, buffer.len(), received > 0);
        transport.peer_state(route).check_epoch(from, self.epoch)?;
        let unfilled = buffer.split_at_mut(capacity.min(received as usize)).1;
        let found = transport.recv(
            route,
            unfilled,
            Path::Full,
            #[inline(always)]
            |record| match (has_started, record.label.first) {
                (false, true) => Decision::take_if(
                    record.remaining <= capacity && accept(record.envelope(from)).is_ok(),
                ),
                // Of a message whose receive was given up.
                (false, false) => Decision::Refuse,
                (true, false) => {
                    Decision::take_if(record.remaining == (self.len - received) as usize)
                }
                (true, true) => Decision::Leave,
            },
        );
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
            Found::Record(_, Decision::Refuse) => Ok(Progress::Advanced),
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

    #[inline(always)]
    fn error(&self, (fault, peer): (Fault, Rank)) -> Error {
        fault.on(Route { peer, lane: self.route.lane })
    }

    /// Has a wildcard look at the source whose turn it is, and says if there is one.
    #[inline(always)]
    fn choose(&mut self, layer: &mut impl Platform) -> Result<bool, (Fault, Rank)> {
        let chosen = wildcard::choose(layer, self.route.lane, self.has_waited)?;
        self.has_waited |= chosen.is_none();
        let Some(peer) = chosen else { return Ok(false) };
        self.route.peer = peer;
        self.epoch = layer.transport_mut().peer_state(self.route).known_epoch();
        Ok(true)
    }
}
