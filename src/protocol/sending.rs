//! The send state machine.

use super::standing::Era;
use super::wire::{Label, Receipt};
use super::{Layer, Progress, Route, Step, Wire};
use crate::memory::parts::Parts;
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
    pub fn step(&mut self, layer: &mut impl Layer, data: Parts<'_>) -> Step<()> {
        let Route { peer, .. } = self.route;
        layer.wire_mut().standing(self.route).check_era(peer, self.era)?;
        let progress = match self.stage {
            Stage::Unstarted if layer.is_sending(self.route) => Progress::Idle,
            Stage::Unstarted => self.start(layer.wire_mut(), data)?,
            _ => self.resume(layer.wire_mut(), data)?,
        };
        if progress == Progress::Idle {
            // The wire may have learnt of a restart just now.
            let standing = layer.wire_mut().standing(self.route);
            standing.check_era(peer, self.era)?;
            standing.check_alive(peer)?;
        }
        Ok(progress)
    }

    /// Gives up, and leaves the lane usable. The receiver gets the whole message or an error.
    pub fn abandon(&mut self, wire: &mut impl Wire) {
        if self.stage == Stage::Streaming {
            wire.cut(self.route);
        }
        self.stage = Stage::Unstarted;
    }

    #[inline]
    fn start(&mut self, wire: &mut impl Wire, data: Parts<'_>) -> Step<()> {
        // A record gives a message's length in 32 bits.
        if u32::try_from(data.len()).is_err() {
            return Err(Error::TooLarge { len: data.len(), max: u32::MAX as usize });
        }
        let wants_receipt = self.delivery == Delivery::Synchronous;
        let label = Label { tag: self.tag, first: true, wants_receipt };
        Ok(match wire.offer(self.route, label, data)? {
            None => Progress::Idle,
            Some(len) if len == data.len() && !wants_receipt => Progress::Done(()),
            Some(len) => self.reach(len, data),
        })
    }

    fn resume(&mut self, wire: &mut impl Wire, data: Parts<'_>) -> Step<()> {
        Ok(match (wire.receipt(self.route)?, self.stage) {
            (Receipt::Refused, _) => {
                self.stage = Stage::Unstarted;
                Progress::Advanced
            }
            (Receipt::Taken, Stage::AwaitingReceipt) => Progress::Done(()),
            (Receipt::Pending, Stage::AwaitingReceipt) => Progress::Idle,
            _ => {
                let label = Label { tag: self.tag, first: false, wants_receipt: true };
                match wire.offer(self.route, label, data.split_at(self.sent).1)? {
                    None => Progress::Idle,
                    Some(len) => self.reach(self.sent + len, data),
                }
            }
        })
    }

    #[inline]
    fn reach(&mut self, sent: usize, data: Parts<'_>) -> Progress<()> {
        self.sent = sent;
        self.stage = if sent < data.len() { Stage::Streaming } else { Stage::AwaitingReceipt };
        Progress::Advanced
    }
}
