//! Sets of ranks, and the targets of a call.

use core::fmt;
use core::ops::{BitAnd, BitOr, Sub};

use crate::Rank;

const WORDS: usize = 8;
const BITS: usize = u32::BITS as usize;

/// Some ranks, in no order of their own: a mask of 32 bytes, like a kernel's set of CPUs.
///
/// ```
/// use mpb::{Rank, RankSet};
///
/// let others = RankSet::all(4).without(Rank(1));
/// assert_eq!(others, RankSet::from([Rank(0), Rank(2), Rank(3)]));
/// assert_eq!((others - Rank(0).into()).first(), Some(Rank(2)));
/// assert_eq!(others.to_string(), "0, 2-3");
/// ```
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct RankSet([u32; WORDS]);

impl RankSet {
    /// No rank.
    pub const EMPTY: RankSet = RankSet([0; WORDS]);

    /// Every rank of a job of `ranks`.
    #[inline]
    pub const fn all(ranks: usize) -> Self {
        let ranks = if ranks < Rank::LIMIT { ranks } else { Rank::LIMIT };
        let (mut set, mut word) = (Self::EMPTY, ranks / BITS);
        set.0[word] = (1 << (ranks % BITS)) - 1;
        while word > 0 {
            word -= 1;
            set.0[word] = u32::MAX;
        }
        set
    }

    /// The set as plain data, to send it. Rank `r` is bit `r % 32` of word `r / 32`.
    pub const fn to_words(self) -> [u32; WORDS] {
        self.0
    }

    /// Undoes [`to_words`](Self::to_words).
    pub const fn from_words(words: [u32; WORDS]) -> Self {
        RankSet(words)
    }

    /// These ranks and `rank`.
    #[inline]
    #[must_use]
    pub const fn with(mut self, rank: Rank) -> Self {
        self.insert(rank);
        self
    }

    /// These ranks without `rank`.
    #[inline]
    #[must_use]
    pub const fn without(mut self, rank: Rank) -> Self {
        self.remove(rank);
        self
    }

    /// Adds `rank`.
    #[inline]
    pub const fn insert(&mut self, rank: Rank) {
        self.0[rank.index() / BITS] |= bit(rank);
    }

    /// Takes `rank` out.
    #[inline]
    pub const fn remove(&mut self, rank: Rank) {
        self.0[rank.index() / BITS] &= !bit(rank);
    }

    /// Whether `rank` is one of them.
    #[inline]
    pub const fn contains(&self, rank: Rank) -> bool {
        self.0[rank.index() / BITS] & bit(rank) != 0
    }

    /// How many there are.
    #[inline]
    pub fn len(&self) -> usize {
        self.0.iter().map(|word| word.count_ones() as usize).sum()
    }

    /// Whether there are none.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.iter().all(|&word| word == 0)
    }

    /// The lowest of them.
    #[inline]
    pub fn first(&self) -> Option<Rank> {
        self.iter().next()
    }

    /// The ranks, from the lowest up.
    #[inline]
    pub fn iter(&self) -> RankSetIter {
        RankSetIter { left: *self, word: 0 }
    }

    #[inline]
    fn zip(self, other: Self, join: impl Fn(u32, u32) -> u32) -> Self {
        RankSet(core::array::from_fn(|word| join(self.0[word], other.0[word])))
    }

    /// The first and last of each run of neighbours.
    fn runs(&self) -> impl Iterator<Item = (Rank, Rank)> {
        let mut ranks = self.iter().peekable();
        core::iter::from_fn(move || {
            let first = ranks.next()?;
            let mut last = first;
            while let Some(next) = ranks.next_if(|next| next.index() == last.index() + 1) {
                last = next;
            }
            Some((first, last))
        })
    }
}

#[inline]
const fn bit(rank: Rank) -> u32 {
    1 << (rank.index() % BITS)
}

/// The ranks of a [`RankSet`], from the lowest up.
#[derive(Clone, Debug)]
pub struct RankSetIter {
    left: RankSet,
    /// The words before this one are empty.
    word: usize,
}

impl Iterator for RankSetIter {
    type Item = Rank;

    #[inline]
    fn next(&mut self) -> Option<Rank> {
        loop {
            let bits = self.left.0.get_mut(self.word)?;
            if *bits != 0 {
                let rank = self.word * BITS + bits.trailing_zeros() as usize;
                *bits &= *bits - 1;
                return Some(Rank(rank as u8));
            }
            self.word += 1;
        }
    }
}

impl IntoIterator for RankSet {
    type Item = Rank;
    type IntoIter = RankSetIter;

    #[inline]
    fn into_iter(self) -> RankSetIter {
        self.iter()
    }
}

impl FromIterator<Rank> for RankSet {
    fn from_iter<I: IntoIterator<Item = Rank>>(ranks: I) -> Self {
        ranks.into_iter().fold(Self::EMPTY, Self::with)
    }
}

impl From<Rank> for RankSet {
    #[inline]
    fn from(rank: Rank) -> Self {
        Self::EMPTY.with(rank)
    }
}

impl<const N: usize> From<[Rank; N]> for RankSet {
    fn from(ranks: [Rank; N]) -> Self {
        ranks.into_iter().collect()
    }
}

/// The ranks that are in either.
impl BitOr for RankSet {
    type Output = Self;

    #[inline]
    fn bitor(self, other: Self) -> Self {
        self.zip(other, |ours, theirs| ours | theirs)
    }
}

/// The ranks that are in both.
impl BitAnd for RankSet {
    type Output = Self;

    #[inline]
    fn bitand(self, other: Self) -> Self {
        self.zip(other, |ours, theirs| ours & theirs)
    }
}

/// The ranks that are in the first only.
impl Sub for RankSet {
    type Output = Self;

    #[inline]
    fn sub(self, other: Self) -> Self {
        self.zip(other, |ours, theirs| ours & !theirs)
    }
}

/// As `0, 2-5`, or `none`.
impl fmt::Display for RankSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_empty() {
            return f.write_str("none");
        }
        for (index, (first, last)) in self.runs().enumerate() {
            write!(f, "{}{first}", if index == 0 { "" } else { ", " })?;
            if last != first {
                write!(f, "-{last}")?;
            }
        }
        Ok(())
    }
}

impl fmt::Debug for RankSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.iter().map(|rank| rank.0)).finish()
    }
}

#[cfg(feature = "defmt")]
impl defmt::Format for RankSet {
    fn format(&self, f: defmt::Formatter<'_>) {
        defmt::write!(f, "{{");
        self.iter().for_each(|rank| defmt::write!(f, " {=u8}", rank.0));
        defmt::write!(f, " }}");
    }
}

/// The ranks or cores that a call is for. A [`Rank`] and a [`RankSet`] convert into it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Targets {
    /// The caller, and every other that is there when the call begins. It is no error if one leaves during it.
    All,
    /// As `All`, without the caller.
    Others,
    /// The named rank. The call fails if that rank has ended or is offline.
    Rank(Rank),
    /// The named ranks. The call fails if one of them has ended or is offline.
    Ranks(RankSet),
}

impl Targets {
    /// Those of `ranks` ranks outside which there is no target.
    #[inline]
    pub(crate) fn span(&self, ranks: usize) -> impl Iterator<Item = Rank> + Clone + use<> {
        match *self {
            Targets::Rank(Rank(rank)) => rank..rank.wrapping_add(1),
            _ => 0..ranks as u8,
        }
        .map(Rank)
    }

    #[inline]
    pub(crate) fn includes(&self, rank: Rank, caller: Rank) -> bool {
        match self {
            Targets::All => true,
            Targets::Others => rank != caller,
            Targets::Rank(only) => rank == *only,
            Targets::Ranks(set) => set.contains(rank),
        }
    }

    #[inline]
    pub(crate) fn is_named(&self) -> bool {
        matches!(self, Targets::Rank(_) | Targets::Ranks(_))
    }

    /// The lowest that is named, and is not one of `ranks` ranks.
    #[inline]
    pub(crate) fn first_beyond(&self, ranks: usize) -> Option<usize> {
        match self {
            Targets::Rank(rank) => Some(rank.index()).filter(|&rank| rank >= ranks),
            Targets::Ranks(set) => {
                // It skips each empty word, and needs no routine to count zeros.
                let mut rank = ranks;
                loop {
                    match set.0.get(rank / BITS)? >> (rank % BITS) {
                        0 => rank = (rank | (BITS - 1)) + 1,
                        bits if bits % 2 == 0 => rank += 1,
                        _ => return Some(rank),
                    }
                }
            }
            Targets::All | Targets::Others => None,
        }
    }
}

impl From<Rank> for Targets {
    #[inline]
    fn from(rank: Rank) -> Self {
        Targets::Rank(rank)
    }
}

impl From<RankSet> for Targets {
    #[inline]
    fn from(ranks: RankSet) -> Self {
        Targets::Ranks(ranks)
    }
}

/// The targets that a call has missed, as in `ranks 1, 4-5 did not answer in time; rank 2 ended`.
pub(crate) struct Missing<'a>(pub &'static str, pub &'a [(&'a RankSet, &'static str)]);

impl fmt::Display for Missing<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut groups = self.1.iter().filter(|(ranks, _)| !ranks.is_empty()).enumerate();
        groups.try_for_each(|(index, (ranks, what))| {
            let plural = if ranks.len() == 1 { "" } else { "s" };
            write!(f, "{}{}{plural} {ranks} {what}", if index == 0 { "" } else { "; " }, self.0)
        })
    }
}

#[cfg(test)]
mod tests {
    use std::string::ToString;

    use super::*;

    #[test]
    fn all_has_the_ranks_of_a_job_of_any_size() {
        for ranks in 0..300 {
            let set = RankSet::all(ranks);
            assert!(set.iter().eq(Rank::all(ranks)), "{ranks}: {set}");
            assert_eq!((set.len(), set.is_empty()), (ranks.min(Rank::LIMIT), ranks == 0));
        }
    }

    #[test]
    fn sets_combine_across_words() {
        let set = |ranks: &[u8]| ranks.iter().copied().map(Rank).collect::<RankSet>();
        let (ours, theirs) = (set(&[0, 31, 32, 200, 255]), set(&[32, 33, 255]));
        assert_eq!((ours | theirs).to_string(), "0, 31-33, 200, 255");
        assert_eq!(ours & theirs, set(&[32, 255]));
        assert_eq!(ours - theirs, set(&[0, 31, 200]));
        assert!(ours.contains(Rank(200)) && !ours.without(Rank(200)).contains(Rank(200)));
        assert_eq!((theirs.first(), RankSet::EMPTY.first()), (Some(Rank(32)), None));
        assert_eq!(RankSet::EMPTY.to_string(), "none");
    }
}
