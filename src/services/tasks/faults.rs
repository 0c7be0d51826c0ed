//! What becomes of the channels with a peer that disagrees, ends or restarts.

use super::error::TaskError;
use super::mux::{Mux, Peer, addresses};
use super::slots::{Address, Fault, Outgoing, State};
use crate::Rank;

impl Mux<'_> {
    /// Takes in what the peer's greeting says of one channel.
    #[cold]
    pub(super) fn agree(&mut self, with: Address, agreement: Result<(), Fault>) {
        self.pair(with).agreement = Some(agreement);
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
        let peer = &mut self.peers[rank.index()];
        // One that left in good order has left no message halfway.
        let halfway = peer.arriving.map(|(slot, _)| self.slots[slot.index()].address);
        peer.end = Some(fault);
        for address in addresses(self.table, rank) {
            self.stop(address, fault, self.entry(address).is_service);
            if !self.entry(address).is_service && (is_news || halfway == Some(address)) {
                self.announce(address, fault);
            }
        }
        self.changes = self.changes.wrapping_add(1);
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
        *peer = Peer { callers: peer.callers, epoch: peer.epoch.wrapping_add(1), ..Peer::NEW };
    }

    /// Refuses all tasks from now on.
    #[cold]
    pub(super) fn shut(&mut self) {
        if !core::mem::replace(&mut self.is_shut, true) {
            self.waiters.wake_all();
        }
    }

    /// Reports one channel on which messages were lost, unless a send has.
    pub(super) fn check_losses(&mut self) -> Result<(), TaskError> {
        let table = self.table;
        Rank::all(self.peers.len()).flat_map(|rank| addresses(table, rank)).try_for_each(
            |address| {
                let (entry, rank) = (self.entry(address), Some(address.rank));
                let cause = self.pair(address).loss.take().map(|fault| fault.on(entry));
                cause.map_or(Ok(()), |cause| Err(TaskError { channel: entry.name, rank, cause }))
            },
        )
    }

    fn stop(&mut self, address: Address, fault: Fault, drops_received: bool) {
        let pair = *self.pair(address);
        self.vacate(pair.control());
        self.stop_sending(address, fault);
        if drops_received {
            (0..).map_while(|index| pair.receiving(index)).for_each(|id| self.vacate(id));
        }
    }

    fn stop_sending(&mut self, address: Address, fault: Fault) {
        let pair = *self.pair(address);
        for id in (0..).map_while(|index| pair.sending(index)) {
            self.set_owed(id, false);
            match self.slots[id.index()].state {
                State::Outgoing(Outgoing::Message) => {
                    self.vacate(id);
                    self.free(id);
                    self.pair(address).loss = Some(fault);
                }
                State::Outgoing(_) | State::Asked => self.settle(id, State::Failed(fault)),
                _ => {}
            }
        }
        self.waiters.wake_queue(self.room(address));
        self.waiters.wake_queue(self.greeting(address));
    }

    /// Counts a channel's messages that have had no credit as lost.
    fn write_off(&mut self, address: Address, fault: Fault) {
        let (entry, room) = (self.entry(address), self.room(address));
        let spent = i32::from(entry.depth) - self.waiters.permits(room) as i32;
        if spent > 0 && !entry.is_service {
            self.waiters.change_permits(room, spent);
            self.pair(address).loss = Some(fault);
        }
    }

    /// Tells the channel's receiver, after the messages that it has yet to read.
    fn announce(&mut self, address: Address, fault: Fault) {
        let id = self.pair(address).news();
        self.vacate(id);
        self.deliver(id, State::News(fault));
    }
}
