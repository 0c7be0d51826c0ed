//! The meeting with which every collective begins: a barrier in which the members compare their
//! calls, and combine a few bytes on the way.
//!
//! Each half of the group is a tree. Notes go up to the two heads, which swap theirs, and the
//! outcome comes down again. So two ranks need one exchange, and of many most wait only once.
//!
//! The trees do not depend on the call. Members that disagree, or miss one that is gone, therefore
//! still finish the meeting: all learn of the fault, and no note is left on a lane.

use zerocopy::transmute;

use super::reset::{Epoch, Reset, unexpected};
use super::roster::{Fingerprint, Roster};
use super::wire::{Express, Label};
use super::{Progress, Route, Step, Wire};
use crate::{Error, Rank, Tag};

/// Each level of a tree has up to `1 << FAN_BITS` times the members of the one above.
const FAN_BITS: u32 = 3;

/// What a note has room for. With its heading it fills the shortest record that any wire carries.
pub(crate) type Contribution = [u8; 16];
const NOTE: usize = size_of::<Note>();

/// A heading, and a contribution in two halves.
type Note = [[u8; 8]; 3];

/// The tag of a note that has a fault in place of a contribution.
const FAULT: Tag = Tag(u16::MAX);

/// Where a rank stands with its collectives, between calls, and the epoch of its last reset.
#[derive(Clone, Copy, Debug)]
pub struct Attendance(pub(crate) Status, pub(crate) Epoch);

impl Attendance {
    pub(crate) const FREE: Attendance = Attendance(Status::Free, 0);
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Status {
    /// Every call so far has run to its end.
    Free,
    /// It has arrived at a barrier, and no call has reported the end of that yet.
    AtBarrier(Fingerprint, Meeting),
    /// A call stopped halfway, so the lanes may hold messages that no call expects.
    OutOfStep,
    /// It is out of step, and has begun to mend that.
    Resetting(Reset),
}

/// What the members must agree on.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Agenda {
    /// Below `0xf000`: the tags from there up are the protocol's own.
    pub tag: Tag,
    pub detail: u8,
    pub len: u32,
}

impl Agenda {
    #[inline]
    fn heading(self, group: Fingerprint) -> u64 {
        u64::from(self.len) << 32 | u64::from(self.detail) << 24 | u64::from(group.bits())
    }
}

/// Why a meeting failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Fault {
    Calls(Rank, Rank),
    Gone(Rank),
    Restarted(Rank),
    /// The two do not have the same trees, so the meeting cannot be finished.
    Groups(Rank, Rank),
}

impl Fault {
    fn encode(self) -> Contribution {
        let (cause, first, second) = match self {
            Fault::Calls(first, second) | Fault::Groups(first, second) => (0, first, second),
            Fault::Gone(rank) => (1, rank, rank),
            Fault::Restarted(rank) => (2, rank, rank),
        };
        u128::from(u32::from_le_bytes([cause, first.0, second.0, 0])).to_le_bytes()
    }

    fn decode([cause, first, second, ..]: Contribution, ranks: usize) -> Option<Fault> {
        match cause {
            _ if usize::from(first.max(second)) >= ranks => None,
            0 => Some(Fault::Calls(Rank(first), Rank(second))),
            1 => Some(Fault::Gone(Rank(first))),
            2 => Some(Fault::Restarted(Rank(first))),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    Collecting,
    Reporting,
    Awaiting,
    Releasing,
    Over,
}

/// One member's way through a meeting. Each step is given the same roster and agenda again.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Meeting {
    stage: Stage,
    /// The place of the parent or, for a head, of the other head.
    upward: u8,
    is_head: bool,
    /// The members in this one's subtree, which are those from its own place on.
    subtree: u8,
    /// How many places further on the child is whose turn it is.
    child: u8,
    fault: Option<Fault>,
}

/// The distance between children at about `offset` from their parent.
#[inline]
fn stride(offset: u8) -> u8 {
    1 << ((offset | 1).ilog2() / FAN_BITS * FAN_BITS)
}

impl Meeting {
    #[inline]
    pub fn new(roster: &Roster<'_>) -> Self {
        let (me, members) = (roster.me(), roster.len());
        let middle = members.div_ceil(2);
        let (head, end, other_head) =
            if me < middle { (0, middle, middle) } else { (middle, members, 0) };
        let (upward, subtree) = if me == head {
            (other_head, end - me)
        } else {
            let level = (me - head).trailing_zeros() / FAN_BITS * FAN_BITS;
            let siblings = (1 << (level + FAN_BITS)) - 1;
            (head + ((me - head) & !siblings), (end - me).min(1 << level))
        };
        let stage = match (members, subtree) {
            (1, _) => Stage::Over,
            (_, 1) => Stage::Reporting,
            _ => Stage::Collecting,
        };
        let (upward, subtree) = (upward as u8, subtree as u8);
        Meeting { stage, upward, is_head: me == head, subtree, child: 1, fault: None }
    }

    #[inline]
    pub fn is_over(&self) -> bool {
        self.stage == Stage::Over
    }

    /// The member that it is dealing with.
    #[inline]
    pub fn route(&self, roster: &Roster<'_>) -> Route {
        roster.route(match self.stage {
            Stage::Collecting | Stage::Releasing => roster.me() + usize::from(self.child),
            Stage::Reporting | Stage::Awaiting | Stage::Over => self.upward.into(),
        })
    }

    /// Goes as far as it can without waiting. Once done it stays so, and `value` is what `combine`
    /// makes of all contributions in the order of their places. An error comes again at each step.
    #[inline(always)]
    pub fn step(
        &mut self,
        wire: &mut impl Wire,
        roster: &Roster<'_>,
        agenda: Agenda,
        value: &mut Contribution,
        combine: &mut impl FnMut(Contribution, Contribution) -> Contribution,
    ) -> Step<()> {
        let heading = agenda.heading(roster.fingerprint());
        let mut advanced = false;
        while self.stage != Stage::Over {
            let route = self.route(roster);
            if matches!(self.stage, Stage::Reporting | Stage::Releasing) {
                let (tag, body) = self.fault.map_or((agenda.tag, *value), |f| (FAULT, f.encode()));
                if !tell(wire, route, tag, heading, body)? {
                    return Ok(Progress::advanced_if(advanced));
                }
            } else {
                let Some(news) = hear(wire, route, agenda.tag, heading)? else {
                    return Ok(Progress::advanced_if(advanced));
                };
                let is_earlier =
                    self.stage == Stage::Awaiting && usize::from(self.upward) < roster.me();
                match news {
                    Ok(_) if self.fault.is_some() => {}
                    Ok(outcome) if is_earlier && !self.is_head => *value = outcome,
                    Ok(theirs) => {
                        // One call for both heads, so that they run the same instructions.
                        let (a, b) = if is_earlier { (theirs, *value) } else { (*value, theirs) };
                        *value = (*combine)(a, b);
                    }
                    Err(fault @ Fault::Groups(..)) => {
                        (self.fault, self.stage) = (Some(fault), Stage::Over);
                        break;
                    }
                    // The first fault in the order of places wins, so all report the same one.
                    Err(fault) if is_earlier || self.fault.is_none() => self.fault = Some(fault),
                    Err(_) => {}
                }
            }
            self.move_on();
            advanced = true;
        }
        Ok(Progress::Done(()))
    }

    /// Children are heard from near to far, and released from far to near: large subtrees first.
    #[inline]
    fn move_on(&mut self) {
        self.stage = match self.stage {
            Stage::Collecting => {
                self.child += stride(self.child);
                if self.child < self.subtree { Stage::Collecting } else { Stage::Reporting }
            }
            Stage::Reporting => Stage::Awaiting,
            _ if self.child == 1 => Stage::Over,
            _ => {
                self.child -= stride(self.child - 1);
                Stage::Releasing
            }
        };
    }

    /// How a meeting that is over went.
    #[inline]
    pub fn verdict(&self) -> Result<(), Error> {
        match self.fault {
            None => Ok(()),
            Some(Fault::Calls(a, b) | Fault::Groups(a, b)) => Err(Error::Disagreement(a, b)),
            Some(Fault::Gone(rank)) => Err(Error::Gone(rank)),
            Some(Fault::Restarted(rank)) => Err(Error::Restarted(rank)),
        }
    }

    /// Whether a meeting that is over leaves no message behind. A member that is lost halfway hides
    /// the outcome from some of the others only, and the rest send the data if `has_data`.
    #[inline]
    pub fn is_clean(&self, has_data: bool) -> bool {
        match self.fault {
            None => !has_data,
            Some(Fault::Calls(..)) => true,
            Some(Fault::Gone(_) | Fault::Restarted(_)) => !has_data,
            Some(Fault::Groups(..)) => false,
        }
    }
}

/// A rank that has restarted has lost count of the collectives. So it is shut out, and its restart
/// stays untold on this lane, until they are reset.
#[inline]
fn has_restarted(wire: &mut impl Wire, route: Route) -> bool {
    let standing = wire.standing(route);
    standing.era() != standing.known_era()
}

/// Sends a note, unless there is no one to read it. `false` if that must wait.
#[inline(always)]
fn tell(
    wire: &mut impl Wire,
    route: Route,
    tag: Tag,
    heading: u64,
    body: Contribution,
) -> Result<bool, Error> {
    let [low, high]: [[u8; 8]; 2] = transmute!(body);
    let note: Note = [heading.to_le_bytes(), low, high];
    let label = Label::short(tag);
    // An offer that fails may have learnt that the peer is lost.
    Ok(wire.send_express(route, label, note.as_flattened())
        || has_restarted(wire, route)
        || wire.offer(route, label, note.as_flattened())?.is_some()
        || has_restarted(wire, route)
        || wire.standing(route).is_gone())
}

/// Takes the next note and compares it with this rank's own. `None` if there is none yet.
#[inline(always)]
fn hear(
    wire: &mut impl Wire,
    route: Route,
    tag: Tag,
    heading: u64,
) -> Result<Option<Result<Contribution, Fault>>, Error> {
    let mut note = Note::default();
    let their_tag = match wire.take_express(route, note.as_flattened_mut(), |_, len| len == NOTE) {
        Express::Taken(tag, _) => tag,
        Express::Empty => return Ok(None),
        Express::Unusual => match take_note(wire, route, &mut note)? {
            Some(Ok(tag)) => tag,
            Some(Err(fault)) => return Ok(Some(Err(fault))),
            None => return Ok(None),
        },
    };
    let [their_heading, body @ ..] = note;
    let body: Contribution = transmute!(body);
    let difference = u64::from_le_bytes(their_heading) ^ heading;
    Ok(Some(if difference == 0 && their_tag == tag {
        Ok(body)
    } else {
        Err(find_fault(wire, route.peer, difference, (their_tag == FAULT).then_some(body)))
    }))
}

#[inline(never)]
fn take_note(
    wire: &mut impl Wire,
    route: Route,
    note: &mut Note,
) -> Result<Option<Result<Tag, Fault>>, Error> {
    let peer = route.peer;
    if has_restarted(wire, route) {
        return Ok(Some(Err(Fault::Restarted(peer))));
    }
    let Some(record) = wire.peek(route)? else {
        return Ok(wire.standing(route).is_gone().then_some(Err(Fault::Gone(peer))));
    };
    if !record.label.first || record.len != NOTE || record.remaining != NOTE {
        return Err(unexpected(peer, record.label.tag));
    }
    wire.take(route, &record, note.as_flattened_mut());
    Ok(Some(Ok(record.label.tag)))
}

#[cold]
fn find_fault(wire: &impl Wire, peer: Rank, difference: u64, told: Option<Contribution>) -> Fault {
    let (first, second) = (peer.min(wire.rank()), peer.max(wire.rank()));
    if difference & u64::from(Fingerprint::MASK) != 0 {
        return Fault::Groups(first, second);
    }
    told.and_then(|body| Fault::decode(body, wire.ranks())).unwrap_or(Fault::Calls(first, second))
}
