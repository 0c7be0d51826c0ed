//! Where things lie in a region, and what is written there to open a side.
//!
//! A side picks a new *incarnation* each time it is opened. A *greeting* has that, and above it the incarnation of the
//! other side for which its end has emptied the ring. No leftover can name a new incarnation, so a greeting that does
//! shows that its side is alive.

use crate::LayoutField;
use crate::memory::lines::{Lines, MAX_LINE, WORD};
use crate::platform::{Location, Memory};
use crate::ring::{Position, Signals};

pub(super) const VERSION: u32 = 1;

/// The headers lie so far apart whatever the line, so that two images can find that theirs differ.
pub(super) const HEADER: usize = MAX_LINE;
const FLAG: usize = 2 * WORD;
const TERMS: usize = 3 * WORD;

/// What both images must agree on.
pub(super) type Terms = [u32; FIELDS.len()];
const FIELDS: [LayoutField; 5] = {
    use LayoutField::*;
    [Version, LineSize, Capacity, ItemType, Doorbell]
};

/// One ring's slots.
#[derive(Clone, Copy)]
pub(super) struct Slots {
    pub start: usize,
    pub size: usize,
    pub count: usize,
}

/// Where one end's things are, in bytes from the start of the region. It is a constant.
pub(super) struct Plan {
    pub slots: Slots,
    pub lap: u32,
    pub flag: usize,
    /// The greetings of this end, of the ring's other end, and of the other side's end of the other ring.
    own: usize,
    pub partner: usize,
    pub opposite: usize,
    /// The first words of what this end writes: a sender's slots, or a receiver's flag.
    written: Slots,
    terms: &'static Terms,
}

impl Plan {
    /// Those of the sender and the receiver of the side whose header is at `ours`.
    pub const fn pair(ours: usize, [out, back]: [Slots; 2], terms: &'static Terms) -> [Plan; 2] {
        let theirs = HEADER - ours;
        let own_flag = Slots { start: ours + FLAG, size: 0, count: 1 };
        [
            Plan {
                slots: out,
                lap: Position::lap_of(out.count),
                flag: theirs + FLAG,
                own: ours,
                partner: theirs + WORD,
                opposite: theirs,
                written: out,
                terms,
            },
            Plan {
                slots: back,
                lap: Position::lap_of(back.count),
                flag: ours + FLAG,
                own: ours + WORD,
                partner: theirs,
                opposite: theirs + WORD,
                written: own_flag,
                terms,
            },
        ]
    }

    /// Gives a sender's side an incarnation that the other side has not answered, and writes its terms.
    #[inline]
    pub fn introduce<M: Memory>(&self, lines: Lines<'_, M>, region: M::Location) -> u16 {
        let theirs = [self.opposite, self.partner].map(|at| lines.glance(region.plus(at)));
        let mut incarnation = (lines.glance(region.plus(self.own)) as u16).wrapping_add(1);
        while theirs.iter().any(|greeting| (greeting >> 16) as u16 == incarnation) {
            incarnation = incarnation.wrapping_add(1);
        }
        // The other side trusts the terms and slots while the old greetings stand. These answer an incarnation far
        // from its own.
        let unanswering = (theirs[0] ^ 0x8000) << 16 | u32::from(incarnation);
        lines.scrub(region.plus(self.own), unanswering);
        lines.scrub(region.plus(self.own + WORD), unanswering);
        lines.signal_before_poll();
        for (index, &term) in self.terms.iter().enumerate() {
            lines.scrub(region.plus(self.own + TERMS + index * WORD), term);
        }
        incarnation
    }

    /// Empties this end's part of the ring, and then tells the other end so. Gives that greeting.
    #[cold]
    pub fn greet<M: Memory>(
        &self,
        lines: Lines<'_, M>,
        region: M::Location,
        incarnation: u16,
    ) -> u32 {
        let greeting = lines.poll(region.plus(self.partner)) << 16 | u32::from(incarnation);
        // A receiver may be about to sleep, so its flag starts as waiting. As a stamp, it is of no item in the first lap.
        for index in 0..self.written.count {
            lines.scrub(
                region.plus(self.written.start + index * self.written.size),
                Signals::WAITING.bits(),
            );
        }
        lines.signal(region.plus(self.own), greeting);
        greeting
    }

    /// The first thing in which the other side, which is alive, differs.
    #[inline]
    pub fn mismatch<M: Memory>(
        &self,
        lines: Lines<'_, M>,
        region: M::Location,
    ) -> Option<LayoutField> {
        let theirs = region.plus((self.partner & HEADER) + TERMS);
        let differs = |&index: &usize| lines.glance(theirs.plus(index * WORD)) != self.terms[index];
        (0..FIELDS.len()).find(differs).map(|index| FIELDS[index])
    }
}
