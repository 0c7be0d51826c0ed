//! Attaching, leaving and restarting: how ranks learn of each other's incarnations.
//!
//! Memory may hold anything at the start, even a whole earlier run, so nothing in it is believed
//! until it answers something new. Each attachment picks an incarnation that no word in its flag
//! lines is addressed to, and a peer is up once it has greeted that one.

use super::channel::{Channel, Ends};
use super::node::{Hold, LocationOf, Node};
use super::peer_state::Health;
use crate::memory::header::{Incarnation, Phase, Presence, Rest, has_header};
use crate::memory::layout::{PeerWord, Route, WORD};
use crate::platform::{Location, Memory};
use crate::ring::{Flag, Session};
use crate::{LayoutField, Rank};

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

/// What a peer's header shows.
pub(crate) struct News {
    presence: Presence,
    health: Health,
    /// Whether it is of an incarnation that has yet to be greeted, and whether none was before.
    pub is_new: bool,
    is_first: bool,
}

impl<H: Hold> Node<H> {
    /// Where `peer` greets this rank. Its other words for this rank follow.
    #[inline]
    fn greeting_from(&self, peer: Rank) -> LocationOf<H> {
        self.ours.plus(self.layout.flag(peer, PeerWord::Greeting))
    }

    #[inline]
    fn greeting_to(&self, peer: Rank) -> LocationOf<H> {
        self.mpb(peer).plus(self.layout.flag(self.rank, PeerWord::Greeting))
    }

    #[inline]
    pub fn presence_of(&self, rank: Rank) -> Presence {
        Presence::of(&self.memory, self.mpb(rank))
    }

    /// The first field of the layout in which the header of `rank` differs, and both values.
    #[inline]
    pub fn difference(&self, rank: Rank) -> Option<(LayoutField, u32, u32)> {
        let header = self.mpb(rank);
        self.layout
            .description()
            .difference(|index| self.lines().staged_word(header.plus(index * WORD)))
    }

    /// Picks a new incarnation, and says in the header that it is attaching.
    #[inline]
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
        (self.believes_marks, self.waiters) = (self.memory.is_supervised(), 0);
        self.presence = Presence::new(incarnation, Phase::Attaching);
        Rest::empty().announce(&self.memory, self.ours);
        self.layout.description().stage(&self.memory, self.ours);
        self.presence.announce(&self.memory, self.ours);
        self.notify_all();
    }

    /// Whether any word in this rank's flag lines could pass for one that is meant for `incarnation`.
    #[inline]
    fn is_addressed(&self, incarnation: Incarnation) -> bool {
        self.ranks().any(|peer| {
            let (greeting, Session(session)) = (
                self.greeting_from(peer),
                session(self.presence_of(peer).incarnation(), incarnation),
            );
            (0..self.layout.flag_words()).any(|index| {
                let word = self.lines().glance(greeting.plus(index * WORD));
                (word >> 16) as u16 == incarnation.0 || Flag(word).session().0 == session
            })
        })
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
    #[inline]
    pub fn give_up(&self, has_met_mismatch: bool) {
        if self.check_current().is_ok() {
            let incarnation =
                Incarnation(self.incarnation().0.wrapping_add(has_met_mismatch.into()));
            Presence::new(incarnation, Phase::Failed).announce(&self.memory, self.ours);
        }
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

    /// What the header of `peer` says, unless it says nothing that is not `known`.
    #[inline]
    pub fn assess(&mut self, peer: Rank, known: &Channel) -> Option<News> {
        let (mut presence, mut health) = (self.presence_of(peer), known.state.health());
        if presence == known.presence && health >= Health::Up || self.check_current().is_err() {
            return None;
        }
        let (incarnation, phase) = (presence.incarnation(), presence.phase());
        let has_greeted = self.lines().poll(self.greeting_from(peer))
            == greeting(incarnation, self.incarnation());
        if has_greeted && presence.is_only(Phase::Running) {
            self.believes_marks = true;
        }
        let is_first = matches!(health, Health::Unknown | Health::Absent);
        let (is_other, mut is_new) = (incarnation != known.presence.incarnation(), false);
        // A rank that starts over zeros writes its description before its presence.
        if incarnation == Incarnation::NONE || !has_header(&self.memory, self.mpb(peer)) {
            presence = known.presence;
        } else if is_first | is_other {
            is_new = self.difference(peer).is_none();
            if is_new | is_other {
                health = if is_new { Health::Joining } else { Health::Mismatched };
            }
        }
        if (health == Health::Joining) & has_greeted {
            health = Health::Up;
        }
        if (phase >= Phase::Left) & (self.believes_marks | has_greeted) {
            health = health.max(if phase == Phase::Left { Health::Left } else { Health::Failed });
        }
        let has_changed = is_new | (presence != known.presence) | (health != known.state.health());
        has_changed.then_some(News { presence, health, is_new, is_first })
    }

    #[inline]
    pub fn apply(&self, news: &News, route: Route, channel: &mut Channel) {
        channel.presence = news.presence;
        if news.is_new {
            let session = session(self.incarnation(), news.presence.incarnation());
            channel.state.begin(session, self.is_running() & !news.is_first);
            channel.follow_session(self, route, Ends::all());
        }
        channel.state.set_health(news.health);
    }

    /// Shows the incarnation of `rank` that `channel` knows that this one is live.
    ///
    /// The endpoint and each of its halves may do this, as they all write the same word. One that
    /// was held up may write over a later greeting, so each must `assess` the peer again afterwards.
    #[inline]
    pub fn greet(&self, rank: Rank, channel: &Channel) {
        let word = greeting(self.incarnation(), channel.presence.incarnation());
        self.lines().signal(self.greeting_to(rank), word);
        self.notify_rank(rank);
    }

    /// Meets and greets the peer of a channel that is held by itself. `on_new` comes before each
    /// greeting. Says if anything is new.
    #[inline]
    pub fn watch(
        &mut self,
        route: Route,
        channel: &mut Channel,
        mut on_new: impl FnMut(&Self, &mut Channel),
    ) -> bool {
        let mut has_news = false;
        // It looks again, as the peer may have restarted since it was greeted.
        while let Some(news) = self.assess(route.peer, channel) {
            self.apply(&news, route, channel);
            has_news = true;
            if !news.is_new {
                break;
            }
            on_new(self, channel);
            self.greet(route.peer, channel);
        }
        has_news
    }
}
