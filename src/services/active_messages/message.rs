//! An active message, and how it lies in a record.
//!
//! ```text
//! tag      long (1 bit) | argument count (7) | handler (8)
//! record   arguments | payload, or for a long message its offset and size in the window
//! ```

use crate::{Block, Tag};

/// The most arguments that a message can have. More do not compile.
pub const MAX_ARGS: usize = 4;

/// A place in the table of [handlers](super::Handler).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct HandlerId(pub u8);

/// What a handler is given.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Message<'a> {
    /// The arguments that were sent, then zeros.
    pub args: [u32; MAX_ARGS],
    /// The payload of a medium message, at the start of the buffer given to
    /// [`serve`](crate::Endpoint::serve). Otherwise empty.
    pub payload: &'a [u8],
    /// Where in this rank's window the payload of a long message has landed. Read it with
    /// [`Token::get`](super::Token::get).
    pub landed: Option<Block>,
}

/// What a record's tag says.
#[derive(Clone, Copy, Debug)]
pub(super) struct Heading {
    pub handler: HandlerId,
    args: u8,
    pub is_long: bool,
}

impl Heading {
    #[inline]
    pub fn new<const N: usize>(handler: HandlerId) -> Self {
        const { assert!(N <= MAX_ARGS, "an active message has at most four arguments") };
        Heading { handler, args: N as u8, is_long: false }
    }

    pub fn long<const N: usize>(handler: HandlerId) -> Self {
        Heading { is_long: true, ..Heading::new::<N>(handler) }
    }

    #[inline]
    pub fn to_tag(self) -> Tag {
        Tag(u16::from_le_bytes([self.handler.0, self.args | u8::from(self.is_long) << 7]))
    }

    #[inline]
    pub fn from_tag(tag: Tag) -> Option<Self> {
        let [handler, rest] = tag.0.to_le_bytes();
        let heading =
            Heading { handler: HandlerId(handler), args: rest & 0x7f, is_long: rest > 0x7f };
        (usize::from(heading.args) <= MAX_ARGS).then_some(heading)
    }

    /// The bytes that come before the payload.
    #[inline]
    pub fn len(self) -> usize {
        usize::from(self.args) * size_of::<u32>()
    }
}
