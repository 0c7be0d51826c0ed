//! Delivery and calls. A rank serves only after its doorbell has rung, so a lost ring is a deadlock.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use loom::thread::spawn;
use mpb::calls::{Function, Functions};
use mpb::delivery::{Deliverable, Inbox};
use mpb::{Lane, Port, Rank, Source, Tag, Wait};

use crate::model::{Chip, Core, check, geometry};
use crate::{A, B};

const LANE: Lane = Lane(0);
const HALT: &Wait = &Wait::new("halt", Source::Any);

fn take_interrupts_until(count: usize, inbox: &Inbox<impl Deliverable, 2>, port: &mut Core) {
    let mut numbers = Vec::new();
    while numbers.len() < count {
        port.sleep(HALT);
        while inbox.serve::<u8>(|message| numbers.push(message.unwrap().0)) {}
    }
    assert!(numbers.into_iter().eq(0..count as u8));
}

#[test]
fn turning_delivery_on_against_a_send_loses_no_ring() {
    check(geometry(2, 2, 2), 3, |chip| {
        let [mut a, mut b] = chip.attach_all();
        let inbox = chip.set_up(|| b.take_inbox(LANE).unwrap());
        let sender = spawn(move || a.send(B, Tag(0), &0u8));
        inbox.enable();
        take_interrupts_until(1, &inbox, &mut chip.port(B));
        sender.join().unwrap().unwrap();
    });
}

#[test]
fn the_end_of_a_drain_against_a_send_loses_no_ring() {
    check(geometry(2, 4, 4), 2, |chip| {
        let [mut a, mut b] = chip.attach_all();
        let inbox = chip.set_up(|| b.take_inbox(LANE).inspect(Inbox::enable).unwrap());
        let sender = spawn(move || (0..2u8).try_for_each(|number| a.send(B, Tag(0), &number)));
        take_interrupts_until(2, &inbox, &mut chip.port(B));
        sender.join().unwrap().unwrap();
    });
}

#[test]
fn a_caller_is_woken_by_the_answer_and_sees_what_the_function_did() {
    /// Loom reports an access to it that the call does not order.
    struct Plain(loom::cell::Cell<u32>);
    #[expect(unsafe_code)]
    // SAFETY: loom's threads are coroutines on one real thread.
    unsafe impl Sync for Plain {}

    fn model(chip: Chip, has_drained: bool) {
        let [mut a, mut b] = chip.attach_all();
        let (plain, runs) =
            Box::leak(Box::new((Plain(loom::cell::Cell::new(0)), AtomicU32::new(0))));
        let (plain, runs) = (&*plain, &*runs);
        let increment = &*Box::leak(Box::new(Function::new(move |_: Rank, (): ()| {
            let plain: &Plain = plain;
            plain.0.set(plain.0.get() + 1);
            runs.store(1, Relaxed);
        })));
        let functions: &Functions = Box::leak(Box::new([increment as _]));
        let [caller, target] = chip.set_up(|| {
            let ends = [&mut a, &mut b].map(|ep| ep.take_calls::<2>(LANE, functions).unwrap());
            ends[1].enable();
            // After a drain, a call takes the fast path.
            has_drained.then(|| ends[1].poll());
            ends
        });
        let mut port = chip.port(B);
        let target = spawn(move || {
            while runs.load(Relaxed) == 0 {
                port.sleep(HALT);
                target.poll();
            }
        });
        plain.0.set(10);
        assert_eq!((caller.call(B, increment, ()), a.rank()), (Ok(()), A));
        assert_eq!(plain.0.get(), 11);
        target.join().unwrap();
    }
    check(geometry(2, 2, 2), 2, |chip| model(chip, false));
    check(geometry(2, 2, 2), 2, |chip| model(chip, true));
}
