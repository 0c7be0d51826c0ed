//! The messages on a lane, from the receiver's last credit on.

use core::{fmt, iter};

use crate::memory::layout::{LaneId, Layout, PeerWord};
use crate::memory::lines::Lines;
use crate::memory::{Address, Memory};
use crate::parts::record::{self, Record};
use crate::ring::{Flag, Position, Session, Stamp};
use crate::{Lane, Rank, Tag};

/// A message that is not known to have been read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Unread {
    /// Its sender.
    pub from: Rank,
    /// Its receiver.
    pub to: Rank,
    /// Its lane. Those of the services come after the user's.
    pub lane: Lane,
    /// Its tag.
    pub tag: Tag,
    /// Its length in bytes or, if it has been begun, that of the rest.
    pub len: u32,
    /// Whether its start has been read.
    pub is_begun: bool,
    /// Whether its end has been sent.
    pub is_whole: bool,
}

/// As `8 bytes with tag 7`.
impl fmt::Display for Unread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Unread { tag: Tag(tag), len, is_begun, is_whole, .. } = *self;
        let (start, end) =
            (if is_begun { "the last " } else { "" }, if is_whole { "" } else { " (partly sent)" });
        write!(f, "{start}{len} byte{} with tag {tag}{end}", if len == 1 { "" } else { "s" })
    }
}

/// It reads each line of the ring at most once, whatever they hold.
pub(super) fn on_lane(
    memory: impl Memory<Location = Address> + Clone,
    layout: &Layout,
    (from, to, lane): (Rank, Rank, LaneId),
    session: Session,
) -> impl Iterator<Item = Unread> + Clone {
    let ((start, last), line_size) = (layout.fast_box(from, lane), layout.line_size());
    let depth = last + 1;
    let word =
        move |rank, offset: usize| Lines(&memory).poll(Address { rank, offset: offset as u32 });
    let mut position = Flag(word(from, layout.flag(to, PeerWord::Lane(lane)))).credit();
    // What was sent to or by an earlier incarnation is void.
    let mut room = if position.is_in(session) { depth as usize } else { 0 };
    let records = iter::from_fn(move || {
        let line = start + (u32::from(position.count()) % depth) as usize * line_size;
        let stamp = (room > 0)
            .then(|| Stamp(word(to, line)))
            .filter(|it| it.is_before(position.plus(Position::SLOT_WITH_SESSION)))?;
        let (read, capacity) =
            (|offset| word(to, line + offset), record::capacity(depth, line_size));
        let record = Record::decode(stamp.kind(), read, layout, capacity)?;
        let lines = record.extent().1.div_ceil(line_size);
        room = room.checked_sub(lines)?;
        position = position.plus(lines as u32 * Position::SLOT_WITH_SESSION);
        Some(record)
    });
    let mut records = records.fuse().peekable();
    iter::from_fn(move || {
        let Record { label, remaining, len, .. } = records.next()?;
        let mut is_whole = len == remaining;
        while let Some(later) = records.next_if(|it| !is_whole && !it.label.is_first()) {
            is_whole = later.len == later.remaining;
        }
        let (lane, tag, is_begun) = (lane.to_user(), label.tag, !label.is_first());
        Some(Unread { from, to, lane, tag, len: remaining as u32, is_begun, is_whole })
    })
}
