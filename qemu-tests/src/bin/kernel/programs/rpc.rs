//! The rpc example, on every machine.

#[path = "../../../../../examples/rpc/program.rs"]
mod program;

use boot::MAX_CORES;
use mpb::{Endpoint, Error, Lane};
use mpb_conformance::Verdict;

use self::program::{CALLS, TABLE, TASKS};
use super::executor;
use crate::Kernel;

/// The storage is on the stack.
const CORES: usize = if MAX_CORES < 48 { MAX_CORES } else { 48 };

pub fn tasks_keep_a_store(ep: &mut Endpoint<Kernel>) -> Result<Verdict, Error> {
    if ep.ranks() > CORES {
        return Ok(Verdict::Skipped { needs: "at most 48 cores" });
    }
    let mut storage = <mpb::storage!(TABLE, ranks = CORES, tasks = TASKS)>::new();
    let router = ep.take_router(Lane(0), TABLE, &mut storage)?;
    let (result, polls) = executor::run(ep.rank(), ep.port().clone(), program::run(ep, &router));
    result.unwrap_or_else(|error| panic!("{error}"));
    qemu_tests::info!("{} calls took {} polls", CALLS, polls);
    router.close_blocking(None)?;
    assert!(ep.give_back(router).is_ok());
    Ok(Verdict::Passed)
}
