//! Attaching, leaving and restarting: how ranks learn of each other's lives.
//!
//! Memory may hold anything at the start, even a whole earlier run, so nothing in it is believed
//! until it answers something new. Each attachment picks a *life* that no one has greeted yet, and
//! two ranks are connected once each has greeted the other's life.

use super::chunks::Chunks;
use super::doorbell::ring_if_asleep;
use super::inbound::Inbound;
use super::table::LayoutOf;
use super::{Channel, Local, Table};
use crate::memory::flags::{Greeting, LaneFlag, Signals};
use crate::memory::header::{Description, Life, Phase, Presence};
use crate::memory::layout::{Flag, LaneId, MAX_LANES, MIN_LINE};
use crate::memory::lines::Lines;
use crate::memory::shape::LayOut;
use crate::platform::Memory;
use crate::protocol::standing::Health;
use crate::protocol::{Progress, Route, ServiceState, Step};
use crate::{Error, Geometry, Port, Rank, Source};

/// A busy rank checks on one peer for this many of its own transfers.
const PATROL_INTERVAL: u8 = 64;

/// How a rank ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Exit {
    /// It finished its work. Only calls that need it fail.
    Left,
    /// It panicked or was killed. A receive from any source reports this too, once.
    Failed,
}

/// Tells all the other ranks that `rank` has ended.
///
/// Call it from that rank's panic handler, or from a supervisor once the rank has stopped. It takes
/// no lock and never waits. Ranks that are not in `memory` are passed over.
pub fn mark(memory: &impl Memory, geometry: Geometry, rank: Rank, port: &impl Port, exit: Exit) {
    let has_header = |rank: &Rank| memory.mpb_len(*rank) >= geometry.line_size().max(MIN_LINE);
    if has_header(&rank) {
        let phase = if exit == Exit::Left { Phase::Left } else { Phase::Failed };
        Presence::new(Presence::of(memory, rank).life(), phase).announce(memory, rank);
        for peer in Rank::all(geometry.ranks()).filter(has_header) {
            ring_if_asleep(memory, port, peer);
        }
    }
}

/// A peer has attached with another version or geometry.
struct OtherLayout;

const fn first_route(peer: Rank) -> Route {
    Route { peer, lane: LaneId::FIRST }
}

impl<M: Memory, P: Port, T: Table> Local<M, P, T> {
    /// Checks the arguments for `new`.
    #[inline]
    pub(crate) fn check(
        memory: &M,
        table: &mut T,
        shape: &T::Shape,
        rank: Rank,
    ) -> Result<LayoutOf<T>, Error> {
        let (geometry, layout) = (shape.geometry(), shape.lay_out()?);
        let ranks = geometry.ranks();
        if rank.index() >= ranks {
            return Err(Error::NoSuchRank { rank, ranks });
        }
        let (len, needed) = (table.channels().len(), geometry.channels());
        if len < needed {
            return Err(Error::TooFewChannels { len, needed });
        }
        for rank in Rank::all(ranks) {
            let (len, needed) = (memory.mpb_len(rank), geometry.mpb_size());
            if len < needed {
                return Err(Error::MpbTooSmall { rank, len, needed });
            }
        }
        let line_size = geometry.line_size();
        if let Some(cache_line) = memory.cache_line().misfit(line_size) {
            return Err(Error::CacheLineMisfit { cache_line, line_size });
        }
        Ok(layout)
    }

    /// Nothing is written until `begin_attach`.
    #[inline]
    pub(crate) fn new(memory: M, port: P, table: T, layout: LayoutOf<T>, rank: Rank) -> Self {
        Local {
            memory,
            port,
            table,
            layout,
            rank,
            presence: Presence::new(Life(0), Phase::Attaching),
            chunks: Chunks::ALL_FREE,
            turns: [Rank(0); MAX_LANES],
            service_state: ServiceState::ZERO,
            unsettled: None,
            last_sent: None,
            dozers: 0,
            patrol: (rank, 0),
        }
    }

    /// Starts a new life, and says so in the header.
    pub(crate) fn begin_attach(&mut self) {
        self.table.channels().fill(Channel::UNUSED);
        // A header that changes after this belongs to a live rank. Of two ranks that disagree, the
        // one that looked first sees the other's change.
        for peer in self.peers() {
            self.channel(first_route(peer)).life = Presence::of(&self.memory, peer).life();
        }
        let mut life = self.channel(first_route(self.rank)).life;
        if life == Life(0) {
            // A reset may have cleared this rank's MPB, but not what it last told a peer.
            let told =
                self.layout.flag(self.rank.next(self.layout.ranks()), self.rank, Flag::Greeting);
            life = Greeting::from_word(self.memory.poll(told)).writer;
        }
        life = life.next();
        for _ in self.peers() {
            if !self.peers().any(|peer| self.greeting_from(peer).reader == life) {
                break;
            }
            life = life.next();
        }
        self.description().stage(&self.memory, self.rank);
        self.announce_to_all(Presence::new(life, Phase::Attaching));
    }

    /// Done once every peer is connected or known to be gone. One with another layout is `Absent`.
    pub(crate) fn step_attach(&mut self) -> Step<()> {
        let (believe_marks, mut has_news) = (self.can_believe_marks(), false);
        for peer in self.peers() {
            let Ok(is_news) = self.meet(peer, believe_marks) else {
                // Change the header once more, in case the peer has not seen it change.
                self.presence = Presence::new(self.presence.life().next(), Phase::Attaching);
                return Err(Error::Absent(peer));
            };
            has_news |= is_news;
        }
        if self.missing_peer().is_some() {
            return Ok(Progress::advanced_if(has_news));
        }
        let running = Presence::new(self.presence.life(), Phase::Running);
        // A peer may be waiting for this before it believes a mark.
        self.announce_to_all(running.with_asleep(self.presence.is_asleep()));
        Ok(Progress::Done(()))
    }

    /// Tells the peers that attaching failed, and says what is best reported for `error`.
    pub(crate) fn fail_attach(&mut self, mut error: Error) -> Error {
        if let Error::Absent(peer) | Error::TimedOut(Source::Rank(peer)) = error {
            let theirs = Description::of(&self.memory, peer);
            error = self.description().mismatch(peer, &theirs).unwrap_or(Error::Absent(peer));
        }
        self.announce_to_all(Presence::new(self.presence.life(), Phase::Failed));
        error
    }

    pub(crate) fn missing_peer(&mut self) -> Option<Rank> {
        self.peers().find(|&peer| matches!(self.health(peer), Health::Unknown | Health::Joining))
    }

    /// A mark on a rank that has not answered may be left over from an earlier run. It is not if
    /// the memory was zeroed, or once a live rank has finished attaching, as that one met everybody.
    fn can_believe_marks(&mut self) -> bool {
        self.memory.is_supervised()
            || self.peers().any(|peer| {
                let Channel { is_connected, life, .. } = *self.channel(first_route(peer));
                is_connected && Presence::of(&self.memory, peer).is_running(life)
            })
    }

    /// Whether a record may be sent on `route`.
    #[inline(always)]
    pub(super) fn is_reachable(&mut self, route: Route) -> bool {
        let presence = Presence::of(&self.memory, route.peer);
        let channel = self.channel(route);
        channel.standing.health() == Health::Up && presence.is_running(channel.life)
            || self.is_reachable_after_all(route)
    }

    /// A peer that turns out to have answered is sent to at once: nothing would wake a sender that
    /// went to sleep on that news. One that turns out to have restarted must be reported first.
    #[cold]
    fn is_reachable_after_all(&mut self, route: Route) -> bool {
        let life = self.channel(route).life;
        self.watch_peer(route.peer);
        self.health(route.peer) == Health::Up && self.channel(route).life == life
    }

    /// Keeps a rank that never waits from missing a restart, which is waiting for its greeting.
    #[inline]
    pub(super) fn patrol(&mut self) -> bool {
        self.patrol.1 = self.patrol.1.wrapping_add(1);
        self.patrol.1.is_multiple_of(PATROL_INTERVAL) && self.watch_next()
    }

    pub(super) fn watch_next(&mut self) -> bool {
        self.patrol.0 = self.patrol.0.next(self.layout.ranks());
        self.watch_peer(self.patrol.0)
    }

    pub(super) fn watch_all(&mut self) -> bool {
        self.peers().fold(false, |news, peer| news | self.watch_peer(peer))
    }

    /// Brings what is known of `peer` up to date, and says if that changed anything.
    pub(super) fn watch_peer(&mut self, peer: Rank) -> bool {
        // Attaching has its own round, which must not miss a mismatch. A rank that comes back with
        // another layout is as good as dead.
        self.presence.phase() == Phase::Running
            && self.meet(peer, true).unwrap_or_else(|_| self.set_health(peer, Health::Failed))
    }

    fn meet(&mut self, peer: Rank, believe_marks: bool) -> Result<bool, OtherLayout> {
        let presence = Presence::of(&self.memory, peer);
        let known = self.channel(first_route(peer));
        let is_new_life = presence.life() != known.life;
        let mut has_news = false;

        if is_new_life || known.standing.health() == Health::Unknown {
            let theirs = Description::of(&self.memory, peer);
            if theirs.is_same(&self.description()) {
                self.greet(peer, presence.life());
                has_news = true;
            } else if is_new_life && theirs.is_header() {
                return Err(OtherLayout);
            }
        }
        if self.health(peer) == Health::Joining {
            has_news |= self.connect_if_greeted(peer);
        }
        let end = match presence.phase() {
            Phase::Left => Health::Left,
            Phase::Failed => Health::Failed,
            _ => return Ok(has_news),
        };
        let known = self.channel(first_route(peer));
        if (believe_marks || known.is_connected) && !known.standing.has_failed() {
            has_news |= self.set_health(peer, end);
        }
        Ok(has_news)
    }

    /// Forgets all that was under way with `peer`, and tells its new `life` so.
    fn greet(&mut self, peer: Rank, life: Life) {
        let is_restart = self.presence.phase() == Phase::Running;
        for lane in self.layout.lanes() {
            let route = Route { peer, lane };
            self.write_off(route);
            // Any position will do to start from. Keeping the credit and the refusal that are there
            // means that a peer that has not yet noticed this life never sees a receipt appear.
            let own_flag = self.layout.flag(peer, self.rank, Flag::Lane(lane));
            let LaneFlag { credit, signals } = LaneFlag::from_word(self.memory.poll(own_flag));
            let channel = self.channel(route);
            channel.inbound = Inbound::at(credit);
            channel.flag.signals = signals & Signals::REFUSING;
            channel.life = life;
            channel.is_connected = false;
            channel.standing.set_health(Health::Joining);
            if is_restart {
                channel.standing.note_restart();
            }
            self.store_flag(route);
        }
        self.stage_bakery(peer, life);
        let greeting = Greeting { writer: self.presence.life(), reader: life };
        self.memory.signal(self.layout.flag(peer, self.rank, Flag::Greeting), greeting.to_word());
        self.ring_if_asleep(peer);
    }

    fn connect_if_greeted(&mut self, peer: Rank) -> bool {
        let life = self.channel(first_route(peer)).life;
        if self.greeting_from(peer) != (Greeting { writer: life, reader: self.presence.life() }) {
            return false;
        }
        for lane in self.layout.lanes() {
            let route = Route { peer, lane };
            let position = self.read_flag(route).credit;
            let channel = self.channel(route);
            channel.outbound.start_at(position);
            channel.is_connected = true;
        }
        self.set_health(peer, Health::Up)
    }

    /// Says whether that was a change.
    fn set_health(&mut self, peer: Rank, health: Health) -> bool {
        let is_change = self.health(peer) != health;
        for lane in self.layout.lanes().filter(|_| is_change) {
            let route = Route { peer, lane };
            self.channel(route).standing.set_health(health);
            self.write_off(route);
        }
        is_change
    }

    #[inline(always)]
    fn health(&mut self, peer: Rank) -> Health {
        self.channel(first_route(peer)).standing.health()
    }

    fn peers(&self) -> impl Iterator<Item = Rank> + use<M, P, T> {
        Rank::all(self.layout.ranks())
    }

    fn greeting_from(&self, peer: Rank) -> Greeting {
        Greeting::from_word(self.memory.poll(self.layout.flag(self.rank, peer, Flag::Greeting)))
    }

    fn description(&self) -> Description {
        Description::new(self.layout.geometry_words())
    }

    pub(super) fn announce(&mut self, presence: Presence) {
        self.presence = presence;
        presence.announce(&self.memory, self.rank);
    }

    fn announce_to_all(&mut self, presence: Presence) {
        self.announce(presence);
        for peer in self.peers() {
            self.ring_if_asleep(peer);
        }
    }
}

impl<M: Memory, P: Port, T: Table> Drop for Local<M, P, T> {
    fn drop(&mut self) {
        if let Some(peer) = self.unsettled {
            self.ring_if_asleep(peer);
        }
        // A launcher knows better how the rank ended, and so does a mark or a later life.
        if !self.memory.is_supervised()
            && Presence::of(&self.memory, self.rank).is_running(self.presence.life())
        {
            self.announce_to_all(Presence::new(self.presence.life(), Phase::Left));
        }
    }
}
