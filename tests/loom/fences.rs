//! The asymmetric fence: a receiver that has said that it is busy goes to sleep as a message comes.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use loom::thread::spawn;
use mpb::calls::{Function, Functions};
use mpb::{Error, Lane, Port, Source, Tag, Wait};

use crate::model::{Chip, Fences, count_lost_wake_ups, geometry};
use crate::{A, B};

/// The credits after which a receiver says that it is busy. A ring of one line gives one a message.
const WARM_UP: u8 = 16;

fn race(
    chip: Chip,
    mut send: impl FnMut(u8) -> Result<(), Error> + 'static,
    mut recv: impl FnMut() -> u8,
) {
    chip.set_up(|| {
        for number in 0..WARM_UP {
            send(number).unwrap();
            assert_eq!(recv(), number);
        }
    });
    assert!(chip.has_been_busy());
    let sender = spawn(move || {
        send(WARM_UP).unwrap();
        chip.stop_ringing(B);
    });
    assert_eq!(recv(), WARM_UP);
    sender.join().unwrap();
}

fn endpoint_sleeps(chip: Chip) {
    let [mut a, mut b] = chip.attach_all();
    race(chip, move |number| a.send(B, Tag(0), &number), || b.recv_value(A).unwrap().0);
}

fn half_sleeps(chip: Chip) {
    let [mut a, mut b] = chip.attach_all();
    let (mut sender, mut receiver) = (a.take_sender(B).unwrap(), b.take_receiver(A).unwrap());
    race(chip, move |number| sender.send(Tag(0), &number), || receiver.recv_value().unwrap().0);
}

/// The endpoint is busy, and a half that has counted no credit sleeps.
fn half_of_a_busy_endpoint_sleeps(chip: Chip) {
    let [mut a, mut b] = chip.attach_all();
    let mut calls = 0;
    let recv = || {
        calls += 1;
        let got = if calls <= WARM_UP {
            b.recv_value(A)
        } else {
            b.take_receiver(A).unwrap().recv_value()
        };
        got.unwrap().0
    };
    race(chip, move |number| a.send(B, Tag(0), &number), recv);
}

/// A half is busy, and an endpoint that has counted no credit sleeps.
fn endpoint_of_a_busy_half_sleeps(chip: Chip) {
    let [mut a, mut b] = chip.attach_all();
    let (mut half, mut calls) = (b.take_receiver(A).ok(), 0);
    let recv = || {
        calls += 1;
        if calls <= WARM_UP {
            return half.as_mut().unwrap().recv_value().unwrap().0;
        }
        b.give_back(half.take().unwrap()).unwrap();
        b.recv_value(A).unwrap().0
    };
    race(chip, move |number| a.send(B, Tag(0), &number), recv);
}

/// The endpoint is busy, and then has the lane delivered by interrupt.
fn inbox_of_a_busy_endpoint_sleeps(chip: Chip) {
    let [mut a, mut b] = chip.attach_all();
    let (mut port, mut calls) = (chip.port(B), 0);
    let recv = || {
        calls += 1;
        if calls <= WARM_UP {
            return b.recv_value(A).unwrap().0;
        }
        let (inbox, mut got) = (b.take_inbox::<2>(Lane(0)).unwrap(), None);
        inbox.enable();
        while !inbox.serve(|message| got = Some(message.unwrap().0)) && got.is_none() {
            port.sleep(&Wait::new("halt", Source::Any));
        }
        got.unwrap()
    };
    race(chip, move |number| a.send(B, Tag(0), &number), recv);
}

const SCENARIOS: [fn(Chip); 5] = [
    inbox_of_a_busy_endpoint_sleeps,
    endpoint_sleeps,
    half_sleeps,
    half_of_a_busy_endpoint_sleeps,
    endpoint_of_a_busy_half_sleeps,
];

fn loses_wake_ups(fences: Fences, preemptions: usize) -> [bool; 5] {
    SCENARIOS.map(|it| count_lost_wake_ups(geometry(2, 1, 1), fences, preemptions, it) > 0)
}

#[test]
fn a_busy_receiver_that_goes_to_sleep_is_woken() {
    assert_eq!(loses_wake_ups(Fences::Asymmetric, 2), [false; 5]);
}

#[test]
fn a_timed_sleep_can_stand_in_for_the_heavy_fence() {
    assert_eq!(loses_wake_ups(Fences::TimedSleep, 2), [false; 5]);
}

#[test]
fn without_the_heavy_fence_it_is_not() {
    assert_eq!(loses_wake_ups(Fences::WithoutHeavyFence, 1), [true; 5]);
}

#[test]
fn unless_it_stops_saying_that_it_is_busy_it_is_not() {
    assert_eq!(loses_wake_ups(Fences::WithoutWithdrawal, 1), [true; 5]);
}

/// The post may find that its target is still busy, and no sleep follows that could stand in for a fence.
#[test]
fn a_post_to_a_busy_rank_that_leaves_runs_or_fails() {
    count_lost_wake_ups(geometry(2, 1, 1), Fences::TimedSleep, 2, |chip| {
        let [mut a, mut b] = chip.attach_all();
        let has_run = &*Box::leak(Box::new(AtomicBool::new(false)));
        let note = Function::new(move |_, (): ()| has_run.store(true, Relaxed));
        let note = &*Box::leak(Box::new(note));
        let functions: &Functions = Box::leak(Box::new([note as _]));
        let caller = chip.set_up(|| {
            for number in 0..WARM_UP {
                a.send(B, Tag(0), &number).unwrap();
                b.recv_value::<u8>(A).unwrap();
            }
            a.take_calls::<2>(Lane(0), functions).unwrap()
        });
        assert!(chip.has_been_busy());
        let poster = spawn(move || caller.post(B, note, ()));
        let target = b.take_calls::<2>(Lane(0), functions).unwrap();
        b.leave().unwrap();
        target.poll();
        assert!(poster.join().unwrap().is_err() || has_run.load(Relaxed));
    });
}
