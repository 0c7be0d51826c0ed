//! Who rings whom, so that no wake-up is lost and none is paid for needlessly.
//!
//! A sleeper says so, fences, and polls once more. A rank that has written something for a peer
//! fences, and reads what that peer says. One of the two must see the other.
//!
//! That fence would stall a stream of messages. So a receiver that has been busy for a while lets
//! its sender make do with a light one, and makes up for it with a heavy one before it next sleeps.

use super::record::{Kind, SentFlag};
use crate::memory::flags::{Position, ReadyFlag, Signals};
use crate::memory::header::{Phase, Presence, Rest, has_header, is_asleep, set_asleep};
use crate::memory::layout::Ring;
use crate::memory::lines::Lines;
use crate::platform::{Address, Memory};
use crate::{Port, Rank};

/// A receiver counts as busy once it has given credit so often with no sleep in between. It then
/// pays for a heavy fence at most once for so many credits.
const BUSY_AFTER: u16 = 16;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Notifier {
    /// How many waits want the doorbell rung. The header says *asleep* unless this is 0.
    waiters: u16,
    /// The credits given since a wait last did, up to `BUSY_AFTER`. Below that, no ring says *busy*.
    credits: u16,
}

impl Notifier {
    pub const AWAKE: Notifier = Notifier { waiters: 0, credits: 0 };

    /// Counts a credit, and says if it may tell the sender that this receiver is busy.
    #[inline(always)]
    pub fn count_credit(&mut self, port: &impl Port) -> bool {
        if self.waiters > 0 || !port.light_fence() {
            return false;
        }
        self.credits = BUSY_AFTER.min(self.credits + 1);
        self.credits == BUSY_AFTER
    }

    /// Says whether a ring may say *busy*. If so, the caller must withdraw that from all its rings,
    /// and then `fence` heavily.
    #[inline(always)]
    pub fn stop_being_busy(&mut self, port: &impl Port) -> bool {
        port.light_fence() && core::mem::take(&mut self.credits) == BUSY_AFTER
    }

    /// Asks all peers to ring for whatever they write. `fence` comes next.
    #[inline]
    pub fn enable(&mut self, memory: &impl Memory, me: Rank, has_published: bool) {
        self.waiters = self.waiters.saturating_add(1);
        (if has_published { Rest::all() } else { Rest::ASLEEP }).announce(memory, me);
    }

    /// Undoes one `enable`.
    #[inline]
    pub fn disable(&mut self, memory: &impl Memory, me: Rank) {
        self.waiters = self.waiters.saturating_sub(1);
        set_asleep(memory, me, self.waiters > 0);
    }
}

/// Comes between asking to be rung and the last poll before a sleep.
#[inline]
pub(crate) fn fence(memory: &impl Memory, port: &impl Port, was_busy: bool) {
    memory.signal_before_poll();
    if was_busy {
        // Partner: the `light_fence` in `after_record`.
        port.heavy_fence();
    }
}

/// Wakes the receiver, if need be, for the record or the cut just written at `position`. The
/// memories are those of the sender's MPB and of the receiver's.
#[inline(always)]
pub(crate) fn after_record(
    (ours, theirs): (&impl Memory, &impl Memory),
    port: &impl Port,
    ring: &Ring,
    position: Position,
) {
    if port.light_fence() && ReadyFlag(ours.poll(ring.ready)).has(Signals::BUSY) {
        return;
    }
    ours.signal_before_poll();
    let flag = ReadyFlag(ours.poll(ring.ready));
    // A half that waits has read all before its credit, so a burst rings it once.
    let is_waiting = flag.has(Signals::WAITING) && flag.credit() == position;
    if is_waiting && !is_muted(theirs, ring) || is_asleep(theirs, ring.lines.rank) {
        port.ring(ring.lines.rank);
    }
}

/// Whether the receiver has muted the whole lane. Its ready flag for itself lies in its own MPB just
/// where the one for this sender lies in the sender's.
#[inline(always)]
fn is_muted(theirs: &impl Memory, ring: &Ring) -> bool {
    ReadyFlag(theirs.poll(Address { rank: ring.lines.rank, ..ring.ready })).has(Signals::MUTED)
}

/// Wakes the sender, if need be, for a ready flag whose credit was `former` until just now.
#[inline(always)]
pub(crate) fn after_credit(memory: &impl Memory, port: &impl Port, ring: &Ring, former: Position) {
    memory.signal_before_poll();
    let oldest = SentFlag(memory.poll(ring.line(former)));
    let is_waiting = oldest.is_record_at(former) && oldest.is(Kind::Awaited);
    if is_waiting || is_asleep(memory, ring.ready.rank) {
        port.ring(ring.ready.rank);
    }
}

/// Wakes the endpoint of `rank`, if need be, for anything else that was written for it.
#[inline(never)]
pub(crate) fn after_write(memory: &impl Memory, port: &impl Port, rank: Rank) {
    memory.signal_before_poll();
    if is_asleep(memory, rank) && has_header(memory, rank) {
        port.ring(rank);
    }
}

/// Wakes `rank` for a greeting or a change of presence. Any of its halves may be asleep, which its
/// header does not say, so it is rung whenever it is running.
#[inline(never)]
pub(crate) fn after_news(memory: &impl Memory, port: &impl Port, rank: Rank) {
    memory.signal_before_poll();
    let may_wait = is_asleep(memory, rank) || Presence::of(memory, rank).phase() == Phase::Running;
    if may_wait && has_header(memory, rank) {
        port.ring(rank);
    }
}
