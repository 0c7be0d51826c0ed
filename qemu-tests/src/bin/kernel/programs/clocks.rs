//! The clocks beside a kernel's own tick.

use core::sync::atomic::{AtomicU32, Ordering::Relaxed};
use core::time::Duration;

use mpb::{Endpoint, Error, Port, Rank, Source, Wait};
use qemu_tests::tick;

use crate::Kernel;

static TICKS: AtomicU32 = AtomicU32::new(0);

/// Core 0 tries the machine's own port, and one whose clock only reads a counter.
pub fn a_tick_goes_on_during_a_long_wait(
    ep: &mut Endpoint<Kernel>,
    _: &mut [u8],
) -> Result<(), Error> {
    if ep.rank() == Rank(0) {
        tick::start(|_| TICKS.store(TICKS.load(Relaxed) + 1, Relaxed));
        let (mut own, mut counting) = (qemu_tests::port(), qemu_tests::port_with(counter()));
        let [before, counted, after] =
            [own.now(), counting.now(), own.now()].map(|it| it.as_nanos());
        assert!((before / 10 * 9..=after / 10 * 11).contains(&counted), "the clocks disagree");
        wait_beside_the_tick(&mut own);
        wait_beside_the_tick(&mut counting);
        tick::stop();
    }
    Ok(())
}

/// Many ticks come before a far deadline, and a near deadline ends a wait.
fn wait_beside_the_tick(port: &mut dyn Port) {
    let mut wait = Wait::new("a long wait", Source::Any);
    let (far, goal) = (port.now() + Duration::from_secs(30), TICKS.load(Relaxed) + 20);
    wait.deadline = Some(far);
    while TICKS.load(Relaxed) < goal {
        port.sleep(&wait);
        assert!(port.now() < far, "the tick stopped until the deadline");
    }
    let near = port.now() + Duration::from_millis(5);
    wait.deadline = Some(near);
    while port.now() < near {
        port.sleep(&wait);
    }
}

fn counter() -> impl mpb::ports::Clock {
    cfg_select! {
        target_arch = "riscv64" => {
            mpb::ports::CounterClock::time(mpb::ports::Frequency::from_hz(10_000_000))
        }
        target_arch = "aarch64" => mpb::ports::CounterClock::cntvct(),
        target_arch = "x86_64" => {
            // SAFETY: nothing has used the PIT since boot.
            unsafe { mpb::ports::CounterClock::calibrate_tsc() }.expect("the PIT counts")
        }
        target_arch = "arm" => qemu_tests::arch::clock(),
    }
}

/// A tick is counted by a reading or by its handler, whichever comes first.
#[cfg(target_arch = "arm")]
pub fn a_tick_is_counted_once(ep: &mut Endpoint<Kernel>, _: &mut [u8]) -> Result<(), Error> {
    use core::sync::atomic::AtomicBool;

    use mpb::ports::Clock;
    use mpb::ports::cortex_m::SysTickClock;

    static FLAG: AtomicBool = AtomicBool::new(false);
    if ep.rank() == Rank(0) {
        let take_tick = || (FLAG.load(Relaxed), FLAG.store(false, Relaxed)).0;
        let clock = &SysTickClock::new().with_period(Duration::from_secs(3)).with_timer(take_tick);
        let mut seconds = 0;
        // Each is a number of ticks that pass while the handler is held up.
        for held_up in [0, 1, 0, 0, 5, 2, 0] {
            for _ in 0..held_up {
                FLAG.store(true, Relaxed);
                assert_eq!(clock.now(), clock.now());
            }
            clock.tick();
            seconds += 3 * held_up.max(1);
            assert_eq!(clock.now().as_nanos(), seconds * 1_000_000_000);
        }
    }
    Ok(())
}
