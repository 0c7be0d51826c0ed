//! What both sides of a channel or a service know of it.

use core::any::TypeId;
use core::fmt;
use core::hash::Hash;
use core::marker::PhantomData;

use postcard_schema::Schema;

use super::encoding::{Copied, Plain};
use crate::fingerprint::Fingerprint;

const DEFAULT_DEPTH: u16 = 4;
const MAX_DEPTH: usize = 4096;
const MAX_SIZE: usize = 1 << 30;

/// Stands for exactly this type, and holds none of it.
pub(super) type Invariant<T> = PhantomData<fn(T) -> T>;

/// Carries messages of type `T` from any ranks to any rank. A struct that goes as [`Plain`] data needs `#[repr(C)]`.
///
/// ```
/// use mpb::tasks::{Channel, Postcard};
///
/// const TICKS: Channel<u64> = Channel::new("ticks").with_depth(16);
/// const NOTES: Channel<Option<u32>, Postcard<8>> = Channel::new("notes");
/// ```
pub struct Channel<T, E = Plain>(Entry, Invariant<(T, E)>);

/// Answers a request of type `Q` with a reply of type `R`. Any rank may serve it and call it. A struct
/// that goes as [`Plain`] data needs `#[repr(C)]`.
pub struct Service<Q, R, E = Plain>(Entry, Invariant<(Q, R, E)>);

/// The channels and services of a lane. A message names one by its place here, so all ranks list
/// theirs in one order.
pub type Table = [Entry];

/// A [`Channel`] or a [`Service`], whatever its types.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry {
    pub(super) name: &'static str,
    pub(super) size: usize,
    pub(super) depth: u16,
    pub(super) is_service: bool,
    types: Types,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Types {
    Schema(Fingerprint),
    /// Only one program has to agree with itself.
    Owned(TypeId),
}

impl<T: Schema, E: Copied<T>> Channel<T, E> {
    /// Its `name` is in errors, and tells it from other channels of its type.
    pub const fn new(name: &'static str) -> Self {
        let types = Fingerprint::EMPTY.text(E::NAME).schema(T::SCHEMA);
        Channel::from_entry(Entry::new(name, Types::Schema(types), E::SIZE))
    }
}

impl<T, E> Channel<T, E> {
    pub(super) const fn from_entry(entry: Entry) -> Self {
        Channel(entry, PhantomData)
    }

    /// Sets how many unread messages a receiver holds from each rank: 1 to 4,096, and by default 4.
    #[must_use]
    pub const fn with_depth(self, depth: usize) -> Self {
        Channel::from_entry(self.0.with_depth(depth))
    }

    /// Its entry in a [`Table`].
    pub const fn entry(&self) -> Entry {
        self.0
    }
}

impl<Q: Schema, R: Schema, E: Copied<Q> + Copied<R>> Service<Q, R, E> {
    /// Its `name` is in errors, and tells it from other services of its types.
    pub const fn new(name: &'static str) -> Self {
        use super::encoding::Sealed;
        let types = Fingerprint::EMPTY.text(<E as Copied<Q>>::NAME).schema(<(Q, R)>::SCHEMA);
        let (request, reply) = (<E as Sealed<Q>>::SIZE, <E as Sealed<R>>::SIZE);
        let entry =
            Entry::new(name, Types::Schema(types), if request > reply { request } else { reply });
        Service(Entry { is_service: true, ..entry }, PhantomData)
    }
}

impl<Q, R, E> Service<Q, R, E> {
    /// Sets how many calls one rank has under way to another: 1 to 4,096, and by default 4. Further
    /// callers wait their turn.
    #[must_use]
    pub const fn with_depth(self, depth: usize) -> Self {
        Service(self.0.with_depth(depth), PhantomData)
    }

    /// Its entry in a [`Table`].
    pub const fn entry(&self) -> Entry {
        self.0
    }
}

impl Entry {
    const fn new(name: &'static str, types: Types, size: usize) -> Self {
        assert!(size <= MAX_SIZE, "a message has at most 1 GiB");
        Entry { name, size, depth: DEFAULT_DEPTH, is_service: false, types }
    }

    pub(super) const fn owned(name: &'static str, pointer: TypeId, size: usize) -> Self {
        Entry::new(name, Types::Owned(pointer), size)
    }

    const fn with_depth(self, depth: usize) -> Self {
        assert!(matches!(depth, 1..=MAX_DEPTH), "the depth must be from 1 to 4,096");
        Entry { depth: depth as u16, ..self }
    }

    #[inline]
    pub(super) fn is_owned(&self) -> bool {
        matches!(self.types, Types::Owned(_))
    }

    /// All that the two sides must agree on. But for an owned type, it is the same on every architecture.
    pub(super) fn fingerprint(&self) -> u64 {
        let mut hash = Fingerprint::EMPTY.text(self.name);
        for number in [self.size, self.depth.into(), self.is_service.into()] {
            hash = hash.number(number);
        }
        match self.types {
            Types::Schema(types) => hash = hash.bytes(&types.0.to_le_bytes()),
            Types::Owned(pointer) => pointer.hash(&mut hash),
        }
        hash.0
    }
}

impl<T, E> fmt::Debug for Channel<T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Channel").field(&self.0.name).finish()
    }
}

impl<Q, R, E> fmt::Debug for Service<Q, R, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Service").field(&self.0.name).finish()
    }
}
