//! Waits on a core whose interrupts are masked: they end, and they let no interrupt in.
//!
//! Only the first two cores spin, as many would starve each other on the host.

use core::sync::atomic::{AtomicBool, Ordering::SeqCst};
use core::time::Duration;

use boot::MAX_CORES;
use mpb::calls::{CallError, Function, Functions};
use mpb::{Endpoint, Error, Interruptible, Lane, Port, Rank, RankSet, Source, Tag, Wait};
use mpb_conformance::Verdict;
use qemu_tests::{doorbell_count, tick};

use super::executor;
use super::port::nap;
use crate::Kernel;

const MOMENT: Duration = Duration::from_millis(20);

/// Runs `section` masked and with a doorbell pending, which must still be pending afterwards.
fn undisturbed<R>(
    ep: &mut Endpoint<Kernel>,
    section: impl FnOnce(&mut Endpoint<Kernel>) -> R,
) -> R {
    let port = ep.port().clone();
    let (before, result) = port.masked(|| {
        let before = doorbell_count();
        port.ring(ep.rank());
        let result = section(ep);
        assert_eq!(doorbell_count(), before, "a wait let an interrupt in");
        (before, result)
    });
    while doorbell_count() == before {
        nap(ep, Duration::from_millis(1));
    }
    result
}

/// Core 0 waits in vain, and then for a message that comes late, by a call and by a future.
pub fn a_masked_wait_lets_no_interrupt_in(ep: &mut Endpoint<Kernel>) -> Result<Verdict, Error> {
    let (waiter, sender) = (Rank(0), Rank(1));
    if ep.ranks() == 1 {
        return Ok(Verdict::Skipped { needs: "two cores" });
    }
    if ep.rank() == waiter {
        undisturbed(ep, |ep| {
            let port = ep.port().clone();
            nap(ep, MOMENT);
            let (silence, _) =
                executor::run(waiter, port.clone(), ep.within(MOMENT).recv_async(sender, &mut ()));
            assert_eq!(silence, Err(Error::TimedOut(sender.into())));

            ep.send(sender, Tag(0), &())?;
            assert_eq!(ep.recv(sender, &mut ())?.tag, Tag(1));
            assert_eq!(executor::run(waiter, port, ep.recv_async(sender, &mut ())).0?.tag, Tag(2));
            Ok::<(), Error>(())
        })?;
    } else if ep.rank() == sender {
        ep.recv(waiter, &mut ())?;
        for tag in [Tag(1), Tag(2)] {
            nap(ep, MOMENT);
            ep.send(waiter, tag, &())?;
        }
    }
    Ok(Verdict::Passed)
}

/// The two cores take turns, because on Cortex-M their clocks count different timers.
pub fn a_masked_call_to_a_silent_core_times_out(
    ep: &mut Endpoint<Kernel>,
) -> Result<Verdict, Error> {
    if ep.ranks() == 1 {
        return Ok(Verdict::Skipped { needs: "two cores" });
    }
    let nothing = Function::new(|_: Rank, (): ()| ());
    let functions: &Functions = &[&nothing];
    let calls = ep.take_calls::<MAX_CORES>(Lane(0), functions)?;
    for (caller, silent) in [(Rank(0), Rank(1)), (Rank(1), Rank(0))] {
        if ep.rank() == caller {
            let result = undisturbed(ep, |_| calls.within(MOMENT).call(silent, &nothing, ()));
            let (late, none) = (RankSet::from_iter([silent]), RankSet::default());
            assert_eq!(result, Err(CallError::Incomplete { late, ended: none, refused: none }));
        }
        ep.barrier()?;
        // The late request must not stay in the lane, where the next test would find it.
        calls.poll();
        ep.barrier()?;
    }
    assert!(ep.give_back(calls).is_ok());
    Ok(Verdict::Passed)
}

/// A handler cannot be interrupted by its own timer, so a sleep there must not wait for that.
pub fn a_wait_in_a_handler_times_out(ep: &mut Endpoint<Kernel>) -> Result<Verdict, Error> {
    static HAS_WAITED: [AtomicBool; 2] = [const { AtomicBool::new(false) }; _];
    fn wait(rank: Rank) {
        tick::stop();
        let (mut port, before) = (qemu_tests::port(), doorbell_count());
        let (mut wait, end) = (Wait::new("a handler", Source::Any), port.now() + MOMENT);
        wait.deadline = Some(end);
        port.ring(rank);
        while port.now() < end {
            port.sleep(&wait);
        }
        assert_eq!(doorbell_count(), before, "handlers nested");
        HAS_WAITED[rank.index()].store(true, SeqCst);
    }
    if let Some(has_waited) = HAS_WAITED.get(ep.rank().index()) {
        tick::start(wait);
        while !has_waited.load(SeqCst) {
            core::hint::spin_loop();
        }
    }
    Ok(Verdict::Passed)
}

/// RTIC and FreeRTOS mask by `BASEPRI`. The instructions are encoded, as the build is for ARMv6-M.
#[cfg(target_arch = "arm")]
pub fn a_priority_mask_counts_as_a_mask(
    _: &mut Endpoint<Kernel>,
    _: &mut [u8],
) -> Result<(), Error> {
    use mpb::ports::Interrupts;

    for (basepri, faultmask) in [(0x80, 0), (0, 1), (0, 0)] {
        // SAFETY: these are `msr basepri, r0` and `msr faultmask, r1`. The last round clears both.
        unsafe {
            core::arch::asm!(".inst.w 0xf3808811", ".inst.w 0xf3818813", in("r0") basepri, in("r1") faultmask);
        }
        assert_eq!(mpb::ports::cortex_m::Mailbox::new(drop).is_masked(), basepri | faultmask != 0);
    }
    Ok(())
}
