//! What the MPBs say of their ranks.

use core::fmt;

use super::unread::{self, Unread};
use super::words::Words;
use crate::memory::header::{Description, Phase, Presence, Rest};
use crate::memory::layout::Layout;
use crate::memory::lines::Lines;
use crate::memory::{Address, Memory};
use crate::parts::membership::session;
use crate::protocol::local::attach::check_mpbs;
use crate::{Error, Geometry, Mpbs, Rank};

/// How a rank is, as far as its MPB tells.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum State {
    /// It has never attached.
    Absent,
    /// It waits for the others to attach.
    Attaching,
    /// It is attached and awake, or has crashed and not been marked.
    Awake,
    /// It is attached, and waits for its doorbell.
    Asleep,
    /// It has left, or been marked so.
    Left,
    /// It has been marked as failed.
    Failed,
    /// It has another layout version or geometry.
    Mismatched,
}

/// A look at the MPBs of a job from outside. It is displayed as a report of a few lines.
///
/// ```
/// use mpb::{Geometry, Mpbs};
///
/// const GEOMETRY: Geometry = Geometry::scc(4);
/// static MPBS: Mpbs<{ GEOMETRY.bytes() }, { GEOMETRY.channels() }> = Mpbs::new();
///
/// // In a panic handler. It takes no lock, and little stack.
/// if let Ok(post_mortem) = MPBS.post_mortem(GEOMETRY) {
///     post_mortem.print(|line| println!("{line}"));
///     assert!(post_mortem.to_string().contains("never attached: ranks 0-3"));
/// }
/// ```
#[derive(Clone)]
pub struct PostMortem<M> {
    memory: M,
    pub(super) layout: Layout,
}

impl<M: Memory> PostMortem<M> {
    /// Looks at `memory`, which is what the ranks [attach](crate::Endpoint::attach) with. It fails if
    /// they could not have.
    pub fn new(memory: M, geometry: Geometry) -> Result<Self, Error> {
        let layout = Layout::of(geometry)?;
        check_mpbs(&memory, geometry)?;
        Ok(PostMortem { memory, layout })
    }

    /// That of the job.
    #[doc(hidden)]
    pub fn geometry(&self) -> Geometry {
        self.layout.geometry()
    }

    /// How `rank` is. One that the job does not have is absent.
    #[doc(hidden)]
    pub fn state(&self, rank: Rank) -> State {
        if rank.index() >= self.layout.ranks() {
            return State::Absent;
        }
        let (words, theirs) =
            (self.words(), Description::of(&self.words(), Address { rank, offset: 0 }));
        let presence = Presence::of(&words, Address { rank, offset: 0 });
        // A mark is all that a rank has which ended before it could attach.
        let is_marked = theirs.version() == 0
            && (presence.is_only(Phase::Left) || presence.is_only(Phase::Failed));
        match presence.phase() {
            _ if !theirs.is_header() && !is_marked => State::Absent,
            _ if self.mismatch(rank).is_some() => State::Mismatched,
            Phase::Attaching => State::Attaching,
            Phase::Running
                if Rest::of(&words, Address { rank, offset: 0 }).contains(Rest::ASLEEP) =>
            {
                State::Asleep
            }
            Phase::Running => State::Awake,
            Phase::Left => State::Left,
            Phase::Failed => State::Failed,
        }
    }

    /// Whether `rank` has published how far it has read, so that it has read nothing of what
    /// [`unread`](Self::unread) gives.
    pub(crate) fn is_exact(&self, rank: Rank) -> bool {
        self.has_lanes(rank)
            && Rest::of(&self.words(), Address { rank, offset: 0 }).contains(Rest::PUBLISHED)
    }

    /// The messages from one rank to another that are not known to have been read: lane by lane, and
    /// on each the oldest first.
    #[doc(hidden)]
    pub fn unread(&self, from: Rank, to: Rank) -> impl Iterator<Item = Unread> + Clone + '_ {
        let current = (self.has_lanes(from) && self.has_lanes(to)).then(|| {
            let [one, other] = [from, to].map(|it| {
                Presence::of(&self.words(), Address { rank: it, offset: 0 }).incarnation()
            });
            session(one, other)
        });
        current.into_iter().flat_map(move |session| {
            let on =
                move |lane| unread::on_lane(self.words(), &self.layout, (from, to, lane), session);
            self.layout.lanes().flat_map(on)
        })
    }

    pub(super) fn mismatch(&self, rank: Rank) -> Option<Error> {
        let ours = self.layout.description();
        ours.mismatch(rank, &Description::of(&self.words(), Address { rank, offset: 0 }))
    }

    fn has_lanes(&self, rank: Rank) -> bool {
        !matches!(self.state(rank), State::Absent | State::Mismatched)
    }

    /// The caller may have interrupted a rank that is writing any of them.
    fn words(&self) -> Words<impl Fn(Address) -> u32 + Clone> {
        Words {
            geometry: self.geometry(),
            read: |at| Lines(&self.memory).poll_own(Lines(&self.memory).locate(at, 4)),
        }
    }
}

impl<M> fmt::Debug for PostMortem<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PostMortem")
            .field("geometry", &self.layout.geometry())
            .finish_non_exhaustive()
    }
}

impl<const BYTES: usize, const CHANNELS: usize> Mpbs<BYTES, CHANNELS> {
    /// What these MPBs say of a job of `geometry`. See [`PostMortem`].
    pub fn post_mortem(&self, geometry: Geometry) -> Result<PostMortem<impl Memory + '_>, Error> {
        PostMortem::new(self.memory(geometry), geometry)
    }
}
