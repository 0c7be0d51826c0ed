//! Four harts talk through each of the manual's own ports, which take no interrupts.
#![no_std]
#![no_main]

mod doorbell;
mod spinning;

use core::time::Duration;

use mpb::{Error, Geometry, Mpbs, Port, Rank, Source, Sum, Tag};
use qemu_tests::{Core, option, start_core};

const HARTS: usize = 4;
const GEOMETRY: Geometry = Geometry::new(HARTS).with_mpb_size(64 << 10);
static MPBS: Mpbs<{ GEOMETRY.bytes() }, { GEOMETRY.channels() }> = Mpbs::new();

fn talk(rank: Rank, port: impl Port) -> Result<(), Error> {
    let mut ep = MPBS.attach(GEOMETRY, rank, port, Duration::from_secs(30))?;
    ep.send(rank.next(HARTS), Tag(7), b"hello")?;
    let mut buffer = [0u8; 64];
    let got = ep.recv(Source::Any, &mut buffer)?;
    assert_eq!((got.from, &buffer[..got.len]), (rank.previous(HARTS), &b"hello"[..]));
    assert_eq!(ep.allreduce_value(rank.0, Sum)?, 6);
    ep.barrier()
}

qemu_tests::entry!(main);

fn main(Core { rank, .. }: Core) {
    riscv::interrupt::supervisor::disable();
    if rank == Rank(0) {
        Rank::all(HARTS).skip(1).for_each(start_core);
    }
    // These ports take a hart's id for its rank.
    let hart = Rank(qemu_tests::hardware_ids()[rank.index()] as u8);
    match option("port") {
        Some("spinning") => talk(hart, spinning::Hart).unwrap(),
        _ => talk(hart, doorbell::Hart).unwrap(),
    }
}
