//! What the multiplexer keeps for each rank.

use super::list::{Id, List};
use super::slots::Fault;

/// All channels between this rank and one peer.
#[derive(Clone, Copy, Debug)]
pub(super) struct Peer {
    /// One message at a time goes over the lane. So many bytes of the first have gone, with its header.
    pub outbox: List,
    pub sent: u32,
    /// The slot of the message that is coming, and the bytes that it has so far, with its header.
    pub arriving: Option<(Id, u32)>,
    /// How many of the outbox's slots hold a channel's message, and how many an answer.
    pub messages: u32,
    pub answers: u32,
    /// How many of its pairs are unconfirmed.
    pub unconfirmed: u16,
    /// The callers that wait for it, and the replies that it owes.
    pub callers: u32,
    pub owed: u32,
    /// Whether the peer has said that no caller waits for the replies that it is owed.
    pub has_no_callers: bool,
    /// Whether a sleeper has asked it for credit since the last record was sent.
    pub has_waited: bool,
    /// Counts its restarts.
    pub epoch: u32,
    /// Whether it is marked, though some of what it sent may have yet to be taken.
    pub is_gone: bool,
    /// Why nothing more is taken from it.
    pub end: Option<Fault>,
    /// Whether its end has been announced as a failure. A rank may leave first, and fail later.
    pub has_failed: bool,
    /// Whether it has greeted a channel that is beyond the table, and has yet to be told so.
    pub is_beyond_table: bool,
    pub has_been_sent_close: bool,
}

impl Peer {
    pub const NEW: Peer = Peer {
        outbox: List::EMPTY,
        sent: 0,
        arriving: None,
        messages: 0,
        answers: 0,
        unconfirmed: 0,
        callers: 0,
        owed: 0,
        has_no_callers: false,
        has_waited: false,
        epoch: 0,
        is_gone: false,
        end: None,
        has_failed: false,
        is_beyond_table: false,
        has_been_sent_close: false,
    };

    /// Whether all that anybody waits for has gone to the lane.
    pub fn is_flushed(&self) -> bool {
        self.messages == 0 && (self.answers == 0 || self.has_no_callers)
    }
}
