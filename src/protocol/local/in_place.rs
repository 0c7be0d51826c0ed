//! Records that are written and read where they lie: in the ring, or in one chunk.

use super::endpoint::Local;
use super::table::ChannelTable;
use crate::memory::layout::Route;
use crate::parts::record::{Fault, HEADER, Label, Place};
use crate::parts::{HAS_FAST_PATH, LINE, scrub};
use crate::platform::event::Event;
use crate::platform::{Address, Memory};
use crate::protocol::topology::Topology;
use crate::protocol::transport::{InPlace, Transmit};
use crate::{Port, Rank, Tag};

impl<M: Memory, P: Port, T: ChannelTable> Local<M, P, T> {
    /// Where `len` bytes from `offset` on lie in a chunk of `owner`.
    fn in_chunk(&self, owner: Rank, index: usize, offset: usize, len: usize) -> M::Location {
        let offset = (self.node.layout.chunk(index) + offset) as u32;
        self.node.lines().locate(Address { rank: owner, offset }, len)
    }
}

impl<M: Memory, P: Port, T: ChannelTable> InPlace for Local<M, P, T> {
    fn in_place_limit(&self) -> usize {
        self.eager_limit(None).max(self.node.layout.chunk_size())
    }

    #[inline]
    fn reserve(&mut self, route: Route, len: usize) -> Result<Option<Place>, Fault> {
        let epoch = self.channel(route).state.epoch;
        let (node, channel) = self.open(route);
        let lines = node.on(&node.outbox(route)).lines_for(HEADER + len);
        if !(HAS_FAST_PATH
            && node.on(&node.outbox(route)).holds(len)
            && channel.may_send(node, node.mpb(route.peer))
            && channel.has_room(lines))
        {
            self.refresh(route)?;
        }
        // A restart must be reported first.
        if !self.channel(route).state.is_up() || self.channel(route).state.epoch != epoch {
            return Ok(None);
        }
        let (mut place, mut size) = (Place::INLINE, HEADER + len);
        if len > self.eager_limit(Some(route.lane)) {
            let Some(chunk @ Place(1..)) = self.find_chunk(route) else { return Ok(None) };
            (place, size) = (chunk, HEADER);
        }
        let (node, channel) = self.open(route);
        let lines = node.on(&node.outbox(route)).lines_for(size);
        let has_room = channel.has_room(lines);
        (!has_room).then(|| node.port.trace(Event::Full(route.peer)));
        self.reserved = (channel.producer, lines);
        Ok(has_room.then_some(place))
    }

    #[inline]
    fn write_in(&mut self, route: Route, place: Place, offset: usize, bytes: &[u8]) {
        let (_, lines) = self.reserved;
        let (node, channel) = self.open(route);
        match place.chunk() {
            // Delivering will say so.
            _ if node.check_current().is_err() => {}
            None => {
                let outbox = node.outbox(route);
                channel.write(node.on(&outbox), HEADER + offset, bytes);
                if lines > 1 {
                    let room = channel.spoil_room(node.on(&outbox));
                    self.chunks.extend(route, room);
                }
            }
            Some(index) => {
                let at = self.in_chunk(self.node.rank, index, offset, bytes.len());
                self.node.lines().put(at, bytes);
            }
        }
    }

    #[inline]
    fn deliver(&mut self, route: Route, place: Place, tag: Tag, len: usize) -> Result<bool, Fault> {
        let (producer, reserved) = self.reserved;
        let (node, channel) = self.open(route);
        // The receiver polls the line that has just been written, so its stamp must follow soon.
        if HAS_FAST_PATH
            && (place, reserved) == (Place::INLINE, 1)
            && channel.may_send(node, node.mpb(route.peer))
            && channel.producer.position() == producer.position()
        {
            channel.send_written(node.on(&node.outbox(route)), tag, len);
            return Ok(true);
        }
        self.node.check_current()?;
        self.watch_peer(route.peer);
        let (node, channel) = self.open(route);
        // A restart that was seen since the room was reserved has closed the ring.
        if channel.producer.position() != producer.position() || channel.state.is_gone() {
            return Ok(false);
        }
        let regained = (producer.room() - channel.producer.room()) / LINE;
        channel.producer = producer;
        let outbox = node.outbox(route);
        let used = node.on(&outbox).lines_for(HEADER + len).min(reserved) - 1;
        scrub(node.on(&outbox), producer.position().plus(used * LINE), reserved - used);
        if regained > 0 {
            self.chunks.repay(route, regained as u16);
        }
        let place = if len > 0 { place } else { Place::INLINE };
        Ok(self.send_from(route, Label::short(tag), (place, len), &[][..]).is_some())
    }

    #[inline]
    fn read_in(&mut self, route: Route, place: Place, offset: usize, into: &mut [u8]) -> bool {
        if let Some(index) = place.chunk() {
            self.node.lines().get(self.in_chunk(route.peer, index, offset, into.len()), into);
        }
        let (node, channel) = self.open(route);
        let inbox = node.inbox(route);
        if place == Place::INLINE {
            channel.read_at(node.on(&inbox), HEADER + offset, into);
        }
        place == Place::INLINE || channel.is_in_session(node.on(&inbox))
    }
}
