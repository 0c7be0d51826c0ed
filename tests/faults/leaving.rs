//! Ranks that leave, return or never come, as the others see them.

use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use mpb::hosted::{Hosted, Job, threads_within};
use mpb::hotplug::{Change, View};
use mpb::memory::Map;
use mpb::{Channels, Endpoint, Error, Exit, Geometry, Instant, Lane, Port, Rank, Source, Tag};

use crate::rig::Rig;
use crate::{A, B, C};

const PATIENCE: Duration = Duration::from_secs(60);

/// Ranks in one thread that have all answered each other.
fn joined<const RANKS: usize>() -> [Endpoint<Hosted>; RANKS] {
    let job = Job::new(Geometry::new(RANKS)).unwrap();
    let mut ranks = std::array::from_fn(|rank| job.join(Rank(rank as u8)).unwrap());
    for _ in 0..2 {
        ranks.iter_mut().for_each(|ep| _ = ep.present());
    }
    ranks
}

fn changes(ep: &mut Endpoint<Hosted>, view: &mut View) -> Vec<Change> {
    std::iter::from_fn(|| ep.try_next_change(view).ok()).collect()
}

#[test]
fn dropping_a_hosted_endpoint_tells_its_halves_and_its_peers() {
    let [mut a, mut b] = joined();
    let mut half = b.take_sender(A.on(Lane(1))).unwrap();
    b.send(A, Tag(0), &7u8).unwrap();
    drop(b);
    assert_eq!(half.try_send(Tag(0), &1u8), Err(Error::Detached));
    let mut a = a.within(PATIENCE);
    assert_eq!(a.recv_value::<u8>(B).unwrap().0, 7);
    assert_eq!(a.recv_value::<u8>(B), Err(Error::Gone(B)));
}

#[test]
fn a_hosted_endpoint_that_a_panic_drops_has_failed() {
    let ([mut a, b, c], mut view) = (joined(), View::new());
    changes(&mut a, &mut view);
    let unwind = move || {
        let _dropped = b;
        panic::resume_unwind(Box::new(()))
    };
    assert!(panic::catch_unwind::<_, ()>(AssertUnwindSafe(unwind)).is_err());
    drop(c);
    assert_eq!(changes(&mut a, &mut view), [Change::Failed(B), Change::Left(C)]);
}

#[test]
fn a_view_that_outlasts_a_rejoin_reports_only_those_that_left() {
    let ([mut a, mut b, mut c, mut d], mut view) = (joined(), View::new());
    assert_eq!(changes(&mut a, &mut view).len(), 3);
    a.leave().unwrap();
    c.leave().unwrap();
    d.rejoin().unwrap();
    a.rejoin().unwrap();
    assert_eq!(changes(&mut a, &mut view), [Change::Left(C), Change::Left(Rank(3))]);
    _ = (b.present(), d.present());
    assert_eq!(changes(&mut a, &mut view), [Change::Joined(B), Change::Joined(Rank(3))]);
}

#[test]
fn a_deadlock_is_reported_once_a_half_has_been_dropped() {
    let job = || {
        threads_within(PATIENCE, Geometry::new(2), |ep| {
            let (me, other) = (ep.rank(), ep.rank().next(2));
            let half = ep.take_sender(other.on(Lane(1))).unwrap();
            // Rank 1 is asleep by the time that its half goes.
            let delay = Duration::from_millis(100) * u32::from(me.0);
            std::thread::spawn(move || (std::thread::sleep(delay), drop(half)));
            ep.recv(other, &mut 0u8)
        })
    };
    let report: Box<String> = panic::catch_unwind(job).unwrap_err().downcast().unwrap();
    assert!(report.starts_with("deadlock"), "{report}");
}

#[test]
fn a_posted_wildcard_hears_its_own_rank_when_all_others_have_ended() {
    let ([mut a, b], long) = (joined(), vec![9u8; 1 << 20]);
    drop(b);
    a.present();
    let (mut first, mut second, mut third) = (vec![0u8; long.len()], 0u32, 0u32);
    let mut a = a.within(PATIENCE);
    let mut requests = a.requests::<4>();
    let first = requests.post_recv(Source::Any, &mut first[..]).unwrap();
    let second = requests.post_recv(Source::Any, &mut second).unwrap();
    let third = requests.post_recv(Source::Any, &mut third).unwrap();
    requests.progress();
    requests.send(A, Tag(1), &long[..]).unwrap();
    requests.progress();
    requests.post_send(A, Tag(2), &7u32).unwrap();
    let tags = [second, first, third].map(|it| requests.wait(it).unwrap().result.map(|it| it.tag));
    assert_eq!(tags, [Ok(Tag(2)), Ok(Tag(1)), Err(Error::Gone(B))]);
}

#[test]
fn testing_a_wildcard_that_nobody_can_serve_gives_gone() {
    let ([mut a, b], mut number) = (joined(), 0u32);
    drop(b);
    let mut requests = a.requests::<1>();
    let request = requests.post_recv(Source::Any, &mut number).unwrap();
    assert_eq!(requests.test(request).unwrap().unwrap().result, Err(Error::Gone(B)));
}

#[test]
fn a_wildcard_waits_for_a_half_of_its_own_rank() {
    let ([mut a, b], mut number) = (joined(), 0u32);
    let mut log = a.take_sender(A).unwrap();
    drop(b);
    assert_eq!(a.try_recv(Source::Any, &mut number), Err(Error::WouldBlock));
    log.try_send(Tag(0), &7u32).unwrap();
    assert_eq!(a.try_recv(Source::Any, &mut number).map(|it| it.from), Ok(A));
    a.give_back(log).unwrap();
    assert_eq!(a.try_recv(Source::Any, &mut number), Err(Error::Gone(B)));
}

/// Notes whose doorbells it sends, a bit for each rank.
#[derive(Clone, Default)]
struct Noting(Arc<AtomicU32>);

impl Port for Noting {
    fn now(&self) -> Instant {
        Instant::from_nanos(0)
    }

    fn ring(&self, rank: Rank) {
        self.0.fetch_or(1 << rank.0, Relaxed);
    }
}

#[test]
fn a_core_that_never_came_gets_no_doorbell_over_garbage() {
    for seed in 0..30 {
        let (rig, port) = (Rig::new(Geometry::scc(6)), Noting::default());
        let mut rng = fastrand::Rng::with_seed(seed);
        let words = Rank::all(6).flat_map(|rank| rig.mpbs.mpb(rank));
        words.for_each(|word| word.store(rng.u32(..), Relaxed));
        let [mut a, mut b] = [A, B].map(|rank| {
            let table = Channels::<32>::new();
            Endpoint::join(rig.memory(), table, rig.geometry, rank, port.clone()).unwrap()
        });
        _ = (a.present(), b.present());
        let flag = a.flag_at(0).unwrap();
        for absent in Rank::all(6).skip(2) {
            _ = a.try_send(absent, Tag(0), &0u8);
            _ = a.write_flag(absent, flag, 1);
            _ = a.try_lock(absent).map(drop);
        }
        a.leave().unwrap();
        mpb::mark(&rig.memory(), rig.geometry, B, &port, Exit::Failed);
        assert_eq!(port.0.load(Relaxed), 0b11, "seed {seed}");
    }
}
