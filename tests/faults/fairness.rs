//! A slow peer holds up only its own traffic.

use mpb::{Error, Rank, Tag};

use crate::{A, B, C, MOMENT, expect_numbers, fill_box, huge, next_message, rigs};

#[test]
fn a_rank_whose_chunks_are_all_held_by_a_slow_peer_still_receives() {
    for rig in rigs(3) {
        let ([mut a, mut b, _slow], message) = (rig.attach_all(), huge(&rig));
        let mut requests = b.requests::<1>();
        requests.post_send(C, Tag(0), &message[..]).unwrap();
        while requests.progress() {}

        let sent = message.clone();
        let sender = rig.spawn(A, move || a.send(B, Tag(0), &sent[..]));
        assert!(next_message(&mut requests, A).unwrap() == message);
        sender.finish().unwrap();
    }
}

#[test]
fn a_rank_whose_chunks_are_all_held_by_slow_peers_still_sends() {
    for rig in rigs(4) {
        let ([mut a, mut b, _slow, _slower], message) = (rig.attach_all(), huge(&rig));
        let mut requests = a.requests::<2>();
        for slow in [C, Rank(3)] {
            requests.post_send(slow, Tag(0), &message[..]).unwrap();
        }
        while requests.progress() {}

        let receiver = rig.spawn(B, move || next_message(&mut b, A));
        requests.send(B, Tag(0), &message[..]).unwrap();
        assert!(receiver.finish().unwrap() == message);
    }
}

#[test]
fn others_flow_past_a_blocked_peer_and_an_idle_poll_says_so() {
    for rig in rigs(3) {
        let [mut a, mut b, _blocked] = rig.attach_all();
        fill_box(&mut a, C);
        let mut requests = a.requests::<2>();
        let stuck = requests.post_send(C, Tag(0), b"stuck").unwrap();
        for _ in 0..3 {
            let waiting = fill_box(&mut requests, B);
            let flowing = requests.post_send(B, Tag(0), b"flowing").unwrap();
            assert!(!requests.progress());

            expect_numbers(&mut b, A, 0..waiting);
            assert!(requests.progress());
            assert!(requests.test(flowing).unwrap().unwrap().result.is_ok());
            assert!(!requests.progress());
            assert_eq!(next_message(&mut b, A).unwrap(), b"flowing");
        }
        assert_eq!(requests.within(MOMENT).wait(stuck).err(), Some(Error::TimedOut(C.into())));
    }
}
