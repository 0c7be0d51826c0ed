//! Ranks that come and go: joining without waiting, and hearing who is there.
//!
//! ```
//! use mpb::hotplug::{Change, View};
//! use mpb::{Geometry, Rank, Tag};
//!
//! // There is room for eight ranks, and two come.
//! let job = mpb::hosted::Job::new(Geometry::new(8))?;
//! let (mut first, mut view) = (job.join(Rank(0))?, View::new());
//! assert_eq!(first.present(), Rank(0).into());
//!
//! let mut late = job.join(Rank(5))?;
//! assert_eq!(first.next_change(&mut view)?, Change::Joined(Rank(5)));
//! late.send(Rank(0), Tag(0), b"hello")?;
//! late.leave()?;
//! assert_eq!(first.next_change(&mut view)?, Change::Left(Rank(5)));
//! assert_eq!(first.recv(Rank(5), &mut [0u8; 8])?.len, 5);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

use crate::endpoint::poll::{Operation, Polling};
use crate::memory::header::Incarnation;
use crate::memory::layout::LaneId;
use crate::parts::peer_state::PeerState;
use crate::protocol::{Attachment, Events, Peers, Progress, Route, Step, Topology};
use crate::{Endpoint, Error, Platform, Rank, RankSet, Source};

/// What has become of another rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Change {
    /// It is there and has answered this rank, so each can reach the other.
    Joined(Rank),
    /// It has left. If it has also returned since the last look, `Joined` follows.
    Left(Rank),
    /// It panicked or was killed. This follows `Left` if its process fails after it has left.
    Failed(Rank),
}

/// The other ranks that its holder has been told are there. See [`Endpoint::next_change`].
///
/// Each view hears of each change, so a kernel's subsystems can have one each. It is a plain value of
/// 580 bytes. After a [`rejoin`](Endpoint::rejoin) it hears again of each rank that answers.
#[derive(Clone, Debug)]
pub struct View {
    ranks: RankSet,
    /// Those that have answered the incarnation `own` of this rank, and are not known to have failed.
    answered: RankSet,
    own: Incarnation,
    /// The incarnation in which each of them joined.
    incarnations: [Incarnation; 256],
}

impl View {
    /// One that has been told of nobody.
    pub const fn new() -> View {
        let (ranks, own) = (RankSet::EMPTY, Incarnation::NONE);
        View { ranks, answered: ranks, own, incarnations: [own; _] }
    }

    /// Those whose latest change was [`Change::Joined`].
    pub fn ranks(&self) -> RankSet {
        self.ranks
    }

    fn take_change(&mut self, rank: Rank, peer: PeerState, now: Incarnation) -> Option<Change> {
        let joined = &mut self.incarnations[rank.index()];
        let (is_listed, has_answered) = (self.ranks.contains(rank), self.answered.contains(rank));
        if (is_listed || has_answered) && peer.has_failed() {
            self.ranks.remove(rank);
            self.answered.remove(rank);
            Some(Change::Failed(rank))
        } else if is_listed && !(peer.is_present() && *joined == now) {
            self.ranks.remove(rank);
            Some(Change::Left(rank))
        } else if !(is_listed && has_answered) && peer.is_up() {
            self.ranks.insert(rank);
            self.answered.insert(rank);
            *joined = now;
            Some(Change::Joined(rank))
        } else {
            None
        }
    }
}

impl Default for View {
    fn default() -> View {
        View::new()
    }
}

/// ## Who is there
impl<P: Platform> Endpoint<P> {
    /// The ranks that have attached or joined, and not ended, with this one among them. It does not
    /// wait, and counts those that have yet to answer this rank.
    pub fn present(&mut self) -> RankSet {
        let transport = self.transport();
        transport.watch(Source::Any);
        let (ranks, is_attached) = (transport.ranks(), transport.check_attached().is_ok());
        Rank::all(ranks)
            .filter(|&rank| is_attached && state_of(transport, rank).is_present())
            .collect()
    }

    /// Fails with [`Error::Mismatch`] if the header of `rank` has another geometry or layout version.
    ///
    /// Two such ranks never answer each other. Joining cannot refuse them, as that header may be left
    /// over from an earlier run, so ask this when a rank that should be there is not.
    pub fn check_layout(&self, rank: Rank) -> Result<(), Error> {
        self.platform.transport().mismatch(self.check_rank(rank)?).map_or(Ok(()), Err)
    }

    /// Waits until another rank is not as `view` has it, and brings `view` up to date with that rank.
    ///
    /// A new view hears first of each rank that is there. A rank that comes and goes between two calls
    /// goes unreported, and one that returns several times counts once.
    pub fn next_change(&mut self, view: &mut View) -> Result<Change, Error> {
        self.block_on("next_change", changing(view))
    }

    /// As [`next_change`](Self::next_change), but fails with [`Error::WouldBlock`] if there is none.
    pub fn try_next_change(&mut self, view: &mut View) -> Result<Change, Error> {
        self.try_once(changing(view))
    }

    /// As [`next_change`](Self::next_change), as a future that the doorbell wakes. Dropping it loses
    /// nothing.
    pub async fn next_change_async(&mut self, view: &mut View) -> Result<Change, Error> {
        self.run_async(|| "next_change_async", changing(view)).await
    }
}

fn state_of(transport: &mut impl Peers, peer: Rank) -> PeerState {
    *transport.peer_state(Route { peer, lane: LaneId::FIRST })
}

fn changing<P: Platform>(view: &mut View) -> impl Operation<P, Output = Change> {
    Polling(Source::Any, |platform: &mut P| -> Step<Change> {
        let transport = platform.transport_mut();
        transport.check_attached()?;
        transport.watch(Source::Any);
        let me = transport.rank();
        let own = transport.incarnation(me);
        if core::mem::replace(&mut view.own, own) != own {
            view.answered = RankSet::EMPTY;
        }
        let mut others = Rank::all(transport.ranks()).filter(|&rank| rank != me);
        Ok(Progress::done_with(others.find_map(|it| {
            view.take_change(it, state_of(transport, it), transport.incarnation(it))
        })))
    })
}
