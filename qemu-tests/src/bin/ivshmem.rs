//! A guest of `examples/ivshmem`, whose MPBs are on a PCI device. Its option is `rank=N`.
#![no_std]
#![no_main]

#[path = "../../../examples/ivshmem/orders.rs"]
mod orders;

use core::sync::atomic::AtomicU32;
use core::time::Duration;
use core::{ptr, slice};

use mpb::memory::{Adjacent, Direct};
use mpb::ports::Polling;
use mpb::{Channels, Endpoint, Error, Rank};
use qemu_tests::{Core, examples, option};
use x86_64::instructions::port::Port;

use self::orders::{EXPECT_RESTART, GEOMETRY, POWER_OFF, WORK};

const _: () = assert!(orders::LAPS == examples::LAPS && orders::STEPS == examples::STEPS);

const IVSHMEM: u32 = 0x1110_1af4;
const BAR_2: u32 = 0x18;

qemu_tests::entry!(main);

fn main(core: Core) {
    serve(core).unwrap_or_else(|error| panic!("{error}"));
}

fn serve(Core { port, memory, .. }: Core) -> Result<(), Error> {
    let rank = Rank(option("rank").and_then(|rank| rank.parse().ok()).expect("rank=N is given"));
    let mpbs = Direct::new(Adjacent::new(device_memory(), GEOMETRY.mpb_size()));
    let channels = Channels::<{ GEOMETRY.channels() }>::new();
    let mut ep =
        Endpoint::attach(mpbs, channels, GEOMETRY, rank, Polling::new(port), Duration::MAX)?;
    loop {
        match ep.recv(Rank(0), &mut ())?.tag {
            WORK => {
                examples::ring(&mut ep, memory).and_then(|()| examples::stencil(&mut ep, memory))?
            }
            EXPECT_RESTART => assert_eq!(ep.probe(Rank(2)), Err(Error::Restarted(Rank(2)))),
            POWER_OFF => return Ok(()),
            other => panic!("{other:?} is no order"),
        }
    }
}

fn device_memory() -> &'static [AtomicU32] {
    let read = |device: u32, register: u32| {
        // SAFETY: these are the PC's ports for PCI configuration, and reading that changes nothing.
        unsafe {
            Port::new(0xcf8).write(1 << 31 | device << 11 | register);
            Port::<u32>::new(0xcfc).read()
        }
    };
    let device = (0..32).find(|&device| read(device, 0) == IVSHMEM).expect("there is an ivshmem");
    assert_eq!(read(device, BAR_2 + 4), 0, "its memory is above what the kernel maps");
    let start = ptr::with_exposed_provenance((read(device, BAR_2) & !0xf) as usize);
    // SAFETY: the firmware put the device's memory there, and xtask made it large enough.
    unsafe { slice::from_raw_parts(start, GEOMETRY.bytes() / size_of::<u32>()) }
}
