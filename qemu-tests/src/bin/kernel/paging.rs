//! Real page tables for a few pages, whose frames each start with their own number.
//!
//! The kernel's own addresses are physical ones.

use core::arch::asm;
use core::ptr;
use core::sync::atomic::{AtomicU64, Ordering::SeqCst};

pub const PAGE_SIZE: u64 = 4096;
const ENTRIES: u64 = 512;

/// A page table or a frame.
#[repr(align(4096))]
struct Page([AtomicU64; ENTRIES as usize]);

impl Page {
    const fn new() -> Page {
        Page([const { AtomicU64::new(0) }; _])
    }

    fn address(&self) -> u64 {
        ptr::from_ref(self).expose_provenance() as u64
    }

    /// Sets the entry for `address`, in a table whose entries each cover `span` bytes.
    fn set(&self, address: u64, span: u64, entry: u64) {
        self.0[(address / span % ENTRIES) as usize].store(entry, SeqCst);
        publish();
    }
}

static MIDDLE: Page = Page::new();
static LEAVES: Page = Page::new();
static FRAMES: [Page; 256] = [const { Page::new() }; _];

/// Lets the calling core use the 2 MiB from `start`, which is above the first 4 GiB.
pub fn enable(start: u64) {
    MIDDLE.set(start, 2 << 20, table_entry(LEAVES.address()));
    gibibytes().set(start, 1 << 30, table_entry(MIDDLE.address()));
    invalidate_all();
}

/// Maps `page` to `frame`, or to none. Only x86_64 may go from one frame straight to another.
pub fn map(page: u64, frame: Option<u8>) {
    let entry = frame.map_or(0, |number| {
        let frame = &FRAMES[usize::from(number)];
        frame.0[0].store(number.into(), SeqCst);
        leaf_entry(frame.address())
    });
    LEAVES.set(page, PAGE_SIZE, entry);
}

/// The number of the frame that this core takes `page` to.
///
/// # Safety
///
/// It is mapped.
pub unsafe fn touch(page: u64) -> u8 {
    // SAFETY: the caller's promise.
    unsafe { ptr::with_exposed_provenance::<u8>(page as usize).read_volatile() }
}

#[cfg(not(target_arch = "riscv64"))]
fn table_at(entry: u64) -> &'static Page {
    // SAFETY: the boot code's tables are aligned statics, which no other code uses.
    unsafe { &*ptr::with_exposed_provenance((entry & 0xffff_ffff_f000) as usize) }
}

// `gibibytes` is the table whose entries each cover that much. Both `invalidate`s reach only the calling core.
cfg_select! {
    target_arch = "x86_64" => {
        use x86_64::registers::control::Cr3;

        fn gibibytes() -> &'static Page {
            table_at(table_at(Cr3::read().0.start_address().as_u64()).0[0].load(SeqCst))
        }

        fn table_entry(table: u64) -> u64 {
            table | 1
        }

        fn leaf_entry(frame: u64) -> u64 {
            frame | 1
        }

        fn publish() {}

        pub fn invalidate(page: u64) {
            // SAFETY: it only drops a translation.
            unsafe { asm!("invlpg [{}]", in(reg) page, options(nostack, preserves_flags)) };
        }

        pub fn invalidate_all() {
            x86_64::instructions::tlb::flush_all();
        }
    }
    target_arch = "riscv64" => {
        /// The boot code leaves paging off, so this turns Sv39 on.
        fn gibibytes() -> &'static Page {
            const READ_WRITE_AND_EXECUTE: u64 = 0xcf;
            static ROOT: Page = Page::new();
            for start in (0..4).map(|it| it << 30) {
                ROOT.set(start, 1 << 30, start >> 2 | READ_WRITE_AND_EXECUTE);
            }
            // SAFETY: all addresses that are in use map to themselves.
            unsafe { asm!("sfence.vma", "csrw satp, {}", in(reg) 8 << 60 | ROOT.address() >> 12) };
            &ROOT
        }

        fn table_entry(table: u64) -> u64 {
            table >> 2 | 1
        }

        fn leaf_entry(frame: u64) -> u64 {
            const READ_ONLY: u64 = 0x43;
            frame >> 2 | READ_ONLY
        }

        fn publish() {}

        pub fn invalidate(page: u64) {
            // SAFETY: it only drops a translation.
            unsafe { asm!("sfence.vma {}", in(reg) page) };
        }

        pub fn invalidate_all() {
            riscv::asm::sfence_vma_all();
        }
    }
    target_arch = "aarch64" => {
        fn gibibytes() -> &'static Page {
            let table;
            // SAFETY: it reads a register.
            unsafe { asm!("mrs {}, ttbr0_el1", out(reg) table) };
            table_at(table)
        }

        fn table_entry(table: u64) -> u64 {
            table | 3
        }

        fn leaf_entry(frame: u64) -> u64 {
            const READ_ONLY_RAM: u64 = 0x0060_0000_0000_0787;
            frame | READ_ONLY_RAM
        }

        /// Has the table walks of all cores see what was stored.
        fn publish() {
            // SAFETY: a barrier changes nothing.
            unsafe { asm!("dsb ishst", "isb") };
        }

        pub fn invalidate(page: u64) {
            // SAFETY: it only drops a translation. A real kernel would broadcast, which would test no shootdown.
            unsafe { asm!("tlbi vae1, {}", "dsb nsh", "isb", in(reg) page >> 12) };
        }

        pub fn invalidate_all() {
            // SAFETY: it only drops translations.
            unsafe { asm!("tlbi vmalle1", "dsb nsh", "isb") };
        }
    }
}
