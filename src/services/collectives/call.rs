//! A call, as the members compare it.

use super::members::Fingerprint;
use crate::{Error, Tag};

#[derive(Clone, Copy, Debug)]
pub(super) enum Collective {
    Barrier,
    Broadcast,
    Reduce,
    Allreduce,
    Gather,
    Scatter,
    Allgather,
    AllToAll,
    Split,
}

impl Collective {
    /// The name under which a deadlock report lists it.
    #[inline]
    pub fn name(self) -> &'static str {
        match self {
            Collective::Barrier => "barrier",
            Collective::Broadcast => "broadcast",
            Collective::Reduce => "reduce",
            Collective::Allreduce => "allreduce",
            Collective::Gather => "gather",
            Collective::Scatter => "scatter",
            Collective::Allgather => "allgather",
            Collective::AllToAll => "all_to_all",
            Collective::Split => "split",
        }
    }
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
        let tag = Tag(u16::from_be_bytes([(operation as u8) << 4 | high, root as u8]));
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
