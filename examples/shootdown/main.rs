//! The shootdown as processes: `cargo xtask run -n 4 shootdown`.
//!
//! A file stands in for the memory that cores share, and a variable for each core's TLB.

mod program;

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use mpb::Rank;

/// The places of two bytes in the file.
const PAGE_TABLE: u64 = 0;
const FIRST_IN_USE: u64 = 1;

struct Mmu {
    memory: File,
    tlb: AtomicU8,
}

impl Mmu {
    fn load(&self, place: u64) -> u8 {
        let mut byte = [0];
        self.memory.read_exact_at(&mut byte, place).expect("the file has both bytes");
        byte[0]
    }

    fn store(&self, place: u64, byte: u8) {
        self.memory.write_all_at(&[byte], place).expect("the file has both bytes");
    }
}

impl program::Mmu for Mmu {
    fn map(&self, _: u64, frame: u8) {
        self.store(PAGE_TABLE, frame);
    }

    fn invalidate(&self, _: u64) {
        self.tlb.store(self.load(PAGE_TABLE), Relaxed);
    }

    fn touch(&self, _: u64) -> u8 {
        self.tlb.load(Relaxed)
    }

    fn free_below(&self, frame: u8) {
        self.store(FIRST_IN_USE, frame);
    }

    fn first_in_use(&self) -> u8 {
        self.load(FIRST_IN_USE)
    }
}

fn main() -> anyhow::Result<()> {
    let mut ep = mpb::hosted::attach()?;
    let (is_first, mut process) = (ep.rank() == Rank(0), std::process::id());
    let path = |process: u32| std::env::temp_dir().join(format!("mpb-shootdown-{process}"));
    if is_first {
        File::create_new(path(process))?.set_len(2)?;
    }
    ep.broadcast(Rank(0), &mut process)?;
    let memory = File::options().read(true).write(true).open(path(process))?;
    ep.barrier()?;
    if is_first {
        fs::remove_file(path(process))?;
    }

    program::run::<{ Rank::LIMIT }>(&mut ep, &Mmu { memory, tlb: AtomicU8::new(0) })?;
    if is_first {
        let (shootdowns, ranks) = (program::LAST_FRAME, ep.ranks());
        println!("{shootdowns} shootdowns on {ranks} ranks left no stale translation");
    }
    Ok(())
}
