//! The receiver's half of a lane: records and credit.

use super::chunks::ChunkName;
use super::fast_box::{self, FastBox, Kind};
use super::{Channel, Local, Table};
use crate::Port;
use crate::memory::flags::{Position, Signals};
use crate::memory::lines::Lines;
use crate::platform::Memory;
use crate::protocol::wire::{Corrupt, Label, Record, Route};

#[derive(Clone, Copy, Debug)]
pub(super) struct Inbound {
    /// Where the next record is expected.
    position: Position,
    /// Whether the sender has opened the box. Until then it may hold anything.
    is_open: bool,
}

impl Inbound {
    pub const fn at(position: Position) -> Self {
        Inbound { position, is_open: false }
    }

    #[inline]
    pub fn position(self) -> Position {
        self.position
    }

    #[inline]
    pub fn is_open(self) -> bool {
        self.is_open
    }
}

impl Channel {
    /// Moves past a record of `lines` lines, and says if its sender must now be given credit.
    #[inline(always)]
    pub(super) fn pass(&mut self, lines: u16, label: Label, half: u16) -> bool {
        self.inbound.position = self.inbound.position.plus(lines);
        if label.first {
            // The next credit carries this, and only from then on could the sender misread it.
            self.flag.signals.remove(Signals::REFUSING);
        }
        label.wants_receipt || self.inbound.position.since(self.flag.credit) >= half
    }
}

/// Where a record's bytes are.
#[derive(Clone, Copy, Debug)]
pub enum Place {
    FastBox,
    Chunk(u8),
}

impl<M: Memory, P: Port, T: Table> Local<M, P, T> {
    #[inline]
    pub(super) fn inbox(&self, route: Route) -> FastBox {
        FastBox::new(&self.layout, self.rank, route.peer, route.lane)
    }

    #[inline]
    fn is_open(&mut self, route: Route) -> bool {
        if !self.channel(route).inbound.is_open && self.channel(route).is_connected {
            let is_open = self.read_flag(route).signals.contains(Signals::OPEN);
            self.channel(route).inbound.is_open = is_open;
        }
        self.channel(route).inbound.is_open
    }

    #[inline]
    pub(super) fn next_record(&mut self, route: Route) -> Result<Option<Record<Place>>, Corrupt> {
        if !self.is_open(route) {
            return Ok(None);
        }
        let (inbox, position) = (self.inbox(route), self.channel(route).inbound.position);
        let Some(header) = inbox.poll(&self.memory, position) else { return Ok(None) };
        let remaining = header.remaining as usize;
        let (len, place) = if header.kind().contains(Kind::CHUNK) {
            let mut name = [0; 4];
            inbox.drain_first_line(&self.memory, position, &mut name);
            let name = ChunkName::from_bytes(name, &self.layout)
                .filter(|name| name.len <= remaining)
                .ok_or(Corrupt(route.peer))?;
            (name.len, Place::Chunk(name.index))
        } else {
            (remaining.min(fast_box::capacity(&self.layout)), Place::FastBox)
        };
        Ok(Some(Record { label: header.label(), remaining, len, place }))
    }

    #[inline]
    pub(super) fn take_record(&mut self, route: Route, record: &Record<Place>, into: &mut [u8]) {
        let position = self.channel(route).inbound.position;
        let lines = match record.place {
            Place::FastBox => {
                self.inbox(route).drain(&self.memory, position, into);
                fast_box::lines(&self.layout, record.len)
            }
            Place::Chunk(index) => {
                let chunk = self.layout.chunk(route.peer, index.into());
                self.memory.get_lines(chunk, into, self.layout.line_size());
                1
            }
        };

        let half = fast_box::half(&self.layout);
        if self.channel(route).pass(lines, record.label, half) {
            self.write_flag(route);
        }
    }
}
