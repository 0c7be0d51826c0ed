//! Attaches, sends and receives between two cores with 1 KiB MPBs. Each feature changes one thing.
//! Whatever the program could know in advance about its messages is hidden from the compiler.
#![no_std]
#![no_main]

#[cfg(feature = "duplex")]
mod duplex;
#[cfg(feature = "messages")]
mod firmware;
#[cfg(feature = "spsc")]
mod queue;
#[cfg(feature = "smp")]
mod smp;

#[unsafe(no_mangle)]
extern "C" fn _start() -> ! {
    #[cfg(feature = "messages")]
    core::hint::black_box(firmware::run().is_ok());
    #[cfg(feature = "spsc")]
    queue::run();
    #[cfg(feature = "duplex")]
    core::hint::black_box(duplex::run());
    #[cfg(feature = "smp")]
    core::hint::black_box(&smp::run());
    halt()
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    halt()
}

fn halt() -> ! {
    loop {
        core::hint::spin_loop();
    }
}
