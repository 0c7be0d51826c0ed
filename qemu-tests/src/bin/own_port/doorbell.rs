use mpb::{Instant, Port, Rank, Wait};
use riscv::register::{sie, sip, time};
use sbi_rt::HartMask;

const NANOS_PER_TICK: u64 = 100;

/// A port that sleeps. Interrupts stay masked: a pending one ends `wfi` with no handler.
pub struct Hart;

impl Port for Hart {
    fn now(&self) -> Instant {
        Instant::from_nanos(time::read64() * NANOS_PER_TICK)
    }

    fn ring(&self, rank: Rank) {
        riscv::asm::fence();
        _ = sbi_rt::send_ipi(HartMask::from_mask_base(1, rank.index()));
    }

    fn sleep(&mut self, wait: &Wait) {
        let alarm = wait.deadline.map(|deadline| deadline.as_nanos().div_ceil(NANOS_PER_TICK));
        _ = sbi_rt::set_timer(alarm.unwrap_or(u64::MAX));
        // SAFETY: `sstatus.SIE` is clear, so no interrupt is taken.
        unsafe {
            sie::set_ssoft();
            sie::set_stimer();
            riscv::asm::wfi();
            sip::clear_ssoft();
        }
        riscv::asm::fence();
    }
}
