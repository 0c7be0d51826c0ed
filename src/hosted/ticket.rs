//! How a launcher describes a job to its ranks: through their environment.

use std::env;
use std::os::fd::RawFd;
use std::process::Command;
use std::string::{String, ToString};
use std::sync::Arc;
use std::vec::Vec;
use std::{format, io};

use super::Error;
use super::os::system::{Mapping, MemoryFile};
use crate::{Geometry, Rank};

const JOB: &str = "MPB_JOB";
const RANK: &str = "MPB_RANK";
const RANKS: &str = "MPB_RANKS";
/// The events in each rank's ring, if the job is traced.
pub(super) const TRACE: &str = "MPB_TRACE";
/// Changes with the ticket's fields, the order of the job's memory, or the control lines.
const VERSION: &str = "v2";

/// The file behind a job's memory, and how a child finds it.
#[derive(Debug)]
pub(super) struct Backing {
    pub file: Arc<MemoryFile>,
    pub ticket: Ticket,
}

impl Backing {
    pub fn create(
        bytes: usize,
        geometry: Geometry,
        heap_bytes: usize,
        cpus: usize,
    ) -> io::Result<(Backing, Mapping)> {
        let file = Arc::new(MemoryFile::create(bytes)?);
        let ((descriptor, inode), whole) = (file.address()?, file.map(bytes)?);
        Ok((
            Backing { file, ticket: Ticket { descriptor, inode, geometry, heap_bytes, cpus } },
            whole,
        ))
    }
}

/// All that a process needs to find and map a job's memory.
#[derive(Clone, Copy, Debug)]
pub(super) struct Ticket {
    pub descriptor: RawFd,
    pub inode: u64,
    pub geometry: Geometry,
    pub heap_bytes: usize,
    /// How many CPUs the whole job has. A pinned rank cannot tell.
    pub cpus: usize,
}

impl Ticket {
    pub fn give(&self, command: &mut Command, rank: Rank) {
        let Ticket { descriptor, inode, geometry, heap_bytes, cpus } = self;
        let [a, b, c] = geometry.to_words();
        command.env(JOB, format!("{VERSION}:{descriptor}:{inode}:{a}:{b}:{c}:{heap_bytes}:{cpus}"));
        command.env(RANK, rank.to_string()).env(RANKS, geometry.ranks().to_string());
        command.env_remove(TRACE);
    }

    /// The ticket that this process was given, if any.
    pub fn received() -> Result<Option<(Ticket, Rank)>, Error> {
        if env::var_os(JOB).is_none() {
            return Ok(None);
        }
        Ok(Some((read(JOB, Ticket::parse)?, read(RANK, |rank| rank.parse().ok().map(Rank))?)))
    }

    fn parse(text: &str) -> Option<Ticket> {
        let fields: Vec<&str> = text.split(':').collect();
        let [VERSION, descriptor, inode, a, b, c, heap_bytes, cpus] = fields[..] else {
            return None;
        };
        Some(Ticket {
            descriptor: descriptor.parse().ok()?,
            inode: inode.parse().ok()?,
            geometry: Geometry::from_words([a.parse().ok()?, b.parse().ok()?, c.parse().ok()?]),
            heap_bytes: heap_bytes.parse().ok()?,
            cpus: cpus.parse().ok()?,
        })
    }
}

pub(super) fn read<T>(
    variable: &'static str,
    parse: impl Fn(&str) -> Option<T>,
) -> Result<T, Error> {
    let value: String = env::var_os(variable).unwrap_or_default().to_string_lossy().into();
    parse(&value).ok_or(Error::Environment { variable, value })
}

#[cfg(feature = "trace")]
pub(super) fn read_if_set<T>(
    variable: &'static str,
    parse: impl Fn(&str) -> Option<T>,
) -> Result<Option<T>, Error> {
    env::var_os(variable).map(|_| read(variable, parse)).transpose()
}
