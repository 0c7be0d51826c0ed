//! The send state machine.

use super::layer::Layer;
use super::progress::{Progress, Step};
use super::transport::{Fault, Label, Path, Peers, Receipt, Transmit};
use crate::memory::data::Data;
use crate::memory::layout::Route;
use crate::parts::peer_state::Epoch;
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
enum SendState {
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
    epoch: Epoch,
    state: SendState,
    /// The bytes that have left, which is 0 while it is unstarted.
    sent: u32,
}

impl Sending {
    #[inline(always)]
    pub fn new(peers: &mut impl Peers, route: Route, tag: Tag, delivery: Delivery) -> Self {
        let epoch = peers.peer_state(route).known_epoch();
        Sending { route, tag, delivery, epoch, state: SendState::Unstarted, sent: 0 }
    }

    #[inline(always)]
    pub fn route(&self) -> Route {
        self.route
    }

    #[inline(always)]
    pub fn tag(&self) -> Tag {
        self.tag
    }

    #[inline(always)]
    pub fn delivery(&self) -> Delivery {
        self.delivery
    }

    /// Whether the receiver can already see some of the message.
    #[inline(always)]
    pub fn has_started(&self) -> bool {
        self.state != SendState::Unstarted
    }

    /// Sends all of `data` by the fast path, or changes nothing. It has not started.
    #[inline(always)]
    pub fn finish_at_once(
        &self,
        layer: &mut impl Layer<Transport: Transmit>,
        data: impl Data,
    ) -> bool {
        let Sending { route, tag, delivery, epoch, .. } = *self;
        let (is_queued, transport) = (layer.is_sending(route), layer.transport_mut());
        delivery == Delivery::Standard
            && !is_queued
            && transport.peer_state(route).epoch() == epoch
            && matches!(transport.send(route, Label::short(tag), data, Path::Fast), Ok(Some(_)))
    }

    /// As `step_on`, once the earlier sends of `layer` on this route are through.
    #[inline(always)]
    pub fn step(
        &mut self,
        layer: &mut impl Layer<Transport: Transmit>,
        data: impl Data,
    ) -> Step<()> {
        if !self.has_started() && layer.is_sending(self.route) {
            return Ok(Progress::Idle);
        }
        self.step_on(layer.transport_mut(), data)
    }

    /// Sends at most one record. Once this is done or has failed, it must not be stepped again.
    // Not in a debug build, which would only take longer to make.
    #[cfg_attr(all(target_pointer_width = "64", not(debug_assertions)), inline(always))]
    pub fn step_on(&mut self, transport: &mut impl Transmit, data: impl Data) -> Step<()> {
        let Sending { route, epoch, .. } = *self;
        // A record gives a message's length in 32 bits.
        if u32::try_from(data.size()).is_err() {
            return Err(Error::TooLarge { len: data.size(), max: u32::MAX as usize });
        }
        if transport.peer_state(route).epoch() == epoch {
            match self.advance(transport, data) {
                Ok(Progress::Idle) => {}
                Ok(progress) => return Ok(progress),
                Err(fault) => return Err(fault.on(route)),
            }
        }
        // The transport may have learnt of a restart just now.
        let peer = transport.peer_state(route);
        peer.check_epoch(route.peer, epoch)?;
        peer.check_alive(route.peer).map(|()| Progress::Idle)
    }

    /// Gives up, and leaves the lane usable. The receiver gets the whole message or an error.
    #[inline]
    pub fn abandon(&mut self, transport: &mut impl Transmit) {
        if self.state == SendState::Streaming {
            transport.cut(self.route);
        }
        (self.state, self.sent) = (SendState::Unstarted, 0);
    }

    #[inline(always)]
    fn advance(
        &mut self,
        transport: &mut impl Transmit,
        data: impl Data,
    ) -> Result<Progress<()>, Fault> {
        let first = !self.has_started();
        if !first {
            match (transport.receipt(self.route)?, self.state) {
                (Receipt::Refused, _) => {
                    (self.state, self.sent) = (SendState::Unstarted, 0);
                    return Ok(Progress::Advanced);
                }
                (Receipt::Taken, SendState::AwaitingReceipt) => return Ok(Progress::Done(())),
                (Receipt::Pending, SendState::AwaitingReceipt) => return Ok(Progress::Idle),
                _ => {}
            }
        }
        let wants_receipt = !first || self.delivery == Delivery::Synchronous;
        let label = Label { tag: self.tag, first, wants_receipt };
        let (_, rest) = data.divide(self.sent as usize);
        let Some(len) = transport.send(self.route, label, rest, Path::Full)? else {
            return Ok(Progress::Idle);
        };
        let is_last = len as usize == rest.size();
        if is_last && !wants_receipt {
            return Ok(Progress::Done(()));
        }
        self.sent += len;
        self.state = if is_last { SendState::AwaitingReceipt } else { SendState::Streaming };
        Ok(Progress::Advanced)
    }
}
