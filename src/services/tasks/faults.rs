//! What becomes of the channels with a peer that disagrees, ends or restarts.

use super::error::TaskError;
use super::mux::{Mux, addresses};
use super::peer::Peer;
use super::slots::{Address, Fault, Outgoing, State};
use crate::Rank;

impl Mux<'_> {
    /// Takes in what the peer's greeting says of one channel.
    #[cold]
    pub(super) fn agree(&mut self, with: Address, agreement: Result<(), Fault>) {
        self.pair(with).agreement = Some(agreement);
        self.confirm(with);
        self.waiters.wake_queue(self.greeting(with));
        if let Err(fault) = agreement {
            self.stop_sending(with, fault);
            self.write_off(with, fault);
            self.announce(with, fault);
        }
    }

    /// Takes nothing more from `rank`. What it has sent on channels is still received.
    #[cold]
    pub(super) fn end(&mut self, rank: Rank, fault: Fault, is_news: bool) {
        self.changes = self.changes.wrapping_add(1);
        let peer = &mut self.peers[rank.index()];
        // One that left in good order has left no message halfway.
        let halfway = peer.arriving.map(|(slot, _)| self.slots[slot.index()].address);
        self.ended += usize::from(peer.end.replace(fault).is_none());
        peer.has_failed |= is_news;
        for address in addresses(self.table, rank) {
            self.stop(address, fault, self.entry(address).is_service);
            if !self.entry(address).is_service && (is_news || halfway == Some(address)) {
                self.write_off(address, fault);
                self.announce(address, fault);
            }
        }
        if self.is_alone() {
            self.waiters.wake_all(false);
        }
    }

    /// Starts again with a new incarnation of `rank`, which expects all its slots here to be free.
    #[cold]
    pub(super) fn restart(&mut self, rank: Rank) {
        for address in addresses(self.table, rank) {
            self.stop(address, Fault::Restarted, true);
            if !self.entry(address).is_service {
                self.write_off(address, Fault::Restarted);
                self.announce(address, Fault::Restarted);
            }
            let pair = self.pair(address);
            (pair.held, pair.read, pair.has_greeted, pair.agreement) = (0, 0, false, None);
        }
        let peer = &mut self.peers[rank.index()];
        self.ended -= usize::from(peer.end.is_some());
        *peer = Peer { callers: peer.callers, epoch: peer.epoch.wrapping_add(1), ..Peer::NEW };
    }

    /// Refuses all tasks from now on.
    #[cold]
    pub(super) fn shut(&mut self) {
        if !core::mem::replace(&mut self.is_shut, true) {
            self.waiters.wake_all(true);
        }
    }

    /// Reports one channel on which messages were lost, unless a send has.
    pub(super) fn check_losses(&mut self) -> Result<(), TaskError> {
        if !self.has_losses {
            return Ok(());
        }
        let table = self.table;
        for address in Rank::all(self.peers.len()).flat_map(|rank| addresses(table, rank)) {
            if let Some(fault) = self.pair(address).loss.take() {
                let (entry, rank) = (self.entry(address), Some(address.rank));
                return Err(TaskError { channel: entry.name, rank, cause: fault.on(entry) });
            }
        }
        self.has_losses = false;
        Ok(())
    }

    fn lose(&mut self, address: Address, fault: Fault) {
        (self.pair(address).loss, self.has_losses) = (Some(fault), true);
    }

    /// Ends a flush's wait for the peer's greeting, and says if messages had gone ahead of that.
    fn confirm(&mut self, address: Address) -> bool {
        let was_unconfirmed = core::mem::take(&mut self.pair(address).is_unconfirmed);
        self.peers[address.rank.index()].unconfirmed -= u16::from(was_unconfirmed);
        self.changes = self.changes.wrapping_add(1);
        was_unconfirmed
    }

    fn stop(&mut self, address: Address, fault: Fault, drops_received: bool) {
        let pair = *self.pair(address);
        self.vacate(pair.control());
        self.stop_sending(address, fault);
        if self.confirm(address) {
            self.lose(address, fault);
        }
        if drops_received {
            (0..).map_while(|index| pair.receiving(index)).for_each(|id| self.vacate(id));
        }
    }

    fn stop_sending(&mut self, address: Address, fault: Fault) {
        let pair = *self.pair(address);
        for id in (0..).map_while(|index| pair.sending(index)) {
            self.set_owed(id, false);
            match self.slots[id.index()].state {
                State::Outgoing(Outgoing::Message) if !self.slots[id.index()].is_awaited => {
                    self.vacate(id);
                    self.free(id);
                    self.lose(address, fault);
                }
                State::Outgoing(Outgoing::Cancel) => self.return_room(id),
                State::Outgoing(_) | State::Asked => self.settle(id, State::Failed(fault)),
                _ => {}
            }
        }
        self.waiters.wake_queue(self.room(address));
        self.waiters.wake_queue(self.greeting(address));
    }

    /// Counts a channel's messages that have had no credit as lost.
    fn write_off(&mut self, address: Address, fault: Fault) {
        let (entry, room, pair) = (self.entry(address), self.room(address), *self.pair(address));
        // A message that is kept for `recall` is not lost, and holds its permit until then.
        let sending = (0..).map_while(|index| pair.sending(index));
        let kept = sending.filter(|id| self.slots[id.index()].is_awaited).count();
        let spent = i32::from(entry.depth) - self.waiters.permits(room) as i32 - kept as i32;
        if spent > 0 && !entry.is_service {
            self.waiters.change_permits(room, spent);
            self.lose(address, fault);
        }
    }

    /// Tells the channel's receiver, after the messages that it has yet to read.
    fn announce(&mut self, address: Address, fault: Fault) {
        let entry = self.entry(address);
        let id = self.pair(address).news(fault, entry);
        self.vacate(id);
        self.deliver(id, State::News(fault));
    }
}
