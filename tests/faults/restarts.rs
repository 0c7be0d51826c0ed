//! Ranks that fail, are marked as a kernel would mark them, and attach again.

use std::mem;
use std::sync::atomic::Ordering::Relaxed;

use mpb::memory::Map;
use mpb::{Error, Exit, Geometry, Rank, Source, Tag};

use crate::rig::{Background, Ep, Rig};
use crate::{A, B, C, MOMENT, expect_numbers, fill_box, huge, next_message, pattern, rigs};

/// What a panic handler does: it runs no destructor, and makes one call.
fn crash(rig: &Rig, ep: Ep) {
    mark_failed(rig, ep.rank());
    mem::forget(ep);
}

fn mark_failed(rig: &Rig, rank: Rank) {
    mpb::mark(&rig.memory(), rig.geometry, rank, &rig.port(rank), Exit::Failed);
}

/// Attaches B again, of which `a` must be told once.
fn restart_b(rig: &Rig, a: &mut Ep) -> Ep {
    let b = rig.start(B);
    assert_eq!(a.try_probe(B), Err(Error::Restarted(B)));
    b.finish()
}

/// Stops B's attach where it has announced itself but not yet greeted A.
fn start_b_unaware_of_a(rig: &Rig) -> Background<Ep> {
    let signature = rig.mpbs.mpb(A)[0].swap(0, Relaxed);
    let b = rig.start(B);
    rig.mpbs.mpb(A)[0].store(signature, Relaxed);
    b
}

/// Neither finds anything old, and each gets something new from the other.
fn assert_fresh(a: &mut Ep, b: &mut Ep) {
    let mut eps = [a, b];
    for _ in 0..2 {
        let [from, to] = &mut eps;
        assert_eq!(to.try_probe(from.rank()), Err(Error::WouldBlock));
        from.send(to.rank(), Tag(0), b"new").unwrap();
        assert_eq!(next_message(to, from.rank()).unwrap(), b"new");
        assert_eq!(to.try_probe(from.rank()), Err(Error::WouldBlock));
        eps.reverse();
    }
}

#[test]
fn a_mark_wakes_those_who_wait_for_the_rank_and_spares_the_rest() {
    for rig in rigs(3) {
        let ([mut a, b, mut c], message) = (rig.attach_all(), huge(&rig));
        let receiver = rig.spawn(A, move || (next_message(&mut a, B), a));
        let sender = rig.spawn(C, move || (c.send(B, Tag(0), &message[..]), c));
        crash(&rig, b);
        let ((received, mut a), (sent, mut c)) = (receiver.finish(), sender.finish());
        assert_eq!((received, sent), (Err(Error::Gone(B)), Err(Error::Gone(B))));
        assert_fresh(&mut a, &mut c);
    }
}

#[test]
fn what_a_failed_rank_had_sent_arrives_before_its_failure() {
    for rig in rigs(3) {
        let [mut a, mut b, _c] = rig.attach_all();
        let sent = fill_box(&mut b, A);
        crash(&rig, b);
        expect_numbers(&mut a, B, 0..sent);
        assert_eq!(a.probe(Source::Any), Err(Error::Gone(B)));
        assert_eq!(a.try_probe(Source::Any), Err(Error::WouldBlock), "a wildcard is told once");
        assert_eq!(a.probe(B), Err(Error::Gone(B)));
    }
}

#[test]
fn a_sender_restarts_in_the_middle_of_a_message() {
    for (rig, is_marked) in rigs(2).into_iter().flat_map(|it| [(it.clone(), true), (it, false)]) {
        let ([mut a, mut b], message) = (rig.attach_all(), huge(&rig));
        let mut requests = b.requests::<1>();
        requests.post_send(A, Tag(0), &message[..]).unwrap();
        mem::forget(requests);
        let receiver = rig.spawn(A, move || (next_message(&mut a, B), a));
        if is_marked {
            mark_failed(&rig, B);
        }
        mem::forget(b);

        let mut b = rig.start(B).finish();
        let (received, mut a) = receiver.finish();
        assert_eq!(received, Err(Error::Restarted(B)));
        assert_fresh(&mut a, &mut b);
    }
}

#[test]
fn a_receiver_restarts_in_the_middle_of_a_message() {
    for rig in rigs(2) {
        let ([mut a, mut b], message) = (rig.attach_all(), huge(&rig));
        let mut buffer = vec![0u8; message.len()];
        let sender = rig.spawn(A, move || (a.send(B, Tag(0), &message[..]), a));
        let mut requests = b.requests::<1>();
        requests.post_recv(A, &mut buffer[..]).unwrap();
        mem::forget(requests);
        mem::forget(b);

        let mut b = rig.start(B).finish();
        let (sent, mut a) = sender.finish();
        assert_eq!(sent, Err(Error::Restarted(B)));
        assert_fresh(&mut a, &mut b);
    }
}

#[test]
fn full_boxes_of_a_former_life_are_never_delivered() {
    for rig in rigs(2) {
        let [mut a, mut b] = rig.attach_all();
        for taken in 0..3 {
            fill_box(&mut a, B);
            fill_box(&mut b, A);
            expect_numbers(&mut a, B, 0..taken);
            crash(&rig, b);
            let restarted = rig.start(B);
            assert_eq!(a.try_send(B, Tag(0), b"old"), Err(Error::Restarted(B)));
            b = restarted.finish();
            assert_fresh(&mut a, &mut b);
        }
    }
}

#[test]
fn a_rank_that_never_waits_still_answers_a_restart() {
    for (source, is_blocking) in
        [C.into(), Source::Any].into_iter().flat_map(|it| [(it, true), (it, false)])
    {
        let [_, rig] = rigs(3);
        let [mut a, b, mut c] = rig.attach_all();
        fill_box(&mut c, A);
        crash(&rig, b);
        let restarted = rig.start(B);
        assert_eq!(c.try_probe(B), Err(Error::Restarted(B)));
        // It checks on one of the three ranks for each 64 messages, starting with any of them.
        let mut number = 0u32;
        for expected in 0..3 * 64 {
            let mut recv = || match is_blocking {
                true => a.recv(source, &mut number),
                false => a.try_recv(source, &mut number),
            };
            recv().or_else(|news| (assert_eq!(news, Error::Restarted(B)), recv()).1).unwrap();
            assert_eq!(number, expected);
        }
        println!("from {source:?}, blocking: {is_blocking}");
        drop(restarted.finish());
    }
}

#[test]
fn a_sender_that_waits_for_a_restarted_rank_to_answer_goes_on_when_it_does() {
    for rig in rigs(2) {
        let [mut a, b] = rig.attach_all();
        crash(&rig, b);
        let restarted = start_b_unaware_of_a(&rig);
        assert_eq!(a.try_probe(B), Err(Error::Restarted(B)));

        let sender = rig.spawn(A, move || (a.send(B, Tag(0), b"first"), a));
        restarted.resume();
        assert_eq!(sender.finish().0, Ok(()));
        assert_eq!(next_message(&mut restarted.finish(), A).unwrap(), b"first");
    }
}

#[test]
fn a_restart_never_turns_a_refusal_into_a_receipt() {
    for rig in rigs(2) {
        let [mut a, mut b] = rig.attach_all();
        // More than a chunk and less than all of them, so it can be sent before any is taken.
        let message = pattern(0, (rig.geometry.mpb_size() / 4).min(64 << 10));
        let mut requests = a.requests::<1>();
        requests.post_send(B, Tag(0), &message[..]).unwrap();
        while requests.progress() {}

        let mut buffer = message.clone();
        b.requests::<1>().post_recv(A, &mut buffer[..]).unwrap();
        assert_eq!(b.try_probe(A), Err(Error::WouldBlock), "the rest is discarded");
        mem::forget(b);
        let restarted = rig.start(B);
        assert_eq!(requests.finish(), Err(Error::Restarted(B)));
        drop(restarted.finish());
    }
}

/// A mark may be left over from an earlier run, unless a rank that has met everyone is running.
#[test]
fn a_rank_that_doubts_a_mark_is_woken_when_another_finishes_attaching() {
    for rig in rigs(3) {
        let slow = rig.start(A);
        rig.start(C).kill();
        slow.resume();
        mark_failed(&rig, C);
        let doubting = start_b_unaware_of_a(&rig);
        slow.resume();
        doubting.resume();
        slow.resume();
        assert_eq!(doubting.finish().probe(C), Err(Error::Gone(C)));
    }
}

#[test]
fn dropping_the_endpoint_of_a_former_life_does_not_end_the_new_one() {
    for rig in rigs(2) {
        let [mut a, former] = rig.attach_all();
        let mut b = restart_b(&rig, &mut a);
        drop(former);
        assert_fresh(&mut a, &mut b);
    }
}

#[test]
fn unwinding_does_not_turn_a_failure_into_a_farewell() {
    for rig in rigs(3) {
        let [mut a, b, _c] = rig.attach_all();
        mark_failed(&rig, B);
        drop(b);
        assert_eq!(a.within(MOMENT).probe(Source::Any), Err(Error::Gone(B)));
    }
}

/// As when a core's reset, or its boot code, clears its own memory.
#[test]
fn a_rank_whose_mpb_was_cleared_is_still_seen_to_restart() {
    for rig in rigs(2) {
        let [mut a, mut b] = rig.attach_all();
        for _ in 0..3 {
            assert_fresh(&mut a, &mut b);
            mem::forget(b);
            rig.mpbs.mpb(B).iter().for_each(|word| word.store(0, Relaxed));
            b = restart_b(&rig, &mut a);
        }
    }
}

#[test]
fn a_lock_stays_held_while_its_host_has_written_half_of_a_new_header() {
    let rig = Rig::new(Geometry::scc(3));
    let [host, mut holder, mut other] = rig.attach_all();
    holder.lock(A).unwrap();
    mem::forget(host);
    // The host has cleared its MPB and written its description again, but not yet its presence.
    let words = rig.mpbs.mpb(A);
    words[1..2].iter().chain(&words[5..]).for_each(|word| word.store(0, Relaxed));
    assert_eq!(other.try_lock(A), Err(Error::WouldBlock));
}

/// A posted send's error may lie uncollected, so it is not yet the lane's one report.
#[test]
fn a_restart_that_fails_a_posted_send_is_reported_before_the_new_incarnations_messages() {
    for first_to_ask in ["wait", "wait_all", "a receive", "nobody"] {
        for rig in rigs(2) {
            let ([mut a, b], message) = (rig.attach_all(), huge(&rig));
            let mut requests = a.requests::<1>();
            let send = requests.post_send(B, Tag(0), &message[..]).unwrap();
            crash(&rig, b);
            let b = rig.start(B);
            while requests.progress() {}
            let mut b = b.finish();
            b.send(A, Tag(7), &()).unwrap();
            let told = match first_to_ask {
                "a receive" => Some(requests.try_probe(Source::Any).unwrap_err()),
                "wait" => Some(requests.wait(send).unwrap().result.unwrap_err()),
                "wait_all" => Some(requests.wait_all().err().unwrap()),
                _ => None,
            };
            drop(requests);
            let told = told.or_else(|| a.try_probe(B).err());
            assert_eq!(told, Some(Error::Restarted(B)), "{first_to_ask}");
            assert_eq!(a.try_recv(B, &mut ()).unwrap().tag, Tag(7), "{first_to_ask}");
        }
    }
}
