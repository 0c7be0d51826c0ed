//! The shootdown example under real interrupts. On x86_64 the page table and the TLB are real too.

#[path = "../../../../../examples/shootdown/program.rs"]
mod program;

use core::sync::atomic::{AtomicU8, Ordering::SeqCst};

use boot::MAX_CORES;
use mpb::{Endpoint, Error};
use mpb_conformance::Verdict;
use qemu_tests::option;

use crate::Kernel;

static FIRST_IN_USE: AtomicU8 = AtomicU8::new(0);

pub fn no_core_uses_a_stale_translation(ep: &mut Endpoint<Kernel>) -> Result<Verdict, Error> {
    let mmu = Mmu(paging::Tlb::new(ep)?);
    program::run::<MAX_CORES>(ep, &mmu).unwrap_or_else(|error| panic!("{error}"));
    Ok(Verdict::Passed)
}

struct Mmu(paging::Tlb);

impl program::Mmu for Mmu {
    fn map(&self, page: u64, frame: u8) {
        paging::map(page, frame);
    }

    fn invalidate(&self, page: u64) {
        if option("fault") != Some("stale-translation") {
            self.0.invalidate(page);
        }
    }

    fn touch(&self, page: u64) -> u8 {
        self.0.touch(page)
    }

    fn free_below(&self, frame: u8) {
        FIRST_IN_USE.store(frame, SeqCst);
    }

    fn first_in_use(&self) -> u8 {
        FIRST_IN_USE.load(SeqCst)
    }
}

#[cfg(target_arch = "x86_64")]
mod paging {
    use mpb::{Endpoint, Error};

    use super::program::PAGE;
    use crate::{Kernel, paging};

    pub fn map(page: u64, frame: u8) {
        paging::map(page, Some(frame));
    }

    pub struct Tlb;

    impl Tlb {
        /// Waits until the page is mapped to frame 0.
        pub fn new(ep: &mut Endpoint<Kernel>) -> Result<Tlb, Error> {
            map(PAGE, 0);
            paging::enable(PAGE);
            ep.barrier().map(|()| Tlb)
        }

        pub fn invalidate(&self, page: u64) {
            paging::invalidate(page);
        }

        pub fn touch(&self, page: u64) -> u8 {
            // SAFETY: the page is always mapped to one of the frames.
            unsafe { paging::touch(page) }
        }
    }
}

/// The example moves a page straight from one frame to another, which only x86_64 allows. So variables stand in.
#[cfg(not(target_arch = "x86_64"))]
mod paging {
    use core::sync::atomic::{AtomicU8, Ordering::SeqCst};

    use mpb::{Endpoint, Error};

    use crate::Kernel;

    static PAGE_TABLE: AtomicU8 = AtomicU8::new(0);

    pub fn map(_: u64, frame: u8) {
        PAGE_TABLE.store(frame, SeqCst);
    }

    pub struct Tlb(AtomicU8);

    impl Tlb {
        pub fn new(_: &mut Endpoint<Kernel>) -> Result<Tlb, Error> {
            Ok(Tlb(AtomicU8::new(0)))
        }

        pub fn invalidate(&self, _: u64) {
            self.0.store(PAGE_TABLE.load(SeqCst), SeqCst);
        }

        pub fn touch(&self, _: u64) -> u8 {
            self.0.load(SeqCst)
        }
    }
}
