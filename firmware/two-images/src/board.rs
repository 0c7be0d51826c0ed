//! The SSE-200's message handling unit as a doorbell, and starting its second core.

use cortex_m::interrupt::InterruptNumber;
use cortex_m::peripheral::NVIC;
use mpb::Rank;
use mpb::ports::cortex_m::{Mailbox, SysTickClock};
use mpb::ports::{Doorbell, Halting};
use mpb::spsc::Notifying;

/// Where the second image has its vector table.
pub const SECOND_IMAGE: u32 = 0x1010_0000;

const CPU_IDENTITY: *const u32 = 0x5001_f000 as _;
const INITSVTOR1: *mut u32 = 0x5002_1114 as _;
const CPUWAIT: *mut u32 = 0x5002_1118 as _;
/// Each core's status, set and clear registers, and a gap.
const MHU: *mut [[u32; 4]; 2] = 0x5000_3000 as _;

// Each image has its own. The clock is never started, so only the doorbell ends a sleep.
static DOORBELL: Doorbell = Doorbell::new();
static CLOCK: SysTickClock = SysTickClock::new();

#[derive(Clone, Copy)]
struct Mhu;

// SAFETY: it is that unit's interrupt.
unsafe impl InterruptNumber for Mhu {
    fn number(self) -> u16 {
        6
    }
}

fn this_core() -> Rank {
    // SAFETY: each core reads its own number there.
    Rank(unsafe { CPU_IDENTITY.read_volatile() } as u8)
}

/// That of this image's ends.
pub fn doorbell() -> Notifying<Halting<Mailbox, &'static SysTickClock>> {
    // SAFETY: there is a register for each core. This image runs on one, and has the handler below.
    unsafe {
        let mailbox = Mailbox::new(|core| (&raw mut (*MHU)[core.index()][1]).write_volatile(1));
        NVIC::unmask(Mhu);
        Notifying::new(Halting::new(&DOORBELL, mailbox, &CLOCK).with_spins(2), this_core().next(2))
    }
}

#[cortex_m_rt::exception]
unsafe fn DefaultHandler(interrupt: i16) {
    assert_eq!(interrupt, Mhu.number() as i16);
    // SAFETY: it is this core's register, and the handler does not interrupt itself.
    unsafe {
        (&raw mut (*MHU)[this_core().index()][2]).write_volatile(1);
        cortex_m::asm::dsb();
        DOORBELL.answer();
    }
}

pub fn start_second_core() {
    // SAFETY: these let it out of reset, at its vector table.
    unsafe {
        INITSVTOR1.write_volatile(SECOND_IMAGE);
        CPUWAIT.write_volatile(0);
    }
}
