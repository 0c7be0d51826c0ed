//! What a hosted rank does between finding nothing and going to sleep.

use core::hint::spin_loop;

use super::Controls;
use super::yielding::Scheduler;
use crate::{Instant, Rank};

/// With a CPU to itself, a rank spins for about as long as a sleep and a wake-up would cost.
const SPINS: u32 = 2_000;
/// An answer that comes at once comes within so many polls, and a pause would only delay it.
const EAGER_POLLS: u32 = 8;
/// A rank that spins looks this often whether another needs its CPU.
const SPINS_PER_LOOK: u32 = 32;
/// Yielding lets a peer on the same CPU run without the CPU going idle, which is dear to undo.
const YIELDS: u32 = 4;
/// Reading the clock around each yield slows a crowd by a twentieth. So after this many quick yields
const TRUSTED_AFTER: u32 = 32;
/// a rank times only one in so many.
const YIELDS_PER_TIMING: u32 = 8;

#[derive(Debug)]
pub(super) struct Linger {
    rank: Rank,
    cpus: usize,
    is_crowded: bool,
    /// Whether, at the last look, there was a CPU for each rank that was awake.
    has_room: bool,
    /// The yields of this wait for which there was no room.
    yields: u32,
    /// The end of the latest ban that this rank knows of, and its yields since it learnt of that.
    ban_end: Instant,
    quick_yields: u32,
}

/// Each call waits on a fresh clone, which must not begin with a yield because its original once waited for long.
impl Clone for Linger {
    fn clone(&self) -> Self {
        Linger { has_room: !self.is_crowded, ..*self }
    }
}

impl Linger {
    pub fn new(rank: Rank, ranks: usize, cpus: usize) -> Self {
        Linger {
            rank,
            cpus,
            is_crowded: ranks > cpus,
            has_room: ranks <= cpus,
            yields: 0,
            ban_end: Instant::from_nanos(0),
            quick_yields: 0,
        }
    }

    /// See [`Port::linger`](crate::Port::linger).
    #[inline]
    pub fn pause(&mut self, idle_polls: u32, job: &Controls, scheduler: &impl Scheduler) -> bool {
        if idle_polls == 0 {
            self.yields = 0;
        }
        if !self.has_room || idle_polls % SPINS_PER_LOOK == SPINS_PER_LOOK - 1 {
            return self.look_around(idle_polls, job, scheduler);
        }
        // The first pause leaves the peer time to write the line that is being polled.
        if !(1..EAGER_POLLS).contains(&idle_polls) {
            spin_loop();
        }
        true
    }

    #[inline(never)]
    fn look_around(&mut self, idle_polls: u32, job: &Controls, scheduler: &impl Scheduler) -> bool {
        let is_crowded = self.is_crowded;
        self.has_room = idle_polls < SPINS && (!is_crowded || job.awake().nth(self.cpus).is_none());
        self.yields += u32::from(!self.has_room);
        if self.yields > YIELDS {
            return false;
        }
        // Beside other processes, the system may put two ranks on one CPU although there are enough.
        let shares_cpu = || scheduler.cpu().is_some_and(|cpu| job.shares_cpu(self.rank, cpu));
        if self.has_room && !is_crowded && !shares_cpu() {
            return true;
        }
        // A rank that may not yield sleeps, as its spinning could keep a peer from running.
        let has_yielded = self.try_yield(job, scheduler);
        self.has_room &= has_yielded;
        has_yielded
    }

    fn try_yield(&mut self, job: &Controls, scheduler: &impl Scheduler) -> bool {
        let ban = job.yield_ban();
        if ban.end() != self.ban_end {
            (self.ban_end, self.quick_yields) = (ban.end(), 0);
        }
        if self.quick_yields >= TRUSTED_AFTER
            && !self.quick_yields.is_multiple_of(YIELDS_PER_TIMING)
        {
            scheduler.yield_now();
        } else if !ban.try_yield(scheduler, job.all().len().div_ceil(self.cpus)) {
            return false;
        }
        self.quick_yields = self.quick_yields.wrapping_add(1);
        true
    }
}

#[cfg(test)]
#[cfg(all(target_os = "linux", not(mpb_portable)))]
mod tests {
    use core::cell::Cell;
    use core::time::Duration;
    use std::vec::Vec;

    use super::super::tests::controls;
    use super::*;

    const QUICK: Duration = Duration::from_micros(3);
    const SLICE: Duration = Duration::from_millis(4);
    /// What a message takes that has to wake its receiver.
    const WAKE_UP: Duration = Duration::from_micros(20);

    /// A job on a machine whose clock moves only by yields and sleeps.
    struct Machine {
        job: Controls,
        now: Cell<Instant>,
        cpu: Cell<u32>,
        yield_takes: Cell<Duration>,
        yields: Cell<u32>,
        clock_reads: Cell<u32>,
    }

    impl Scheduler for Machine {
        fn now(&self) -> Instant {
            self.clock_reads.update(|reads| reads + 1);
            self.now.get()
        }

        fn cpu(&self) -> Option<u32> {
            Some(self.cpu.get())
        }

        fn yield_now(&self) {
            self.yields.update(|yields| yields + 1);
            self.now.update(|now| now + self.yield_takes.get());
        }
    }

    impl Machine {
        fn new(ranks: usize, cpus: usize, yield_takes: Duration) -> (Machine, Vec<Linger>) {
            let machine = Machine {
                job: controls(ranks),
                now: Instant::from_nanos(1 << 40).into(),
                cpu: 0.into(),
                yield_takes: yield_takes.into(),
                yields: 0.into(),
                clock_reads: 0.into(),
            };
            (machine, Rank::all(ranks).map(|rank| Linger::new(rank, ranks, cpus)).collect())
        }

        /// Polls in vain until it is time to sleep, sleeps, and counts the polls and the yields.
        fn wait(&self, rank: &mut Linger) -> (u32, u32) {
            let polls = (0..).find(|&polls| !rank.pause(polls, &self.job, self)).unwrap();
            self.now.update(|now| now + WAKE_UP);
            (polls, self.yields.take())
        }

        /// Has the ranks wait in turn for `time`, and counts their yields.
        fn run(&self, ranks: &mut [Linger], time: Duration) -> u32 {
            let (end, count) = (self.now.get() + time, ranks.len());
            let turns = (0..count).cycle().take_while(|_| self.now.get() < end);
            turns.map(|turn| self.wait(&mut ranks[turn]).1).sum()
        }
    }

    #[test]
    fn a_crowd_yields_before_each_sleep_and_seldom_reads_the_clock() {
        // Each of the other 23 ranks on the CPU has a turn.
        let (machine, mut ranks) = Machine::new(48, 2, 23 * Duration::from_micros(30));
        for _ in 0..200 {
            ranks.iter_mut().for_each(|rank| assert_eq!(machine.wait(rank), (YIELDS, YIELDS)));
        }
        assert!(machine.clock_reads.get() < 48 * 200 * YIELDS / 3);
    }

    #[test]
    fn a_busy_neighbour_gets_few_time_slices_however_many_ranks_there_are() {
        for count in [3, 4, 48, 255] {
            let (machine, mut ranks) = Machine::new(count, 2, SLICE);
            let time = Duration::from_secs(2);
            assert!(machine.run(&mut ranks, time) * SLICE < time / 20, "{count} ranks");
        }
    }

    #[test]
    fn ranks_notice_a_neighbour_that_comes_and_one_that_goes() {
        let (machine, mut ranks) = Machine::new(4, 2, QUICK);
        machine.run(&mut ranks, Duration::from_millis(50));
        machine.yield_takes.set(SLICE);
        assert!(machine.run(&mut ranks, Duration::from_secs(1)) < 25);
        machine.yield_takes.set(QUICK);
        machine.run(&mut ranks, Duration::from_millis(130));
        assert_eq!(machine.wait(&mut ranks[0]), (YIELDS, YIELDS));
    }

    #[test]
    fn one_hiccup_bans_yields_for_no_longer_than_it_took() {
        let (machine, mut ranks) = Machine::new(4, 2, SLICE);
        for _ in 0..10 {
            machine.yield_takes.set(SLICE);
            assert!((0..YIELDS_PER_TIMING).any(|_| machine.wait(&mut ranks[0]).1 < YIELDS));
            assert_eq!(machine.wait(&mut ranks[1]), (0, 0));
            machine.yield_takes.set(QUICK);
            machine.run(&mut ranks, SLICE);
            assert_eq!(machine.wait(&mut ranks[1]), (YIELDS, YIELDS));
            machine.run(&mut ranks[1..], 2 * SLICE);
        }
    }

    #[test]
    fn a_rank_with_a_cpu_to_itself_spins_even_while_yields_are_banned() {
        let (machine, mut ranks) = Machine::new(2, 2, SLICE);
        for (cpu, yields) in [(0, 1), (1, 0)] {
            machine.cpu.set(cpu);
            let (polls, yielded) = machine.wait(&mut ranks[cpu as usize]);
            assert!(polls >= SPINS && yielded == yields, "{polls} polls and {yielded} yields");
        }
    }

    #[test]
    fn a_rank_does_not_spin_on_the_cpu_that_its_peer_needs() {
        let (machine, mut ranks) = Machine::new(2, 2, QUICK);
        assert_eq!(machine.wait(&mut ranks[0]).1, YIELDS);
        assert!(machine.wait(&mut ranks[1]).1 > SPINS / SPINS_PER_LOOK);
        machine.yield_takes.set(SLICE);
        machine.wait(&mut ranks[0]);
        assert_eq!(machine.wait(&mut ranks[1]), (0, 0));
        machine.job.of(Rank(0)).set_ended(true);
        assert!(machine.wait(&mut ranks[1]).0 >= SPINS);
    }

    #[test]
    fn a_clone_begins_by_spinning_though_its_peer_was_last_seen_on_its_cpu() {
        let (machine, mut ranks) = Machine::new(2, 2, QUICK);
        ranks.iter_mut().for_each(|rank| _ = machine.wait(rank));
        assert!(ranks[0].clone().pause(0, &machine.job, &machine));
        assert_eq!(machine.yields.get(), 0);
    }
}
