//! Where a rank keeps its channels.

use core::fmt;
use core::marker::PhantomData;

use super::Channel;
use crate::memory::shape::LayOut;
use crate::{Geometry, Shape};

/// Room for a rank's private state. `N` is at least [`Geometry::channels`], and `S` is the type of
/// the geometry that it attaches with.
pub struct Channels<const N: usize, S = Geometry>([Channel; N], PhantomData<fn() -> S>);

impl<const N: usize, S> Channels<N, S> {
    /// An unused table.
    pub const fn new() -> Self {
        Channels([Channel::UNUSED; N], PhantomData)
    }
}

impl<const N: usize, S> Default for Channels<N, S> {
    fn default() -> Self {
        Self::new()
    }
}

impl<const N: usize, S> fmt::Debug for Channels<N, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Channels").field(&self.0).finish()
    }
}

/// Something that holds a rank's channels.
pub trait Table {
    type Shape: Shape;

    fn channels(&mut self) -> &mut [Channel];
}

pub(super) type LayoutOf<T> = <<T as Table>::Shape as LayOut>::Layout;

impl<const N: usize, S: Shape> Table for Channels<N, S> {
    type Shape = S;

    #[inline]
    fn channels(&mut self) -> &mut [Channel] {
        &mut self.0
    }
}

impl<T: Table> Table for &mut T {
    type Shape = T::Shape;

    #[inline]
    fn channels(&mut self) -> &mut [Channel] {
        T::channels(self)
    }
}

#[cfg(any(feature = "hosted", feature = "sim"))]
impl Table for std::boxed::Box<[Channel]> {
    type Shape = Geometry;

    #[inline]
    fn channels(&mut self) -> &mut [Channel] {
        self
    }
}
