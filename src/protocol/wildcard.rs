//! Whose turn it is, for a receive from any source.

use super::layer::Platform;
use super::topology::Topology;
use super::transport::{Peers, Receive, Transport};
use crate::Rank;
use crate::memory::layout::{LaneId, Route};
use crate::parts::record::Fault;

/// A receive that waits looks at the rank that was served last once for so many others.
pub(crate) const BETWEEN_GLANCES: u8 = 8;

/// The next rank in turn that has a record. It keeps the turn until it is served, so that a receive
/// gets the message that a probe has just seen.
///
/// Each failure and restart is reported once. When no other rank is left, it fails, unless a message
/// from its own rank may be on the way.
///
/// Once a receive `has_waited`, all had their turn. It then keeps an eye on the rank that was served
/// last, which is the likeliest to send again, so that idle ranks do not delay that one.
#[inline]
pub(crate) fn choose(
    layer: &mut impl Platform,
    lane: LaneId,
    has_waited: bool,
) -> Result<Option<Rank>, (Fault, Rank)> {
    let transport = layer.transport_mut();
    let (me, ranks, turn) = (transport.rank(), transport.ranks(), *transport.state().turn(lane));
    let (last, mut next, mut left) = (turn.previous(ranks), turn.0, ranks as u8);
    let (mut silent, mut why, mut own) = (0, (Fault::Gone, me.next(ranks)), Look::NotYet);
    while left > 0 {
        let likely = Route { peer: last, lane };
        if has_waited
            && ranks > BETWEEN_GLANCES.into()
            && layer.transport_mut().find_news(lane, last.0..last.0 + 1).is_some()
            && is_heard(layer, last)
            && matches!(look(layer, likely).map_err(|fault| (fault, last))?, Look::Ready)
        {
            return Ok(Some(last));
        }
        let count =
            left.min(ranks as u8 - next).min(if has_waited { BETWEEN_GLANCES } else { left });
        let found = layer.transport_mut().find_news(lane, next..next + count);
        let end = found.unwrap_or(Rank(next + count - 1));
        (left, next) = (left - (end.0 + 1 - next), end.next(ranks).0);
        let Some(peer) = found.filter(|&peer| is_heard(layer, peer)) else { continue };
        match look(layer, Route { peer, lane }).map_err(|fault| (fault, peer))? {
            Look::Ready => return Ok(Some(peer)),
            found if peer == me => own = found,
            Look::NotYet | Look::Claimed => {}
            Look::Gone => silent += 1,
            Look::Taken => (silent, why) = (silent + 1, (Fault::Taken, peer)),
        }
    }
    let mut others = ranks - 1;
    if let Some(sources) = layer.sources().map(|sources| sources.without(me)) {
        others = sources.len();
        why.1 = sources.first().filter(|_| why.0 == Fault::Gone).unwrap_or(why.1);
    }
    let route = Route { peer: me, lane };
    let may_come = silent < others
        || others == 0
        || match own {
            Look::NotYet if is_heard(layer, me) => {
                layer.is_sending(route) || layer.transport_mut().has_sender_half(route)
            }
            own => matches!(own, Look::Claimed),
        };
    if may_come { Ok(None) } else { Err(why) }
}

#[inline]
fn is_heard(layer: &impl Platform, peer: Rank) -> bool {
    layer.sources().is_none_or(|sources| sources.contains(peer))
}

enum Look {
    Ready,
    /// Its record is an earlier receive's.
    Claimed,
    NotYet,
    Gone,
    /// By a half.
    Taken,
}

/// Fails with any news of the peer: a restart at once, and a failure when its lane is empty.
#[inline]
fn look(layer: &mut impl Platform, route: Route) -> Result<Look, Fault> {
    let (is_claimed, transport) = (layer.is_receiving(route), layer.transport_mut());
    let has_record = match transport.head(route) {
        Err(Fault::WouldBlock | Fault::Aborted) => Ok(false),
        head => head.map(|_| true),
    };
    let peer = transport.peer_state(route);
    let look = match has_record {
        Err(Fault::Taken) => return Ok(Look::Taken),
        Err(fault) => Err(fault),
        Ok(_) if peer.check_restart().is_err() => Err(Fault::Restarted),
        Ok(true) => Ok(if is_claimed { Look::Claimed } else { Look::Ready }),
        Ok(_) if peer.has_news() && peer.check_alive().is_err() => Err(Fault::Gone),
        Ok(_) => Ok(if peer.is_gone() { Look::Gone } else { Look::NotYet }),
    };
    match look {
        Ok(Look::Ready) => *transport.state().turn(route.lane) = route.peer,
        // A broken peer must not shut out those after it.
        Err(_) => *transport.state().turn(route.lane) = route.peer.next(transport.ranks()),
        Ok(_) => {}
    }
    look
}
