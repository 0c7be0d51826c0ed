//! Handing a buffer over by its address.
#![expect(unsafe_code)]

use core::any::TypeId;
use core::ptr;

use zerocopy::IntoBytes;

use super::declaration::{Channel, Entry};
use super::encoding::{Get, Put, Sealed, outcome};
use super::error::Cause;

/// Only the address of a buffer travels, and the receiver becomes its owner. See [`Channel::owned`].
#[derive(Debug)]
pub enum Owned {}

/// What owns a buffer, and comes apart into an address and a length.
///
/// # Safety
///
/// `from_raw` gives back what `into_raw` took, on any core of the same address space.
pub unsafe trait Pointer: Send + 'static {
    /// Gives the buffer up. A type that knows its length may give any.
    fn into_raw(self) -> (*mut (), usize);

    /// # Safety
    ///
    /// The parts are from `into_raw`, and are used once.
    unsafe fn from_raw(address: *mut (), len: usize) -> Self;
}

// SAFETY: the reference is exclusive, and is given up.
unsafe impl<T: Send> Pointer for &'static mut T {
    fn into_raw(self) -> (*mut (), usize) {
        (ptr::from_mut(self).cast(), 1)
    }

    unsafe fn from_raw(address: *mut (), _: usize) -> Self {
        // SAFETY: the caller's promise.
        unsafe { &mut *address.cast() }
    }
}

// SAFETY: as above.
unsafe impl<T: Send> Pointer for &'static mut [T] {
    fn into_raw(self) -> (*mut (), usize) {
        (self.as_mut_ptr().cast(), self.len())
    }

    unsafe fn from_raw(address: *mut (), len: usize) -> Self {
        // SAFETY: the caller's promise.
        unsafe { core::slice::from_raw_parts_mut(address.cast(), len) }
    }
}

#[cfg(feature = "alloc")]
// SAFETY: one address space has one global allocator.
unsafe impl<T: ?Sized + Send + 'static> Pointer for alloc::boxed::Box<T>
where
    &'static mut T: Pointer,
{
    fn into_raw(self) -> (*mut (), usize) {
        Pointer::into_raw(Self::leak(self))
    }

    unsafe fn from_raw(address: *mut (), len: usize) -> Self {
        // SAFETY: the caller's promise, and the reference is to all of a box that was leaked.
        unsafe { Self::from_raw(<&'static mut T>::from_raw(address, len)) }
    }
}

impl<T: Pointer> Channel<T, Owned> {
    /// A channel that hands buffers over. It works only between ranks whose ports name the same
    /// [address space](crate::Interruptible::address_space).
    ///
    /// # Safety
    ///
    /// The receiver believes the address that it is sent. So nothing but a router may send on this
    /// channel's lane, on any rank, and nothing but mpb may write to the MPBs.
    pub const unsafe fn owned(name: &'static str) -> Self {
        Channel::from_entry(Entry::owned(name, TypeId::of::<T>(), <Owned as Sealed<T>>::SIZE))
    }
}

impl<T: Pointer> Sealed<T> for Owned {
    const SIZE: usize = size_of::<[usize; 2]>();

    fn send(message: T, put: Put<'_>) -> Result<(), (T, Option<Cause>)> {
        let (address, len) = message.into_raw();
        // SAFETY: `outcome` asks for it only if `put` has not taken the parts.
        let message = || unsafe { T::from_raw(address, len) };
        outcome(put([address.expose_provenance(), len].as_bytes()), message)
    }

    fn receive(get: Get<'_>) -> Option<T> {
        let mut parts = [0usize; 2];
        let is_whole = get.0(parts.as_mut_bytes())? == size_of_val(&parts);
        // SAFETY: the channel comes from `owned`, so `send` has made the parts. The fingerprints say
        // that it did so from a `T` in this address space, and a router delivers a message once.
        is_whole
            .then(|| unsafe { T::from_raw(ptr::with_exposed_provenance_mut(parts[0]), parts[1]) })
    }
}
