//! The messages of a round: each has the sender's call, and its contribution or a fault.

use zerocopy::transmute;

use super::fault::Fault;
use super::members::Fingerprint;
use super::reset::unexpected;
use crate::protocol::{Express, Label, Route, Wire};
use crate::{Error, Rank, Tag};

/// What a message has room for. With its header it fills the shortest record that any wire carries.
pub(super) type Contribution = [u8; 16];
const LEN: usize = size_of::<Message>();

/// A header, and a contribution in two halves.
type Message = [[u8; 8]; 3];

/// The tag of a message that has a fault in place of a contribution.
const FAULT: Tag = Tag(u16::MAX);

/// A rank that has restarted has lost count of the collectives. So it is shut out, and its restart
/// stays untold on this lane, until they are reset.
#[inline]
fn has_restarted(wire: &mut impl Wire, route: Route) -> bool {
    let standing = wire.standing(route);
    standing.era() != standing.known_era()
}

/// Sends a message, unless there is no one to read it. `false` if that must wait.
#[inline(always)]
pub(super) fn send(
    wire: &mut impl Wire,
    route: Route,
    tag: Tag,
    header: u64,
    body: Result<Contribution, Fault>,
) -> Result<bool, Error> {
    let (tag, body) = body.map_or_else(|fault| (FAULT, fault_body(fault)), |value| (tag, value));
    let [low, high]: [[u8; 8]; 2] = transmute!(body);
    let message: Message = [header.to_le_bytes(), low, high];
    let label = Label::short(tag);
    // An offer that fails may have learnt that the peer is lost.
    Ok(wire.send_express(route, label, message.as_flattened())
        || has_restarted(wire, route)
        || wire.offer(route, label, message.as_flattened())?.is_some()
        || has_restarted(wire, route)
        || wire.standing(route).is_gone())
}

/// Takes the next message and compares it with this rank's own. `None` if there is none yet.
#[inline(always)]
pub(super) fn receive(
    wire: &mut impl Wire,
    route: Route,
    tag: Tag,
    header: u64,
) -> Result<Option<Result<Contribution, Fault>>, Error> {
    let mut message = Message::default();
    let their_tag = match wire.take_express(route, message.as_flattened_mut(), |_, len| len == LEN)
    {
        Express::Taken(tag, _) => tag,
        Express::Empty => return Ok(None),
        Express::Unusual => match receive_slowly(wire, route, &mut message)? {
            Some(Ok(tag)) => tag,
            Some(Err(fault)) => return Ok(Some(Err(fault))),
            None => return Ok(None),
        },
    };
    let [their_header, body @ ..] = message;
    let body: Contribution = transmute!(body);
    let difference = u64::from_le_bytes(their_header) ^ header;
    Ok(Some(if difference == 0 && their_tag == tag {
        Ok(body)
    } else {
        Err(find_fault(wire, route.peer, difference, (their_tag == FAULT).then_some(body)))
    }))
}

#[inline(never)]
fn receive_slowly(
    wire: &mut impl Wire,
    route: Route,
    message: &mut Message,
) -> Result<Option<Result<Tag, Fault>>, Error> {
    let peer = route.peer;
    if has_restarted(wire, route) {
        return Ok(Some(Err(Fault::Restarted(peer))));
    }
    let Some(record) = wire.peek(route)? else {
        return Ok(wire.standing(route).is_gone().then_some(Err(Fault::Gone(peer))));
    };
    if !record.label.first || record.len != LEN || record.remaining != LEN {
        return Err(unexpected(peer, record.label.tag));
    }
    wire.take(route, &record, message.as_flattened_mut());
    Ok(Some(Ok(record.label.tag)))
}

#[cold]
fn find_fault(wire: &impl Wire, peer: Rank, difference: u64, told: Option<Contribution>) -> Fault {
    let (first, second) = (peer.min(wire.rank()), peer.max(wire.rank()));
    if difference & u64::from(Fingerprint::MASK) != 0 {
        return Fault::Groups(first, second);
    }
    told.filter(|&[_, a, b, ..]| usize::from(a.max(b)) < wire.ranks())
        .and_then(|[cause, a, b, ..]| Fault::decode([cause, a, b]))
        .unwrap_or(Fault::Calls(first, second))
}

#[inline]
fn fault_body(fault: Fault) -> Contribution {
    let [cause, first, second] = Fault::encode(Some(fault));
    u128::from(u32::from_le_bytes([cause, first, second, 0])).to_le_bytes()
}
