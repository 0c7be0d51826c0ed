//! Uses the ports of mpb 0.1.0 as a kernel does. Never edit it: see ../README.md.

#![no_std]
// A released name may be deprecated, and must still work.
#![allow(deprecated)]

use core::fmt::Debug;
use core::sync::atomic::AtomicU32;
use core::time::Duration;

use mpb::memory::{Adjacent, Cache, Direct};
use mpb::ports::{Clock, Doorbell, Halting, Interrupts};
use mpb::{Channels, Endpoint, Error, Geometry, Rank, Source, Sum, Tag};

const GEOMETRY: Geometry = Geometry::scc(2);
static DOORBELL: Doorbell = Doorbell::new();

fn run(
    region: &[AtomicU32],
    interrupts: impl Interrupts + Copy + Debug + Send + Sync,
    clock: impl Clock + Copy + Debug + Send + Sync,
    cache: impl Cache + Copy + Debug + Send + Sync,
) -> Result<u32, Error> {
    // SAFETY: this program is only compiled.
    let port = unsafe { Halting::new(&DOORBELL, interrupts, clock) };
    let memory = Direct::new(Adjacent::new(region, GEOMETRY.mpb_size())).with_cache(cache);
    let table = Channels::<{ GEOMETRY.channels() }>::new();
    let mut ep = Endpoint::attach(memory, table, GEOMETRY, Rank(0), port.clone(), Duration::MAX)?;
    ep.send(Rank(1), Tag(0), b"hello")?;
    log(ep.recv(Source::Any, &mut [0u8; 5]));
    log((ep.rank(), ep.now(), Source::Any, Tag(0), mpb::Lane(0), mpb::link::Node(0)));
    ep.allreduce_value(1, Sum)
}

fn log(_: impl defmt::Format) {}

/// # Safety
/// It is the handler of the doorbell's interrupt.
pub unsafe fn on_doorbell() {
    unsafe { DOORBELL.answer() }
}

#[cfg(target_arch = "x86_64")]
pub fn x86_64(region: &[AtomicU32]) -> Result<u32, Error> {
    use mpb::ports::Frequency;
    use mpb::ports::x86_64::{Ipi, LocalApic, TscClock};
    const APIC: LocalApic = unsafe { LocalApic::mapped(0xfee0_0000usize) };
    const IPI: Ipi = unsafe { Ipi::new(LocalApic::x2(), 0x40u8, &[0u32, 1]) };
    const CLOCK: TscClock = TscClock::new(APIC, Frequency::from_hz(1), Frequency::from_hz(1));
    let _: (fn(LocalApic), unsafe fn(LocalApic, u32, u32)) =
        (LocalApic::end_of_interrupt, LocalApic::send_ipi);
    run(region, IPI, CLOCK, mpb::memory::Coherent)
}

#[cfg(target_arch = "riscv64")]
pub fn riscv(region: &[AtomicU32]) -> Result<u32, Error> {
    use mpb::ports::riscv::{SbiClock, SbiIpi, Zicbom};
    const IPI: SbiIpi = SbiIpi::new(&[0usize, 1]);
    const CLOCK: SbiClock = SbiClock::new(mpb::ports::Frequency::from_hz(10_000_000));
    let _: [fn(); 2] = [SbiIpi::acknowledge, SbiClock::acknowledge];
    run(region, IPI, CLOCK, Zicbom::<32>)
}

#[cfg(target_arch = "aarch64")]
pub fn aarch64(region: &[AtomicU32]) -> Result<u32, Error> {
    use mpb::ports::aarch64::{DataCache, Sgi, VirtualClock};
    const SGI: Sgi = Sgi::new(1u8, &[0usize, 1]);
    let _: fn() = VirtualClock::acknowledge;
    run(region, SGI, VirtualClock::from_firmware(), DataCache::detect())
}

#[cfg(target_arch = "arm")]
pub fn cortex_m(
    region: &[AtomicU32],
    systick: &mut cortex_m::peripheral::SYST,
) -> Result<u32, Error> {
    use mpb::ports::cortex_m::{DataCache, Mailbox, SysTickClock};
    const MAILBOX: Mailbox = Mailbox::new(|_: Rank| {});
    static CLOCK: SysTickClock = SysTickClock::new();
    SysTickClock::start(systick, 20_000_000u32);
    CLOCK.tick();
    run(region, MAILBOX, &CLOCK, DataCache)
}
