//! The state of this rank, and what every call has in common.

use std::ffi::c_int;
use std::fmt::Display;
use std::sync::{Mutex, PoisonError};
use std::thread;

use mpb::{Rank, Source, hosted};

use crate::arguments::ANY;
use crate::backend::{Backend, IS_SIMULATED};
use crate::domain::Power;
use crate::heap::Heap;
use crate::pending::Pending;
use crate::status::{Error, Status, code, fail, say};
use crate::turns;

/// Polls that find nothing before each one gives way to other processes.
const EAGER_POLLS: u32 = 64;
/// Polls in a row for ranks that have ended, after which the program is taken to wait for them.
const HOPELESS_POLLS: u32 = 3_000_000;

pub struct Session {
    pub mpb: Backend,
    pub me: Rank,
    pub ranks: usize,
    /// The lines of the window.
    pub flags: usize,
    pub heap: Heap,
    pub free_flags: Vec<c_int>,
    pub pending: Pending,
    pub power: Power,
    /// The source and the length of the latest message.
    pub latest: (c_int, usize),
    /// The message that `RCCE_recv_probe` showed last.
    pub peeked: Vec<u8>,
    pub idle_polls: u32,
    pub hopeless_polls: u32,
}

pub static SESSION: Mutex<Option<Session>> = Mutex::new(None);

/// Runs the body of `call`, by which name a deadlock report then knows it.
#[inline]
pub fn within<T>(call: &'static str, body: impl FnOnce(&mut Session) -> T) -> T {
    let mut session = SESSION.lock().unwrap_or_else(PoisonError::into_inner);
    let Some(session) = session.as_mut() else {
        fail(format!("{call} is called before RCCE_init"))
    };
    session.mpb.call = call;
    hosted::in_call(call, || body(session))
}

/// As `within`, for a call that returns a status.
#[inline]
pub fn call(call: &'static str, body: impl FnOnce(&mut Session) -> Status) -> c_int {
    code(within(call, body))
}

/// Comes before a call's own access to shared memory. See [`Backend::reach`].
#[inline]
pub fn touch(call: &'static str) {
    if *IS_SIMULATED && SESSION.lock().is_ok_and(|session| session.is_some()) {
        within(call, |session| session.mpb.reach(session.me, 0));
    } else {
        turns::before_access();
    }
}

impl Session {
    #[inline]
    pub fn rank(&self, id: c_int) -> Status<Rank> {
        let rank = u8::try_from(id).map(Rank).ok();
        rank.filter(|rank| rank.index() < self.ranks).ok_or(Error::Id)
    }

    #[inline]
    pub fn source(&self, id: c_int) -> Status<Source> {
        if id == ANY { Ok(Source::Any) } else { self.rank(id).map(Source::Rank) }
    }

    /// Most programs ignore status codes, so what they must not miss is also printed.
    #[cold]
    pub fn complain(&self, what: impl Display) {
        say(format_args!("{} on rank {}: {what}", self.mpb.call, self.me));
    }

    /// The result of a call of mpb's that fails only if the job cannot go on.
    #[inline]
    pub fn must<T>(&self, result: Result<T, mpb::Error>) -> T {
        result.unwrap_or_else(|error| self.die(error))
    }

    #[cold]
    pub fn die(&self, error: mpb::Error) -> ! {
        fail(format_args!("{} on rank {}: {error}", self.mpb.call, self.me))
    }

    /// Notes how a poll went, and says if it found something. Programs poll in tight loops, which
    /// must not starve the ranks that they wait for. They also poll ranks that have finished.
    pub fn polled<T>(&mut self, result: Result<T, mpb::Error>) -> Option<T> {
        let error = match result {
            Ok(found) => {
                (self.idle_polls, self.hopeless_polls) = (0, 0);
                return Some(found);
            }
            Err(error) => error,
        };
        self.idle_polls = self.idle_polls.saturating_add(1);
        self.hopeless_polls = match error {
            mpb::Error::WouldBlock => 0,
            mpb::Error::Gone(_) if self.hopeless_polls < HOPELESS_POLLS => self.hopeless_polls + 1,
            _ => self.die(error),
        };
        if self.idle_polls > EAGER_POLLS {
            thread::yield_now();
        }
        None
    }
}
