//! A call, as the members compare it.

use super::members::Fingerprint;
use crate::{Error, Tag};

/// Constants rather than an enum, so that a program has the names of only those that it calls.
#[derive(Clone, Copy, Debug)]
pub(super) struct Collective {
    /// Below 15.
    code: u8,
    /// That of its span, and in a deadlock report.
    pub name: &'static str,
}

impl Collective {
    pub const BARRIER: Self = Collective { code: 0, name: "barrier" };
    pub const BROADCAST: Self = Collective { code: 1, name: "broadcast" };
    pub const REDUCE: Self = Collective { code: 2, name: "reduce" };
    pub const ALLREDUCE: Self = Collective { code: 3, name: "allreduce" };
    pub const GATHER: Self = Collective { code: 4, name: "gather" };
    pub const SCATTER: Self = Collective { code: 5, name: "scatter" };
    pub const ALLGATHER: Self = Collective { code: 6, name: "allgather" };
    pub const ALL_TO_ALL: Self = Collective { code: 7, name: "all_to_all" };
    pub const SPLIT: Self = Collective { code: 8, name: "split" };
    pub const GATHERV: Self = Collective { code: 9, name: "gatherv" };
    pub const SCATTERV: Self = Collective { code: 10, name: "scatterv" };
    pub const ALLGATHERV: Self = Collective { code: 11, name: "allgatherv" };
    pub const ALL_TO_ALLV: Self = Collective { code: 12, name: "all_to_allv" };
    pub const REDUCE_SCATTER: Self = Collective { code: 13, name: "reduce_scatter" };
    /// The two scans differ in the place of the root.
    pub const SCAN: Self = Collective { code: 14, name: "scan" };
    pub const EXSCAN: Self = Collective { code: 14, name: "exscan" };
}

/// What tells one reduction from another, in twelve bits.
#[derive(Clone, Copy, Debug, Default)]
pub struct Signature(u16);

impl Signature {
    const FUNCTION: u16 = 1 << 11;

    /// That of the user's function. No element of over 512 bytes is ever reduced.
    pub(super) const fn of_function(element_size: usize) -> Self {
        Signature(Self::FUNCTION | element_size as u16)
    }

    /// That of one of up to eight operators, on numbers of one of up to eight families.
    pub(super) const fn of_operator(operator: u16, family: u16, number_size: usize) -> Self {
        assert!(operator < 8 && family < 8 && number_size < 32);
        Signature(operator << 8 | family << 5 | number_size as u16)
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Call {
    pub operation: Collective,
    /// The root's place, or 0 if there is none.
    pub root: usize,
    /// The bytes that each member gives or gets.
    pub len: usize,
    pub signature: Signature,
}

impl Call {
    #[inline]
    pub fn new(operation: Collective, root: usize, len: usize) -> Self {
        Call { operation, root, len, signature: Signature::default() }
    }

    #[inline]
    pub fn encode(self) -> Result<EncodedCall, Error> {
        let Call { operation, root, len, signature } = self;
        let [high, low] = signature.0.to_be_bytes();
        let len = len.try_into().map_err(|_| Error::TooLarge { len, max: u32::MAX as usize })?;
        let tag = Tag(u16::from_be_bytes([operation.code << 4 | high, root as u8]));
        Ok(EncodedCall { tag, detail: low, len })
    }
}

/// A call as it travels: what the members must agree on.
#[derive(Clone, Copy, Debug)]
pub(super) struct EncodedCall {
    /// Below `0xf000`: the tags from there up are for faults, data and resets.
    pub tag: Tag,
    detail: u8,
    len: u32,
}

impl EncodedCall {
    #[inline]
    pub fn header(self, group: Fingerprint) -> u64 {
        u64::from(self.len) << 32 | u64::from(self.detail) << 24 | u64::from(group.bits())
    }
}
