//! A transport, with whatever work is pending on it.

use super::attachment::Attachment;
use super::events::Events;
use super::remote_memory::RemoteMemory;
use super::topology::Topology;
use super::transport::{InPlace, Transport};
use crate::memory::layout::Route;

/// A transport, or something on top of one that has work of its own under way, such as queued
/// requests. A call made through a layer keeps that work moving, and takes its turn behind it.
pub trait Layer {
    type Transport: Events;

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

impl<T: Events> Layer for T {
    type Transport = T;

    #[inline(always)]
    fn transport(&self) -> &T {
        self
    }

    #[inline(always)]
    fn transport_mut(&mut self) -> &mut T {
        self
    }

    #[inline(always)]
    fn advance(&mut self) -> bool {
        false
    }

    #[inline(always)]
    fn is_sending(&self, _: Route) -> bool {
        false
    }

    #[inline(always)]
    fn is_receiving(&self, _: Route) -> bool {
        false
    }
}

/// Implements what a layer only passes on to the one in its field `$below`.
macro_rules! on_top_of {
    ($below:tt: $layer:ty) => {
        type Transport = <$layer as $crate::protocol::layer::Layer>::Transport;

        #[inline(always)]
        fn transport(&self) -> &Self::Transport {
            self.$below.transport()
        }

        #[inline(always)]
        fn transport_mut(&mut self) -> &mut Self::Transport {
            self.$below.transport_mut()
        }
    };
}

pub(crate) use on_top_of;
