//! Numbered messages: the number is both the tag and the seed of the payload.

use mpb::{Endpoint, Envelope, Error, Lane, OnLane, Platform, Rank, Source, Tag};

use crate::outcome::Outcome;
use crate::pattern::{fill, holds};

/// What a buffer holds where nothing may be written.
pub(crate) const UNTOUCHED: u8 = 0xa5;

pub(crate) fn is_untouched(bytes: &[u8]) -> bool {
    bytes.iter().all(|&byte| byte == UNTOUCHED)
}

/// A length over lane 0's eager limit that fits `room`, and takes several chunks if that allows.
pub(crate) fn long_len<P: Platform>(ep: &Endpoint<P>, room: usize) -> Outcome<usize> {
    let limit = ep.eager_limit_on(Lane(0))?;
    require!(room > limit, "more scratch");
    Ok(room.min(3 * ep.chunk_size() + limit + 3))
}

/// Sends message `number`, as long as `buffer`.
pub(crate) fn send_numbered<P: Platform>(
    ep: &mut Endpoint<P>,
    to: impl Into<OnLane<Rank>>,
    number: usize,
    buffer: &mut [u8],
) -> Result<(), Error> {
    ep.send(to, Tag(number as u16), fill(buffer, number))
}

/// Receives message `number`, as long as `buffer`.
#[track_caller]
pub(crate) fn recv_numbered<P: Platform>(
    ep: &mut Endpoint<P>,
    from: impl Into<OnLane<Source>>,
    number: usize,
    buffer: &mut [u8],
) -> Outcome {
    let got = ep.recv(from, buffer)?;
    check_numbered(got, number, buffer)
}

/// Checks that `got` and `buffer` are message `number`, as long as `buffer`.
#[track_caller]
pub(crate) fn check_numbered(got: Envelope, number: usize, buffer: &[u8]) -> Outcome {
    check_eq!(got.tag, Tag(number as u16), got.tag.0);
    check_eq!(got.len, buffer.len(), got.len);
    check!(holds(buffer, number), got.len);
    Ok(())
}

/// Sends empty messages, numbered from 0, until the lane is full. Returns their count.
pub(crate) fn fill_lane<P: Platform>(ep: &mut Endpoint<P>, to: Rank) -> Outcome<usize> {
    let mut count = 0;
    loop {
        match ep.try_send(to, Tag(count as u16), &()) {
            Err(Error::WouldBlock) => return Ok(count),
            sent => sent?,
        }
        count += 1;
        check!(count < usize::from(AFTER_FILLING.0));
    }
}

/// The lowest tag that [`fill_lane`] leaves to the messages after its own.
pub(crate) const AFTER_FILLING: Tag = Tag(0x8000);

/// Receives what [`fill_lane`] sent, from number `count` on, and returns the count of it all.
pub(crate) fn drain_lane<P: Platform>(
    ep: &mut Endpoint<P>,
    from: Rank,
    mut count: usize,
) -> Outcome<usize> {
    while ep.probe(from)?.tag < AFTER_FILLING {
        recv_numbered(ep, from, count, &mut [])?;
        count += 1;
    }
    Ok(count)
}
