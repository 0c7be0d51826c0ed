//! The link as a transport. The peer of a route is a rank's place in the pools.

use super::Datagrams;
use super::pools::PoolStorage;
use super::remote::{Remote, StreamId};
use crate::Tag;
use crate::memory::data::Data;
use crate::parts::peer_state::PeerState;
use crate::parts::record::{Fault, Label, Receipt};
use crate::protocol::{Decision, InPlace, Peers, Place, Receive, Record, Route, Transmit};

impl From<Route> for StreamId {
    #[inline]
    fn from(route: Route) -> StreamId {
        StreamId { peer: route.peer.index(), lane: route.lane.index() }
    }
}

impl<D: Datagrams, S: PoolStorage> Peers for Remote<D, S> {
    #[inline]
    fn peer_state(&mut self, route: Route) -> &mut PeerState {
        &mut self.stream(route.into()).state
    }
}

impl<D: Datagrams, S: PoolStorage> Transmit for Remote<D, S> {
    #[inline(never)]
    fn send(&mut self, route: Route, label: Label, rest: impl Data) -> Option<u32> {
        self.reserve(route, 0).ok()??;
        // A first record that carried the whole of a long message would not wait for its receipt.
        let id = route.into();
        let limit = if label.is_first() { 1 } else { self.batch_limit(id) };
        let (mut left, mut count) = (rest, 0);
        while count == 0 || count < limit && left.size() > 0 {
            let (piece, after) = left.divide(self.capacity());
            let (piece, len) = (piece.parts(), piece.size());
            let (head, body) = self.next_payload(id)[..len].split_at_mut(piece.head.len());
            head.copy_from_slice(piece.head);
            body.copy_from_slice(piece.body);
            self.queue_segment(id, label, len, left.size());
            (left, count) = (after, count + 1);
        }
        self.send_queued(id, count as u32);
        Some((rest.size() - left.size()) as u32)
    }

    fn refresh(&mut self, _: Route) -> Result<(), Fault> {
        Ok(())
    }

    fn receipt(&mut self, route: Route) -> Receipt {
        self.until_step = 0;
        self.stream_receipt(route.into())
    }

    fn cut(&mut self, route: Route) {
        self.cut_stream(route.into());
    }
}

impl<D: Datagrams, S: PoolStorage> Receive for Remote<D, S> {
    #[inline(never)]
    fn head(&mut self, route: Route) -> Result<Record, Fault> {
        self.next_record(route.into())?.ok_or_else(|| {
            self.until_step = 0;
            if self.stream(route.into()).inward.was_cut {
                Fault::Aborted
            } else {
                Fault::WouldBlock
            }
        })
    }

    #[inline(never)]
    fn pass(&mut self, route: Route, record: &Record, decision: Decision, into: &mut [u8]) -> bool {
        let mut len = record.len.min(into.len());
        if decision != Decision::Take {
            self.refuse_stream(route.into());
            len = 0;
        }
        self.take(route.into(), record, &mut into[..len]);
        true
    }
}

impl<D: Datagrams, S: PoolStorage> InPlace for Remote<D, S> {
    fn in_place_limit(&self) -> usize {
        self.terms.eager_limit.get() as usize
    }

    fn reserve(&mut self, route: Route, _: usize) -> Result<Option<Place>, Fault> {
        let has_room = self.has_room(route.into());
        self.until_step *= u16::from(has_room);
        Ok(has_room.then_some(Place::INLINE))
    }

    fn write_in(&mut self, route: Route, _: Place, offset: usize, bytes: &[u8]) {
        self.next_payload(route.into())[offset..][..bytes.len()].copy_from_slice(bytes);
    }

    fn deliver(&mut self, route: Route, _: Place, tag: Tag, len: usize) -> Result<bool, Fault> {
        // The step that ended the reservation may have brought news of a restart.
        let is_well = self.peer_state(route).is_untroubled();
        if is_well {
            self.send_segment(route.into(), Label::short(tag), len, len);
        }
        Ok(is_well)
    }

    fn read_in(&mut self, route: Route, _: Place, offset: usize, into: &mut [u8]) -> bool {
        into.copy_from_slice(&self.front(route.into()).1[offset..][..into.len()]);
        true
    }
}
