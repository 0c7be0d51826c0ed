//! Futures on an executor that polls them only when they are woken.

use core::pin::pin;
use core::ptr;
use core::sync::atomic::{AtomicBool, Ordering::SeqCst};
use core::task::{Context, Poll, RawWaker, RawWakerVTable, Waker};
use core::time::Duration;

use mpb::{Endpoint, Error, Port, Rank, Source, Tag, Wait};
use qemu_tests::{Watched, option};

use crate::Kernel;

/// Only core 0 runs the executor.
static IS_WOKEN: AtomicBool = AtomicBool::new(false);

static VTABLE: RawWakerVTable = RawWakerVTable::new(
    |data| RawWaker::new(data, &VTABLE),
    |_| IS_WOKEN.store(true, SeqCst),
    |_| IS_WOKEN.store(true, SeqCst),
    |_| {},
);

/// A message that is 20 ms late costs the future that waits for it only a few polls.
pub fn the_doorbell_wakes_a_future(ep: &mut Endpoint<Kernel>, _: &mut [u8]) -> Result<(), Error> {
    if ep.rank() == Rank(1) {
        _ = ep.within(Duration::from_millis(20)).probe(Rank(1));
        ep.send(Rank(0), Tag(7), &())?;
    } else if ep.rank() == Rank(0) && ep.ranks() > 1 {
        let port = ep.port().clone();
        let (got, polls) = run(port, ep.recv_async(Rank(1), &mut ()));
        assert_eq!(got?.tag, Tag(7));
        assert!(polls < 10 || option("doorbell") == Some("none"), "{polls} polls");
    }
    Ok(())
}

fn run<F: Future>(mut port: Watched, future: F) -> (F::Output, u32) {
    // SAFETY: the functions use no data, and may run anywhere.
    let waker = unsafe { Waker::new(ptr::null(), &VTABLE) };
    let (mut future, mut polls) = (pin!(future), 0);
    loop {
        IS_WOKEN.store(false, SeqCst);
        polls += 1;
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return (output, polls);
        }
        while !IS_WOKEN.load(SeqCst) {
            port.sleep(&Wait::new("an executor", Source::Any));
        }
    }
}
