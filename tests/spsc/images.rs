//! Two simulated images, on caches that are stale and torn. Only a doorbell ends a sleep.

use std::time::Duration;

use embassy_futures::join::join;
use mpb::sim::{Caches, Core, Event, STEP, Sim};
use mpb::spsc::duplex::{Duplex, Ends};
use mpb::spsc::{Error, Notifying};
use mpb::{Geometry, Instant, Port, Rank};

/// Its sender's restarts, its number since the queue was last emptied, and whether it is the last. The rest fills more
/// than a line with copies of a sum of those.
type Item = [u32; 11];
type Queues = Duplex<Item, 3, Item, 1>;

fn item(restarts: u32, number: u32, is_last: bool) -> Item {
    let mut item = [1000 * restarts + number; _];
    item[..3].copy_from_slice(&[restarts, number, is_last.into()]);
    item
}

fn open(core: &Core) -> Ends<Item, Item, Core, Notifying<Core>> {
    let doorbell = Notifying::new(core.clone(), core.rank().next(2));
    match core.rank() {
        Rank(0) => Queues::first_in(core.clone(), doorbell).unwrap(),
        _ => Queues::second_in(core.clone(), doorbell).unwrap(),
    }
}

fn machines(seeds: u64) -> impl Iterator<Item = Sim> {
    let sim = Sim::new(Geometry::scc(2)).with_garbage().with_step_limit(1_000_000);
    [Caches::Scc, Caches::WriteBack, Caches::Torn]
        .into_iter()
        .flat_map(move |caches| sim.clone().with_caches(caches).seeds(seeds))
}

#[test]
fn two_images_that_each_send_first_both_get_all_in_order() {
    for sim in machines(100) {
        let late = Event::Stall(Rank(sim.seed() as u8 % 2), STEP * (sim.seed() as u32 % 50));
        let run = sim.with_event(Duration::ZERO, late).boot(|core| {
            let (mut sender, mut receiver) = open(core);
            for number in 0..20 {
                core.pause(STEP * core.random(..30) as u32);
                sender.send(item(0, number, false)).unwrap();
                assert_eq!(receiver.recv(), Ok(item(0, number, false)));
            }
        });
        assert_eq!(run.unwrap().results, [Some(()); 2]);
    }
}

#[test]
fn a_sender_needs_no_call_of_its_own_receiver_to_show_that_the_other_image_is_there() {
    for sim in machines(30) {
        let run = sim.boot(|core| {
            let (mut sender, mut receiver) = open(core);
            let (to_send, to_receive) = if core.rank() == Rank(0) { (10, 1) } else { (1, 10) };
            (0..to_send).for_each(|number| sender.send(item(0, number, false)).unwrap());
            (0..to_receive)
                .for_each(|number| assert_eq!(receiver.recv(), Ok(item(0, number, false))));
        });
        assert_eq!(run.unwrap().results, [Some(()); 2]);
    }
}

/// Streams both ways until `end`, and gives the restarts that its receiver has heard of.
fn stream(core: &Core, end: Instant) -> u32 {
    let (mut sender, mut receiver) = open(core);
    let send = async {
        let mut number = 0;
        loop {
            let is_last = core.now() > end;
            match sender.send_async(item(core.restarts(), number, is_last)).await {
                Ok(()) if is_last => break,
                Ok(()) => number += 1,
                Err(error) => (number, ()) = (0, assert_eq!(error, Error::Restarted)),
            }
        }
    };
    let receive = async {
        // The peer's count of restarts is at least `least`, and is known once it has sent anything.
        let (mut least, mut number, mut reports) = (0, 0, 0);
        loop {
            match receiver.recv_async().await {
                Ok(got) => {
                    least = if number == 0 { least.max(got[0]) } else { least };
                    assert_eq!(got, item(least, number, got[2] == 1));
                    number += 1;
                    if got[2] == 1 {
                        return reports;
                    }
                }
                Err(error) => {
                    assert_eq!(error, Error::Restarted);
                    (least, number, reports) = (least + 1, 0, reports + 1);
                }
            }
        }
    };
    core.block_on(join(send, receive)).1
}

#[test]
fn either_image_restarts_at_any_access_and_nothing_from_before_is_taken_for_new() {
    let mut reports = 0;
    for mut sim in machines(300) {
        let mut rng = fastrand::Rng::with_seed(sim.seed());
        for _ in 0..3 {
            let (at, rank) = (rng.u32(..1500), Rank(rng.u8(..2)));
            sim = sim.with_event(STEP * at, Event::Restart(rank));
            match rng.u8(..4) {
                0 => {
                    sim = sim
                        .with_event(STEP * (at + rng.u32(..40)), Event::Restart(Rank(rng.u8(..2))))
                }
                1 => {
                    sim =
                        sim.with_event(STEP * at, Event::Stall(rank.next(2), STEP * rng.u32(..300)))
                }
                _ => {}
            }
        }
        let run = sim.boot(|core| stream(core, Instant::from_nanos(0) + STEP * 4000));
        reports += run.unwrap().results.into_iter().map(Option::unwrap).sum::<u32>();
    }
    assert!(reports > 500);
}
