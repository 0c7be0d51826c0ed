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
mod table;
mod window;

use core::fmt;
use core::ops::Range;

use self::bakery::LockState;
use self::chunks::Chunks;
use self::inbound::{Inbound, Place};
use self::outbound::Outbound;
pub use self::peers::{Exit, mark};
use self::table::LayoutOf;
pub use self::table::{Channels, Table};
use super::ServiceState;
use super::standing::Standing;
use super::wire::{Corrupt, Express, Label, Receipt, Record, Route, Wire};
use crate::memory::flags::{LaneFlag, Position, Signals};
use crate::memory::header::{Life, Presence};
use crate::memory::layout::{Flag, LaneId, Layout, MAX_LANES};
use crate::memory::lines::Lines;
use crate::memory::parts::Data;
use crate::platform::Memory;
use crate::{Port, Rank, Source, Tag};

/// A rank's private state for one lane to and from one peer.
#[derive(Clone, Copy, Debug)]
// So that a table is cleared by words.
#[repr(align(4))]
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
    lock: LockState,
}

impl Channel {
    pub(crate) const UNUSED: Channel = Channel {
        outbound: Outbound::UNUSED,
        inbound: Inbound::at(Position(0)),
        flag: LaneFlag { credit: Position(0), signals: Signals::empty() },
        life: Life(0),
        is_connected: false,
        standing: Standing::UNKNOWN,
        lock: LockState::UNUSED,
    };
}

#[inline(always)]
fn channel_index(layout: &Layout, route: Route) -> usize {
    layout.channel(route.peer, route.lane)
}

/// The [`Platform`](crate::Platform) of a rank whose peers all share memory with it.
// In this order, as the loads of a Cortex-M0 reach only 32 to 128 bytes from the start.
#[repr(C)]
pub struct Local<M: Memory, P: Port, T: Table> {
    memory: M,
    rank: Rank,
    /// The peer that may have gone to sleep without seeing what this rank last did.
    unsettled: Option<Rank>,
    /// The peer whose health is checked next, and the count that paces those checks.
    patrol: (Rank, u8),
    /// Where this rank last sent by the express path, if it has received nothing since.
    last_sent: Option<Route>,
    /// This rank's own copy of what its header says.
    presence: Presence,
    /// How many waits want the doorbell rung.
    dozers: u32,
    layout: LayoutOf<T>,
    table: T,
    service_state: ServiceState,
    chunks: Chunks,
    turns: [Rank; MAX_LANES],
    port: P,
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
    #[inline(never)]
    fn write_flag(&mut self, route: Route) {
        self.store_flag(route);
        self.notify(route.peer);
    }

    /// As `write_flag`, but wakes no one.
    fn store_flag(&mut self, route: Route) {
        let channel = self.channel(route);
        channel.flag.credit = channel.inbound.position();
        let word = channel.flag.to_word();
        self.memory.signal(self.layout.flag(route.peer, self.rank, Flag::Lane(route.lane)), word);
    }

    /// Raises or lowers one signal, and tells the peer if that is a change.
    #[inline]
    fn set_signal(&mut self, route: Route, signal: Signals, raised: bool) {
        let signals = &mut self.channel(route).flag.signals;
        if signals.intersects(signal) != raised {
            signals.toggle(signal);
            self.write_flag(route);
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

    #[inline(always)]
    fn standing(&mut self, route: Route) -> &mut Standing {
        &mut self.channel(route).standing
    }

    #[inline]
    fn turn(&mut self, lane: LaneId) -> &mut Rank {
        &mut self.turns[lane.index()]
    }

    #[inline]
    fn service_state(&mut self) -> &mut ServiceState {
        &mut self.service_state
    }

    fn offer(
        &mut self,
        route: Route,
        label: Label,
        rest: impl Data,
    ) -> Result<Option<usize>, Corrupt> {
        match rest.parts().as_one() {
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
    fn take(&mut self, route: Route, record: &Record<Place>, into: &mut [u8]) {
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

    #[cfg_attr(target_pointer_width = "64", inline(always))]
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
