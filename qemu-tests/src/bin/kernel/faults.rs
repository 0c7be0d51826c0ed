//! Faults that xtask plants to see that each fails the run and says where.

use core::time::Duration;

use mpb::{Endpoint, Rank, Tag};
use qemu_tests::{Watched, arch, option};

use crate::Kernel;
use crate::programs::shootdown;

const CULPRIT: Rank = Rank(1);

pub fn lets_start(rank: &Rank) -> bool {
    (option("fault"), *rank) != (Some("core-never-starts"), CULPRIT)
}

/// Long enough for a loaded host or a debugger, unless it is known to be in vain.
pub fn attach_timeout() -> Duration {
    if lets_start(&CULPRIT) {
        Watched::timeout().max(Duration::from_secs(50))
    } else {
        Duration::from_millis(200)
    }
}

pub fn plant(ep: &mut Endpoint<Kernel>, fault: &str) {
    if fault == "panic-while-logging" {
        (0..100).for_each(|line| qemu_tests::info!("chatter {}", line));
        ep.barrier().expect("all cores are well so far");
    }
    match (fault, ep.rank()) {
        ("panic", CULPRIT) => panic!("a planted panic"),
        ("panic-while-logging", CULPRIT) => qemu_tests::info!("half of {}", Unprintable),
        ("panic-while-logging", _) => loop {
            qemu_tests::info!("more chatter");
        },
        ("stale-translation", _) => _ = shootdown::no_core_uses_a_stale_translation(ep),
        #[cfg(not(target_arch = "arm"))]
        ("no-shootdown", _) => {
            _ = crate::programs::preemptive::threads_migrate_while_all_happens(ep)
        }
        ("exception", CULPRIT) => arch::illegal_instruction(),
        ("one-core-hangs", CULPRIT) | ("all-cores-hang", _) => spin_for_ever(),
        ("one-core-hangs", _) => {
            ep.send(CULPRIT, Tag(7), b"unheard").expect("a short message does not wait");
            ep.port().give_up_in(Duration::from_millis(200));
            _ = ep.recv(CULPRIT, &mut ());
        }
        _ => _ = ep.recv(CULPRIT, &mut ()),
    }
}

struct Unprintable;

impl core::fmt::Display for Unprintable {
    fn fmt(&self, _: &mut core::fmt::Formatter) -> core::fmt::Result {
        panic!("in the middle of a log call");
    }
}

#[inline(never)]
fn spin_for_ever() {
    loop {
        core::hint::spin_loop();
    }
}
