//! Requests. The program owns a description of each; mpb holds the request itself.

use std::collections::{BTreeMap, HashMap};
use std::ffi::{c_char, c_int};

use crate::messages::Destination;
use crate::operations::{Finished, Operation, Serial};
use crate::request_fields::{Fields, Request};
use crate::session::{ANY, Session};
use crate::status::{SUCCESS, Status, code, give};

pub const ERROR: c_int = -1;
pub const PENDING: c_int = -2;
pub const RESERVED: c_int = -3;
const NOT_ENQUEUED: c_int = -4;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Direction {
    Send,
    Recv,
}

/// Orders the requests by queue, and within a queue as they were posted.
type Key = (Direction, c_int, Serial);

struct Entry {
    request: Request,
    /// An error for a receive from ranks that have all ended. Programs may go on testing it.
    posted: Result<(), mpb::Error>,
    into: Option<Destination>,
}

#[derive(Default)]
pub struct Pending {
    entries: BTreeMap<Key, Entry>,
    keys: HashMap<Serial, Key>,
    last_serial: Serial,
}

impl Pending {
    /// The pending request that `request` describes; with none, any that goes in `direction`.
    fn find(&self, direction: Direction, request: Option<Request>) -> Option<(Key, &Entry)> {
        let keys = match request.map(Request::get) {
            Some(Fields { peer, serial, .. }) => {
                (direction, peer, serial)..=(direction, peer, serial)
            }
            None => (direction, ANY, Serial(0))..=(direction, c_int::MAX, Serial(0)),
        };
        self.entries.range(keys).next().map(|(key, entry)| (*key, entry))
    }

    /// What `test` says of a request.
    pub fn status(&self, direction: Direction, request: Option<Request>) -> c_int {
        match (self.find(direction, request), request) {
            (None, None) => SUCCESS,
            (Some(_), None) => PENDING,
            (None, Some(request)) => request.get().status,
            (Some((key @ (_, peer, _), _)), Some(_)) => {
                if self.before(key).is_none() && peer != ANY { PENDING } else { RESERVED }
            }
        }
    }

    /// The request just ahead of `key` in its queue.
    fn before(&self, key @ (direction, peer, _): Key) -> Option<Request> {
        self.entries
            .range((direction, peer, Serial(0))..key)
            .next_back()
            .map(|(_, entry)| entry.request)
    }

    /// Whether any request is in the queue of `peer`.
    pub fn has_any(&self, direction: Direction, peer: c_int) -> bool {
        self.before((direction, peer, Serial(usize::MAX))).is_some()
    }

    fn insert(&mut self, key: Key, entry: Entry) {
        self.before(key).inspect(|earlier| earlier.set_next(Some(entry.request)));
        self.keys.insert(key.2, key);
        self.entries.insert(key, entry);
    }

    fn remove(&mut self, key: Key) -> Entry {
        self.keys.remove(&key.2);
        let entry = self.entries.remove(&key).expect("every key has an entry");
        self.before(key).inspect(|earlier| earlier.set_next(entry.request.get().next));
        entry
    }

    /// What a poll of a request finds: that it has finished, may yet finish, or never will.
    pub fn outlook(
        &self,
        direction: Direction,
        request: Option<Request>,
    ) -> Result<(), mpb::Error> {
        self.find(direction, request)
            .map_or(Ok(()), |(_, entry)| entry.posted.and(Err(mpb::Error::WouldBlock)))
    }
}

impl Session {
    pub fn post(
        &mut self,
        request: Request,
        (privbuf, size, peer): (*mut c_char, isize, c_int),
        into: Option<Destination>,
        post: impl FnOnce(&mut Session, Serial) -> Status<Result<(), mpb::Error>>,
    ) -> c_int {
        self.pending.last_serial.0 += 1;
        let serial = self.pending.last_serial;
        request.set(Fields::new(
            (privbuf, size as usize, peer),
            serial,
            self.mpb.chunk_size,
            PENDING,
        ));
        let direction = if into.is_some() { Direction::Recv } else { Direction::Send };
        match post(self, serial) {
            Ok(posted) => {
                self.must(posted);
                self.pending.insert((direction, peer, serial), Entry { request, posted, into });
                self.push();
            }
            Err(error) => request.finish(error.report()),
        }
        self.pending.status(direction, Some(request))
    }

    /// Moves all requests as far as they go without waiting.
    pub fn push(&mut self) {
        while self.collect(false) {}
    }

    /// Waits until one more request has finished.
    pub fn await_one(&mut self) {
        self.collect(true);
    }

    fn collect(&mut self, waits: bool) -> bool {
        let finished = self.mpb.collect(waits);
        self.must(finished).map(|finished| self.complete(finished)).is_some()
    }

    fn complete(&mut self, Finished { serial, result, spilled }: Finished) {
        let key @ (direction, peer, _) = self.pending.keys[&serial];
        if let (Err(gone @ mpb::Error::Gone(_)), Direction::Recv) = (result, direction) {
            self.pending.entries.entry(key).and_modify(|entry| entry.posted = Err(gone));
            return;
        }
        let (got, Entry { request, into, .. }) = (self.must(result), self.pending.remove(key));
        request.note_moved(if into.is_some() { got.from.0.into() } else { peer }, got.len);
        request.finish(code(into.map_or(Ok(()), |into| {
            spilled
                .map_or(Ok(()), |message| into.fill(&message[..got.len]))
                .and(self.note_arrival(into, got))
        })));
    }

    pub fn test(
        &mut self,
        direction: Direction,
        request: Option<Request>,
        done: Option<&mut c_int>,
    ) -> c_int {
        self.push();
        give(done, self.polled(self.pending.outlook(direction, request)).is_some().into());
        self.pending.status(direction, request)
    }

    pub fn wait(&mut self, direction: Direction, request: Option<Request>) -> c_int {
        loop {
            match self.pending.outlook(direction, request) {
                Ok(()) => return self.pending.status(direction, request),
                Err(mpb::Error::WouldBlock) => self.await_one(),
                Err(error) => self.die(error),
            }
        }
    }

    pub fn cancel(
        &mut self,
        direction: Direction,
        request: Option<Request>,
        cancelled: Option<&mut c_int>,
    ) -> c_int {
        let found = request.and_then(|_| self.pending.find(direction, request));
        let status = match found.map(|(key, entry)| (key, entry.posted.is_ok())) {
            None => NOT_ENQUEUED,
            Some(((.., serial), true))
                if !self.mpb.ask(Operation::Cancel(serial)).is_ok_and(|it| it.value == 1) =>
            {
                PENDING
            }
            Some((key, _)) => {
                self.pending.remove(key).request.finish(NOT_ENQUEUED);
                SUCCESS
            }
        };
        give(cancelled, (status == SUCCESS).into());
        status
    }
}
