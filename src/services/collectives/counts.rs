//! Blocks of uneven size, and how the members find that they agree on those.
//!
//! The sender and the receiver of each block both add a hash of its ends and its size to the round.
//! If all agree, the hashes cancel out. If not, the members compare every size to find who differs.

use core::ops::Range;

use zerocopy::IntoBytes;

use super::call::Call;
use super::message::Contribution;
use super::team::Team;
use super::transfer::Transfer;
use crate::endpoint::span::Span;
use crate::{Error, Platform, Rank};

/// A block for each member, side by side in a buffer that they fill.
#[derive(Clone, Copy)]
pub(super) struct Blocks<'c> {
    counts: &'c [usize],
    element_size: usize,
}

impl Blocks<'_> {
    pub fn len(self, place: usize) -> usize {
        self.counts[place] * self.element_size
    }

    pub fn start(self, place: usize) -> usize {
        self.counts[..place].iter().sum::<usize>() * self.element_size
    }

    pub fn bytes(self, place: usize) -> Range<usize> {
        self.start(place)..self.start(place + 1)
    }
}

/// The bytes that a member sends to the one at a place, and those that it receives from that one.
pub(super) type Sizes<'s> = &'s dyn Fn(usize) -> (usize, usize);

impl<P: Platform> Team<'_, P> {
    pub(super) fn blocks<'c, T>(
        &self,
        buffer: &[T],
        counts: &'c [usize],
    ) -> Result<Blocks<'c>, Error> {
        let (members, element_size) = (self.members.len(), size_of::<T>());
        if counts.len() != members {
            return Err(Error::WrongCounts { len: counts.len(), members });
        }
        let count = counts.iter().fold(0, |sum: usize, &count| sum.saturating_add(count));
        let (len, expected, max) =
            (size_of_val(buffer), count.saturating_mul(element_size), u32::MAX as usize);
        if buffer.len() != count {
            return Err(Error::WrongLength { len, expected });
        }
        if len <= max {
            Ok(Blocks { counts, element_size })
        } else {
            Err(Error::TooLarge { len, max })
        }
    }

    /// As `round_then`, for members that must also agree on `sizes`.
    pub(super) fn sized_round_then(
        &mut self,
        call: Call,
        sizes: Sizes<'_>,
        transfer: &mut dyn FnMut(&mut Transfer<'_, '_, P>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let (me, members) = (self.members.me(), self.members.len());
        let hashes = (0..members).map(|place| {
            let (sent, received) = sizes(place);
            hash(me, place, sent).wrapping_sub(hash(place, me, received))
        });
        let mine = u128::from(hashes.fold(0, u64::wrapping_add)).to_le_bytes();
        let Span(team) = &mut self.begin(call);
        let sum = team.run_round(call, true, mine, |a, b| {
            let [a, b] = [a, b].map(|it| u128::from_le_bytes(it) as u64);
            u128::from(a.wrapping_add(b)).to_le_bytes()
        })?;
        if sum == Contribution::default() {
            return team.run_transfer(call, transfer);
        }
        Err(team.find_disagreement(call, sizes).unwrap_or_else(|error| error))
    }

    #[cold]
    fn find_disagreement(&mut self, call: Call, sizes: Sizes<'_>) -> Result<Error, Error> {
        let mut pair = [u8::MAX; _];
        self.run_transfer(call, &mut |transfer| {
            let me = transfer.members.rank(transfer.members.me());
            for distance in 1..transfer.members.len() {
                let ((to, from), mut theirs) = (transfer.partners(distance), 0u64);
                transfer.shift(distance, (sizes(to).0 as u64).as_bytes(), theirs.as_mut_bytes())?;
                if theirs != sizes(from).1 as u64 {
                    let other = transfer.members.rank(from);
                    (pair[0], pair[1]) = (pair[0], pair[1]).min((me.min(other).0, me.max(other).0));
                }
            }
            Ok(())
        })?;
        let [first, second, ..] = self.run_round(call, false, pair, Ord::min)?;
        Ok(Error::Disagreement(Rank(first), Rank(second)))
    }
}

/// Two sizes of one block never have the same hash: each step can be undone.
fn hash(from: usize, to: usize, len: usize) -> u64 {
    let word = (len as u64) << 16 | (from as u64) << 8 | to as u64;
    (0..3).fold(word, |bits, _| (bits ^ bits >> 29).wrapping_mul(0x9e37_79b9_7f4a_7c15))
}
