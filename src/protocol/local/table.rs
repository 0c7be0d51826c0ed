//! Where a rank keeps its channels.

use core::fmt;
use core::marker::PhantomData;
use core::mem::MaybeUninit;

use crate::memory::shape::LayOut;
use crate::parts::Channel;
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

/// As [`Channels`], in memory that is lent at run time.
#[derive(Debug)]
pub struct LentChannels<'t>(&'t mut [Channel]);

impl<'t> LentChannels<'t> {
    /// A table of as many channels as `room` holds.
    #[expect(unsafe_code)]
    pub fn new(room: &'t mut [MaybeUninit<u8>]) -> Self {
        // SAFETY: any bytes will do for what is uninitialised, and are that again once it has been
        // written. Each channel is written before it is taken for one.
        unsafe {
            let channels = room.align_to_mut::<MaybeUninit<Channel>>().1;
            channels.fill(MaybeUninit::new(Channel::UNUSED));
            LentChannels(channels.assume_init_mut())
        }
    }

    /// The bytes that hold the table for `geometry`, at any alignment.
    pub const fn bytes(geometry: Geometry) -> usize {
        geometry.channels() * size_of::<Channel>() + align_of::<Channel>() - 1
    }
}

impl ChannelTable for LentChannels<'_> {
    type Shape = Geometry;

    #[inline]
    fn channels(&mut self) -> &mut [Channel] {
        self.0
    }
}

/// Room for a rank's private state: [`Channels`], a `&mut` to those, or [`LentChannels`].
pub trait ChannelTable {
    /// The type of the geometry that it attaches with.
    type Shape: Shape;

    #[doc(hidden)]
    fn channels(&mut self) -> &mut [Channel];
}

pub(crate) type LayoutOf<T> = <<T as ChannelTable>::Shape as LayOut>::Layout;
pub(crate) type HoldOf<M, P, T> = (M, P, LayoutOf<T>);

impl<const N: usize, S: Shape> ChannelTable for Channels<N, S> {
    type Shape = S;

    #[inline]
    fn channels(&mut self) -> &mut [Channel] {
        &mut self.0
    }
}

impl<T: ChannelTable> ChannelTable for &mut T {
    type Shape = T::Shape;

    #[inline]
    fn channels(&mut self) -> &mut [Channel] {
        T::channels(self)
    }
}

/// As [`Channels`], for a process or a simulated core.
#[cfg(any(feature = "hosted", feature = "sim"))]
#[derive(Debug)]
pub struct HeapChannels(std::boxed::Box<[Channel]>);

#[cfg(any(feature = "hosted", feature = "sim"))]
impl HeapChannels {
    pub(crate) fn new(geometry: Geometry) -> Self {
        HeapChannels(std::vec![Channel::UNUSED; geometry.channels()].into())
    }
}

#[cfg(any(feature = "hosted", feature = "sim"))]
impl ChannelTable for HeapChannels {
    type Shape = Geometry;

    #[inline]
    fn channels(&mut self) -> &mut [Channel] {
        &mut self.0
    }
}
