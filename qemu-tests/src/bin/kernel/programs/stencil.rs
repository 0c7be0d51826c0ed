//! The stencil example, checked against a serial run.

#[path = "../../../../../examples/stencil"]
mod example {
    pub mod plate;
    pub mod program;
    pub mod serial;
}

use mpb::zerocopy::FromBytes;
use mpb::{Endpoint, Error, Platform};

use self::example::program::{self, Bands};
use self::example::serial;

const STEPS: u32 = 10;

pub fn run<P: Platform>(ep: &mut Endpoint<P>, memory: &mut [u8]) -> Result<(), Error> {
    let (bands, _) = Bands::mut_from_prefix(memory).expect("a core has room for the plate");
    if let Some(checksum) = program::run(ep, STEPS, bands)? {
        defmt::info!("checksum {=u64:016x}", checksum);
        assert_eq!(checksum, serial::run(STEPS, bands), "a serial run differs");
    }
    Ok(())
}
