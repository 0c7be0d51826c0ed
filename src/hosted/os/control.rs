//! The lines beside the MPBs through which a rank is woken, and tells its launcher why it sleeps.
//!
//! Every access is `SeqCst`: the launcher's view of all ranks at once rests on their one order.
#![allow(unsafe_code)]

use core::num::NonZero;
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicU8, AtomicU32};
use std::string::String;
use std::vec::Vec;

use super::doorbell::{Doorbell, Silence};
use super::system::{Mapping, is_alive};
use super::yielding::YieldBan;
use crate::{Rank, Source};

/// A call's name is cut to this many bytes.
const CALL_BYTES: usize = 40;
const ANY_PEER: u32 = u32::MAX;

/// The [`Control`] of every rank of a job.
#[derive(Clone, Debug)]
pub(crate) struct Controls(Mapping);

impl Controls {
    pub const fn bytes(ranks: usize) -> usize {
        ranks * size_of::<Control>()
    }

    /// `mapping` starts on a page and was all zeros when the job began.
    pub fn new(mapping: Mapping) -> Self {
        Controls(mapping)
    }

    #[inline]
    pub fn all(&self) -> &[Control] {
        // SAFETY: a `Control` is nothing but atomics, for which any bits are valid, and these words
        // are reached through no other type.
        unsafe { self.0.words().align_to().1 }
    }

    /// The ranks that want a CPU, as far as a glance can tell.
    pub fn awake(&self) -> impl Iterator<Item = &Control> {
        self.all().iter().filter(|control| control.is_awake())
    }

    /// Notes that `rank` runs on `cpu`, and says if another that is awake was last seen there.
    pub(super) fn shares_cpu(&self, rank: Rank, cpu: u32) -> bool {
        let (own, cpu) = (self.of(rank), cpu.wrapping_add(1));
        // Others read this line, so it is written only for a change.
        if own.cpu.load(SeqCst) != cpu {
            own.cpu.store(cpu, SeqCst);
        }
        let mut others = self.all().iter().filter(|other| !core::ptr::eq(*other, own));
        others.any(|other| other.cpu.load(SeqCst) == cpu && other.is_awake())
    }

    pub(super) fn yield_ban(&self) -> &YieldBan {
        &self.all()[0].yield_ban
    }

    #[inline]
    pub fn of(&self, rank: Rank) -> &Control {
        &self.all()[rank.index()]
    }

    /// Comes before the peers can learn that `rank` has ended. Only the first call counts.
    pub fn note_departure(&self, rank: Rank) {
        let latest = self.all().iter().map(|it| it.departure.load(SeqCst)).max().unwrap_or(0);
        _ = self.of(rank).departure.compare_exchange(0, latest.saturating_add(1), SeqCst, SeqCst);
    }
}

/// Aligned so that no two doorbells share a line, or a pair of lines that is fetched together.
#[derive(Debug)]
#[repr(C, align(128))]
pub(crate) struct Control {
    pub(super) doorbell: Doorbell,
    /// The process that is attached as this rank, or 0.
    holder: AtomicU32,
    ended: AtomicU32,
    /// Greater than that of each rank that had ended before this one; 0 until it ends.
    departure: AtomicU32,
    /// Not 0 once the rank is to give up instead of sleeping.
    cancelled: AtomicU32,
    /// Counts up into and out of each sleep that only a ring can end, so it is odd during one.
    /// The fields below describe that sleep.
    sleeps: AtomicU32,
    rings_seen: AtomicU32,
    peer: AtomicU32,
    call: [AtomicU8; CALL_BYTES],
    /// One more than the CPU on which the rank last spun for long, or 0.
    cpu: AtomicU32,
    /// The first rank's serves the whole job.
    yield_ban: YieldBan,
}

/// One sleep that only a ring can end, and for which none has come.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Stuck {
    pub call: String,
    pub peer: Source,
    /// Tells this sleep from the next in the same call.
    serial: u32,
}

impl Control {
    /// Takes the rank for this process, or names the living process that has it.
    pub(super) fn claim(&self) -> Result<(), u32> {
        let take = |holder| (!is_alive(holder)).then(std::process::id);
        self.holder.fetch_update(SeqCst, SeqCst, take)?;
        // The last holder may have died in its sleep.
        self.clear_stuck();
        self.set_ended(false);
        Ok(())
    }

    pub(super) fn release(&self) {
        // A forked child that drops its copy of the port leaves the parent's claim alone.
        let _ = self.holder.compare_exchange(std::process::id(), 0, SeqCst, SeqCst);
    }

    pub fn set_ended(&self, ended: bool) {
        self.ended.store(ended.into(), SeqCst);
        if ended {
            self.doorbell.forget_sleepers();
        } else {
            self.departure.store(0, SeqCst);
        }
    }

    pub fn departure(&self) -> Option<NonZero<u32>> {
        NonZero::new(self.departure.load(SeqCst))
    }

    pub fn has_ended(&self) -> bool {
        self.ended.load(SeqCst) != 0
    }

    fn is_awake(&self) -> bool {
        !self.doorbell.has_sleeper() && !self.has_ended()
    }

    /// Makes the rank's thread unwind out of the call in which it waits.
    pub fn cancel(&self) {
        self.cancelled.store(1, SeqCst);
        self.doorbell.ring();
    }

    pub(super) fn is_cancelled(&self) -> bool {
        self.cancelled.load(SeqCst) != 0
    }

    pub(super) fn set_stuck(&self, call: &str, peer: Source, rings_seen: u32) {
        for (slot, byte) in self.call.iter().zip(call.bytes().chain([0])) {
            // Mostly the call is that of the last sleep, and a load is far cheaper than this store.
            if slot.load(SeqCst) != byte {
                slot.store(byte, SeqCst);
            }
        }
        let peer = match peer {
            Source::Any => ANY_PEER,
            Source::Rank(rank) => rank.0.into(),
        };
        self.peer.store(peer, SeqCst);
        self.rings_seen.store(rings_seen, SeqCst);
        self.sleeps.fetch_or(1, SeqCst);
    }

    pub(super) fn clear_stuck(&self) {
        self.sleeps.store((self.sleeps.load(SeqCst) | 1).wrapping_add(1), SeqCst);
    }

    /// The process that is attached as the rank, and the silence of its doorbell.
    pub fn silence(&self) -> Option<(u32, Silence)> {
        Some((self.holder.load(SeqCst), self.doorbell.silence()?))
    }

    /// If two calls return the same, the rank slept unrung from the first to the second.
    pub fn stuck(&self) -> Option<Stuck> {
        let serial = self.sleeps.load(SeqCst);
        let unrung = serial & 1 == 1 && self.rings_seen.load(SeqCst) == self.doorbell.rings();
        if !unrung || !is_alive(self.holder.load(SeqCst)) {
            return None;
        }
        let call = self.call.iter().map(|byte| byte.load(SeqCst)).take_while(|&byte| byte != 0);
        let call = String::from_utf8_lossy(&call.collect::<Vec<u8>>()).into_owned();
        let peer =
            u8::try_from(self.peer.load(SeqCst)).map_or(Source::Any, |rank| Rank(rank).into());
        (self.sleeps.load(SeqCst) == serial).then_some(Stuck { call, peer, serial })
    }
}
