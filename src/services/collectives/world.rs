//! The collectives of the whole job.

use super::barrier::Arrived;
use super::group::Group;
use super::reduction::Reduction;
use crate::{Endpoint, Error, Platform, Rank, Receivable, Sendable};

/// ## Collectives
///
/// Collectives among all ranks. [`Team`](crate::Team) has the rules.
impl<P: Platform> Endpoint<P> {
    /// Waits until every rank has called this. See [`Team::barrier`](crate::Team::barrier).
    #[inline]
    pub fn barrier(&mut self) -> Result<(), Error> {
        self.world()?.barrier()
    }

    /// Polls a barrier. See [`Team::try_barrier`](crate::Team::try_barrier).
    pub fn try_barrier(&mut self) -> Result<(), Error> {
        self.world()?.try_barrier()
    }

    /// A barrier as a future. See [`Team::barrier_async`](crate::Team::barrier_async).
    pub async fn barrier_async(&mut self) -> Result<(), Error> {
        self.world()?.barrier_async().await
    }

    /// The first half of a [`barrier`](Self::barrier), which does not wait.
    ///
    /// ```
    /// # mpb::hosted::threads(mpb::Geometry::scc(3), |ep| -> Result<(), mpb::Error> {
    /// let arrived = ep.arrive()?;
    /// // Work that needs no other rank to have arrived goes here.
    /// arrived.wait()
    /// # }).into_iter().for_each(Result::unwrap);
    /// ```
    pub fn arrive(&mut self) -> Result<Endpoint<Arrived<'_, P>>, Error> {
        self.world()?.arrive()
    }

    /// Copies the `data` of `root` over that of every other rank.
    ///
    /// ```
    /// # use mpb::Rank;
    /// # mpb::hosted::threads(mpb::Geometry::scc(3), |ep| -> Result<(), mpb::Error> {
    /// let mut table = if ep.rank() == Rank(2) { [7u32; 100] } else { [0; 100] };
    /// ep.broadcast(Rank(2), &mut table)?;
    /// assert_eq!(table, [7; 100]);
    /// # Ok(()) }).into_iter().for_each(Result::unwrap);
    /// ```
    pub fn broadcast<T>(&mut self, root: Rank, data: &mut T) -> Result<(), Error>
    where
        T: Receivable + ?Sized,
    {
        self.world()?.broadcast(root, data)
    }

    /// Combines every rank's `input` at `root`. See [`Team::reduce`](crate::Team::reduce).
    pub fn reduce<T: Sendable + Receivable + Copy>(
        &mut self,
        root: Rank,
        input: &[T],
        output: &mut [T],
        reduction: impl Reduction<T>,
    ) -> Result<(), Error> {
        self.world()?.reduce(root, input, output, reduction)
    }

    /// Combines every rank's `input`, element by element, into the `output` of all.
    #[inline]
    pub fn allreduce<T: Sendable + Receivable + Copy>(
        &mut self,
        input: &[T],
        output: &mut [T],
        reduction: impl Reduction<T>,
    ) -> Result<(), Error> {
        self.world()?.allreduce(input, output, reduction)
    }

    /// As [`allreduce`](Self::allreduce), for one value.
    ///
    /// ```
    /// # mpb::hosted::threads(mpb::Geometry::scc(4), |ep| -> Result<(), mpb::Error> {
    /// let mine = f64::from(ep.rank().0);
    /// assert_eq!(ep.allreduce_value(mine, mpb::Sum)?, 6.0);
    /// assert_eq!(ep.allreduce_value(mine, |_: f64, later: f64| later)?, 3.0);
    /// # Ok(()) }).into_iter().for_each(Result::unwrap);
    /// ```
    #[inline]
    pub fn allreduce_value<T: Sendable + Receivable + Copy>(
        &mut self,
        value: T,
        reduction: impl Reduction<T>,
    ) -> Result<T, Error> {
        self.world()?.allreduce_value(value, reduction)
    }

    /// Collects every rank's `input` at `root`. See [`Team::gather`](crate::Team::gather).
    pub fn gather<T, U>(&mut self, root: Rank, input: &T, output: &mut U) -> Result<(), Error>
    where
        T: Sendable + ?Sized,
        U: Receivable + ?Sized,
    {
        self.world()?.gather(root, input, output)
    }

    /// Deals out the `input` of `root`. See [`Team::scatter`](crate::Team::scatter).
    pub fn scatter<T, U>(&mut self, root: Rank, input: &T, output: &mut U) -> Result<(), Error>
    where
        T: Sendable + ?Sized,
        U: Receivable + ?Sized,
    {
        self.world()?.scatter(root, input, output)
    }

    /// Collects every rank's `input`, in the order of the ranks, in the `output` of all.
    ///
    /// ```
    /// # mpb::hosted::threads(mpb::Geometry::scc(3), |ep| -> Result<(), mpb::Error> {
    /// let mut all = [0u8; 3];
    /// ep.allgather(&(10 * ep.rank().0), &mut all)?;
    /// assert_eq!(all, [0, 10, 20]);
    /// # Ok(()) }).into_iter().for_each(Result::unwrap);
    /// ```
    pub fn allgather<T, U>(&mut self, input: &T, output: &mut U) -> Result<(), Error>
    where
        T: Sendable + ?Sized,
        U: Receivable + ?Sized,
    {
        self.world()?.allgather(input, output)
    }

    /// Swaps a block with every rank. See [`Team::all_to_all`](crate::Team::all_to_all).
    pub fn all_to_all<T, U>(&mut self, input: &T, output: &mut U) -> Result<(), Error>
    where
        T: Sendable + ?Sized,
        U: Receivable + ?Sized,
    {
        self.world()?.all_to_all(input, output)
    }

    /// Collects blocks of uneven size at `root`. See [`Team::gatherv`](crate::Team::gatherv).
    pub fn gatherv<T>(
        &mut self,
        root: Rank,
        input: &[T],
        output: &mut [T],
        counts: &[usize],
    ) -> Result<(), Error>
    where
        T: Sendable + Receivable,
    {
        self.world()?.gatherv(root, input, output, counts)
    }

    /// Deals out blocks of uneven size. See [`Team::scatterv`](crate::Team::scatterv).
    pub fn scatterv<T>(
        &mut self,
        root: Rank,
        input: &[T],
        counts: &[usize],
        output: &mut [T],
    ) -> Result<(), Error>
    where
        T: Sendable + Receivable,
    {
        self.world()?.scatterv(root, input, counts, output)
    }

    /// Collects `counts[rank]` elements from each rank in the `output` of all.
    ///
    /// ```
    /// # mpb::hosted::threads(mpb::Geometry::scc(3), |ep| -> Result<(), mpb::Error> {
    /// let (me, mut all) = (ep.rank(), [0u8; 3]);
    /// ep.allgatherv(&[me.0; 2][..me.index()], &mut all, &[0, 1, 2])?;
    /// assert_eq!(all, [1, 2, 2]);
    /// # Ok(()) }).into_iter().for_each(Result::unwrap);
    /// ```
    pub fn allgatherv<T>(
        &mut self,
        input: &[T],
        output: &mut [T],
        counts: &[usize],
    ) -> Result<(), Error>
    where
        T: Sendable + Receivable,
    {
        self.world()?.allgatherv(input, output, counts)
    }

    /// Swaps blocks of uneven size. See [`Team::all_to_allv`](crate::Team::all_to_allv).
    pub fn all_to_allv<T>(
        &mut self,
        input: &[T],
        send_counts: &[usize],
        output: &mut [T],
        recv_counts: &[usize],
    ) -> Result<(), Error>
    where
        T: Sendable + Receivable,
    {
        self.world()?.all_to_allv(input, send_counts, output, recv_counts)
    }

    /// Combines the `input` of the ranks up to this one. See [`Team::scan`](crate::Team::scan).
    pub fn scan<T: Sendable + Receivable + Copy>(
        &mut self,
        input: &[T],
        output: &mut [T],
        reduction: impl Reduction<T>,
    ) -> Result<(), Error> {
        self.world()?.scan(input, output, reduction)
    }

    /// Combines the `input` of the ranks before this one. The `output` of rank 0 stays as it is.
    ///
    /// ```
    /// # mpb::hosted::threads(mpb::Geometry::scc(3), |ep| -> Result<(), mpb::Error> {
    /// let mut offset = [0];
    /// ep.exscan(&[100], &mut offset, mpb::Sum)?;
    /// assert_eq!(offset, [100 * ep.rank().index()]);
    /// # Ok(()) }).into_iter().for_each(Result::unwrap);
    /// ```
    pub fn exscan<T: Sendable + Receivable + Copy>(
        &mut self,
        input: &[T],
        output: &mut [T],
        reduction: impl Reduction<T>,
    ) -> Result<(), Error> {
        self.world()?.exscan(input, output, reduction)
    }

    /// Gives each rank a block of a reduction. See [`Team::reduce_scatter`](crate::Team::reduce_scatter).
    pub fn reduce_scatter<T: Sendable + Receivable + Copy>(
        &mut self,
        input: &[T],
        counts: &[usize],
        output: &mut [T],
        reduction: impl Reduction<T>,
    ) -> Result<(), Error> {
        self.world()?.reduce_scatter(input, counts, output, reduction)
    }

    /// Divides the ranks into groups. See [`Team::split`](crate::Team::split).
    ///
    /// ```
    /// # mpb::hosted::threads(mpb::Geometry::scc(6), |ep| -> Result<(), mpb::Error> {
    /// let me = ep.rank().0;
    /// let row = ep.split((me / 3).into(), 0)?;
    /// assert_eq!(ep.among(&row)?.allreduce_value(me, mpb::Min)?, me / 3 * 3);
    /// # Ok(()) }).into_iter().for_each(Result::unwrap);
    /// ```
    pub fn split(&mut self, color: u16, key: u16) -> Result<Group, Error> {
        self.world()?.split(color, key)
    }

    /// Makes collectives usable again after one has stopped halfway, in any group, or after a rank
    /// has restarted. Every rank that is not gone must call it.
    ///
    /// All that was under way is discarded, a pending barrier too. A rank that waits for this one in
    /// a collective gets [`Error::OutOfStep`]. After a timeout, the next call carries on.
    ///
    /// Ranks may die and restart meanwhile. If one comes back too late to take part, the next
    /// collective fails, and all reset again.
    pub fn reset_collectives(&mut self) -> Result<(), Error> {
        self.world()?.reset()
    }
}
