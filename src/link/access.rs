//! One-sided access to a window on another node, whose owner serves it within any of its calls.
//!
//! ```text
//! request   tag: the operation | offset (32 bits) | a length or a flag's value (32) | bytes
//! answer    the request's sequence number (32) | a flag's value (32) | bytes
//! ```

use zerocopy::FromBytes;
use zerocopy::little_endian::U32;

use super::Datagrams;
use super::pools::PoolStorage;
use super::remote::{Remote, StreamId};
use crate::memory::layout::{MAX_LINE, WORD};
use crate::parts::record::{Label, Receipt};
use crate::protocol::remote_memory::Access;
use crate::protocol::{Progress, RemoteMemory, Step, Topology};
use crate::{Rank, Tag};

const PUT: Tag = Tag(1);
const WRITE_FLAG: Tag = Tag(2);
const GET: Tag = Tag(3);
const READ_FLAG: Tag = Tag(4);

const WORDS: usize = 2 * WORD;

/// In [`Access::progress`], above the count of the bytes done.
const HAS_BEGUN: u64 = 1 << 32;
const HAS_ASKED: u64 = 1 << 33;

fn split(payload: &[u8]) -> Option<([u32; 2], &[u8])> {
    let (words, bytes) = <[U32; 2]>::read_from_prefix(payload).ok()?;
    Some((words.map(U32::get), bytes))
}

impl<D: Datagrams, S: PoolStorage> Remote<D, S> {
    /// The answers take the lane after it.
    pub(super) fn access_lane(&self) -> usize {
        self.streams - 2
    }

    /// Sends a segment for which there is room, and whose `len` bytes are in place after the words.
    fn post(&mut self, id: StreamId, tag: Tag, words: [u32; 2], len: usize) {
        self.next_payload(id)[..WORDS].copy_from_slice(words.map(u32::to_le_bytes).as_flattened());
        self.send_segment(id, Label::short(tag), WORDS + len, WORDS + len);
    }

    /// The stream of requests. Fails if its peer has restarted since `access` began.
    fn requests(&mut self, peer: usize, access: &mut Access) -> Result<StreamId, crate::Error> {
        let id = StreamId { peer, lane: self.access_lane() };
        let state = &mut self.stream(id).state;
        let unchanged = state.check_restart().map_err(|fault| fault.of(access.rank));
        if access.progress & HAS_BEGUN != 0 {
            unchanged?;
        }
        access.progress |= HAS_BEGUN;
        Ok(id)
    }

    fn idle<T>(&mut self, id: StreamId, rank: Rank) -> Step<T> {
        self.stream(id).state.check_alive().map(|()| Progress::Idle).map_err(|fault| fault.of(rank))
    }

    /// A put or, with a `flag` value, the writing of a flag.
    pub(super) fn step_write(
        &mut self,
        peer: usize,
        access: &mut Access,
        flag: Option<u32>,
        bytes: &[u8],
    ) -> Step<()> {
        let (id, done) = (self.requests(peer, access)?, access.progress as u32);
        if access.progress & HAS_ASKED != 0 {
            return if self.stream_receipt(id) == Receipt::Taken {
                Ok(Progress::Done(()))
            } else {
                self.idle(id, access.rank)
            };
        }
        if !self.has_room(id) {
            return self.idle(id, access.rank);
        }
        let rest = &bytes[done as usize..];
        let len = rest.len().min(self.capacity() - WORDS);
        self.next_payload(id)[WORDS..][..len].copy_from_slice(&rest[..len]);
        self.post(
            id,
            flag.map_or(PUT, |_| WRITE_FLAG),
            [access.offset + done, flag.unwrap_or(0)],
            len,
        );
        access.progress += len as u64 | if len == rest.len() { HAS_ASKED } else { 0 };
        Ok(Progress::Advanced)
    }

    /// A get, one segment at a time, or the reading of a flag.
    pub(super) fn step_read(
        &mut self,
        peer: usize,
        access: &mut Access,
        is_flag: bool,
        into: &mut [u8],
    ) -> Step<u32> {
        let (id, done) = (self.requests(peer, access)?, access.progress as u32);
        let (answers, rest) = (StreamId { peer, lane: id.lane + 1 }, &mut into[done as usize..]);
        let len = rest.len().min(self.capacity() - WORDS);
        if !self.stream(answers).inward.is_empty() {
            // Any other answer is to an access that was given up.
            let awaited = (access.progress & HAS_ASKED != 0)
                .then(|| self.stream(id).outward.next.wrapping_sub(1));
            let answer = split(self.front(answers).1)
                .filter(|([to, _], bytes)| Some(*to) == awaited && bytes.len() == len);
            let value = answer.map(|([_, value], bytes)| {
                rest[..len].copy_from_slice(bytes);
                access.progress += len as u64;
                access.progress &= !HAS_ASKED;
                value
            });
            self.pop(answers, false);
            return Ok(value
                .filter(|_| len == rest.len())
                .map_or(Progress::Advanced, Progress::Done));
        }
        if access.progress & HAS_ASKED != 0 || !self.has_room(id) {
            return self.idle(id, access.rank);
        }
        self.post(id, if is_flag { READ_FLAG } else { GET }, [access.offset + done, len as u32], 0);
        access.progress |= HAS_ASKED;
        Ok(Progress::Advanced)
    }

    /// Serves the requests that have arrived, on this rank's own window.
    pub(super) fn serve_accesses(&mut self, local: &mut (impl RemoteMemory + Topology)) {
        self.has_accesses = false;
        for peer in 0..self.peers {
            let id = StreamId { peer, lane: self.access_lane() };
            while !self.stream(id).inward.is_empty() && self.serve(id, local) {}
        }
    }

    /// `false` if the answer must wait for room.
    fn serve(&mut self, id: StreamId, local: &mut (impl RemoteMemory + Topology)) -> bool {
        let (answers, most) = (StreamId { lane: id.lane + 1, ..id }, self.capacity() - WORDS);
        let (header, payload) = self.front(id);
        let (tag, ([offset, number], bytes)) =
            (Tag(header.tag.get()), split(payload).unwrap_or(([u32::MAX; 2], &[])));
        let (is_read, is_flag) =
            (matches!(tag, GET | READ_FLAG), matches!(tag, WRITE_FLAG | READ_FLAG));
        let len = if is_read { number as usize } else { bytes.len() };
        let (window, line) = (local.layout().window_size(), local.layout().line_size());
        let fits_line = (offset as usize).is_multiple_of(line) && len <= line - WORD;
        let end = (offset as usize).saturating_add(if is_flag { line } else { len });
        let access = &mut Access { rank: local.rank(), offset, progress: 0 };

        // A rank's access to its own window cannot fail.
        if end > window || len > most || is_flag && !fits_line {
            self.counts.foreign += 1;
        } else if !is_read {
            _ = if is_flag {
                local.step_write_flag(access, number, bytes)
            } else {
                local.step_put(access, bytes)
            };
        } else if self.has_room(answers) {
            let into = &mut self.next_payload(answers)[WORDS..][..len];
            let read = if is_flag {
                local.step_read_flag(access, into)
            } else {
                local.step_get(access, into).map(|done| done.map(|()| 0))
            };
            let value = if let Ok(Progress::Done(value)) = read { value } else { 0 };
            self.post(answers, tag, [header.sequence.get(), value], len);
        } else {
            return false;
        }
        self.pop(id, !is_read);
        true
    }
}

const _: () = assert!(WORDS + MAX_LINE <= 256 - super::datagram::HEADER, "a flag fits any MTU");
