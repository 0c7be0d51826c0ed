//! Futures on an executor that polls them only when they are woken.

use core::pin::pin;
use core::ptr;
use core::sync::atomic::{AtomicBool, Ordering::SeqCst};
use core::task::{Context, Poll, RawWaker, RawWakerVTable, Waker};
use core::time::Duration;

use boot::MAX_CORES;
use mpb::{Endpoint, Error, Port, Rank, Source, Tag, Wait};
use qemu_tests::{Watched, option};

use crate::Kernel;

static IS_WOKEN: [AtomicBool; MAX_CORES] = [const { AtomicBool::new(false) }; _];

/// A waker's data is the index of its core.
static VTABLE: RawWakerVTable =
    RawWakerVTable::new(|core| RawWaker::new(core, &VTABLE), wake, wake, |_| {});

fn wake(core: *const ()) {
    IS_WOKEN[core.addr()].store(true, SeqCst);
}

/// A message that is 20 ms late costs the future that waits for it only a few polls.
pub fn the_doorbell_wakes_a_future(ep: &mut Endpoint<Kernel>, _: &mut [u8]) -> Result<(), Error> {
    if ep.rank() == Rank(1) {
        _ = ep.within(Duration::from_millis(20)).probe(Rank(1));
        ep.send(Rank(0), Tag(7), &())?;
    } else if ep.rank() == Rank(0) && ep.ranks() > 1 {
        let port = ep.port().clone();
        let (got, polls) = run(Rank(0), port, ep.recv_async(Rank(1), &mut ()));
        assert_eq!(got?.tag, Tag(7));
        assert!(polls < 10 || option("doorbell") == Some("none"), "{polls} polls");
    }
    // Until then the others send nothing to rank 0, as each message would wake it too.
    match ep.rank() {
        Rank(0) => Rank::all(ep.ranks()).skip(1).try_for_each(|rank| ep.send(rank, Tag(8), &())),
        _ => ep.recv(Rank(0), &mut ()).map(drop),
    }
}

/// Gives the output, and how often `future` was polled.
pub fn run<F: Future>(me: Rank, mut port: Watched, future: F) -> (F::Output, u32) {
    // SAFETY: the functions follow no pointer, and may run anywhere.
    let waker = unsafe { Waker::new(ptr::without_provenance(me.index()), &VTABLE) };
    let (mut future, mut polls) = (pin!(future), 0);
    loop {
        IS_WOKEN[me.index()].store(false, SeqCst);
        polls += 1;
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return (output, polls);
        }
        while !IS_WOKEN[me.index()].load(SeqCst) {
            port.sleep(&Wait::new("an executor", Source::Any));
        }
    }
}
