//! MPBs that can only be read, a word at a time.

use core::sync::atomic::Ordering;

use crate::memory::layout::WORD;
use crate::memory::{Address, CacheLine, Memory};
use crate::{Geometry, Rank};

/// Lets the protocol's own code read what a function gives it. Writes go nowhere.
#[derive(Clone, Copy, Debug)]
pub struct Words<F> {
    pub(crate) geometry: Geometry,
    pub(crate) read: F,
}

impl<F: Fn(Address) -> u32> Memory for Words<F> {
    type Location = Address;

    #[expect(unsafe_code)]
    unsafe fn mpb(&self, rank: Rank) -> Address {
        Address { rank, offset: 0 }
    }

    fn mpb_len(&self, rank: Rank) -> usize {
        if rank.index() < self.geometry.ranks() { self.geometry.mpb_size() } else { 0 }
    }

    fn is_supervised(&self) -> bool {
        false
    }

    fn cache_line(&self) -> CacheLine {
        CacheLine::Coherent
    }

    fn load(&self, at: Address, _: Ordering) -> u32 {
        (self.read)(at)
    }

    fn read(&self, at: Address, into: &mut [u8]) {
        for (offset, byte) in (at.offset as usize..).zip(into) {
            let word = Address { offset: (offset - offset % WORD) as u32, ..at };
            *byte = (self.read)(word).to_ne_bytes()[offset % WORD];
        }
    }

    fn store(&self, _: Address, _: u32, _: Ordering) {}

    fn write(&self, _: Address, _: &[u8]) {}

    fn fence(&self, _: Ordering) {}

    fn flush(&self, _: Address, _: usize) {}

    fn invalidate(&self, _: Address, _: usize) {}
}
