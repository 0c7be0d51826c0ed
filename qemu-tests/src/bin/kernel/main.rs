//! The test kernel: the conformance suite and the examples, on all cores.
//!
//! | Option | Meaning |
//! |---|---|
//! | `geometry=scc` | The SCC's geometry, with cache maintenance where the machine has it |
//! | `cores=N` | Fail unless this many cores are found |
//! | `only=WORD` | Run only the tests whose names contain this |
//! | `timeout=SECS`, `doorbell=none` | See [`Watched`] |
//! | `trace=on` | Keep a trace ring on each core, and do not stop the machine |
//! | `fault=NAME` | Plant one of the [`faults`] |
#![no_std]
#![no_main]

mod cache;
mod faults;
#[cfg(not(target_arch = "arm"))]
mod paging;
mod programs;

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

use mpb::memory::{Adjacent, Direct};
use mpb::trace::Ring;
use mpb::zerocopy::FromBytes;
use mpb::{Endpoint, Geometry, LentChannels, Local, Rank};
use mpb_conformance::Verdict;
use qemu_tests::{Core, Watched, check_stack, option, shared_memory, start_core};

use self::cache::MachineCache;

/// The one platform that all tests run on, so that they are compiled once.
type Kernel = Local<Direct<Adjacent<'static>, MachineCache>, Watched, LentChannels<'static>>;

qemu_tests::entry!(main);

fn main(Core { rank, cores, port, memory }: Core) {
    let geometry =
        if option("geometry") == Some("scc") { Geometry::scc(cores) } else { Geometry::new(cores) };
    if rank == Rank(0) {
        prepare(geometry);
        Rank::all(cores).skip(1).filter(faults::lets_start).for_each(start_core);
    }
    let mpbs = Direct::new(Adjacent::new(shared_memory(), geometry.mpb_size()));
    let (ring, memory) = take_ring(memory, rank, cores);
    let (memory, table) = memory.split_at_mut(memory.len() - LentChannels::bytes(geometry));
    // SAFETY: nothing else gets these bytes, so they need not stay initialised.
    let table = unsafe { &mut *(core::ptr::from_mut(table) as *mut [core::mem::MaybeUninit<u8>]) };
    let (mpbs, channels) = (mpbs.with_cache(MachineCache::new()), LentChannels::new(table));
    let (port, timeout) = (Watched::new(port).with_ring(ring), faults::attach_timeout());
    let mut ep: Endpoint<Kernel> = Endpoint::attach(mpbs, channels, geometry, rank, port, timeout)
        .unwrap_or_else(|error| panic!("attach: {error}"));

    run_tests(&mut ep, memory);
    if ring.is_some() {
        ep.barrier().unwrap_or_else(|error| panic!("{error}"));
        qemu_tests::info!("ended");
        qemu_tests::await_inspection();
    }
}

/// Tells xtask where the ring is, and returns the rest of `memory`.
fn take_ring(
    memory: &'static mut [u8],
    rank: Rank,
    cores: usize,
) -> (Option<Ring<'static>>, &'static mut [u8]) {
    if option("trace").is_none() {
        return (None, memory);
    }
    let events = (memory.len() / 128).next_power_of_two().min(1 << 18);
    let (words, rest) = <[u32]>::mut_from_prefix_with_elems(memory, Ring::words(cores, events))
        .expect("the ring takes at most a quarter of the pages");
    qemu_tests::info!("has a ring of {} bytes at {:p}", size_of_val(words), words.as_ptr());
    // SAFETY: the two types have one layout, and nothing else gets these words.
    let words = unsafe { &*(core::ptr::from_mut(words) as *const [AtomicU32]) };
    (Ring::new(words, rank, cores).ok(), rest)
}

fn run_tests(ep: &mut Endpoint<Kernel>, memory: &mut [u8]) {
    if let Some(fault) = option("fault") {
        return test(ep, fault, |ep| {
            faults::plant(ep, fault);
            Verdict::Passed
        });
    }
    let scratch = memory.len().min(3 * ep.geometry().mpb_size());
    let cases = mpb_conformance::cases().chain(mpb_conformance::halves::cases());
    #[cfg(target_has_atomic = "8")]
    let cases = cases.chain(mpb_conformance::shared::cases());
    for case in cases {
        test(ep, case.name(), |ep| {
            case.run(ep, &mut memory[..scratch]).unwrap_or_else(|failure| panic!("{failure}"))
        });
    }
    for (name, program) in programs::ALL {
        test(ep, name, |ep| {
            program(ep, memory).unwrap_or_else(|error| panic!("{error}"));
            Verdict::Passed
        });
    }
    for (name, program) in programs::WITH_DOORBELL {
        test(ep, name, |ep| match option("doorbell") {
            Some("none") => Verdict::Skipped { needs: "a doorbell" },
            _ => program(ep).unwrap_or_else(|error| panic!("{error}")),
        });
    }
}

fn prepare(geometry: Geometry) {
    qemu_tests::info!("the cores have the hardware ids {:?}", qemu_tests::hardware_ids());
    #[cfg(target_arch = "x86_64")]
    qemu_tests::info!(
        "the APICs are in {} mode",
        if qemu_tests::arch::apic().is_x2() { "x2APIC" } else { "xAPIC" }
    );
    if let Some(cores) = option("cores") {
        assert_eq!(cores.parse(), Ok(geometry.ranks()), "not all cores were found");
    }
    geometry.check().unwrap_or_else(|error| panic!("{error}"));
    let (cores, size, line) = (geometry.ranks(), geometry.mpb_size(), geometry.line_size());
    let maintenance = if MachineCache::new().is_maintained() { "with" } else { "without" };
    qemu_tests::info!(
        "{cores} MPBs of {size} bytes in {line}-byte lines, {maintenance} cache maintenance"
    );
    qemu_tests::info!(
        "has the MPBs of {} bytes at {:p}",
        geometry.bytes(),
        shared_memory().as_ptr()
    );
    // QEMU's memory starts as zeros, which would be too kind.
    let mut garbage = 0x2545_f491_u32;
    for word in shared_memory().iter().take(geometry.bytes().min(8 << 20) / size_of::<u32>()) {
        garbage = garbage.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        word.store(garbage, Relaxed);
    }
}

/// Runs `body` on this core. Core 0 tells xtask of the start, and of the end on all cores.
fn test(
    ep: &mut Endpoint<Kernel>,
    name: &str,
    body: impl FnOnce(&mut Endpoint<Kernel>) -> Verdict,
) {
    if !name.contains(option("only").unwrap_or_default()) {
        return;
    }
    let meet = |ep: &mut Endpoint<Kernel>| ep.barrier().unwrap_or_else(|error| panic!("{error}"));
    let reports = ep.rank() == Rank(0);
    ep.port().start_test();
    if reports {
        qemu_tests::info!("test {}", name);
    }
    // No core may fail before the test has been named.
    meet(ep);
    let verdict = ep.span(name, body);
    check_stack();
    meet(ep);
    match verdict {
        Verdict::Passed if reports => qemu_tests::info!("passed"),
        Verdict::Skipped { needs } if reports => {
            qemu_tests::info!("skipped, as it needs {}", needs)
        }
        _ => {}
    }
}
