//! The datagram format. Numbers are little-endian.

use zerocopy::little_endian::{U16, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::Key;
use super::round_trip::timestamp;
use crate::Instant;

const MAGIC: u8 = b'M';
pub(super) const VERSION: u8 = 3;
pub(super) const HEADER: usize = size_of::<Header>();
/// What UDP carries over IPv4.
pub(super) const LONGEST: usize = 65_507;

/// The start of a header, which is the same in every version so that a mismatch can be named.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub(super) struct Prefix {
    /// Of all that follows it, up to `len`.
    checksum: U64,
    /// Of the header and the payload, as a link may add padding.
    pub len: U16,
    magic: u8,
    pub version: u8,
    pub from: u8,
    pub to: u8,
}

#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub(super) struct Header {
    pub prefix: Prefix,
    pub kind: u8,
    pub flags: u8,
    pub from_epoch: U64,
    /// 0 if the sender does not know it.
    pub to_epoch: U64,
    pub receipt: Receipt,
    pub sequence: U32,
    /// Counts the lane's messages. In a probe, its timestamp.
    pub id: U32,
    /// In the answer to a probe, that probe's timestamp.
    pub size: U32,
    pub offset: U32,
    pub tag: U16,
    pub lane: u8,
}

/// What a receiver says of a lane.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub(super) struct Receipt {
    /// Every segment before this one has arrived.
    pub arrived: U32,
    /// Bit `n` says that segment `arrived + n` has arrived too.
    pub beyond: U32,
    /// Every segment before this one has been taken, and has left its room to another.
    pub taken: U32,
    /// Not 0 if the message under way was given up, and must be sent again.
    pub is_refusing: u8,
}

pub(super) mod kind {
    /// The sender's terms.
    pub const HELLO: u8 = 1;
    /// A segment, and a receipt for the same lane.
    pub const DATA: u8 = 2;
    pub const RECEIPT: u8 = 3;
    /// Its payload is the time on the sender's clock.
    pub const ALIVE: u8 = 4;
    /// The sender has ended. Its payload is the last receipt for each lane.
    pub const BYE: u8 = 5;
    pub const BYE_SEEN: u8 = 6;
}

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub(super) struct Flags: u8 {
        /// The sender wants an answer at once.
        const ASK = 1 << 0;
        /// The sender waits to hear that this message was taken.
        const URGENT = 1 << 1;
        /// This empty segment stands for the rest of a message, which will never come.
        const CUT = 1 << 2;
        /// The sender's end is a failure.
        const FAILED = 1 << 3;
        /// This hello or receipt has a timestamp, for the answer to echo.
        const PROBE = 1 << 4;
        /// This hello or receipt echoes a timestamp.
        const ECHO = 1 << 5;
    }
}

impl Header {
    pub fn new(kind: u8, flags: Flags) -> Header {
        Header { kind, flags: flags.bits(), ..Header::default() }
    }

    pub fn has(&self, flag: Flags) -> bool {
        Flags::from_bits_retain(self.flags).contains(flag)
    }

    /// This hello or receipt as a probe that is sent `now`.
    pub fn probing(self, now: Instant) -> Header {
        let flags = self.flags | (Flags::ASK | Flags::PROBE).bits();
        Header { flags, id: timestamp(now).into(), ..self }
    }

    /// This hello or receipt as the answer to `question`, which may be a probe.
    pub fn answering(self, question: Header) -> Header {
        if !question.has(Flags::PROBE) {
            return self;
        }
        Header { flags: self.flags | Flags::ECHO.bits(), size: question.id, ..self }
    }

    pub fn echo(&self) -> Option<u32> {
        self.has(Flags::ECHO).then(|| self.size.get())
    }

    /// The header at the start of a segment.
    pub fn of(segment: &[u8]) -> Header {
        Header::read_from_prefix(segment).map_or_else(|_| Header::default(), |(header, _)| header)
    }

    /// Puts this header before the payload that fills the rest of `datagram`, and signs them.
    pub fn seal(mut self, key: &Key, datagram: &mut [u8]) {
        let len = U16::new(datagram.len() as u16);
        self.prefix = Prefix { len, magic: MAGIC, version: VERSION, ..self.prefix };
        datagram[..HEADER].copy_from_slice(self.as_bytes());
        let (field, rest) = datagram.split_at_mut(size_of::<u64>());
        field.copy_from_slice(&key.checksum(rest).to_le_bytes());
    }
}

/// A datagram that was signed with the job's key.
pub(super) enum Opened<'d> {
    /// The header, and the whole datagram without its padding.
    Current(Header, &'d [u8]),
    OtherVersion(Prefix),
}

/// `None` for a datagram that is damaged or foreign.
pub(super) fn open<'d>(key: &Key, bytes: &'d [u8]) -> Option<Opened<'d>> {
    let (prefix, _) = Prefix::read_from_prefix(bytes).ok()?;
    let datagram =
        bytes.get(..prefix.len.get().into()).filter(|all| all.len() >= size_of::<Prefix>())?;
    if prefix.magic != MAGIC || prefix.checksum != key.checksum(&datagram[size_of::<u64>()..]) {
        return None;
    }
    if prefix.version != VERSION {
        return Some(Opened::OtherVersion(prefix));
    }
    Some(Opened::Current(Header::read_from_prefix(datagram).ok()?.0, datagram))
}

#[cfg(test)]
mod tests {
    use core::mem::offset_of;

    use super::*;

    #[test]
    fn the_fields_are_where_the_manual_says() {
        let offsets = [
            offset_of!(Header, prefix.len),
            offset_of!(Header, prefix.version),
            offset_of!(Header, prefix.from),
            offset_of!(Header, kind),
            offset_of!(Header, from_epoch),
            offset_of!(Header, receipt),
            offset_of!(Header, sequence),
            offset_of!(Header, tag),
            HEADER,
        ];
        assert_eq!(offsets, [8, 11, 12, 14, 16, 32, 45, 61, 64]);
    }

    #[test]
    fn padding_is_dropped_and_any_other_change_is_noticed() {
        let (key, mut padded) = (&Key::new(b"ours"), [7; HEADER + 9]);
        Header::new(kind::DATA, Flags::ASK).seal(key, &mut padded[..HEADER + 5]);
        assert!(
            matches!(open(key, &padded), Some(Opened::Current(_, all)) if all[HEADER..] == [7; 5])
        );
        assert!(open(&Key::new(b"theirs"), &padded).is_none());
        for bit in 0..8 * (HEADER + 5) {
            let mut damaged = padded;
            damaged[bit / 8] ^= 1 << (bit % 8);
            assert!(open(key, &damaged).is_none() && open(key, &padded[..bit / 8]).is_none());
        }
    }
}
