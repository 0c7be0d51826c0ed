//! Pending requests in per-peer queues.
//!
//! The head of each queue is stepped. Where tags are matched, so is the earliest receive that wants
//! the message which the head has found, and any that wants a message which has entered the store.

use core::{fmt, mem};

use super::buffer::Buffer;
use super::order::{Behind, Key, Others, Queue, has_claim};
use super::slots::{Completion, List, Request, Serial, SetId, Slot, SlotId, Spill, State};
use super::storage::Capacity;
use crate::parts::HAS_FAST_PATH;
use crate::protocol::{Claim, Layer, Matcher, Peers, Platform, Route, Topology, on_top_of};
use crate::{Error, Source, Tag};

/// The most requests of one queue that finish in one step.
const BURST: usize = 64;

/// The [`Platform`] of an endpoint that also holds [requests](crate::Endpoint::requests), whose buffers it borrows for `'b`.
///
/// All the other calls work on it too. They take their turn behind the requests, and keep them
/// moving while they wait. Nothing moves between calls. Dropping it gives up what is pending, as if
/// that had [timed out](crate::Endpoint::within).
pub struct Requests<'e, 'b, P: Platform, C: Capacity> {
    below: &'e mut P,
    id: SetId,
    slots: C::Table<Slot<'b>>,
    queues: C::Table<Queue>,
    free: List,
    finished: List,
    /// How many of the finished requests failed.
    failures: usize,
    last_serial: Serial,
    pub(super) spill: Option<Spill<'b>>,
    /// Whether the call under way collects wildcards. Until then the user may still send to this
    /// rank, so a wildcard does not fail just because all other ranks have ended.
    pub(super) collects_wildcards: bool,
    /// Whether the store may hold a message that a pending receive wants.
    has_stored_match: bool,
}

impl<'e, 'b, P: Platform, C: Capacity> Requests<'e, 'b, P, C> {
    #[inline]
    pub(super) fn new(below: &'e mut P) -> Self {
        below.end_receive();
        let job = below.transport_mut();
        job.state().sets = job.state().sets.wrapping_add(1);
        Requests {
            id: SetId(job.state().sets, job.rank()),
            below,
            slots: Default::default(),
            queues: Default::default(),
            free: List::EMPTY,
            finished: List::EMPTY,
            failures: 0,
            last_serial: Serial(0),
            spill: None,
            collects_wildcards: false,
            has_stored_match: false,
        }
    }

    /// Gives a new request its first step, unless it has to queue, and keeps it.
    pub(super) fn post(
        &mut self,
        mut state: State,
        mut buffer: Buffer<'b>,
    ) -> Result<Request, Error> {
        if self.slots.len() >= C::LIMIT && self.free.head().is_none() {
            return Err(Error::TooManyRequests { capacity: C::LIMIT });
        }
        let serial = Serial(self.last_serial.0 + 1);
        self.last_serial = serial;
        let queue = Key::of(&state).and_then(|key| self.queue_of(key));
        let is_done = HAS_FAST_PATH && queue.is_none() && state.finish_at_once(self, &mut buffer);
        // A receive by tag looks in the store, whatever is ahead of it.
        let queue =
            queue.filter(|_| !(P::Matcher::MATCHES_TAGS && matches!(state, State::Receiving(_))));
        let slot = self.vacate();
        // Field by field, as moving a whole slot would bring a microcontroller `memcpy`.
        let vacant = &mut self.slots[slot.0];
        (vacant.serial, vacant.state, vacant.buffer) = (serial, state, buffer);
        match queue {
            Some(index) => self.queues[index].requests.push_back(&mut self.slots, slot),
            None if is_done => self.finished.push_back(&mut self.slots, slot),
            None => self.start(slot),
        }
        Ok(Request { set: self.id, slot, serial })
    }

    fn start(&mut self, id: SlotId) {
        self.step(id, true);
        self.file(id);
        self.has_stored_match |= P::Matcher::MATCHES_TAGS && self.is_matched_in_store(id);
    }

    /// Gives a pending request one step, and says if it advanced. If not, it may name a later
    /// receive in its queue, which wants the message that it has found.
    fn step(&mut self, id: SlotId, is_first: bool) -> (bool, Option<SlotId>) {
        let (slot, others) = Others::around(&mut self.slots, id);
        let mut layer = Behind::new(self.below, &self.queues, others);
        layer.is_awaited = self.collects_wildcards;
        (
            slot.state.step(
                &mut layer,
                &mut slot.buffer,
                self.spill,
                is_first && P::Matcher::MATCHES_TAGS,
            ),
            layer.claimant(),
        )
    }

    /// Steps a receive that is anywhere in its queue, and says if it advanced.
    fn step_in_queue(&mut self, id: SlotId) -> bool {
        let Some(index) = Key::of(&self.slots[id.0].state).and_then(|key| self.queue_of(key))
        else {
            return false;
        };
        let (advanced, _) = self.step(id, false);
        let slot = &self.slots[id.0];
        if slot.has_started() || Key::of(&slot.state).is_none() {
            self.queues[index].requests.remove(&mut self.slots, id);
            self.review(index);
            self.file(id);
        }
        advanced
    }

    /// Steps each pending receive that a stored message matches, and says if any advanced.
    fn offer_stored(&mut self) -> bool {
        self.has_stored_match = false;
        (0..self.slots.len()).map(SlotId).fold(false, |advanced, id| {
            let is_matched = self.is_matched_in_store(id);
            // One that is passed over for an earlier receive gets its turn in a later round.
            self.has_stored_match |= is_matched;
            advanced | (is_matched && self.step_in_queue(id))
        })
    }

    fn is_matched_in_store(&mut self, id: SlotId) -> bool {
        let pattern = match self.slots[id.0].state {
            State::Receiving(it) if it.started_on().is_none() => it.pattern(self.below),
            _ => None,
        };
        self.below
            .matcher()
            .zip(pattern)
            .is_some_and(|((it, job), pattern)| it.has_match(job, &pattern))
    }

    fn arrivals(&mut self) -> Option<u32> {
        self.below.matcher().map(|(matcher, _)| matcher.arrivals())
    }

    /// A slot that holds nothing and is in no list. There is room.
    #[inline]
    fn vacate(&mut self) -> SlotId {
        if let Some(slot) = self.free.head() {
            self.free.remove(&mut self.slots, slot);
            return slot;
        }
        let slot = SlotId(self.slots.len());
        C::push(&mut self.slots, Slot::vacant(slot));
        slot
    }

    /// Steps the head of a queue, and then the next for as long as they finish at once, up to a
    /// [`BURST`]. Says if any advanced.
    fn advance_queue(&mut self, index: usize) -> bool {
        let (key, mut finished) = (self.queues[index].key, 0);
        while finished < BURST
            && let Some(head) = self.queues[index].requests.head()
        {
            if let (false, claimant) = self.step(head, false) {
                self.review(index);
                let claimant = claimant.filter(|_| P::Matcher::MATCHES_TAGS);
                return claimant.is_some_and(|it| self.step_in_queue(it)) | (finished > 0);
            }
            let home = Key::of(&self.slots[head.0].state);
            if home == Some(key) {
                break;
            }
            self.queues[index].requests.remove(&mut self.slots, head);
            if home.is_some() {
                // A wildcard has narrowed. Its old queue may have to make room for its new one.
                self.review(index);
                self.file(head);
                return true;
            }
            self.file(head);
            finished += 1 + self.finish_burst(index, BURST - finished - 1);
        }
        self.review(index);
        true
    }

    /// Finishes up to `most` requests at the head of a queue by the fast path, and counts them. None of
    /// them has started.
    #[inline]
    fn finish_burst(&mut self, index: usize, most: usize) -> usize {
        let mut finished = 0;
        while HAS_FAST_PATH && let Some(head) = self.queues[index].requests.head() {
            let (Slot { serial, state, buffer, .. }, others) =
                Others::around(&mut self.slots, head);
            self.queues[index].seniority = *serial;
            let mut layer = Behind::new(self.below, &self.queues, others);
            if finished == most || !state.finish_at_once(&mut layer, buffer) {
                break;
            }
            self.queues[index].requests.remove(&mut self.slots, head);
            self.finished.push_back(&mut self.slots, head);
            finished += 1;
        }
        finished
    }

    /// Puts a request that has just been stepped, and is in no list, where it now belongs.
    fn file(&mut self, id: SlotId) {
        let state = &self.slots[id.0].state;
        match Key::of(state) {
            Some(key) => self.enqueue(id, key),
            None => {
                self.failures += usize::from(matches!(state, State::Finished(Err(_), _)));
                self.finished.push_back(&mut self.slots, id);
            }
        }
    }

    fn enqueue(&mut self, id: SlotId, key: Key) {
        let index = self.queue_of(key).unwrap_or_else(|| {
            let queue = Queue { key, requests: List::EMPTY, seniority: Serial(0) };
            C::push(&mut self.queues, queue);
            self.queues.len() - 1
        });
        let requests = &mut self.queues[index].requests;
        // One that has started has the lane, so it goes ahead of the others.
        if self.slots[id.0].has_started() {
            requests.push_front(&mut self.slots, id);
        } else {
            requests.push_back(&mut self.slots, id);
        }
        self.review(index);
    }

    #[inline]
    fn queue_of(&self, key: Key) -> Option<usize> {
        self.queues.iter().position(|queue| queue.key == key)
    }

    /// Brings a queue up to date with its head, or removes it if it has none.
    #[inline]
    fn review(&mut self, index: usize) {
        match self.queues[index].requests.head().map(|head| &self.slots[head.0]) {
            Some(head) if head.has_started() => self.queues[index].seniority = Serial(0),
            Some(head) => self.queues[index].seniority = head.serial,
            None => C::swap_remove(&mut self.queues, index),
        }
    }

    /// The slot of a request that has not been collected yet.
    #[inline]
    pub(super) fn find(&self, request: Request) -> Result<SlotId, Error> {
        match self.slots.get(request.slot.0) {
            Some(Slot { state: State::Free, .. }) | None => Err(Error::NoSuchRequest),
            Some(slot) if (self.id, slot.serial) == (request.set, request.serial) => {
                Ok(request.slot)
            }
            Some(_) => Err(Error::NoSuchRequest),
        }
    }

    /// Whom the request in `id` waits for, if it is pending.
    pub(super) fn awaited_by(&self, id: SlotId) -> Option<Source> {
        Key::of(&self.slots[id.0].state).map(Key::peer)
    }

    /// Whom the pending requests wait for, if there are any. It is this rank only if all do.
    #[inline]
    pub(super) fn awaited(&self) -> Option<Source> {
        let me = self.below.transport().rank().into();
        let mut peers = self.queues.iter().map(|queue| queue.key.peer());
        peers.clone().find(|&peer| peer != me).or_else(|| peers.next())
    }

    #[inline]
    pub(super) fn is_pending(&self) -> bool {
        !self.queues.is_empty()
    }

    #[inline]
    pub(super) fn first_finished(&self) -> Option<SlotId> {
        self.finished.head()
    }

    /// Fails as did the earliest posted request that has failed and not been collected.
    #[inline]
    pub(super) fn check(&mut self) -> Result<(), Error> {
        if self.failures == 0 {
            return Ok(());
        }
        // A loop, as a fold over the slots would bring a division.
        let (mut earliest, mut first, mut route) = (Serial(u64::MAX), Ok(()), None);
        for slot in self.slots.iter() {
            if let State::Finished(Err(error), untold) = slot.state
                && slot.serial < earliest
            {
                (earliest, first, route) = (slot.serial, Err(error), untold);
            }
        }
        self.tell_restart(route);
        first
    }

    #[inline]
    fn tell_restart(&mut self, untold: Option<Route>) {
        if let Some(route) = untold {
            self.below.transport_mut().peer_state(route).has_restarted = false;
        }
    }

    /// Frees the slot of a finished request, and hands back what was in it.
    #[inline]
    pub(super) fn collect(&mut self, id: SlotId) -> Option<Completion<'b>> {
        let Slot { serial, state: State::Finished(result, untold), .. } = self.slots[id.0] else {
            return None;
        };
        self.tell_restart(untold);
        self.finished.remove(&mut self.slots, id);
        self.failures -= usize::from(result.is_err());
        Some(Completion {
            request: Request { set: self.id, slot: id, serial },
            result,
            buffer: self.release(id),
        })
    }

    /// Withdraws a request that has not started, and hands back its buffer.
    pub(super) fn withdraw(&mut self, id: SlotId) -> Option<Buffer<'b>> {
        let slot = &self.slots[id.0];
        let index = self.queue_of(Key::of(&slot.state).filter(|_| !slot.has_started())?)?;
        self.queues[index].requests.remove(&mut self.slots, id);
        self.review(index);
        Some(self.release(id))
    }

    #[inline]
    fn release(&mut self, id: SlotId) -> Buffer<'b> {
        self.free.push_back(&mut self.slots, id);
        let slot = &mut self.slots[id.0];
        slot.state = State::Free;
        mem::take(&mut slot.buffer)
    }
}

impl<P: Platform, C: Capacity> Layer for Requests<'_, '_, P, C> {
    on_top_of!(below: P, delivery, matcher, sources);

    #[inline]
    fn advance(&mut self) -> bool {
        let (arrivals, mut advanced) = (self.arrivals(), self.below.advance());
        if P::Matcher::MATCHES_TAGS && (self.has_stored_match || arrivals != self.arrivals()) {
            advanced |= self.offer_stored();
        }
        // Backwards, as a queue that is removed is replaced by the last.
        for index in (0..self.queues.len()).rev() {
            advanced |= self.advance_queue(index);
        }
        advanced
    }

    #[inline]
    fn is_sending(&self, route: Route) -> bool {
        self.queue_of(Key::To(route)).is_some() || self.below.is_sending(route)
    }

    #[inline]
    fn is_receiving(&self, route: Route) -> bool {
        has_claim(&self.queues, route, Serial(u64::MAX), self.sources())
            || self.below.is_receiving(route)
    }

    #[inline]
    fn claim(&self, route: Route, tag: Option<Tag>) -> Claim {
        Others::all(&self.slots).claim(&self.queues, self.below, route, tag).0
    }
}

impl<P: Platform, C: Capacity> Drop for Requests<'_, '_, P, C> {
    fn drop(&mut self) {
        for head in self.queues.iter().filter_map(|queue| queue.requests.head()) {
            self.slots[head.0].state.abandon(self.below.transport_mut());
        }
    }
}

impl<P: Platform, C: Capacity> fmt::Debug for Requests<'_, '_, P, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.slots.iter().map(|slot| &slot.state)).finish()
    }
}
