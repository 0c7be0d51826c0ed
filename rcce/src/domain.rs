//! A rank's power domain.

use std::ffi::c_int;

use mpb::{Rank, RankSet};

use crate::status::{Error, Status};

pub const DEFAULT_DIVIDER: c_int = 3;
const DEFAULT_LEVEL: c_int = 4;

pub struct Power {
    pub domain: c_int,
    pub members: RankSet,
    pub is_master: bool,
    pub divider: c_int,
    pub level: c_int,
    pub is_changing: bool,
}

impl Power {
    pub fn new(cores: &[c_int], me: Rank) -> Power {
        let domain = domain_of(cores[me.index()]);
        let members: RankSet =
            Rank::all(cores.len()).filter(|it| domain_of(cores[it.index()]) == domain).collect();
        Power {
            domain,
            members,
            is_master: members.first() == Some(me),
            divider: DEFAULT_DIVIDER,
            level: DEFAULT_LEVEL,
            is_changing: false,
        }
    }

    /// Only a domain's master acts, so the calls of the other ranks cannot go wrong.
    pub fn require(&self, holds: bool, error: Error) -> Status {
        if holds || !self.is_master { Ok(()) } else { Err(error) }
    }
}

/// A domain is two tiles by two, on a mesh that is six tiles wide.
pub fn domain_of(core: c_int) -> c_int {
    core / 2 % 6 / 2 + 3 * (core / 24)
}
