//! The life of a job, from the start of its first rank to the end of its last process.

use std::io::{self, ErrorKind};
use std::process::Stdio;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};
use std::{iter, thread};

use mpb::hosted::Job;
use mpb::trace::Ring;
use mpb::{Exit, Rank};
use rustix::process::{Signal, WaitStatus};
use signal_hook::consts::{SIGCHLD, SIGPIPE};
use signal_hook::low_level::signal_name;

use crate::guard::{self, Guard};
use crate::orphans::Orphans;
use crate::output::Output;
use crate::ranks::Ranks;
use crate::{Launch, status};

const DEADLOCK_CHECK_EVERY: Duration = Duration::from_millis(250);
/// After a rank fails, the others get this long to notice and say their last words.
const TIME_TO_NOTICE: Duration = Duration::from_millis(200);
/// The time from SIGTERM to SIGKILL, and for a process to end once its rank has left.
const TIME_TO_CLEAN_UP: Duration = Duration::from_secs(1);
/// How long a job that was cut short waits for someone to read the rest of its output.
const TIME_TO_READ: Duration = Duration::from_secs(1);

enum Event {
    Signal(i32),
    OutputEnded(io::Result<()>),
}

/// Why a job is ended while ranks still run.
enum Stop {
    RankFailed,
    /// The job itself is at fault, or its output cannot be written.
    Broken,
    /// Someone wants it over now: by a signal or by the timeout.
    CutShort,
}

struct Supervisor<'a> {
    launch: &'a Launch,
    job: &'a Job,
    ranks: Ranks<'a>,
    /// Is `None` once all of it has been written, or no more can be.
    output: Option<Output>,
    events: Receiver<Event>,
    deadline: Option<Instant>,
    restarts: Vec<u32>,
    /// That of the first thing to go wrong.
    status: Option<u8>,
    cut_short: bool,
}

/// Runs the job and returns the status to exit with.
pub fn run(name: &str, launch: &Launch, guard: Guard) -> anyhow::Result<u8> {
    let (event, events) = mpsc::channel();
    let (mut signals, signalled) = (guard::signals()?, event.clone());
    guard.follow()?;
    launch.recording.check(&[&launch.program])?;
    let job = launch.create_job()?;
    let orphans = Orphans::adopt()?;
    thread::Builder::new().spawn(move || {
        signals.forever().try_for_each(|signal| signalled.send(Event::Signal(signal)))
    })?;
    let output = Output::start(name, launch, move |end| _ = event.send(Event::OutputEnded(end)))?;

    let mut supervisor = Supervisor {
        launch,
        job: &job,
        ranks: Ranks::new(launch, &job)?,
        output: Some(output),
        events,
        deadline: launch.timeout.and_then(|timeout| Instant::now().checked_add(timeout)),
        restarts: vec![0; launch.geometry.ranks()],
        status: None,
        cut_short: false,
    };
    if let Err(stop) = supervisor.start_all().and_then(|()| supervisor.supervise()) {
        supervisor.end_ranks(stop);
    }
    drop(orphans);
    match &launch.simulator {
        Some(simulator) => simulator.finish(&mut |rings| supervisor.report(rings)),
        None => supervisor.report(&job.rings()),
    }
    supervisor.finish_output();
    Ok(supervisor.status.unwrap_or(0))
}

impl Supervisor<'_> {
    fn start_all(&mut self) -> Result<(), Stop> {
        Rank::all(self.launch.geometry.ranks()).try_for_each(|rank| {
            self.start(rank)?;
            self.attend(Duration::ZERO)?;
            self.reap()
        })
    }

    fn start(&mut self, rank: Rank) -> Result<(), Stop> {
        let streams =
            self.output.as_ref().map_or(Ok([Stdio::null(), Stdio::null()]), Output::streams);
        match streams.and_then(|it| self.ranks.start(rank, self.restarts[rank.index()], it)) {
            Ok(child) => {
                if let Some(output) = &self.output {
                    output.follow(self.launch.in_job(rank), child);
                }
                Ok(())
            }
            Err(error) => {
                let status = match error.kind() {
                    ErrorKind::NotFound => status::NOT_FOUND,
                    _ => status::CANNOT_RUN,
                };
                self.fail(status, format!("cannot start {:?}: {error}", self.launch.program));
                Err(Stop::Broken)
            }
        }
    }

    fn supervise(&mut self) -> Result<(), Stop> {
        let (mut watch, mut checked) = (self.job.watch(), Instant::now());
        while !self.ranks.all_ended() {
            self.attend(DEADLOCK_CHECK_EVERY)?;
            self.reap()?;
            if checked.elapsed() >= DEADLOCK_CHECK_EVERY {
                checked = Instant::now();
                let deadlock = watch.check().map(|deadlock| deadlock.to_string());
                if let Some(why) = deadlock.or_else(|| self.launch.simulator.as_ref()?.failure()) {
                    self.fail(status::FAILURE, why);
                    return Err(Stop::Broken);
                }
            }
        }
        Ok(())
    }

    /// Waits up to `patience` for an event, and acts on it and on the timeout.
    fn attend(&mut self, patience: Duration) -> Result<(), Stop> {
        let left = self.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        if let (Some(Duration::ZERO), Some(timeout)) = (left, self.launch.timeout) {
            return self.cut_short(status::TIMED_OUT, format!("timed out after {timeout:?}"));
        }
        match self.events.recv_timeout(left.map_or(patience, |left| left.min(patience))) {
            Ok(Event::Signal(SIGCHLD)) | Err(_) => Ok(()),
            Ok(Event::Signal(signal)) => self.cut_short(
                status::of_signal(signal),
                format!("interrupted by {}", describe(signal)),
            ),
            Ok(Event::OutputEnded(end)) => {
                self.output = None;
                end.map_err(|error| {
                    let closed = error.kind() == ErrorKind::BrokenPipe;
                    self.status.get_or_insert(if closed {
                        status::of_signal(SIGPIPE)
                    } else {
                        status::FAILURE
                    });
                    Stop::Broken
                })
            }
        }
    }

    fn cut_short(&mut self, status: u8, why: String) -> Result<(), Stop> {
        if !self.cut_short {
            self.fail(status, why);
        }
        (self.cut_short, self.deadline) = (true, None);
        Err(Stop::CutShort)
    }

    /// Marks the ranks that have ended, and deals with those that failed.
    fn reap(&mut self) -> Result<(), Stop> {
        // A restart may consume the signal for a rank that has ended meanwhile.
        while let ended = self.reap_in_order()?
            && !ended.is_empty()
        {
            self.handle_endings(ended)?;
        }
        Ok(())
    }

    fn handle_endings(&mut self, ended: Vec<(Rank, WaitStatus)>) -> Result<(), Stop> {
        for (rank, ending) in ended {
            let (status, restarts) = (status::of_process(ending), self.restarts[rank.index()]);
            if status == 0 {
                continue;
            }
            let name = self.launch.in_job(rank);
            let what = match ending.terminating_signal() {
                Some(signal) => format!("rank {name} was killed by {}", describe(signal)),
                None => format!("rank {name} exited with status {status}"),
            };
            if restarts < self.launch.restarts {
                self.note(format!("{what}; restart {} of {}", restarts + 1, self.launch.restarts));
                self.restarts[rank.index()] += 1;
                self.start(rank)?;
                // A rank that keeps failing must not hold off a signal or the timeout.
                self.attend(Duration::ZERO)?;
                continue;
            }
            self.fail(status, what);
            if !self.launch.keep_going {
                return Err(Stop::RankFailed);
            }
        }
        Ok(())
    }

    /// The ranks whose processes have ended, in the order in which they left the job. Before the first
    /// failure is blamed, those that left earlier get a moment to end, as one may be its cause.
    fn reap_in_order(&mut self) -> Result<Vec<(Rank, WaitStatus)>, Stop> {
        let (job, start, mut ended) = (self.job, Instant::now(), Vec::new());
        loop {
            ended.extend(iter::from_fn(|| self.reap_one()));
            ended.sort_by_key(|&(rank, _)| job.departure(rank));
            let failed = ended.iter().find(|&&(rank, ending)| {
                status::of_process(ending) != 0
                    && self.restarts[rank.index()] == self.launch.restarts
            });
            let blamed =
                failed.filter(|_| self.status.is_none()).and_then(|it| job.departure(it.0));
            let mut departures = self.ranks.running().filter_map(|rank| job.departure(rank));
            let may_be_cause = departures.any(|it| Some(it) < blamed);
            drop(departures);
            match TIME_TO_CLEAN_UP.checked_sub(start.elapsed()) {
                Some(left) if may_be_cause => self.attend(left)?,
                _ => return Ok(ended),
            }
        }
    }

    fn reap_one(&mut self) -> Option<(Rank, WaitStatus)> {
        let (rank, ending) = self.ranks.reap()?;
        self.job
            .mark(rank, if status::of_process(ending) == 0 { Exit::Left } else { Exit::Failed });
        Some((rank, ending))
    }

    /// Asks the ranks to end. Those that do not are left to [`Orphans`].
    fn end_ranks(&mut self, stop: Stop) {
        if let Stop::RankFailed = stop {
            self.await_ranks(TIME_TO_NOTICE);
        }
        self.ranks.signal_all(Signal::TERM);
        self.ranks.signal_all(Signal::CONT);
        self.await_ranks(TIME_TO_CLEAN_UP);
    }

    fn await_ranks(&mut self, patience: Duration) {
        let start = Instant::now();
        loop {
            while self.reap_one().is_some() {}
            match patience.checked_sub(start.elapsed()) {
                Some(left) if !self.ranks.all_ended() => _ = self.attend(left),
                _ => return,
            }
        }
    }

    fn report(&mut self, rings: &[Ring<'_>]) {
        // A job that failed before any rank attached has said why.
        if rings.is_empty() && self.status.is_some() {
            return;
        }
        if let Err(error) = self.launch.recording.report(rings, |text| self.note(text)) {
            self.fail(status::FAILURE, format!("{error:#}"));
        }
    }

    /// Waits for a slow reader as any program would, unless the job has been cut short.
    fn finish_output(&mut self) {
        self.output.iter().for_each(Output::finish);
        while self.output.is_some() && !self.cut_short {
            let _ = self.attend(Duration::MAX);
        }
        let start = Instant::now();
        while self.output.is_some() && start.elapsed() < TIME_TO_READ {
            let _ = self.attend(TIME_TO_READ.saturating_sub(start.elapsed()));
        }
        self.output.take().into_iter().for_each(Output::abandon);
    }

    fn fail(&mut self, status: u8, why: String) {
        self.status.get_or_insert(status);
        self.note(why);
    }

    fn note(&mut self, text: String) {
        if let Some(output) = &mut self.output {
            output.note(text);
        }
    }
}

fn describe(signal: i32) -> String {
    signal_name(signal)
        .map_or_else(|| format!("signal {signal}"), |name| format!("signal {signal} ({name})"))
}
