//! An ordinary program that drives two kernels in QEMU, through the file behind their
//! `ivshmem-plain` devices. `cargo xtask qemu --machine ivshmem` starts all three.

mod orders;
#[path = "../ring/program.rs"]
mod ring;
#[path = "../stencil"]
mod stencil {
    pub mod plate;
    pub mod program;
    pub mod serial;
}

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use mpb::zerocopy::FromZeros;
use mpb::{Endpoint, Error, Platform, Rank};

use self::orders::{EXPECT_RESTART, GEOMETRY, LAPS, POWER_OFF, STEPS, WORK};
use self::stencil::program::Bands;

const GUESTS: [Rank; 2] = [Rank(1), Rank(2)];
const PATIENCE: Duration = Duration::from_secs(100);

fn main() -> Result<()> {
    let file = std::env::args_os().nth(1).context("usage: ivshmem FILE")?;
    let mut ep = mpb::hosted::attach_file(file, GEOMETRY, Rank(0), PATIENCE)?;
    let ep = &mut *ep.within(PATIENCE);
    work(ep, "at first")?;

    ep.send(Rank(1), EXPECT_RESTART, &())?;
    println!("restart rank 2");
    ensure!(ep.probe(Rank(2)) == Err(Error::Restarted(Rank(2))), "no restart was reported");
    println!("passed the restart is reported");
    work(ep, "after the restart")?;
    Ok(GUESTS.into_iter().try_for_each(|guest| ep.send_sync(guest, POWER_OFF, &()))?)
}

fn work<P: Platform>(ep: &mut Endpoint<P>, when: &str) -> Result<()> {
    GUESTS.into_iter().try_for_each(|guest| ep.send(guest, WORK, &()))?;
    ensure!(ring::run(ep, LAPS)? == Some(3 * u64::from(LAPS)), "the token went astray");
    println!("passed the ring {when}");
    let bands = &mut Bands::new_zeroed();
    let checksum = stencil::program::run(ep, STEPS, bands)?;
    ensure!(checksum == Some(stencil::serial::run(STEPS, bands)), "a serial run differs");
    println!("passed the stencil {when}");
    Ok(())
}
