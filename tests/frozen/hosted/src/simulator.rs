//! The simulator.

use std::time::Duration;

use mpb::sim::{Caches, Cause, Core, Event, Failure, Run, Sim, Simulated};
use mpb::{Channels, Endpoint, Error, Geometry, Rank};

use crate::{PATIENCE, calls};

pub fn all() {
    const CHIP: Geometry = Geometry::scc(2);
    for caches in [Caches::Scc, Caches::WriteBack] {
        let sim = Sim::new(CHIP).with_caches(caches).with_garbage().with_seed(1);
        let run: Run<_> = sim.run(|ep: &mut Endpoint<Simulated>| calls::messages(ep));
        assert_eq!(run.results, [Some(Ok(())); 2]);
        assert!(run.counts.lines_written > 0 && run.elapsed > Duration::ZERO);
    }

    let run = Sim::new(CHIP).boot(|core: &Core| {
        let table = Channels::<{ CHIP.channels() }>::new();
        Endpoint::attach(core.clone(), table, CHIP, core.rank(), core.clone(), PATIENCE)?.barrier()
    });
    assert_eq!(run.unwrap().results, [Some(Ok(())); 2]);

    let sim = Sim::new(CHIP).with_event(Duration::from_millis(500), Event::Kill(Rank(1)));
    for sim in sim.seeds(2) {
        let run = sim.run(|ep| {
            if ep.rank() == Rank(1) {
                ep.port().pause(Duration::from_secs(1));
            }
            ep.barrier()
        });
        assert_eq!(run.results, [Some(Err(Error::Gone(Rank(1)))), None]);
    }

    let stuck = Sim::new(CHIP).try_run(|ep| ep.recv(ep.rank().next(2), &mut ()));
    assert!(matches!(stuck, Err(Failure { cause: Cause::Deadlock(_), .. })));
}
