//! The records that routers exchange.
//!
//! A tag has the kind in its top four bits, and the channel below. A message's first record starts
//! with a [`Header`], and pieces follow until it is whole. Any other first record cuts it.

use core::num::NonZeroU64;

use zerocopy::IntoBytes;

use super::list::Id;
use super::mux::{Mux, addresses};
use super::slots::{Address, Fault, HEADER, Outgoing, Slot, State};
use crate::calls::MAX_BYTES;
use crate::{Rank, Tag};

/// The fingerprint and the address space.
const GREETING: u16 = 1;
/// The header's `len` is the number of messages that have been read.
const CREDIT: u16 = 2;
/// A channel's message, or a request.
const MESSAGE: u16 = 3;
const REPLY: u16 = 4;
/// In place of a reply. The header's `len` is the place of the reason in `REASONS`.
const REFUSAL: u16 = 5;
const PIECE: u16 = 6;
/// The header's `len` is the number of entries in the sender's table.
const TABLE_END: u16 = 7;
/// The sender's last record.
const CLOSE: u16 = 8;
/// The caller of the request that the header names has given up.
const CANCEL: u16 = 9;

const CHANNEL_BITS: u32 = 12;
const REASONS: [Fault; 3] = [Fault::Unanswered, Fault::Undecodable, Fault::TooLarge];

#[derive(Clone, Copy, Default)]
struct Header {
    index: u16,
    generation: u16,
    len: u32,
}

impl Header {
    #[inline]
    fn to_word(self) -> u64 {
        u64::from(self.index) | u64::from(self.generation) << 16 | u64::from(self.len) << 32
    }

    #[inline]
    fn from_word(word: u64) -> Header {
        Header { index: word as u16, generation: (word >> 16) as u16, len: (word >> 32) as u32 }
    }
}

/// The peer has sent what no router does.
#[derive(Clone, Copy, Debug)]
pub(super) struct Corrupt;

/// What the records go through.
pub(super) trait Wire {
    /// Names this rank's address space.
    fn address_space(&self) -> Option<NonZeroU64>;

    /// The most bytes in a record.
    fn limit(&self) -> usize;

    /// Sends a record, if there is room.
    fn send(&mut self, to: Rank, tag: Tag, bytes: &[u8]) -> Result<bool, Corrupt>;

    /// Takes the next record off the lane. If it fits `into`, copies it and gives its length.
    fn take(&mut self, from: Rank, into: &mut [u8]) -> Option<usize>;
}

#[inline]
fn tag(kind: u16, channel: u16) -> Tag {
    Tag(kind << CHANNEL_BITS | channel)
}

impl Mux<'_> {
    #[inline]
    pub(super) fn has_record_for(&self, to: Rank) -> bool {
        let peer = &self.peers[to.index()];
        !peer.has_been_sent_close
            && (peer.outbox.first().is_some() || peer.is_beyond_table || self.is_shut)
    }

    /// Sends the record that there is for `to`, and says if there was room.
    #[inline]
    pub(super) fn send_record(&mut self, wire: &mut impl Wire, to: Rank) -> Result<bool, Corrupt> {
        let peer = &mut self.peers[to.index()];
        let Some(id) = peer.outbox.first().filter(|_| peer.sent > 0 || !peer.is_beyond_table)
        else {
            return self.send_notice(wire, to);
        };
        let slot = self.slots[id.index()];
        let State::Outgoing(kind) = slot.state else { return Err(Corrupt) };
        let generation = slot.generation.wrapping_add((kind == Outgoing::Request).into());
        let header = Header { index: slot.index, generation, len: slot.len };
        let is_whole = match kind {
            Outgoing::Message | Outgoing::Request | Outgoing::Reply => {
                let (record, sent) =
                    (&mut self.bytes[slot.record(slot.len as usize)], peer.sent as usize);
                record[..HEADER].copy_from_slice(header.to_word().as_bytes());
                let first = if kind == Outgoing::Reply { REPLY } else { MESSAGE };
                let end = record.len().min(sent + wire.limit());
                if !wire.send(
                    to,
                    tag(if sent == 0 { first } else { PIECE }, slot.address.channel),
                    &record[sent..end],
                )? {
                    return Ok(false);
                }
                peer.sent = end as u32;
                end == record.len()
            }
            _ if self.send_control(wire, slot.address, kind, header)? => true,
            _ => return Ok(false),
        };
        if is_whole {
            self.vacate(id);
            match kind {
                Outgoing::Message => {
                    self.free(id);
                    let pair = self.pair(slot.address);
                    if pair.agreement.is_none() && !pair.is_unconfirmed {
                        pair.is_unconfirmed = true;
                        self.peers[to.index()].unconfirmed += 1;
                    }
                }
                Outgoing::Cancel => self.return_room(id),
                Outgoing::Request => {
                    (self.slots[id.index()].state, self.slots[id.index()].generation) =
                        (State::Asked, generation);
                    self.set_owed(id, true);
                }
                Outgoing::Greeting => self.credit_if_due(slot.address),
                _ => {}
            }
        }
        Ok(true)
    }

    fn send_control(
        &mut self,
        wire: &mut impl Wire,
        to: Address,
        kind: Outgoing,
        header: Header,
    ) -> Result<bool, Corrupt> {
        let mut send = |kind, bytes: &[u8]| wire.send(to.rank, tag(kind, to.channel), bytes);
        let with_len = |len: usize| Header { len: len as u32, ..header }.to_word();
        match kind {
            Outgoing::Credit => {
                let pair = self.pair(to);
                let is_sent = send(CREDIT, with_len(pair.read.into()).as_bytes())?;
                if is_sent {
                    pair.held -= core::mem::take(&mut pair.read);
                }
                Ok(is_sent)
            }
            Outgoing::Cancel => send(CANCEL, header.to_word().as_bytes()),
            Outgoing::Refusal(fault) => send(
                REFUSAL,
                with_len(REASONS.iter().position(|&it| it == fault).unwrap_or(0)).as_bytes(),
            ),
            _ => {
                let greeting =
                    [self.entry(to).fingerprint(), wire.address_space().map_or(0, u64::from)];
                wire.send(to.rank, tag(GREETING, to.channel), greeting.as_bytes())
            }
        }
    }

    /// Sends a record that is about no one channel.
    #[cold]
    fn send_notice(&mut self, wire: &mut impl Wire, to: Rank) -> Result<bool, Corrupt> {
        let peer = &mut self.peers[to.index()];
        let header = Header { len: self.table.len() as u32, ..Header::default() };
        let kind = if peer.is_beyond_table { TABLE_END } else { CLOSE };
        let is_sent = wire.send(to, tag(kind, 0), header.to_word().as_bytes())?;
        peer.is_beyond_table &= !is_sent;
        peer.has_been_sent_close = is_sent && kind == CLOSE;
        Ok(is_sent)
    }

    /// Takes the record from `rank` that has this `tag`, and starts with the word `start`.
    #[inline]
    pub(super) fn take_record(
        &mut self,
        wire: &mut impl Wire,
        rank: Rank,
        tag: Tag,
        start: u64,
    ) -> Result<(), Corrupt> {
        let (kind, header) = (tag.0 >> CHANNEL_BITS, Header::from_word(start));
        let from = Address { channel: tag.0 & ((1 << CHANNEL_BITS) - 1), rank };
        let halfway = self.peers[rank.index()].arriving.take();
        let arriving = match kind {
            MESSAGE | REPLY => self.slot_for(kind, from, header)?.map(|id| (id, 0)),
            PIECE => halfway,
            _ => return self.take_control(wire, kind, from, header),
        };
        let Some((id, had)) = arriving else {
            wire.take(rank, &mut []);
            return Ok(());
        };
        let slot = self.slots[id.index()];
        let rest = &mut self.bytes[slot.record(slot.len as usize)][had as usize..];
        let len = wire.take(rank, rest).ok_or(Corrupt)?;
        if len < rest.len() {
            self.peers[rank.index()].arriving = Some((id, had + len as u32));
        } else if slot.state == State::Asked {
            self.set_owed(id, false);
            self.settle(id, State::Answered);
        } else {
            self.deliver(id, State::Unread);
            if !self.entry(slot.address).is_service {
                self.pair(slot.address).held += 1;
                self.credit_if_due(slot.address);
            }
        }
        Ok(())
    }

    /// Makes ready the slot for a message, a reply or a refusal. `None` if nobody wants it.
    #[inline]
    fn slot_for(
        &mut self,
        kind: u16,
        from: Address,
        header: Header,
    ) -> Result<Option<Id>, Corrupt> {
        let Some(entry) = self.table.get(usize::from(from.channel)) else { return Ok(None) };
        let pair = *self.pair(from);
        if pair.agreement.ok_or(Corrupt)?.is_err() {
            return Ok(None);
        }
        let id =
            if kind == MESSAGE { pair.receiving(header.index) } else { pair.sending(header.index) };
        let id =
            id.filter(|_| kind == REFUSAL || header.len as usize <= entry.size).ok_or(Corrupt)?;
        let Slot { state, generation, serial, .. } = self.slots[id.index()];
        if kind == MESSAGE {
            if !entry.is_service && (state != State::Free || pair.held == entry.depth) {
                return Err(Corrupt);
            }
            // A request that is still there is one whose caller has given up.
            self.vacate(id);
            let slot = &mut self.slots[id.index()];
            (slot.generation, slot.serial) = (header.generation, serial.wrapping_add(1));
            slot.is_awaited = true;
            self.peers[from.rank.index()].has_no_callers = false;
        } else if generation != header.generation || state != State::Asked {
            // The rest of a long one still needs room.
            if generation == header.generation
                && (kind == REFUSAL || header.len as usize <= MAX_BYTES - HEADER)
            {
                self.set_owed(id, false);
            }
            return Ok(None);
        }
        self.slots[id.index()].len = header.len;
        Ok(Some(id))
    }

    fn take_control(
        &mut self,
        wire: &mut impl Wire,
        kind: u16,
        from: Address,
        header: Header,
    ) -> Result<(), Corrupt> {
        let mut words = [0u64; 2];
        wire.take(from.rank, words.as_mut_bytes()).ok_or(Corrupt)?;
        match (kind, self.table.get(usize::from(from.channel))) {
            (CREDIT, Some(entry)) if !entry.is_service => {
                let spent = u32::from(entry.depth) - self.waiters.permits(self.room(from));
                let credit = Some(header.len).filter(|&len| len <= spent).ok_or(Corrupt)?;
                self.waiters.change_permits(self.room(from), credit as i32);
            }
            (REFUSAL, _) => {
                let reason = *REASONS.get(header.len as usize).ok_or(Corrupt)?;
                if let Some(id) = self.slot_for(kind, from, header)? {
                    self.set_owed(id, false);
                    self.settle(id, State::Failed(reason));
                }
            }
            (GREETING, Some(entry)) if self.pair(from).agreement.is_none() => {
                let is_near = wire.address_space().is_some_and(|ours| ours.get() == words[1]);
                let agreement =
                    match (entry.is_owned() && !is_near, entry.fingerprint() == words[0]) {
                        (true, _) => Err(Fault::OtherAddressSpace),
                        (false, true) => Ok(()),
                        (false, false) => Err(Fault::Mismatch),
                    };
                self.greet(from);
                self.agree(from, agreement);
            }
            (GREETING, None) => self.peers[from.rank.index()].is_beyond_table = true,
            (TABLE_END, _) => {
                for address in addresses(self.table, from.rank).skip(header.len as usize) {
                    if self.pair(address).agreement.is_none() && self.pair(address).has_greeted {
                        self.agree(address, Err(Fault::Mismatch));
                    }
                }
            }
            // Ranks that disagree on the table may name a slot that is not here.
            (CANCEL, entry) => {
                if let Some(id) = entry.and_then(|_| self.pair(from).receiving(header.index)) {
                    let slot = &mut self.slots[id.index()];
                    slot.is_awaited &= slot.generation != header.generation;
                }
            }
            (CLOSE, _) => self.end(from.rank, Fault::Gone, false),
            _ => return Err(Corrupt),
        }
        Ok(())
    }
}
