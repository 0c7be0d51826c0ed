//! A job's memory where it has only threads.

use std::io;

use super::os::system::Mapping;
use crate::Geometry;

/// No other process can have the memory.
#[derive(Debug)]
pub(super) struct Backing;

impl Backing {
    pub fn create(bytes: usize, _: Geometry, _: usize, _: usize) -> io::Result<(Backing, Mapping)> {
        let is_possible = bytes <= isize::MAX as usize / 2;
        is_possible
            .then(|| (Backing, Mapping::zeroed(bytes)))
            .ok_or(io::ErrorKind::OutOfMemory.into())
    }
}
