//! Ready-made ports.
//!
//! [`Halting`] is the [`Port`](crate::Port) of a core that sleeps until an interrupt. It is put
//! together from a [`Doorbell`], some [`Interrupts`] and a [`Clock`]. Each architecture's module has
//! the last two, and is built for that architecture when the feature of its name is on.
//!
//! | Feature | Interrupts | Clock, beside a kernel's tick | Clock that takes the timer | Cache |
//! |---|---|---|---|---|
//! | `x86_64` | `Ipi` | `CounterClock::tsc` | `TscClock` | |
//! | `riscv` | `SbiIpi` | `CounterClock::time` | `SbiClock` | `Zicbom` |
//! | `aarch64` | `Sgi` | `CounterClock::cntvct` | `VirtualClock` | `DataCache` |
//! | `cortex-m` | `Mailbox` | `SysTickClock` | `SysTickClock`, after its `start` | `DataCache` |
//!
//! [`Polling`] adapts any port to peers that cannot ring it, as over `ivshmem-plain`.

#[cfg(all(feature = "aarch64", target_arch = "aarch64"))]
pub mod aarch64;
mod barrier;
#[cfg(any(test, all(feature = "aarch64", target_arch = "aarch64")))]
mod cache_type;
mod clock;
#[cfg(all(feature = "cortex-m", target_arch = "arm"))]
pub mod cortex_m;
mod halting;
mod lines;
mod polling;
#[cfg(all(feature = "riscv", any(target_arch = "riscv32", target_arch = "riscv64")))]
pub mod riscv;
#[cfg(all(feature = "x86_64", target_arch = "x86_64"))]
pub mod x86_64;

pub use barrier::doorbell_barrier;
pub use clock::{Clock, CounterClock, Frequency};
pub use halting::{Doorbell, Halting, Interrupts};
pub use lines::cache_lines;
pub use polling::Polling;
