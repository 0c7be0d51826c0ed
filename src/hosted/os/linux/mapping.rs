//! Memory that processes share, and the files behind it.
#![allow(unsafe_code)]

use core::ops::Range;
use core::ptr::{self, NonNull};
use core::sync::atomic::AtomicU32;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use rustix::fs::{FallocateFlags, MemfdFlags, SealFlags, fallocate, fcntl_add_seals, memfd_create};
use rustix::io::{Errno, retry_on_intr};
use rustix::mm::{MapFlags, ProtFlags, mmap, mmap_anonymous, munmap};
use rustix::process::{Resource, getrlimit};

const READ_WRITE: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);

/// A file that lives in memory and has no name, so it is gone with its last user.
#[derive(Debug)]
pub(crate) struct MemoryFile(File);

impl MemoryFile {
    /// Creates `len` zero bytes without touching a page.
    pub fn create(len: usize) -> io::Result<Self> {
        check_file_size_limit(len)?;
        // The kernel charges for such a file page by page, and answers a page too many with SIGBUS.
        // It charges for an anonymous mapping at once, so making one asks it beforehand.
        // SAFETY: the kernel picks the address, so no existing mapping is replaced.
        let start = unsafe { mmap_anonymous(ptr::null_mut(), len, READ_WRITE, MapFlags::SHARED) }?;
        drop(Pages { start: start.cast(), len });

        let file =
            File::from(memfd_create("mpb", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?);
        file.set_len(len as u64)?;
        fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL)?;
        Ok(MemoryFile(file))
    }

    /// The descriptor and inode by which a child process finds this file.
    pub fn address(&self) -> io::Result<(RawFd, u64)> {
        Ok((self.0.as_raw_fd(), self.0.metadata()?.ino()))
    }

    /// Opens the file that a parent process left at this [`address`](Self::address).
    pub fn inherit(descriptor: RawFd, inode: u64) -> io::Result<Self> {
        if descriptor < 0 {
            return Err(Errno::BADF.into());
        }
        // SAFETY: the launcher left this descriptor open for us, and nothing in this process owns it.
        // Should a wrapper have closed it, the copy fails or has another inode, and is not used.
        let file = File::from(unsafe { BorrowedFd::borrow_raw(descriptor) }.try_clone_to_owned()?);
        if file.metadata()?.ino() != inode {
            return Err(Errno::BADF.into());
        }
        Ok(MemoryFile(file))
    }

    /// Maps the first `len` bytes.
    pub fn map(&self, len: usize) -> io::Result<Mapping> {
        Mapping::new(&self.0, len)
    }
}

impl AsFd for MemoryFile {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Growing a file beyond `ulimit -f` would kill the process.
fn check_file_size_limit(len: usize) -> io::Result<()> {
    match getrlimit(Resource::Fsize).current {
        Some(limit) if len as u64 > limit => Err(Errno::FBIG.into()),
        _ => Ok(()),
    }
}

/// A run of shared words, which stays mapped while any part or clone of it lives.
#[derive(Clone, Debug)]
pub(crate) struct Mapping {
    words: NonNull<[AtomicU32]>,
    pages: Arc<Pages>,
}

// SAFETY: it points only to atomics, in pages that belong to no one thread.
unsafe impl Send for Mapping {}
// SAFETY: as for `Send`.
unsafe impl Sync for Mapping {}

impl Mapping {
    /// Maps the first `len` bytes of `file`, having grown it and given them pages if need be.
    pub fn reserve(file: &File, len: usize) -> io::Result<Self> {
        check_file_size_limit(len)?;
        retry_on_intr(|| fallocate(file, FallocateFlags::empty(), 0, len as u64))?;
        Mapping::new(file, len)
    }

    fn new(file: &File, len: usize) -> io::Result<Self> {
        if file.metadata()?.len() < len as u64 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        // SAFETY: the kernel picks the address, so no existing mapping is replaced.
        let start = unsafe { mmap(ptr::null_mut(), len, READ_WRITE, MapFlags::SHARED, file, 0) }?;
        let pages = Arc::new(Pages { start: start.cast(), len });
        let start = NonNull::new(pages.start).ok_or(Errno::NOMEM)?;
        Ok(Mapping { words: NonNull::slice_from_raw_parts(start, len / 4), pages })
    }

    /// The words at these byte offsets.
    pub fn part(&self, bytes: Range<usize>) -> Mapping {
        let words = NonNull::from(&self.words()[bytes.start / 4..bytes.end / 4]);
        Mapping { words, pages: self.pages.clone() }
    }

    #[inline]
    pub fn words(&self) -> &[AtomicU32] {
        // SAFETY: the words lie in `pages`, which outlive the borrow. Others may write to atomics.
        unsafe { self.words.as_ref() }
    }
}

/// Unmaps on drop.
#[derive(Debug)]
struct Pages {
    start: *mut AtomicU32,
    len: usize,
}

// SAFETY: any thread may unmap, and nothing else is done with the pointer.
unsafe impl Send for Pages {}
// SAFETY: as for `Send`.
unsafe impl Sync for Pages {}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: this is one whole mapping, and every borrow of it went through an owner of `self`.
        let _ = unsafe { munmap(self.start.cast(), self.len) };
    }
}
