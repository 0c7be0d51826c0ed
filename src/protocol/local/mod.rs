//! Lanes through the MPBs.

mod bakery;
mod chunks;
mod doorbell;
mod express;
mod fast_box;
mod in_place;
mod inbound;
mod outbound;
mod peers;
mod window;

use core::fmt;
use core::ops::Range;

use self::chunks::Chunks;
use self::inbound::{Inbound, Place};
use self::outbound::Outbound;
pub use self::peers::{Exit, mark};
use super::meeting::Attendance;
use super::standing::Standing;
use super::wire::{Corrupt, Express, Label, Receipt, Record, Route, Wire};
use crate::memory::flags::{LaneFlag, Position, Signals};
use crate::memory::header::{Life, Presence};
use crate::memory::layout::{Flag, LaneId, Layout, MAX_LANES};
use crate::memory::lines::Lines;
use crate::memory::parts::Parts;
use crate::platform::Memory;
use crate::{Port, Rank, Source, Tag};

/// A rank's private state for one lane to and from one peer.
#[derive(Clone, Copy, Debug)]
pub struct Channel {
    outbound: Outbound,
    inbound: Inbound,
    /// This rank's own copy of the flag that it last wrote.
    flag: LaneFlag,
    /// The life in which the peer was last seen.
    life: Life,
    /// Whether the peer greeted this rank in that life. It stays so once the peer is gone.
    is_connected: bool,
    standing: Standing,
}

impl Channel {
    pub(crate) const UNUSED: Channel = Channel {
        outbound: Outbound::at(Position(0)),
        inbound: Inbound::at(Position(0)),
        flag: LaneFlag { credit: Position(0), signals: Signals::empty() },
        life: Life(0),
        is_connected: false,
        standing: Standing::UNKNOWN,
    };
}

#[inline(always)]
fn channel_index(layout: &Layout, route: Route) -> usize {
    route.lane.index() * layout.ranks() + route.peer.index()
}

/// Room for a rank's private state. `N` is at least [`Geometry::channels`](crate::Geometry::channels).
#[derive(Debug)]
pub struct Channels<const N: usize>([Channel; N]);

impl<const N: usize> Channels<N> {
    /// An unused table.
    pub const fn new() -> Self {
        Channels([Channel::UNUSED; N])
    }
}

impl<const N: usize> Default for Channels<N> {
    fn default() -> Self {
        Self::new()
    }
}

/// Something that holds a rank's channels.
pub trait Table {
    fn channels(&mut self) -> &mut [Channel];
}

impl<const N: usize> Table for Channels<N> {
    #[inline]
    fn channels(&mut self) -> &mut [Channel] {
        &mut self.0
    }
}

impl<T: Table> Table for &mut T {
    #[inline]
    fn channels(&mut self) -> &mut [Channel] {
        T::channels(self)
    }
}

#[cfg(any(feature = "hosted", feature = "sim"))]
impl Table for std::boxed::Box<[Channel]> {
    #[inline]
    fn channels(&mut self) -> &mut [Channel] {
        self
    }
}

/// The [`Platform`](crate::Platform) of a rank whose peers all share memory with it.
pub struct Local<M: Memory, P: Port, T: Table> {
    memory: M,
    port: P,
    table: T,
    layout: Layout,
    rank: Rank,
    /// This rank's own copy of what its header says.
    presence: Presence,
    chunks: Chunks,
    turns: [Rank; MAX_LANES],
    attendance: Attendance,
    /// The peer that may have gone to sleep without seeing what this rank last did.
    unsettled: Option<Rank>,
    /// Where this rank last sent by the express path, if it has received nothing since.
    last_sent: Option<Route>,
    /// How many waits want the doorbell rung.
    dozers: u16,
    /// The peer whose health is checked next, and the count that paces those checks.
    patrol: (Rank, u8),
}

impl<M: Memory, P: Port, T: Table> Local<M, P, T> {
    #[inline(always)]
    fn channel(&mut self, route: Route) -> &mut Channel {
        &mut self.table.channels()[channel_index(&self.layout, route)]
    }

    /// What the peer says about the lane.
    #[inline]
    fn read_flag(&self, Route { peer, lane }: Route) -> LaneFlag {
        LaneFlag::from_word(self.memory.poll(self.layout.flag(self.rank, peer, Flag::Lane(lane))))
    }

    /// Tells the peer this rank's signals, and how far it has read.
    fn write_flag(&mut self, route: Route, signals: Signals) {
        self.store_flag(route, signals);
        self.notify(route.peer);
    }

    /// As `write_flag`, but wakes no one.
    fn store_flag(&mut self, route: Route, signals: Signals) {
        let channel = self.channel(route);
        channel.flag = LaneFlag { credit: channel.inbound.position(), signals };
        let word = channel.flag.to_word();
        self.memory.signal(self.layout.flag(route.peer, self.rank, Flag::Lane(route.lane)), word);
    }

    /// Raises or lowers one signal, and tells the peer if that is a change.
    #[inline]
    fn set_signal(&mut self, route: Route, signal: Signals, raised: bool) {
        let signals = self.channel(route).flag.signals;
        if signals.contains(signal) != raised {
            self.write_flag(route, signals ^ signal);
        }
    }
}

impl<M: Memory, P: Port, T: Table> Wire for Local<M, P, T> {
    type Port = P;
    type Place = Place;

    #[inline]
    fn port(&self) -> &P {
        &self.port
    }

    #[inline]
    fn port_mut(&mut self) -> &mut P {
        &mut self.port
    }

    #[inline]
    fn layout(&self) -> &Layout {
        &self.layout
    }

    #[inline]
    fn rank(&self) -> Rank {
        self.rank
    }

    #[inline]
    fn ranks(&self) -> usize {
        self.layout.ranks()
    }

    #[inline]
    fn eager_limit(&self) -> usize {
        fast_box::capacity(&self.layout)
    }

    #[inline]
    fn standing(&mut self, route: Route) -> &mut Standing {
        &mut self.channel(route).standing
    }

    #[inline]
    fn turn(&mut self, lane: LaneId) -> &mut Rank {
        &mut self.turns[lane.index()]
    }

    #[inline]
    fn attendance(&mut self) -> &mut Attendance {
        &mut self.attendance
    }

    fn offer(
        &mut self,
        route: Route,
        label: Label,
        rest: Parts<'_>,
    ) -> Result<Option<usize>, Corrupt> {
        match rest.as_one() {
            Some(all) if self.send_whole(route, label, all) => Ok(Some(all.len())),
            _ => self.send_record(route, label, rest),
        }
    }

    #[inline(always)]
    fn send_express(&mut self, route: Route, label: Label, data: &[u8]) -> bool {
        self.send_whole(route, label, data)
    }

    #[inline(always)]
    fn take_express(
        &mut self,
        route: Route,
        buffer: &mut [u8],
        accepts: impl FnOnce(Tag, usize) -> bool,
    ) -> Express {
        self.take_whole(route, buffer, accepts)
    }

    #[inline]
    fn find_unquiet(&mut self, lane: LaneId, peers: Range<u8>) -> Option<Rank> {
        self.first_unquiet(lane, peers)
    }

    fn receipt(&mut self, route: Route) -> Result<Receipt, Corrupt> {
        self.read_receipt(route)
    }

    fn cut(&mut self, route: Route) {
        self.set_signal(route, Signals::CUT, true);
    }

    #[inline(always)]
    fn peek(&mut self, route: Route) -> Result<Option<Record<Place>>, Corrupt> {
        self.next_record(route)
    }

    #[inline(always)]
    fn take(&mut self, route: Route, record: Record<Place>, into: &mut [u8]) {
        self.take_record(route, record, into);
    }

    fn in_place_limit(&self) -> usize {
        self.eager_limit().max(self.layout.chunk_size())
    }

    #[inline]
    fn reserve(&mut self, route: Route, len: usize) -> Result<Option<Place>, Corrupt> {
        self.find_place(route, len)
    }

    #[inline]
    fn write_in(&mut self, route: Route, place: Place, offset: usize, bytes: &[u8]) {
        self.write_in_place(route, place, offset, bytes);
    }

    #[inline]
    fn deliver(&mut self, route: Route, place: Place, tag: Tag, len: usize) -> bool {
        self.publish_place(route, place, tag, len)
    }

    #[inline]
    fn read_in(&mut self, route: Route, place: Place, offset: usize, into: &mut [u8]) {
        self.read_in_place(route, place, offset, into);
    }

    fn refuse(&mut self, route: Route) {
        self.set_signal(route, Signals::REFUSING, true);
    }

    fn was_cut(&mut self, route: Route) -> bool {
        self.read_flag(route).signals.contains(Signals::CUT)
    }

    fn watch(&mut self, peers: Source) -> bool {
        match peers {
            Source::Any => self.watch_all(),
            Source::Rank(peer) => self.watch_peer(peer) | self.watch_next(),
        }
    }

    #[inline(always)]
    fn settle(&mut self) -> bool {
        if let Some(peer) = self.unsettled.take() {
            self.ring_if_asleep(peer);
        }
        self.patrol()
    }

    fn doze(&mut self) {
        self.add_dozer();
    }

    fn rouse(&mut self) {
        self.remove_dozer();
    }
}

impl<M: Memory, P: Port, T: Table> fmt::Debug for Local<M, P, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Local").field("rank", &self.rank).finish_non_exhaustive()
    }
}
