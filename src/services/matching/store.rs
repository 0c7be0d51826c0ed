//! Messages that a receive by tag has taken off their lane, to get at those behind them.
//!
//! They lie in the order of their arrival, each as a header and its bytes. One that is received
//! leaves a gap. A search joins the gaps that it crosses, and all are closed when room is short.

use core::fmt;

use zerocopy::{IntoBytes, transmute};

use crate::memory::layout::Route;
use crate::parts::progress::Progress;
use crate::parts::record::{Decision, Fault, Record};
use crate::protocol::layer::Pattern;
use crate::protocol::{Receive, Topology};
use crate::ring::Session;
use crate::{Envelope, Error, Lane, Rank, Tag};

const HEADER: usize = 16;
/// The lane of a gap.
const GAP: Lane = Lane(u8::MAX);

/// Room for the messages that arrive before the receive with their tag. Each takes its length and
/// 16 bytes. See [`Endpoint::matching`](crate::Endpoint::matching).
///
/// It keeps them from one use to the next, so keep it for as long as the endpoint.
pub struct Unexpected<B> {
    index: Index,
    bytes: B,
}

impl<B: AsMut<[u8]>> Unexpected<B> {
    /// Keeps them in `bytes`: an array, a slice or a `Vec`. What those hold does not matter.
    pub const fn new(bytes: B) -> Self {
        Unexpected { index: Index::EMPTY, bytes }
    }

    /// How many messages wait in it.
    pub fn len(&self) -> usize {
        self.index.whole
    }

    /// Whether none does.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub(crate) fn store(&mut self) -> Store<'_> {
        Store { index: &mut self.index, bytes: self.bytes.as_mut() }
    }
}

impl<B> fmt::Debug for Unexpected<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Unexpected").field("len", &self.index.whole).finish_non_exhaustive()
    }
}

#[derive(Debug)]
pub(crate) struct Index {
    /// Where the oldest message starts, and the latest ends.
    start: usize,
    end: usize,
    /// The bytes between those that are not in gaps.
    used: usize,
    /// How many messages are all there, and how many are still arriving.
    whole: usize,
    partial: usize,
    /// Changes whenever a message becomes whole.
    pub arrivals: u32,
    /// No message that is still arriving starts before this.
    partial_from: usize,
    /// No whole message before this offset matches, so a long wait looks at each message once.
    searched: Option<(Pattern, usize)>,
    /// The receive of the call that is waiting, and the lane on which it has started. Requests take
    /// their steps in between, and leave its message to it.
    pub waiting: Option<(Pattern, Option<Route>)>,
}

impl Index {
    const EMPTY: Index = Index {
        start: 0,
        end: 0,
        used: 0,
        whole: 0,
        partial: 0,
        arrivals: 0,
        partial_from: 0,
        searched: None,
        waiting: None,
    };

    fn count_whole(&mut self) {
        (self.whole, self.arrivals) = (self.whole + 1, self.arrivals.wrapping_add(1));
    }
}

/// A message in the store.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Entry {
    pub at: usize,
    pub envelope: Envelope,
    lane: Lane,
    /// The bytes that have arrived.
    filled: usize,
    session: Session,
    /// How far its lane had been read when the last of those arrived.
    position: u16,
}

impl Entry {
    fn end(&self) -> usize {
        self.at + HEADER + self.envelope.len
    }

    fn route(&self, transport: &impl Topology) -> Option<Route> {
        let lane = transport.layout().user_lane(self.lane).ok()?;
        (self.envelope.from.index() < transport.ranks())
            .then_some(Route { peer: self.envelope.from, lane })
    }

    /// Whether either rank has restarted since.
    fn is_void(&self, transport: &mut (impl Receive + Topology)) -> bool {
        self.route(transport)
            .is_none_or(|route| transport.peer_state(route).session != self.session)
    }

    fn is_partial(&self) -> bool {
        self.lane != GAP && self.filled < self.envelope.len
    }
}

/// An [`Unexpected`], whatever its bytes are in.
pub struct Store<'a> {
    pub(crate) index: &'a mut Index,
    bytes: &'a mut [u8],
}

impl Store<'_> {
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.index.used == 0
    }

    /// The oldest whole message that matches.
    pub(crate) fn find(
        &mut self,
        transport: &mut (impl Receive + Topology),
        pattern: &Pattern,
    ) -> Option<Entry> {
        let entry = self.search(pattern)?;
        if !entry.is_void(transport) {
            return Some(entry);
        }
        self.remove_void(transport);
        self.search(pattern)
    }

    fn remove_void(&mut self, transport: &mut (impl Receive + Topology)) {
        let mut from = 0;
        while let Some(entry) = {
            self.entries(from)
                .find(|it| it.lane != GAP && !it.is_partial() && it.is_void(transport))
        } {
            (self.index.whole, from) = (self.index.whole - 1, entry.end());
            self.remove(entry);
        }
    }

    fn search(&mut self, pattern: &Pattern) -> Option<Entry> {
        let searched = self.index.searched.filter(|(earlier, _)| earlier == pattern);
        let mut from = searched.map_or(0, |(_, offset)| offset);
        let mut gap: Option<Entry> = None;
        let found = loop {
            let Some(entry) = self.entries(from).next() else { break None };
            if !entry.is_partial()
                && pattern.matches(entry.envelope.from, entry.lane, entry.envelope.tag)
            {
                break Some(entry);
            }
            from = entry.end();
            gap = (entry.lane == GAP)
                .then(|| gap.and_then(|it| self.join(it, entry)).unwrap_or(entry));
        };
        self.index.searched = Some((*pattern, found.map_or(self.index.end, |it| it.at)));
        found
    }

    /// Makes `gap` reach over the `next` one. That keeps its header, as an offset may name it.
    fn join(&mut self, mut gap: Entry, next: Entry) -> Option<Entry> {
        gap.envelope.len = u32::try_from(next.end() - gap.at - HEADER).ok()? as usize;
        self.write(gap);
        Some(gap)
    }

    /// Moves the message just found `at` that offset to `buffer`, which has room.
    pub(crate) fn move_out(&mut self, at: usize, buffer: &mut [u8]) {
        let entry = self.read(at);
        buffer[..entry.envelope.len].copy_from_slice(&self.bytes[entry.at + HEADER..entry.end()]);
        self.index.whole -= 1;
        self.remove(entry);
    }

    /// Whether the next record from `route` belongs to a message in here.
    #[inline]
    pub(crate) fn is_filling(&self, route: Route) -> bool {
        let is_from = |it: Entry| (it.envelope.from, it.lane) == (route.peer, route.lane.to_user());
        self.index.partial > 0 && self.partials().any(is_from)
    }

    /// Takes in `record`, which has just been peeked and starts a message. [`advance`](Self::advance)
    /// fetches any more of it.
    pub(crate) fn keep(
        &mut self,
        transport: &mut (impl Receive + Topology),
        route: Route,
        record: Record,
    ) -> Result<(), Error> {
        let (envelope, capacity) = (record.envelope(route.peer), self.bytes.len());
        let size = envelope.len.saturating_add(HEADER);
        if size > capacity - self.index.used {
            self.remove_void(transport);
        }
        if size > capacity - self.index.used {
            return Err(Error::UnexpectedFull { from: route.peer, len: envelope.len, capacity });
        }
        if size > capacity - self.index.end {
            self.close_gaps();
        }
        let (lane, session) = (route.lane.to_user(), transport.peer_state(route).session);
        let entry =
            Entry { at: self.index.end, envelope, lane, filled: record.len, session, position: 0 };
        let into = &mut self.bytes[entry.at + HEADER..entry.end()];
        if transport.pass(route, &record, Decision::Take, into) {
            self.write(Entry { position: transport.position(route).unwrap_or(0), ..entry });
            (self.index.end, self.index.used) = (entry.end(), self.index.used + size);
            if entry.is_partial() && self.index.partial == 0 {
                self.index.partial_from = entry.at;
            }
            if entry.is_partial() {
                self.index.partial += 1;
            } else {
                self.index.count_whole();
            }
        }
        Ok(())
    }

    /// Gives each message that is still arriving one step, and says if any advanced.
    #[inline]
    pub(crate) fn advance(&mut self, transport: &mut (impl Receive + Topology)) -> bool {
        self.index.partial > 0 && self.each_partial(|store, entry| store.fill(transport, entry))
    }

    /// Forgets what was under way on lanes that other receives may have used since. Their senders
    /// start again.
    pub(crate) fn resume(&mut self, transport: &mut (impl Receive + Topology)) {
        self.index.waiting = None;
        self.each_partial(|_, entry| {
            (transport.position(entry.route(transport)?)? == entry.position)
                .then_some(Progress::Idle)
        });
    }

    /// `step` gives `None` for a message whose end will never come.
    fn each_partial(
        &mut self,
        mut step: impl FnMut(&mut Self, Entry) -> Option<Progress<()>>,
    ) -> bool {
        let (mut advanced, mut from) = (false, self.index.partial_from);
        for _ in 0..self.index.partial {
            let Some(entry) = self.entries(from).find(Entry::is_partial) else { break };
            let progress = step(self, entry);
            (advanced, from) = (advanced | (progress != Some(Progress::Idle)), entry.end());
            match progress {
                Some(Progress::Idle | Progress::Advanced) => continue,
                Some(Progress::Done(())) => {
                    self.index.count_whole();
                    self.index.searched = None;
                }
                None => self.remove(entry),
            }
            self.index.partial -= 1;
        }
        advanced
    }

    fn fill(
        &mut self,
        transport: &mut (impl Receive + Topology),
        entry: Entry,
    ) -> Option<Progress<()>> {
        let route = entry.route(transport).filter(|_| !entry.is_void(transport))?;
        let unfilled = &mut self.bytes[entry.at + HEADER + entry.filled..entry.end()];
        let remaining = unfilled.len();
        let record = match transport.head(route) {
            Ok(record) if !record.label.is_first() && record.remaining == remaining => record,
            Err(Fault::WouldBlock) if transport.peer_state(route).is_untroubled() => {
                return Some(Progress::Idle);
            }
            _ => return None,
        };
        transport.pass(route, &record, Decision::Take, unfilled).then_some(())?;
        let position = transport.position(route).unwrap_or(0);
        self.write(Entry { filled: entry.filled + record.len, position, ..entry });
        Some(if record.len == remaining { Progress::Done(()) } else { Progress::Advanced })
    }

    fn remove(&mut self, entry: Entry) {
        self.write(Entry { lane: GAP, ..entry });
        self.index.used -= entry.end() - entry.at;
        let oldest = self.entries(0).find(|it| it.lane != GAP);
        match oldest {
            Some(oldest) => self.index.start = oldest.at,
            None => (self.index.start, self.index.end, self.index.searched) = (0, 0, None),
        }
    }

    fn close_gaps(&mut self) {
        let (mut from, mut to) = (self.index.start, 0);
        while from < self.index.end {
            let entry = self.read(from);
            if entry.lane != GAP {
                self.bytes.copy_within(from..entry.end(), to);
                to += entry.end() - from;
            }
            from = entry.end();
        }
        let index = &mut *self.index;
        (index.start, index.end, index.partial_from, index.searched) = (0, to, 0, None);
    }

    fn partials(&self) -> impl Iterator<Item = Entry> {
        self.entries(self.index.partial_from).filter(Entry::is_partial).take(self.index.partial)
    }

    fn entries(&self, from: usize) -> impl Iterator<Item = Entry> {
        let at = |offset: usize| (offset < self.index.end).then(|| self.read(offset));
        core::iter::successors(at(from.max(self.index.start)), move |entry| at(entry.end()))
    }

    fn read(&self, at: usize) -> Entry {
        let header: [u8; HEADER] = core::array::from_fn(|index| self.bytes[at + index]);
        let [len, filled, label, origin]: [u32; 4] = transmute!(header);
        let ([from, lane, low, high], tag, position) =
            (origin.to_le_bytes(), (label >> 16) as u16, label as u16);
        let envelope = Envelope { from: Rank(from), tag: Tag(tag), len: len as usize };
        Entry {
            at,
            envelope,
            lane: Lane(lane),
            filled: filled as usize,
            session: Session(u16::from_le_bytes([low, high])),
            position,
        }
    }

    fn write(&mut self, Entry { at, envelope, lane, filled, session, position }: Entry) {
        let words = [
            envelope.len as u32,
            filled as u32,
            u32::from(envelope.tag.0) << 16 | u32::from(position),
            u32::from(session.0) << 16 | u32::from(u16::from_le_bytes([envelope.from.0, lane.0])),
        ];
        self.bytes[at..][..HEADER].copy_from_slice(words.as_bytes());
    }
}

impl fmt::Debug for Store<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.index.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::memory::layout::LaneId;

    #[test]
    fn a_search_past_a_parked_message_crosses_one_gap_however_many_have_gone() {
        let mut unexpected = Unexpected::new([0; 4096]);
        let mut store = unexpected.store();
        let (from, lane) = (Rank(0), LaneId::FIRST);
        for tag in (0..200).map(Tag) {
            let (at, envelope) = (store.index.end, Envelope { from, tag, len: 0 });
            let session = Session(0);
            store.write(Entry {
                at,
                envelope,
                lane: lane.to_user(),
                filled: 0,
                session,
                position: 0,
            });
            (store.index.end, store.index.used) = (at + HEADER, store.index.used + HEADER);
            store.index.count_whole();
            if tag != Tag(0) {
                let pattern = Pattern { source: from.into(), lane, tag: Some(tag), among: None };
                let found = store.search(&pattern).unwrap();
                assert!(found.at == at && store.entries(0).count() <= 3);
                store.move_out(found.at, &mut []);
            }
        }
    }
}
