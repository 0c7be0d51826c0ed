//! Why a channel or a service failed.

use core::fmt;

use crate::platform::WrongCore;
use crate::{Error, ErrorKind, Rank};

/// What went wrong, on which channel or service, and with whom.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct TaskError {
    /// The name in the declaration.
    pub channel: &'static str,
    /// The rank at the other end, if it was a particular one.
    pub rank: Option<Rank>,
    /// What went wrong.
    pub cause: Cause,
}

/// See [`TaskError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message says what it means")]
pub enum Cause {
    #[error("not ready yet")]
    WouldBlock,
    #[error("timed out")]
    TimedOut,
    #[error("the storage has room for only {capacity} tasks to wait at once")]
    TooManyTasks { capacity: usize },

    #[error("it is not in the table that the router was given")]
    NotListed,
    #[error("there is no such rank in a job of {ranks}")]
    NoSuchRank { ranks: usize },
    #[error("the message is over the declared size of {max} bytes")]
    TooLarge { max: usize },
    #[error("the message cannot be encoded")]
    Unencodable,
    #[error("the two ranks are not known to share an address space")]
    OtherAddressSpace,
    #[error("the caller's own rank has left the job, or closed its router")]
    Detached,
    /// What `?` makes of an error of the endpoint. No router gives it.
    #[error(transparent)]
    Endpoint(Error),

    #[error("that rank declares another type, size or depth, or lists it in another place")]
    Mismatch,
    #[error("the message does not decode")]
    Undecodable,
    #[error("the server dropped the request")]
    Unanswered,
    #[error("that rank is gone, or has closed its router")]
    Gone,
    #[error("that rank has restarted")]
    Restarted,
    #[error("that rank broke the protocol, or uses the lane for something else")]
    Corrupt,

    #[error("{}", Error::WrongCore)]
    WrongCore,
}

impl From<WrongCore> for Cause {
    fn from(_: WrongCore) -> Self {
        Cause::WrongCore
    }
}

impl TaskError {
    /// As [`Error::kind`](crate::Error::kind).
    pub fn kind(&self) -> ErrorKind {
        use Cause::*;
        match (self.cause, self.rank) {
            (WouldBlock | TimedOut | TooManyTasks { .. }, _) => ErrorKind::NotYet,
            (Mismatch | Undecodable | Unanswered | Gone | Restarted | Corrupt, Some(rank)) => {
                ErrorKind::Peer(rank)
            }
            (Endpoint(error), _) => error.kind(),
            _ => ErrorKind::Never,
        }
    }
}

impl fmt::Display for TaskError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.rank {
            None if self.cause == Cause::Gone => {
                write!(
                    f,
                    "`{}`: all other ranks are gone, or have closed their routers",
                    self.channel
                )
            }
            Some(rank) => write!(f, "`{}` with rank {rank}: {}", self.channel, self.cause),
            None => write!(f, "`{}`: {}", self.channel, self.cause),
        }
    }
}

impl core::error::Error for TaskError {}

impl From<Error> for TaskError {
    fn from(error: Error) -> Self {
        TaskError { channel: "endpoint", rank: None, cause: Cause::Endpoint(error) }
    }
}

/// A send that failed, and its message. `?` turns it into a [`TaskError`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct SendError<T> {
    /// Why it failed.
    pub error: TaskError,
    /// What was not sent.
    pub message: T,
}

impl<T> From<SendError<T>> for TaskError {
    fn from(failed: SendError<T>) -> Self {
        failed.error
    }
}

impl<T> fmt::Debug for SendError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SendError").field("error", &self.error).finish_non_exhaustive()
    }
}

impl<T> fmt::Display for SendError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

impl<T> core::error::Error for SendError<T> {}
