//! Model checking: the shipped protocol under weak ordering, on every schedule up to a bound.
//!
//! Every wait sleeps at once and has no deadline, so each scenario also checks sleep and wake.

mod calls;
mod duplex;
mod fences;
mod halves;
mod model;

use loom::thread::spawn;
use mpb::{Error, Exit, Rank, Tag};

use crate::model::{Chip, Ep, check, geometry};

const A: Rank = Rank(0);
const B: Rank = Rank(1);

/// Bytes that differ from message to message and from place to place.
fn payload(number: usize, len: usize) -> Vec<u8> {
    (0..len).map(|index| (number * 101 + index) as u8).collect()
}

fn send(ep: &mut Ep, number: usize, len: usize) -> Result<(), Error> {
    ep.send(ep.rank().next(2), Tag(number as u16), &payload(number, len)[..])
}

fn expect(ep: &mut Ep, number: usize, len: usize) {
    let mut buffer = [0u8; 256];
    let got = ep.recv(ep.rank().next(2), &mut buffer).unwrap();
    assert_eq!((got.tag, &buffer[..got.len]), (Tag(number as u16), &payload(number, len)[..]));
}

/// A sends messages of these sizes, and B checks them.
fn stream(chip: Chip, sizes: &'static [usize]) {
    let [mut a, mut b] = chip.attach_all();
    let messages = || sizes.iter().copied().enumerate();
    let sender = spawn(move || messages().try_for_each(|(n, len)| send(&mut a, n, len)));
    messages().for_each(|(n, len)| expect(&mut b, n, len));
    sender.join().unwrap().unwrap();
}

#[test]
fn a_flag_is_never_seen_before_its_payload_and_wakes_the_receiver() {
    check(geometry(2, 1, 1), 4, |chip| stream(chip, &[24]));
}

#[test]
fn a_box_of_one_line_is_reused_only_once_read_and_its_sender_is_woken() {
    check(geometry(2, 1, 1), 2, |chip| stream(chip, &[24, 7]));
}

#[test]
fn a_box_of_two_lines_is_reused_only_once_read() {
    check(geometry(2, 2, 2), 2, |chip| stream(chip, &[24, 0, 9]));
}

#[test]
fn records_of_several_lines_lap_the_box() {
    check(geometry(2, 4, 4), 1, |chip| stream(chip, &[1, 56, 56, 2]));
}

#[test]
fn a_chunk_is_handed_over_and_reused_only_once_read() {
    check(geometry(2, 4, 4), 1, |chip| stream(chip, &[256]));
    check(geometry(2, 1, 1), 1, |chip| stream(chip, &[65]));
}

#[test]
fn a_synchronous_sender_is_woken_by_its_receipt() {
    check(geometry(2, 2, 2), 2, |chip| {
        let [mut a, mut b] = chip.attach_all();
        let sender = spawn(move || a.send_sync(B, Tag(0), &payload(0, 8)[..]));
        expect(&mut b, 0, 8);
        sender.join().unwrap().unwrap();
    });
}

#[test]
fn ranks_attach_at_once_and_the_first_message_arrives() {
    check(geometry(2, 1, 1), 1, |chip| {
        let other = chip.clone();
        let sender = spawn(move || send(&mut other.attach(A)?, 0, 8));
        expect(&mut chip.attach(B).unwrap(), 0, 8);
        sender.join().unwrap().unwrap();
    });
}

#[test]
fn a_mark_wakes_the_receiver_and_comes_after_the_last_message() {
    check(geometry(2, 1, 1), 2, |chip| {
        let [mut a, mut b] = chip.attach_all();
        let sender = spawn(move || {
            send(&mut a, 0, 8).unwrap();
            mpb::mark(&chip, a.geometry(), A, a.port(), Exit::Failed);
        });
        expect(&mut b, 0, 8);
        assert_eq!(b.probe(A), Err(Error::Gone(A)));
        sender.join().unwrap();
    });
}

#[test]
fn a_restart_wakes_the_receiver_and_only_the_new_message_follows() {
    check(geometry(2, 2, 2), 1, |chip| {
        let [mut a, mut b] = chip.attach_all();
        let sender = spawn(move || {
            send(&mut a, 0, 8)?;
            send(&mut chip.attach(A)?, 1, 8)
        });
        // The old message comes before the news of the restart, or not at all.
        if b.probe(A) != Err(Error::Restarted(A)) && b.try_recv(A, &mut [0u8; 8]).is_ok() {
            assert_eq!(b.probe(A), Err(Error::Restarted(A)));
        }
        expect(&mut b, 1, 8);
        sender.join().unwrap().unwrap();
    });
}

#[test]
fn a_sender_to_two_ranks_wakes_both() {
    check(geometry(3, 1, 1), 1, |chip| {
        let [mut a, b, c] = chip.attach_all();
        let receivers = [b, c].map(|mut ep| spawn(move || ep.recv_value::<u8>(A).unwrap().0));
        let mut requests = a.requests::<2>();
        requests.post_send(B, Tag(0), &1u8).unwrap();
        requests.post_send(Rank(2), Tag(0), &2u8).unwrap();
        drop(requests);
        assert_eq!(receivers.map(|receiver| receiver.join().unwrap()), [1, 2]);
    });
}

#[test]
fn a_lock_has_one_holder_who_sees_what_the_last_one_did() {
    check(geometry(2, 1, 1), 2, |chip| {
        let guarded = std::rc::Rc::new(loom::cell::Cell::new(0));
        let [a, mut b] = chip.attach_all().map(|mut ep| {
            let guarded = guarded.clone();
            move || {
                ep.lock(A).unwrap();
                guarded.set(guarded.get() + 1);
                ep.unlock(A).unwrap();
            }
        });
        let other = spawn(a);
        b();
        other.join().unwrap();
        assert_eq!(guarded.get(), 2);
    });
}

#[test]
fn the_last_rank_to_answer_a_restart_wakes_one_that_waits_for_the_lock() {
    const OWNER: Rank = Rank(2);
    check(geometry(3, 1, 1), 1, |chip| {
        let [mut a, mut b, mut owner] = chip.attach_all();
        chip.set_up(|| {
            b.lock(OWNER).and_then(|()| b.unlock(OWNER)).unwrap();
            owner.rejoin().unwrap();
            assert_eq!(a.try_lock(OWNER), Err(Error::WouldBlock));
        });
        let last = spawn(move || b.try_probe(OWNER));
        a.lock(OWNER).unwrap();
        assert_eq!(last.join().unwrap(), Err(Error::Restarted(OWNER)));
    });
}

#[test]
fn a_flag_in_the_window_wakes_the_rank_that_waits_for_it() {
    let plain = geometry(2, 1, 1);
    check(plain.with_mpb_size(plain.mpb_size() + 32).with_window_size(32), 3, |chip| {
        let [mut a, mut b] = chip.attach_all();
        let flag = a.flag_at(0).unwrap();
        let writer = spawn(move || a.write_flag(B, flag, 1));
        assert_eq!(b.wait_flag(A, flag, |value| value != 0), Ok(1));
        writer.join().unwrap().unwrap();
    });
}
