//! Ranks that come and go.

use mpb::RankSet;
use mpb::hotplug::Change;

use crate::endpoint::{CEndpoint, within};
use crate::status::*;
use crate::storage::output;

/// A rank has come, or has come back.
pub const MPB_JOINED: u32 = 1;
/// A rank has left.
pub const MPB_LEFT: u32 = 2;
/// A rank has been marked as failed.
pub const MPB_HAS_FAILED: u32 = 3;

/// Rank `r` is in the set if bit `r % 32` of word `r / 32` is 1.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct CRankSet {
    /// The lowest ranks first.
    pub words: [u32; 8],
}

impl From<RankSet> for CRankSet {
    fn from(set: RankSet) -> Self {
        CRankSet { words: set.to_words() }
    }
}

/// What has become of a rank.
#[repr(C)]
pub struct CChange {
    /// `MPB_JOINED`, `MPB_LEFT` or `MPB_HAS_FAILED`.
    pub kind: u32,
    /// Which one.
    pub rank: u32,
}

/// Gives the ranks that are there now, this one included.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mpb_present(ep: *mut CEndpoint, set: *mut CRankSet) -> Status {
    // SAFETY: the header's contract.
    unsafe {
        CEndpoint::with(ep, u64::MAX, |ep| {
            output(set).map(|set| _ = set.write(ep.present().into()))
        })
    }
}

/// Waits up to `timeout_ns` for a change that no earlier call has reported. The first calls report who is there.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mpb_next_change(
    ep: *mut CEndpoint,
    change: *mut CChange,
    timeout_ns: u64,
) -> Status {
    // SAFETY: the header's contract.
    unsafe {
        CEndpoint::with_state(ep, |state| {
            let change = output(change)?;
            within(&mut state.endpoint, timeout_ns, |ep| {
                let (kind, rank) = match ep.next_change(&mut state.view)? {
                    Change::Joined(rank) => (MPB_JOINED, rank),
                    Change::Left(rank) => (MPB_LEFT, rank),
                    Change::Failed(rank) => (MPB_HAS_FAILED, rank),
                    _ => return Err(MPB_FAILED.into()),
                };
                change.write(CChange { kind, rank: rank.0.into() });
                Ok(())
            })
        })
    }
}

/// Leaves the job, and keeps the handle. Its halves, inbox and calls give `MPB_DETACHED` from then on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mpb_leave(ep: *mut CEndpoint) -> Status {
    // SAFETY: the header's contract.
    unsafe { CEndpoint::with(ep, u64::MAX, |ep| Ok(ep.leave()?)) }
}

/// Returns to the job, which the others see as a restart. It waits for nobody. First give back the
/// halves, the inbox and the calls, as that cannot be done afterwards.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mpb_rejoin(ep: *mut CEndpoint) -> Status {
    // SAFETY: the header's contract.
    unsafe { CEndpoint::with(ep, u64::MAX, |ep| Ok(ep.rejoin()?)) }
}
