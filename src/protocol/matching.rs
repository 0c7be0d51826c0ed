//! Finding the message that a receive takes, on a layer that matches tags.
//!
//! What waits in the store came first. A message at the head of a lane goes to the earliest receive
//! that matches it and, if none does, into the store.

use super::layer::{Claim, Layer, Platform, on_top_of};
use super::topology::Topology;
use super::transport::{Peers, Receive, idle_unless_gone};
use super::unexpected::{Entry, Pattern};
use super::wildcard;
use crate::memory::layout::Route;
use crate::parts::progress::{Progress, Step};
use crate::parts::record::{Decision, Found};
use crate::ring::Session;
use crate::{Envelope, Error, Source};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Match {
    Stored(Entry),
    /// At the head of this lane.
    OnLane(Route, Envelope),
}

impl Match {
    pub fn envelope(self) -> Envelope {
        match self {
            Match::Stored(entry) => entry.envelope,
            Match::OnLane(_, envelope) => envelope,
        }
    }
}

/// Finds the next message that matches, or moves one out of its way. `since` is the session of a named source.
#[inline]
pub(crate) fn seek(
    layer: &mut impl Platform,
    pattern: &Pattern,
    since: &mut Session,
) -> Step<Match> {
    let lane = pattern.lane;
    let store = layer.unexpected().filter(|(store, _)| !store.is_empty());
    if let Some(entry) = store.and_then(|(mut store, transport)| store.find(transport, pattern)) {
        let Envelope { from: peer, tag, .. } = entry.envelope;
        let is_ours = layer.claim(Route { peer, lane }, Some(tag)) != Claim::Earlier;
        return Ok(Progress::done_with(is_ours.then_some(Match::Stored(entry))));
    }
    if let Source::Rank(peer) = pattern.source {
        let route = Route { peer, lane };
        layer
            .transport_mut()
            .peer_state(route)
            .check_session(since)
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
fn seek_on(layer: &mut impl Platform, pattern: &Pattern, route: Route) -> Step<Match> {
    let is_begun = layer.claim(route, None) == Claim::Earlier;
    let Some((store, transport)) = layer.unexpected() else { return Ok(Progress::Idle) };
    if is_begun
        || store.is_filling(route)
        || matches!(store.index.waiting, Some((_, Some(on))) if on == route)
    {
        return Ok(Progress::Idle);
    }
    let found = transport
        .recv(route, &mut [], |it| if it.label.first { Decision::Leave } else { Decision::Refuse });
    let record = match found.map_err(|fault| fault.on(route))? {
        Found::Record(record, Decision::Leave) => record,
        Found::Record(..) => return Ok(Progress::Advanced),
        Found::Nothing | Found::Cut => {
            return idle_unless_gone(transport, route).map_err(|fault| fault.on(route));
        }
    };
    let matches =
        |pattern: &Pattern| pattern.matches(route.peer, route.lane.to_user(), record.label.tag);
    let is_awaited = store.index.waiting.as_ref().is_some_and(|(theirs, _)| matches(theirs));
    Ok(match (layer.claim(route, Some(record.label.tag)), layer.unexpected()) {
        (Claim::None | Claim::Later, _) if matches(pattern) => {
            Progress::Done(Match::OnLane(route, record.envelope(route.peer)))
        }
        (Claim::None, Some((mut store, transport))) if !is_awaited => {
            store.keep(transport, route, record)?;
            Progress::Advanced
        }
        _ => Progress::Idle,
    })
}

/// Shows a wildcard every source that has a record, as whose that is depends on its tag.
struct Unclaimed<'a, L>(&'a mut L);

impl<L: Layer> Layer for Unclaimed<'_, L> {
    on_top_of!(0: L);

    fn advance(&mut self) -> bool {
        false
    }

    fn is_sending(&self, route: Route) -> bool {
        self.0.is_sending(route)
    }

    #[inline]
    fn is_receiving(&self, _: Route) -> bool {
        false
    }
}
