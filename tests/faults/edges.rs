//! Calls that end early, and endpoints that have outlived their rank.

use std::mem;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::Relaxed;

use embassy_futures::{block_on, poll_once};
use mpb::active_messages::{Handler, HandlerId};
use mpb::memory::Map;
use mpb::{Error, ErrorKind, Exit, Geometry, Rank, SendFailure, Source, Tag};

use crate::rig::{Ep, Rig};
use crate::{A, B, C, MOMENT, fill_box, huge, next_message, rigs};

fn snapshot(rig: &Rig) -> Vec<u32> {
    let words = Rank::all(rig.geometry.ranks()).flat_map(|rank| rig.mpbs.mpb(rank));
    words.map(|word| word.load(Relaxed)).collect()
}

fn restart_b(rig: &Rig, a: &mut Ep) -> Ep {
    let b = rig.start(B);
    assert_eq!(a.try_probe(B), Err(Error::Restarted(B)));
    b.finish()
}

#[test]
fn every_call_of_a_former_incarnation_fails_and_writes_nothing() {
    for rig in rigs(2) {
        let ([mut a, mut old], message) = (rig.attach_all(), huge(&rig));
        a.send(B, Tag(0), b"unread").unwrap();
        old.lock(A).unwrap();
        let mut new = restart_b(&rig, &mut a);
        new.send(A, Tag(0), b"new").unwrap();
        a.send(B, Tag(0), b"for the new").unwrap();

        let (before, window, flag) = (snapshot(&rig), old.window(), old.flag_at(0).unwrap());
        let errors = [
            old.send(A, Tag(0), b"old").err(),
            old.send(A, Tag(0), &message[..]).err(),
            old.try_send(A, Tag(0), b"old").err(),
            old.recv(A, &mut [0u8; 16]).err(),
            old.recv(Source::Any, &mut [0u8; 16]).err(),
            block_on(old.recv_async(A, &mut [0u8; 16])).err(),
            old.reserve(A, 8).err(),
            old.barrier().err(),
            old.put(A, window, 0, &1u8).err(),
            old.write_flag(A, flag, 1).err(),
            old.wait_flag(A, flag, |_| false).err(),
            old.unlock(A).err(),
            old.add_to_counter(A, 1).err(),
            old.serve(&[], &mut (), &mut []).unwrap().serve_until(A, |()| false).err(),
        ];
        assert_eq!(errors, [Some(Error::Detached); 14]);
        drop(old);
        assert!(snapshot(&rig) == before);
        assert_eq!(next_message(&mut a, B).unwrap(), b"new");
        assert_eq!(next_message(&mut new, A).unwrap(), b"for the new");
    }
}

#[test]
fn what_a_former_incarnation_had_begun_writes_nothing_as_it_ends() {
    for rig in rigs(2) {
        let ([mut a, mut old], message) = (rig.attach_all(), huge(&rig));
        let mut requests = old.requests::<1>();
        requests.post_send(A, Tag(0), &message[..]).unwrap();
        let mut reserved = requests.reserve(B, 8).unwrap();
        let new = rig.start(B);
        assert_eq!(a.try_send(B, Tag(0), &()), Err(Error::Restarted(B)));
        let _new = new.finish();

        let before = snapshot(&rig);
        reserved.write(0, &u64::MAX).unwrap();
        assert_eq!(reserved.deliver(Tag(0)), Err(Error::Detached));
        drop(requests);
        assert!(snapshot(&rig) == before);
    }
}

#[test]
fn a_mark_outlasts_the_sleeps_of_its_rank() {
    for rig in rigs(3) {
        let [mut a, mut b, _c] = rig.attach_all();
        mpb::mark(&rig.memory(), rig.geometry, B, &rig.port(B), Exit::Failed);
        assert_eq!(b.within(MOMENT).probe(C), Err(Error::TimedOut(C.into())));
        assert_eq!(a.within(MOMENT).probe(B), Err(Error::Gone(B)));
    }
}

#[test]
fn any_call_that_finds_a_peer_gone_answers_its_return() {
    type Call = fn(&mut Ep) -> Result<(), Error>;
    let calls: [Call; 5] = [
        |a| a.recv(Source::Any, &mut ()).map(drop),
        |a| a.try_recv(B, &mut ()).map(drop),
        |a| a.barrier(),
        |a| a.wait_flag(B, a.flag_at(0)?, |value| value == 1).map(drop),
        |a| {
            let (mut nothing, mut requests) = ((), a.requests::<1>());
            requests.post_recv(Source::Any, &mut nothing)?;
            requests.wait_any()?.unwrap().result.map(drop)
        },
    ];
    for call in calls {
        let rig = Rig::new(Geometry::scc(2));
        let [mut a, b] = rig.attach_all();
        drop(b);
        assert_eq!(call(&mut a), Err(Error::Gone(B)));
        let back = rig.start(B);
        assert!(matches!(call(&mut a), Err(Error::Gone(B) | Error::Restarted(B))));
        // Its attach ends with no further call of the other rank.
        drop(back.finish());
    }
}

#[test]
fn a_sendrecv_whose_send_fails_hands_over_what_it_received() {
    for (rig, is_async) in rigs(3).into_iter().zip([false, true]) {
        let ([mut a, mut b, c], message) = (rig.attach_all(), huge(&rig));
        (1..=3u32).for_each(|number| b.send(A, Tag(number as u16), &number).unwrap());
        let exchange = move |a: &mut Ep, is_async| {
            let mut number = 0u32;
            let result = if is_async {
                block_on(a.sendrecv_async(C, Tag(0), &message[..], B, &mut number))
            } else {
                a.sendrecv(C, Tag(0), &message[..], B, &mut number)
            };
            let Err(error @ Error::OnlyReceived { to: C, cause, received }) = result else {
                panic!("{result:?}")
            };
            assert_eq!((received.from, received.tag.0, received.len), (B, number as u16, 4));
            (number, cause, error.kind())
        };
        let timed_out = exchange(&mut a.within(MOMENT / 1000), is_async);
        assert_eq!(timed_out, (1, SendFailure::TimedOut, ErrorKind::Never));

        let waiting = rig.spawn(A, move || (exchange(&mut a, false), a));
        drop(c);
        let (lost, mut a) = waiting.finish();
        assert_eq!(lost, (2, SendFailure::Gone, ErrorKind::Peer(C)));
        assert_eq!(a.sendrecv(C, Tag(0), &(), B, &mut 0u32), Err(Error::Gone(C)));
        assert_eq!(a.recv_value::<u32>(B).unwrap().0, 3, "a send that fails at once takes nothing");
    }
}

#[test]
fn a_caught_panic_ends_a_call_as_a_timeout_does() {
    const PANICS: &[Handler<()>] = &[Handler::Request(|_, _, _| panic!("on purpose"))];
    type Form = fn(&mut Ep, &[u8]) -> Result<(), Error>;
    let forms: [Form; 3] = [
        |a, data| a.serve(PANICS, &mut (), &mut [])?.send(B, Tag(0), data),
        |a, data| block_on(a.serve(PANICS, &mut (), &mut [])?.send_async(B, Tag(0), data)),
        |a, data| a.serve(PANICS, &mut (), &mut [])?.share().handle().send(B, Tag(0), data),
    ];
    for send in forms {
        let rig = Rig::new(Geometry::scc(2));
        let ([mut a, mut b], message) = (rig.attach_all(), huge(&rig));
        b.serve(PANICS, &mut (), &mut []).unwrap().request(A, HandlerId(0), []).unwrap();
        catch_unwind(AssertUnwindSafe(|| send(&mut a, &message))).unwrap_err();
        assert_eq!(next_message(&mut b, A), Err(Error::Aborted(A)));
    }
}

#[test]
fn a_caught_panic_leaves_the_queue_of_a_lock() {
    const PANICS: &[Handler<()>] = &[Handler::Request(|_, _, _| panic!("on purpose"))];
    let [mut a, mut b] = Rig::new(Geometry::scc(2)).attach_all();
    b.lock(B).unwrap();
    b.serve(PANICS, &mut (), &mut []).unwrap().request(A, HandlerId(0), []).unwrap();
    catch_unwind(AssertUnwindSafe(|| a.serve(PANICS, &mut (), &mut [])?.lock(B))).unwrap_err();
    b.unlock(B).unwrap();
    assert_eq!(b.try_lock(B), Ok(()));
}

#[test]
fn a_request_means_nothing_to_another_set() {
    let [mut a, mut b] = Rig::new(Geometry::scc(2)).attach_all();
    let mut slots = [0u8; 4];
    let [first, second, third, fourth] = &mut slots;
    let of_another_rank = b.requests::<1>().post_recv(A, first).unwrap();
    let mut earlier = a.requests::<1>();
    let of_an_earlier_set = earlier.post_recv(B, second).unwrap();
    assert_eq!(earlier.cancel(of_another_rank).err(), Some(Error::NoSuchRequest));
    mem::forget(earlier);

    let mut outer = a.requests::<1>();
    let of_the_outer_set = outer.post_recv(B, third).unwrap();
    assert_eq!(outer.test(of_an_earlier_set).err(), Some(Error::NoSuchRequest));
    let mut inner = outer.requests::<1>();
    inner.post_recv(B, fourth).unwrap();
    assert_eq!(inner.wait(of_the_outer_set).err(), Some(Error::NoSuchRequest));
}

#[test]
fn a_deadline_that_was_forgotten_stays_until_it_is_cleared() {
    let rig = Rig::new(Geometry::scc(2));
    let [mut a, mut b] = rig.attach_all();
    mem::forget(a.within(MOMENT));
    assert_eq!(a.probe(B), Err(Error::TimedOut(B.into())));
    a.clear_deadline();
    let receiver = rig.spawn(A, move || next_message(&mut a, B));
    b.send(A, Tag(0), b"late").unwrap();
    assert_eq!(receiver.finish().unwrap(), b"late");
}

#[test]
fn a_request_keeps_the_progress_that_each_new_receive_loses() {
    let rig = Rig::new(Geometry::scc(2));
    let ([mut a, mut b], message) = (rig.attach_all(), huge(&rig));
    let (mut buffer, mut sends) = (vec![0u8; message.len()], a.requests::<1>());
    sends.post_send(B, Tag(0), &message[..]).unwrap();
    for _ in 0..100 {
        sends.progress();
        assert!(poll_once(b.recv_async(A, &mut buffer[..])).is_pending());
    }
    let mut receives = b.requests::<1>();
    let receive = receives.post_recv(A, &mut buffer[..]).unwrap();
    let done = (0..100).find_map(|_| {
        sends.progress();
        receives.within(MOMENT).wait(receive).ok()
    });
    assert!(done.unwrap().buffer.message() == message);
}

#[test]
fn whatever_follows_a_probe_from_any_source_passes_the_turn_on() {
    let receives: [fn(&mut Ep, Rank); 4] = [
        |a, from| _ = a.recv(from, &mut 0u32).unwrap(),
        |a, from| _ = a.try_recv(from, &mut 0u32).unwrap(),
        |a, from| a.borrow(from).unwrap().release(),
        |a, from| {
            let mut number = 0u32;
            a.requests::<1>().post_recv(from, &mut number).unwrap();
        },
    ];
    for receive in receives {
        let [mut a, mut senders @ ..] = Rig::new(Geometry::scc(4)).attach_all::<4>();
        senders.iter_mut().for_each(|sender| assert!(fill_box(sender, A) >= 2));
        let served = [(); 6].map(|()| {
            let from = a.probe(Source::Any).unwrap().from;
            receive(&mut a, from);
            from.0
        });
        assert_eq!(served, [1, 2, 3, 1, 2, 3]);
    }
}

#[test]
fn wait_any_serves_busy_requests_in_turn() {
    let [mut a, mut senders @ ..] = Rig::new(Geometry::new(4)).attach_all::<4>();
    let (mut slots, mut served) = ([0u32; 3], [0; 3]);
    let mut requests = a.requests::<3>();
    for (index, slot) in slots.iter_mut().enumerate() {
        // The first finishes as it is posted, and so does each that takes its place.
        if index == 0 {
            fill_box(&mut senders[0], A);
        }
        requests.post_recv(Rank(index as u8 + 1), slot).unwrap();
    }
    senders[1..].iter_mut().for_each(|sender| _ = fill_box(sender, A));
    for _ in 0..60 {
        let done = requests.wait_any().unwrap().unwrap();
        let from = done.result.unwrap().from;
        served[from.index() - 1] += 1;
        requests.post_recv(from, done.buffer.into_mut::<u32>().unwrap()).unwrap();
    }
    assert_eq!(served, [20; 3]);
}
