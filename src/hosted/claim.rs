//! Which ranks of a file are alive, told by locks on it, which end with their holder.
//!
//! Nothing may be written to a file before its job is known, so the locks themselves say what that
//! is. Each byte of a [`Record`] has a range of offsets, and its value is the one that is locked.
//! Locks are advisory and may lie past the file's end, so they have nothing to do with its contents.

use core::ops::Range;
use core::time::Duration;
use std::fs::File;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Instant;
use std::{io, process, thread};

use super::Error;
use super::mpbs::Owner;
use super::os::system::{Lock, Locks};
use crate::memory::header::Description;
use crate::{Geometry, Rank};

/// Held by the one process that is checking the records and adding its own.
const GATE: Range<u32> = 0..1;
/// Shared by the ranks that are attaching and have noted no refusal.
const LISTENING: Range<u32> = 2..3;
/// A rank's record is in the slot of its number. This one is for a rank that has been refused.
const REFUSED: usize = Rank::LIMIT;

const POLL_EVERY: Duration = Duration::from_millis(1);
/// How long a step may take that another process does at once, unless it is stopped.
const MOMENT: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug)]
struct Record {
    rank: Rank,
    process: u32,
    geometry: [u32; 3],
}

impl Record {
    const WORDS: usize = 5;

    /// The ranges lie apart, as the kernel merges locks that touch.
    fn range(slot: usize, byte: usize) -> Range<u32> {
        let start = (1 + slot * size_of::<[u32; Self::WORDS]>() + byte) as u32 * 512;
        start..start + 256
    }

    /// `false` if the slot is taken.
    fn publish(self, locks: &Locks, slot: usize) -> io::Result<bool> {
        let Record { rank, process, geometry: [a, b, c] } = self;
        let words = [rank.0.into(), process, a, b, c].map(u32::to_le_bytes);
        if locks.find(Self::range(slot, 0))?.is_some() {
            return Ok(false);
        }
        for (byte, &value) in words.as_flattened().iter().enumerate() {
            let offset = Self::range(slot, byte).start + u32::from(value);
            if !locks.try_lock(Lock::Exclusive, offset..offset + 1)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Another endpoint's record, if it is all there.
    fn read(locks: &Locks, slot: usize) -> io::Result<Option<Record>> {
        let mut words = [[0; 4]; Self::WORDS];
        for (byte, value) in words.as_flattened_mut().iter_mut().enumerate() {
            let range = Self::range(slot, byte);
            let Some(offset) = locks.find(range.clone())? else { return Ok(None) };
            *value = offset.wrapping_sub(range.start) as u8;
        }
        let [rank, process, geometry @ ..] = words.map(u32::from_le_bytes);
        Ok(Some(Record { rank: Rank(rank as u8), process, geometry }))
    }

    fn mismatch(self, theirs: Record) -> Option<crate::Error> {
        Description::new(self.geometry).mismatch(theirs.rank, &Description::new(theirs.geometry))
    }
}

/// Says that a rank of a file is alive, and with which geometry.
#[derive(Debug)]
pub(super) struct Claim {
    locks: Locks,
    record: Record,
}

impl Owner for Claim {}

impl Claim {
    /// The inner error is a refusal.
    pub fn take(
        file: File,
        geometry: Geometry,
        rank: Rank,
        timeout: Duration,
    ) -> io::Result<Result<Claim, Error>> {
        let record = Record { rank, process: process::id(), geometry: geometry.to_words() };
        let claim = Claim { locks: Locks(file), record };
        let (locks, taken) = (&claim.locks, || io::Error::other("another process has locked it"));
        if !wait_for(timeout.max(MOMENT), || locks.try_lock(Lock::Exclusive, GATE))? {
            return Err(taken());
        }
        // The live ranks all have the same geometry, so the first speaks for them.
        let live = (0..Rank::LIMIT).find_map(|slot| Record::read(locks, slot).transpose());
        if let Some(mismatch) = live.transpose()?.and_then(|live| record.mismatch(live)) {
            // Ranks that are waiting for this one should be able to say why it never came.
            let is_published = record.publish(locks, REFUSED)?;
            locks.unlock(GATE)?;
            if is_published {
                wait_for(timeout.min(MOMENT), || Ok(locks.find(LISTENING)?.is_none()))?;
            }
            return Ok(Err(mismatch.into()));
        }
        if let Some(Record { process, .. }) = Record::read(locks, rank.index())? {
            return Ok(Err(Error::AlreadyAttached { rank, process }));
        }
        if !(record.publish(locks, rank.index())? && locks.try_lock(Lock::Shared, LISTENING)?) {
            return Err(taken());
        }
        locks.unlock(GATE)?;
        Ok(Ok(claim))
    }

    pub fn file(&self) -> &File {
        &self.locks.0
    }

    /// Runs `attach`, and also returns the mismatch with the first rank that is refused meanwhile.
    pub fn note_refusals_during<T>(
        &self,
        attach: impl FnOnce() -> T,
    ) -> io::Result<(T, Option<crate::Error>)> {
        let (attaching, end) = mpsc::channel::<()>();
        let listen = move || {
            let mut mismatch = None;
            while mismatch.is_none()
                && end.recv_timeout(POLL_EVERY * 10) == Err(RecvTimeoutError::Timeout)
            {
                let refused = Record::read(&self.locks, REFUSED)?;
                mismatch = refused.and_then(|theirs| self.record.mismatch(theirs));
            }
            self.locks.unlock(LISTENING).map(|()| mismatch)
        };
        thread::scope(|scope| {
            let builder = thread::Builder::new().name("mpb attach".into());
            let listener = builder.spawn_scoped(scope, listen)?;
            let attached = attach();
            drop(attaching);
            Ok((attached, listener.join().expect("the listener does not panic")?))
        })
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        // Closing is not enough: a forked process shares the open file, and with it the locks.
        if process::id() == self.record.process {
            _ = self.locks.unlock(0..Record::range(REFUSED + 1, 0).start);
        }
    }
}

/// Says whether `holds` came true in time.
fn wait_for(timeout: Duration, holds: impl Fn() -> io::Result<bool>) -> io::Result<bool> {
    let start = Instant::now();
    while !holds()? {
        if start.elapsed() >= timeout {
            return Ok(false);
        }
        thread::sleep(POLL_EVERY);
    }
    Ok(true)
}
