//! The send state machine.

use super::layer::Layer;
use super::transport::{Peers, Transmit};
use crate::memory::data::Data;
use crate::memory::layout::Route;
use crate::parts::HAS_FAST_PATH;
use crate::parts::progress::{Progress, Step};
use crate::parts::record::{Fault, Label, Receipt};
use crate::ring::{Kind, Session};
use crate::{Error, Tag};

/// When a send counts as done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Delivery {
    /// Once the buffer may be reused.
    Standard,
    /// Once the receiver has taken the message.
    Synchronous,
}

/// One send. It holds no pointer to the data, which each step is given again.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sending {
    route: Route,
    /// That of the next record.
    label: Label,
    epoch: Session,
    /// Once it has started, the bytes that have yet to leave.
    remaining: u32,
}

impl Sending {
    #[inline]
    pub fn new(peers: &mut impl Peers, route: Route, tag: Tag, delivery: Delivery) -> Self {
        let kind = if delivery == Delivery::Standard { Kind::PLAIN } else { Kind::URGENT };
        let epoch = peers.peer_state(route).epoch;
        Sending { route, label: Label { tag, kind }, epoch, remaining: 0 }
    }

    #[inline]
    pub fn route(&self) -> Route {
        self.route
    }

    #[inline]
    pub fn tag(&self) -> Tag {
        self.label.tag
    }

    /// Whether the receiver can already see some of the message.
    #[inline]
    pub fn has_started(&self) -> bool {
        !self.label.is_first()
    }

    /// Sends all of `data` by the fast path, or changes nothing. It has not started.
    #[inline]
    pub fn finish_at_once(
        &self,
        layer: &mut impl Layer<Transport: Transmit>,
        data: impl Data,
    ) -> bool {
        let Sending { route, label: Label { tag, kind }, epoch, .. } = *self;
        kind == Kind::PLAIN
            && !layer.is_sending(route)
            && layer.transport_mut().peer_state(route).epoch == epoch
            && layer.transport_mut().send_at_once(route, tag, data)
    }

    /// Sends at most one record, once the earlier sends of `layer` on this route are through. Once
    /// this is done or has failed, it must not be stepped again.
    #[inline]
    pub fn step(
        &mut self,
        layer: &mut impl Layer<Transport: Transmit>,
        data: impl Data,
    ) -> Step<()> {
        check_size(data)?;
        Progress::of(self.advance(layer, data)).map_err(|fault| fault.on(self.route))
    }

    /// Gives up, and leaves the lane usable. The receiver gets the whole message or an error.
    #[inline]
    pub fn abandon(&mut self, transport: &mut impl Transmit) {
        if core::mem::take(&mut self.remaining) > 0 {
            transport.cut(self.route);
        }
    }

    /// As `step`, for `data` whose [size is checked](check_size).
    #[inline]
    pub fn advance(
        &mut self,
        layer: &mut impl Layer<Transport: Transmit>,
        data: impl Data,
    ) -> Result<(), Fault> {
        if !self.has_started() && layer.is_sending(self.route) {
            return Err(Fault::WouldBlock);
        }
        if HAS_FAST_PATH && self.finish_at_once(layer, data) {
            return Ok(());
        }
        match self.send_next(layer.transport_mut(), data) {
            Err(Fault::WouldBlock) => Err(layer.transport_mut().peer_state(self.route).idle()),
            step => step,
        }
    }

    /// The step of a send whose turn it is. All layers on one transport share this code.
    #[inline]
    fn send_next(&mut self, transport: &mut impl Transmit, data: impl Data) -> Result<(), Fault> {
        let (route, mut rest) = (self.route, data);
        transport.refresh(route)?;
        transport.peer_state(route).check_epoch(self.epoch)?;
        if self.has_started() {
            match transport.receipt(route) {
                Receipt::Refused => (self.label.kind, self.remaining) = (Kind::URGENT, 0),
                Receipt::Rejected => return Err(Fault::Rejected),
                _ if self.remaining > 0 => {
                    rest = data.divide(data.size() - self.remaining as usize).1
                }
                Receipt::Taken => return Ok(()),
                Receipt::Pending => return Err(Fault::WouldBlock),
            }
        }
        let len = transport.send(route, self.label, rest).ok_or(Fault::WouldBlock)?;
        self.remaining = rest.size() as u32 - len;
        let kind = core::mem::replace(&mut self.label.kind, Kind::NEXT_PIECE);
        if kind == Kind::PLAIN && self.remaining == 0 { Ok(()) } else { Err(Fault::Again) }
    }
}

/// A record gives a message's length in 32 bits.
#[inline]
pub(crate) fn check_size(data: impl Data) -> Result<(), Error> {
    let (len, max) = (data.size(), u32::MAX as usize);
    if len <= max { Ok(()) } else { Err(Error::TooLarge { len, max }) }
}
