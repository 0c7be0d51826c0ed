//! The requests that have not finished, in their queues.

use std::collections::{BTreeMap, HashMap};
use std::ffi::c_int;

use crate::arguments::{ANY, Destination};
use crate::operations::Serial;
use crate::request_fields::{Fields, Request};
use crate::status::SUCCESS;

pub const ERROR: c_int = -1;
pub const PENDING: c_int = -2;
pub const RESERVED: c_int = -3;
pub const NOT_ENQUEUED: c_int = -4;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Direction {
    Send,
    Recv,
}

/// Orders the requests by queue, and within a queue as they were posted.
pub type Key = (Direction, c_int, Serial);

pub struct Entry {
    pub request: Request,
    /// An error for a receive from ranks that have all ended. Programs may go on testing it.
    pub posted: Result<(), mpb::Error>,
    pub into: Option<Destination>,
}

#[derive(Default)]
pub struct Pending {
    pub entries: BTreeMap<Key, Entry>,
    pub keys: HashMap<Serial, Key>,
    pub last_serial: Serial,
}

impl Pending {
    /// The pending request that `request` describes; with none, any that goes in `direction`.
    pub fn find(&self, direction: Direction, request: Option<Request>) -> Option<(Key, &Entry)> {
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

    pub fn insert(&mut self, key: Key, entry: Entry) {
        self.before(key).inspect(|earlier| earlier.set_next(Some(entry.request)));
        self.keys.insert(key.2, key);
        self.entries.insert(key, entry);
    }

    pub fn remove(&mut self, key: Key) -> Entry {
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
