//! Why an item did not move.

use core::fmt;

use crate::LayoutField;

/// Why an end did nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Error {
    /// The queue is full, for a sender, or empty, for a receiver. Or the other image has not come.
    #[error("the queue is full or empty")]
    WouldBlock,
    /// The deadline passed, and the call would still have had to wait.
    #[error("timed out")]
    TimedOut,
    /// The other end has been dropped. A receiver first gets all that was sent.
    #[error("the other end of the queue is gone")]
    Gone,
    /// The [other image](super::duplex) has started again, and what was in the queue is void. Each end says so once.
    #[error("the other image has restarted")]
    Restarted,
    /// The other image was built with another declaration. Nothing moves until one of them is replaced.
    #[error("the other image has another {0}")]
    Mismatch(LayoutField),
}

/// A value that was not sent, and why.
#[derive(Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("{cause}")]
pub struct SendError<T> {
    /// The value, given back.
    pub value: T,
    /// Why it was not sent.
    pub cause: Error,
}

/// It leaves the value out, so that `unwrap` works for any type.
impl<T> fmt::Debug for SendError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SendError").field("cause", &self.cause).finish_non_exhaustive()
    }
}
