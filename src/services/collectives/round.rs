//! The round with which every collective begins: a barrier in which the members compare their
//! calls, and combine a few bytes on the way.
//!
//! Each half of the group is a tree. Messages go up to the two heads, which swap theirs, and the
//! outcome comes down again. So two ranks need one exchange, and of many most wait only once.
//!
//! The trees do not depend on the call. Members that disagree, or miss one that is gone, therefore
//! still finish the round: all learn of the fault, and no message is left on a lane.

use super::call::EncodedCall;
use super::fault::Fault;
use super::members::Members;
use super::message::{self, Contribution};
use crate::Error;
use crate::protocol::{Progress, Route, Step, Topology, Transport};

/// Each level of a tree has up to `1 << FAN_BITS` times the members of the one above.
const FAN_BITS: u32 = 3;

/// What a member does next. The parent of a head is the other head.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Action {
    ReceiveFromChild = 0,
    SendToParent = 1,
    ReceiveFromParent = 2,
    SendToChild = 3,
    Done = 4,
}

/// One member's way through a round. Each step is given the same members and call again.
#[derive(Clone, Copy, Debug)]
pub(super) struct Round {
    next: Action,
    /// The place of the parent or, for a head, of the other head.
    parent: u8,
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

impl Round {
    #[inline]
    pub fn new(members: &Members<'_>) -> Self {
        let (me, len) = (members.me(), members.len());
        let middle = len.div_ceil(2);
        let (head, end, other_head) =
            if me < middle { (0, middle, middle) } else { (middle, len, 0) };
        let (parent, subtree) = if me == head {
            (other_head, end - me)
        } else {
            let level = (me - head).trailing_zeros() / FAN_BITS * FAN_BITS;
            let siblings = (1 << (level + FAN_BITS)) - 1;
            (head + ((me - head) & !siblings), (end - me).min(1 << level))
        };
        let next = match (len, subtree) {
            (1, _) => Action::Done,
            (_, 1) => Action::SendToParent,
            _ => Action::ReceiveFromChild,
        };
        let (parent, subtree) = (parent as u8, subtree as u8);
        Round { next, parent, is_head: me == head, subtree, child: 1, fault: None }
    }

    /// For a barrier to be kept between calls.
    #[inline]
    pub fn to_bytes(self) -> [u8; 8] {
        let Round { next, parent, is_head, subtree, child, fault } = self;
        let [cause, first, second] = Fault::encode(fault);
        [next as u8, parent, is_head.into(), subtree, child, cause, first, second]
    }

    #[inline]
    pub fn from_bytes([next, parent, is_head, subtree, child, fault @ ..]: [u8; 8]) -> Self {
        let next = match next {
            0 => Action::ReceiveFromChild,
            1 => Action::SendToParent,
            2 => Action::ReceiveFromParent,
            3 => Action::SendToChild,
            _ => Action::Done,
        };
        Round { next, parent, is_head: is_head != 0, subtree, child, fault: Fault::decode(fault) }
    }

    #[inline]
    pub fn is_over(&self) -> bool {
        self.next == Action::Done
    }

    /// The member that it is dealing with.
    #[inline]
    pub fn route(&self, members: &Members<'_>) -> Route {
        members.route(match self.next {
            Action::ReceiveFromChild | Action::SendToChild => {
                members.me() + usize::from(self.child)
            }
            Action::SendToParent | Action::ReceiveFromParent | Action::Done => self.parent.into(),
        })
    }

    /// Goes as far as it can without waiting. Once done it stays so, and `value` is what `combine`
    /// makes of all contributions in the order of their places. An error comes again at each step.
    #[inline]
    pub fn step(
        &mut self,
        transport: &mut (impl Transport + Topology),
        members: &Members<'_>,
        call: EncodedCall,
        value: &mut Contribution,
        combine: &mut impl FnMut(Contribution, Contribution) -> Contribution,
    ) -> Step<()> {
        let header = call.header(members.fingerprint());
        let mut advanced = false;
        while self.next != Action::Done {
            let route = self.route(members);
            if matches!(self.next, Action::SendToParent | Action::SendToChild) {
                let body = self.fault.map_or(Ok(*value), Err);
                if !message::send(transport, route, call.tag, header, body)? {
                    return Ok(Progress::advanced_if(advanced));
                }
            } else {
                let Some(news) = message::receive(transport, route, call.tag, header)? else {
                    return Ok(Progress::advanced_if(advanced));
                };
                let is_earlier = self.next == Action::ReceiveFromParent
                    && usize::from(self.parent) < members.me();
                match news {
                    Ok(_) if self.fault.is_some() => {}
                    Ok(outcome) if is_earlier && !self.is_head => *value = outcome,
                    Ok(theirs) => {
                        // One call for both heads, so that they run the same instructions.
                        let (a, b) = if is_earlier { (theirs, *value) } else { (*value, theirs) };
                        *value = (*combine)(a, b);
                    }
                    Err(fault @ Fault::Groups(..)) => {
                        (self.fault, self.next) = (Some(fault), Action::Done);
                        break;
                    }
                    // The first fault in the order of places wins, so all report the same one.
                    Err(fault) if is_earlier || self.fault.is_none() => self.fault = Some(fault),
                    Err(_) => {}
                }
            }
            self.advance();
            advanced = true;
        }
        Ok(Progress::Done(()))
    }

    /// Children are received from near to far, and sent to from far to near: large subtrees first.
    #[inline]
    fn advance(&mut self) {
        self.next = match self.next {
            Action::ReceiveFromChild => {
                self.child += stride(self.child);
                if self.child < self.subtree {
                    Action::ReceiveFromChild
                } else {
                    Action::SendToParent
                }
            }
            Action::SendToParent => Action::ReceiveFromParent,
            _ if self.child == 1 => Action::Done,
            _ => {
                self.child -= stride(self.child - 1);
                Action::SendToChild
            }
        };
    }

    /// How a round that is over went.
    #[inline]
    pub fn result(&self) -> Result<(), Error> {
        self.fault.map_or(Ok(()), |fault| Err(fault.into()))
    }

    /// Whether a round that is over leaves no message behind. A member that is lost halfway hides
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
