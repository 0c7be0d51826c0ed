//! What both images declare, and how each opens its side.
#![expect(unsafe_code)]

use core::marker::PhantomData;
use core::sync::atomic::AtomicU32;
use core::{fmt, ptr, slice};

use super::end::End;
use super::item::FixedLayout;
use super::plan::{HEADER, Plan, Slots, Terms, VERSION};
use super::receiver::Receiver;
use super::sender::Sender;
use crate::Rank;
use crate::fingerprint::Fingerprint;
use crate::memory::lines::{Lines, WORD};
use crate::memory::region::Region;
use crate::platform::{Cache, Direct, Memory};
use crate::spsc::doorbell::Doorbell;

/// A queue of `A`s from the first image to the second, and one of `B`s back, in a region that both reach.
///
/// They hold exactly `NA` and `NB` items, from 1 to 65,535. `LINE` is 32, 64 or 128, and no less than any cache's line.
pub struct Duplex<A, const NA: usize, B, const NB: usize, const LINE: usize = 32> {
    start: *const AtomicU32,
    len: usize,
    items: PhantomData<fn() -> (A, B)>,
}

/// A region as an image reaches it, through a cache of type `C`.
pub type Mapped<C> = Direct<[&'static [AtomicU32]; 1], C>;

/// The ends of a side that sends `S`s and receives `R`s.
pub type Ends<S, R, M, D> = (Sender<S, M, D>, Receiver<R, M, D>);

/// Why a side cannot be opened. Nothing has been written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message shows what its fields mean")]
pub enum RegionError {
    #[error("the region has {len} bytes, but the queues need {needed}")]
    TooSmall { len: usize, needed: usize },
    #[error("the region does not start on a line of {line} bytes")]
    Misaligned { line: usize },
    #[error("a cache line of {cache_line} bytes does not divide the declared line of {line}")]
    CacheLineMisfit { cache_line: usize, line: usize },
}

const fn slot_size<T>() -> usize {
    WORD + size_of::<T>().next_multiple_of(WORD)
}

impl<A: FixedLayout, const NA: usize, B: FixedLayout, const NB: usize, const LINE: usize>
    Duplex<A, NA, B, NB, LINE>
{
    /// Where the slots from the second image start.
    const SECOND_SLOTS: usize = {
        assert!(matches!(LINE, 32 | 64 | 128), "a line has 32, 64 or 128 bytes");
        assert!(
            matches!((NA, NB), (1..=0xffff, 1..=0xffff)),
            "a queue holds from 1 to 65,535 items"
        );
        2 * HEADER + (NA * slot_size::<A>()).next_multiple_of(LINE)
    };

    /// The bytes that the region needs.
    pub const BYTES: usize = Self::SECOND_SLOTS + (NB * slot_size::<B>()).next_multiple_of(LINE);

    /// Places the queues in the `len` bytes at `address`. Panics if those are too few or do not start on a line,
    /// which in a `const` is a compile error:
    ///
    /// ```compile_fail,E0080
    /// const QUEUES: mpb::spsc::duplex::Duplex<u32, 64, u32, 64> = mpb::spsc::duplex::Duplex::at(0x3800_0000, 1024);
    /// ```
    pub const fn at(address: usize, len: usize) -> Self {
        assert!(
            address != 0 && address.is_multiple_of(LINE),
            "the region must start on a line, and not at 0"
        );
        assert!(
            len >= Self::BYTES,
            "the region is too small for these queues: see `Duplex::BYTES`"
        );
        Self::unchecked(ptr::with_exposed_provenance(address), len)
    }

    /// Places the queues in a static, whose linker section both images put at one place, and neither loads or
    /// clears. One that is too small is a compile error.
    pub const fn in_region<const BYTES: usize>(region: &'static Region<BYTES>) -> Self {
        const {
            assert!(
                BYTES >= Self::BYTES,
                "the region is too small for these queues: see `Duplex::BYTES`"
            )
        };
        Self::unchecked(region.words().as_ptr().cast(), BYTES)
    }

    /// Places the queues between two linker symbols. The region is checked when a side is opened.
    pub fn between(start: *const u8, end: *const u8) -> Self {
        Self::unchecked(
            ptr::with_exposed_provenance(start.expose_provenance()),
            end.addr().saturating_sub(start.addr()),
        )
    }

    const fn unchecked(start: *const u8, len: usize) -> Self {
        Duplex { start: start.cast(), len, items: PhantomData }
    }

    /// Opens the first image's side, over whatever the region holds. It waits for nobody.
    ///
    /// # Safety
    ///
    /// The region is memory that this image can read and write through `cache`, and uses for nothing else.
    #[inline]
    pub unsafe fn first<C: Cache + Clone, D: Doorbell + Clone>(
        self,
        cache: C,
        doorbell: D,
    ) -> Result<Ends<A, B, Mapped<C>, D>, RegionError> {
        // SAFETY: the caller's promise.
        Self::first_in(unsafe { self.map(cache) }?, doorbell)
    }

    /// As [`first`](Self::first), for the second image.
    ///
    /// # Safety
    ///
    /// As for `first`.
    #[inline]
    pub unsafe fn second<C: Cache + Clone, D: Doorbell + Clone>(
        self,
        cache: C,
        doorbell: D,
    ) -> Result<Ends<B, A, Mapped<C>, D>, RegionError> {
        // SAFETY: the caller's promise.
        Self::second_in(unsafe { self.map(cache) }?, doorbell)
    }

    /// As [`first`](Self::first), with rank 0's MPB in `memory` as the region. A simulated core is such a memory.
    #[inline]
    pub fn first_in<M: Memory + Clone, D: Doorbell + Clone>(
        memory: M,
        doorbell: D,
    ) -> Result<Ends<A, B, M, D>, RegionError> {
        Self::open(
            memory,
            doorbell,
            const { &Plan::pair(0, Self::SLOTS, const { &Self::terms::<D>() }) },
        )
    }

    /// As [`first_in`](Self::first_in), for the second image.
    #[inline]
    pub fn second_in<M: Memory + Clone, D: Doorbell + Clone>(
        memory: M,
        doorbell: D,
    ) -> Result<Ends<B, A, M, D>, RegionError> {
        Self::open(
            memory,
            doorbell,
            const {
                &Plan::pair(HEADER, [Self::SLOTS[1], Self::SLOTS[0]], const { &Self::terms::<D>() })
            },
        )
    }

    /// # Safety
    ///
    /// As for [`first`](Self::first).
    #[inline]
    unsafe fn map<C: Cache>(self, cache: C) -> Result<Mapped<C>, RegionError> {
        if self.start.is_null() || !self.start.addr().is_multiple_of(LINE) {
            return Err(RegionError::Misaligned { line: LINE });
        }
        // SAFETY: the caller's promise, and the words are aligned.
        Ok(Direct::new([unsafe { slice::from_raw_parts(self.start, self.len / WORD) }])
            .with_cache(cache))
    }

    const SLOTS: [Slots; 2] = [
        Slots { start: 2 * HEADER, size: slot_size::<A>(), count: NA },
        Slots { start: Self::SECOND_SLOTS, size: slot_size::<B>(), count: NB },
    ];

    const fn terms<D: Doorbell>() -> Terms {
        let types = Fingerprint(A::LAYOUT).bytes(&B::LAYOUT.to_le_bytes()).0;
        [
            VERSION,
            LINE as u32,
            (NA << 16 | NB) as u32,
            (types ^ types >> 32) as u32,
            D::SLEEPS as u32,
        ]
    }

    #[inline]
    fn open<S: FixedLayout, R: FixedLayout, M: Memory + Clone, D: Doorbell + Clone>(
        memory: M,
        doorbell: D,
        [sending, receiving]: &'static [Plan; 2],
    ) -> Result<Ends<S, R, M, D>, RegionError> {
        let len = memory.mpb_len(Rank(0));
        if len < Self::BYTES {
            return Err(RegionError::TooSmall { len, needed: Self::BYTES });
        } else if let Some(cache_line) = memory.cache_line().misfit(LINE) {
            return Err(RegionError::CacheLineMisfit { cache_line, line: LINE });
        }
        // SAFETY: each end keeps a clone of the memory, and its plan stays within `BYTES`.
        let region = unsafe { memory.mpb(Rank(0)) };
        let incarnation = sending.introduce(Lines(&memory), region);
        let greet = |plan: &Plan| plan.greet(Lines(&memory), region, incarnation);
        let (first, second, has_met) = (greet(sending), greet(receiving), false);
        doorbell.notify();
        let sender = End {
            plan: sending,
            region,
            greeting: first,
            has_met,
            memory: memory.clone(),
            doorbell: doorbell.clone(),
        };
        let receiver = End { plan: receiving, region, greeting: second, has_met, memory, doorbell };
        Ok((Sender::new(sender), Receiver::new(receiver)))
    }
}

impl<A, const NA: usize, B, const NB: usize, const LINE: usize> fmt::Debug
    for Duplex<A, NA, B, NB, LINE>
{
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Duplex").field("start", &self.start).field("len", &self.len).finish()
    }
}
