//! The shootdown example under real interrupts. On x86_64 the page table and the TLB are real too.

#[path = "../../../../../examples/shootdown/program.rs"]
mod program;

use core::sync::atomic::{AtomicU8, Ordering::SeqCst};

use mpb::{Endpoint, Error};
use mpb_conformance::Verdict;
use qemu_tests::arch::MAX_CORES;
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
    use core::ptr;
    use core::sync::atomic::{AtomicU64, Ordering::SeqCst};

    use mpb::{Endpoint, Error, Rank};
    use x86_64::VirtAddr;
    use x86_64::instructions::tlb;
    use x86_64::registers::control::Cr3;

    use super::program::{LAST_FRAME, PAGE};
    use crate::Kernel;

    const PRESENT: u64 = 1;
    const ADDRESS: u64 = !0xfff;

    /// A page table or a frame. The kernel's addresses are physical ones.
    #[repr(align(4096))]
    struct Page([AtomicU64; 512]);

    impl Page {
        const fn new() -> Page {
            Page([const { AtomicU64::new(0) }; _])
        }

        fn entry(&self) -> u64 {
            ptr::from_ref(self).expose_provenance() as u64 | PRESENT
        }
    }

    static LEVEL_2: Page = Page::new();
    static LEVEL_1: Page = Page::new();
    /// Each starts with its own number.
    static FRAMES: [Page; LAST_FRAME as usize + 1] = [const { Page::new() }; _];

    pub fn map(page: u64, frame: u8) {
        let frame_memory = &FRAMES[usize::from(frame)];
        frame_memory.0[0].store(frame.into(), SeqCst);
        LEVEL_1.0[usize::from(VirtAddr::new(page).p1_index())].store(frame_memory.entry(), SeqCst);
    }

    pub struct Tlb;

    impl Tlb {
        /// Waits until the page is mapped to frame 0.
        pub fn new(ep: &mut Endpoint<Kernel>) -> Result<Tlb, Error> {
            if ep.rank() == Rank(0) {
                // SAFETY: the boot code's tables are aligned statics, which no other code uses.
                let table = |entry: u64| unsafe {
                    &*ptr::with_exposed_provenance::<Page>((entry & ADDRESS) as usize)
                };
                let (page, level_4) =
                    (VirtAddr::new(PAGE), table(Cr3::read().0.start_address().as_u64()));
                let level_3 = table(level_4.0[usize::from(page.p4_index())].load(SeqCst));
                map(PAGE, 0);
                LEVEL_2.0[usize::from(page.p2_index())].store(LEVEL_1.entry(), SeqCst);
                level_3.0[usize::from(page.p3_index())].store(LEVEL_2.entry(), SeqCst);
            }
            ep.barrier().map(|()| Tlb)
        }

        pub fn invalidate(&self, page: u64) {
            tlb::flush(VirtAddr::new(page));
        }

        pub fn touch(&self, page: u64) -> u8 {
            // SAFETY: the page is always mapped to one of the frames.
            unsafe { ptr::with_exposed_provenance::<u8>(page as usize).read_volatile() }
        }
    }
}

/// These kernels run with paging off, so variables stand in.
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
