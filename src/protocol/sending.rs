//! The send state machine.

use super::layer::Layer;
use super::progress::{Progress, Step};
use super::transport::{Peers, Transmit};
use crate::memory::data::Data;
use crate::memory::layout::Route;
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
        let route = self.route;
        if !self.has_started() && layer.is_sending(route) {
            return Ok(Progress::Idle);
        }
        // A record gives a message's length in 32 bits.
        if u32::try_from(data.size()).is_err() {
            return Err(Error::TooLarge { len: data.size(), max: u32::MAX as usize });
        }
        let transport = layer.transport_mut();
        transport.peer_state(route).check_session(route.peer, &mut self.session)?;
        let progress = self.advance(transport, data).map_err(|fault| fault.on(route))?;
        let peer = transport.peer_state(route);
        if progress == Progress::Idle {
            // The transport may have learnt of a restart just now.
            peer.check(route.peer)?;
        }
        self.session = peer.session();
        Ok(progress)
    }

    /// Gives up, and leaves the lane usable. The receiver gets the whole message or an error.
    #[inline]
    pub fn abandon(&mut self, transport: &mut impl Transmit) {
        if self.state == SendState::Streaming {
            transport.cut(self.route);
        }
        (self.state, self.sent) = (SendState::Unstarted, 0);
    }

    #[inline]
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
                (Receipt::Rejected, _) => return Err(Fault::Rejected),
                (Receipt::Taken, SendState::AwaitingReceipt) => return Ok(Progress::Done(())),
                (Receipt::Pending, SendState::AwaitingReceipt) => return Ok(Progress::Idle),
                _ => {}
            }
        }
        let wants_receipt = !first || self.delivery == Delivery::Synchronous;
        let label = Label { tag: self.tag, first, wants_receipt };
        let (_, rest) = data.divide(self.sent as usize);
        let Some(len) = transport.send(self.route, label, rest)? else {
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
