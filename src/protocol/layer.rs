//! A transport, with whatever work is pending on it.

use super::events::Events;
use super::remote_memory::RemoteMemory;
use super::topology::{Attachment, Topology};
use super::transport::{InPlace, Transport};
use crate::memory::layout::{LaneId, Route};
use crate::parts::progress::{Progress, Step};
use crate::ring::Session;
use crate::sealed::sealed_trait;
use crate::{Envelope, Lane, Rank, RankSet, Source, Tag};

/// A transport, or something on top of one that has work of its own under way, such as queued
/// requests. A call made through a layer keeps that work moving, and takes its turn behind it.
pub trait Layer {
    type Transport: Events;

    type Matcher: Matcher;

    /// Whether every send waits for its receiver. A layer passes on the answer of the one below.
    const IS_SYNCHRONOUS: bool = false;

    fn transport(&self) -> &Self::Transport;

    fn transport_mut(&mut self) -> &mut Self::Transport;

    /// Gives all pending work one step, and says if any of it advanced.
    fn advance(&mut self) -> bool {
        false
    }

    /// Whether an earlier send on `route` is pending.
    fn is_sending(&self, _route: Route) -> bool {
        false
    }

    /// Whether an earlier receive has a claim on the next record from `route`.
    fn is_receiving(&self, _route: Route) -> bool {
        false
    }

    /// In place of that where tags are matched: whether another receive wants a message with `tag`
    /// from `route` or, with no tag, has started on one.
    fn claim(&self, route: Route, _tag: Option<Tag>) -> Claim {
        if self.is_receiving(route) { Claim::Earlier } else { Claim::None }
    }

    /// `None` where no tags are matched.
    fn matcher(&mut self) -> Option<(&mut Self::Matcher, &mut Self::Transport)> {
        None
    }

    /// Says that no call is waiting to receive: it has ended, or its future was forgotten.
    fn end_receive(&mut self) {
        self.matcher().into_iter().for_each(|(matcher, _)| matcher.set_waiting(None));
    }

    /// The ranks that a wildcard hears, if that is not all.
    fn sources(&self) -> Option<&RankSet> {
        None
    }
}

/// Which other receive wants a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Claim {
    None,
    Later,
    Earlier,
}

/// The messages that a receive takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pattern {
    pub source: Source,
    pub lane: LaneId,
    pub tag: Option<Tag>,
    /// Those whom a wildcard hears, if that is not all.
    pub among: Option<RankSet>,
}

impl Pattern {
    #[inline]
    pub fn matches(&self, from: Rank, lane: Lane, tag: Tag) -> bool {
        let is_heard = match self.source {
            Source::Rank(rank) => rank == from,
            Source::Any => self.among.as_ref().is_none_or(|among| among.contains(from)),
        };
        is_heard && lane == self.lane.to_user() && self.tag.is_none_or(|wanted| wanted == tag)
    }
}

/// Where the message that a receive takes is: at the head of a lane, or at an offset in the matcher.
#[derive(Clone, Copy, Debug)]
pub enum Match {
    OnLane(Route),
    Stored(usize),
}

/// What keeps the messages that no receive has wanted yet. The defaults are those of `()`, which stands
/// where no tags are matched, and takes no room and no code.
pub trait Matcher: Sized {
    const MATCHES_TAGS: bool = false;

    /// Whether it has no message, and no call waits.
    fn is_idle(&self) -> bool {
        true
    }

    /// Changes whenever it gains a message.
    fn arrivals(&self) -> u32 {
        0
    }

    /// Notes the receive of the call that is waiting, and the lane on which that has started.
    fn set_waiting(&mut self, _receive: Option<(Pattern, Option<Route>)>) {}

    fn has_match(&mut self, _job: &mut (impl Transport + Topology), _pattern: &Pattern) -> bool {
        false
    }

    /// Finds the next message that matches, or moves one out of its way. `epoch` is that of a named source.
    fn seek(
        _layer: &mut impl Platform<Matcher = Self>,
        _pattern: &Pattern,
        _epoch: Session,
    ) -> Step<(Match, Envelope)> {
        Ok(Progress::Idle)
    }

    /// Moves the message just found at `offset` to `buffer`, which has room.
    fn take(&mut self, _offset: usize, _buffer: &mut [u8]) {}
}

impl Matcher for () {}

/// A matcher that is not `()`.
pub trait TagMatcher: Matcher {}

/// What an [`Endpoint`](crate::Endpoint) runs on. Write a program once, generic over this, and it
/// runs in a kernel, as processes and in the simulator.
///
/// It cannot be implemented outside mpb; a kernel supplies a [`Port`](crate::Port) instead, which is then `P::Port`.
pub trait Platform: Sealed {}

impl<P: Sealed> Platform for P {}

pub trait Sealed:
    Layer<
    Transport: Events<Port = <Self as Sealed>::Port>
                   + Transport
                   + InPlace
                   + RemoteMemory
                   + Topology
                   + Attachment,
>
{
    type Port: crate::Port;
}

impl<L: Layer<Transport: Transport + InPlace + RemoteMemory + Topology + Attachment>> Sealed for L {
    type Port = <L::Transport as Events>::Port;
}

sealed_trait! {
    /// A [`Platform`] on which a receive can name a tag: that of
    /// [`Endpoint::matching`](crate::Endpoint::matching), and of requests made from it.
    #[diagnostic::on_unimplemented(note = "to receive by tag, use `ep.matching(&mut unexpected)`")]
    pub trait MatchesTags: Platform;
    mod matches_tags where Platform<Matcher: TagMatcher>
}

impl<T: Events> Layer for T {
    type Transport = T;
    type Matcher = ();

    fn transport(&self) -> &T {
        self
    }

    fn transport_mut(&mut self) -> &mut T {
        self
    }
}

/// Implements the named parts of a layer by passing them on to the one in its field `$below`.
macro_rules! on_top_of {
    ($below:tt: $layer:ty $(, $part:ident)*) => {
        type Transport = <$layer as $crate::protocol::Layer>::Transport;

        fn transport(&self) -> &Self::Transport {
            self.$below.transport()
        }

        fn transport_mut(&mut self) -> &mut Self::Transport {
            self.$below.transport_mut()
        }

        $(on_top_of!(@$part $below: $layer);)*
    };
    (@delivery $below:tt: $layer:ty) => {
        const IS_SYNCHRONOUS: bool = <$layer>::IS_SYNCHRONOUS;
    };
    (@advance $below:tt: $layer:ty) => {
        fn advance(&mut self) -> bool {
            self.$below.advance()
        }
    };
    (@sends $below:tt: $layer:ty) => {
        fn is_sending(&self, route: $crate::protocol::Route) -> bool {
            self.$below.is_sending(route)
        }
    };
    (@receives $below:tt: $layer:ty) => {
        fn is_receiving(&self, route: $crate::protocol::Route) -> bool {
            self.$below.is_receiving(route)
        }
    };
    (@claims $below:tt: $layer:ty) => {
        fn claim(&self, route: $crate::protocol::Route, tag: Option<$crate::Tag>) -> $crate::protocol::Claim {
            self.$below.claim(route, tag)
        }
    };
    (@matcher $below:tt: $layer:ty) => {
        type Matcher = <$layer as $crate::protocol::Layer>::Matcher;

        fn matcher(&mut self) -> Option<(&mut Self::Matcher, &mut Self::Transport)> {
            self.$below.matcher()
        }
    };
    (@sources $below:tt: $layer:ty) => {
        fn sources(&self) -> Option<&$crate::RankSet> {
            self.$below.sources()
        }
    };
}

pub(crate) use on_top_of;
