//! The messages of a round: each has the sender's call, and its contribution or a fault.

use zerocopy::transmute;

use super::fault::Fault;
use super::members::Fingerprint;
use super::reset::unexpected;
use crate::protocol::{Decision, Progress, Route, Topology, Transport, peek};
use crate::{Error, Rank, Tag};

/// What a message has room for. With its header it fills the shortest record that any transport carries.
pub(super) type Contribution = [u8; 16];
const LEN: usize = size_of::<Message>();

/// A header, and a contribution in two halves.
type Message = [[u8; 8]; 3];

/// The tag of a message that has a fault in place of a contribution.
const FAULT: Tag = Tag(u16::MAX);

/// A rank that has restarted has lost count of the collectives. So it is shut out, and its restart
/// stays untold on this lane, until they are reset.
#[inline]
fn has_restarted(transport: &mut (impl Transport + Topology), route: Route) -> bool {
    let state = transport.peer_state(route);
    state.has_restarted
}

/// Sends a message, unless there is no one to read it. `false` if that must wait.
#[cfg_attr(for_speed, inline(always))]
pub(super) fn send(
    transport: &mut (impl Transport + Topology),
    route: Route,
    tag: Tag,
    header: u64,
    body: Result<Contribution, Fault>,
) -> Result<bool, Error> {
    let (tag, body) = body.map_or_else(|fault| (FAULT, fault_body(fault)), |value| (tag, value));
    let [low, high]: [[u8; 8]; 2] = transmute!(body);
    let message: Message = [header.to_le_bytes(), low, high];
    // A send that fails may have learnt that the peer is lost.
    Ok(has_restarted(transport, route)
        || transport.send_short(route, tag, message.as_flattened()).map_err(|it| it.on(route))?
        || has_restarted(transport, route)
        || transport.peer_state(route).is_gone())
}

/// Takes the next message and compares it with this rank's own. `None` if there is none yet.
#[cfg_attr(for_speed, inline(always))]
pub(super) fn receive(
    transport: &mut (impl Transport + Topology),
    route: Route,
    tag: Tag,
    header: u64,
) -> Result<Option<Result<Contribution, Fault>>, Error> {
    let (mut message, peer) = (Message::default(), route.peer);
    if has_restarted(transport, route) {
        return Ok(Some(Err(Fault::Restarted(peer))));
    }
    let into = message.as_flattened_mut();
    let their_tag = match transport.recv_at_once(route, into, |it| it.len == LEN, true) {
        Progress::Done(envelope) => envelope.tag,
        Progress::Idle => return Ok(None),
        Progress::Advanced => match peek(transport, route)? {
            Some(record) if !record.is_whole() || record.len != LEN => {
                return Err(unexpected(peer, record.label.tag));
            }
            Some(record) if transport.pass(route, &record, Decision::Take, into) => {
                record.label.tag
            }
            _ => {
                return Ok(transport.peer_state(route).is_gone().then_some(Err(Fault::Gone(peer))));
            }
        },
    };
    let [their_header, body @ ..] = message;
    let body: Contribution = transmute!(body);
    let difference = u64::from_le_bytes(their_header) ^ header;
    Ok(Some(if difference == 0 && their_tag == tag {
        Ok(body)
    } else {
        Err(find_fault(transport, route.peer, difference, (their_tag == FAULT).then_some(body)))
    }))
}

#[cold]
fn find_fault(
    transport: &impl Topology,
    peer: Rank,
    difference: u64,
    told: Option<Contribution>,
) -> Fault {
    let (first, second) = (peer.min(transport.rank()), peer.max(transport.rank()));
    if difference & u64::from(Fingerprint::MASK) != 0 {
        return Fault::Groups(first, second);
    }
    told.filter(|&[_, a, b, ..]| usize::from(a.max(b)) < transport.ranks())
        .and_then(|[cause, a, b, ..]| Fault::decode([cause, a, b]))
        .unwrap_or(Fault::Calls(first, second))
}

#[inline]
fn fault_body(fault: Fault) -> Contribution {
    let [cause, first, second] = Fault::encode(Some(fault));
    u128::from(u32::from_le_bytes([cause, first, second, 0])).to_le_bytes()
}
