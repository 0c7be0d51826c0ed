//! Delivery and calls, on cores that are busy or have their interrupts masked.

use core::hint::spin_loop;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use boot::MAX_CORES;
use mpb::calls::{Function, Functions, Targets};
use mpb::{Endpoint, Envelope, Error, Interruptible, Lane, Rank, Tag};
use mpb_conformance::Verdict;
use qemu_tests::doorbell_count;

use crate::Kernel;

const LANE: Lane = Lane(0);
const ROUNDS: u32 = 20;

/// Each core sends to the next, and then spins outside mpb until its handler has had all its own.
pub fn delivery_reaches_a_busy_core(ep: &mut Endpoint<Kernel>) -> Result<Verdict, Error> {
    let (next, previous) = (ep.rank().next(ep.ranks()), ep.rank().previous(ep.ranks()));
    let (inbox, count) = (ep.take_inbox::<MAX_CORES>(LANE)?, AtomicU32::new(0));
    let handler = |message: Result<(u32, Envelope), Error>| {
        let (number, got) = message.expect("no core fails");
        assert_eq!((got.from, number), (previous, count.load(Relaxed)));
        count.store(number + 1, Relaxed);
    };
    inbox.serving(handler, || {
        (0..ROUNDS).try_for_each(|number| ep.send(next.on(LANE), Tag(0), &number))?;
        while count.load(Relaxed) < ROUNDS {
            spin_loop();
        }
        Ok::<(), Error>(())
    })?;
    assert!(ep.give_back(inbox).is_ok());
    Ok(Verdict::Passed)
}

/// Each core calls the next while that calls too, and none takes an interrupt meanwhile.
pub fn calls_cross_with_interrupts_masked(ep: &mut Endpoint<Kernel>) -> Result<Verdict, Error> {
    let (me, ranks, port) = (ep.rank(), ep.ranks(), ep.port().clone());
    let served = AtomicU32::new(0);
    let add_rank = Function::new(|_: Rank, number: u32| {
        served.store(served.load(Relaxed) + 1, Relaxed);
        number + u32::from(me.0)
    });
    let functions: &Functions = &[&add_rank];
    let calls = ep.take_calls::<MAX_CORES>(LANE, functions)?;
    calls.serving(|| {
        port.masked(|| {
            let (before, targets) = (doorbell_count(), Targets::from(me.next(ranks)));
            for number in 0..3 {
                let mut results = 0;
                let check = |rank: Rank, result| {
                    assert_eq!(result, number + u32::from(rank.0));
                    results += 1;
                };
                assert_eq!(calls.collect(targets, &add_rank, number, check), Ok(()));
                assert_eq!(results, 1);
            }
            // As a core does that spins on a lock.
            while served.load(Relaxed) < 3 {
                calls.poll();
                spin_loop();
            }
            assert_eq!(doorbell_count(), before, "a call let an interrupt in");
        });
        ep.barrier()
    })?;
    assert!(ep.give_back(calls).is_ok());
    Ok(Verdict::Passed)
}
