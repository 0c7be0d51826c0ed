//! Halves sleep by words in their rings, and share a doorbell with their endpoint.

use embassy_futures::poll_once;
use loom::thread::spawn;
use mpb::halves::{Receiver, Sender, Splittable};
use mpb::{Error, Exit, Tag};

use crate::model::{check, geometry};
use crate::{A, B, expect, payload, send};

fn send_by(half: &mut Sender<impl Splittable>, number: usize, len: usize) -> Result<(), Error> {
    half.send(Tag(number as u16), &payload(number, len)[..])
}

fn expect_by(half: &mut Receiver<impl Splittable>, number: usize, len: usize) {
    let mut buffer = [0u8; 256];
    let got = half.recv(&mut buffer).unwrap();
    assert_eq!((got.tag, &buffer[..got.len]), (Tag(number as u16), &payload(number, len)[..]));
}

#[test]
fn a_receiver_half_is_woken_by_a_half() {
    check(geometry(2, 4, 4), 2, |chip| {
        let [mut a, mut b] = chip.attach_all();
        let (mut sender, mut receiver) = (a.take_sender(B).unwrap(), b.take_receiver(A).unwrap());
        // The first gives no credit, so the second finds a half that asked for an earlier record.
        let sender = spawn(move || (0..2).try_for_each(|n| send_by(&mut sender, n, 8)));
        (0..2).for_each(|n| expect_by(&mut receiver, n, 8));
        sender.join().unwrap().unwrap();
    });
}

#[test]
fn a_receiver_half_is_woken_by_an_endpoint() {
    check(geometry(2, 1, 1), 2, |chip| {
        let [mut a, mut b] = chip.attach_all();
        let mut receiver = b.take_receiver(A).unwrap();
        let sender = spawn(move || send(&mut a, 0, 32));
        expect_by(&mut receiver, 0, 32);
        sender.join().unwrap().unwrap();
    });
}

#[test]
fn a_sender_half_is_woken_by_room() {
    check(geometry(2, 2, 2), 2, |chip| {
        let [mut a, mut b] = chip.attach_all();
        let mut sender = a.take_sender(B).unwrap();
        chip.set_up(|| (0..2).for_each(|n| send_by(&mut sender, n, 8).unwrap()));
        let sender = spawn(move || send_by(&mut sender, 2, 8));
        expect(&mut b, 0, 8);
        sender.join().unwrap().unwrap();
        (1..3).for_each(|n| expect(&mut b, n, 8));
    });
}

/// The first credit is not the receipt, so it has to ask again.
#[test]
fn a_sender_half_is_woken_by_its_receipt() {
    check(geometry(2, 2, 2), 2, |chip| {
        let [mut a, mut b] = chip.attach_all();
        let mut sender = a.take_sender(B).unwrap();
        let sender = spawn(move || send_by(&mut sender, 0, 25));
        expect(&mut b, 0, 25);
        sender.join().unwrap().unwrap();
    });
}

/// More than one turn of a future can send.
const TOO_LONG: usize = 1024;

#[test]
fn a_cut_wakes_a_receiver_half() {
    check(geometry(2, 1, 1), 1, |chip| {
        let [mut a, mut b] = chip.attach_all();
        let (mut sender, mut receiver) = (a.take_sender(B).unwrap(), b.take_receiver(A).unwrap());
        let sender = spawn(move || poll_once(sender.send_async(Tag(0), &[0u8; TOO_LONG])));
        assert_eq!(receiver.recv(&mut [0u8; TOO_LONG]), Err(Error::Aborted(A)));
        assert!(sender.join().unwrap().is_pending());
    });
}

#[test]
fn a_cut_wakes_an_endpoint() {
    check(geometry(2, 2, 2), 1, |chip| {
        let [mut a, mut b] = chip.attach_all();
        let sender = spawn(move || poll_once(a.send_async(B, Tag(0), &[0u8; 4 * TOO_LONG])));
        assert_eq!(b.recv(A, &mut [0u8; 4 * TOO_LONG]), Err(Error::Aborted(A)));
        assert!(sender.join().unwrap().is_pending());
    });
}

#[test]
fn a_receiver_half_and_its_endpoint_sleep_on_two_threads() {
    check(geometry(2, 1, 1), 1, |chip| {
        let [mut a, mut b] = chip.attach_all();
        let mut receiver = a.take_receiver(B).unwrap();
        chip.set_up(|| send(&mut a, 0, 8).unwrap());
        let half = spawn(move || expect_by(&mut receiver, 2, 8));
        let endpoint = spawn(move || send(&mut a, 1, 8));
        expect(&mut b, 0, 8);
        send(&mut b, 2, 8).unwrap();
        half.join().unwrap();
        endpoint.join().unwrap().unwrap();
        expect(&mut b, 1, 8);
    });
}

#[test]
fn a_sender_half_wakes_its_own_endpoint_on_another_thread() {
    check(geometry(1, 1, 1), 2, |chip| {
        let [mut a] = chip.attach_all();
        let mut sender = a.take_sender(A).unwrap();
        let half = spawn(move || (0..2u8).try_for_each(|n| sender.send(Tag(0), &n)));
        assert_eq!([(); 2].map(|()| a.recv_value::<u8>(A).unwrap().0), [0, 1]);
        half.join().unwrap().unwrap();
    });
}

#[test]
fn a_mark_wakes_a_receiver_half_and_comes_after_the_last_message() {
    check(geometry(2, 1, 1), 2, |chip| {
        let [mut a, mut b] = chip.attach_all();
        let mut receiver = b.take_receiver(A).unwrap();
        let sender = spawn(move || {
            send(&mut a, 0, 8).unwrap();
            mpb::mark(&chip, a.geometry(), A, a.port(), Exit::Failed);
        });
        expect_by(&mut receiver, 0, 8);
        assert_eq!(receiver.recv(&mut [0u8; 8]), Err(Error::Gone(A)));
        sender.join().unwrap();
    });
}

#[test]
fn a_mark_wakes_a_sender_half() {
    check(geometry(2, 1, 1), 3, |chip| {
        let [mut a, b] = chip.attach_all();
        let mut sender = a.take_sender(B).unwrap();
        chip.set_up(|| send_by(&mut sender, 0, 8).unwrap());
        let marker = spawn(move || mpb::mark(&chip, b.geometry(), B, b.port(), Exit::Failed));
        assert_eq!(send_by(&mut sender, 1, 8), Err(Error::Gone(B)));
        marker.join().unwrap();
    });
}

#[test]
fn a_restart_wakes_a_receiver_half_which_alone_answers_it() {
    check(geometry(2, 2, 2), 1, |chip| {
        let [_a, mut b] = chip.attach_all();
        let mut receiver = b.take_receiver(A).unwrap();
        let sender = spawn(move || send(&mut chip.attach(A)?, 1, 8));
        assert_eq!(receiver.recv(&mut [0u8; 8]), Err(Error::Restarted(A)));
        expect_by(&mut receiver, 1, 8);
        sender.join().unwrap().unwrap();
    });
}

#[test]
fn a_restart_wakes_a_sender_half_which_alone_answers_it() {
    check(geometry(2, 1, 1), 1, |chip| {
        let [mut a, _b] = chip.attach_all();
        let mut sender = a.take_sender(B).unwrap();
        chip.set_up(|| send_by(&mut sender, 0, 8).unwrap());
        let receiver = spawn(move || expect(&mut chip.attach(B).unwrap(), 2, 8));
        assert_eq!(send_by(&mut sender, 1, 8), Err(Error::Restarted(B)));
        send_by(&mut sender, 2, 8).unwrap();
        receiver.join().unwrap();
    });
}
