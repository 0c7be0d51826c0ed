//! The functions that other ranks may call.

use core::fmt;
use core::marker::PhantomData;

use zerocopy::FromBytes;

use crate::parts::record::LINE_CAPACITY;
use crate::{Rank, Sendable, Tag};

/// The most bytes in an argument or a result, so that each is one line in any geometry.
pub const MAX_BYTES: usize = LINE_CAPACITY;

/// The most functions in a table.
pub(super) const MAX_FUNCTIONS: usize = 1 << 12;

/// A function that takes the calling rank and an `A`, and returns an `R`. Both types are plain
/// data of at most [`MAX_BYTES`], or the program does not compile.
///
/// It is known by its address, so keep it in a `static` or a variable, and not in a `const`.
///
/// ```
/// use mpb::calls::{Function, Functions};
///
/// static DOUBLE: Function<u32, u32> = Function::new(|_, number| 2 * number);
/// static FUNCTIONS: &Functions = &[&DOUBLE];
/// ```
///
/// ```compile_fail,E0080
/// static TOO_LARGE: mpb::calls::Function<[u64; 4]> = mpb::calls::Function::new(|_, _| ());
/// ```
pub struct Function<A, R = (), F = fn(Rank, A) -> R> {
    body: F,
    /// A hash of the name and the sizes, in which functions of one name that differ in a size always
    /// differ. It also gives the function an address of its own, even if `body` has no size.
    hash: u32,
    types: PhantomData<fn(A) -> R>,
}

impl<A, R, F: Fn(Rank, A) -> R> Function<A, R, F> {
    /// `body` runs with interrupts masked, and so must be short. The manual's page on calls says
    /// what it may do.
    pub const fn new(body: F) -> Self {
        Self::named("", body)
    }

    /// As [`new`](Self::new), for a function that refuses a call unless the caller's has the same name.
    /// Only 20 bits of a hash are compared.
    ///
    /// ```
    /// static FLUSH: mpb::calls::Function<u64> = mpb::calls::Function::named("flush", |_, _page| ());
    /// ```
    pub const fn named(name: &str, body: F) -> Self {
        const {
            assert!(size_of::<A>() <= MAX_BYTES, "an argument has at most 24 bytes");
            assert!(size_of::<R>() <= MAX_BYTES, "a result has at most 24 bytes");
        }
        // FNV-1a.
        let (mut hash, mut rest) = (0x811c_9dc5, name.as_bytes());
        while let [byte, later @ ..] = rest {
            (hash, rest) = ((hash ^ *byte as u32).wrapping_mul(0x0100_0193), later);
        }
        let sizes = (size_of::<A>() << 5 | size_of::<R>()) as u32;
        Function {
            body,
            hash: ((hash / MAX_FUNCTIONS as u32) ^ sizes) * MAX_FUNCTIONS as u32,
            types: PhantomData,
        }
    }
}

impl<A, R, F> Function<A, R, F> {
    #[inline]
    pub(super) fn signature(&self, place: usize) -> Signature {
        Signature(self.hash | place as u32)
    }
}

/// The word with which a call names its function: a hash of its name and sizes, above its place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Signature(pub(super) u32);

impl Signature {
    #[inline]
    pub(super) fn place(self) -> usize {
        self.0 as usize % MAX_FUNCTIONS
    }

    /// What a timeline shows for the call.
    #[inline]
    pub(super) fn tag(self) -> Tag {
        Tag((self.0 >> 16) as u16)
    }
}

impl<A, R, F> fmt::Debug for Function<A, R, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Function").finish_non_exhaustive()
    }
}

/// The functions of a lane. A call names one by its place here, so all ranks list theirs in one order.
pub type Functions<'f> = [&'f dyn Registered];

/// A [`Function`], whatever its types.
pub trait Registered: Sync + sealed::Sealed {}

impl<T: Sync + sealed::Sealed> Registered for T {}

/// A call's record, whose function puts its result in the argument's place.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Frame {
    alignment: [usize; 0],
    pub(super) bytes: [u8; MAX_BYTES],
    pub(super) signature: Signature,
    /// Whether the function has not run, as the caller means another.
    pub(super) is_refused: bool,
}

impl Frame {
    pub(super) const EMPTY: Frame =
        Frame { alignment: [], signature: Signature(0), is_refused: false, bytes: [0; _] };
}

/// A result, or the refusal that takes its place.
#[derive(Clone, Copy)]
#[repr(C, align(4))]
pub(super) struct Answer {
    pub bytes: [u8; MAX_BYTES],
    /// As in its record: 0 unless the function has not run.
    pub refusal: u32,
}

impl Answer {
    pub const NONE: Answer = Answer { bytes: [0; _], refusal: 0 };

    /// Swaps the bytes with those of `frame`, as a copy would bring a microcontroller `memcpy`.
    #[inline]
    pub fn take(&mut self, frame: &mut Frame, refusal: u32) {
        self.bytes
            .iter_mut()
            .zip(&mut frame.bytes)
            .for_each(|(ours, theirs)| core::mem::swap(ours, theirs));
        self.refusal = refusal;
    }
}

mod sealed {
    pub trait Sealed {
        fn run(&self, caller: super::Rank, frame: &mut super::Frame);
    }
}

impl<A: FromBytes, R: Sendable, F: Fn(Rank, A) -> R> sealed::Sealed for Function<A, R, F> {
    fn run(&self, caller: Rank, frame: &mut Frame) {
        match A::read_from_prefix(&frame.bytes) {
            Ok((argument, _)) if (frame.signature.0 ^ self.hash) < MAX_FUNCTIONS as u32 => {
                _ = (self.body)(caller, argument).write_to_prefix(&mut frame.bytes);
            }
            _ => frame.is_refused = true,
        }
    }
}
