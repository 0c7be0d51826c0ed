//! Pending requests in per-peer queues. Only the head of each queue is ever stepped.

use core::{fmt, mem};

use super::buffer::Buffer;
use super::slots::{Completion, List, Request, Serial, SetId, Slot, SlotId, Spill, State};
use super::storage::Capacity;
use crate::protocol::{
    Claim, Layer, Path, Platform, Route, SourceLane, Topology, Wanted, on_top_of,
};
use crate::{Error, RankSet, Source, Tag};

/// The most requests of one queue that finish in one step.
const BURST: usize = 64;

/// What the requests in one queue have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Key<W> {
    To(Route),
    From(SourceLane, W),
}

impl<W: Wanted> Key<W> {
    /// The queue that a pending request belongs in.
    #[inline]
    fn of(state: &State) -> Option<Self> {
        match state {
            State::Sending(sending) => Some(Key::To(sending.route())),
            State::Receiving(receiving) => {
                Some(Key::From(receiving.source(), W::new(receiving.tag())))
            }
            State::Free | State::Finished(_) => None,
        }
    }

    /// Whether its receives listen on `route`. A wildcard hears `sources`, or else all.
    #[inline(always)]
    fn hears(self, route: Route, sources: Option<&RankSet>) -> bool {
        let wildcard = SourceLane { source: Source::Any, lane: route.lane };
        let is_source = sources.is_none_or(|sources| sources.contains(route.peer));
        matches!(self, Key::From(from, _) if from == route.into() || from == wildcard && is_source)
    }

    fn peer(self) -> Source {
        match self {
            Key::To(route) => route.peer.into(),
            Key::From(source, _) => source.source,
        }
    }
}

/// Never empty.
#[derive(Clone, Copy, Debug)]
struct Queue<W> {
    key: Key<W>,
    requests: List,
    /// The serial of the first request, or the lowest there is once that has started. Of two
    /// queues that could take a record, the one with the lower seniority does.
    seniority: Serial,
}

/// The [`Platform`] of [`Requests`](super::Requests).
pub struct Queues<'e, 'b, P: Platform, C: Capacity> {
    below: &'e mut P,
    id: SetId,
    slots: C::Table<Slot<'b>>,
    queues: C::Table<Queue<P::Wanted>>,
    free: List,
    finished: List,
    /// How many of the finished requests failed.
    failures: usize,
    last_serial: Serial,
    pub(super) spill: Option<Spill<'b>>,
}

impl<'e, 'b, P: Platform, C: Capacity> Queues<'e, 'b, P, C> {
    #[inline]
    pub(super) fn new(below: &'e mut P) -> Self {
        below.end_receive();
        let job = below.transport_mut();
        job.state().sets = job.state().sets.wrapping_add(1);
        Queues {
            id: SetId(job.state().sets, job.rank()),
            below,
            slots: Default::default(),
            queues: Default::default(),
            free: List::EMPTY,
            finished: List::EMPTY,
            failures: 0,
            last_serial: Serial(0),
            spill: None,
        }
    }

    /// Gives a new request its first step, unless it has to queue, and keeps it.
    #[cfg_attr(target_pointer_width = "64", inline(always))]
    #[cfg_attr(not(target_pointer_width = "64"), inline(never))]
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
        let (mut queue, mut is_done) = (None, false);
        if Path::HAS_FAST {
            queue = Key::of(&state).and_then(|key| self.queue_of(key));
            is_done = queue.is_none() && state.finish_at_once(self, &mut buffer);
        }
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

    #[cfg_attr(target_pointer_width = "64", inline(never))]
    fn start(&mut self, id: SlotId) {
        self.step(id);
        self.file(id);
    }

    /// Gives a pending request one step, and says if it advanced.
    #[cfg_attr(target_pointer_width = "64", inline(always))]
    #[cfg_attr(not(target_pointer_width = "64"), inline(never))]
    fn step(&mut self, id: SlotId) -> bool {
        let Slot { serial, state, buffer, .. } = &mut self.slots[id.0];
        let mut layer = Behind { below: self.below, queues: &self.queues, serial: *serial };
        state.step(&mut layer, buffer, self.spill)
    }

    /// A slot that holds nothing and is in no list. There is room.
    #[inline(always)]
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
            if !self.step(head) {
                self.review(index);
                return finished > 0;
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
    #[inline(always)]
    fn finish_burst(&mut self, index: usize, most: usize) -> usize {
        let mut finished = 0;
        while let Some(head) = self.queues[index].requests.head() {
            let Slot { serial, state, buffer, .. } = &mut self.slots[head.0];
            self.queues[index].seniority = *serial;
            let mut layer = Behind { below: self.below, queues: &self.queues, serial: *serial };
            if !Path::HAS_FAST || finished == most || !state.finish_at_once(&mut layer, buffer) {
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
                self.failures += usize::from(matches!(state, State::Finished(Err(_))));
                self.finished.push_back(&mut self.slots, id);
            }
        }
    }

    fn enqueue(&mut self, id: SlotId, key: Key<P::Wanted>) {
        let index = self.queue_of(key).unwrap_or_else(|| {
            let queue = Queue { key, requests: List::EMPTY, seniority: Serial(0) };
            C::push(&mut self.queues, queue);
            self.queues.len() - 1
        });
        let requests = &mut self.queues[index].requests;
        // One that has started is a wildcard that was ahead of any others in that queue.
        if self.slots[id.0].has_started() {
            requests.push_front(&mut self.slots, id);
        } else {
            requests.push_back(&mut self.slots, id);
        }
        self.review(index);
    }

    #[inline]
    fn queue_of(&self, key: Key<P::Wanted>) -> Option<usize> {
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
        Key::<P::Wanted>::of(&self.slots[id.0].state).map(Key::peer)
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
    pub(super) fn check(&self) -> Result<(), Error> {
        if self.failures == 0 {
            return Ok(());
        }
        // A loop, as a fold over the slots would bring a division.
        let (mut earliest, mut first) = (Serial(u64::MAX), Ok(()));
        for slot in self.slots.iter() {
            if let State::Finished(Err(error)) = slot.state
                && slot.serial < earliest
            {
                (earliest, first) = (slot.serial, Err(error));
            }
        }
        first
    }

    /// Frees the slot of a finished request, and hands back what was in it.
    #[inline]
    pub(super) fn collect(&mut self, id: SlotId) -> Option<Completion<'b>> {
        let Slot { serial, state: State::Finished(result), .. } = self.slots[id.0] else {
            return None;
        };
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

impl<P: Platform, C: Capacity> Layer for Queues<'_, '_, P, C> {
    on_top_of!(below: P);

    const IS_SYNCHRONOUS: bool = P::IS_SYNCHRONOUS;

    #[inline]
    fn advance(&mut self) -> bool {
        let mut advanced = self.below.advance();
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
        claim(&self.queues, self.below, (route, tag), Serial(u64::MAX))
    }
}

impl<P: Platform, C: Capacity> Drop for Queues<'_, '_, P, C> {
    fn drop(&mut self) {
        for head in self.queues.iter().filter_map(|queue| queue.requests.head()) {
            self.slots[head.0].state.abandon(self.below.transport_mut());
        }
    }
}

impl<P: Platform, C: Capacity> fmt::Debug for Queues<'_, '_, P, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.slots.iter().map(|slot| &slot.state)).finish()
    }
}

/// Whether a request from before `serial` is pending in the queue for `key`.
#[inline(always)]
fn is_ahead<W: Wanted>(queues: &[Queue<W>], key: Key<W>, serial: Serial) -> bool {
    queues.iter().any(|queue| queue.key == key && queue.seniority < serial)
}

/// Whether a receive from before `serial` could take the next record from `route`.
#[cfg_attr(target_pointer_width = "64", inline(always))]
fn has_claim<W: Wanted>(
    queues: &[Queue<W>],
    route: Route,
    serial: Serial,
    sources: Option<&RankSet>,
) -> bool {
    queues.iter().any(|queue| queue.key.hears(route, sources) && queue.seniority < serial)
}

/// See [`Layer::claim`]. Receives below these cannot know of them, so those claim their whole lanes.
#[inline]
fn claim<P: Layer>(
    queues: &[Queue<P::Wanted>],
    below: &P,
    (route, tag): (Route, Option<Tag>),
    serial: Serial,
) -> Claim {
    let wanting = queues.iter().filter(|queue| match (queue.key, tag) {
        (Key::From(_, wanted), Some(tag)) => wanted.admits(tag),
        _ => queue.seniority == Serial(0),
    });
    let claims = wanting.filter(|queue| queue.key.hears(route, below.sources()));
    let claims =
        claims.map(|queue| if queue.seniority < serial { Claim::Earlier } else { Claim::Later });
    claims.fold(if below.is_receiving(route) { Claim::Earlier } else { Claim::None }, Claim::max)
}

/// The layer as one request sees it: only those that were posted before it are in its way.
struct Behind<'a, P: Layer> {
    below: &'a mut P,
    queues: &'a [Queue<P::Wanted>],
    serial: Serial,
}

impl<P: Layer> Layer for Behind<'_, P> {
    on_top_of!(below: P);

    fn advance(&mut self) -> bool {
        self.below.advance()
    }

    #[inline(always)]
    fn is_sending(&self, route: Route) -> bool {
        is_ahead(self.queues, Key::To(route), self.serial) || self.below.is_sending(route)
    }

    #[inline(always)]
    fn is_receiving(&self, route: Route) -> bool {
        has_claim(self.queues, route, self.serial, self.sources()) || self.below.is_receiving(route)
    }

    #[inline]
    fn claim(&self, route: Route, tag: Option<Tag>) -> Claim {
        claim(self.queues, self.below, (route, tag), self.serial)
    }
}
