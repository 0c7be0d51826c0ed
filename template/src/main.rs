//! Four harts greet each other and add up their ranks.
#![no_std]
#![no_main]

#[cfg_attr(feature = "doorbell", path = "doorbell.rs")]
#[cfg_attr(not(feature = "doorbell"), path = "spinning.rs")]
mod port;

use core::time::Duration;

use mpb::{Error, Exit, Geometry, Mpbs, Rank, Source, Sum, Tag};

const HARTS: usize = 4;
const GEOMETRY: Geometry = Geometry::new(HARTS).with_mpb_size(64 << 10);
static MPBS: Mpbs<{ GEOMETRY.bytes() }, { GEOMETRY.channels() }> = Mpbs::new();

fn talk(rank: Rank) -> Result<(), Error> {
    let mut ep = MPBS.attach(GEOMETRY, rank, port::Hart, Duration::from_secs(30))?;
    ep.send(rank.next(HARTS), Tag(7), b"hello")?;
    let mut buffer = [0u8; 64];
    let got = ep.recv(Source::Any, &mut buffer)?;
    assert_eq!((got.from, &buffer[..got.len]), (rank.previous(HARTS), &b"hello"[..]));
    assert_eq!(ep.allreduce_value(rank.0, Sum)?, 6);
    ep.barrier()
}

// Each hart arrives with its id in `a0`, keeps that in `tp`, and takes 64 KiB of stack.
core::arch::global_asm!(
    ".section .text.start",
    ".global _start",
    "_start: mv tp, a0",
    "addi t0, a0, 1",
    "slli t0, t0, 16",
    "la sp, stacks",
    "add sp, sp, t0",
    "j {main}",
    main = sym main,
);

unsafe extern "C" {
    fn _start();
}

extern "C" fn main(hart: usize) -> ! {
    // Whichever hart booted, each starts the next. Starting one that runs already does nothing.
    _ = sbi_rt::hart_start((hart + 1) % HARTS, _start as *const () as usize, 0);
    talk(Rank(hart as u8)).unwrap();
    if hart == 0 { exit(33) } else { park() }
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    let hart: u8;
    // SAFETY: it reads a register.
    unsafe { core::arch::asm!("mv {}, tp", out(reg) hart) };
    MPBS.mark(GEOMETRY, Rank(hart), &port::Hart, Exit::Failed);
    exit(35)
}

/// Has QEMU exit with `status`.
fn exit(status: u32) -> ! {
    // SAFETY: the board has its test device there.
    unsafe { (0x10_0000 as *mut u32).write_volatile(status << 16 | 0x3333) };
    park()
}

fn park() -> ! {
    loop {
        _ = sbi_rt::hart_stop();
    }
}
