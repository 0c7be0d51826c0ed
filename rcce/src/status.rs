//! Status codes, their texts, and the debug switches that print them.

use std::ffi::{c_char, c_int};
use std::fmt::Display;
use std::io::{self, Write};
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

pub const SUCCESS: c_int = 0;
/// RCCE's own. Those of iRCCE differ.
pub const RCCE_PENDING: c_int = -1;
pub const RCCE_RESERVED: c_int = -2;
const ERROR_BASE: c_int = 1_234_321;

macro_rules! errors {
    ($($name:ident $text:literal,)*) => {
        /// In the order of their codes.
        #[derive(Clone, Copy, Debug)]
        #[expect(dead_code, reason = "programs may ask for the text of any code")]
        pub enum Error { $($name),* }

        const TEXTS: &[&str] = &[$($text),*];
    };
}

errors! {
    Target "invalid target buffer",
    Source "invalid source buffer",
    Id "no such rank",
    MessageLength "invalid message length",
    FlagUndefined "flag is undefined",
    NumUes "invalid number of ranks",
    DataOverlap "source and target overlap",
    Alignment "buffer is not aligned to a line",
    DebugFlag "no such debug switch",
    FlagNotInCommBuffer "flag is outside the buffer",
    FlagStatusUndefined "flag value is undefined",
    FlagNotAllocated "flag is not allocated",
    ValUndefined "value is undefined",
    InvalidErrorCode "no such error code",
    RpcNotAllocated "power request is not allocated",
    RpcInternal "power controller failed",
    MultipleRpcRequests "a power request is already active",
    Fdivider "invalid frequency divider",
    FrequencyExceeded "frequency is too high for the voltage",
    NoActiveRpcRequest "no power request is active",
    StaleRpcRequest "power request is stale",
    CommUndefined "communicator is undefined",
    IllegalOp "no such reduction",
    IllegalType "no such data type",
    Malloc "out of memory",
    CommInitialized "communicator is already initialised",
    CoreNotInHostfile "core is not in the host file",
    NoMulticastSupport "multicast is not supported",
}

/// The debug switches by their codes, each with its bits in `DEBUG`.
const SWITCHES: [(c_int, u8); 5] =
    [(111_111, 0xf), (111_444, 1), (111_555, 2), (111_666, 4), (111_888, 8)];
static DEBUG: AtomicU8 = AtomicU8::new(0);

impl Error {
    /// Its code. Prints its text if its debug switch is on.
    #[cold]
    pub fn report(self) -> c_int {
        use Error::*;
        let switch = match self {
            FlagUndefined | FlagStatusUndefined | FlagNotAllocated | ValUndefined => 1,
            RpcNotAllocated | MultipleRpcRequests | Fdivider | FrequencyExceeded => 4,
            NoActiveRpcRequest | StaleRpcRequest => 4,
            DebugFlag | InvalidErrorCode => 8,
            _ => 2,
        };
        if DEBUG.load(Relaxed) & switch != 0 {
            println!("RCCE error: {}", TEXTS[self as usize]);
        }
        ERROR_BASE + 1 + self as c_int
    }
}

/// In one write, as all ranks may share the stream.
#[cold]
pub fn say(what: impl Display) {
    _ = io::stderr().write_all(format!("rcce: {what}\n").as_bytes());
}

/// Ends this rank, and so the job. No exit handler runs, as one that calls this library might find
/// it locked.
#[cold]
pub fn fail(why: impl Display) -> ! {
    say(why);
    // SAFETY: flushing all streams and ending the process have no preconditions.
    unsafe {
        libc::fflush(std::ptr::null_mut());
        libc::_exit(1)
    }
}

pub type Status<T = ()> = Result<T, Error>;

#[inline]
pub fn code(status: Status) -> c_int {
    status.map_or_else(Error::report, |()| SUCCESS)
}

/// Gives a result to a caller who asked for it.
#[inline]
pub fn give<T>(place: Option<&mut T>, value: T) {
    if let Some(place) = place {
        *place = value;
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn RCCE_error_string(
    code: c_int,
    into: *mut c_char,
    len: Option<&mut c_int>,
) -> c_int {
    let index = usize::try_from(code.wrapping_sub(ERROR_BASE + 1)).unwrap_or(usize::MAX);
    let known = if code == SUCCESS { Some(&"success") } else { TEXTS.get(index) };
    let text = known.unwrap_or(&TEXTS[Error::InvalidErrorCode as usize]);
    if !into.is_null() {
        // SAFETY: the caller has room for `RCCE_MAX_ERROR_STRING` bytes, and every text is shorter.
        unsafe {
            into.copy_from(text.as_ptr().cast(), text.len());
            into.add(text.len()).write(0);
        }
    }
    give(len, text.len() as c_int);
    self::code(known.map(drop).ok_or(Error::InvalidErrorCode))
}

fn bits_of(switch: c_int) -> Status<u8> {
    SWITCHES.iter().find(|(code, _)| *code == switch).map(|(_, bits)| *bits).ok_or(Error::DebugFlag)
}

#[unsafe(no_mangle)]
extern "C" fn RCCE_debug_set(switch: c_int) -> c_int {
    code(bits_of(switch).map(|bits| _ = DEBUG.fetch_or(bits, Relaxed)))
}

#[unsafe(no_mangle)]
extern "C" fn RCCE_debug_unset(switch: c_int) -> c_int {
    code(bits_of(switch).map(|bits| _ = DEBUG.fetch_and(!bits, Relaxed)))
}
