//! Allocating, putting and getting; the shared heap; the atomic counters.

use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::atomic::{Ordering::SeqCst, fence};

use mpb::Rank;

use crate::heap::{Counter, LINE};
use crate::session::{Session, call, touch, within};
use crate::status::{Error, SUCCESS, Status, code, give};

#[unsafe(no_mangle)]
extern "C" fn RCCE_malloc(size: usize) -> *mut u8 {
    if size.is_multiple_of(LINE) { iRCCE_malloc(size) } else { ptr::null_mut() }
}

#[unsafe(no_mangle)]
extern "C" fn iRCCE_malloc(size: usize) -> *mut u8 {
    within("RCCE_malloc", |session| session.heap.buffer.allocate(size))
}

#[unsafe(no_mangle)]
extern "C" fn RCCE_malloc_request(wanted: usize, got: Option<&mut usize>) -> *mut u8 {
    let first = wanted.checked_next_multiple_of(LINE);
    let sizes = std::iter::successors(first, |&size| {
        (size > LINE).then(|| (size / 2).next_multiple_of(LINE))
    });
    let found = sizes.map(|size| (RCCE_malloc(size), size)).find(|(block, _)| !block.is_null());
    let (block, size) = found.unwrap_or((ptr::null_mut(), 0));
    give(got, size);
    block
}

#[unsafe(no_mangle)]
extern "C" fn RCCE_free(block: *mut u8) {
    within("RCCE_free", |session| {
        if !session.heap.buffer.free(session.heap.localise(block)) {
            session.complain_of(block);
        }
    });
}

#[unsafe(no_mangle)]
extern "C" fn RCCE_palloc(size: usize, id: c_int) -> *mut u8 {
    let Ok(rank) = within("RCCE_palloc", |session| session.rank(id)) else {
        return ptr::null_mut();
    };
    let block = RCCE_malloc(size);
    within("RCCE_palloc", |session| session.heap.rebase(block, size, rank))
        .unwrap_or(ptr::null_mut())
}

impl Session {
    /// Moves a shared block of `len` bytes to a larger one, once no rank writes in it any more.
    fn move_shared(&mut self, block: *mut u8, len: usize, size: usize) -> Status<*mut u8> {
        self.barrier(None)?;
        let moved = self.heap.shared.allocate(size);
        if !moved.is_null() {
            if self.me == Rank(0) {
                // SAFETY: both blocks lie in the heap, and are given out.
                unsafe { libc::memmove(moved.cast(), block.cast(), len) };
            }
            self.heap.shared.free(block);
        }
        self.barrier(None).map(|()| moved)
    }

    fn complain_of(&self, block: *mut u8) {
        if !block.is_null() {
            self.complain(format_args!("{block:p} has been freed already, or was never given out"));
        }
    }
}

#[unsafe(no_mangle)]
extern "C" fn RCCE_shmalloc(size: usize) -> *mut u8 {
    within("RCCE_shmalloc", |session| session.heap.shared.allocate(size))
}

#[unsafe(no_mangle)]
extern "C" fn RCCE_shfree(block: *mut u8) {
    within("RCCE_shfree", |session| {
        if !session.heap.shared.free(block) {
            session.complain_of(block);
        }
    });
}

/// As `realloc`.
#[unsafe(no_mangle)]
extern "C" fn RCCE_shrealloc(block: *mut u8, size: usize) -> *mut u8 {
    within("RCCE_shrealloc", |session| match session.heap.shared.len_of(block) {
        None if block.is_null() => session.heap.shared.allocate(size),
        None => {
            session.complain_of(block);
            ptr::null_mut()
        }
        Some(_) if size == 0 => {
            session.heap.shared.free(block);
            ptr::null_mut()
        }
        Some(len) if size <= len => {
            session.heap.shared.shorten(block, size);
            block
        }
        Some(len) => session.move_shared(block, len, size).unwrap_or(ptr::null_mut()),
    })
}

/// Caches are coherent here, so each of RCCE's flushes is a fence.
macro_rules! fences {
    ($($name:ident),*) => {
        $(#[unsafe(no_mangle)]
        extern "C" fn $name() {
            touch(stringify!($name));
            fence(SeqCst);
        })*
    };
}

fences!(RCCE_fence, RCCE_shflush, RC_cache_invalidate);

#[unsafe(no_mangle)]
extern "C" fn RCCE_DCMflush() -> c_int {
    touch("RCCE_DCMflush");
    fence(SeqCst);
    SUCCESS
}

/// Which end of a copy is in another rank's buffer.
#[derive(Clone, Copy, PartialEq)]
enum Far {
    Target,
    Source,
}

/// Copies a multiple of `unit` bytes, whose far end is aligned to that.
unsafe fn copy(
    far: Far,
    unit: usize,
    target: *mut u8,
    source: *mut u8,
    len: c_int,
    id: c_int,
) -> c_int {
    call(if far == Far::Target { "RCCE_put" } else { "RCCE_get" }, |session| {
        let rank = session.rank(id)?;
        let len = usize::try_from(len).ok().filter(|len| len.is_multiple_of(unit));
        let len = len.ok_or(Error::MessageLength)?;
        let place = |pointer: *mut u8, end, error| match session.heap.rebase(pointer, len, rank) {
            _ if end != far && !pointer.is_null() => Ok(pointer),
            Some(there) if there.addr().is_multiple_of(unit) => Ok(there),
            Some(_) => Err(Error::Alignment),
            None => Err(error),
        };
        let target = place(target, Far::Target, Error::Target)?;
        let source = place(source, Far::Source, Error::Source)?;
        session.mpb.reach(rank, len);
        // Programs use plain bytes as flags, and count on puts and gets staying in order.
        fence(SeqCst);
        // SAFETY: the far end is inside a buffer, and the near end is the caller's promise.
        unsafe { libc::memmove(target.cast(), source.cast(), len) };
        Ok(())
    })
}

macro_rules! copies {
    ($($name:ident, $bytewise:ident, $byte:ident: $far:expr;)*) => {
        $(#[unsafe(no_mangle)]
        unsafe extern "C" fn $name(target: *mut u8, source: *mut u8, len: c_int, id: c_int) -> c_int {
            // SAFETY: the caller's promise.
            unsafe { copy($far, LINE, target, source, len, id) }
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $bytewise(target: *mut u8, source: *mut u8, len: c_int, id: c_int) -> c_int {
            // SAFETY: the caller's promise.
            unsafe { copy($far, 1, target, source, len, id) }
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $byte(target: *mut u8, source: *mut u8, id: c_int) -> c_int {
            // SAFETY: the caller's promise.
            unsafe { copy($far, 1, target, source, 1, id) }
        })*
    };
}

copies! {
    RCCE_put, iRCCE_put, RCCE_put_char: Far::Target;
    RCCE_get, iRCCE_get, RCCE_get_char: Far::Source;
}

aliases! {
    unsafe fn(target: *mut u8, source: *mut u8, len: c_int, id: c_int) -> c_int;
    RCCE_put_flag = iRCCE_put, RCCE_get_flag = iRCCE_get
}

unsafe extern "C" fn move_bytes(to: *mut c_void, from: *const c_void, len: usize) -> *mut c_void {
    // Either end may be in a buffer, or in shared memory.
    touch("RCCE_memcpy");
    // SAFETY: the caller's promise.
    unsafe { libc::memmove(to, from, len) }
}

aliases! {
    unsafe fn(to: *mut c_void, from: *const c_void, len: usize) -> *mut c_void;
    RCCE_memcpy = move_bytes, RCCE_memcpy_put = move_bytes, RCCE_memcpy_get = move_bytes,
    iRCCE_memcpy = move_bytes, iRCCE_memcpy_put = move_bytes, iRCCE_memcpy_get = move_bytes
}

#[unsafe(no_mangle)]
extern "C" fn iRCCE_atomic_alloc(result: Option<&mut *const Counter>) -> c_int {
    let counter = within("iRCCE_atomic_alloc", |session| {
        session.heap.counters_given += 1;
        session.heap.registers.counters.get(session.heap.counters_given - 1)
    });
    counter.map_or(crate::pending::ERROR, |counter| {
        give(result, counter);
        SUCCESS
    })
}

#[unsafe(no_mangle)]
extern "C" fn iRCCE_atomic_inc(counter: Option<&Counter>, old: Option<&mut c_int>) -> c_int {
    touch("iRCCE_atomic_inc");
    code(
        counter.map(|counter| give(old, counter.0.fetch_add(1, SeqCst))).ok_or(Error::ValUndefined),
    )
}

#[unsafe(no_mangle)]
extern "C" fn iRCCE_atomic_read(counter: Option<&Counter>, value: Option<&mut c_int>) -> c_int {
    touch("iRCCE_atomic_read");
    code(counter.map(|counter| give(value, counter.0.load(SeqCst))).ok_or(Error::ValUndefined))
}

#[unsafe(no_mangle)]
extern "C" fn iRCCE_atomic_write(counter: Option<&Counter>, value: c_int) -> c_int {
    touch("iRCCE_atomic_write");
    code(counter.map(|counter| counter.0.store(value, SeqCst)).ok_or(Error::ValUndefined))
}
