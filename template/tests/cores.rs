//! The kernel's logic on this machine, with no QEMU.

use mpb::sim::Sim;
use mpb::smp::Smp;
use mpb::{Geometry, Rank};
use my_kernel::run;

const CORES: usize = 4;

#[test]
fn on_threads() {
    let smp = Smp::new();
    mpb::hosted::run_smp(
        &smp,
        CORES,
        |_kicks| (),
        |core| {
            if core == Rank(0) {
                run(&smp, |line| println!("{line}")).unwrap();
            }
        },
    );
}

/// Each seed is another schedule, on which the one thread is preempted and migrates.
#[test]
fn in_the_simulator() {
    for sim in Sim::new(Geometry::new(CORES)).seeds(10) {
        let smp = Smp::new();
        sim.run_smp(&smp, 1, |_kicks| (), |_thread| run(&smp, |_| ()).unwrap());
    }
}
