//! All that the library asks of mpb. It is done in the rank's own process or, in a simulated job, by
//! `rccerun`.

use std::collections::HashMap;
use std::mem;
use std::time::Duration;

use mpb::{Completion, Endpoint, Envelope, Error, Group, Platform, Rank, Requests, Source, Tag};
use serde::{Deserialize, Serialize};

/// Counts a rank's requests.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[repr(transparent)]
pub struct Serial(pub usize);

/// Each may read an input, and fill the start of an output.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Operation {
    Send(Rank, Tag),
    Recv(Source),
    Probe(Source, Option<Duration>),
    TryProbe(Source),
    /// Copies the message that has been probed, and leaves it.
    Peek(Rank),
    Barrier(Vec<Rank>),
    TryBarrier(Vec<Rank>),
    /// With the members and the root, whose output holds the data.
    Broadcast(Vec<Rank>, Rank),
    Gather(Vec<Rank>, Rank),
    WriteFlag {
        rank: Rank,
        line: usize,
        value: u32,
    },
    ReadFlag {
        rank: Rank,
        line: usize,
    },
    WaitFlag {
        line: usize,
        value: u32,
    },
    /// Its value is 1 unless it is too late.
    Cancel(Serial),
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Answer {
    pub from: Rank,
    pub tag: Tag,
    /// That of a message, or else of the output.
    pub len: usize,
    pub value: u32,
}

impl From<Envelope> for Answer {
    #[inline]
    fn from(Envelope { from, tag, len, .. }: Envelope) -> Self {
        Answer { from, tag, len, value: 0 }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Finished {
    pub serial: Serial,
    pub result: Result<Answer, Error>,
    /// A message that did not fit the buffer of its receive.
    pub spilled: Option<Box<[u8]>>,
}

/// An endpoint and its requests.
pub struct Executor<'e, P: Platform> {
    pub ep: Endpoint<Requests<'e, 'static, P, Vec<mpb::Request>>>,
    requests: HashMap<Serial, mpb::Request>,
    /// With the length of the buffer, for a receive.
    serials: HashMap<mpb::Request, (Serial, Option<usize>)>,
}

impl<'e, P: Platform> Executor<'e, P> {
    pub fn new(ep: &'e mut Endpoint<P>) -> Self {
        let mut ep = ep.growing_requests();
        ep.spill_into(|len| Box::leak(vec![0; len].into_boxed_slice()));
        Executor { ep, requests: HashMap::new(), serials: HashMap::new() }
    }

    #[inline(always)]
    pub fn perform(
        &mut self,
        operation: Operation,
        input: &[u8],
        output: &mut [u8],
    ) -> Result<Answer, Error> {
        let (ep, len) = (&mut self.ep, output.len());
        let (done, with_value) = (
            |()| Answer { len, ..Answer::default() },
            |value| Answer { len, value, ..Answer::default() },
        );
        match operation {
            Operation::Send(to, tag) => ep.send_sync(to, tag, input).map(done),
            Operation::Recv(from) => ep.recv(from, output).map(Answer::from),
            Operation::Probe(from, None) => ep.probe(from).map(Answer::from),
            Operation::Probe(from, Some(timeout)) => {
                ep.within(timeout).probe(from).map(Answer::from)
            }
            Operation::TryProbe(from) => ep.try_probe(from).map(Answer::from),
            Operation::Peek(from) => {
                // Dropping it would take the message.
                mem::ManuallyDrop::new(ep.try_borrow(from)?).read(0, output).map(done)
            }
            Operation::Barrier(members) => ep.among(&Group::new(members)?)?.barrier().map(done),
            Operation::TryBarrier(members) => {
                ep.among(&Group::new(members)?)?.try_barrier().map(done)
            }
            Operation::Broadcast(members, root) => {
                ep.among(&Group::new(members)?)?.broadcast(root, output).map(done)
            }
            Operation::Gather(members, root) => {
                ep.among(&Group::new(members)?)?.gather(root, input, output).map(done)
            }
            Operation::WriteFlag { rank, line, value } => {
                ep.write_flag_with(rank, ep.flag_at(line)?, value, input).map(done)
            }
            Operation::ReadFlag { rank, line } => {
                ep.read_flag_with(rank, ep.flag_at(line)?, output).map(with_value)
            }
            Operation::WaitFlag { line, value } => ep
                .wait_flag_with(Source::Any, ep.flag_at(line)?, |it| it == value, output)
                .map(with_value),
            Operation::Cancel(serial) => Ok(with_value(self.cancel(serial).into())),
        }
    }

    pub fn post_send(
        &mut self,
        serial: Serial,
        to: Rank,
        data: &'static [u8],
    ) -> Result<(), Error> {
        self.ep.post_send_sync(to, Tag(0), data).map(|request| self.note(serial, request, None))
    }

    pub fn post_recv(
        &mut self,
        serial: Serial,
        from: Source,
        buffer: &'static mut [u8],
    ) -> Result<(), Error> {
        let room = Some(buffer.len());
        self.ep.post_recv(from, buffer).map(|request| self.note(serial, request, room))
    }

    fn note(&mut self, serial: Serial, request: mpb::Request, room: Option<usize>) {
        self.requests.insert(serial, request);
        self.serials.insert(request, (serial, room));
    }

    fn cancel(&mut self, serial: Serial) -> bool {
        let is_withdrawn = |request: &mpb::Request| matches!(self.ep.cancel(*request), Ok(Some(_)));
        let Some(request) = self.requests.get(&serial).copied().filter(is_withdrawn) else {
            return false;
        };
        self.requests.remove(&serial);
        self.serials.remove(&request).is_some()
    }

    /// A request that has finished, after all have gone as far as they can. It may wait for one.
    pub fn collect(&mut self, waits: bool) -> Result<Option<Finished>, Error> {
        while !waits && self.ep.progress() {}
        let completion = if waits { self.ep.wait_any()? } else { self.ep.test_any() };
        let Some(Completion { request, result, buffer, .. }) = completion else { return Ok(None) };
        let (serial, room) = self.serials.remove(&request).expect("every request has a serial");
        self.requests.remove(&serial);
        let spilled =
            buffer.into_mut::<[u8]>().filter(|it| room.is_some_and(|room| it.len() > room));
        // SAFETY: a buffer that is larger than the one posted was leaked for this receive alone.
        let spilled = spilled.map(|it| unsafe { Box::from_raw(it) });
        Ok(Some(Finished { serial, result: result.map(Answer::from), spilled }))
    }
}
