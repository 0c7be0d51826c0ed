//! Sends each record by the way that leads to its rank.

use core::ops::Range;
use core::time::Duration;

use super::{Linked, Seat};
use crate::link::remote::StreamId;
use crate::link::stream::NEVER;
use crate::link::{Datagrams, Storage};
use crate::memory::layout::{LaneId, Layout};
use crate::memory::parts::Data;
use crate::protocol::standing::Standing;
use crate::protocol::wire::Corrupt;
use crate::protocol::wire::Receipt;
use crate::protocol::{Express, Label, Record, Route, ServiceState, Wire};
use crate::{Rank, Source, Tag, Wait};

/// The longest sleep of a rank that no datagram can wake.
const NAP: Duration = Duration::from_micros(500);

impl<W: Wire, D: Datagrams, S: Storage> Wire for Linked<W, D, S> {
    type Port = W::Port;
    /// `None` is a segment.
    type Place = Option<W::Place>;

    #[inline]
    fn port(&self) -> &W::Port {
        self.local.port()
    }

    #[inline]
    fn port_mut(&mut self) -> &mut W::Port {
        self.local.port_mut()
    }

    #[inline]
    fn layout(&self) -> &Layout {
        self.local.layout()
    }

    #[inline]
    fn rank(&self) -> Rank {
        self.rank
    }

    #[inline]
    fn ranks(&self) -> usize {
        self.ranks.into()
    }

    fn rank_in_node(&self) -> Rank {
        self.local.rank()
    }

    fn is_local(&self, rank: Rank) -> bool {
        matches!(self.seats[rank.index()], Seat::Here(_))
    }

    #[inline]
    fn eager_limit(&self) -> usize {
        self.remote
            .as_ref()
            .map_or(self.local.eager_limit(), |it| it.terms.eager_limit.get() as usize)
    }

    fn in_place_limit(&self) -> usize {
        if self.remote.is_some() { self.eager_limit() } else { self.local.in_place_limit() }
    }

    fn records_per_lane(&self) -> u16 {
        self.local.records_per_lane().max(self.remote.as_ref().map_or(0, |it| it.window as u16))
    }

    #[inline(always)]
    fn standing(&mut self, route: Route) -> &mut Standing {
        by_seat!(self, route => self.local.standing(route), (remote, id) => &mut remote.stream(id).standing)
    }

    #[inline]
    fn turn(&mut self, lane: LaneId) -> &mut Rank {
        self.local.turn(lane)
    }

    #[inline]
    fn service_state(&mut self) -> &mut ServiceState {
        self.local.service_state()
    }

    fn offer(
        &mut self,
        route: Route,
        label: Label,
        rest: impl Data,
    ) -> Result<Option<usize>, Corrupt> {
        if self.must_hold_back(route.lane) {
            return Ok(None);
        }
        let blame = Corrupt(route.peer);
        by_seat!(self, route => self.local.offer(route, label, rest).map_err(|_| blame), (remote, id) => {
            if !remote.has_room(id) {
                self.until_step = 0;
                return Ok(None);
            }
            let (piece, _) = rest.divide(remote.capacity());
            let piece = piece.parts();
            let (head, body) = remote.next_payload(id)[..piece.size()].split_at_mut(piece.head.len());
            head.copy_from_slice(piece.head);
            body.copy_from_slice(piece.body);
            self.send_segment(id, label, piece.size(), rest.size());
            Ok(Some(piece.size()))
        })
    }

    #[inline(always)]
    fn send_express(&mut self, route: Route, label: Label, data: &[u8]) -> bool {
        let Seat::Here(peer) = self.seats[route.peer.index()] else { return false };
        !self.must_hold_back(route.lane)
            && self.local.send_express(Route { peer, ..route }, label, data)
    }

    #[inline(always)]
    fn take_express(
        &mut self,
        route: Route,
        buffer: &mut [u8],
        accepts: impl FnOnce(Tag, usize) -> bool,
    ) -> Express {
        let Seat::Here(peer) = self.seats[route.peer.index()] else { return Express::Unusual };
        self.local.take_express(Route { peer, ..route }, buffer, accepts)
    }

    #[inline]
    fn find_unquiet(&mut self, lane: LaneId, peers: Range<u8>) -> Option<Rank> {
        if self.remote.is_none() {
            return self.local.find_unquiet(lane, peers);
        }
        peers.map(Rank).find(|&peer| {
            let route = Route { peer, lane };
            by_seat!(self, route => self.local.find_unquiet(lane, route.peer.0..route.peer.0 + 1).is_some(), (remote, id) => {
                self.until_step = 0;
                let stream = remote.stream(id);
                !(stream.standing.is_untroubled() && stream.inward.is_empty())
            })
        })
    }

    fn receipt(&mut self, route: Route) -> Result<Receipt, Corrupt> {
        let blame = Corrupt(route.peer);
        by_seat!(self, route => self.local.receipt(route).map_err(|_| blame), (remote, id) => {
            self.until_step = 0;
            Ok(remote.receipt(id))
        })
    }

    fn cut(&mut self, route: Route) {
        by_seat!(self, route => self.local.cut(route), (remote, id) => remote.cut(id));
    }

    fn peek(&mut self, route: Route) -> Result<Option<Record<Self::Place>>, Corrupt> {
        let blame = Corrupt(route.peer);
        by_seat!(self, route => {
            let peeked = self.local.peek(route).map_err(|_| blame)?;
            Ok(peeked.map(|record| record.at(Some(record.place))))
        }, (remote, id) => {
            let record = remote.peek(id)?;
            self.until_step *= u16::from(record.is_some());
            Ok(record.map(|record| record.at(None)))
        })
    }

    fn take(&mut self, route: Route, record: &Record<Self::Place>, into: &mut [u8]) {
        by_seat!(self, route => if let Some(place) = record.place {
            self.local.take(route, &record.at(place), into);
        }, (remote, id) => remote.take(id, record, into));
    }

    fn reserve(&mut self, route: Route, len: usize) -> Result<Option<Self::Place>, Corrupt> {
        let blame = Corrupt(route.peer);
        by_seat!(self, route => Ok(self.local.reserve(route, len).map_err(|_| blame)?.map(Some)), (remote, id) => {
            let has_room = remote.has_room(id);
            self.until_step *= u16::from(has_room);
            Ok(has_room.then_some(None))
        })
    }

    fn write_in(&mut self, route: Route, place: Self::Place, offset: usize, bytes: &[u8]) {
        by_seat!(self, route => if let Some(place) = place {
            self.local.write_in(route, place, offset, bytes);
        }, (remote, id) => remote.next_payload(id)[offset..][..bytes.len()].copy_from_slice(bytes));
    }

    fn deliver(&mut self, route: Route, place: Self::Place, tag: Tag, len: usize) -> bool {
        by_seat!(self, route => place.is_some_and(|place| self.local.deliver(route, place, tag, len)), (remote, id) => {
            // The step that ended the reservation may have brought news of a restart.
            let is_well = remote.stream(id).standing.is_untroubled();
            if is_well {
                self.send_segment(id, Label::short(tag), len, len);
            }
            is_well
        })
    }

    fn read_in(&mut self, route: Route, place: Self::Place, offset: usize, into: &mut [u8]) {
        by_seat!(self, route => if let Some(place) = place {
            self.local.read_in(route, place, offset, into);
        }, (remote, id) => into.copy_from_slice(&remote.front(id).1[offset..][..into.len()]));
    }

    fn refuse(&mut self, route: Route) {
        by_seat!(self, route => self.local.refuse(route), (remote, id) => remote.refuse(id));
    }

    fn was_cut(&mut self, route: Route) -> bool {
        by_seat!(self, route => self.local.was_cut(route), (remote, id) => remote.stream(id).inward.was_cut)
    }

    fn watch(&mut self, peers: Source) -> bool {
        let Source::Rank(peer) = peers else { return self.local.watch(peers) | self.step() };
        match self.seats[peer.index()] {
            Seat::Here(peer) => {
                self.local.watch(peer.into()) | (self.until_step == 0 && self.step())
            }
            Seat::Elsewhere(_) => self.step(),
        }
    }

    #[inline(always)]
    fn settle(&mut self) -> bool {
        let is_due;
        (self.until_step, is_due) = self.until_step.overflowing_sub(1);
        self.local.settle() | (is_due && self.step())
    }

    fn doze(&mut self) {
        self.local.doze();
    }

    fn rouse(&mut self) {
        self.local.rouse();
    }

    fn before_sleep(&mut self, wait: &mut Wait) {
        let Some(remote) = &mut self.remote else { return };
        // No data is coming for them to ride on.
        remote.send_receipts_due_by(NEVER);
        (wait.shared, self.until_step) = (true, 0);
        if !remote.datagrams.listen(remote.alarm) {
            *wait = wait.ending_by(remote.alarm.min(remote.now + NAP));
        }
    }
}
