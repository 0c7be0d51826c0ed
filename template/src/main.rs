//! The kernel: it brings its cores online, and runs `lib.rs` on the first.
#![no_std]
#![no_main]

mod heap;

use core::panic::PanicInfo;
use core::time::Duration;

use boot::{Core, Machine, hooks};
use mpb::Rank;
use mpb::smp::Smp;
use my_kernel::MAX_CORES;

static SMP: Smp<Machine, MAX_CORES> = Smp::new();

boot::entry!(main);

/// Runs on every core, with interrupts on. The machine stops when it returns on core 0.
fn main(Core { rank, cores, .. }: Core) {
    heap::init();
    hooks::IPI.set(|| _ = SMP.interrupt());
    hooks::NMI.set(|| SMP.nmi());
    SMP.online().unwrap_or_else(|error| panic!("{error}; raise MAX_CORES"));
    if rank != Rank(0) {
        boot::idle();
    }
    Rank::all(cores).skip(1).for_each(boot::start_core);
    while SMP.online_cores().len() < cores {
        core::hint::spin_loop();
    }
    my_kernel::run(&SMP, boot::print_line).unwrap_or_else(|error| panic!("{error}"));
}

#[panic_handler]
fn panic(info: &PanicInfo) -> ! {
    // A core that is stopped keeps its locks, so the console comes first.
    boot::print_line(format_args!("core {} {info}", boot::rank()));
    if SMP.online_cores().len() > 1 {
        _ = SMP.stop_others(Duration::from_secs(1));
    }
    boot::exit(false)
}
