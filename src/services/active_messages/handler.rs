//! Handlers, and what they may do.

use core::fmt;

use zerocopy::IntoBytes;

use super::message::{HandlerId, Heading, Message};
use crate::memory::data::Parts;
use crate::{Block, Error, Rank, Receivable, Sendable};

/// An entry in the table given to [`serve`](crate::Endpoint::serve). `S` is the program's state.
///
/// An error that a handler returns is reported by [`poll`](crate::Endpoint::poll) or
/// [`serve_until`](crate::Endpoint::serve_until).
#[derive(Debug)]
#[non_exhaustive]
pub enum Handler<S> {
    /// Runs for a request, and may reply once.
    Request(fn(&mut S, RequestToken<'_>, Message<'_>) -> Result<(), Error>),
    /// Runs for a reply, and cannot send.
    Reply(fn(&mut S, ReplyToken<'_>, Message<'_>) -> Result<(), Error>),
}

/// Which of the two lanes a message takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Request,
    Reply,
}

/// The handler's way to the transport, which keeps the platform out of its type.
pub(super) trait Post {
    fn source(&self) -> Rank;

    fn reply(&mut self, heading: Heading, body: Parts<'_>) -> Result<(), Error>;

    fn reply_long(&mut self, heading: Heading, body: Parts<'_>, to: Block) -> Result<(), Error>;

    fn get(&mut self, block: Block, into: &mut [u8]) -> Result<(), Error>;
}

/// Names the source of the message being handled. It lasts only as long as the handler.
pub struct Token<'a, const MAY_REPLY: bool>(pub(super) &'a mut dyn Post);

/// The [`Token`] of a request. Replying uses it up.
pub type RequestToken<'a> = Token<'a, true>;

/// The [`Token`] of a reply, with which nothing can be sent.
pub type ReplyToken<'a> = Token<'a, false>;

impl<const MAY_REPLY: bool> Token<'_, MAY_REPLY> {
    /// The rank that sent the message.
    #[inline]
    pub fn source(&self) -> Rank {
        self.0.source()
    }

    /// Fills `buffer` from this rank's own window, at `offset` in `block`.
    pub fn get<T>(&mut self, block: Block, offset: usize, buffer: &mut T) -> Result<(), Error>
    where
        T: Receivable + ?Sized,
    {
        self.0.get(block.part(offset, size_of_val(buffer))?, buffer.as_mut_bytes())
    }
}

impl RequestToken<'_> {
    /// Sends a short reply. It never waits, as a request is served only once there is room.
    ///
    /// A reply to a rank that is gone is discarded.
    #[inline]
    pub fn reply<const N: usize>(self, handler: HandlerId, args: [u32; N]) -> Result<(), Error> {
        self.reply_medium(handler, args, &())
    }

    /// As [`reply`](Self::reply), with a payload of up to
    /// [`max_medium`](crate::Endpoint::max_medium) bytes.
    #[inline]
    pub fn reply_medium<const N: usize, T>(
        self,
        handler: HandlerId,
        args: [u32; N],
        payload: &T,
    ) -> Result<(), Error>
    where
        T: Sendable + ?Sized,
    {
        let body = Parts { head: args.as_bytes(), body: payload.as_bytes() };
        self.0.reply(Heading::new::<N>(handler), body)
    }

    /// As [`reply`](Self::reply), once `payload` has landed at the start of `block` in the source's
    /// window. A handler cannot wait for that on another node, and gets [`Error::NotLocal`].
    pub fn reply_long<const N: usize, T>(
        self,
        handler: HandlerId,
        args: [u32; N],
        block: Block,
        payload: &T,
    ) -> Result<(), Error>
    where
        T: Sendable + ?Sized,
    {
        let body = Parts { head: args.as_bytes(), body: payload.as_bytes() };
        self.0.reply_long(Heading::long::<N>(handler), body, block.part(0, size_of_val(payload))?)
    }
}

impl<const MAY_REPLY: bool> fmt::Debug for Token<'_, MAY_REPLY> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Token").field(&self.source()).finish()
    }
}
