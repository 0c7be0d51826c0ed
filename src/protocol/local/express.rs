//! The common case in a few dozen instructions: a whole short message, between ranks in good health.
//!
//! The records are the same as on the general path, which takes over whenever anything is unusual.

use core::ops::Range;

use super::fast_box::{self, FastBox, Header, Kind};
use super::{Local, Table, channel_index};
use crate::memory::flags::{LaneFlag, Signals};
use crate::memory::header::Presence;
use crate::memory::layout::{Flag, LaneId};
use crate::memory::lines::Lines;
use crate::platform::Memory;
use crate::protocol::Route;
use crate::protocol::wire::{Express, HAS_EXPRESS, Label};
use crate::{Port, Rank, Tag};

impl<M: Memory, P: Port, T: Table> Local<M, P, T> {
    #[inline(always)]
    pub(super) fn send_whole(&mut self, route: Route, label: Label, data: &[u8]) -> bool {
        if HAS_EXPRESS && data.len() <= fast_box::line_capacity(&self.layout) {
            self.send_lines(route, label, data, 1)
        } else {
            HAS_EXPRESS && self.send_several_lines(route, label, data)
        }
    }

    #[inline(never)]
    fn send_several_lines(&mut self, route: Route, label: Label, data: &[u8]) -> bool {
        data.len() <= fast_box::capacity(&self.layout)
            && self.send_lines(route, label, data, fast_box::lines(&self.layout, data.len()))
    }

    #[inline(always)]
    fn send_lines(&mut self, route: Route, label: Label, data: &[u8], lines: u16) -> bool {
        let outbox = self.outbox(route);
        let is_asleep = {
            let channel = &mut self.table.channels()[channel_index(&self.layout, route)];
            let memory = self.memory.focus(route.peer);
            let presence = Presence::of(&memory, route.peer);
            if !(channel.standing.is_untroubled()
                && presence.is_running(channel.life)
                && channel.flag.signals.contains(Signals::OPEN)
                && channel.outbound.has_room(outbox.depth(), lines))
            {
                return false;
            }
            let header = Header::new(label, data.len());
            channel.outbound.put(
                &memory,
                outbox,
                lines,
                header,
                #[inline(always)]
                |position| {
                    outbox.fill(&memory, position, data);
                },
            );
            presence.is_asleep()
        };
        self.last_sent = Some(route);
        self.notify_as(route.peer, is_asleep);
        true
    }

    #[inline(always)]
    pub(super) fn take_whole(
        &mut self,
        route: Route,
        buffer: &mut [u8],
        accepts: impl FnOnce(Tag, usize) -> bool,
    ) -> Express {
        let (inbox, layout) = (self.inbox(route), &self.layout);
        let channel = &mut self.table.channels()[channel_index(layout, route)];
        if !(HAS_EXPRESS && channel.standing.is_untroubled() && channel.inbound.is_open()) {
            return Express::Unusual;
        }
        let (memory, position) = (self.memory.focus(self.rank), channel.inbound.position());
        let Some(header) = inbox.poll(&memory, position) else { return Express::Empty };
        let (tag, len) = (header.label().tag, header.remaining as usize);
        let is_one_line = len <= fast_box::line_capacity(layout);
        // A rank that sent and now receives is likely to send the same way again. Claiming that line
        // takes about as long as all the code up to the send, so the two overlap. After a longer
        // record, or a receipt, the peer's polling would have taken the line back by then.
        if let Some(next) =
            self.last_sent.take().filter(|_| is_one_line && header.kind() == Kind::FIRST)
        {
            let outbound = self.table.channels()[channel_index(layout, next)].outbound;
            if outbound.has_room(inbox.depth(), 1) {
                let outbox = FastBox::new(layout, next.peer, self.rank, next.lane);
                outbox.prepare(&self.memory, outbound.position(), 1);
            }
        }
        if header.kind() - Kind::URGENT != Kind::FIRST
            || len > fast_box::capacity(layout).min(buffer.len())
            || !accepts(tag, len)
        {
            return Express::Unusual;
        }
        let lines = if is_one_line {
            inbox.drain_first_line(&memory, position, &mut buffer[..len]);
            1
        } else {
            inbox.drain(&memory, position, &mut buffer[..len]);
            fast_box::lines(layout, len)
        };
        drop(memory);
        let half = fast_box::half(layout);
        if self.channel(route).pass(lines, header.label(), half) {
            self.write_flag(route);
        }
        Express::Taken(tag, len)
    }

    #[inline]
    pub(super) fn first_unquiet(&mut self, lane: LaneId, peers: Range<u8>) -> Option<Rank> {
        let (layout, me) = (&self.layout, self.rank);
        let channels = &self.table.channels()[layout.channel(Rank(0), lane)..];
        let memory = self.memory.focus(me);
        peers.map(Rank).find(|&peer| {
            let channel = &channels[peer.index()];
            if !HAS_EXPRESS || !channel.standing.is_untroubled() {
                true
            } else if channel.inbound.is_open() {
                let inbox = FastBox::new(layout, me, peer, lane);
                inbox.poll(&memory, channel.inbound.position()).is_some()
            } else {
                let flag = memory.poll(layout.flag(me, peer, Flag::Lane(lane)));
                LaneFlag::from_word(flag).signals.contains(Signals::OPEN)
            }
        })
    }
}
