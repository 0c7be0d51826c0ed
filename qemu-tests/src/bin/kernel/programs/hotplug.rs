//! The hotplug example, in a job of its own that has room for more ranks than most machines have.

#[path = "../../../../../examples/hotplug/program.rs"]
mod program;

use core::time::Duration;

use mpb::{Endpoint, Error, Geometry, Mpbs, Port};
use mpb_conformance::Verdict;

use crate::Kernel;

const GEOMETRY: Geometry = Geometry::scc(48);
static MPBS: Mpbs<{ GEOMETRY.bytes() }, { GEOMETRY.channels() }> = Mpbs::new();

pub fn cores_start_late_leave_and_return(ep: &mut Endpoint<Kernel>) -> Result<Verdict, Error> {
    let (rank, cores, port) = (ep.rank(), ep.ranks(), ep.port());
    if cores > GEOMETRY.ranks() {
        return Ok(Verdict::Skipped { needs: "at most 48 cores" });
    }
    let rest = || {
        let end = port.now() + Duration::from_millis(1);
        while port.now() < end {
            core::hint::spin_loop();
        }
    };
    (0..rank.0 % 8).for_each(|_| rest());
    let mut ep = MPBS.join(GEOMETRY, rank, port.clone())?;
    if let Some(account) = program::run(&mut ep, cores - 1, rest)? {
        qemu_tests::info!(
            "{} jobs were done, {} of them dealt again",
            account.done,
            account.dealt_again
        );
    }
    Ok(Verdict::Passed)
}
