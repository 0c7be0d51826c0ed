//! Arm's `virt` board at EL1, with the MMU and caches on and a GICv3.

use core::arch::{asm, global_asm};

use aarch64_cpu::registers::{ELR_EL1, ESR_EL1, MPIDR_EL1, Readable};
use mpb::ports::Halting;
use mpb::ports::aarch64::{Sgi, VirtualClock};
use smccc::Hvc;
use smccc::psci::{self, LowestAffinityLevel};

use super::{register, semihosted};
use crate::tick::{self, SharedTimer};
use crate::{cores, hooks, memory};

pub const MAX_CORES: usize = 64;
pub type Port<C = SharedTimer> = Halting<Sgi, C>;
pub type HardwareId = usize;

const DOORBELL: u8 = 0;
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

unsafe extern "C" {
    fn _start();
}

unsafe extern "C" fn main(arrival: usize) -> ! {
    let mpidrs = (0..MAX_CORES).map(|index| (index / CLUSTER) << 8 | (index % CLUSTER));
    let exists =
        |&mpidr: &usize| psci::affinity_info::<Hvc>(mpidr as u64, LowestAffinityLevel::All).is_ok();
    // SAFETY: no other core runs beside the first to arrive. Each has its handler by now, and comes
    // here once, for its own doorbell.
    unsafe {
        if arrival == 0 {
            cores::describe_machine(mpidrs.filter(exists), semihosted::command_line());
        }
        enable_interrupts();
        cores::run()
    }
}

pub fn interrupts() -> Sgi {
    Sgi::new(DOORBELL, cores::hardware_ids())
}

pub fn clock() -> VirtualClock {
    VirtualClock::from_firmware()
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

pub(crate) fn hardware_id() -> HardwareId {
    MPIDR_EL1.get() as usize & 0xff_00ff_ffff
}

pub(crate) fn start_core(mpidr: HardwareId) {
    psci::cpu_on::<Hvc>(mpidr as u64, _start as *const () as u64, 0).expect("the core starts");
}

/// Stops the calling core for good.
pub fn park() -> ! {
    // SAFETY: it only turns interrupts away.
    unsafe { asm!("msr icc_igrpen1_el1, xzr") };
    loop {
        aarch64_cpu::asm::wfi();
    }
}

/// Raises an exception.
#[inline(always)]
pub fn illegal_instruction() -> ! {
    // SAFETY: the handler never returns.
    unsafe { asm!("udf #0", options(noreturn)) }
}
