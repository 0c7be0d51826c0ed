//! The two sliding windows of one lane to and from one remote rank. Sequence numbers wrap.

use super::datagram::Receipt;
use crate::Instant;
use crate::parts::peer_state::PeerState;

pub(super) const NEVER: Instant = Instant::from_nanos(u64::MAX);

/// The streams to one rank: its lanes, and then one-sided accesses and their answers.
pub(super) const fn streams(lanes: usize) -> usize {
    lanes + 2
}

/// Whether `sequence` is from `first` to `last`, both included.
fn is_within(sequence: u32, first: u32, last: u32) -> bool {
    sequence.wrapping_sub(first) <= last.wrapping_sub(first)
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Stream {
    pub outward: Outward,
    pub inward: Inward,
    pub state: PeerState,
}

impl Stream {
    pub const UNUSED: Stream =
        Stream { outward: Outward::at(0), inward: Inward::at(0), state: PeerState::REMOTE };
}

/// `taken`, `arrived` and `next` follow one another within a window.
#[derive(Clone, Copy, Debug)]
pub(super) struct Outward {
    pub next: u32,
    arrived: u32,
    beyond: u32,
    taken: u32,
    is_refusing: bool,
    /// The segments that must be taken before a refusal is about the latest message.
    before_receipt: u32,
    /// The number and the size of the latest message.
    pub id: u32,
    pub size: u32,
    /// A cut that waits for room.
    pub owes_cut: bool,
    /// Whether the sender has waited for segments to be taken, so that a lost receipt would stall it.
    pub is_waiting: bool,
    /// Whether the receiver has been asked for a receipt since the last segment.
    pub has_asked: bool,
    pub alarm: Instant,
    pub timeouts: u8,
    /// A segment that has been sent only once, and when.
    pub timed: Option<(u32, Instant)>,
}

impl Outward {
    pub const fn at(next: u32) -> Self {
        Outward {
            next,
            arrived: next,
            beyond: 0,
            taken: next,
            is_refusing: false,
            before_receipt: 0,
            id: 0,
            size: 0,
            owes_cut: false,
            is_waiting: false,
            has_asked: false,
            alarm: NEVER,
            timeouts: 0,
            timed: None,
        }
    }

    /// The segments that take up the receiver's room.
    pub fn untaken(&self) -> u32 {
        self.next.wrapping_sub(self.taken)
    }

    pub fn has_all_arrived(&self) -> bool {
        self.arrived == self.next
    }

    pub fn needs_alarm(&self) -> bool {
        !self.has_all_arrived() || self.is_waiting && self.untaken() > 0
    }

    pub fn missing(self) -> impl Iterator<Item = u32> {
        let unconfirmed = 0..self.next.wrapping_sub(self.arrived);
        unconfirmed
            .filter(move |n| self.beyond >> n & 1 == 0)
            .map(move |n| self.arrived.wrapping_add(n))
    }

    /// The next segment starts a message whose sender will ask what became of it.
    pub fn expect_receipt(&mut self) {
        self.before_receipt = self.untaken() + 1;
    }

    pub fn is_refused(&self) -> bool {
        self.is_refusing && self.before_receipt == 0
    }

    /// Takes in a receipt unless a later one came first, and says if it told anything new.
    pub fn learn(&mut self, receipt: Receipt) -> bool {
        let (arrived, taken) = (receipt.arrived.get(), receipt.taken.get());
        if !is_within(arrived, self.arrived, self.next) || !is_within(taken, self.taken, arrived) {
            return false;
        }
        let before = (self.arrived, self.taken, self.is_refusing);
        let newly_taken = taken.wrapping_sub(self.taken);
        // A refusal ends only when something more is taken.
        self.is_refusing = receipt.is_refusing != 0 || self.is_refusing && newly_taken == 0;
        self.before_receipt = self.before_receipt.saturating_sub(newly_taken);
        (self.arrived, self.beyond, self.taken) = (arrived, receipt.beyond.get(), taken);
        self.is_waiting &= self.untaken() > 0;
        before != (arrived, taken, self.is_refusing)
    }

    /// When the timed segment was sent, once it has arrived.
    pub fn take_timing(&mut self) -> Option<Instant> {
        let (arrived, next) = (self.arrived, self.next);
        self.timed
            .take_if(|(sequence, _)| !is_within(*sequence, arrived, next))
            .map(|(_, sent)| sent)
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Inward {
    pub taken: u32,
    arrived: u32,
    beyond: u32,
    /// What the last receipt said had been taken.
    told: u32,
    pub is_refusing: bool,
    pub was_cut: bool,
    /// When a receipt must go, with or without data.
    pub alarm: Instant,
}

impl Inward {
    pub const fn at(first: u32) -> Self {
        Inward {
            taken: first,
            arrived: first,
            beyond: 0,
            told: first,
            is_refusing: false,
            was_cut: false,
            alarm: NEVER,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.taken == self.arrived
    }

    pub fn has_gap(&self) -> bool {
        self.beyond != 0
    }

    pub fn untold(&self) -> u32 {
        self.taken.wrapping_sub(self.told)
    }

    /// Notes the arrival of a segment, unless it is a repeat or has no room.
    pub fn admit(&mut self, sequence: u32, window: u32) -> bool {
        let ahead = sequence.wrapping_sub(self.arrived);
        let is_new = sequence.wrapping_sub(self.taken) < window
            && ahead < window
            && self.beyond >> ahead & 1 == 0;
        if is_new {
            self.beyond |= 1 << ahead;
            let run = self.beyond.trailing_ones();
            (self.arrived, self.beyond) =
                (self.arrived.wrapping_add(run), self.beyond.unbounded_shr(run));
        }
        is_new
    }

    /// The receipt, which the caller sends.
    pub fn tell(&mut self) -> Receipt {
        (self.told, self.alarm) = (self.taken, NEVER);
        let (arrived, beyond, taken) = (self.arrived.into(), self.beyond.into(), self.taken.into());
        Receipt { arrived, beyond, taken, is_refusing: self.is_refusing.into() }
    }
}
