//! The kernel's logic on this machine, with no QEMU.

use mpb::sim::Sim;
use my_kernel::{geometry, run};

#[test]
fn on_threads() {
    mpb::hosted::threads(geometry(4), |ep| run(ep, |line| println!("{line}")));
}

/// Each seed is another schedule, with stale caches and interrupts at any access.
#[test]
fn in_the_simulator() {
    for sim in Sim::new(geometry(4)).with_step_limit(5_000_000).seeds(10) {
        sim.run(|ep| run(ep, |_| ()));
    }
}
