//! An event as it lies in a ring.
//!
//! ```text
//! word 0   tag (16 bits) | peer (8) | lane (4) | kind (4)
//! word 1   a message's length, or the first four bytes of a name
//! word 2   the time's lower half
//! word 3   position (12) | ends a wait (1) | the time's upper 19 bits
//! ```
//!
//! The rest of a name follows in slots of its own, in words 1 to 3. Zeros fill it up, and its
//! length is in the place of the tag.

use crate::platform::event::Message;

pub(super) const TIME_BITS: u32 = 51;
const ENDS_WAIT: u32 = 1 << (TIME_BITS - 32);

/// The bytes of a name in the slot of its span, and in each that follows.
pub(super) const NAME_START: usize = 4;
pub(super) const NAME_PIECE: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Name,
    Call,
    Span,
    Copy,
    Sleep,
    End,
    Wait,
    WaitForAny,
    Sent,
    Received,
    Full,
    Doorbell,
    /// Another thread or process writes from here on, so all spans have ended.
    Start,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Slot(pub [u32; 4]);

impl Slot {
    #[inline]
    pub fn new(kind: Kind) -> Slot {
        Slot([kind as u32, 0, 0, 0])
    }

    #[inline]
    pub fn about(kind: Kind, peer: crate::Rank) -> Slot {
        Slot([kind as u32 | u32::from(peer.0) << 8, 0, 0, 0])
    }

    #[inline]
    pub fn of_message(kind: Kind, Message { peer, lane, tag, len, position }: Message) -> Slot {
        let label = u32::from(tag.0) << 16 | u32::from(lane.0 & 0xf) << 4;
        Slot([Slot::about(kind, peer).0[0] | label, len, 0, u32::from(position) << 20])
    }

    #[inline]
    pub fn named(kind: Kind, name: &[u8]) -> Slot {
        Slot([kind as u32 | (name.len() as u32) << 16, word_of(name, 0), 0, 0])
    }

    #[inline]
    pub fn of_name(piece: &[u8]) -> Slot {
        Slot([Kind::Name as u32, word_of(piece, 0), word_of(piece, 4), word_of(piece, 8)])
    }

    #[inline]
    pub fn at(self, time: u64, ends_wait: bool) -> Slot {
        let ([label, value, _, position], upper) = (self.0, (time >> 32) as u32 & (ENDS_WAIT - 1));
        Slot([label, value, time as u32, position | upper | (u32::from(ends_wait) * ENDS_WAIT)])
    }

    #[inline]
    pub fn is(self, kind: Kind) -> bool {
        self.0[0] & 0xf == kind as u32
    }
}

#[cfg(feature = "trace")]
impl Slot {
    pub fn kind(self) -> Option<Kind> {
        use Kind::*;
        [
            Name, Call, Span, Copy, Sleep, End, Wait, WaitForAny, Sent, Received, Full, Doorbell,
            Start,
        ]
        .get(self.0[0] as usize & 0xf)
        .copied()
    }

    pub fn time(self) -> u64 {
        u64::from(self.0[3] & (ENDS_WAIT - 1)) << 32 | u64::from(self.0[2])
    }

    pub fn ends_wait(self) -> bool {
        self.0[3] & ENDS_WAIT != 0
    }

    pub fn name_len(self) -> usize {
        self.0[0] as usize >> 16
    }

    pub fn message(self) -> Message {
        let [label, len, _, position] = self.0;
        Message {
            peer: crate::Rank((label >> 8) as u8),
            lane: crate::Lane(label as u8 >> 4),
            tag: crate::Tag((label >> 16) as u16),
            len,
            position: (position >> 20) as u16,
        }
    }
}

#[inline]
fn word_of(bytes: &[u8], start: usize) -> u32 {
    u32::from_le_bytes(core::array::from_fn(|index| *bytes.get(start + index).unwrap_or(&0)))
}
