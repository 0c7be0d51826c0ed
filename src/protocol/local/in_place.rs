//! Records that are written and read where they lie: in the ring, or in one chunk.

use super::rings::Local;
use super::table::Table;
use crate::memory::layout::Route;
use crate::memory::lines::Lines;
use crate::parts::chunk_pool::{ChunkName, Vacancy};
use crate::platform::Memory;
use crate::protocol::topology::Topology;
use crate::protocol::transport::{Fault, InPlace, Label, Place};
use crate::{Port, Tag};

impl<M: Memory, P: Port, T: Table> InPlace for Local<M, P, T> {
    fn in_place_limit(&self) -> usize {
        self.eager_limit(None).max(self.node.layout.chunk_size())
    }

    #[inline]
    fn reserve(&mut self, route: Route, len: usize) -> Result<Option<Place>, Fault> {
        if !self.is_reachable(route)? {
            return Ok(None);
        }
        let ring = self.node.outbox(route);
        let (place, lines) = if len <= ring.capacity() {
            (Place::Inline, ring.lines_for(len))
        } else {
            let Vacancy::Free(index) = self.find_chunk(route) else { return Ok(None) };
            (Place::Chunk(index), 1)
        };
        Ok(self.make_room(route, lines)?.then_some(place))
    }

    #[inline]
    fn write_in(&mut self, route: Route, place: Place, offset: usize, bytes: &[u8]) {
        let ring = self.node.outbox(route);
        let (node, channel) = self.open(route);
        match place {
            // Delivering will say so.
            _ if node.check_current().is_err() => {}
            Place::Inline => channel.sender.write(&node.memory, &ring, offset, bytes),
            Place::Chunk(index) => {
                node.memory.put(node.layout.chunk(node.rank(), index.into()).plus(offset), bytes);
            }
        }
    }

    #[inline]
    fn deliver(&mut self, route: Route, place: Place, tag: Tag, len: usize) -> Result<bool, Fault> {
        let ring = self.node.outbox(route);
        // A restart that was seen since the room was reserved has closed the ring.
        if !(self.is_reachable(route)? && self.channel(route).sender.has_room(1)) {
            return Ok(false);
        }
        let (place, lines) = match place {
            Place::Chunk(index) if len > 0 => {
                self.lend_chunk(route, &ring, ChunkName { index, len });
                (place, 1)
            }
            _ => (Place::Inline, ring.lines_for(len)),
        };
        let (node, channel) = self.open(route);
        let header = Label::short(tag).header(place, len);
        node.publish((route, &ring), &mut channel.sender, header, lines, &[][..]);
        Ok(true)
    }

    #[inline]
    fn read_in(&mut self, route: Route, place: Place, offset: usize, into: &mut [u8]) -> bool {
        let ring = self.node.inbox(route);
        let (node, channel) = self.open(route);
        match place {
            Place::Inline => channel.receiver.read_at(&node.memory, &ring, offset, into),
            Place::Chunk(index) => {
                node.memory.get(node.layout.chunk(route.peer, index.into()).plus(offset), into);
            }
        }
        place == Place::Inline || node.is_in_session(route.peer, &channel.receiver)
    }
}
