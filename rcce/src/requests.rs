//! Requests. The program owns a description of each; mpb holds the request itself.

use std::ffi::{c_char, c_int};

use crate::arguments::Destination;
use crate::operations::{Finished, Operation, Serial};
use crate::pending::{Direction, Entry, NOT_ENQUEUED, PENDING};
use crate::request_fields::{Fields, Request};
use crate::session::Session;
use crate::status::{SUCCESS, Status, code, give};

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
