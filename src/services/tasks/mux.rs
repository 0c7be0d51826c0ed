//! The multiplexer: the state of all channels, and what tasks do to it. It touches no lane.

use super::declaration::{Entry, Table};
use super::error::Cause;
use super::list::{Id, List};
use super::peer::Peer;
use super::slots::{Address, Claim, Fault, Outgoing, Pair, Slot, State};
use super::waiters::{Queue, Waiters};
use crate::Rank;

/// Why a task cannot go on.
#[derive(Clone, Copy, Debug)]
pub(super) enum Stop {
    /// It must wait for a permit, or else until it is woken by name.
    Blocked(Option<Queue>),
    /// It must wait for a message, and no other rank is left to send one.
    Deserted(Queue),
    Failed(Cause),
}

impl From<Cause> for Stop {
    #[inline]
    fn from(cause: Cause) -> Self {
        Stop::Failed(cause)
    }
}

/// What one future holds.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Ticket {
    pub waiter: Option<Id>,
    /// The slot of its call.
    pub call: Option<Id>,
    /// Whether it cannot wait, or can wait no longer.
    pub is_try: bool,
    /// The epoch that its peer was in when it began.
    epoch: Option<u32>,
}

/// What was first in an inbox.
#[derive(Clone, Copy, Debug)]
pub(super) struct Arrival {
    pub from: Rank,
    pub len: Result<usize, Cause>,
    pub request: Claim,
}

/// Its fields are for `faults.rs` and `records.rs`.
#[expect(missing_debug_implementations, reason = "it is public only for a sealed trait")]
pub struct Mux<'s> {
    pub(super) table: &'s Table,
    pub(super) peers: &'s mut [Peer],
    pub(super) inboxes: &'s mut [List],
    pairs: &'s mut [Pair],
    pub(super) slots: &'s mut [Slot],
    pub(super) bytes: &'s mut [u8],
    pub(super) waiters: Waiters<'s>,
    /// The rank for which the latest step of a task has left something to send.
    pub(super) touched: Option<Rank>,
    /// The calls of `run` that are under way.
    pub(super) runners: u32,
    /// How many peers have an `end`.
    pub(super) ended: usize,
    /// Counts whatever may end a wait, and wraps.
    pub(super) changes: u32,
    /// Whether tasks are refused, as this rank has left or is closing the router.
    pub(super) is_shut: bool,
    /// Whether any pair may have a loss, so that a flush seldom has to look at them all.
    pub(super) has_losses: bool,
}

impl<'s> Mux<'s> {
    pub(super) fn new(
        table: &'s Table,
        peers: &'s mut [Peer],
        inboxes: &'s mut [List],
        pairs: &'s mut [Pair],
        slots: &'s mut [Slot],
        bytes: &'s mut [u8],
        waiters: Waiters<'s>,
    ) -> Self {
        let (touched, runners, changes, is_shut) = (None, 0, 0, false);
        let mut mux = Mux {
            table,
            peers,
            inboxes,
            pairs,
            slots,
            bytes,
            waiters,
            touched,
            runners,
            changes,
            is_shut,
            has_losses: false,
            ended: 0,
        };
        for address in Rank::all(mux.peers.len()).flat_map(|rank| addresses(table, rank)) {
            mux.waiters.change_permits(mux.room(address), mux.entry(address).depth.into());
        }
        mux
    }

    #[inline]
    pub(super) fn entry(&self, address: Address) -> &'s Entry {
        &self.table[usize::from(address.channel)]
    }

    #[inline]
    pub(super) fn pair(&mut self, Address { channel, rank }: Address) -> &mut Pair {
        #[cfg(test)]
        super::list::VISITS.with(|visits| visits.update(|count| count + 1));
        &mut self.pairs[usize::from(channel) * self.peers.len() + rank.index()]
    }

    /// Its permits are the messages in the channel's inbox.
    #[inline]
    pub(super) fn unread(&self, channel: u16) -> Queue {
        Queue(u32::from(channel) * (2 * self.peers.len() as u32 + 1))
    }

    /// Its permits are the slots that are free at both ends.
    #[inline]
    pub(super) fn room(&self, address: Address) -> Queue {
        Queue(self.unread(address.channel).0 + 1 + u32::from(address.rank.0))
    }

    /// It has no permits. Its waiters are woken when the peer's greeting comes.
    pub(super) fn greeting(&self, address: Address) -> Queue {
        Queue(self.room(address).0 + self.peers.len() as u32)
    }

    /// Succeeds if the peer has agreed on the channel, and there is room for a message.
    pub(super) fn check_ready(&mut self, to: Address, ticket: &mut Ticket) -> Result<(), Stop> {
        self.find_room(to, ticket, true)?;
        self.waiters.offer(self.room(to));
        Ok(())
    }

    /// Queues a channel's message.
    #[inline]
    pub(super) fn send(
        &mut self,
        to: Address,
        ticket: &mut Ticket,
        message: &[u8],
    ) -> Result<Id, Stop> {
        // Only before it has gone can a buffer be given back.
        self.find_room(to, ticket, self.entry(to).is_owned())?;
        self.take_room(to, Outgoing::Message, message)
    }

    /// Has the message that was just queued in slot `id` kept, if it cannot be sent, for `recall`.
    pub(super) fn claim(&mut self, id: Id) -> Claim {
        let slot = &mut self.slots[id.index()];
        (slot.is_awaited, slot.serial) = (true, slot.serial.wrapping_add(1));
        Claim { slot: id, serial: slot.serial }
    }

    /// The state of a claim's slot, unless the message has gone or the caller has given up.
    pub(super) fn awaited(&self, claim: Claim) -> Option<State> {
        let slot = &self.slots[claim.slot.index()];
        (slot.is_awaited && slot.serial == claim.serial).then_some(slot.state)
    }

    /// Succeeds if all of a message is on the lane. Otherwise the peer will never get it.
    pub(super) fn recall(&mut self, claim: Claim) -> Result<(), Cause> {
        let Some(state) = self.awaited(claim) else { return Ok(()) };
        self.return_room(claim.slot);
        Err(match state {
            State::Failed(fault) => fault.on(self.entry(self.slots[claim.slot.index()].address)),
            _ if self.is_shut => Cause::Detached,
            _ => Cause::TimedOut,
        })
    }

    /// Queues a request, unless `ticket` has done so, and then waits for the reply.
    #[inline]
    pub(super) fn ask(
        &mut self,
        to: Address,
        ticket: &mut Ticket,
        request: &[u8],
    ) -> Result<(), Stop> {
        if ticket.call.is_none() {
            let waiter = self.waiters.enlist(&mut ticket.waiter)?;
            // A call at its deadline would take another's place only to give it up.
            ticket.is_try = false;
            self.find_room(to, ticket, false)?;
            let id = self.take_room(to, Outgoing::Request, request)?;
            (self.slots[id.index()].waiter, ticket.call) = (Some(waiter), Some(id));
            self.peers[to.rank.index()].callers += 1;
        }
        Err(Stop::Blocked(None))
    }

    #[inline]
    fn find_room(
        &mut self,
        to: Address,
        ticket: &mut Ticket,
        needs_agreement: bool,
    ) -> Result<(), Stop> {
        let ranks = self.peers.len();
        let peer = self.peers.get(to.rank.index()).ok_or(Cause::NoSuchRank { ranks })?;
        let has_restarted = *ticket.epoch.get_or_insert(peer.epoch) != peer.epoch;
        let end = peer.end.or(peer.is_gone.then_some(Fault::Gone));
        let pair = self.pair(to);
        let (loss, agreement) = (pair.loss.take(), pair.agreement);
        let fault = agreement.and_then(Result::err).or(end);
        if let Some(fault) = fault.or(has_restarted.then_some(Fault::Restarted)).or(loss) {
            return Err(fault.on(self.entry(to)).into());
        }
        self.greet(to);
        if needs_agreement && agreement.is_none() {
            return Err(Stop::Blocked(Some(self.greeting(to))));
        }
        let has_permit = self.waiters.has_permit(self.room(to), ticket.waiter, ticket.is_try);
        if has_permit { Ok(()) } else { Err(Stop::Blocked(Some(self.room(to)))) }
    }

    #[inline]
    fn take_room(&mut self, to: Address, kind: Outgoing, message: &[u8]) -> Result<Id, Stop> {
        let pair = &mut self.pairs[usize::from(to.channel) * self.peers.len() + to.rank.index()];
        // There is none if the peer has given credit for what was never sent.
        let id = pair.free.pop(self.slots).ok_or(Cause::Corrupt)?;
        self.waiters.change_permits(self.room(to), -1);
        self.post(id, kind, message);
        Ok(id)
    }

    /// Copies the reply to the call in `slot`, and gives its length.
    #[inline]
    pub(super) fn take_reply(&mut self, slot: Id, into: &mut [u8]) -> Result<usize, Stop> {
        match self.slots[slot.index()] {
            Slot { state: State::Answered, .. } => Ok(self.copy_out(slot, into)),
            Slot { state: State::Failed(fault), address, .. } => {
                Err(fault.on(self.entry(address)).into())
            }
            _ => Err(Stop::Blocked(None)),
        }
    }

    /// Ends a call, however far it has got. If the server has the request, the slot first tells it so.
    #[inline]
    pub(super) fn end_call(&mut self, id: Id) {
        let Slot { address, state, .. } = self.slots[id.index()];
        if state == State::Asked {
            self.vacate(id);
            self.enqueue(id, Outgoing::Cancel);
        } else {
            self.return_room(id);
        }
        let peer = &mut self.peers[address.rank.index()];
        peer.callers -= 1;
        if peer.owed > 0 {
            self.touched = Some(address.rank);
        }
    }

    /// Takes what is first in a channel's inbox, and copies it to `into`.
    #[inline]
    pub(super) fn receive(
        &mut self,
        channel: u16,
        ticket: &Ticket,
        into: &mut [u8],
    ) -> Result<Arrival, Stop> {
        let queue = self.unread(channel);
        let has_permit = self.waiters.has_permit(queue, ticket.waiter, ticket.is_try);
        let Some(id) = self.inboxes[usize::from(channel)].first().filter(|_| has_permit) else {
            let is_deserted = self.is_alone() && !self.is_private(channel);
            return Err(if is_deserted {
                Stop::Deserted(queue)
            } else {
                Stop::Blocked(Some(queue))
            });
        };
        let Slot { state, address, .. } = self.slots[id.index()];
        self.vacate(id);
        let len = if let State::News(fault) = state {
            Err(fault.on(self.entry(address)))
        } else if self.entry(address).is_service {
            self.slots[id.index()].state = State::Serving;
            Ok(self.copy_out(id, into))
        } else {
            self.pair(address).read += 1;
            self.credit_if_due(address);
            Ok(self.copy_out(id, into))
        };
        let request = Claim { slot: id, serial: self.slots[id.index()].serial };
        Ok(Arrival { from: address.rank, len, request })
    }

    /// Whether there were other ranks, and all have ended.
    #[inline]
    pub(super) fn is_alone(&self) -> bool {
        self.ended > 0 && self.ended + 1 >= self.peers.len()
    }

    /// Whether this rank, which is alone, has sent to itself on a channel that no other rank has used.
    #[cold]
    fn is_private(&self, channel: u16) -> bool {
        let pairs = &self.pairs[usize::from(channel) * self.peers.len()..];
        self.peers.iter().zip(pairs).all(|(peer, pair)| pair.has_greeted == peer.end.is_none())
    }

    /// Queues the answer to a request, if that can still be of use.
    #[inline]
    pub(super) fn answer(&mut self, request: Claim, answer: Result<&[u8], Fault>) {
        let Slot { state, serial, .. } = self.slots[request.slot.index()];
        if state == State::Serving && serial == request.serial {
            let kind = answer.map_or_else(Outgoing::Refusal, |_| Outgoing::Reply);
            self.post(request.slot, kind, answer.unwrap_or_default());
        }
    }

    /// Queues a channel's greeting, which comes before all else on it, once.
    #[inline]
    pub(super) fn greet(&mut self, to: Address) {
        if !core::mem::replace(&mut self.pair(to).has_greeted, true) {
            let id = self.pair(to).control();
            self.enqueue(id, Outgoing::Greeting);
        }
    }

    #[inline]
    pub(super) fn credit_if_due(&mut self, to: Address) {
        let (is_due, id) = (self.pair(to).is_credit_due(), self.pair(to).control());
        let is_listening = self.peers[to.rank.index()].end.is_none();
        if is_due && is_listening && self.slots[id.index()].state == State::Free {
            self.enqueue(id, Outgoing::Credit);
        }
    }

    /// A length over that of `into` tells the caller that the message does not decode.
    #[inline]
    fn copy_out(&self, id: Id, into: &mut [u8]) -> usize {
        let message = &self.bytes[self.slots[id.index()].message()];
        if let Some(into) = into.get_mut(..message.len()) {
            into.copy_from_slice(message);
        }
        message.len()
    }

    #[inline]
    fn post(&mut self, id: Id, kind: Outgoing, message: &[u8]) {
        let slot = &mut self.slots[id.index()];
        slot.len = message.len() as u32;
        self.bytes[slot.message()].copy_from_slice(message);
        self.enqueue(id, kind);
    }

    #[inline]
    fn enqueue(&mut self, id: Id, kind: Outgoing) {
        let slot = &mut self.slots[id.index()];
        let peer = &mut self.peers[slot.address.rank.index()];
        (slot.state, self.touched) = (State::Outgoing(kind), Some(slot.address.rank));
        peer.messages += u32::from(kind == Outgoing::Message);
        peer.answers += u32::from(matches!(kind, Outgoing::Reply | Outgoing::Refusal(_)));
        peer.outbox.push(self.slots, id);
    }

    /// Puts a message, or news, last in its channel's inbox.
    #[inline]
    pub(super) fn deliver(&mut self, id: Id, state: State) {
        let channel = self.slots[id.index()].address.channel;
        self.slots[id.index()].state = state;
        self.inboxes[usize::from(channel)].push(self.slots, id);
        self.waiters.change_permits(self.unread(channel), 1);
    }

    /// Takes a slot out of its outbox or inbox, and ends what is coming into it.
    #[inline]
    pub(super) fn vacate(&mut self, id: Id) {
        let slot = &mut self.slots[id.index()];
        let (address, peer) = (slot.address, &mut self.peers[slot.address.rank.index()]);
        peer.arriving.take_if(|(slot, _)| *slot == id);
        match core::mem::replace(&mut slot.state, State::Free) {
            State::Outgoing(kind) => {
                if peer.outbox.first() == Some(id) {
                    peer.sent = 0;
                }
                peer.messages -= u32::from(kind == Outgoing::Message);
                peer.answers -= u32::from(matches!(kind, Outgoing::Reply | Outgoing::Refusal(_)));
                peer.outbox.remove(self.slots, id);
            }
            State::Unread | State::News(_) => {
                self.inboxes[usize::from(address.channel)].remove(self.slots, id);
                self.waiters.change_permits(self.unread(address.channel), -1);
            }
            _ => {}
        }
    }

    /// Puts a sending slot that is vacant last among its pair's.
    #[inline]
    pub(super) fn free(&mut self, id: Id) {
        let slot = &mut self.slots[id.index()];
        let Address { channel, rank } = slot.address;
        slot.is_awaited = false;
        self.pairs[usize::from(channel) * self.peers.len() + rank.index()]
            .free
            .push(self.slots, id);
    }

    /// Frees a sending slot that needs no credit from the peer, and gives its permit back.
    #[inline]
    pub(super) fn return_room(&mut self, id: Id) {
        let address = self.slots[id.index()].address;
        self.vacate(id);
        self.free(id);
        if !self.entry(address).is_service {
            // The slots that are ahead of it may still be full at the peer.
            let place = usize::from(address.channel) * self.peers.len() + address.rank.index();
            self.pairs[place].free.move_last_to_front(self.slots);
        }
        self.waiters.change_permits(self.room(address), 1);
    }

    /// Ends a call, and wakes its caller.
    #[inline]
    pub(super) fn settle(&mut self, id: Id, state: State) {
        self.vacate(id);
        let slot = &mut self.slots[id.index()];
        slot.state = state;
        slot.waiter.into_iter().for_each(|waiter| self.waiters.wake(waiter));
    }

    #[inline]
    pub(super) fn set_owed(&mut self, id: Id, is_owed: bool) {
        let slot = &mut self.slots[id.index()];
        let peer = &mut self.peers[slot.address.rank.index()];
        peer.owed = peer.owed + u32::from(is_owed)
            - u32::from(core::mem::replace(&mut slot.is_owed, is_owed));
    }
}

/// Each channel with `rank`.
pub(super) fn addresses(table: &Table, rank: Rank) -> impl Iterator<Item = Address> + use<> {
    (0..table.len() as u16).map(move |channel| Address { channel, rank })
}
