//! A heap, for `Box`, `Vec` and `String`.

use core::alloc::{GlobalAlloc, Layout};
use core::mem::MaybeUninit;

use boot::Machine;
use linked_list_allocator::LockedHeap;
use mpb::smp::Kernel;

const BYTES: usize = 1 << 20;

/// Its lock is held with interrupts masked, so that a called closure may allocate, and any handler but an NMI's.
struct Heap(LockedHeap);

#[global_allocator]
static HEAP: Heap = Heap(LockedHeap::empty());
static mut ROOM: [MaybeUninit<u8>; BYTES] = [MaybeUninit::uninit(); BYTES];

/// Comes before the first allocation.
pub fn init() {
    Machine::masked(|_| {
        let mut heap = HEAP.0.lock();
        if heap.size() == 0 {
            // SAFETY: the room is given away only once.
            unsafe { heap.init((&raw mut ROOM).cast(), BYTES) };
        }
    });
}

// SAFETY: each call is passed on to an allocator.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        Machine::masked(|_| unsafe { self.0.alloc(layout) })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        Machine::masked(|_| unsafe { self.0.dealloc(block, layout) })
    }
}
