//! The multiplexer: the state of all channels, and what tasks do to it. It touches no lane.

use super::declaration::{Entry, Table};
use super::error::Cause;
use super::list::{Id, List};
use super::slots::{Address, Fault, Outgoing, Pair, Slot, State};
use super::waiters::{Queue, Waiters};
use crate::Rank;

/// All channels between this rank and one peer.
#[derive(Clone, Copy, Debug)]
pub(super) struct Peer {
    /// One message at a time goes over the lane. So many bytes of the first have gone, with its header.
    pub outbox: List,
    pub sent: u32,
    /// The slot of the message that is coming, and the bytes that it has so far, with its header.
    pub arriving: Option<(Id, u32)>,
    /// How many of the outbox's slots hold a channel's message, and how many an answer.
    pub messages: u32,
    pub answers: u32,
    /// The callers that wait for it, and the replies that it owes.
    pub callers: u32,
    pub owed: u32,
    /// Whether this rank has said that no caller waits for the replies that are owed, and whether the
    /// peer has.
    pub is_refusing: bool,
    pub is_refused: bool,
    /// Whether a sleeper has asked it for credit since the last record was sent.
    pub has_waited: bool,
    /// Counts its restarts.
    pub epoch: u32,
    /// Whether it is marked, though some of what it sent may have yet to be taken.
    pub is_gone: bool,
    /// Why nothing more is taken from it.
    pub end: Option<Fault>,
    /// Whether it has greeted a channel that is beyond the table, and has yet to be told so.
    pub is_beyond_table: bool,
    pub has_been_sent_close: bool,
}

impl Peer {
    pub const NEW: Peer = Peer {
        outbox: List::EMPTY,
        sent: 0,
        arriving: None,
        messages: 0,
        answers: 0,
        callers: 0,
        owed: 0,
        is_refusing: false,
        is_refused: false,
        has_waited: false,
        epoch: 0,
        is_gone: false,
        end: None,
        is_beyond_table: false,
        has_been_sent_close: false,
    };

    /// Whether all that anybody waits for has gone to the lane.
    pub fn is_flushed(&self) -> bool {
        self.messages == 0 && (self.answers == 0 || self.is_refused)
    }
}

/// Why a task cannot go on.
#[derive(Clone, Copy, Debug)]
pub(super) enum Stop {
    /// It must wait for a permit, or else until it is woken by name.
    Blocked(Option<Queue>),
    Failed(Cause),
}

impl From<Cause> for Stop {
    #[cfg_attr(target_pointer_width = "64", inline(always))]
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
    /// The epoch that its peer was in when it began.
    epoch: Option<u32>,
}

/// What was first in an inbox.
#[derive(Clone, Copy, Debug)]
pub(super) struct Arrival {
    pub from: Rank,
    pub len: Result<usize, Cause>,
    pub request: Request,
}

/// Names a request for as long as its caller has made no other through that slot.
#[derive(Clone, Copy, Debug)]
pub(super) struct Request {
    slot: Id,
    serial: u32,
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
    /// Counts whatever may end a wait, and wraps.
    pub(super) changes: u32,
    /// Whether tasks are refused, as this rank has left or is closing the router.
    pub(super) is_shut: bool,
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
        };
        for address in Rank::all(mux.peers.len()).flat_map(|rank| addresses(table, rank)) {
            mux.waiters.change_permits(mux.room(address), mux.entry(address).depth.into());
        }
        mux
    }

    #[cfg_attr(target_pointer_width = "64", inline(always))]
    pub(super) fn entry(&self, address: Address) -> &'s Entry {
        &self.table[usize::from(address.channel)]
    }

    #[cfg_attr(target_pointer_width = "64", inline(always))]
    pub(super) fn pair(&mut self, Address { channel, rank }: Address) -> &mut Pair {
        &mut self.pairs[usize::from(channel) * self.peers.len() + rank.index()]
    }

    /// Its permits are the messages in the channel's inbox.
    #[cfg_attr(target_pointer_width = "64", inline(always))]
    pub(super) fn unread(&self, channel: u16) -> Queue {
        Queue(u32::from(channel) * (2 * self.peers.len() as u32 + 1))
    }

    /// Its permits are the slots that are free at both ends.
    #[cfg_attr(target_pointer_width = "64", inline(always))]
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
        // It takes no permit, so the next in the queue may.
        self.waiters.change_permits(self.room(to), 0);
        Ok(())
    }

    /// Queues a channel's message.
    #[cfg_attr(target_pointer_width = "64", inline(always))]
    pub(super) fn send(
        &mut self,
        to: Address,
        ticket: &mut Ticket,
        message: &[u8],
    ) -> Result<(), Stop> {
        // Only before it has gone can a buffer be given back.
        self.find_room(to, ticket, self.entry(to).is_owned())?;
        self.take_room(to, Outgoing::Message, message).map(drop)
    }

    /// Queues a request, unless `ticket` has done so, and then waits for the reply.
    #[cfg_attr(target_pointer_width = "64", inline(always))]
    pub(super) fn ask(
        &mut self,
        to: Address,
        ticket: &mut Ticket,
        request: &[u8],
    ) -> Result<(), Stop> {
        if ticket.call.is_none() {
            let waiter = self.waiters.enlist(&mut ticket.waiter)?;
            self.find_room(to, ticket, false)?;
            let id = self.take_room(to, Outgoing::Request, request)?;
            (self.slots[id.index()].waiter, ticket.call) = (Some(waiter), Some(id));
            self.peers[to.rank.index()].callers += 1;
        }
        Err(Stop::Blocked(None))
    }

    #[cfg_attr(target_pointer_width = "64", inline(always))]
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
        let has_permit = self.waiters.has_permit(self.room(to), ticket.waiter);
        if has_permit { Ok(()) } else { Err(Stop::Blocked(Some(self.room(to)))) }
    }

    #[cfg_attr(target_pointer_width = "64", inline(always))]
    fn take_room(&mut self, to: Address, kind: Outgoing, message: &[u8]) -> Result<Id, Stop> {
        let pair = &mut self.pairs[usize::from(to.channel) * self.peers.len() + to.rank.index()];
        // There is none if the peer has given credit for what was never sent.
        let id = pair.free.pop(self.slots).ok_or(Cause::Corrupt)?;
        self.waiters.change_permits(self.room(to), -1);
        self.post(id, kind, message);
        Ok(id)
    }

    /// Copies the reply to the call in `slot`, and gives its length.
    #[cfg_attr(target_pointer_width = "64", inline(always))]
    pub(super) fn take_reply(&mut self, slot: Id, into: &mut [u8]) -> Result<usize, Stop> {
        match self.slots[slot.index()] {
            Slot { state: State::Answered, .. } => Ok(self.copy_out(slot, into)),
            Slot { state: State::Failed(fault), address, .. } => {
                Err(fault.on(self.entry(address)).into())
            }
            _ => Err(Stop::Blocked(None)),
        }
    }

    /// Frees the slot of a call, however far that has got.
    #[cfg_attr(target_pointer_width = "64", inline(always))]
    pub(super) fn end_call(&mut self, id: Id) {
        let address = self.slots[id.index()].address;
        self.vacate(id);
        self.free(id);
        self.waiters.change_permits(self.room(address), 1);
        let peer = &mut self.peers[address.rank.index()];
        peer.callers -= 1;
        if peer.owed > 0 {
            self.touched = Some(address.rank);
        }
    }

    /// Takes what is first in a channel's inbox, and copies it to `into`.
    #[cfg_attr(target_pointer_width = "64", inline(always))]
    pub(super) fn receive(
        &mut self,
        channel: u16,
        ticket: &Ticket,
        into: &mut [u8],
    ) -> Result<Arrival, Stop> {
        let has_permit = self.waiters.has_permit(self.unread(channel), ticket.waiter);
        let id = self.inboxes[usize::from(channel)].first().filter(|_| has_permit);
        let id = id.ok_or(Stop::Blocked(Some(self.unread(channel))))?;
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
        let request = Request { slot: id, serial: self.slots[id.index()].serial };
        Ok(Arrival { from: address.rank, len, request })
    }

    /// Queues the answer to a request, if that can still be of use.
    #[cfg_attr(target_pointer_width = "64", inline(always))]
    pub(super) fn answer(&mut self, request: Request, answer: Result<&[u8], Fault>) {
        let Slot { state, serial, .. } = self.slots[request.slot.index()];
        if state == State::Serving && serial == request.serial {
            let kind = answer.map_or_else(Outgoing::Refusal, |_| Outgoing::Reply);
            self.post(request.slot, kind, answer.unwrap_or_default());
        }
    }

    /// Queues a channel's greeting, which comes before all else on it, once.
    #[cfg_attr(target_pointer_width = "64", inline(always))]
    pub(super) fn greet(&mut self, to: Address) {
        if !core::mem::replace(&mut self.pair(to).has_greeted, true) {
            let id = self.pair(to).control();
            self.enqueue(id, Outgoing::Greeting);
        }
    }

    #[cfg_attr(target_pointer_width = "64", inline(always))]
    pub(super) fn credit_if_due(&mut self, to: Address) {
        let (is_due, id) = (self.pair(to).is_credit_due(), self.pair(to).control());
        let is_listening = self.peers[to.rank.index()].end.is_none();
        if is_due && is_listening && self.slots[id.index()].state == State::Free {
            self.enqueue(id, Outgoing::Credit);
        }
    }

    /// A length over that of `into` tells the caller that the message does not decode.
    #[cfg_attr(target_pointer_width = "64", inline(always))]
    fn copy_out(&self, id: Id, into: &mut [u8]) -> usize {
        let message = &self.bytes[self.slots[id.index()].message()];
        if let Some(into) = into.get_mut(..message.len()) {
            into.copy_from_slice(message);
        }
        message.len()
    }

    #[cfg_attr(target_pointer_width = "64", inline(always))]
    fn post(&mut self, id: Id, kind: Outgoing, message: &[u8]) {
        let slot = &mut self.slots[id.index()];
        slot.len = message.len() as u32;
        self.bytes[slot.message()].copy_from_slice(message);
        self.enqueue(id, kind);
    }

    #[cfg_attr(target_pointer_width = "64", inline(always))]
    fn enqueue(&mut self, id: Id, kind: Outgoing) {
        let slot = &mut self.slots[id.index()];
        let peer = &mut self.peers[slot.address.rank.index()];
        (slot.state, self.touched) = (State::Outgoing(kind), Some(slot.address.rank));
        peer.messages += u32::from(kind == Outgoing::Message);
        peer.answers += u32::from(matches!(kind, Outgoing::Reply | Outgoing::Refusal(_)));
        peer.outbox.push(self.slots, id);
    }

    /// Puts a message, or news, last in its channel's inbox.
    #[cfg_attr(target_pointer_width = "64", inline(always))]
    pub(super) fn deliver(&mut self, id: Id, state: State) {
        let channel = self.slots[id.index()].address.channel;
        self.slots[id.index()].state = state;
        self.inboxes[usize::from(channel)].push(self.slots, id);
        self.waiters.change_permits(self.unread(channel), 1);
    }

    /// Takes a slot out of its outbox or inbox, and ends what is coming into it.
    #[cfg_attr(target_pointer_width = "64", inline(always))]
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

    /// Puts a sending slot that is vacant back among its pair's.
    #[cfg_attr(target_pointer_width = "64", inline(always))]
    pub(super) fn free(&mut self, id: Id) {
        let Address { channel, rank } = self.slots[id.index()].address;
        self.pairs[usize::from(channel) * self.peers.len() + rank.index()]
            .free
            .push(self.slots, id);
    }

    /// Ends a call, and wakes its caller.
    #[cfg_attr(target_pointer_width = "64", inline(always))]
    pub(super) fn settle(&mut self, id: Id, state: State) {
        self.vacate(id);
        let slot = &mut self.slots[id.index()];
        slot.state = state;
        slot.waiter.into_iter().for_each(|waiter| self.waiters.wake(waiter));
    }

    #[cfg_attr(target_pointer_width = "64", inline(always))]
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
