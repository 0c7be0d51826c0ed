//! What is timed, and how.

use core::time::Duration;

use mpb::sim::{SccMesh, Sim, Simulated};
use mpb::zerocopy::FromZeros;
use mpb::{Endpoint, Error, Geometry, Rank, Service, Sum};

use crate::stencil;

/// An assumption: 20 cycles at 533 MHz for four additions and a multiplication.
const CELL: Duration = Duration::from_nanos(38);

/// Does something so many times.
pub type Program = fn(&mut Endpoint<Simulated>, u32) -> Result<(), Error>;

pub const ALL: &[(&str, Program)] = &[
    ("barrier", |ep, times| (0..times).try_for_each(|_| ep.barrier())),
    ("broadcast, 8 B", broadcast::<1>),
    ("broadcast, 8 KiB", broadcast::<1024>),
    ("allreduce, 8 B", allreduce::<1>),
    ("allreduce, 8 KiB", allreduce::<1024>),
    ("stencil, 96 by 128", heat),
];

fn broadcast<const WORDS: usize>(ep: &mut Endpoint<Simulated>, times: u32) -> Result<(), Error> {
    (0..times).try_for_each(|_| ep.broadcast(Rank(0), &mut [0u64; WORDS]))
}

fn allreduce<const WORDS: usize>(ep: &mut Endpoint<Simulated>, times: u32) -> Result<(), Error> {
    (0..times).try_for_each(|_| ep.allreduce(&[1u64; WORDS], &mut [0; WORDS], Sum))
}

fn heat(ep: &mut Endpoint<Simulated>, steps: u32) -> Result<(), Error> {
    let core = ep.port().clone();
    let charge = |cells: usize| core.pause(CELL * cells as u32);
    stencil::run_charging(ep, steps, &mut stencil::Bands::new_zeroed(), charge).map(drop)
}

/// What doing it once more adds to a run, which leaves out starting and ending.
pub fn time(ranks: usize, program: Program) -> Duration {
    const FEW: u32 = 2;
    const MORE: u32 = 8;
    // Lanes that no one uses would leave 48 ranks chunks of only three lines.
    let geometry = Geometry::scc(ranks).with_services(&[Service::Collectives]);
    let sim = Sim::new(geometry).with_model(SccMesh);
    let [short, long] = [FEW, FEW + MORE]
        .map(|times| sim.run(|ep| program(ep, times).expect("no rank fails")).elapsed);
    (long - short) / MORE
}
