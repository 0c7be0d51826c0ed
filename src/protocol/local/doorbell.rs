//! Who rings whom, so that no wake-up is lost and none is paid for needlessly.
//!
//! A sleeper says so in its header, fences, and polls once more. A rank that has written something
//! for a peer fences, and reads that peer's header. One of the two must see the other.

use super::{Local, Table};
use crate::memory::header::Presence;
use crate::memory::lines::Lines;
use crate::platform::Memory;
use crate::{Port, Rank};

impl<M: Memory, P: Port, T: Table> Local<M, P, T> {
    /// Notes that `peer` has something new to see.
    ///
    /// The fence would stall a stream of messages, so it waits for `settle`, unless the peer is
    /// plainly asleep already.
    pub(super) fn notify(&mut self, peer: Rank) {
        self.notify_as(peer, Presence::of(&self.memory, peer).is_asleep());
    }

    /// As `notify`, for one who has just looked at the peer's header.
    #[inline(always)]
    pub(super) fn notify_as(&mut self, peer: Rank, is_asleep: bool) {
        if let Some(earlier) = self.unsettled.replace(peer).filter(|&earlier| earlier != peer) {
            self.ring_if_asleep(earlier);
        }
        if is_asleep {
            self.unsettled = None;
            self.port.ring(peer);
        }
    }

    #[inline(never)]
    pub(super) fn ring_if_asleep(&self, peer: Rank) {
        ring_if_asleep(&self.memory, &self.port, peer);
    }

    pub(super) fn add_dozer(&mut self) {
        self.dozers = self.dozers.saturating_add(1);
        self.announce(self.presence.with_asleep(true));
        self.memory.signal_before_poll();
    }

    pub(super) fn remove_dozer(&mut self) {
        self.dozers = self.dozers.saturating_sub(1);
        if self.dozers == 0 {
            self.announce(self.presence.with_asleep(false));
        }
    }
}

#[inline]
pub(super) fn ring_if_asleep(memory: &impl Memory, port: &impl Port, peer: Rank) {
    memory.signal_before_poll();
    if Presence::of(memory, peer).is_asleep() {
        port.ring(peer);
    }
}
