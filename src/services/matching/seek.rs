//! Finding the message that a receive takes, on a layer that matches tags.
//!
//! What waits in the store came first. A message at the head of a lane goes to the earliest receive
//! that matches it and, if none does, into the store.

use super::store::Store;
use crate::protocol::layer::{Match, Pattern, TagMatcher};
use crate::protocol::receiving::first_record;
use crate::protocol::{
    Claim, Layer, Matcher, Peers, Platform, Progress, Route, Step, Topology, Transport, on_top_of,
    wildcard,
};
use crate::ring::Session;
use crate::{Envelope, Error, Source};

type Found = Step<(Match, Envelope)>;

impl TagMatcher for Store<'_> {}

impl Matcher for Store<'_> {
    const MATCHES_TAGS: bool = true;

    #[inline]
    fn is_idle(&self) -> bool {
        self.is_empty() && self.index.waiting.is_none()
    }

    #[inline]
    fn arrivals(&self) -> u32 {
        self.index.arrivals
    }

    #[inline]
    fn set_waiting(&mut self, receive: Option<(Pattern, Option<Route>)>) {
        self.index.waiting = receive;
    }

    fn has_match(&mut self, job: &mut (impl Transport + Topology), pattern: &Pattern) -> bool {
        self.find(job, pattern).is_some()
    }

    fn seek(layer: &mut impl Platform<Matcher = Self>, pattern: &Pattern, epoch: Session) -> Found {
        seek(layer, pattern, epoch)
    }

    fn take(&mut self, offset: usize, buffer: &mut [u8]) {
        self.move_out(offset, buffer);
    }
}

#[inline]
fn seek<'s>(
    layer: &mut impl Platform<Matcher = Store<'s>>,
    pattern: &Pattern,
    epoch: Session,
) -> Found {
    let lane = pattern.lane;
    let store = layer.matcher().filter(|(store, _)| !store.is_empty());
    if let Some(entry) = store.and_then(|(store, transport)| store.find(transport, pattern)) {
        let Envelope { from: peer, tag, .. } = entry.envelope;
        let is_ours = layer.claim(Route { peer, lane }, Some(tag)) != Claim::Earlier;
        return Ok(Progress::done_with(
            is_ours.then_some((Match::Stored(entry.at), entry.envelope)),
        ));
    }
    if let Source::Rank(peer) = pattern.source {
        let route = Route { peer, lane };
        layer
            .transport_mut()
            .peer_state(route)
            .check_epoch(epoch)
            .map_err(|fault| fault.of(peer))?;
        return seek_on(layer, pattern, route);
    }
    // Another source may have a match, and need no room.
    let mut otherwise = Ok(Progress::Idle);
    for _ in 0..layer.transport().ranks() {
        let chosen = wildcard::choose(&mut Unclaimed(layer), lane, false);
        let Some(peer) = chosen.map_err(|(fault, peer)| fault.on(Route { peer, lane }))? else {
            break;
        };
        let step = seek_on(layer, pattern, Route { peer, lane });
        if !matches!(step, Ok(Progress::Done(_))) {
            layer.transport_mut().pass_turn(Route { peer, lane });
        }
        match step {
            Ok(Progress::Idle) => {}
            Err(Error::UnexpectedFull { .. }) => otherwise = step,
            _ => return step,
        }
    }
    otherwise
}

#[inline]
fn seek_on<'s>(
    layer: &mut impl Platform<Matcher = Store<'s>>,
    pattern: &Pattern,
    route: Route,
) -> Found {
    let is_begun = layer.claim(route, None) == Claim::Earlier;
    let Some((store, transport)) = layer.matcher() else { return Ok(Progress::Idle) };
    if is_begun
        || store.is_filling(route)
        || matches!(store.index.waiting, Some((_, Some(on))) if on == route)
    {
        return Ok(Progress::Idle);
    }
    let record = match Progress::of(first_record(transport, route)).map_err(|it| it.on(route))? {
        Progress::Done(record) => record,
        progress => return Ok(Progress::advanced_if(matches!(progress, Progress::Advanced))),
    };
    let matches =
        |pattern: &Pattern| pattern.matches(route.peer, route.lane.to_user(), record.label.tag);
    let is_awaited = store.index.waiting.as_ref().is_some_and(|(theirs, _)| matches(theirs));
    Ok(match (layer.claim(route, Some(record.label.tag)), layer.matcher()) {
        (Claim::None | Claim::Later, _) if matches(pattern) => {
            Progress::Done((Match::OnLane(route), record.envelope(route.peer)))
        }
        (Claim::None, Some((store, transport))) if !is_awaited => {
            store.keep(transport, route, record)?;
            Progress::Advanced
        }
        _ => Progress::Idle,
    })
}

/// Shows a wildcard every source that has a record, as whose that is depends on its tag.
struct Unclaimed<'a, L>(&'a mut L);

impl<L: Layer> Layer for Unclaimed<'_, L> {
    on_top_of!(0: L, sends, matcher, sources);
}
