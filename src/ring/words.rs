//! The two words through which the ends of a ring speak. Each is a position, and five more bits.
//!
//! ```text
//! stamp   count (11) | session (16) | cut | awaited | kind (3)     written by the producer
//! flag    count (11) | session (16) | signals (5)                  written by the consumer
//! ```
//!
//! A ring whose ends never restart has no session, and counts in those bits too.

const LOW_BITS: u32 = 31;

/// Names one incarnation of a ring's producer together with one of its consumer.
///
/// Every stamp and flag carries it, so what is written for an earlier session is void. Its number is not
/// used again while it is the latest that the producer has [answered](super::Consumer::answered).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Session(pub u16);

/// A place in the stream of slots: a count that wraps, and the session.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Position(u32);

impl Position {
    pub const ZERO: Position = Position(0);
    /// That of an end which has no session yet. Like `TAKEN`, it is in no stamp or flag.
    pub const CLOSED: Position = Position(Stamp::AWAITED);
    /// That of an end which has been moved to another holder.
    pub const TAKEN: Position = Position(Stamp::CUT);

    /// What a slot adds to a position that has a session,
    pub const SLOT_WITH_SESSION: u32 = 1 << 21;
    /// and to one that has none.
    pub const SLOT: u32 = LOW_BITS + 1;

    #[inline]
    pub const fn word(self) -> u32 {
        self.0
    }

    #[inline]
    pub fn plus(self, distance: u32) -> Position {
        Position(self.0.wrapping_add(distance))
    }

    #[inline]
    pub fn minus(self, distance: u32) -> Position {
        Position(self.0.wrapping_sub(distance))
    }

    #[inline]
    pub fn since(self, earlier: Position) -> u32 {
        self.0.wrapping_sub(earlier.0)
    }

    /// The lap of a ring of so many `slots`, with no session. Its positions skip the indices up to the next power of
    /// two, so that a mask finds a slot.
    pub const fn lap_of(slots: usize) -> u32 {
        slots.next_power_of_two() as u32 * Self::SLOT
    }

    #[inline]
    pub fn index(self, lap: u32) -> usize {
        ((self.0 & (lap - 1)) / Self::SLOT) as usize
    }

    /// The position of the next slot in such a ring.
    #[inline(always)]
    pub fn after_among(self, slots: usize, lap: u32) -> Position {
        let skipped =
            if self.index(lap) == slots - 1 { lap - slots as u32 * Self::SLOT } else { 0 };
        self.plus(Self::SLOT + skipped)
    }

    #[inline]
    pub fn is_open(self) -> bool {
        self.0 & LOW_BITS == 0
    }

    /// The count of a position that has a session.
    #[inline]
    pub fn count(self) -> u16 {
        (self.0 / Self::SLOT_WITH_SESSION) as u16
    }

    /// The same count, in `session`.
    #[inline]
    pub fn with_session(self, Session(session): Session) -> Position {
        Position(self.0 & !(Self::SLOT_WITH_SESSION - 1) | (u32::from(session) * Self::SLOT))
    }

    #[inline]
    pub fn is_in(self, session: Session) -> bool {
        self.0 % Self::SLOT_WITH_SESSION == u32::from(session.0) * Self::SLOT
    }
}

/// What a slot holds, from 0 to 7. The ring's holder gives the values their meanings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kind(pub(crate) u8);

impl Kind {
    pub(crate) const PLAIN: Kind = Kind(0);
}

/// The first word of a slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Stamp(pub u32);

impl Stamp {
    /// The producer sleeps until its doorbell is sent for this slot's credit.
    pub(super) const AWAITED: u32 = 1 << 3;
    /// The producer has broken off, one lap after this stamp's position. In a full ring the oldest
    /// slot's stamp can therefore say so, and a cut needs no room.
    pub(super) const CUT: u32 = 1 << 4;

    /// That of a slot which is followed by the position `after`.
    #[inline]
    pub fn new(after: Position, Kind(kind): Kind) -> Stamp {
        Stamp(after.0 | u32::from(kind))
    }

    #[inline]
    pub fn kind(self) -> Kind {
        Kind(self.0 as u8 & 7)
    }

    /// Whether the slot was last filled for the position before `after`.
    #[inline]
    pub fn is_before(self, after: Position) -> bool {
        self.0 & !LOW_BITS == after.0
    }

    /// Its kind, if it was.
    #[inline]
    pub fn kind_before(self, after: Position) -> Option<Kind> {
        let difference = self.0 ^ after.0;
        (difference <= LOW_BITS).then_some(Stamp(difference).kind())
    }

    /// Whether it was, with `kind`.
    #[inline]
    pub fn is(self, after: Position, kind: Kind) -> bool {
        self.0 & !(Self::AWAITED | Self::CUT) == Stamp::new(after, kind).0
    }

    /// Whether it was, and tells of no cut.
    #[inline]
    pub fn is_uncut(self, after: Position) -> bool {
        self.0 ^ after.0 < Self::CUT
    }

    /// Whether it was, and has `mark`.
    #[inline]
    pub(super) fn is_marked(self, after: Position, mark: u32) -> bool {
        self.0 & (!LOW_BITS | mark) == after.0 | mark
    }

    /// Keeps the kind and the other mark, as the consumer may have yet to read them.
    #[inline]
    pub(super) fn marked(self, after: Position, mark: u32) -> Stamp {
        Stamp(after.0 | self.0 & LOW_BITS | mark)
    }
}

bitflags::bitflags! {
    /// What a consumer tells its producer, beside the credit.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub(crate) struct Signals: u32 {
        /// The consumer wants its doorbell for the slot at the flag's position.
        const WAITING = 1 << 0;
        /// The consumer is awake, and will make a heavy fence before it sleeps. The producer may
        /// skip its own fence.
        const BUSY = 1 << 1;
        /// The consumer gave up the message under way, which the producer must send again.
        const RESEND = 1 << 2;
        /// The consumer has no use for what the producer sends.
        const REJECTING = 1 << 3;
        /// Suppresses the doorbell for a whole lane, overriding `WAITING`. It is kept in the flag of
        /// a rank's ring to itself.
        const MUTED = 1 << 4;
        /// A router's callers have all given up. It has `MUTED`'s bit, in the flags of rings between
        /// two ranks. `REJECTING` would overwrite a verdict that the lane's former holder has left.
        const NO_CALLERS = 1 << 4;
    }
}

/// The word that a consumer writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Flag(pub u32);

impl Flag {
    /// The consumer has finished with the slots before this position.
    #[inline]
    pub fn credit(self) -> Position {
        Position(self.0 & !LOW_BITS)
    }

    #[inline]
    pub fn session(self) -> Session {
        Session((self.0 / Position::SLOT) as u16)
    }

    #[inline]
    pub fn signals(self) -> Signals {
        Signals::from_bits_retain(self.0 & LOW_BITS)
    }

    #[inline]
    pub fn has(self, signal: Signals) -> bool {
        self.0 & signal.bits() != 0
    }

    #[inline]
    pub(super) fn new(credit: Position, signals: Signals) -> Flag {
        Flag(credit.0 | signals.bits())
    }
}
