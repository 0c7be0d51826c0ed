//! The buffers and wildcards that a program passes.

use std::ffi::{c_char, c_int};
use std::slice;

use crate::status::{Error, Status};

pub const ANY: c_int = -1;

/// # Safety
/// `start` is null or valid for `len` bytes, for as long as the result is used.
#[inline]
pub unsafe fn bytes<'a>(start: *const c_char, len: usize) -> Status<&'a [u8]> {
    match len {
        0 => Ok(&[]),
        _ if len > u32::MAX as usize => Err(Error::MessageLength),
        _ if start.is_null() => Err(Error::Source),
        // SAFETY: the caller's promise.
        _ => Ok(unsafe { slice::from_raw_parts(start.cast(), len) }),
    }
}

/// # Safety
/// As for [`bytes`], and nothing else uses them meanwhile.
#[inline]
pub unsafe fn bytes_mut<'a>(start: *mut c_char, len: usize) -> Status<&'a mut [u8]> {
    match len {
        0 => Ok(&mut []),
        _ if len > u32::MAX as usize => Err(Error::MessageLength),
        _ if start.is_null() => Err(Error::Target),
        // SAFETY: the caller's promise.
        _ => Ok(unsafe { slice::from_raw_parts_mut(start.cast(), len) }),
    }
}

/// Where a message goes.
#[derive(Clone, Copy)]
pub struct Destination {
    start: *mut c_char,
    /// `None` if the program promises room for any message.
    pub len: Option<usize>,
}

// SAFETY: it is only an address, which is used under the session's lock.
unsafe impl Send for Destination {}

impl Destination {
    /// # Safety
    /// `start` has room for `len` bytes, or for any message if that is `iRCCE_ANY_LENGTH`, for as long
    /// as the result is used.
    pub unsafe fn new(start: *mut c_char, len: isize) -> Self {
        Destination { start, len: (len != ANY as isize).then_some(len as usize) }
    }

    /// The bytes that are known to be there.
    pub fn room<'a>(self) -> Status<&'a mut [u8]> {
        self.room_for(0)
    }

    pub fn room_for<'a>(self, message: usize) -> Status<&'a mut [u8]> {
        // SAFETY: the promise made to `new`.
        unsafe { bytes_mut(self.start, self.len.unwrap_or(message)) }
    }

    /// Takes as much as fits of a message that had to be received elsewhere.
    pub fn fill(self, message: &[u8]) -> Status {
        let room = self.room_for(message.len())?;
        let len = room.len().min(message.len());
        room[..len].copy_from_slice(&message[..len]);
        Ok(())
    }
}
