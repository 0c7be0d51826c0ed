//! The conformance suite on both cores, and the doorbell through a FIFO that is full or leads elsewhere.
#![no_std]
#![no_main]

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::SeqCst;
use core::time::Duration;

use embassy_rp::interrupt;
use embassy_rp::pac::TIMER;
use mpb::calls::{Function, Functions};
use mpb::ports::cortex_m::Mailbox;
use mpb::ports::{Clock, Doorbell, Halting};
use mpb::smp::Kernel;
use mpb::{Bare, Endpoint, Geometry, Instant, Interruptible, Lane, Mpbs, Port, Rank};
use mpb_conformance::{MIN_SCRATCH, Verdict};
use rp2040::doorbell::{self, Pico, this_core};
use rp2040::say;

const GEOMETRY: Geometry = Geometry::scc(2).with_mpb_size(4096).with_user_lanes(2);
static MPBS: Mpbs<{ GEOMETRY.bytes() }, { GEOMETRY.channels() }> = Mpbs::new();
static DOORBELLS: [Doorbell; 2] = [const { Doorbell::new() }; 2];

type Ep = Endpoint<Bare<'static, Halting<Mailbox, Alarm>, { GEOMETRY.channels() }>>;

/// The timer's alarm 1 for core 0, and 2 for core 1. embassy's time driver has alarm 0.
#[derive(Clone)]
struct Alarm;

impl Clock for Alarm {
    fn now(&self) -> Instant {
        Pico::now().unwrap()
    }

    fn set_alarm(&self, deadline: Instant) {
        // An alarm fires when the low 32 bits are equal, so it must lie ahead, and not too far.
        let now = self.now().as_nanos() / 1000;
        let micros = (deadline.as_nanos() / 1000 + 1).clamp(now + 50, now + 1_000_000);
        TIMER.alarm(1 + Pico::core()).write_value(micros as u32);
    }
}

#[interrupt]
fn TIMER_IRQ_3() {
    // SAFETY: it is this core's, and all handlers have one priority.
    unsafe { DOORBELLS[Pico::core()].answer() };
}

#[interrupt]
fn TIMER_IRQ_1() {
    TIMER.intr().write(|it| it.set_alarm(1, true));
}

#[interrupt]
fn TIMER_IRQ_2() {
    TIMER.intr().write(|it| it.set_alarm(2, true));
}

#[cortex_m_rt::entry]
fn main() -> ! {
    let core1 = rp2040::init();
    TIMER.inte().modify(|it| [1, 2].into_iter().for_each(|alarm| it.set_alarm(alarm, true)));
    rp2040::start_core1(core1, || _ = run(interrupt::TIMER_IRQ_2));
    let (passed, skipped) = run(interrupt::TIMER_IRQ_1);
    say(format_args!("{passed} cases ran, and {skipped} did not fit"));
    say(format_args!("passed"));
    rp2040::sleep()
}

fn run(alarm: interrupt::Interrupt) -> (u32, u32) {
    doorbell::enable();
    // SAFETY: the alarm has its handler, and the port stays on this core.
    let port = unsafe {
        interrupt::InterruptExt::enable(alarm);
        Halting::new(&DOORBELLS[Pico::core()], doorbell::mailbox(), Alarm).with_spins(2)
    };
    let ep = &mut MPBS.attach(GEOMETRY, this_core(), port, Duration::MAX).unwrap();
    a_post_from_before_serving_runs(ep);
    a_full_fifo_neither_blocks_nor_loses_the_doorbell(ep);

    let (scratch, mut passed, mut skipped) = (&mut [0; MIN_SCRATCH], 0, 0);
    for case in mpb_conformance::cases().chain(mpb_conformance::halves::cases()) {
        let verdict = case.run(ep, scratch).unwrap_or_else(|failure| panic!("{case}: {failure}"));
        *if verdict == Verdict::Passed { &mut passed } else { &mut skipped } += 1;
        (ep.rank() == Rank(0)).then(|| say(format_args!("{case}: {verdict}")));
    }
    ep.barrier().unwrap();
    (passed, skipped)
}

/// Only a core's own doorbell can tell it of that post.
fn a_post_from_before_serving_runs(ep: &mut Ep) {
    let has_run = AtomicBool::new(false);
    let note = Function::new(|_, ()| has_run.store(true, SeqCst));
    let functions: &Functions = &[&note];
    let calls = ep.take_calls::<2>(Lane(1), functions).unwrap();
    ep.barrier().unwrap();
    calls.post(ep.rank().next(2), &note, ()).unwrap();
    ep.barrier().unwrap();
    // No doorbell of the barrier's may be on its way.
    embassy_time::block_for(embassy_time::Duration::from_micros(500));
    calls.serving(|| {
        while !has_run.load(SeqCst) {
            core::hint::spin_loop()
        }
    });
    ep.barrier().unwrap();
    assert!(ep.give_back(calls).is_ok());
}

/// Each core rings the other more often than the FIFO has room for, while both are masked.
fn a_full_fifo_neither_blocks_nor_loses_the_doorbell(ep: &mut Ep) {
    let (port, has_rung) = (ep.port().clone(), AtomicBool::new(false));
    port.with_handler(&|| has_rung.store(true, SeqCst), || {
        port.masked(|| {
            ep.barrier().unwrap();
            (0..20).for_each(|_| port.ring(Rank(1 - ep.rank().0)));
            ep.barrier().unwrap();
            has_rung.store(false, SeqCst);
        });
        while !has_rung.load(SeqCst) {
            core::hint::spin_loop()
        }
    });
}
