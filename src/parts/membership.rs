//! Attaching, leaving and restarting: how ranks learn of each other's incarnations.
//!
//! Memory may hold anything at the start, even a whole earlier run, so nothing in it is believed
//! until it answers something new. Each attachment picks an incarnation that no word in its flag
//! lines is addressed to, and a peer is up once it has greeted that one.

use super::peer_state::{Health, PeerState};
use crate::Rank;
use crate::memory::flags::{Session, greeter, greeting, is_addressed};
use crate::memory::header::{Description, Incarnation, Phase, Presence, set_asleep};
use crate::memory::layout::{Flag, Layout};
use crate::memory::lines::Lines;
use crate::platform::Memory;

/// A busy rank checks on one peer for this many of its own calls.
const CALLS_PER_CHECK: u8 = 64;

/// This rank's own part in the job.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Membership {
    rank: Rank,
    /// A mark on a rank that has not answered may be left over from an earlier run. It is not if the
    /// memory was zeroed, or once a live rank has waited for everybody. Nor is one that a running
    /// rank finds, as it has either met that peer or seen its header change.
    believes_marks: bool,
    /// The peer whose health was checked last, and the count that paces those checks.
    checked: Rank,
    calls: u8,
    /// What this rank last announced. Its header says so too, unless it is marked or superseded.
    presence: Presence,
}

/// What one lane knows of a peer.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Peer {
    /// Its header, as last seen. The lane's rings are in the session with that incarnation.
    presence: Presence,
    pub state: PeerState,
}

/// One look at a peer's header and greeting.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sighting {
    presence: Presence,
    /// Whether any version of mpb could have written its header, and whether one with our layout did.
    is_header: bool,
    has_our_layout: bool,
    has_greeted: bool,
    /// What a mark that can be believed says; the least health if there is none.
    end: Health,
}

impl Peer {
    pub const UNKNOWN: Peer = Peer::before(Presence::NONE);

    /// A peer whose header says `presence`, which may be left over. Any change shows a live rank.
    #[inline(always)]
    pub const fn before(presence: Presence) -> Peer {
        Peer { presence, state: PeerState::UNKNOWN }
    }

    #[inline(always)]
    pub fn incarnation(&self) -> Incarnation {
        self.presence.incarnation()
    }

    /// Changes with any news of it.
    #[inline(always)]
    pub fn status(&self) -> (Presence, Health) {
        (self.presence, self.state.health())
    }

    /// Whether it is up, and its header still says what it did.
    #[inline(always)]
    pub fn is_reachable(&self, memory: &impl Memory, rank: Rank) -> bool {
        Presence::of(memory, rank) == self.presence && self.state.health() == Health::Up
    }

    /// Whether it is gone or has not come, and its header still says what it did.
    #[inline(always)]
    pub fn is_away(&self, memory: &impl Memory, rank: Rank) -> bool {
        self.state.is_away() && Presence::of(memory, rank) == self.presence
    }
}

impl Membership {
    /// A rank that has announced nothing.
    #[inline(always)]
    pub const fn new(rank: Rank) -> Self {
        Membership {
            rank,
            believes_marks: false,
            checked: Rank(0),
            calls: 0,
            presence: Presence::NONE,
        }
    }

    #[inline(always)]
    pub fn rank(&self) -> Rank {
        self.rank
    }

    #[inline(always)]
    pub fn incarnation(&self) -> Incarnation {
        self.presence.incarnation()
    }

    #[inline(always)]
    pub fn is_running(&self) -> bool {
        self.presence.phase() == Phase::Running
    }

    #[inline(always)]
    pub fn session(&self, peer: &Peer) -> Session {
        Session::between(self.incarnation(), peer.incarnation())
    }

    /// Whether this rank has not attached again. If it has, this incarnation must write nothing.
    #[inline(always)]
    pub fn is_current(&self, memory: &impl Memory) -> bool {
        Presence::own(memory, self.rank).incarnation() == self.incarnation()
    }

    /// Whether, on top of that, it has neither left nor been marked.
    #[inline(always)]
    pub fn is_unmarked(&self, memory: &impl Memory) -> bool {
        Presence::own(memory, self.rank) == self.presence
    }

    /// Counts a call, and says if it is time to look at a peer.
    #[inline(always)]
    pub fn is_check_due(&mut self) -> bool {
        self.calls = self.calls.wrapping_add(1);
        self.calls.is_multiple_of(CALLS_PER_CHECK)
    }

    #[inline(always)]
    pub fn next_to_check(&mut self, ranks: usize) -> Rank {
        self.checked = self.checked.next(ranks);
        self.checked
    }

    /// Picks a new incarnation, and says in the header that it is attaching.
    pub fn begin(&mut self, memory: &impl Memory, layout: &Layout) {
        let (me, ranks) = (self.rank, layout.ranks());
        let mut incarnation = Presence::of(memory, me).incarnation();
        if incarnation == Incarnation::NONE {
            // A reset may have cleared this rank's MPB, but not what it last told a peer.
            incarnation = greeter(memory.poll(layout.flag(me.next(ranks), me, Flag::Greeting)));
        }
        // If all the others are taken, it settles for this one.
        let last = incarnation.previous();
        'search: loop {
            incarnation = incarnation.next();
            for peer in Rank::all(ranks).filter(|_| incarnation != last) {
                let theirs = Presence::of(memory, peer).incarnation();
                for word in layout.flags(me, peer) {
                    if is_addressed(memory.poll(word), theirs, incarnation) {
                        continue 'search;
                    }
                }
            }
            break;
        }
        self.believes_marks = memory.is_supervised();
        self.presence = Presence::new(incarnation, Phase::Attaching);
        set_asleep(memory, me, false);
        Description::new(layout.geometry_words()).stage(memory, me);
        self.presence.announce(memory, me);
    }

    /// Moves on to `phase`, unless a mark or a later incarnation has had the last word.
    pub fn enter(&mut self, memory: &impl Memory, phase: Phase) {
        self.change_to(memory, self.presence.in_phase(phase));
    }

    /// As `enter`, for a rank that has waited for nobody.
    pub fn enter_alone(&mut self, memory: &impl Memory, phase: Phase) {
        self.change_to(memory, self.presence.in_phase(phase).with_hotplug());
    }

    /// Says that it has left, and from then on is not current.
    pub fn leave(&mut self, memory: &impl Memory) {
        self.enter_alone(memory, Phase::Left);
        // The last that a later one would pick.
        self.presence = Presence::new(self.incarnation().previous(), Phase::Left);
    }

    #[inline(always)]
    fn change_to(&mut self, memory: &impl Memory, presence: Presence) {
        let is_unmarked = self.is_unmarked(memory);
        (self.presence, self.believes_marks) = (presence, true);
        if is_unmarked {
            presence.announce(memory, self.rank);
        }
    }

    /// Whether the header that `rank` had before this one began is no reason to expect an answer,
    /// nor a mark that can be believed.
    pub fn is_absent(
        &self,
        memory: &impl Memory,
        layout: &Layout,
        rank: Rank,
        before: &Peer,
    ) -> bool {
        let (presence, phase) = (before.presence, before.presence.phase());
        if phase == Phase::Left || phase == Phase::Failed {
            return !(memory.is_supervised() && presence.is_only(phase));
        }
        let is_sound =
            presence.is_only(phase) || presence == presence.in_phase(phase).with_hotplug();
        let ours = Description::new(layout.geometry_words());
        !(is_sound && presence != Presence::NONE && Description::of(memory, rank).is_same(&ours))
    }

    /// Gives up attaching. The header changes once more, so that a rank with another layout, which
    /// may have taken it for a leftover, sees that it is live.
    pub fn give_up(&mut self, memory: &impl Memory, has_met_mismatch: bool) {
        if self.is_current(memory) {
            let bump = u16::from(has_met_mismatch);
            let incarnation = Incarnation(self.incarnation().0.wrapping_add(bump));
            Presence::new(incarnation, Phase::Failed).announce(memory, self.rank);
        }
    }

    /// Reads what `rank` says, unless that cannot be news to one who knows it as `peer`.
    pub fn look(
        &mut self,
        memory: &impl Memory,
        layout: &Layout,
        rank: Rank,
        peer: &Peer,
    ) -> Option<Sighting> {
        let presence = Presence::of(memory, rank);
        if presence == peer.presence && peer.state.health() >= Health::Up
            || !self.is_current(memory)
        {
            return None;
        }
        let (ours, theirs) =
            (Description::new(layout.geometry_words()), Description::of(memory, rank));
        let has_greeted = memory.poll(layout.flag(self.rank, rank, Flag::Greeting))
            == greeting(presence.incarnation(), self.incarnation());
        self.believes_marks |= has_greeted & presence.is_only(Phase::Running);
        let end = match presence.phase() {
            _ if !(self.believes_marks | has_greeted) => Health::Unknown,
            Phase::Left => Health::Left,
            Phase::Failed => Health::Failed,
            _ => Health::Unknown,
        };
        // A rank that starts over zeros writes its description before its presence.
        let is_header = theirs.is_header() && presence.incarnation() != Incarnation::NONE;
        let has_our_layout = theirs.is_same(&ours);
        Some(Sighting { presence, is_header, has_our_layout, has_greeted, end })
    }

    /// Brings `peer` up to date with what was `seen`, and says if it is a new incarnation. The lane's
    /// rings must then start again, and the peer must be greeted.
    #[inline]
    pub fn update(&self, peer: &mut Peer, seen: &Sighting) -> bool {
        let (mut health, has_changed) =
            (peer.state.health(), seen.presence.incarnation() != peer.incarnation());
        let mut is_new = false;
        if seen.is_header {
            peer.presence = seen.presence;
            let is_first = matches!(health, Health::Unknown | Health::Absent);
            if seen.has_our_layout && (has_changed || is_first) {
                (health, is_new) = (Health::Joining, true);
                if self.is_running() && !is_first {
                    peer.state.note_restart();
                }
            } else if has_changed {
                health = Health::Mismatched;
            }
        }
        if health == Health::Joining && seen.has_greeted {
            health = Health::Up;
        }
        peer.state.set_health(health.max(seen.end));
        is_new
    }

    /// Shows the present incarnation of `rank` that this one is live.
    ///
    /// The endpoint and each of its halves may do this, as they all write the same word. One that
    /// was held up may write over a later greeting, so each must `look` again afterwards.
    #[inline]
    pub fn greet(&self, memory: &impl Memory, layout: &Layout, rank: Rank, peer: &Peer) {
        let word = greeting(self.incarnation(), peer.incarnation());
        memory.signal(layout.flag(rank, self.rank, Flag::Greeting), word);
    }
}
