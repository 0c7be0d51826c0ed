//! A TLB shootdown. The ranks compute in a loop that never calls mpb. Each in turn maps a page to
//! the next frame, and has all drop their translation of it.

use mpb::calls::{CallError, Function, Functions, Targets};
use mpb::delivery::Deliverable;
use mpb::{Endpoint, Lane, Rank};

/// The page starts at frame 0, and ends at this one.
pub const LAST_FRAME: u8 = 24;

pub const PAGE: u64 = 4 << 30;
const LANE: Lane = Lane(0);

/// One core's view of the page, whose page table all cores share.
pub trait Mmu: Sync {
    /// Changes the page table, but no core's TLB.
    fn map(&self, page: u64, frame: u8);

    /// Drops the page from this core's TLB.
    fn invalidate(&self, page: u64);

    /// Reads the page through this core's TLB, and says which frame that reached.
    fn touch(&self, page: u64) -> u8;

    /// Hands the frames below `frame` back, as a kernel does to its allocator.
    fn free_below(&self, frame: u8);

    /// The latest `free_below` of any core.
    fn first_in_use(&self) -> u8;
}

/// Runs on each of up to `CORES` ranks.
///
/// # Panics
/// If this core reaches a frame that has been freed.
pub fn run<const CORES: usize>(
    ep: &mut Endpoint<impl Deliverable>,
    mmu: &impl Mmu,
) -> Result<(), CallError> {
    let (me, ranks) = (ep.rank(), ep.ranks());
    let invalidate = Function::new(|_: Rank, page: u64| mmu.invalidate(page));
    let functions: &Functions = &[&invalidate];
    let calls = ep.take_calls::<CORES>(LANE, functions)?;
    calls.serving(|| {
        while let Some(frame) = compute_until_my_turn(mmu, me, ranks) {
            mmu.map(PAGE, frame);
            calls.call(Targets::All, &invalidate, PAGE)?;
            mmu.free_below(frame);
        }
        Ok::<(), CallError>(())
    })?;
    assert!(ep.give_back(calls).is_ok());
    Ok(())
}

/// Returns the frame that this rank is to map next.
fn compute_until_my_turn(mmu: &impl Mmu, me: Rank, ranks: usize) -> Option<u8> {
    loop {
        let (in_use, frame) = (mmu.first_in_use(), mmu.touch(PAGE));
        assert!(frame >= in_use, "rank {me} reached frame {frame} through a stale translation");
        if in_use == LAST_FRAME {
            return None;
        } else if usize::from(in_use) % ranks == me.index() {
            return Some(in_use + 1);
        }
        core::hint::spin_loop();
    }
}
