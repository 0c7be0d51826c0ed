//! The slots that hold requests, and the lists that are threaded through them.

use super::Buffer;
use crate::protocol::{Receiving, Sending};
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
