//! The kernel: it starts its cores, attaches each to the others, and runs `lib.rs` on them.
#![no_std]
#![no_main]

use core::panic::PanicInfo;
use core::time::Duration;

use boot::Core;
use mpb::{Exit, Geometry, Mpbs, Rank};
use my_kernel::{MAX_CORES, geometry};

const MOST: Geometry = geometry(MAX_CORES);
static MPBS: Mpbs<{ MOST.bytes() }, { MOST.channels() }> = Mpbs::new();

boot::entry!(main);

/// Runs on every core, with interrupts on.
fn main(Core { rank, cores, port, .. }: Core) {
    assert!(cores <= MAX_CORES, "the machine has {cores} cores; raise MAX_CORES");
    if rank == Rank(0) {
        Rank::all(cores).skip(1).for_each(boot::start_core);
    }
    let attached = MPBS.attach(geometry(cores), rank, port, Duration::from_secs(30));
    let mut ep = attached.unwrap_or_else(|error| panic!("{error}"));
    my_kernel::run(&mut ep, boot::print_line);
    // The machine stops when core 0 returns.
    ep.barrier().unwrap_or_else(|error| panic!("{error}"));
}

#[panic_handler]
fn panic(info: &PanicInfo) -> ! {
    let (rank, cores) = (boot::rank(), boot::hardware_ids().len());
    boot::print_line(format_args!("core {rank} {info}"));
    if cores > 1 {
        // SAFETY: the port stays on this core.
        let port = unsafe { boot::port() };
        let geometry = geometry(cores.min(MAX_CORES));
        // Who is asleep, and which messages are unread.
        _ = MPBS.post_mortem(geometry).map(|it| it.print(boot::print_line));
        // Any call that waits for this core now fails, and names it.
        MPBS.mark(geometry, rank, &port, Exit::Failed);
    }
    boot::exit(false)
}
