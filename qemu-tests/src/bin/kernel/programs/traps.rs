//! An interrupt leaves the code that it strikes as it was, whatever its handlers compute.

use core::arch::asm;
use core::hint::black_box;
use core::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};

use boot::MAX_CORES;
use mpb::calls::{Function, Functions};
use mpb::{Endpoint, Error, Interruptible, Lane, Port, Rank};
use mpb_conformance::Verdict;

use crate::Kernel;

/// Core 0 calls a function that uses floating point on core 1, which is adding.
pub fn a_call_leaves_a_floating_point_sum_alone(
    ep: &mut Endpoint<Kernel>,
) -> Result<Verdict, Error> {
    const CALLS: u32 = 50;
    if ep.ranks() == 1 {
        return Ok(Verdict::Skipped { needs: "two cores" });
    }
    let served = AtomicU32::new(0);
    let scale = Function::new(|_: Rank, number: f64| {
        served.store(served.load(SeqCst) + 1, SeqCst);
        number * black_box(1.5) + black_box(0.25)
    });
    let functions: &Functions = &[&scale];
    let calls = ep.take_calls::<MAX_CORES>(Lane(0), functions)?;
    calls.serving(|| {
        if ep.rank() == Rank(0) {
            for _ in 0..CALLS {
                let check = |_, result| assert!(result == 1500.25);
                assert_eq!(calls.collect(Rank(1), &scale, 1000.0, check), Ok(()));
            }
        }
        while ep.rank() == Rank(1) && served.load(SeqCst) < CALLS {
            let step = black_box(1f64);
            let sum = (0..black_box(10_000u32)).fold(0f64, |sum, _| sum + step);
            assert_eq!(sum as u64, 10_000);
        }
        ep.barrier()
    })?;
    assert!(ep.give_back(calls).is_ok());
    Ok(Verdict::Passed)
}

/// The handler overwrites each register that a function need not preserve.
pub fn an_interrupt_preserves_every_register(ep: &mut Endpoint<Kernel>) -> Result<Verdict, Error> {
    let (port, has_run) = (ep.port(), AtomicBool::new(false));
    let handler = || {
        overwrite_registers();
        has_run.store(true, SeqCst);
    };
    port.with_handler(&handler, || {
        port.masked(|| {
            has_run.store(false, SeqCst);
            port.ring(ep.rank());
            while !has_run.load(SeqCst) {
                assert_eq!(changes_across_an_interrupt(), 0, "a trap changed a register");
            }
        });
    });
    Ok(Verdict::Passed)
}

/// Repeats `lines` for each of the `registers`, with `\r` as its name and `n` as a number of its own.
macro_rules! each {
    ($registers:expr, $($line:literal),+) => {
        concat!(".set n, 1\n.irp r, ", $registers, "\n", $($line, "\n",)+ ".set n, n + 1\n.endr")
    };
}

// In each pair, the second function is called masked. It fills the registers, takes an interrupt,
// and returns the bits that have changed in any of them.
cfg_select! {
    target_arch = "riscv64" => {
        macro_rules! integers {
            () => { "ra,t0,t1,t2,t3,t4,t5,t6,a0,a1,a2,a3,a4,a5,a6,a7" };
        }
        macro_rules! floats {
            () => { "ft0,ft1,ft2,ft3,ft4,ft5,ft6,ft7,ft8,ft9,ft10,ft11,fa0,fa1,fa2,fa3,fa4,fa5,fa6,fa7" };
        }

        fn overwrite_registers() {
            let rounding: usize;
            // SAFETY: it changes only what a call may, which includes the exception flags.
            unsafe {
                asm!(
                    each!(integers!(), "li \\r, 0"),
                    each!(floats!(), "fmv.d.x \\r, zero"),
                    "csrwi fflags, 0x1f",
                    "frrm s2",
                    out("s2") rounding,
                    clobber_abi("C"),
                );
            }
            assert_eq!(rounding, 0, "a handler inherited a rounding mode");
        }

        fn changes_across_an_interrupt() -> usize {
            let changes;
            // SAFETY: the test allows an interrupt here, and the rounding mode is put back.
            unsafe {
                asm!(
                    each!(floats!(), "li t0, -n", "fmv.d.x \\r, t0"),
                    each!(integers!(), "li \\r, -n"),
                    "li s3, {towards_zero}",
                    "fscsr s3",
                    "wfi",
                    "csrsi sstatus, 2",
                    "csrci sstatus, 2",
                    "fscsr s2, zero",
                    "xor s2, s2, s3",
                    each!(integers!(), "xori \\r, \\r, -n", "or s2, s2, \\r"),
                    each!(floats!(), "fmv.x.d t0, \\r", "xori t0, t0, -n", "or s2, s2, t0"),
                    towards_zero = const 1 << 5,
                    out("s2") changes,
                    out("s3") _,
                    clobber_abi("C"),
                );
            }
            changes
        }
    }
    target_arch = "aarch64" => {
        macro_rules! integers {
            () => { "x0,x1,x2,x3,x4,x5,x6,x7,x8,x9,x10,x11,x12,x13,x14,x15,x16,x17,x18,x30" };
        }

        fn overwrite_registers() {
            // SAFETY: it changes only what a call may.
            unsafe { asm!(each!(integers!(), "mov \\r, #0"), clobber_abi("C")) };
        }

        fn changes_across_an_interrupt() -> usize {
            let changes;
            // SAFETY: the test allows an interrupt here.
            unsafe {
                asm!(
                    each!(integers!(), "mov \\r, #-n"),
                    "wfi",
                    "msr daifclr, #2",
                    "isb",
                    "msr daifset, #2",
                    each!(integers!(), "add \\r, \\r, #n", "orr x20, x20, \\r"),
                    inout("x20") 0usize => changes,
                    clobber_abi("C"),
                );
            }
            changes
        }
    }
    target_arch = "x86_64" => {
        macro_rules! integers {
            () => { "rax,rcx,rdx,rsi,rdi,r8,r9,r10,r11" };
        }

        fn overwrite_registers() {
            // SAFETY: it changes only what a call may.
            unsafe { asm!(each!(integers!(), "xor \\r, \\r"), clobber_abi("C")) };
        }

        fn changes_across_an_interrupt() -> usize {
            let changes;
            // SAFETY: the test allows an interrupt here.
            unsafe {
                asm!(
                    each!(integers!(), "mov $-n, %\\r"),
                    "sti",
                    "hlt",
                    "cli",
                    each!(integers!(), "add $n, %\\r", "or %\\r, %r12"),
                    inout("r12") 0usize => changes,
                    clobber_abi("C"),
                    options(att_syntax),
                );
            }
            changes
        }
    }
    target_arch = "arm" => {
        fn overwrite_registers() {
            // SAFETY: it changes only what a call may.
            unsafe { asm!(each!("r0,r1,r2,r3", "movs \\r, #0"), clobber_abi("C")) };
        }

        fn changes_across_an_interrupt() -> usize {
            let changes;
            // SAFETY: the test allows an interrupt here.
            unsafe {
                asm!(
                    each!("r0,r1,r2,r3", "movs \\r, #n"),
                    "wfi",
                    "cpsie i",
                    "isb",
                    "cpsid i",
                    each!("r0,r1,r2,r3", "subs \\r, #n", "orrs r4, \\r"),
                    inout("r4") 0usize => changes,
                    clobber_abi("C"),
                );
            }
            changes
        }
    }
}
