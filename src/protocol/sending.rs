//! The send state machine.

use super::layer::Layer;
use super::transport::{Peers, Transmit, idle_unless_gone};
use crate::memory::data::Data;
use crate::memory::layout::Route;
use crate::parts::HAS_FAST_PATH;
use crate::parts::progress::{Progress, Step};
use crate::parts::record::{Fault, Label, Receipt};
use crate::ring::Session;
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
    session: Session,
    state: SendState,
    /// The bytes that have left, which is 0 while it is unstarted.
    sent: u32,
}

impl Sending {
    #[inline]
    pub fn new(peers: &mut impl Peers, route: Route, tag: Tag, delivery: Delivery) -> Self {
        let session = peers.peer_state(route).session();
        Sending { route, tag, delivery, session, state: SendState::Unstarted, sent: 0 }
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
        self.state != SendState::Unstarted
    }

    /// Sends all of `data` by the fast path, or changes nothing. It has not started.
    #[inline]
    pub fn finish_at_once(
        &self,
        layer: &mut impl Layer<Transport: Transmit>,
        data: impl Data,
    ) -> bool {
        let Sending { route, tag, delivery, session, .. } = *self;
        delivery == Delivery::Standard
            && !layer.is_sending(route)
            && layer.transport_mut().peer_state(route).session() == session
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
        self.advance(layer, data).map_err(|fault| fault.on(self.route))
    }

    /// Gives up, and leaves the lane usable. The receiver gets the whole message or an error.
    #[inline]
    pub fn abandon(&mut self, transport: &mut impl Transmit) {
        if self.state == SendState::Streaming {
            transport.cut(self.route);
        }
        (self.state, self.sent) = (SendState::Unstarted, 0);
    }

    /// As `step`, for `data` whose [size is checked](check_size).
    #[inline]
    pub fn advance(
        &mut self,
        layer: &mut impl Layer<Transport: Transmit>,
        data: impl Data,
    ) -> Result<Progress<()>, Fault> {
        if !self.has_started() && layer.is_sending(self.route) {
            return Ok(Progress::Idle);
        }
        if HAS_FAST_PATH && !self.has_started() && self.finish_at_once(layer, data) {
            return Ok(Progress::Done(()));
        }
        self.send_next(layer.transport_mut(), data)
    }

    /// The step of a send whose turn it is. All layers on one transport share this code.
    #[inline]
    fn send_next(
        &mut self,
        transport: &mut impl Transmit,
        data: impl Data,
    ) -> Result<Progress<()>, Fault> {
        let first = !self.has_started();
        let receipt = transport.receipt(self.route, !first)?;
        transport.peer_state(self.route).check_session(&mut self.session)?;
        let is_sent = self.state == SendState::AwaitingReceipt;
        match receipt {
            _ if first => {}
            Receipt::Refused => {
                (self.state, self.sent) = (SendState::Unstarted, 0);
                return Ok(Progress::Advanced);
            }
            Receipt::Rejected => return Err(Fault::Rejected),
            Receipt::Taken if is_sent => return Ok(Progress::Done(())),
            _ => {}
        }
        let wants_receipt = !first || self.delivery == Delivery::Synchronous;
        let (label, rest) =
            (Label { tag: self.tag, first, wants_receipt }, data.divide(self.sent as usize).1);
        let sent = if is_sent { None } else { transport.send(self.route, label, rest)? };
        let Some(len) = sent else { return idle_unless_gone(transport, self.route) };
        self.sent += len;
        self.state = SendState::Streaming;
        if len as usize == rest.size() {
            self.state = SendState::AwaitingReceipt;
            if !wants_receipt {
                return Ok(Progress::Done(()));
            }
        }
        Ok(Progress::Advanced)
    }
}

/// A record gives a message's length in 32 bits.
#[inline]
pub(crate) fn check_size(data: impl Data) -> Result<(), Error> {
    let (len, max) = (data.size(), u32::MAX as usize);
    if len <= max { Ok(()) } else { Err(Error::TooLarge { len, max }) }
}
