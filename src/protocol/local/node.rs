//! One rank's hold on its node's MPBs: moving a record through a ring, and waking the other end.

use core::ops::Deref;

use crate::memory::data::Data;
use crate::memory::flags::Signals;
use crate::memory::layout::{Layout, Ring};
use crate::memory::lines::Lines;
use crate::parts::chunk_pool::ChunkName;
use crate::parts::membership::{Membership, Peer};
use crate::parts::notifier::{self, Notifier};
use crate::parts::record::{Kind, SentFlag};
use crate::parts::ring_receiver::{Head, RingReceiver};
use crate::parts::ring_sender::RingSender;
use crate::platform::Memory;
use crate::protocol::transport::{Fault, Found, Label, Place, Receipt, Record};
use crate::{Port, Rank};

/// Whether a record of one line is sent without a call. A microcontroller would rather have the
/// code space.
pub(super) const HAS_FAST_PATH: bool = usize::BITS >= 64;

// In this order, as the loads of a Cortex-M0 reach only 32 to 128 bytes from the start.
#[repr(C)]
pub(super) struct Node<M, P, L> {
    pub memory: M,
    pub membership: Membership,
    pub notifier: Notifier,
    pub layout: L,
    pub port: P,
}

impl Label {
    /// The header of a record with this label, and with `remaining` bytes of its message to go.
    #[inline(always)]
    pub(super) fn header(self, place: Place, remaining: usize) -> (SentFlag, u32) {
        let kind = match place {
            Place::Chunk(_) => Kind::Chunk,
            Place::Inline if self.wants_receipt => Kind::Urgent,
            Place::Inline => Kind::Plain,
        };
        (SentFlag::new(self.tag, self.first, kind), remaining as u32)
    }
}

impl<M: Memory, P: Port, L: Deref<Target = Layout>> Node<M, P, L> {
    #[inline(always)]
    pub fn rank(&self) -> Rank {
        self.membership.rank()
    }

    /// Comes before every write, so that an endpoint whose rank has attached again makes none.
    #[cfg_attr(target_pointer_width = "64", inline(always))]
    pub fn check_current(&self) -> Result<(), Fault> {
        if self.membership.is_current(&self.memory) { Ok(()) } else { Err(Fault::Detached) }
    }

    /// Sends all of `data` in one line, if it fits, there is room, and both ranks are in good health.
    #[inline(always)]
    pub fn send_line(
        &self,
        ring: &Ring,
        (peer, sender): (&Peer, &mut RingSender),
        label: Label,
        data: impl Data,
    ) -> bool {
        if !(HAS_FAST_PATH && data.size() <= ring.line_capacity() && sender.has_room(ring, 1)) {
            return false;
        }
        let (ours, theirs) =
            (self.memory.focus(ring.ready.rank), self.memory.focus(ring.lines.rank));
        if !(self.membership.is_unmarked(&ours) && peer.is_reachable(&theirs, ring.lines.rank)) {
            return false;
        }
        let position = sender.position();
        sender.publish(&theirs, ring, label.header(Place::Inline, data.size()), 1, data);
        notifier::after_record((&ours, &theirs), &self.port, ring, position);
        true
    }

    /// Sends a record of `lines` lines, for which there is room.
    #[cfg_attr(target_pointer_width = "64", inline(always))]
    pub fn publish(
        &self,
        ring: &Ring,
        sender: &mut RingSender,
        header: (SentFlag, u32),
        lines: u16,
        bytes: impl Data,
    ) {
        let (theirs, position) = (self.memory.focus(ring.lines.rank), sender.position());
        sender.publish(&theirs, ring, header, lines, bytes);
        notifier::after_record((&self.memory, &theirs), &self.port, ring, position);
    }

    #[inline]
    pub fn read_credit(
        &self,
        ring: &Ring,
        (peer, sender): (&Peer, &mut RingSender),
    ) -> Result<Receipt, Fault> {
        let session = self.membership.session(peer);
        sender.read_credit(&self.memory, ring, session).map_err(|_| Fault::Corrupt)
    }

    #[inline]
    pub fn cut(&self, ring: &Ring, sender: &RingSender) {
        if self.check_current().is_ok() {
            sender.cut(&self.memory, ring);
            notifier::after_record(
                (&self.memory, &self.memory),
                &self.port,
                ring,
                sender.position(),
            );
        }
    }

    /// See [`Receive::recv`](crate::protocol::Receive::recv). `receiver` is open.
    #[inline(always)]
    pub fn recv(
        &mut self,
        ring: &Ring,
        receiver: &mut RingReceiver,
        into: &mut [u8],
        wants: impl FnOnce(&Record) -> bool,
    ) -> Result<Found, Fault> {
        let ours = self.memory.focus(ring.lines.rank);
        if !self.membership.is_current(&ours) {
            return Err(Fault::Detached);
        }
        let (flag, remaining) = match receiver.head(&ours, ring) {
            Head::Empty => return Ok(Found::Nothing),
            Head::Cut => return Ok(Found::Cut),
            Head::Record(flag, remaining) => (flag, remaining as usize),
        };
        let (len, place) = if flag.kind() == Kind::Chunk {
            let name = self.chunk_name(ring, receiver).filter(|name| name.len <= remaining);
            name.map(|name| (name.len, Place::Chunk(name.index))).ok_or(Fault::Corrupt)?
        } else {
            (remaining.min(ring.capacity()), Place::Inline)
        };
        let wants_receipt = flag.kind() != Kind::Plain;
        let label = Label { tag: flag.tag(), first: flag.is_first(), wants_receipt };
        let record = Record { label, remaining, len, place };
        if !wants(&record) {
            return Ok(Found::Left(record));
        }
        let into = into.split_at_mut(len.min(into.len())).0;
        let lines = if let Place::Chunk(index) = place {
            self.read_chunk(ring.ready.rank, index, into);
            1
        } else {
            receiver.read(&ours, ring, into);
            ring.lines_for(len)
        };
        drop(ours);
        if receiver.advance(ring, flag, lines) {
            self.return_credit(&{ *ring }, receiver);
        }
        Ok(Found::Taken(record))
    }

    #[inline(always)]
    fn chunk_name(&self, ring: &Ring, receiver: &RingReceiver) -> Option<ChunkName> {
        let mut name = [0; 4];
        receiver.read(&self.memory, ring, &mut name);
        ChunkName::from_bytes(name, &self.layout)
    }

    #[cfg_attr(target_pointer_width = "64", inline(never))]
    fn read_chunk(&self, sender: Rank, index: u8, into: &mut [u8]) {
        let chunk = self.layout.chunk(sender, index.into());
        self.memory.get_lines(chunk, into, self.layout.line_size());
    }

    #[cfg_attr(target_pointer_width = "64", inline(never))]
    fn return_credit(&mut self, ring: &Ring, receiver: &mut RingReceiver) {
        if self.notifier.count_credit(&self.port) {
            receiver.set(Signals::BUSY, true);
        }
        self.tell_sender(ring, receiver);
    }

    /// Writes the ready flag, and wakes the sender if it waits for that.
    pub fn tell_sender(&self, ring: &Ring, receiver: &mut RingReceiver) {
        if receiver.is_open() && self.check_current().is_ok() {
            let former = receiver.give_credit(&self.memory, ring);
            notifier::after_credit(&self.memory, &self.port, ring, former);
        }
    }

    /// Raises or lowers a signal, and tells the sender if that is a change.
    #[inline]
    pub fn signal(
        &self,
        ring: &Ring,
        receiver: &mut RingReceiver,
        signal: Signals,
        is_raised: bool,
    ) {
        if receiver.set(signal, is_raised) {
            self.tell_sender(ring, receiver);
        }
    }

    /// Answers a new incarnation of `rank`, once the rings from it have been opened.
    #[inline]
    pub fn greet(&self, rank: Rank, peer: &Peer) {
        self.membership.greet(&self.memory, &self.layout, rank, peer);
        notifier::after_news(&self.memory, &self.port, rank);
    }
}
