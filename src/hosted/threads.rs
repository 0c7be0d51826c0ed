//! A whole job inside one process, for tests.

use core::any::Any;
use core::time::Duration;
use std::boxed::Box;
use std::io::Write;
use std::panic::{self, AssertUnwindSafe};
use std::string::{String, ToString};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Instant;
use std::vec::Vec;
use std::{format, io, process, thread};

use super::{Hosted, Job};
use crate::{Endpoint, Exit, Geometry, Rank};

pub(super) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);
const CHECK_EVERY: Duration = Duration::from_millis(50);
/// How long the ranks of a failed job get to return.
const GRACE: Duration = Duration::from_secs(30);
/// That of a main thread, on which the same program would run under `mpbrun`.
const STACK_BYTES: usize = 8 << 20;

/// Runs `program` on a thread for each rank, and returns the results in the order of the ranks.
///
/// ```
/// use mpb::{Geometry, Source, Tag};
///
/// let senders = mpb::hosted::threads(Geometry::new(3), |ep| {
///     ep.send(ep.rank().next(3), Tag(0), b"hello").unwrap();
///     ep.recv(Source::Any, &mut [0u8; 5]).unwrap().from.index()
/// });
/// assert_eq!(senders, [2, 0, 1]);
/// ```
///
/// A rank that returns is marked as having left and one that panics as having failed, so that calls
/// which need it return an error.
///
/// # Panics
/// With the first panic of a rank; when the ranks deadlock, saying who waits for whom; after two
/// minutes (see [`threads_within`]); and when the job cannot be made.
#[track_caller]
pub fn threads<T: Send>(
    geometry: Geometry,
    program: impl Fn(&mut Endpoint<Hosted>) -> T + Sync,
) -> Vec<T> {
    threads_within(DEFAULT_TIMEOUT, geometry, program)
}

/// [`threads`] with a timeout of your own.
///
/// When it passes, the ranks' calls fail or unwind. A thread cannot be killed, so if a rank has still
/// not returned 30 seconds later, the process aborts.
#[track_caller]
pub fn threads_within<T: Send>(
    timeout: Duration,
    geometry: Geometry,
    program: impl Fn(&mut Endpoint<Hosted>) -> T + Sync,
) -> Vec<T> {
    let job = match Job::new(geometry) {
        Ok(job) => job,
        Err(error) => panic!("{error}"),
    };
    let (report, reports) = mpsc::channel();
    let outcome = thread::scope(|scope| {
        for rank in Rank::all(geometry.ranks()) {
            let (job, program, report) = (&job, &program, report.clone());
            let builder =
                thread::Builder::new().name(format!("rank {rank}")).stack_size(STACK_BYTES);
            if let Err(error) = builder.spawn_scoped(scope, move || run(job, rank, program, report))
            {
                cancel(job);
                return Err(Failure::Job(format!(
                    "cannot start a thread for rank {rank}: {error}"
                )));
            }
        }
        drop(report);
        supervise(&job, &reports, timeout)
    });
    match outcome {
        Ok(results) => results,
        Err(Failure::Panic(payload)) => panic::resume_unwind(payload),
        Err(Failure::Job(why)) => panic!("{why}"),
    }
}

type Report<T> = (Rank, thread::Result<T>);

enum Failure {
    Panic(Box<dyn Any + Send>),
    Job(String),
}

fn run<T>(
    job: &Job,
    rank: Rank,
    program: impl Fn(&mut Endpoint<Hosted>) -> T,
    report: Sender<Report<T>>,
) {
    let mut place = None;
    let result = panic::catch_unwind(AssertUnwindSafe(|| match job.attach(rank) {
        Ok(endpoint) => program(place.insert(endpoint)),
        Err(error) => panic!("rank {rank} cannot attach: {error}"),
    }));
    let exit = if result.is_ok() { Exit::Left } else { Exit::Failed };
    // Reported before it is marked, so that a panic arrives ahead of those that it causes.
    let _ = report.send((rank, result));
    if exit == Exit::Left {
        drop(place.take());
    }
    job.mark(rank, exit);
}

fn supervise<T>(
    job: &Job,
    reports: &Receiver<Report<T>>,
    timeout: Duration,
) -> Result<Vec<T>, Failure> {
    let mut results: Vec<Option<T>> = Rank::all(job.geometry().ranks()).map(|_| None).collect();
    let (mut watch, start) = (job.watch(), Instant::now());
    let mut first_failure = None;
    loop {
        match reports.recv_timeout(CHECK_EVERY) {
            Ok((rank, Ok(result))) => results[rank.index()] = Some(result),
            Ok((_, Err(payload))) => _ = first_failure.get_or_insert(Failure::Panic(payload)),
            Err(RecvTimeoutError::Disconnected) => break,
            Err(RecvTimeoutError::Timeout) => {
                let deadlock = watch.check().map(|deadlock| deadlock.to_string());
                let late = || {
                    let hint = "; each waits with no deadline, so it may be a deadlock";
                    let hint = if watch.is_suspect() { hint } else { "" };
                    format!("timed out after {timeout:?}; {}{hint}", still_running(job))
                };
                if let Some(why) = deadlock.or_else(|| (start.elapsed() >= timeout).then(late)) {
                    cancel(job);
                    await_cancelled(reports, &why);
                    first_failure.get_or_insert(Failure::Job(why));
                    break;
                }
            }
        }
    }
    first_failure.map_or_else(|| Ok(results.into_iter().flatten().collect()), Err)
}

fn still_running(job: &Job) -> String {
    let ranks =
        Rank::all(job.geometry().ranks()).filter(|&rank| !job.controls.of(rank).has_ended());
    let ranks: Vec<String> = ranks.map(|rank| format!("rank {rank}")).collect();
    format!("still running: {}", ranks.join(", "))
}

/// Unwinds the ranks that sleep, and gives an error to those that poll.
fn cancel(job: &Job) {
    let ranks = Rank::all(job.geometry().ranks());
    ranks.clone().for_each(|rank| job.controls.of(rank).cancel());
    ranks.for_each(|rank| job.mark(rank, Exit::Failed));
}

pub(super) fn await_cancelled<T>(reports: &Receiver<Report<T>>, why: &str) {
    loop {
        match reports.recv_timeout(GRACE) {
            Ok(_) => {}
            Err(RecvTimeoutError::Disconnected) => return,
            Err(RecvTimeoutError::Timeout) => {
                // Not `eprintln!`, whose text a test harness would hold back and lose.
                let _ = writeln!(io::stderr(), "mpb: {why}\nmpb: a rank does not return; aborting");
                process::abort();
            }
        }
    }
}
