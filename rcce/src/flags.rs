//! Flags, each a line of mpb's window, and the test-and-set locks.

use std::ffi::{c_char, c_int};
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use mpb::Rank;

use crate::arguments::{bytes, bytes_mut};
use crate::flag_table::{FIRST_FREE, FIRST_SENT, Flag, LOCK_BELL};
use crate::operations::Operation;
use crate::session::{Session, call, within};
use crate::status::{Error, Status, give};

const SET: c_int = 1;
pub const MAX_TAG: c_int = 28;

impl Session {
    fn line(&self, flag: Flag) -> Status<usize> {
        let line = usize::try_from(flag.location).ok();
        line.filter(|line| (LOCK_BELL + 1..self.flags).contains(line))
            .ok_or(Error::FlagNotAllocated)
    }

    fn ring_lock_bell(&mut self, rank: Rank, value: u32) {
        let written = self.mpb.ask(Operation::WriteFlag { rank, line: LOCK_BELL, value });
        self.must(written);
    }

    /// The rank whose messages `flag` announces, if it is one of `RCCE_sent_flag`.
    fn announces(&self, flag: Flag) -> Option<Rank> {
        self.rank(flag.location - FIRST_SENT).ok()
    }

    pub fn write_flag(
        &mut self,
        flag: Option<&Flag>,
        value: c_int,
        id: c_int,
        tag: &[u8],
    ) -> Status {
        let (line, rank) = (self.line(*flag.ok_or(Error::FlagUndefined)?)?, self.rank(id)?);
        let written = self.mpb.perform(
            Operation::WriteFlag { rank, line, value: value as u32 },
            tag,
            &mut [],
        );
        self.must(written);
        self.polled(Ok(()));
        Ok(())
    }

    pub fn read_flag(&mut self, flag: Flag, id: c_int, tag: &mut [u8]) -> Status<c_int> {
        let (line, rank) = (self.line(flag)?, self.rank(id)?);
        let read = self.mpb.perform(Operation::ReadFlag { rank, line }, &[], tag);
        let value = self.must(read).value as c_int;
        let sender = self.announces(flag).filter(|_| rank == self.me);
        let has_message =
            sender.is_some_and(|sender| self.mpb.ask(Operation::TryProbe(sender.into())).is_ok());
        // Which value the program is polling for, no one knows.
        self.polled::<()>(Err(mpb::Error::WouldBlock));
        Ok(if has_message { SET } else { value })
    }

    fn wait_flag(&mut self, flag: Flag, value: c_int, tag: &mut [u8]) -> Status {
        let (line, me) = (self.line(flag)?, self.me.0.into());
        if let Some(sender) = self.announces(flag) {
            // Either a message or a write can set it.
            while self.read_flag(flag, me, tag)? != value {
                let probed =
                    self.mpb.ask(Operation::Probe(sender.into(), Some(Duration::from_millis(1))));
                match probed {
                    Ok(_) | Err(mpb::Error::TimedOut(_)) => {}
                    Err(_) if self.read_flag(flag, me, tag)? == value => {}
                    Err(error) => self.die(error),
                }
            }
            return Ok(());
        }
        let waited = self.mpb.perform(Operation::WaitFlag { line, value: value as u32 }, &[], tag);
        self.must(waited);
        Ok(())
    }
}

fn plain(value: c_int) -> Status<c_int> {
    if matches!(value, 0 | SET) { Ok(value) } else { Err(Error::FlagStatusUndefined) }
}

pub fn tag_len(tag: *const c_char, len: c_int) -> usize {
    if tag.is_null() { 0 } else { len.clamp(0, MAX_TAG) as usize }
}

#[unsafe(no_mangle)]
extern "C" fn RCCE_flag_alloc(flag: Option<&mut Flag>) -> c_int {
    call("RCCE_flag_alloc", |session| {
        *flag.ok_or(Error::FlagUndefined)? =
            Flag::at(session.free_flags.pop().ok_or(Error::FlagNotAllocated)?);
        Ok(())
    })
}

aliases! {
    unsafe fn(flag: Option<&mut Flag>) -> c_int;
    iRCCE_flag_alloc = RCCE_flag_alloc, iRCCE_flag_alloc_tagged = RCCE_flag_alloc,
    RCCE_flag_alloc_tagged = RCCE_flag_alloc, iRCCE_flag_free_tagged = RCCE_flag_free,
    RCCE_flag_free_tagged = RCCE_flag_free
}

#[unsafe(no_mangle)]
extern "C" fn RCCE_flag_free(flag: Option<&mut Flag>) -> c_int {
    call("RCCE_flag_free", |session| {
        let flag = flag.ok_or(Error::FlagUndefined)?;
        session.line(*flag)?;
        if flag.location < FIRST_FREE || session.free_flags.contains(&flag.location) {
            return Err(Error::FlagNotAllocated);
        }
        session.free_flags.push(std::mem::replace(flag, Flag::NONE).location);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn RCCE_flag_write(flag: Option<&Flag>, value: c_int, id: c_int) -> c_int {
    call("RCCE_flag_write", |session| session.write_flag(flag, plain(value)?, id, &[]))
}

#[unsafe(no_mangle)]
extern "C" fn iRCCE_flag_write(flag: Option<&Flag>, value: c_int, id: c_int) -> c_int {
    call("iRCCE_flag_write", |session| session.write_flag(flag, value, id, &[]))
}

#[unsafe(no_mangle)]
extern "C" fn RCCE_flag_read(flag: Flag, value: Option<&mut c_int>, id: c_int) -> c_int {
    call("RCCE_flag_read", |session| {
        *value.ok_or(Error::ValUndefined)? = session.read_flag(flag, id, &mut [])?;
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn iRCCE_flag_read(flag: Flag, value: Option<&mut c_int>, id: c_int) -> c_int {
    RCCE_flag_read(flag, value, id)
}

#[unsafe(no_mangle)]
extern "C" fn RCCE_probe(flag: Flag) -> c_int {
    within("RCCE_probe", |session| {
        session.read_flag(flag, session.me.0.into(), &mut []).is_ok_and(|value| value != 0).into()
    })
}

#[unsafe(no_mangle)]
extern "C" fn RCCE_wait_until(flag: Flag, value: c_int) -> c_int {
    call("RCCE_wait_until", |session| session.wait_flag(flag, plain(value)?, &mut []))
}

#[unsafe(no_mangle)]
extern "C" fn iRCCE_wait_until(flag: Flag, value: c_int) -> c_int {
    call("iRCCE_wait_until", |session| session.wait_flag(flag, value, &mut []))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn iRCCE_flag_write_tagged(
    flag: Option<&Flag>,
    value: c_int,
    id: c_int,
    tag: *const c_char,
    len: c_int,
) -> c_int {
    // SAFETY: the caller's promise.
    let tag = unsafe { bytes(tag, tag_len(tag, len)) };
    call("iRCCE_flag_write_tagged", |session| session.write_flag(flag, value, id, tag?))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn iRCCE_flag_read_tagged(
    flag: Flag,
    value: Option<&mut c_int>,
    id: c_int,
    tag: *mut c_char,
    len: c_int,
) -> c_int {
    // SAFETY: the caller's promise.
    let tag = unsafe { bytes_mut(tag, tag_len(tag, len)) };
    call("iRCCE_flag_read_tagged", |session| {
        session.read_flag(flag, id, tag?).map(|read| give(value, read))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn iRCCE_wait_tagged(
    flag: Flag,
    value: c_int,
    tag: *mut c_char,
    len: c_int,
) -> c_int {
    // SAFETY: the caller's promise.
    let tag = unsafe { bytes_mut(tag, tag_len(tag, len)) };
    call("iRCCE_wait_tagged", |session| session.wait_flag(flag, value, tag?))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn iRCCE_test_tagged(
    flag: Flag,
    value: c_int,
    has_it: Option<&mut c_int>,
    tag: *mut c_char,
    len: c_int,
) -> c_int {
    // SAFETY: the caller's promise.
    let tag = unsafe { bytes_mut(tag, tag_len(tag, len)) };
    call("iRCCE_test_tagged", |session| {
        let (tag, mut seen) = (tag?, [0; MAX_TAG as usize]);
        let is_there = session.read_flag(flag, session.me.0.into(), &mut seen)? == value;
        if is_there {
            tag.copy_from_slice(&seen[..tag.len()]);
        }
        give(has_it, is_there.into());
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn iRCCE_get_max_tagged_len() -> c_int {
    MAX_TAG
}

#[unsafe(no_mangle)]
extern "C" fn RCCE_test_flag(flag: Flag, value: c_int, has_it: Option<&mut c_int>) -> c_int {
    call("RCCE_test_flag", |session| {
        let is_there = session.read_flag(flag, session.me.0.into(), &mut [])? == value;
        *has_it.ok_or(Error::ValUndefined)? = is_there.into();
        Ok(())
    })
}

aliases!(RCCE_flag_write_tagged = iRCCE_flag_write_tagged(flag: Option<&Flag>, value: c_int, id: c_int, tag: *const c_char, len: c_int) -> c_int);
aliases!(RCCE_flag_read_tagged = iRCCE_flag_read_tagged(flag: Flag, value: Option<&mut c_int>, id: c_int, tag: *mut c_char, len: c_int) -> c_int);
aliases!(RCCE_wait_tagged = iRCCE_wait_tagged(flag: Flag, value: c_int, tag: *mut c_char, len: c_int) -> c_int);
aliases!(RCCE_test_tagged = iRCCE_test_tagged(flag: Flag, value: c_int, has_it: Option<&mut c_int>, tag: *mut c_char, len: c_int) -> c_int);
aliases!(RCCE_get_max_tagged_len = iRCCE_get_max_tagged_len() -> c_int);

/// Unlike mpb's own lock, this one has no holder: any rank may release it, as on the chip.
#[unsafe(no_mangle)]
extern "C" fn RCCE_acquire_lock(id: c_int) -> c_int {
    call("RCCE_acquire_lock", |session| {
        let (rank, me) = (session.rank(id)?, session.me);
        let lock = &session.heap.registers.locks[rank.index()];
        session.mpb.reach(rank, 0);
        if lock.is_taken.swap(true, SeqCst) {
            // Either a releaser sees this bit and rings after the bell is cleared, or the next try sees
            // the release.
            lock.waiters.fetch_or(1 << me.0, SeqCst);
            loop {
                session.ring_lock_bell(me, 0);
                if !lock.is_taken.swap(true, SeqCst) {
                    break;
                }
                let rung = session.mpb.ask(Operation::WaitFlag { line: LOCK_BELL, value: 1 });
                session.must(rung);
            }
            lock.waiters.fetch_and(!(1 << me.0), SeqCst);
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn RCCE_release_lock(id: c_int) -> c_int {
    call("RCCE_release_lock", |session| {
        let rank = session.rank(id)?;
        let lock = &session.heap.registers.locks[rank.index()];
        session.mpb.reach(rank, 0);
        // Partner: a waiter's `swap`, which came after it had cleared its bell.
        lock.is_taken.swap(false, SeqCst);
        let waiters = lock.waiters.load(SeqCst);
        for waiter in Rank::all(session.ranks).filter(|rank| waiters >> rank.0 & 1 == 1) {
            session.ring_lock_bell(waiter, 1);
        }
        Ok(())
    })
}
