//! Booting Arm's `virt` board, and its handlers.

use core::arch::{asm, global_asm};

use aarch64_cpu::registers::{ELR_EL1, ESR_EL1, Readable};
use mpb::ports::aarch64::VirtualClock;
use smccc::Hvc;
use smccc::psci::{self, LowestAffinityLevel};

use crate::arch::{DOORBELL, hardware_id, register, semihosted};
use crate::description::{MAX_CORES, describe_machine};
use crate::run::run;
use crate::{cores, hooks, memory, tick};

const ALARM: usize = 27;
const SPURIOUS: usize = 1023;

/// QEMU puts this many cores in a cluster.
const CLUSTER: usize = 16;

#[cfg(target_feature = "neon")]
compile_error!("`save_and_handle` saves no vector register, so it needs a soft-float target");

global_asm!(
    include_str!("aarch64.s"),
    stack_size = const memory::STACK_SIZE,
    main = sym main,
    interrupt = sym interrupt,
    exception = sym exception,
);

unsafe extern "C" fn main(arrival: usize) -> ! {
    let mpidrs = (0..MAX_CORES).map(|index| (index / CLUSTER) << 8 | (index % CLUSTER));
    let exists =
        |&mpidr: &usize| psci::affinity_info::<Hvc>(mpidr as u64, LowestAffinityLevel::All).is_ok();
    // SAFETY: no other core runs beside the first to arrive. Each has its handler by now, and comes
    // here once, for its own doorbell.
    unsafe {
        if arrival == 0 {
            describe_machine(hardware_id(), mpidrs.filter(exists), semihosted::command_line());
        }
        enable_interrupts();
        run()
    }
}

fn enable_interrupts() {
    const GICD_CTLR: usize = 0x0800_0000;
    const AFFINITY_ROUTING_AND_GROUP_1: u32 = 1 << 4 | 1 << 1;
    const GICR_WAKER: usize = 0x14;
    const GICR_IGROUPR0: usize = 0x1_0080;
    const GICR_ISENABLER0: usize = 0x1_0100;
    let index = (hardware_id() >> 8) * CLUSTER + hardware_id() % CLUSTER;
    let redistributor = 0x080a_0000 + index * 0x2_0000;
    // SAFETY: the board has its GIC there, and the vectors are in place.
    unsafe {
        register(GICD_CTLR).write(AFFINITY_ROUTING_AND_GROUP_1);
        register(redistributor + GICR_WAKER).write(0);
        register(redistributor + GICR_IGROUPR0).write(u32::MAX);
        register(redistributor + GICR_ISENABLER0).write(1 << DOORBELL | 1 << ALARM);
        asm!(
            "msr icc_sre_el1, {on}",
            "isb",
            "msr icc_pmr_el1, {any_priority}",
            "msr icc_igrpen1_el1, {on}",
            "msr daifclr, #2",
            on = in(reg) 1usize,
            any_priority = in(reg) 0xffusize,
        );
    }
}

extern "C" fn interrupt() {
    let id: usize;
    // SAFETY: it acknowledges the interrupt that is being taken.
    unsafe { asm!("mrs {}, icc_iar1_el1", "dsb sy", out(reg) id) };
    match id {
        SPURIOUS => return,
        ALARM => {
            VirtualClock::acknowledge();
            // SAFETY: handlers do not nest.
            unsafe { tick::handle() };
        }
        // SAFETY: handlers do not nest.
        _ => unsafe { cores::answer_doorbell() },
    }
    // SAFETY: it ends that same interrupt.
    unsafe { asm!("msr icc_eoir1_el1, {}", in(reg) id) };
    hooks::HANDLER_END.run();
}

extern "C" fn exception() -> ! {
    cores::report_exception(ESR_EL1.get() as usize, ELR_EL1.get() as usize)
}
