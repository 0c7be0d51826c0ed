//! The receive state machine.

use super::standing::Era;
use super::wire::{Express, HAS_EXPRESS, Record};
use super::{Layer, Progress, Route, Step, Wire};
use crate::memory::layout::LaneId;
use crate::{Envelope, Error, Rank, Source};

/// Where a receive listens. The rank, if it names one, and the lane are known to exist.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Inlet {
    pub source: Source,
    pub lane: LaneId,
}

impl From<Route> for Inlet {
    #[inline]
    fn from(route: Route) -> Inlet {
        Inlet { source: route.peer.into(), lane: route.lane }
    }
}

/// The first record of a message that a receive may take.
pub(crate) struct Arrival<W: Wire> {
    pub route: Route,
    pub record: Record<W::Place>,
}

impl<W: Wire> Arrival<W> {
    #[inline]
    pub fn envelope(&self) -> Envelope {
        self.record.envelope(self.route.peer)
    }
}

#[derive(Clone, Copy, Debug)]
enum Stage {
    FromAny { lane: LaneId, has_waited: bool },
    From(Route, Era),
    Streaming { route: Route, era: Era, envelope: Envelope, received: usize },
}

/// One receive. It holds no pointer to the buffer, which each step is given again.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Receiving(Stage);

impl Receiving {
    #[inline]
    pub fn new(wire: &mut impl Wire, Inlet { source, lane }: Inlet) -> Self {
        Receiving(match source {
            Source::Any => Stage::FromAny { lane, has_waited: false },
            Source::Rank(peer) => {
                let route = Route { peer, lane };
                Stage::From(route, wire.standing(route).known_era())
            }
        })
    }

    /// Where it listens now: a wildcard narrows to one rank once it has started.
    #[inline]
    pub fn inlet(&self) -> Inlet {
        match self.0 {
            Stage::FromAny { lane, .. } => Inlet { source: Source::Any, lane },
            Stage::From(route, _) | Stage::Streaming { route, .. } => route.into(),
        }
    }

    /// Whether the buffer holds the start of a long message.
    #[inline]
    pub fn has_started(&self) -> bool {
        self.started_on().is_some()
    }

    /// The lane of the long message whose start the buffer holds.
    #[inline]
    pub fn started_on(&self) -> Option<Route> {
        if let Stage::Streaming { route, .. } = self.0 { Some(route) } else { None }
    }

    /// A shortcut for `step`. `None` if only that can tell.
    #[inline(always)]
    pub fn step_at_once(
        &mut self,
        layer: &mut impl Layer,
        buffer: &mut [u8],
        accept: impl Fn(Envelope) -> Result<(), Error>,
    ) -> Option<Progress<Envelope>> {
        match self.0 {
            _ if !HAS_EXPRESS => None,
            Stage::From(route, era) if era == layer.wire_mut().standing(route).known_era() => {
                Receiving::at_once(layer, route, buffer, accept)
            }
            Stage::FromAny { lane, ref mut has_waited } => {
                let Some(peer) = sweep(layer.wire_mut(), lane, *has_waited) else {
                    *has_waited = true;
                    return Some(Progress::Idle);
                };
                let taken = Receiving::at_once(layer, Route { peer, lane }, buffer, accept)?;
                *layer.wire_mut().turn(lane) = peer.next(layer.wire().ranks());
                Some(taken).filter(|taken| *taken != Progress::Idle)
            }
            _ => None,
        }
    }

    /// Takes a short message with no state machine at all. `None` if anything is unusual.
    #[inline(always)]
    pub fn at_once(
        layer: &mut impl Layer,
        route: Route,
        buffer: &mut [u8],
        accept: impl Fn(Envelope) -> Result<(), Error>,
    ) -> Option<Progress<Envelope>> {
        if layer.is_receiving(route) {
            return None;
        }
        let envelope = |tag, len| Envelope { from: route.peer, tag, len };
        let accepts = |tag, len| accept(envelope(tag, len)).is_ok();
        match layer.wire_mut().take_express(route, buffer, accepts) {
            Express::Taken(tag, len) => Some(Progress::Done(envelope(tag, len))),
            Express::Empty => Some(Progress::Idle),
            Express::Unusual => None,
        }
    }

    /// Takes at most one record, and leaves a message on the lane if `accept` objects to it. Once
    /// this is done or has failed, it must not be stepped again.
    // Kept out of the express path's loop. Where there is none, inlining drops what is not used.
    #[cfg_attr(target_pointer_width = "64", inline(never))]
    pub fn step(
        &mut self,
        layer: &mut impl Layer,
        buffer: &mut [u8],
        accept: impl Fn(Envelope) -> Result<(), Error>,
    ) -> Step<Envelope> {
        let stage = self.0;
        stage.find(layer, |layer, route, record| {
            let (envelope, received) = match stage {
                Stage::Streaming { envelope, received, .. } => (envelope, received),
                _ => {
                    let envelope = record.envelope(route.peer);
                    accept(envelope)?;
                    (envelope, 0)
                }
            };
            let (needed, capacity) = (envelope.len, buffer.len());
            let Some(unfilled) = buffer.get_mut(received..needed) else {
                return Err(Error::BufferTooSmall { from: route.peer, needed, capacity });
            };
            let is_in_sequence = record.remaining == unfilled.len();
            let Some(piece) = unfilled.get_mut(..record.len).filter(|_| is_in_sequence) else {
                return Err(Error::Corrupt(route.peer));
            };
            let (wire, received) = (layer.wire_mut(), received + piece.len());
            if let Stage::FromAny { lane, .. } = stage {
                *wire.turn(lane) = route.peer.next(wire.ranks());
            }
            wire.take(route, record, piece);
            if received == needed {
                return Ok(Progress::Done(envelope));
            }
            let era = wire.standing(route).known_era();
            self.0 = Stage::Streaming { route, era, envelope, received };
            Ok(Progress::Advanced)
        })
    }

    /// Looks for the message that this receive would take, and leaves it on the lane.
    #[inline]
    pub fn find<L: Layer>(&self, layer: &mut L) -> Step<Arrival<L::Wire>> {
        self.0.find(layer, |_, route, &record| Ok(Progress::Done(Arrival { route, record })))
    }

    /// Gives up, and leaves the lane usable. A half-received message will be sent again.
    pub fn abandon(&mut self, wire: &mut impl Wire) {
        if let Stage::Streaming { route, era, .. } = self.0 {
            wire.refuse(route);
            self.0 = Stage::From(route, era);
        }
    }
}

impl Stage {
    /// Hands the record that a receive at this stage may take to `found`.
    #[inline(always)]
    fn find<L: Layer, T>(
        self,
        layer: &mut L,
        found: impl FnOnce(&mut L, Route, &Record<<L::Wire as Wire>::Place>) -> Step<T>,
    ) -> Step<T> {
        let (route, era) = match self {
            Stage::From(route, era) | Stage::Streaming { route, era, .. } => (route, era),
            Stage::FromAny { lane, .. } => match choose_source(layer, lane)? {
                Some(route) => (route, layer.wire_mut().standing(route).known_era()),
                None => return Ok(Progress::Idle),
            },
        };
        let (wire, has_started) = (layer.wire_mut(), matches!(self, Stage::Streaming { .. }));
        wire.standing(route).check_era(route.peer, era)?;
        // Asked before the look, which then sees every record that was sent before the cut.
        let was_cut = has_started && wire.was_cut(route);
        let peeked = wire.peek(route);
        let record = match &peeked {
            Ok(Some(record)) => record,
            Ok(None) if was_cut => return Err(Error::Aborted(route.peer)),
            Ok(None) => {
                return wire.standing(route).check_alive(route.peer).map(|()| Progress::Idle);
            }
            Err(corrupt) => return Err((*corrupt).into()),
        };
        match (has_started, record.label.first) {
            (true, true) => Err(Error::Aborted(route.peer)),
            (false, _) if layer.is_receiving(route) => Ok(Progress::Idle),
            (false, false) => {
                // Of a message whose receive was abandoned, or forgotten without a word to the sender.
                let wire = layer.wire_mut();
                wire.refuse(route);
                wire.take(route, record, &mut []);
                Ok(Progress::Advanced)
            }
            _ => found(layer, route, record),
        }
    }
}

/// The next rank in turn that needs a closer look.
///
/// Once a receive `has_waited`, all had their turn. It then keeps an eye on the rank that was served
/// last, which is the likeliest to send again, so that idle ranks do not delay that one.
#[inline]
fn sweep(wire: &mut impl Wire, lane: LaneId, has_waited: bool) -> Option<Rank> {
    const BETWEEN_GLANCES: u8 = 8;
    let (turn, ranks) = (*wire.turn(lane), wire.ranks() as u8);
    if !has_waited {
        return wire
            .find_unquiet(lane, turn.0..ranks)
            .or_else(|| wire.find_unquiet(lane, 0..turn.0));
    }
    let last = turn.previous(ranks.into()).0;
    (0..ranks).step_by(BETWEEN_GLANCES.into()).find_map(|first| {
        let some = first..ranks.min(first.saturating_add(BETWEEN_GLANCES));
        wire.find_unquiet(lane, last..last + 1).or_else(|| wire.find_unquiet(lane, some))
    })
}

/// The next rank in turn that has a record for a wildcard. Reports each failure and restart once,
/// and fails for good when no other rank is left.
fn choose_source(layer: &mut impl Layer, lane: LaneId) -> Result<Option<Route>, Error> {
    let wire = layer.wire_mut();
    let (me, ranks, mut peer) = (wire.rank(), wire.ranks(), *wire.turn(lane));
    let mut has_company = ranks == 1;
    for _ in 0..ranks {
        let route = Route { peer, lane };
        peer = peer.next(ranks);
        // A broken peer must not shut out those after it.
        let wire = layer.wire_mut();
        let has_record = has_record(wire, route).inspect_err(|_| *wire.turn(lane) = peer)?;
        if has_record && !layer.is_receiving(route) {
            // So that a receive gets the message that a probe has just seen.
            *layer.wire_mut().turn(lane) = route.peer;
            return Ok(Some(route));
        }
        has_company |=
            has_record || route.peer != me && !layer.wire_mut().standing(route).is_gone();
    }
    if has_company { Ok(None) } else { Err(Error::Gone(me.next(ranks))) }
}

/// Fails with any news of the peer: a restart at once, and a failure when the lane is empty.
fn has_record(wire: &mut impl Wire, route: Route) -> Result<bool, Error> {
    let standing = wire.standing(route);
    standing.check_era(route.peer, standing.known_era())?;
    let has_record = wire.peek(route)?.is_some();
    let standing = wire.standing(route);
    if standing.has_news() && !has_record {
        standing.check_alive(route.peer)?;
    }
    Ok(has_record)
}
