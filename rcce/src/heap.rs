//! The memory that programs reach by pointer. It lies in the job's heap, apart from mpb's own lines.
//!
//! ```text
//! locks and counters | each rank's buffer and spare block | RCCE_shmalloc
//! ```

use std::collections::HashMap;
use std::ops::Range;
use std::ptr;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32, AtomicU64};

use anyhow::{Result, ensure};
use mpb::Rank;
use range_alloc::RangeAllocator;
use rustix::mm::{MapFlags, MremapFlags, ProtFlags, mmap_anonymous, mremap_fixed};

use crate::chip::CORES;

pub const LINE: usize = 32;
pub const BUFFER_SIZE: usize = 8192;
pub const COUNTERS: usize = 96;
pub const DOMAINS: usize = 6;

const BUFFERS_AT: usize = 64 << 10;
/// A rank's buffer, and then its spare block.
const STRIDE: usize = 2 * BUFFER_SIZE;
const SHARED_AT: usize = 1 << 20;
/// Far from where Linux puts anything, with 39 bits of address or more.
const COMMON_ADDRESS: u64 = 0x30_0000_0000;

#[repr(C, align(64))]
pub struct Lock {
    pub is_taken: AtomicBool,
    /// A bit for each rank that waits for it.
    pub waiters: AtomicU64,
}

#[repr(C, align(64))]
pub struct Counter(pub AtomicI32);

#[repr(C)]
pub struct Registers {
    pub locks: [Lock; CORES],
    pub counters: [Counter; COUNTERS],
    /// Of each voltage domain's clock; 0 until it is set.
    pub dividers: [AtomicI32; DOMAINS],
}

const _: () =
    assert!(size_of::<Registers>() <= BUFFERS_AT && BUFFERS_AT + CORES * STRIDE <= SHARED_AT);

/// Gives out whole lines of some addresses. Ranks that ask alike get the same offsets.
pub struct Pool {
    free: RangeAllocator<usize>,
    ends: HashMap<usize, usize>,
}

impl Pool {
    fn new(addresses: Range<usize>) -> Pool {
        Pool { free: RangeAllocator::new(addresses), ends: HashMap::new() }
    }

    /// Null if there is no room, or `size` is 0.
    pub fn allocate(&mut self, size: usize) -> *mut u8 {
        let size = size.checked_next_multiple_of(LINE).filter(|&size| size > 0);
        let block = size.and_then(|size| self.free.allocate_range(size).ok());
        block.map_or(ptr::null_mut(), |block| {
            self.ends.insert(block.start, block.end);
            ptr::with_exposed_provenance_mut(block.start)
        })
    }

    /// Says whether it had been given out.
    pub fn free(&mut self, block: *mut u8) -> bool {
        self.ends.remove(&block.addr()).map(|end| self.free.free_range(block.addr()..end)).is_some()
    }

    pub fn len_of(&self, block: *mut u8) -> Option<usize> {
        self.ends.get(&block.addr()).map(|end| end - block.addr())
    }

    /// `len` is from 1 to the length of the block.
    pub fn shorten(&mut self, block: *mut u8, len: usize) {
        let end = block.addr() + len.next_multiple_of(LINE);
        if let Some(former) = self.ends.insert(block.addr(), end).filter(|&former| former > end) {
            self.free.free_range(end..former);
        }
    }
}

pub struct Heap {
    start: usize,
    me: Rank,
    pub registers: &'static Registers,
    pub counters_given: usize,
    pub buffer: Pool,
    pub shared: Pool,
}

impl Heap {
    pub fn new(words: &'static [AtomicU32], me: Rank) -> Result<Heap> {
        let len = size_of_val(words);
        ensure!(len > SHARED_AT, "the job's heap has {len} bytes, but needs more than {SHARED_AT}");
        let start = at_common_address(words).unwrap_or(words.as_ptr().expose_provenance());
        let own = start + BUFFERS_AT + me.index() * STRIDE;
        Ok(Heap {
            start,
            me,
            // SAFETY: it is mapped for good, starts on a page, and holds nothing but zeroed atomics.
            registers: unsafe { &*ptr::with_exposed_provenance(start) },
            counters_given: 0,
            buffer: Pool::new(own..own + BUFFER_SIZE),
            shared: Pool::new(start + SHARED_AT..start + len),
        })
    }

    pub fn buffer_of(&self, rank: Rank) -> *mut u8 {
        ptr::with_exposed_provenance_mut(self.start + BUFFERS_AT + rank.index() * STRIDE)
    }

    /// The place in this rank's buffer that matches `pointer` in any rank's.
    pub fn localise(&self, pointer: *mut u8) -> *mut u8 {
        let offset = pointer.addr().wrapping_sub(self.start + BUFFERS_AT);
        if offset < CORES * STRIDE {
            self.buffer_of(self.me).wrapping_add(offset % STRIDE)
        } else {
            pointer
        }
    }

    pub fn spare_block(&self) -> *mut u8 {
        self.buffer_of(self.me).wrapping_add(BUFFER_SIZE)
    }

    /// The place in the buffer of `rank` that matches `len` bytes at `local` in this rank's.
    pub fn rebase(&self, local: *const u8, len: usize, rank: Rank) -> Option<*mut u8> {
        let offset = local.addr().checked_sub(self.buffer_of(self.me).addr())?;
        let end = if offset < BUFFER_SIZE { BUFFER_SIZE } else { STRIDE };
        (offset.checked_add(len)? <= end).then(|| self.buffer_of(rank).wrapping_add(offset))
    }
}

/// Maps the heap a second time, where every rank does, so that pointers into it can be passed round.
fn at_common_address(words: &[AtomicU32]) -> Option<usize> {
    let (wanted, len) =
        (ptr::without_provenance_mut(COMMON_ADDRESS.try_into().ok()?), size_of_val(words));
    let flags = MapFlags::PRIVATE | MapFlags::NORESERVE | MapFlags::FIXED_NOREPLACE;
    // SAFETY: the first call replaces nothing, and the second only what the first made. With an old
    // size of 0, it leaves the old mapping in place.
    let mapped = unsafe {
        let room = mmap_anonymous(wanted, len, ProtFlags::empty(), flags).ok()?;
        mremap_fixed(words.as_ptr().cast_mut().cast(), 0, len, MremapFlags::MAYMOVE, room).ok()?
    };
    Some(mapped.expose_provenance())
}
