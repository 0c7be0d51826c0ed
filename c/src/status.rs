//! Errors, as codes with a text.

use core::ffi::{CStr, c_char};

use mpb::calls::CallError;
use mpb::{Error, smp};

/// `MPB_OK`, or why a call failed.
pub type Status = i32;

/// It succeeded.
pub const MPB_OK: Status = 0;
/// A `try` call would have had to wait.
pub const MPB_WOULD_BLOCK: Status = 1;
/// The timeout has passed.
pub const MPB_TIMED_OUT: Status = 2;
/// The handle is in use by the code that this call has interrupted.
pub const MPB_BUSY: Status = 3;
/// A pointer or a callback that is needed is null.
pub const MPB_NULL: Status = 10;
/// Storage, the MPBs or an array of numbers is not aligned.
pub const MPB_MISALIGNED: Status = 11;
/// Storage, or the memory for the MPBs, is too small.
pub const MPB_STORAGE_TOO_SMALL: Status = 12;
/// The handle is not ready, has ended, or is of another kind.
pub const MPB_BAD_HANDLE: Status = 13;
/// The job has no such rank.
pub const MPB_NO_SUCH_RANK: Status = 14;
/// The geometry has no such lane.
pub const MPB_NO_SUCH_LANE: Status = 15;
/// The geometry cannot be laid out, or does not fit the cache's line.
pub const MPB_BAD_GEOMETRY: Status = 16;
/// Some other argument is out of range.
pub const MPB_INVALID: Status = 17;
/// This call can never carry so much.
pub const MPB_TOO_LARGE: Status = 18;
/// The message does not fit the buffer. It stays receivable, and the envelope has its length.
pub const MPB_BUFFER_TOO_SMALL: Status = 19;
/// That lane has been taken out of the endpoint.
pub const MPB_LANE_TAKEN: Status = 20;
/// Only this rank could end the wait, or a function has made a call that waits.
pub const MPB_WAITS_FOR_ITSELF: Status = 21;
/// This rank has left the job, or has attached again.
pub const MPB_DETACHED: Status = 22;
/// The calls or the inbox belong to another core.
pub const MPB_WRONG_CORE: Status = 23;
/// Interrupts are masked, so only a function that may run anywhere can be called.
pub const MPB_MASKED: Status = 24;
/// A rank did not attach in time.
pub const MPB_ABSENT: Status = 30;
/// A rank has another geometry, or another version of mpb.
pub const MPB_MISMATCH: Status = 31;
/// A rank has left or failed.
pub const MPB_GONE: Status = 32;
/// A rank has attached again.
pub const MPB_RESTARTED: Status = 33;
/// The sender gave up halfway through its message.
pub const MPB_ABORTED: Status = 34;
/// A rank broke the protocol, or its lines were overwritten.
pub const MPB_CORRUPT: Status = 35;
/// Ranks disagree on a collective, or an earlier one stopped halfway.
pub const MPB_OUT_OF_STEP: Status = 36;
/// Not every target of a call has answered.
pub const MPB_INCOMPLETE: Status = 37;
/// An inbox has discarded a message that was too long.
pub const MPB_DISCARDED: Status = 38;
/// Anything else, of which `mpb_last_error` says more.
pub const MPB_FAILED: Status = 99;

/// What `status` means, as a constant string.
#[unsafe(no_mangle)]
pub extern "C" fn mpb_status_text(status: Status) -> *const c_char {
    text(status).as_ptr()
}

pub(crate) fn text(status: Status) -> &'static CStr {
    match status {
        MPB_OK => c"success",
        MPB_WOULD_BLOCK => c"not ready yet",
        MPB_TIMED_OUT => c"timed out",
        MPB_BUSY => c"the handle is in use",
        MPB_NULL => c"a pointer or a callback is null",
        MPB_MISALIGNED => c"memory is not aligned",
        MPB_STORAGE_TOO_SMALL => c"the storage is too small",
        MPB_BAD_HANDLE => c"the handle is not ready, has ended, or is of another kind",
        MPB_NO_SUCH_RANK => c"there is no such rank",
        MPB_NO_SUCH_LANE => c"there is no such lane",
        MPB_BAD_GEOMETRY => c"the geometry cannot be laid out",
        MPB_INVALID => c"an argument is out of range",
        MPB_TOO_LARGE => c"this call cannot carry so much",
        MPB_BUFFER_TOO_SMALL => c"the message does not fit the buffer",
        MPB_LANE_TAKEN => c"the lane has been taken out of the endpoint",
        MPB_WAITS_FOR_ITSELF => c"this rank waits for itself",
        MPB_DETACHED => c"this rank has left or attached again",
        MPB_WRONG_CORE => c"the handle belongs to another core",
        MPB_MASKED => c"interrupts are masked, so the function must be one that may run anywhere",
        MPB_ABSENT => c"a rank did not attach in time",
        MPB_MISMATCH => c"a rank has another geometry or version",
        MPB_GONE => c"a rank is gone",
        MPB_RESTARTED => c"a rank has restarted",
        MPB_ABORTED => c"the sender gave up halfway",
        MPB_CORRUPT => c"a rank broke the protocol",
        MPB_OUT_OF_STEP => c"the ranks are out of step in a collective",
        MPB_INCOMPLETE => c"not every target has answered",
        MPB_DISCARDED => c"a message was too long for its handler",
        MPB_FAILED => c"it failed",
        _ => c"no such status",
    }
}

/// A status that is not `MPB_OK`, and the error behind it if mpb itself gave one.
#[derive(Clone, Copy)]
pub(crate) struct Failure(pub Status, pub Option<Error>);

pub(crate) type Outcome<T = ()> = Result<T, Failure>;

pub(crate) fn status_of(call: impl FnOnce() -> Outcome) -> Status {
    call().map_or_else(|failure| failure.0, |()| MPB_OK)
}

impl From<Status> for Failure {
    fn from(status: Status) -> Self {
        Failure(status, None)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let status = match error {
            Error::WouldBlock => MPB_WOULD_BLOCK,
            Error::TimedOut(_) => MPB_TIMED_OUT,
            Error::MpbTooSmall { .. } | Error::TooFewChannels { .. } => MPB_STORAGE_TOO_SMALL,
            Error::NoSuchRank { .. } | Error::NotAMember(_) => MPB_NO_SUCH_RANK,
            Error::NoSuchLane { .. } => MPB_NO_SUCH_LANE,
            Error::Geometry(_) | Error::CacheLineMisfit { .. } => MPB_BAD_GEOMETRY,
            Error::TooLarge { .. } | Error::TooManyRanks { .. } => MPB_TOO_LARGE,
            Error::BufferTooSmall { .. } => MPB_BUFFER_TOO_SMALL,
            Error::LaneTaken { .. } => MPB_LANE_TAKEN,
            Error::WaitsForItself => MPB_WAITS_FOR_ITSELF,
            Error::Detached => MPB_DETACHED,
            Error::WrongCore => MPB_WRONG_CORE,
            Error::Absent(_) => MPB_ABSENT,
            Error::Mismatch { .. } => MPB_MISMATCH,
            Error::Gone(_) => MPB_GONE,
            Error::Restarted(_) => MPB_RESTARTED,
            Error::Aborted(_) => MPB_ABORTED,
            Error::Corrupt(_) => MPB_CORRUPT,
            Error::Disagreement(..) | Error::OutOfStep | Error::BarrierPending => MPB_OUT_OF_STEP,
            Error::Discarded { .. } | Error::Rejected(_) => MPB_DISCARDED,
            _ => MPB_FAILED,
        };
        Failure(status, Some(error))
    }
}

impl From<CallError> for Failure {
    fn from(error: CallError) -> Self {
        match error {
            CallError::Endpoint(error) => error.into(),
            CallError::Incomplete { .. } => MPB_INCOMPLETE.into(),
            CallError::InFunction => MPB_WAITS_FOR_ITSELF.into(),
            CallError::Busy => MPB_BUSY.into(),
            _ => MPB_INVALID.into(),
        }
    }
}

impl From<smp::Error> for Failure {
    fn from(error: smp::Error) -> Self {
        Failure::from(match error {
            smp::Error::Incomplete { .. } => MPB_INCOMPLETE,
            smp::Error::NoSuchCore { .. } => MPB_NO_SUCH_RANK,
            smp::Error::Masked => MPB_MASKED,
            smp::Error::InClosure => MPB_WAITS_FOR_ITSELF,
            smp::Error::NoClock => MPB_NULL,
            _ => MPB_FAILED,
        })
    }
}
