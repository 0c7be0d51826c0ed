//! The functions that other ranks may call.

use core::fmt;
use core::marker::PhantomData;

use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::Rank;
use crate::memory::layout::MIN_LINE;
use crate::parts::record::HEADER;

/// The most bytes in an argument or a result, so that each is one line in any geometry.
pub const MAX_BYTES: usize = MIN_LINE - HEADER;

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
    /// Gives it an address of its own, even if `body` has no size.
    _byte: u8,
    types: PhantomData<fn(A) -> R>,
}

impl<A, R, F: Fn(Rank, A) -> R> Function<A, R, F> {
    /// `body` runs with interrupts masked, and so must be short. The manual's page on calls says
    /// what it may do.
    pub const fn new(body: F) -> Self {
        const {
            assert!(size_of::<A>() <= MAX_BYTES, "an argument has at most 24 bytes");
            assert!(size_of::<R>() <= MAX_BYTES, "a result has at most 24 bytes");
        }
        Function { body, _byte: 0, types: PhantomData }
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
pub trait Registered: Sync + sealed::Run {}

impl<T: Sync + sealed::Run> Registered for T {}

/// An argument or a result.
#[derive(Clone, Copy)]
pub struct Payload {
    pub(super) bytes: [u8; MAX_BYTES],
    pub(super) len: u8,
}

impl Payload {
    pub(super) const EMPTY: Payload = Payload { bytes: [0; MAX_BYTES], len: 0 };

    #[inline(always)]
    pub(super) fn as_bytes(&self) -> &[u8] {
        &self.bytes[..usize::from(self.len).min(MAX_BYTES)]
    }
}

impl fmt::Debug for Payload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_bytes().fmt(f)
    }
}

mod sealed {
    pub trait Run {
        /// Puts the result in the argument's place. `false` if the argument has another size.
        fn run(&self, caller: super::Rank, payload: &mut super::Payload) -> bool;
    }
}

impl<A: FromBytes, R: IntoBytes + Immutable, F: Fn(Rank, A) -> R> sealed::Run
    for Function<A, R, F>
{
    fn run(&self, caller: Rank, payload: &mut Payload) -> bool {
        let Ok(argument) = A::read_from_bytes(payload.as_bytes()) else { return false };
        payload.len = size_of::<R>() as u8;
        (self.body)(caller, argument).write_to_prefix(&mut payload.bytes).is_ok()
    }
}
