//! The ring example.

#[path = "../../../../../examples/ring/program.rs"]
mod program;

use mpb::{Endpoint, Error, Platform};

const LAPS: u32 = 100;

pub fn run<P: Platform>(ep: &mut Endpoint<P>, _: &mut [u8]) -> Result<(), Error> {
    if let Some(hops) = program::run(ep, LAPS)? {
        defmt::info!("the token made {} hops", hops);
        assert_eq!(hops, u64::from(LAPS) * ep.ranks() as u64);
    }
    Ok(())
}
