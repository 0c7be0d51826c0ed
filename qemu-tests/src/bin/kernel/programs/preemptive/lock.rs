//! The kernel's `Smp`, and a spin lock that masks interrupts.

use core::cell::UnsafeCell;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{Acquire, Release};

use mpb::smp::{Kernel, Smp};
use qemu_tests::Machine;

pub const MAX_CORES: usize = 8;

pub static SMP: Smp<Machine, MAX_CORES> = Smp::new();

pub struct Lock<T> {
    is_held: AtomicBool,
    value: UnsafeCell<T>,
}

// SAFETY: one core at a time reaches the value.
unsafe impl<T: Send> Sync for Lock<T> {}

impl<T> Lock<T> {
    pub const fn new(value: T) -> Self {
        Lock { is_held: AtomicBool::new(false), value: UnsafeCell::new(value) }
    }

    pub fn with<R>(&self, access: impl FnOnce(&mut T) -> R) -> R {
        Machine::masked(|_| {
            while self.is_held.swap(true, Acquire) {
                // The holder may be waiting for this core to answer a shootdown.
                SMP.poll();
            }
            // SAFETY: this core holds the lock.
            let result = access(unsafe { &mut *self.value.get() });
            self.is_held.store(false, Release);
            result
        })
    }
}
