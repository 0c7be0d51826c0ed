//! The slots that hold requests, and the lists that are threaded through them.

use super::Buffer;
use crate::protocol::{Layer, Progress, Receiving, Sending, Wire};
use crate::{Envelope, Error};

/// An index into the slots.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct SlotId(pub usize);

/// The order in which requests were posted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Serial(pub u64);

#[derive(Debug)]
pub(super) enum State {
    Free,
    Sending(Sending),
    Receiving(Receiving),
    Finished(Result<Envelope, Error>),
}

/// Gives a receive a buffer of the size that its message needs.
pub(super) type Spill<'b> = fn(usize) -> &'b mut [u8];

impl State {
    /// Gives a pending request one step, and says if it advanced.
    #[inline(always)]
    pub fn step<'b>(
        &mut self,
        layer: &mut impl Layer,
        buffer: &mut Buffer<'b>,
        spill: Option<Spill<'b>>,
    ) -> bool {
        // The outcome of the general path comes back through memory, which would stall this one.
        if let State::Receiving(receiving) = self
            && let Some(progress) = receiving.step_at_once(layer, buffer.writable(), |_| Ok(()))
        {
            let Progress::Done(envelope) = progress else { return false };
            self.succeed(buffer, envelope);
            return true;
        }
        self.step_in_general(layer, buffer, spill)
    }

    #[inline(always)]
    fn succeed(&mut self, buffer: &mut Buffer<'_>, envelope: Envelope) {
        buffer.set_len(envelope.len);
        *self = State::Finished(Ok(envelope));
    }

    #[inline(never)]
    fn step_in_general<'b>(
        &mut self,
        layer: &mut impl Layer,
        buffer: &mut Buffer<'b>,
        spill: Option<Spill<'b>>,
    ) -> bool {
        let step = match self {
            State::Sending(sending) => {
                let (from, tag, data) = (layer.wire().rank(), sending.tag(), buffer.message());
                let step = sending.step(layer, data);
                step.map(|progress| progress.map(|()| Envelope { from, tag, len: data.len() }))
            }
            State::Receiving(receiving) => receiving.step(layer, buffer.writable(), |_| Ok(())),
            State::Free | State::Finished(_) => return false,
        };
        match (step, spill) {
            (Ok(Progress::Idle), _) => return false,
            (Ok(Progress::Advanced), _) => {}
            (Ok(Progress::Done(envelope)), _) => self.succeed(buffer, envelope),
            (Err(error @ Error::BufferTooSmall { needed, .. }), Some(spill)) => {
                *buffer = Buffer::from(spill(needed)).first(0);
                if buffer.writable().len() < needed {
                    *self = State::Finished(Err(error));
                }
            }
            (Err(error), _) => {
                self.abandon(layer.wire_mut());
                *self = State::Finished(Err(error));
            }
        }
        true
    }

    pub fn abandon(&mut self, wire: &mut impl Wire) {
        match self {
            State::Sending(sending) => sending.abandon(wire),
            State::Receiving(receiving) => receiving.abandon(wire),
            State::Free | State::Finished(_) => {}
        }
    }
}

#[derive(Debug)]
pub(super) struct Slot<'b> {
    pub serial: Serial,
    pub state: State,
    pub buffer: Buffer<'b>,
    previous: SlotId,
    next: SlotId,
}

impl<'b> Slot<'b> {
    #[inline]
    pub fn new(id: SlotId, serial: Serial, state: State, buffer: Buffer<'b>) -> Self {
        Slot { serial, state, buffer, previous: id, next: id }
    }

    #[inline]
    pub fn has_started(&self) -> bool {
        match &self.state {
            State::Sending(sending) => sending.has_started(),
            State::Receiving(receiving) => receiving.has_started(),
            State::Free | State::Finished(_) => false,
        }
    }
}

/// A circular list of slots. A slot is in one list at a time, and every operation takes constant time.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct List {
    head: Option<SlotId>,
}

impl List {
    #[inline]
    pub fn head(self) -> Option<SlotId> {
        self.head
    }

    #[inline]
    pub fn push_back(&mut self, slots: &mut [Slot<'_>], id: SlotId) {
        let (previous, next) = self.head.map_or((id, id), |head| (slots[head.0].previous, head));
        (slots[id.0].previous, slots[id.0].next) = (previous, next);
        slots[previous.0].next = id;
        slots[next.0].previous = id;
        self.head = Some(next);
    }

    #[inline]
    pub fn push_front(&mut self, slots: &mut [Slot<'_>], id: SlotId) {
        self.push_back(slots, id);
        self.head = Some(id);
    }

    #[inline]
    pub fn remove(&mut self, slots: &mut [Slot<'_>], id: SlotId) {
        let Slot { previous, next, .. } = slots[id.0];
        slots[previous.0].next = next;
        slots[next.0].previous = previous;
        if self.head == Some(id) {
            self.head = (next != id).then_some(next);
        }
    }
}
