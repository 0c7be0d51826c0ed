//! The slots that hold requests, and the lists that are threaded through them.

use super::buffer::Buffer;
use crate::parts::peer_state::PeerState;
use crate::protocol::{
    Events, Peers, Platform, Progress, Receiving, Route, Sending, Topology, Transport, accept_any,
};
use crate::{Envelope, Error, Rank, Source};

/// Names a posted send or receive until it is collected or cancelled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Request {
    pub(super) set: SetId,
    pub(super) slot: SlotId,
    pub(super) serial: Serial,
}

/// A request that has finished, well or badly.
#[derive(Debug)]
#[must_use = "the request may have failed: check `result`"]
#[non_exhaustive]
pub struct Completion<'b> {
    /// Which request it was.
    pub request: Request,
    /// The message that was sent or received.
    pub result: Result<Envelope, Error>,
    /// What it was lent.
    pub buffer: Buffer<'b>,
}

/// Tells a set of requests from the others of its rank, and from those of other ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct SetId(pub u32, pub Rank);

/// An index into the slots.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct SlotId(pub usize);

/// The order in which requests were posted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Serial(pub u64);

#[derive(Debug)]
// As for `Error`: with a tag of one byte, a Cortex-M0 would move the rest byte by byte.
#[cfg_attr(for_size, repr(u32))]
pub(super) enum State {
    Free,
    Sending(Sending),
    Receiving(Receiving),
    /// With the route of a send that was the first to see a restart. The lane still has that to report, until the
    /// user has seen this error, lest a receive take the new incarnation's messages unwarned.
    Finished(Result<Envelope, Error>, Option<Route>),
}

/// Gives a receive a buffer of the size that its message needs.
pub(super) type Spill<'b> = fn(usize) -> &'b mut [u8];

impl State {
    /// Says whether the fast path has finished a request that had not started.
    #[inline]
    pub fn finish_at_once(&mut self, layer: &mut impl Platform, buffer: &mut Buffer<'_>) -> bool {
        let envelope = match self {
            State::Sending(sending) => {
                let (from, tag, data) = (layer.transport().rank(), sending.tag(), buffer.message());
                sending.finish_at_once(layer, data).then_some(Envelope {
                    from,
                    tag,
                    len: data.len(),
                })
            }
            State::Receiving(receiving) => {
                receiving.finish_at_once(layer, buffer.writable(), accept_any)
            }
            State::Free | State::Finished(..) => None,
        };
        self.note(Progress::done_with(envelope), buffer)
    }

    /// Gives a pending request one step, and says if it advanced.
    pub fn step<'b>(
        &mut self,
        layer: &mut impl Platform,
        buffer: &mut Buffer<'b>,
        spill: Option<Spill<'b>>,
        is_first_step: bool,
    ) -> bool {
        let mut untold = None;
        // The two steps are not merged into one `Step`, as moving that would bring `memcpy`.
        let error = match self {
            State::Sending(sending) => {
                let (from, tag, data) = (layer.transport().rank(), sending.tag(), buffer.message());
                let envelope = Envelope { from, tag, len: data.len() };
                let route = sending.route();
                let PeerState { has_restarted, epoch, .. } =
                    *layer.transport_mut().peer_state(route);
                let error = match sending.step(layer, data) {
                    Ok(progress) => return self.note(progress.map(|()| envelope), buffer),
                    Err(error) => error,
                };
                let peer = layer.transport_mut().peer_state(route);
                if matches!(error, Error::Restarted(_)) && (has_restarted || peer.epoch != epoch) {
                    (peer.has_restarted, untold) = (true, Some(route));
                }
                error
            }
            State::Receiving(receiving) => {
                match receiving.step(layer, buffer.writable(), accept_any) {
                    Ok(progress) => return self.note(progress, buffer),
                    Err(error) => error,
                }
            }
            State::Free | State::Finished(..) => return false,
        };
        core::hint::cold_path();
        // A receive that is yet to be posted may want the message that is in the way.
        if is_first_step && matches!(error, Error::UnexpectedFull { .. }) {
            return false;
        }
        if let (Error::BufferTooSmall { needed, .. }, Some(spill)) = (error, spill) {
            *buffer = Buffer::from(spill(needed)).first(0);
            if buffer.writable().len() >= needed {
                return true;
            }
        }
        self.abandon(layer.transport_mut());
        layer.transport_mut().watch(Source::Any);
        *self = State::Finished(Err(error), untold);
        true
    }

    /// Takes in what a step achieved, and says if that was anything.
    #[inline]
    fn note(&mut self, progress: Progress<Envelope>, buffer: &mut Buffer<'_>) -> bool {
        if let Progress::Done(envelope) = progress {
            buffer.set_len(envelope.len);
            *self = State::Finished(Ok(envelope), None);
        }
        !matches!(progress, Progress::Idle)
    }

    #[inline]
    pub fn abandon(&mut self, transport: &mut impl Transport) {
        if let State::Sending(sending) = self {
            sending.abandon(transport);
        }
    }
}

#[derive(Debug)]
pub(super) struct Slot<'b> {
    pub serial: Serial,
    pub state: State,
    pub buffer: Buffer<'b>,
    previous: SlotId,
    pub next: SlotId,
}

impl<'b> Slot<'b> {
    #[inline]
    pub fn vacant(id: SlotId) -> Self {
        Slot {
            serial: Serial(0),
            state: State::Free,
            buffer: Buffer::default(),
            previous: id,
            next: id,
        }
    }

    #[inline]
    pub fn has_started(&self) -> bool {
        match &self.state {
            State::Sending(sending) => sending.has_started(),
            State::Receiving(receiving) => receiving.started_on().is_some(),
            State::Free | State::Finished(..) => false,
        }
    }
}

/// A circular list of slots. A slot is in one list at a time, and every operation takes constant time.
#[derive(Clone, Copy, Debug)]
pub(super) struct List {
    /// Not an `Option`, with which moving a queue would bring `memcpy`.
    head: SlotId,
}

impl List {
    pub const EMPTY: List = List { head: SlotId(usize::MAX) };

    #[inline]
    pub fn head(self) -> Option<SlotId> {
        (self.head != Self::EMPTY.head).then_some(self.head)
    }

    #[inline]
    pub fn push_back(&mut self, slots: &mut [Slot<'_>], id: SlotId) {
        let (previous, next) = self.head().map_or((id, id), |head| (slots[head.0].previous, head));
        (slots[id.0].previous, slots[id.0].next) = (previous, next);
        slots[previous.0].next = id;
        slots[next.0].previous = id;
        self.head = next;
    }

    #[inline]
    pub fn push_front(&mut self, slots: &mut [Slot<'_>], id: SlotId) {
        self.push_back(slots, id);
        self.head = id;
    }

    #[inline]
    pub fn remove(&mut self, slots: &mut [Slot<'_>], id: SlotId) {
        let Slot { previous, next, .. } = slots[id.0];
        slots[previous.0].next = next;
        slots[next.0].previous = previous;
        if self.head == id {
            self.head = if next == id { Self::EMPTY.head } else { next };
        }
    }
}
