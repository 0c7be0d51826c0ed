//! Hosted mode without a launcher: a lone rank, ranks as threads, and ranks on a file.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{env, fs, process, thread};

use mpb::hosted::{self, Hosted, Job, Napping, attach_file, threads, threads_within};
use mpb::ports::Polling;
use mpb::{Endpoint, Error, Geometry, LayoutField, Rank, Source, Tag};

#[path = "support/fork.rs"]
mod fork;
#[path = "hosted/late_stores.rs"]
mod late_stores;

const PATIENCE: Duration = Duration::from_secs(90);

fn geometries(ranks: usize) -> [Geometry; 2] {
    [Geometry::new(ranks), Geometry::scc(ranks)]
}

fn panic_message<T>(body: impl FnOnce() -> T) -> String {
    let payload = catch_unwind(AssertUnwindSafe(body)).err().expect("it did not panic");
    *payload.downcast().expect("the panic has no formatted message")
}

#[test]
fn a_program_without_a_launcher_is_a_single_rank() {
    let mut ep = hosted::attach().unwrap();
    assert_eq!((ep.rank(), ep.ranks()), (Rank(0), 1));
    ep.send(Rank(0), Tag(1), &5u8).unwrap();
    assert_eq!(ep.recv_value::<u8>(Source::Any).unwrap().0, 5);
}

#[test]
fn threads_return_their_results_in_the_order_of_the_ranks() {
    for geometry in geometries(48) {
        let heard = threads(geometry, |ep| {
            ep.send(ep.rank().previous(48), Tag(0), &ep.rank().0).unwrap();
            ep.recv_value::<u8>(Source::Any).unwrap().0
        });
        assert!(heard.into_iter().eq((1..48).chain([0])));
    }
}

#[test]
fn a_thread_that_returns_is_gone_to_the_others() {
    for geometry in geometries(2) {
        let results = threads(geometry, |ep| (ep.rank() == Rank(0)).then(|| ep.barrier()));
        assert_eq!(results, [Some(Err(Error::Gone(Rank(1)))), None]);
    }
}

#[test]
fn the_panic_that_came_first_is_passed_on() {
    let message = panic_message(|| {
        threads(Geometry::new(6), |ep| match ep.rank() {
            Rank(4) => panic!("rank {} is the cause", ep.rank()),
            _ => ep.barrier().unwrap(),
        })
    });
    assert_eq!(message, "rank 4 is the cause");
}

#[test]
fn threads_that_deadlock_say_who_waits_for_whom() {
    let program = |ep: &mut mpb::Endpoint<_>| ep.recv(ep.rank().next(2), &mut [0u8]).unwrap();
    let message = panic_message(|| threads(Geometry::new(2), program));
    let waits = "\n  rank 0 waits in recv for rank 1\n  rank 1 waits in recv for rank 0";
    assert!(message.starts_with("deadlock") && message.ends_with(waits), "{message}");
}

#[test]
fn the_timeout_ends_threads_that_poll_or_sleep() {
    let message = panic_message(|| {
        threads_within(Duration::from_millis(200), Geometry::new(2), |ep| match ep.rank() {
            Rank(0) => while ep.try_probe(Rank(1)) == Err(Error::WouldBlock) {},
            _ => _ = ep.within(PATIENCE * 10).probe(Rank(1)),
        })
    });
    assert_eq!(message, "timed out after 200ms; still running: rank 0, rank 1");
}

#[test]
fn threads_refuse_a_bad_geometry() {
    let message = panic_message(|| threads(Geometry::new(0), |_| ()));
    assert_eq!(message, "rank count must be from 1 to 255, not 0");
}

#[test]
fn a_rank_is_free_again_once_its_endpoint_is_dropped() {
    let job = Job::new(Geometry::new(1)).unwrap();
    let first = job.attach(Rank(0)).unwrap();
    assert!(matches!(job.attach(Rank(0)), Err(hosted::Error::AlreadyAttached { .. })));
    drop(first);
    job.attach(Rank(0)).unwrap();
}

#[test]
fn the_heap_lies_apart_from_the_mpbs() {
    let job = Job::with_heap(Geometry::scc(1), 64 << 20).unwrap();
    let mut ep = job.attach(Rank(0)).unwrap();
    ep.send(Rank(0), Tag(0), &u32::MAX).unwrap();
    assert_eq!(size_of_val(job.heap()), 64 << 20);
    assert!(job.heap()[..4096].iter().all(|word| word.swap(1, Relaxed) == 0));
    assert_eq!(ep.recv_value::<u32>(Rank(0)).unwrap().0, u32::MAX);
}

#[test]
fn more_memory_than_exists_is_refused_with_its_size() {
    for heap_bytes in [usize::MAX / 2, usize::MAX] {
        let refusal = Job::with_heap(Geometry::new(2), heap_bytes).unwrap_err();
        assert!(matches!(refusal, hosted::Error::Memory { bytes, .. } if bytes >= heap_bytes));
    }
}

/// A path that is removed on drop.
struct Scratch(PathBuf);

impl Scratch {
    fn new(name: &str) -> Self {
        Scratch(env::temp_dir().join(format!("mpb-{name}-{}", process::id())))
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

#[test]
fn ranks_meet_in_a_file_whatever_it_held() {
    let (file, message) = (Scratch::new("meet"), Vec::from_iter(0..100_000u32));
    for (geometry, before) in geometries(2).into_iter().zip([0, 1 << 20]) {
        fs::write(&file.0, vec![0xa5; before]).unwrap();
        let attach = |rank| attach_file(&file.0, geometry, rank, PATIENCE).unwrap();
        let mut received = vec![0u32; message.len()];
        thread::scope(|scope| {
            scope.spawn(|| {
                attach(Rank(1)).within(PATIENCE).send(Rank(0), Tag(0), &message[..]).unwrap()
            });
            attach(Rank(0)).within(PATIENCE).recv(Rank(1), &mut received[..]).unwrap();
        });
        assert!(received == message);
        let after = fs::read(&file.0).unwrap();
        assert_eq!(after.len(), geometry.bytes().max(before));
        assert!(after[geometry.bytes()..].iter().all(|&byte| byte == 0xa5));
    }
}

#[test]
fn a_file_names_the_rank_that_did_not_come_or_the_path_that_is_wrong() {
    let file = Scratch::new("absent");
    let attach = |path| attach_file(path, Geometry::scc(2), Rank(0), Duration::from_millis(20));
    assert_eq!(attach(file.0.clone()).unwrap_err().to_string(), "rank 1 did not attach in time");
    let refusal = attach(file.0.join("below")).unwrap_err().to_string();
    assert!(
        refusal.starts_with("cannot map 16384 bytes of") && refusal.contains("below"),
        "{refusal}"
    );
}

fn pair_on(file: &Scratch, geometry: Geometry) -> [Endpoint<Hosted<Polling<Napping>>>; 2] {
    let attach = |rank| attach_file(&file.0, geometry, Rank(rank), PATIENCE).unwrap();
    thread::scope(|scope| {
        [0, 1].map(|rank| scope.spawn(move || attach(rank))).map(|it| it.join().unwrap())
    })
}

#[track_caller]
fn mismatch<T>(attached: Result<T, hosted::Error>) -> (Rank, LayoutField, u32, u32) {
    match attached.map(drop) {
        Err(hosted::Error::Attach(Error::Mismatch { rank, field, ours, theirs })) => {
            (rank, field, ours, theirs)
        }
        other => panic!("{other:?}"),
    }
}

#[test]
fn another_geometry_is_refused_and_writes_nothing_to_a_live_file() {
    let (file, geometry) = (Scratch::new("live"), Geometry::scc(2));
    let _job = pair_on(&file, geometry);
    let before = fs::read(&file.0).unwrap();
    for (other, rank, (field, ours, theirs)) in [
        (geometry.with_mpb_size(4096), 1, (LayoutField::MpbSize, 4096, 8192)),
        (geometry.with_mpb_size(1 << 20), 1, (LayoutField::MpbSize, 1 << 20, 8192)),
        (Geometry::scc(1), 0, (LayoutField::Ranks, 1, 2)),
        (Geometry::scc(3), 2, (LayoutField::Ranks, 3, 2)),
    ] {
        let refusal = mismatch(attach_file(&file.0, other, Rank(rank), Duration::from_secs(1)));
        assert_eq!(refusal, (Rank(0), field, ours, theirs));
        assert!(fs::read(&file.0).unwrap() == before, "the file has changed");
    }
}

#[test]
fn a_file_whose_ranks_have_ended_takes_any_geometry() {
    let file = Scratch::new("dead");
    for geometry in [Geometry::scc(2), Geometry::new(2), Geometry::scc(2).with_mpb_size(4096)] {
        let [mut first, mut second] = pair_on(&file, geometry);
        first.send(Rank(1), Tag(0), &7u8).unwrap();
        assert_eq!(second.within(PATIENCE).recv_value::<u8>(Rank(0)).unwrap().0, 7);
    }
}

#[test]
fn a_process_that_ends_without_a_drop_frees_its_file() {
    let file = Scratch::new("ended");
    let attach = |geometry| attach_file(&file.0, geometry, Rank(0), PATIENCE).unwrap();
    fork::in_child((), |()| std::mem::forget(attach(Geometry::new(1))));
    assert_eq!(attach(Geometry::scc(1)).geometry(), Geometry::scc(1));
}

#[test]
fn ranks_that_start_together_on_a_file_both_name_what_differs() {
    let file = Scratch::new("together");
    let attach = |rank, size| {
        let geometry = Geometry::scc(2).with_mpb_size(size);
        mismatch(attach_file(&file.0, geometry, Rank(rank), Duration::from_secs(3)))
    };
    thread::scope(|scope| {
        let second = scope.spawn(|| attach(1, 4096));
        assert_eq!(attach(0, 8192), (Rank(1), LayoutField::MpbSize, 8192, 4096));
        assert_eq!(second.join().unwrap(), (Rank(0), LayoutField::MpbSize, 4096, 8192));
    });
}

#[test]
fn a_rank_of_a_file_has_one_endpoint_at_a_time() {
    let (file, geometry) = (Scratch::new("twice"), Geometry::scc(1));
    let attach = || attach_file(&file.0, geometry, Rank(0), PATIENCE);
    let (first, before) = (attach().unwrap(), fs::read(&file.0).unwrap());
    let refusal = attach().map(drop).unwrap_err().to_string();
    assert_eq!(refusal, format!("process {} is already attached as rank 0", process::id()));
    assert!(fs::read(&file.0).unwrap() == before, "the file has changed");
    drop(first);
    attach().unwrap();
}

#[test]
fn a_forked_child_that_drops_its_copy_leaves_the_rank_on_its_file() {
    let file = Scratch::new("fork");
    let [first, mut second] = pair_on(&file, Geometry::scc(2));
    let first = fork::in_child(first, drop);
    assert_eq!(second.try_probe(Rank(0)), Err(Error::WouldBlock));
    let again = attach_file(&file.0, Geometry::scc(2), Rank(0), Duration::ZERO);
    assert!(matches!(again, Err(hosted::Error::AlreadyAttached { .. })));
    drop(first);
    assert_eq!(second.try_probe(Rank(0)), Err(Error::Gone(Rank(0))));
}

#[test]
fn a_message_of_over_a_gibibyte_arrives_whole() {
    const LEN: usize = (1 << 30) + 61;
    // A prime, so that a piece in the wrong place shows.
    let period: Vec<u8> = (0..65_521u32).map(|n| (n % 251) as u8).collect();
    threads(Geometry::new(2), |ep| {
        if ep.rank() == Rank(0) {
            ep.send(Rank(1), Tag(0), &period.repeat(LEN / period.len() + 1)[..LEN]).unwrap();
        } else {
            let mut buffer = vec![0u8; 1 + LEN];
            assert_eq!(ep.recv(Rank(0), &mut buffer[1..]).unwrap().len, LEN);
            assert!(buffer[1..].chunks(period.len()).all(|piece| period.starts_with(piece)));
        }
    });
}

#[test]
fn delivery_lasts_until_the_last_of_two_threads_stops_serving() {
    static NOTHING: mpb::calls::Function<()> = mpb::calls::Function::new(|_, ()| ());
    static FUNCTIONS: &mpb::calls::Functions = &[&NOTHING];
    mpb::hosted::threads(Geometry::new(2), |ep| {
        let calls = ep.take_calls::<2>(mpb::Lane(0), FUNCTIONS).unwrap();
        let step = std::sync::Barrier::new(2);
        std::thread::scope(|scope| {
            // It starts first, and ends first.
            scope.spawn(|| (calls.serving(|| (step.wait(), step.wait())), step.wait()));
            step.wait();
            calls.serving(|| {
                (0..2).for_each(|_| _ = step.wait());
                ep.barrier().unwrap();
                if ep.rank() == Rank(0) {
                    let soon = calls.within(Duration::from_secs(30));
                    assert_eq!(soon.call(Rank(1), &NOTHING, ()), Ok(()));
                }
                ep.barrier().unwrap();
            });
        });
    });
}

#[test]
fn the_peers_hear_of_an_inbox_whose_handler_panics() {
    let job = mpb::hosted::Job::new(Geometry::new(2)).unwrap();
    let [mut a, mut b] = [0, 1].map(|rank| job.join(Rank(rank)).unwrap());
    let inbox = a.take_inbox::<2>(mpb::Lane(0)).unwrap();
    let broken = |_: Result<(u8, _), _>| std::panic::resume_unwind(Box::new(()));
    let mut heard = None;
    let serve = std::panic::AssertUnwindSafe(|| {
        inbox.serving(broken, || {
            let mut b = b.within(Duration::from_secs(30));
            heard = Some(b.send(Rank(0), Tag(0), &1u8).and_then(|()| b.probe(Rank(0))));
        })
    });
    assert!(std::panic::catch_unwind(serve).is_err());
    assert_eq!(heard, Some(Err(mpb::Error::Gone(Rank(0)))));
}
