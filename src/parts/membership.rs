//! Attaching, leaving and restarting: how ranks learn of each other's incarnations.
//!
//! Memory may hold anything at the start, even a whole earlier run, so nothing in it is believed
//! until it answers something new. Each attachment picks an incarnation that no word in its flag
//! lines is addressed to, and a peer is up once it has greeted that one.

use super::channel::{Channel, Ends};
use super::node::{Hold, LocationOf, Node};
use super::peer_state::Health;
use crate::memory::header::{Field, Incarnation, Phase, Presence, Rest, has_header};
use crate::memory::layout::{PeerWord, Route, WORD};
use crate::platform::{Location, Memory};
use crate::ring::{Consumer, Flag, Session};
use crate::{Error, Rank};

/// The session of the rings between two incarnations. It changes when either rank restarts.
#[inline]
pub(crate) fn session(one: Incarnation, other: Incarnation) -> Session {
    match one.0.wrapping_add(other.0) {
        // That stands for a peer that has not been met.
        0 => Session(1 << 15),
        sum => Session(sum),
    }
}

/// The word with which one incarnation of a rank shows that it has seen one of the reader.
#[inline]
fn greeting(writer: Incarnation, reader: Incarnation) -> u32 {
    u32::from(reader.0) << 16 | u32::from(writer.0)
}

/// What a look at a peer's header has found.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum News {
    None,
    Change,
    /// An incarnation whose session has begun, and that has yet to be greeted.
    Incarnation,
}

impl<H: Hold> Node<H> {
    /// Where `peer` greets this rank. Its other words for this rank follow.
    fn greeting_from(&self, peer: Rank) -> LocationOf<H> {
        self.ours.plus(self.layout.flag(peer, PeerWord::Greeting))
    }

    fn greeting_to(&self, peer: Rank) -> LocationOf<H> {
        self.mpb(peer).plus(self.layout.flag(self.rank, PeerWord::Greeting))
    }

    pub fn presence_of(&self, rank: Rank) -> Presence {
        Presence::of(&self.memory, self.mpb(rank))
    }

    /// The first field of the layout in which the header of `rank` differs.
    pub fn difference(&self, rank: Rank) -> Option<&'static Field> {
        self.layout.description().difference(|index| self.header_word(rank, index))
    }

    /// The error for a `rank` that has not answered: that difference, unless its header is none at all.
    pub fn why_missing(&self, rank: Rank) -> Error {
        match self.difference(rank) {
            Some(field) if has_header(&self.memory, self.mpb(rank)) => {
                self.layout.description().error(rank, field, |index| self.header_word(rank, index))
            }
            _ => Error::Absent(rank),
        }
    }

    fn header_word(&self, rank: Rank, index: usize) -> u32 {
        self.lines().staged_word(self.mpb(rank).plus(index * WORD))
    }

    /// Picks a new incarnation, and says in the header that it is attaching.
    pub fn begin(&mut self) {
        let mut incarnation = Presence::of(&self.memory, self.ours).incarnation();
        if incarnation == Incarnation::NONE {
            // A reset may have cleared this rank's MPB, but not what it last told a peer.
            let told = self.greeting_to(self.rank.next(self.layout.ranks()));
            incarnation = Incarnation(self.lines().glance(told) as u16);
        }
        incarnation = incarnation.next();
        while self.is_addressed(incarnation) {
            incarnation = incarnation.next();
        }
        self.believes_marks = self.memory.is_supervised();
        self.presence = Presence::new(incarnation, Phase::Attaching);
        Rest::empty().announce(&self.memory, self.ours);
        self.layout.description().stage(&self.memory, self.ours);
        self.presence.announce(&self.memory, self.ours);
        self.notify_all();
    }

    /// Whether any word in this rank's flag lines could pass for one that is meant for `incarnation`, or
    /// a sender that is held up could still write such a record.
    fn is_addressed(&self, incarnation: Incarnation) -> bool {
        for peer in self.ranks() {
            let session = session(self.presence_of(peer).incarnation(), incarnation);
            for index in 0..self.layout.flag_words() {
                let word = self.lines().glance(self.greeting_from(peer).plus(index * WORD));
                if (word >> 16) as u16 == incarnation.0 || Flag(word).session() == session {
                    return true;
                }
            }
            let answered = |lane| Consumer::answered(self.on(&self.inbox(Route { peer, lane })));
            if self.layout.lanes().map(answered).any(|it| it == session) {
                return true;
            }
        }
        false
    }

    /// Moves on to `phase`, unless a mark or a later incarnation has had the last word. A rank that
    /// `is_alone` has waited for nobody.
    pub fn enter(&mut self, phase: Phase, is_alone: bool) {
        let (is_unmarked, presence) = (self.is_unmarked(), self.presence.in_phase(phase));
        self.presence = if is_alone { presence.with_hotplug() } else { presence };
        self.believes_marks = true;
        if is_unmarked {
            self.presence.announce(&self.memory, self.ours);
        }
        self.notify_all();
    }

    /// Makes `check_current` fail from now on, once this rank has said that it has left.
    pub fn detach(&mut self) {
        // A rejoin counts upward, so it reaches this incarnation last.
        self.presence = Presence::new(self.incarnation().previous(), Phase::Left);
    }

    /// Gives up attaching. The header changes once more, so that a rank with another layout, which
    /// may have taken it for a leftover, sees that it is live.
    pub fn give_up(&self, has_met_mismatch: bool) {
        let incarnation = Incarnation(self.incarnation().0.wrapping_add(has_met_mismatch.into()));
        Presence::new(incarnation, Phase::Failed).announce(&self.memory, self.ours);
        self.notify_all();
    }

    /// Whether `presence`, which `rank` had before this one began, is no reason to expect an answer,
    /// nor a mark that can be believed.
    pub fn is_absent(&self, rank: Rank, presence: Presence) -> bool {
        let phase = presence.phase();
        if phase == Phase::Left || phase == Phase::Failed {
            return !(self.memory.is_supervised() && presence.is_only(phase));
        }
        let is_sound =
            presence.is_only(phase) || presence == presence.in_phase(phase).with_hotplug();
        let has_our_layout =
            || has_header(&self.memory, self.mpb(rank)) && self.difference(rank).is_none();
        !(is_sound && presence != Presence::NONE && has_our_layout())
    }

    /// Brings what `channel` knows of its peer up to date.
    pub fn meet(&mut self, route: Route, channel: &mut Channel) -> News {
        let (presence, known) = (self.presence_of(route.peer), channel.presence);
        let mut health = channel.state.health;
        if presence == known && health >= Health::Up || self.check_current().is_err() {
            return News::None;
        }
        let incarnation = presence.incarnation();
        // A rank that starts over zeros writes its description before its presence.
        if incarnation != Incarnation::NONE && has_header(&self.memory, self.mpb(route.peer)) {
            let (is_first, is_other) = (
                matches!(health, Health::Unknown | Health::Absent),
                incarnation != known.incarnation(),
            );
            channel.presence = presence;
            if is_other {
                health = Health::Mismatched;
            }
            if (is_first | is_other) && self.difference(route.peer).is_none() {
                let is_restart = self.is_running() && !is_first;
                channel.state.begin(session(self.incarnation(), incarnation), is_restart);
                channel.follow_session(self, route, Ends::all());
                return News::Incarnation;
            }
        }
        let has_greeted = self.lines().poll(self.greeting_from(route.peer))
            == greeting(incarnation, self.incarnation());
        if has_greeted {
            self.believes_marks |= presence.is_only(Phase::Running);
            if health == Health::Joining {
                health = Health::Up;
            }
        }
        if presence.phase() >= Phase::Left && (has_greeted || self.believes_marks) {
            health = health.max(if presence.phase() == Phase::Left {
                Health::Left
            } else {
                Health::Failed
            });
        }
        let has_changed = (channel.presence != known) | (health != channel.state.health);
        channel.state.set_health(health);
        if has_changed { News::Change } else { News::None }
    }

    /// Shows the incarnation of `rank` that `channel` knows that this one is live.
    ///
    /// The endpoint and each of its halves may do this, as they all write the same word. One that
    /// was held up may write over a later greeting, so each must `meet` the peer again afterwards.
    pub fn greet(&self, rank: Rank, channel: &Channel) {
        let word = greeting(self.incarnation(), channel.presence.incarnation());
        self.lines().signal(self.greeting_to(rank), word);
        self.notify_rank(rank);
    }

    /// Meets and greets the peer of a channel that is held by itself, and says if anything is new.
    pub fn watch(&mut self, route: Route, channel: &mut Channel) -> bool {
        let mut has_news = false;
        loop {
            match self.meet(route, channel) {
                News::Incarnation => self.greet(route.peer, channel),
                news => return has_news || news == News::Change,
            }
            has_news = true;
        }
    }
}
