//! The lock and the counter that each rank has.

use crate::endpoint::poll::Operation;
use crate::protocol::remote_memory::{Lock, RemoteMemory};
use crate::protocol::{Progress, Step};
use crate::{Endpoint, Error, Platform, Rank, Source};

/// ## Locks and counters
impl<P: Platform> Endpoint<P> {
    /// Waits for the lock of `owner`, which takes no part in this. Ranks get it in the order in
    /// which they asked, and each sees all that the last holder put.
    ///
    /// If a rank ends while it holds the lock or waits for it, what the lock guards may be half
    /// written. From then on this fails with [`Error::Gone`], until that rank restarts.
    ///
    /// The lock stays held if `owner` restarts. It is then given to no one until every running rank
    /// has answered that restart.
    ///
    /// ```
    /// # use mpb::Rank;
    /// # mpb::hosted::threads(mpb::Geometry::scc(3), |ep| -> Result<(), mpb::Error> {
    /// # let (total, mut sum) = (ep.window(), 0u32);
    /// # ep.put(ep.rank(), total, 0, &sum)?;
    /// # ep.barrier()?;
    /// ep.lock(Rank(0))?;
    /// ep.get(Rank(0), total, 0, &mut sum)?;
    /// ep.put(Rank(0), total, 0, &(sum + 1))?;
    /// ep.unlock(Rank(0))?;
    /// # ep.barrier()?;
    /// # ep.get(Rank(0), total, 0, &mut sum)?;
    /// # assert_eq!(sum, 3);
    /// # Ok(()) }).into_iter().for_each(Result::unwrap);
    /// ```
    pub fn lock(&mut self, owner: Rank) -> Result<(), Error> {
        let locking = self.locking(Lock::User(owner))?;
        self.block_on("lock", locking)
    }

    /// As [`lock`](Self::lock), but fails with [`Error::WouldBlock`] if another rank holds the lock
    /// or is asking for it.
    pub fn try_lock(&mut self, owner: Rank) -> Result<(), Error> {
        let mut locking = self.locking(Lock::User(owner))?;
        self.try_once(locking).inspect_err(|_| locking.abandon(&mut self.platform))
    }

    /// Lets go of the lock of `owner`.
    pub fn unlock(&mut self, owner: Rank) -> Result<(), Error> {
        let lock = Lock::User(self.check_rank(owner)?);
        if !self.transport().has_claim(lock)? {
            return Err(Error::NotLocked(owner));
        }
        self.transport().unlock(lock);
        Ok(())
    }

    /// Adds to the counter of `owner` in one indivisible step, and returns what it was. A counter
    /// starts at 0 and wraps. To read it, add 0.
    ///
    /// It starts at 0 again if `owner` restarts. Each rank's next call on it, the owner's too, then
    /// fails with [`Error::Restarted`] and changes nothing.
    ///
    /// ```
    /// # use mpb::Rank;
    /// let mut tickets = mpb::hosted::threads(mpb::Geometry::scc(3), |ep| {
    ///     ep.add_to_counter(Rank(0), 1).unwrap()
    /// });
    /// tickets.sort();
    /// assert_eq!(tickets, [0, 1, 2]);
    /// ```
    pub fn add_to_counter(&mut self, owner: Rank, amount: u32) -> Result<u32, Error> {
        self.update_counter("add_to_counter", owner, |old| old.wrapping_add(amount))
    }

    /// Sets the counter of `owner` in one indivisible step, and returns what it was.
    pub fn swap_counter(&mut self, owner: Rank, value: u32) -> Result<u32, Error> {
        self.update_counter("swap_counter", owner, |_| value)
    }

    fn update_counter(
        &mut self,
        call: &'static str,
        owner: Rank,
        update: impl Fn(u32) -> u32,
    ) -> Result<u32, Error> {
        let locking = self.locking(Lock::Counter(owner))?;
        self.block_on(call, Counting(locking, update))
    }

    fn locking(&mut self, lock: Lock) -> Result<Locking, Error> {
        self.check_rank(lock.owner())?;
        if self.transport().has_claim(lock)? {
            Err(Error::WaitsForItself)
        } else {
            Ok(Locking(lock))
        }
    }
}

#[derive(Clone, Copy)]
struct Locking(Lock);

impl<P: Platform> Operation<P> for Locking {
    type Output = ();

    fn step(&mut self, platform: &mut P) -> Step<()> {
        platform.transport_mut().step_lock(self.0)
    }

    fn peer(&self, platform: &mut P) -> Source {
        platform.transport_mut().ahead(self.0).map_or(Source::Any, Source::Rank)
    }

    fn abandon(&mut self, platform: &mut P) {
        platform.transport_mut().unlock(self.0);
    }
}

/// Updates a counter in the very step that gets its lock, so that no restart is answered in between.
struct Counting<F>(Locking, F);

impl<P: Platform, F: Fn(u32) -> u32> Operation<P> for Counting<F> {
    type Output = u32;

    fn step(&mut self, platform: &mut P) -> Step<u32> {
        let Counting(locking, update) = self;
        let progress = locking.step(platform)?;
        if progress != Progress::Done(()) {
            return Ok(Progress::advanced_if(progress == Progress::Advanced));
        }
        let (transport, owner) = (platform.transport_mut(), locking.0.owner());
        let old = transport.update_counter(owner, &*update).ok_or(Error::Restarted(owner))?;
        transport.unlock(locking.0);
        Ok(Progress::Done(old))
    }

    fn peer(&self, platform: &mut P) -> Source {
        self.0.peer(platform)
    }

    fn abandon(&mut self, platform: &mut P) {
        self.0.abandon(platform);
    }
}
