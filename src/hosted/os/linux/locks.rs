//! Open file description locks, which neither `std` nor `rustix` has.
//!
//! Unlike `flock` they cover ranges, and unlike POSIX locks they tell two opens in one process apart.
#![allow(unsafe_code)]

use core::ffi::c_int;
use core::mem;
use core::ops::Range;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Lock {
    Shared,
    Exclusive,
}

/// The advisory locks of one open file. Offsets are below 2 GiB.
#[derive(Debug)]
pub(crate) struct Locks(pub File);

impl Locks {
    /// `false` if another open of the file has a lock in the way.
    pub fn try_lock(&self, lock: Lock, range: Range<u32>) -> io::Result<bool> {
        let kind = match lock {
            Lock::Shared => libc::F_RDLCK,
            Lock::Exclusive => libc::F_WRLCK,
        };
        match self.fcntl(libc::F_OFD_SETLK, kind, range) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(false),
            other => other.map(|_| true),
        }
    }

    pub fn unlock(&self, range: Range<u32>) -> io::Result<()> {
        self.fcntl(libc::F_OFD_SETLK, libc::F_UNLCK, range).map(drop)
    }

    /// The start of a lock that another open of the file has in `range`.
    pub fn find(&self, range: Range<u32>) -> io::Result<Option<u32>> {
        let found = self.fcntl(libc::F_OFD_GETLK, libc::F_WRLCK, range)?;
        Ok((c_int::from(found.l_type) != libc::F_UNLCK).then_some(found.l_start as u32))
    }

    fn fcntl(&self, command: c_int, kind: c_int, range: Range<u32>) -> io::Result<libc::flock> {
        // SAFETY: it holds only integers. These commands need `l_pid` to be 0.
        let mut lock: libc::flock = unsafe { mem::zeroed() };
        (lock.l_type, lock.l_whence) = (kind as _, libc::SEEK_SET as _);
        (lock.l_start, lock.l_len) = (range.start as _, range.len() as _);
        // SAFETY: the file is open, and each of the commands takes a pointer to one `flock`.
        match unsafe { libc::fcntl(self.0.as_raw_fd(), command, &raw mut lock) } {
            -1 => Err(io::Error::last_os_error()),
            _ => Ok(lock),
        }
    }
}
