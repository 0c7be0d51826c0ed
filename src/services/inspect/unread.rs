//! The messages on a lane, from the receiver's last credit on.

use core::{fmt, iter};

use crate::memory::Memory;
use crate::memory::flags::{ReadyFlag, Session};
use crate::memory::layout::{LaneId, Layout, WORD};
use crate::memory::lines::Lines;
use crate::parts::chunk_pool::ChunkName;
use crate::parts::record::{HEADER, Kind, SentFlag};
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

/// What one record says of its message.
#[derive(Clone, Copy)]
struct Piece {
    flag: SentFlag,
    remaining: u32,
    is_last: bool,
}

/// It reads each line of the ring at most once, whatever they hold.
pub(super) fn on_lane(
    memory: impl Memory + Clone,
    layout: &Layout,
    (from, to, lane): (Rank, Rank, LaneId),
    session: Session,
) -> impl Iterator<Item = Unread> + Clone {
    let ring = layout.ring(to, from, lane);
    let ready = ReadyFlag(memory.poll(ring.ready));
    // What was sent to or by an earlier incarnation is void.
    let (mut position, mut room) =
        (ready.credit(), if ready.session() == session { ring.depth } else { 0 });
    let pieces = iter::from_fn(move || {
        let line = ring.line(position);
        let flag = (room > 0).then(|| SentFlag(memory.poll(line)))?;
        flag.is_record_at(position).then_some(())?;
        let remaining = memory.poll(line.plus(WORD));
        let (len, lines) = if flag.is(Kind::Chunk) {
            (ChunkName::from_word(memory.poll(line.plus(HEADER)), layout)?.len, 1)
        } else {
            let len = ring.capacity().min(remaining as usize);
            (len, ring.lines_for(len))
        };
        (position, room) = (position.plus(lines), room.checked_sub(lines)?);
        Some(Piece { flag, remaining, is_last: len >= remaining as usize })
    });
    let mut pieces = pieces.fuse().peekable();
    iter::from_fn(move || {
        let Piece { flag, remaining: len, is_last: mut is_whole } = pieces.next()?;
        while let Some(later) = pieces.next_if(|it| !is_whole && !it.flag.is_first()) {
            is_whole = later.is_last;
        }
        let (lane, tag, is_begun) = (lane.to_user(), flag.tag(), !flag.is_first());
        Some(Unread { from, to, lane, tag, len, is_begun, is_whole })
    })
}
