//! A transport, with whatever work is pending on it.

use core::fmt::Debug;
use core::panic::{RefUnwindSafe, UnwindSafe};

use super::events::Events;
use super::remote_memory::RemoteMemory;
use super::topology::{Attachment, Topology};
use super::transport::{InPlace, Transport};
use super::unexpected::Store;
use crate::memory::layout::Route;
use crate::{RankSet, Tag};

/// A transport, or something on top of one that has work of its own under way, such as queued
/// requests. A call made through a layer keeps that work moving, and takes its turn behind it.
pub trait Layer {
    type Transport: Events;

    /// What a receive through it can ask of a message's tag.
    type Wanted: Wanted;

    /// Whether every send waits for its receiver. A layer passes on the answer of the one below.
    const IS_SYNCHRONOUS: bool = false;

    fn transport(&self) -> &Self::Transport;

    fn transport_mut(&mut self) -> &mut Self::Transport;

    /// Gives all pending work one step, and says if any of it advanced.
    fn advance(&mut self) -> bool;

    /// Whether an earlier send on `route` is pending.
    fn is_sending(&self, route: Route) -> bool;

    /// Whether an earlier receive has a claim on the next record from `route`.
    fn is_receiving(&self, route: Route) -> bool;

    /// In place of that where tags are matched: whether another receive wants a message with `tag`
    /// from `route` or, with no tag, has started on one.
    #[inline]
    fn claim(&self, route: Route, _tag: Option<Tag>) -> Claim {
        if self.is_receiving(route) { Claim::Earlier } else { Claim::None }
    }

    /// Where tags are matched, the messages that no receive has wanted yet.
    fn unexpected(&mut self) -> Option<(Store<'_>, &mut Self::Transport)>;

    /// Says that no call is waiting to receive: it has ended, or its future was forgotten.
    #[inline]
    fn end_receive(&mut self) {
        self.unexpected().into_iter().for_each(|(store, _)| store.index.waiting = None);
    }

    /// The ranks that a wildcard hears, if that is not all.
    fn sources(&self) -> Option<&RankSet>;
}

/// Which other receive wants a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Claim {
    None,
    Later,
    Earlier,
}

/// The tag that a receive wants. Where none are matched it is `()`, which takes no room and no code.
pub trait Wanted:
    Copy + Debug + Eq + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe + 'static
{
    const IS_MATCHED: bool;
}

impl Wanted for () {
    const IS_MATCHED: bool = false;
}

impl Wanted for Option<Tag> {
    const IS_MATCHED: bool = true;
}

/// What an [`Endpoint`](crate::Endpoint) runs on. Write a program once, generic over this, and it
/// runs in a kernel, as processes and in the simulator.
///
/// It cannot be implemented outside mpb; a kernel supplies a [`Port`](crate::Port) instead.
pub trait Platform:
    Layer<Transport: Transport + InPlace + RemoteMemory + Topology + Attachment>
{
}

impl<L: Layer<Transport: Transport + InPlace + RemoteMemory + Topology + Attachment>> Platform
    for L
{
}

/// A [`Platform`] on which a receive can name a tag: that of
/// [`Endpoint::matching`](crate::Endpoint::matching), and of requests made from it.
#[diagnostic::on_unimplemented(note = "to receive by tag, use `ep.matching(&mut unexpected)`")]
pub trait MatchesTags: Platform<Wanted = Option<Tag>> {}

impl<P: Platform<Wanted = Option<Tag>>> MatchesTags for P {}

impl<T: Events> Layer for T {
    type Transport = T;
    type Wanted = ();

    #[inline]
    fn unexpected(&mut self) -> Option<(Store<'_>, &mut T)> {
        None
    }

    #[inline]
    fn sources(&self) -> Option<&RankSet> {
        None
    }

    #[inline]
    fn transport(&self) -> &T {
        self
    }

    #[inline]
    fn transport_mut(&mut self) -> &mut T {
        self
    }

    #[inline]
    fn advance(&mut self) -> bool {
        false
    }

    #[inline]
    fn is_sending(&self, _: Route) -> bool {
        false
    }

    #[inline]
    fn is_receiving(&self, _: Route) -> bool {
        false
    }
}

/// Implements what a layer only passes on to the one in its field `$below`.
macro_rules! on_top_of {
    ($below:tt: $layer:ty) => {
        on_top_of!($below: $layer, transport);
        on_top_of!($below: $layer, tags);
        on_top_of!($below: $layer, sources);
    };
    ($below:tt: $layer:ty, tags) => {
        type Wanted = <$layer as $crate::protocol::layer::Layer>::Wanted;

        #[inline]
        fn unexpected(&mut self) -> Option<($crate::protocol::unexpected::Store<'_>, &mut Self::Transport)> {
            self.$below.unexpected()
        }
    };
    ($below:tt: $layer:ty, sources) => {
        #[inline]
        fn sources(&self) -> Option<&$crate::RankSet> {
            self.$below.sources()
        }
    };
    ($below:tt: $layer:ty, transport) => {
        type Transport = <$layer as $crate::protocol::layer::Layer>::Transport;

        #[inline]
        fn transport(&self) -> &Self::Transport {
            self.$below.transport()
        }

        #[inline]
        fn transport_mut(&mut self) -> &mut Self::Transport {
            self.$below.transport_mut()
        }
    };
}

pub(crate) use on_top_of;
