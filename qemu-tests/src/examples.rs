//! The examples, from the same source as the hosted ones. Each panics on a wrong result.

#[path = "../../examples/ring/program.rs"]
mod ring;
#[path = "../../examples/shards/program.rs"]
mod shards;
#[path = "../../examples/sort/program.rs"]
mod sort;
#[path = "../../examples/stencil"]
mod stencil {
    pub mod plate;
    pub mod program;
    pub mod serial;
}

use mpb::{Endpoint, Error, Platform, Rank};
use zerocopy::FromBytes;

use self::stencil::program::Bands;

/// The laps of [`ring`] and the steps of [`stencil`], which a hosted rank of the same job must match.
pub const LAPS: u32 = 100;
pub const STEPS: u32 = 10;

pub fn ring<P: Platform>(ep: &mut Endpoint<P>, _: &mut [u8]) -> Result<(), Error> {
    if let Some(hops) = ring::run(ep, LAPS)? {
        crate::info!("the token made {} hops", hops);
        assert_eq!(hops, u64::from(LAPS) * ep.ranks() as u64);
    }
    Ok(())
}

pub fn stencil<P: Platform>(ep: &mut Endpoint<P>, memory: &mut [u8]) -> Result<(), Error> {
    let (bands, _) = Bands::mut_from_prefix(memory).expect("a core has room for the plate");
    if let Some(checksum) = stencil::program::run(ep, STEPS, bands)? {
        crate::info!("checksum {:016x}", checksum);
        assert_eq!(checksum, stencil::serial::run(STEPS, bands), "a serial run differs");
    }
    Ok(())
}

pub fn shards<P: Platform>(ep: &mut Endpoint<P>, _: &mut [u8]) -> Result<(), Error> {
    let total = shards::run(ep)?;
    if ep.rank() == Rank(0) {
        crate::info!("the counters add up to {}", total);
    }
    Ok(())
}

pub fn sort<P: Platform>(ep: &mut Endpoint<P>, memory: &mut [u8]) -> Result<(), Error> {
    let (words, _) = FromBytes::mut_from_prefix(memory).expect("a core has room for the keys");
    let keys = sort::run(ep, words)?;
    if ep.rank() == Rank(0) {
        crate::info!("{} keys are in order", keys);
    }
    Ok(())
}
