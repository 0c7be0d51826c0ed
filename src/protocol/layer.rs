//! A wire, with whatever work is pending on it.

use super::{Route, Wire};

/// A [`Wire`], or something on top of one that has work of its own under way, such as queued
/// requests. A call made through a layer keeps that work moving, and takes its turn behind it.
pub trait Layer {
    type Wire: Wire;

    /// Whether every send waits for its receiver. A layer passes on the answer of the one below.
    const IS_SYNCHRONOUS: bool = false;

    fn wire(&self) -> &Self::Wire;

    fn wire_mut(&mut self) -> &mut Self::Wire;

    /// Gives all pending work one step, and says if any of it advanced.
    fn advance(&mut self) -> bool;

    /// Whether an earlier send on `route` is pending.
    fn is_sending(&self, route: Route) -> bool;

    /// Whether an earlier receive has a claim on the next record from `route`.
    fn is_receiving(&self, route: Route) -> bool;
}

impl<W: Wire> Layer for W {
    type Wire = W;

    #[inline]
    fn wire(&self) -> &W {
        self
    }

    #[inline]
    fn wire_mut(&mut self) -> &mut W {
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
