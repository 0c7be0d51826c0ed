//! What mpb tells a port.

use crate::{Lane, Rank, Source, Tag};

/// Something that a rank does. See [`Port::trace`](crate::Port::trace).
///
/// Spans nest: each [`End`](Event::End) belongs to the latest one that is open.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event<'a> {
    /// A span begins: a call that may wait, or one poll of a future.
    Call(&'a str),
    /// A span of the program's own begins.
    Span(&'a str),
    /// A span begins in which more than a line is copied to or from an MPB.
    Copy,
    /// A span begins in which the rank sleeps.
    Sleep,
    /// A span ends.
    End,
    /// A poll has found nothing to do. The wait lasts until the call moves data or ends.
    Wait(Source),
    /// The start of a message has been written.
    Sent(Message),
    /// The start of a message has been read.
    Received(Message),
    /// Attaching begins or ends. The waits in between are for other ranks to start.
    Attaching(bool),
    /// A lane to the named rank has no room.
    Full(Rank),
    /// The named rank's doorbell is rung.
    Doorbell(Rank),
}

#[cfg(any(feature = "sim", feature = "trace"))]
impl<'a> Event<'a> {
    /// A call takes the name of any `outer` one that it is part of.
    #[inline]
    pub(crate) fn within(self, outer: impl FnOnce() -> Option<&'a str>) -> Self {
        if let Event::Call(name) = self { Event::Call(outer().unwrap_or(name)) } else { self }
    }
}

/// One end's view of a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Message {
    /// The rank at the other end.
    pub peer: Rank,
    /// Its lane. Those of the services come after the user's.
    pub lane: Lane,
    /// Its tag.
    pub tag: Tag,
    /// Its length in bytes.
    pub len: u32,
    /// The line at which it starts on its lane, modulo 4,096. Both ends know it by this.
    pub position: u16,
}
