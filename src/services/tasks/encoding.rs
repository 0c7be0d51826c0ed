//! How a message becomes bytes.

use postcard_schema::Schema;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::error::Cause;

/// How messages of type `T` travel: [`Plain`], `Postcard` or [`Owned`](super::Owned).
///
/// Only a router decodes:
///
/// ```compile_fail,E0308
/// fn forge<T, E: mpb::tasks::Encoding<T>>() -> Option<T> {
///     E::receive(&mut |bytes: &mut [u8]| Some(bytes.len()))
/// }
/// ```
pub trait Encoding<T>: Sealed<T> {}

impl<T, E: Sealed<T>> Encoding<T> for E {}

/// An [`Encoding`] that gives the receiver a copy.
#[diagnostic::on_unimplemented(
    note = "plain data derives `FromBytes`, `IntoBytes`, `Immutable` and `Schema`",
    note = "for `Serialize`, `Deserialize` and `Schema`, add `Postcard<SIZE>` to the declaration's types"
)]
pub trait Copied<T>: Encoding<T> {
    /// Tells it from the other encodings in a fingerprint.
    #[doc(hidden)]
    const NAME: &str;
}

/// Queues a message's bytes, and says if there was room.
pub type Put<'p> = &'p mut dyn FnMut(&[u8]) -> Result<bool, Cause>;

/// Fills the start of a buffer with a message, if there is one, and gives its length. No other crate can
/// make one, and so none can have an address of its choice decoded.
#[expect(missing_debug_implementations, reason = "it is public only for a sealed trait")]
pub struct Get<'g>(pub(super) &'g mut dyn FnMut(&mut [u8]) -> Option<usize>);

/// The user's code runs in here, and so outside the router's masked sections.
pub trait Sealed<T> {
    /// The most bytes in a message.
    const SIZE: usize;

    /// Gives the message back unless `put` has taken it, with the cause unless there was no room.
    fn send(message: T, put: Put<'_>) -> Result<(), (T, Option<Cause>)>;

    /// `None` if there is no message, or it does not decode.
    fn receive(get: Get<'_>) -> Option<T>;
}

/// What [`Sealed::send`] answers for what `put` did.
#[inline]
pub(super) fn outcome<T>(
    put: Result<bool, Cause>,
    message: impl FnOnce() -> T,
) -> Result<(), (T, Option<Cause>)> {
    if put == Ok(true) { Ok(()) } else { Err((message(), put.err())) }
}

/// Plain data goes as it is: numbers, arrays, and structs that derive the traits of [`zerocopy`].
///
/// Give such a struct `#[repr(C)]`. Two builds may otherwise order its fields differently, which a `Schema` does not show.
#[derive(Debug)]
pub enum Plain {}

#[diagnostic::do_not_recommend]
impl<T: FromBytes + IntoBytes + Immutable + Schema> Copied<T> for Plain {
    const NAME: &str = "plain";
}

impl<T: FromBytes + IntoBytes + Immutable> Sealed<T> for Plain {
    const SIZE: usize = size_of::<T>();

    #[inline]
    fn send(message: T, put: Put<'_>) -> Result<(), (T, Option<Cause>)> {
        outcome(put(message.as_bytes()), || message)
    }

    #[inline]
    fn receive(get: Get<'_>) -> Option<T> {
        let mut message = T::new_zeroed();
        (get.0(message.as_mut_bytes())? == size_of::<T>()).then_some(message)
    }
}

/// Anything that `serde` knows goes through `postcard`, in at most `SIZE` bytes.
#[cfg(feature = "postcard")]
#[derive(Debug)]
pub enum Postcard<const SIZE: usize> {}

#[cfg(feature = "postcard")]
impl<T, const SIZE: usize> Copied<T> for Postcard<SIZE>
where
    T: serde::Serialize + serde::de::DeserializeOwned + Schema,
{
    const NAME: &str = "postcard";
}

#[cfg(feature = "postcard")]
impl<T: serde::Serialize + serde::de::DeserializeOwned, const SIZE: usize> Sealed<T>
    for Postcard<SIZE>
{
    const SIZE: usize = SIZE;

    fn send(message: T, put: Put<'_>) -> Result<(), (T, Option<Cause>)> {
        let put = match postcard::to_slice(&message, &mut [0; SIZE]) {
            Ok(bytes) => put(bytes),
            Err(postcard::Error::SerializeBufferFull) => Err(Cause::TooLarge { max: SIZE }),
            Err(_) => Err(Cause::Unencodable),
        };
        outcome(put, || message)
    }

    fn receive(get: Get<'_>) -> Option<T> {
        let mut bytes = [0; SIZE];
        let len = get.0(&mut bytes)?;
        let (message, rest) = postcard::take_from_bytes(bytes.get(..len)?).ok()?;
        rest.is_empty().then_some(message)
    }
}
