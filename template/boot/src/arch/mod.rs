//! The machines' devices. `entry/` has their boot code and handlers. Each module has the same items; RISC-V adds `zicbom`.

#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(target_arch = "arm", path = "cortex_m.rs")]
#[cfg_attr(target_arch = "riscv64", path = "riscv64.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
mod machine;
#[cfg(not(target_arch = "x86_64"))]
pub(crate) mod semihosted;

use core::ptr::{self, NonNull};

pub use machine::*;
#[cfg(not(target_arch = "x86_64"))]
pub use semihosted::{exit, write};
use volatile::VolatilePtr;

/// A device's register.
///
/// # Safety
///
/// The machine has a 32-bit register at `address`.
#[cfg_attr(any(target_arch = "riscv64", target_arch = "x86_64"), expect(dead_code))]
pub(crate) unsafe fn register(address: usize) -> VolatilePtr<'static, u32> {
    // SAFETY: the caller's promise.
    unsafe { VolatilePtr::new(NonNull::new_unchecked(ptr::with_exposed_provenance_mut(address))) }
}
