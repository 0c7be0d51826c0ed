//! Which of the pending requests comes first on a lane.

use core::cell::Cell;
use core::iter;

use super::slots::{List, Serial, Slot, SlotId, State};
use crate::protocol::{Claim, Layer, Route, SourceLane, on_top_of};
use crate::{RankSet, Source, Tag};

/// What the requests in one queue have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Key {
    To(Route),
    From(SourceLane),
}

impl Key {
    /// The queue that a pending request belongs in.
    #[inline]
    pub fn of(state: &State) -> Option<Self> {
        match state {
            State::Sending(sending) => Some(Key::To(sending.route())),
            State::Receiving(receiving) => Some(Key::From(receiving.source())),
            State::Free | State::Finished(..) => None,
        }
    }

    /// Whether its receives listen on `route`. A wildcard hears `sources`, or else all.
    #[inline]
    fn hears(self, route: Route, sources: Option<&RankSet>) -> bool {
        let wildcard = SourceLane { source: Source::Any, lane: route.lane };
        let is_source = sources.is_none_or(|sources| sources.contains(route.peer));
        matches!(self, Key::From(from) if from == route.into() || from == wildcard && is_source)
    }

    pub fn peer(self) -> Source {
        match self {
            Key::To(route) => route.peer.into(),
            Key::From(source) => source.source,
        }
    }
}

/// The pending requests with one key, in the order posted. It is never empty.
#[derive(Clone, Copy, Debug)]
pub(super) struct Queue {
    pub key: Key,
    pub requests: List,
    /// The serial of the first request, or the lowest there is once that has started. Of two
    /// queues that could take a record, the one with the lower seniority does.
    pub seniority: Serial,
}

/// Whether a receive from before `serial` could take the next record from `route`.
#[inline]
pub(super) fn has_claim(
    queues: &[Queue],
    route: Route,
    serial: Serial,
    sources: Option<&RankSet>,
) -> bool {
    queues.iter().any(|queue| queue.key.hears(route, sources) && queue.seniority < serial)
}

/// As much of a request as decides its turn.
#[derive(Clone, Copy)]
struct Entry {
    serial: Serial,
    next: SlotId,
    is_receive: bool,
    /// Whether it is a receive that has yet to start, and the tag that it wants if so.
    is_waiting: bool,
    tag: Option<Tag>,
}

impl Entry {
    #[inline]
    fn of(&Slot { serial, next, ref state, .. }: &Slot<'_>) -> Entry {
        let send = Entry { serial, next, is_receive: false, is_waiting: false, tag: None };
        let State::Receiving(it) = state else { return send };
        Entry { is_receive: true, is_waiting: it.started_on().is_none(), tag: it.tag(), ..send }
    }

    fn waits_for(&self, tag: Tag) -> bool {
        self.is_waiting && self.tag.is_none_or(|wanted| wanted == tag)
    }
}

/// The request that is being stepped, and the slots on either side of it.
#[derive(Clone, Copy)]
pub(super) struct Others<'a, 'b> {
    before: &'a [Slot<'b>],
    own: Entry,
    after: &'a [Slot<'b>],
}

impl<'a, 'b> Others<'a, 'b> {
    /// For a call that is no request, and so comes after them all.
    pub fn all(slots: &'a [Slot<'b>]) -> Self {
        let (serial, next) = (Serial(u64::MAX), SlotId(0));
        let own = Entry { serial, next, is_receive: false, is_waiting: false, tag: None };
        Others { before: slots, own, after: &[] }
    }

    #[inline]
    pub fn around(slots: &'a mut [Slot<'b>], id: SlotId) -> (&'a mut Slot<'b>, Self) {
        let Some((before, [slot, after @ ..])) = slots.split_at_mut_checked(id.0) else {
            panic!("no such slot")
        };
        let own = Entry::of(slot);
        (slot, Others { before, own, after })
    }

    fn get(&self, id: SlotId) -> (SlotId, Entry) {
        let after = || self.after.get(id.0.checked_sub(self.before.len() + 1)?);
        (id, self.before.get(id.0).or_else(after).map_or(self.own, Entry::of))
    }

    fn first_waiting_for(&self, queue: &Queue, tag: Tag) -> Option<(SlotId, Entry)> {
        let head = queue.requests.head()?;
        let next = |(_, it): &(SlotId, Entry)| (it.next != head).then(|| self.get(it.next));
        iter::successors(Some(self.get(head)), next).find(|(_, it)| it.waits_for(tag))
    }

    /// See [`Layer::claim`]. It also gives the earliest receive that wants the message, if that is
    /// a later one.
    /// Receives `below` cannot know of them, so those claim their whole lanes.
    pub fn claim(
        &self,
        queues: &[Queue],
        below: &impl Layer,
        route: Route,
        tag: Option<Tag>,
    ) -> (Claim, Option<SlotId>) {
        let mut queues = queues.iter().filter(|queue| queue.key.hears(route, below.sources()));
        let first = match tag {
            _ if below.is_receiving(route) => return (Claim::Earlier, None),
            None if queues.any(|it| it.seniority == Serial(0)) => return (Claim::Earlier, None),
            None => None,
            Some(tag) => {
                queues.filter_map(|it| self.first_waiting_for(it, tag)).min_by_key(|it| it.1.serial)
            }
        };
        match first {
            Some((_, it)) if it.serial < self.own.serial => (Claim::Earlier, None),
            Some((id, it)) if it.serial > self.own.serial => (Claim::Later, Some(id)),
            _ => (Claim::None, None),
        }
    }
}

/// The layer as one request sees it: only those that were posted before it are in its way.
pub(super) struct Behind<'a, 'b, P> {
    below: &'a mut P,
    queues: &'a [Queue],
    others: Others<'a, 'b>,
    /// Whether the user is waiting for it, and so will post nothing more until it ends.
    pub is_awaited: bool,
    claimant: Cell<Option<SlotId>>,
}

impl<'a, 'b, P> Behind<'a, 'b, P> {
    #[inline]
    pub fn new(below: &'a mut P, queues: &'a [Queue], others: Others<'a, 'b>) -> Self {
        Behind { below, queues, others, is_awaited: false, claimant: Cell::new(None) }
    }

    /// A later receive that wants a message which the request has come across.
    #[inline]
    pub fn claimant(&self) -> Option<SlotId> {
        self.claimant.get()
    }
}

impl<P: Layer> Layer for Behind<'_, '_, P> {
    on_top_of!(below: P, advance, matcher, sources);

    /// A receive asks this of its own rank, for which a later send counts too.
    #[inline]
    fn is_sending(&self, route: Route) -> bool {
        let Entry { serial, is_receive, .. } = self.others.own;
        let counts = |it: &Queue| is_receive || it.seniority < serial;
        is_receive && !self.is_awaited
            || self.queues.iter().any(|it| it.key == Key::To(route) && counts(it))
            || self.below.is_sending(route)
    }

    #[inline]
    fn is_receiving(&self, route: Route) -> bool {
        has_claim(self.queues, route, self.others.own.serial, self.sources())
            || self.below.is_receiving(route)
    }

    #[inline]
    fn claim(&self, route: Route, tag: Option<Tag>) -> Claim {
        let (claim, claimant) = self.others.claim(self.queues, self.below, route, tag);
        self.claimant.set(claimant.or(self.claimant.get()));
        claim
    }
}
