//! What outlives an incarnation or a job: halves, stored messages, waits and late records.

use std::time::Duration;

use mpb::hosted::{Hosted, Job};
use mpb::sim::{Caches, Event, STEP, Sim};
use mpb::tasks::{Channel, Table};
use mpb::{Endpoint, Error, Geometry, Lane, Rank, Source, Tag, Unexpected};

const A: Rank = Rank(0);
const B: Rank = Rank(1);
const MS: Duration = Duration::from_millis(1);
const SOON: Duration = Duration::from_secs(5);

/// Both ranks are in one thread, so that a test fixes the order of their calls.
fn pair() -> (Job, Endpoint<Hosted>, Endpoint<Hosted>) {
    let job = Job::new(Geometry::new(2)).unwrap();
    let (mut a, mut b) = (job.join(A).unwrap(), job.join(B).unwrap());
    meet(&mut a, &mut b);
    (job, a, b)
}

fn meet(a: &mut Endpoint<Hosted>, b: &mut Endpoint<Hosted>) {
    (0..2).for_each(|_| _ = (a.present(), b.present()));
}

fn next_number(ep: &mut Endpoint<Hosted>) -> Result<u32, Error> {
    ep.within(SOON).recv_value(B).map(|(number, _)| number)
}

#[test]
fn give_back_refuses_the_halves_of_another_job() {
    let ((_one, mut a, mut b), (_other, mut stranger, _peer)) = (pair(), pair());
    b.send(A, Tag(0), &7u32).unwrap();
    assert_eq!(next_number(&mut a), Ok(7));
    let (ours, theirs) = (a.take_halves(B).unwrap(), stranger.take_halves(B).unwrap());
    stranger.give_back(a.give_back(theirs.0).unwrap_err()).unwrap();
    stranger.give_back(a.give_back(theirs.1).unwrap_err()).unwrap();
    a.give_back(ours.0).unwrap();
    a.give_back(ours.1).unwrap();
    assert_eq!(a.try_recv(B, &mut 0u32), Err(Error::WouldBlock));
}

#[test]
fn give_back_refuses_the_lane_of_another_job() {
    let ((_one, mut a, _b), (_other, mut stranger, _peer)) = (pair(), pair());
    let ours = a.take_calls::<2>(Lane(0), &[]).unwrap();
    let theirs = stranger.take_calls::<2>(Lane(0), &[]).unwrap();
    stranger.give_back(a.give_back(theirs).unwrap_err()).unwrap();
    a.give_back(ours).unwrap();
}

/// A ring that was rewound would deliver a message again, and so give a `Box` a second owner.
#[test]
fn give_back_refuses_the_router_of_another_job() {
    const TABLE: &Table = &[Channel::<u32>::new("numbers").entry()];
    let jobs = [(); 2].map(|()| Job::new(Geometry::new(1)).unwrap());
    let [mut a, mut stranger] = jobs.each_ref().map(|job| job.join(A).unwrap());
    let [mut one, mut other] =
        [(); 2].map(|()| <mpb::storage!(TABLE, ranks = 1, tasks = 1)>::new());
    let ours = a.take_router(Lane(0), TABLE, &mut one).unwrap();
    let theirs = stranger.take_router(Lane(0), TABLE, &mut other).unwrap();
    for router in [&ours, &theirs] {
        router.close_blocking(Some(mpb::Port::now(a.port()) + SOON)).unwrap();
    }
    stranger.give_back(a.give_back(theirs).unwrap_err()).unwrap();
    a.give_back(ours).unwrap();
}

/// Leaves a message with tag 1 in the store.
fn park(a: &mut Endpoint<Hosted>, b: &mut Endpoint<Hosted>) -> Unexpected<[u8; 256]> {
    let mut store = Unexpected::new([0; 256]);
    b.send(A, Tag(1), &111u32).unwrap();
    b.send(A, Tag(2), &0u32).unwrap();
    a.matching(&mut store).within(SOON).recv_tagged(B, Tag(2), &mut 0u32).unwrap();
    assert_eq!(store.len(), 1);
    store
}

#[test]
fn a_stored_message_of_a_dead_incarnation_stays_void_after_rejoin() {
    let (_job, mut a, mut b) = pair();
    let mut store = park(&mut a, &mut b);
    b.rejoin().unwrap();
    meet(&mut a, &mut b);
    assert_eq!(next_number(&mut a), Err(Error::Restarted(B)));
    a.rejoin().unwrap();
    meet(&mut a, &mut b);
    assert_eq!(a.matching(&mut store).try_probe_tagged(B, Tag(1)), Err(Error::WouldBlock));
}

#[test]
fn a_stored_message_stays_void_after_256_returns() {
    let (_job, mut a, mut b) = pair();
    let mut store = park(&mut a, &mut b);
    for _ in 0..256 {
        b.rejoin().unwrap();
        meet(&mut a, &mut b);
        assert_eq!(next_number(&mut a), Err(Error::Restarted(B)));
    }
    assert_eq!(a.matching(&mut store).try_probe_tagged(B, Tag(1)), Err(Error::WouldBlock));
}

#[test]
fn a_restart_of_a_peer_that_only_a_half_had_met_is_reported_after_give_back() {
    let job = Job::new(Geometry::new(2)).unwrap();
    let mut a = job.join(A).unwrap();
    let mut half = a.take_receiver(B).unwrap();
    let mut b = job.join(B).unwrap();
    assert_eq!(half.try_recv(&mut 0u32), Err(Error::WouldBlock));
    b.within(SOON).send(A, Tag(0), &1u32).unwrap();
    b.rejoin().unwrap();
    a.give_back(half).unwrap();
    b.within(SOON).send(A, Tag(0), &2u32).unwrap();
    assert_eq!([(); 2].map(|()| next_number(&mut a)), [Err(Error::Restarted(B)), Ok(2)]);
}

#[test]
fn a_half_that_met_only_the_new_incarnation_hides_no_restart() {
    let job = Job::new(Geometry::new(2)).unwrap();
    let mut a = job.join(A).unwrap();
    let mut half = a.take_sender(B).unwrap();
    let mut b = job.join(B).unwrap();
    meet(&mut a, &mut b);
    b.within(SOON).send(A, Tag(0), &1u32).unwrap();
    b.rejoin().unwrap();
    half.try_send(Tag(0), &0u32).unwrap();
    a.give_back(half).unwrap();
    assert_eq!(a.try_recv(B, &mut 0u32), Err(Error::Restarted(B)));
}

#[test]
fn a_restart_that_a_half_has_reported_ends_no_later_request() {
    let job = Job::new(Geometry::new(2)).unwrap();
    let mut a = job.join(A).unwrap();
    let mut number = 0u32;
    let mut requests = a.requests::<1>();
    let mut half = requests.take_sender(B).unwrap();
    let mut b = job.join(B).unwrap();
    _ = half.try_send(Tag(0), &0u32);
    b.rejoin().unwrap();
    assert_eq!(half.try_send(Tag(0), &0u32), Err(Error::Restarted(B)));
    (0..2).for_each(|_| _ = (requests.present(), b.present()));
    requests.post_recv(B, &mut number).unwrap();
    requests.give_back(half).unwrap();
    b.within(SOON).send(A, Tag(0), &7u32).unwrap();
    requests.finish().unwrap();
    assert_eq!(number, 7);
}

#[test]
fn a_wait_for_any_writer_hears_of_a_restart_beside_a_pending_request() {
    let run = Sim::new(Geometry::new(2)).with_event(100 * MS, Event::Restart(B)).run(|ep| {
        if ep.rank() == B {
            ep.port().pause(20_000 * MS);
            return Ok(0);
        }
        let (flag, mut buffer) = (ep.flag_at(0).unwrap(), 0u8);
        ep.write_flag(A, flag, 0).unwrap();
        let mut requests = ep.requests::<1>();
        _ = requests.post_recv(B, &mut buffer).unwrap();
        requests.within(10_000 * MS).wait_flag(Source::Any, flag, |value| value == 1)
    });
    assert_eq!(run.results[0], Some(Err(Error::Restarted(B))));
}

/// What A's last incarnation gets, and what B has sent since it was last told of a restart. After `warm_up`
/// messages of three lines, B is held up `steps` into its send of 1, while A returns so many times.
fn held_up_send(sim: Sim, warm_up: usize, steps: u32, returns: u32) -> Vec<Option<Vec<u32>>> {
    let run = sim.run(|ep| {
        let (core, mut numbers) = (ep.port().clone(), Vec::new());
        if ep.rank() == B {
            (0..warm_up).for_each(|_| ep.send_sync(A, Tag(0), &[7u8; 150]).unwrap());
            core.pause(10 * MS);
            core.after(STEP * steps, Event::Stall(B, 1000 * MS));
            for number in 1..=3u32 {
                while ep.send(A, Tag(0), &number).is_err() {
                    numbers.clear();
                }
                numbers.push(number);
                core.pause(2000 * MS);
            }
        } else {
            (0..warm_up).for_each(|_| _ = ep.recv(B, &mut [0u8; 150]).unwrap());
            core.pause(100 * MS);
            (0..returns).for_each(|_| ep.rejoin().unwrap());
            for _ in 0..20 {
                let mut number = 0u32;
                core.pause(500 * MS);
                numbers.extend(ep.try_recv(B, &mut number).map(|_| number));
            }
        }
        numbers
    });
    run.results
}

#[test]
fn a_send_that_is_held_up_is_void_after_any_number_of_returns() {
    let usual = Geometry::new(2).with_services(&[]).with_user_lanes(1).with_mpb_size(256 << 10);
    let deep = usual.with_deep_lane(Lane(0), 1024);
    // After 86 messages the next line holds payload of the lap before.
    for (geometry, warm_up, returns) in [
        (usual, 0, 1),
        (usual, 0, 16),
        (usual, 1, 16),
        (usual, 86, 16),
        (deep, 0, 2),
        (deep, 0, 4),
        (deep, 1, 4),
    ] {
        for steps in 0..24 {
            let caches = Caches::ALL[steps as usize % Caches::ALL.len()];
            for sim in [Sim::new(geometry), Sim::new(geometry).with_caches(caches)] {
                let results = held_up_send(sim, warm_up, steps, returns);
                assert_eq!(results[0], results[1], "{warm_up}, step {steps}, {returns} returns");
                assert!(results[0].as_ref().unwrap().ends_with(&[2, 3]));
            }
        }
    }
}
