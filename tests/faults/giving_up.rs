//! Transfers that are given up, or forgotten, halfway.

use std::mem;
use std::time::Duration;

use mpb::active_messages::{Handler, HandlerId};
use mpb::{Error, Geometry, Tag};

use crate::rig::Rig;
use crate::{A, B, MOMENT, huge, next_message, rigs};

#[test]
fn a_second_send_that_finds_the_box_full_does_not_hide_a_cut() {
    for geometry in [Geometry::scc(2), Geometry::new(2)] {
        let rig = Rig::new(geometry.with_max_box_depth(2));
        let ([mut a, mut b], message) = (rig.attach_all(), huge(&rig));
        for _ in 0..2 {
            let sent = a.within(MOMENT).send(B, Tag(0), &message[..]);
            assert_eq!(sent, Err(Error::TimedOut(B.into())));
        }
        assert_eq!(next_message(&mut b, A), Err(Error::Aborted(A)));
    }
}

#[test]
fn a_receiver_asleep_in_a_message_is_woken_by_its_cut() {
    for rig in rigs(2) {
        let ([mut a, mut b], message) = (rig.attach_all(), huge(&rig));
        let mut requests = a.requests::<1>();
        requests.post_send(B, Tag(0), &message[..]).unwrap();
        let receiver = rig.spawn(B, move || next_message(&mut b, A));
        drop(requests);
        assert_eq!(receiver.finish(), Err(Error::Aborted(A)));
    }
}

#[test]
fn a_forgotten_receive_writes_nothing_more_and_loses_nothing() {
    for rig in rigs(2) {
        let ([mut a, mut b], message) = (rig.attach_all(), huge(&rig));
        let sent = message.clone();
        let sender = rig.spawn(A, move || a.send(B, Tag(0), &sent[..]));

        let mut buffer = vec![0u8; message.len()];
        let mut requests = b.requests::<1>();
        requests.post_recv(A, &mut buffer[..]).unwrap();
        mem::forget(requests);
        assert_eq!(buffer[..32], message[..32], "the receive had started");
        buffer.fill(0);

        assert!(next_message(&mut b, A).unwrap() == message);
        assert!(buffer.iter().all(|&byte| byte == 0));
        sender.finish().unwrap();
    }
}

#[test]
fn a_forgotten_send_reads_nothing_more_and_leaves_the_lane_usable() {
    for rig in rigs(2) {
        let ([mut a, mut b], message) = (rig.attach_all(), huge(&rig));
        let mut requests = a.requests::<1>();
        requests.post_send(B, Tag(0), &message[..]).unwrap();
        mem::forget(requests);
        drop(message);

        a.send(B, Tag(0), b"next").unwrap();
        assert_eq!(next_message(&mut b, A), Err(Error::Aborted(A)));
        assert_eq!(next_message(&mut b, A).unwrap(), b"next");
    }
}

#[test]
fn a_request_that_ends_at_the_deadline_is_not_reported_as_timed_out() {
    for rig in rigs(2) {
        let [mut a, mut b] = rig.attach_all();
        let mut b = b.within(Duration::ZERO);
        let (mut first, mut second) = (0u8, 0u8);

        let mut requests = b.requests::<1>();
        requests.post_recv(A, &mut first).unwrap();
        a.send(B, Tag(0), &7u8).unwrap();
        assert_eq!((requests.finish(), first), (Ok(()), 7));

        let mut requests = b.requests::<1>();
        requests.post_recv(A, &mut second).unwrap();
        drop(a);
        assert_eq!(requests.finish(), Err(Error::Gone(A)));
    }
}

#[test]
fn serving_times_out_only_if_its_condition_does_not_hold() {
    let count: &[Handler<u32>] = &[Handler::Request(|served, _, _| {
        *served += 1;
        Ok(())
    })];
    for (wanted, is_async) in (1..40).flat_map(|wanted| [(wanted, false), (wanted, true)]) {
        let [mut a] = Rig::new(Geometry::new(1)).attach_all();
        let mut served = 0;
        let mut a = a.serve(count, &mut served, &mut []).unwrap();
        (0..wanted).for_each(|_| a.try_request(A, HandlerId(0), []).unwrap());

        let mut a = a.within(Duration::ZERO);
        let is_done = |served: &mut u32| *served == wanted;
        let result = if is_async {
            embassy_futures::block_on(a.serve_until_async(A, is_done))
        } else {
            a.serve_until(A, is_done)
        };
        let expected = if *a.state() == wanted { Ok(()) } else { Err(Error::TimedOut(A.into())) };
        assert_eq!(result, expected, "{wanted} requests, is_async: {is_async}");
    }
}
