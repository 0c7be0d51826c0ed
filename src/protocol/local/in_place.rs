//! Records that are written and read where they lie: in the fast box, or in one chunk.

use super::chunks::{ChunkName, Vacancy};
use super::fast_box::{self, Header, Kind};
use super::inbound::Place;
use super::{Local, Table};
use crate::memory::lines::Lines;
use crate::memory::parts::Data;
use crate::platform::Memory;
use crate::protocol::wire::Corrupt;
use crate::protocol::{Label, Route};
use crate::{Port, Tag};

impl<M: Memory, P: Port, T: Table> Local<M, P, T> {
    #[inline]
    pub(super) fn find_place(
        &mut self,
        route: Route,
        len: usize,
    ) -> Result<Option<Place>, Corrupt> {
        if !self.is_reachable(route) {
            return Ok(None);
        }
        let (place, lines) = if len <= fast_box::capacity(&self.layout) {
            (Place::FastBox, fast_box::lines(&self.layout, len))
        } else {
            let Vacancy::Free(index) = self.find_chunk(route) else { return Ok(None) };
            (Place::Chunk(index), 1)
        };
        Ok(self.make_room(route, lines)?.then_some(place))
    }

    #[inline]
    pub(super) fn write_in_place(&mut self, route: Route, place: Place, at: usize, bytes: &[u8]) {
        if let Place::Chunk(index) = place {
            let chunk = self.layout.chunk(self.rank, index.into());
            return self.memory.put(chunk.plus(at), bytes);
        }
        let (outbox, depth) = (self.outbox(route), self.layout.box_depth());
        if fast_box::lines(&self.layout, at + bytes.len()) > 1 {
            // These lines may never be published, or not all of them.
            self.channel(route).outbound.soil(depth);
        }
        let position = self.channel(route).outbound.position();
        let (start, until_wrap) = outbox.locate(position, at);
        let (before, after) = bytes.divide(until_wrap);
        self.memory.put(start, before);
        if !after.is_empty() {
            self.memory.put(outbox.locate(position, at + before.len()).0, after);
        }
    }

    #[inline]
    pub(super) fn publish_place(
        &mut self,
        route: Route,
        place: Place,
        tag: Tag,
        len: usize,
    ) -> bool {
        if !self.is_reachable(route) {
            return false;
        }
        let header = Header::new(Label::short(tag), len);
        match place {
            // Prompt credit brings the chunk back.
            Place::Chunk(index) if len > 0 => {
                self.publish_chunk(route, ChunkName { index, len }, header.with(Kind::URGENT));
            }
            _ => self.publish(route, fast_box::lines(&self.layout, len), header, &[][..]),
        }
        true
    }

    #[inline]
    pub(super) fn read_in_place(&mut self, route: Route, place: Place, at: usize, into: &mut [u8]) {
        if let Place::Chunk(index) = place {
            return self.memory.get(self.layout.chunk(route.peer, index.into()).plus(at), into);
        }
        let (inbox, position) = (self.inbox(route), self.channel(route).inbound.position());
        let (start, until_wrap) = inbox.locate(position, at);
        let (before, after) = into.split_at_mut(into.len().min(until_wrap));
        self.memory.get(start, before);
        if !after.is_empty() {
            self.memory.get(inbox.locate(position, at + before.len()).0, after);
        }
    }
}
