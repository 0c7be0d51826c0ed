//! Each member's value, combined with those of all before it.

use core::cmp::Ordering;

use zerocopy::IntoBytes;

use super::call::{Call, Collective};
use super::reduction::{Fold, Reduction, folding};
use super::team::{Team, check_len};
use super::transfer::{SEGMENT, Transfer, segment_of};
use crate::{Error, Platform, Receivable, Sendable};

impl<P: Platform> Team<'_, P> {
    /// Combines the `input` of this member and of all before it, element by element, into `output`,
    /// which is as long.
    pub fn scan<T: Sendable + Receivable + Copy>(
        &mut self,
        input: &[T],
        output: &mut [T],
        reduction: impl Reduction<T>,
    ) -> Result<(), Error> {
        self.scan_from(0, input, output, reduction)
    }

    /// As [`scan`](Self::scan), without this member's own. The first member's `output` stays as it is.
    pub fn exscan<T: Sendable + Receivable + Copy>(
        &mut self,
        input: &[T],
        output: &mut [T],
        reduction: impl Reduction<T>,
    ) -> Result<(), Error> {
        self.scan_from(1, input, output, reduction)
    }

    /// `first` is the first place that gets a result.
    fn scan_from<T: Sendable + Receivable + Copy, R: Reduction<T>>(
        &mut self,
        first: usize,
        input: &[T],
        output: &mut [T],
        reduction: R,
    ) -> Result<(), Error> {
        let (input, output, segment) = (input.as_bytes(), output.as_mut_bytes(), segment_of::<T>());
        check_len(output, input.len())?;
        let operation = if first == 0 { Collective::SCAN } else { Collective::EXSCAN };
        let call = Call { operation, root: first, len: input.len(), signature: R::SIGNATURE };
        let fold = &mut folding(reduction);
        self.round_then(call, &mut |transfer| transfer.scan(first, (input, output), segment, fold))
    }
}

impl<P: Platform> Transfer<'_, '_, P> {
    /// Hillis and Steele's scan: each step doubles the run of members that a result covers.
    fn scan(
        &mut self,
        first: usize,
        (input, output): (&[u8], &mut [u8]),
        segment: usize,
        fold: Fold<'_>,
    ) -> Result<(), Error> {
        let (me, size) = (self.members.me(), self.members.len());
        // The first step needs no buffer, and so no segments.
        let (data, len) =
            (if me + 1 < size { input } else { &[] }, if me > 0 { input.len() } else { 0 });
        self.swap(me + 1, data, me.wrapping_sub(1), &mut output[..len])?;
        match (first, me) {
            (0, 0) => output.copy_from_slice(input),
            (0, _) => fold(output, input, Ordering::Greater),
            (_, 0) => return Ok(()),
            _ => {}
        }
        let distances =
            (1 - first..8).map(|bit| 1 << bit).take_while(|distance| first + distance < size);
        let mut theirs = [0; SEGMENT];
        for ours in output.chunks_mut(segment) {
            for distance in distances.clone() {
                let theirs = &mut theirs[..if me >= first + distance { ours.len() } else { 0 }];
                let data = if me + distance < size { &*ours } else { &[] };
                self.swap(me + distance, data, me.wrapping_sub(distance), theirs)?;
                fold(ours, theirs, Ordering::Less);
            }
        }
        Ok(())
    }
}
