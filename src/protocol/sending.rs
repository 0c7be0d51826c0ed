//! The send state machine.

use super::standing::Era;
use super::wire::{Label, Receipt};
use super::{Layer, Progress, Route, Step, Wire};
use crate::memory::parts::Data;
use crate::{Error, Tag};

/// When a send counts as done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Delivery {
    /// Once the buffer may be reused.
    Standard,
    /// Once the receiver has taken the message.
    Synchronous,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    Unstarted,
    Streaming,
    AwaitingReceipt,
}

/// One send. It holds no pointer to the data, which each step is given again.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sending {
    route: Route,
    tag: Tag,
    delivery: Delivery,
    era: Era,
    stage: Stage,
    sent: usize,
}

impl Sending {
    #[inline]
    pub fn new(wire: &mut impl Wire, route: Route, tag: Tag, delivery: Delivery) -> Self {
        let era = wire.standing(route).known_era();
        Sending { route, tag, delivery, era, stage: Stage::Unstarted, sent: 0 }
    }

    #[inline]
    pub fn route(&self) -> Route {
        self.route
    }

    #[inline]
    pub fn tag(&self) -> Tag {
        self.tag
    }

    /// Whether the receiver can already see some of the message.
    #[inline]
    pub fn has_started(&self) -> bool {
        self.stage != Stage::Unstarted
    }

    /// Sends a short message with no state machine at all, if nothing is in its way.
    #[inline(always)]
    pub fn at_once(layer: &mut impl Layer, route: Route, tag: Tag, data: &[u8]) -> bool {
        !layer.is_sending(route) && layer.wire_mut().send_express(route, Label::short(tag), data)
    }

    /// Sends at most one record. Once this is done or has failed, it must not be stepped again.
    #[inline]
    pub fn step(&mut self, layer: &mut impl Layer, data: impl Data) -> Step<()> {
        let Sending { route, era, .. } = *self;
        let is_queued = !self.has_started() && layer.is_sending(route);
        let wire = layer.wire_mut();
        if wire.standing(route).era() == era && !is_queued {
            let progress = self.advance(wire, data)?;
            if progress != Progress::Idle {
                return Ok(progress);
            }
        }
        // The wire may have learnt of a restart just now.
        let standing = wire.standing(route);
        standing.check_era(route.peer, era)?;
        standing.check_alive(route.peer)?;
        Ok(Progress::Idle)
    }

    /// Gives up, and leaves the lane usable. The receiver gets the whole message or an error.
    pub fn abandon(&mut self, wire: &mut impl Wire) {
        if self.stage == Stage::Streaming {
            wire.cut(self.route);
        }
        self.stage = Stage::Unstarted;
    }

    #[inline]
    fn advance(&mut self, wire: &mut impl Wire, data: impl Data) -> Step<()> {
        let first = !self.has_started();
        if first {
            // A record gives a message's length in 32 bits.
            if u32::try_from(data.size()).is_err() {
                return Err(Error::TooLarge { len: data.size(), max: u32::MAX as usize });
            }
            self.sent = 0;
        } else {
            match (wire.receipt(self.route)?, self.stage) {
                (Receipt::Refused, _) => {
                    self.stage = Stage::Unstarted;
                    return Ok(Progress::Advanced);
                }
                (Receipt::Taken, Stage::AwaitingReceipt) => return Ok(Progress::Done(())),
                (Receipt::Pending, Stage::AwaitingReceipt) => return Ok(Progress::Idle),
                _ => {}
            }
        }
        let wants_receipt = !first || self.delivery == Delivery::Synchronous;
        let label = Label { tag: self.tag, first, wants_receipt };
        let (_, rest) = data.divide(self.sent);
        let Some(len) = wire.offer(self.route, label, rest)? else { return Ok(Progress::Idle) };
        if len == rest.size() && !wants_receipt {
            return Ok(Progress::Done(()));
        }
        self.sent += len;
        self.stage = if len < rest.size() { Stage::Streaming } else { Stage::AwaitingReceipt };
        Ok(Progress::Advanced)
    }
}
