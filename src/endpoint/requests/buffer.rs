//! The borrow that a request holds.

use crate::{Receivable, Sendable};
use zerocopy::KnownLayout;

/// A buffer that is lent to a request, and handed back when that completes.
///
/// It is made from a `&T` or a `&mut T` of plain data. Lend a send a `&mut` to be able to refill it.
#[derive(Debug, Default)]
pub struct Buffer<'b> {
    bytes: Bytes<'b>,
    /// How many of them the request uses.
    len: usize,
}

#[derive(Debug)]
enum Bytes<'b> {
    Shared(&'b [u8]),
    Exclusive(&'b mut [u8]),
}

impl Default for Bytes<'_> {
    fn default() -> Self {
        Bytes::Shared(&[])
    }
}

impl<'b> Buffer<'b> {
    /// Has a send use at most the first `len` bytes. The whole buffer is still handed back.
    #[must_use]
    #[inline]
    pub fn first(self, len: usize) -> Self {
        Buffer { len: len.min(self.len), ..self }
    }

    /// The bytes of the message: those that were sent, or those that have been received.
    #[inline]
    pub fn message(&self) -> &[u8] {
        match &self.bytes {
            Bytes::Shared(bytes) => &bytes[..self.len],
            Bytes::Exclusive(bytes) => &bytes[..self.len],
        }
    }

    /// The whole buffer, as the `&mut T` that was lent. `None` if it was lent as a `&`, or its size
    /// or alignment does not suit `T`.
    #[inline]
    pub fn into_mut<T>(self) -> Option<&'b mut T>
    where
        T: Receivable + KnownLayout + ?Sized,
    {
        match self.bytes {
            Bytes::Shared(_) => None,
            Bytes::Exclusive(bytes) => T::mut_from_bytes(bytes).ok(),
        }
    }

    #[inline]
    pub(super) fn writable(&mut self) -> &mut [u8] {
        match &mut self.bytes {
            Bytes::Shared(_) => &mut [],
            Bytes::Exclusive(bytes) => bytes,
        }
    }

    #[inline]
    pub(super) fn set_len(&mut self, len: usize) {
        self.len = len;
    }
}

impl<'b, T: Sendable + ?Sized> From<&'b T> for Buffer<'b> {
    #[inline]
    fn from(data: &'b T) -> Self {
        Buffer { len: size_of_val(data), bytes: Bytes::Shared(data.as_bytes()) }
    }
}

impl<'b, T: Receivable + ?Sized> From<&'b mut T> for Buffer<'b> {
    #[inline]
    fn from(data: &'b mut T) -> Self {
        Buffer { len: size_of_val(data), bytes: Bytes::Exclusive(data.as_mut_bytes()) }
    }
}
