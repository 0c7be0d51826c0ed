//! Shares out the memory that the linker script leaves free.
//!
//! ```text
//! shared, 2 MiB for each core | each core's own | stacks, the first at the top
//! ```

use core::sync::atomic::AtomicU32;
use core::{ptr, slice};

use mpb::{Geometry, Rank};

use crate::description::hardware_ids;

pub(crate) const STACK_SIZE: usize = 768 << 10;
const PAGE: usize = 4096;

unsafe extern "C" {
    static mut __free_start: u8;
    static mut __free_end: u8;
}

fn free_start() -> usize {
    (&raw mut __free_start).expose_provenance()
}

fn free_end() -> usize {
    (&raw mut __free_end).expose_provenance()
}

fn shared_bytes() -> usize {
    Geometry::new(hardware_ids().len()).bytes()
}

/// Room for one MPB for each core, in any geometry up to the default one.
pub fn shared_memory() -> &'static [AtomicU32] {
    let start = ptr::with_exposed_provenance(free_start());
    // SAFETY: this memory is handed out only here, as atomics.
    unsafe { slice::from_raw_parts(start, shared_bytes() / size_of::<u32>()) }
}

/// The memory of `rank` alone.
///
/// # Safety
///
/// It is called once for each rank.
pub(crate) unsafe fn claim(rank: Rank) -> &'static mut [u8] {
    let cores = hardware_ids().len();
    let (start, end) = (free_start() + shared_bytes(), free_end() - cores * STACK_SIZE);
    let each = (end - start) / cores / PAGE * PAGE;
    let start = ptr::with_exposed_provenance_mut(start + rank.index() * each);
    // SAFETY: the parts do not overlap, and the caller takes each once.
    unsafe { slice::from_raw_parts_mut(start, each) }
}

/// Panics if the calling core has reached the last pages of its stack, which QEMU left zeroed.
pub fn check_stack() {
    let marker = 0u8;
    let depth = free_end() - (&raw const marker).addr();
    let bottom = free_end() - depth.next_multiple_of(STACK_SIZE);
    let mut words = (bottom..bottom + 4 * PAGE).step_by(size_of::<usize>());
    // SAFETY: the words lie in this core's own stack.
    let read = |word| unsafe { ptr::with_exposed_provenance::<usize>(word).read_volatile() };
    assert!(words.all(|word| read(word) == 0), "the stack of {STACK_SIZE} bytes has overflowed");
}
