//! The lanes to a rank's one peer, used through whichever has them now: a half or the endpoint.

use std::mem;
use std::task::{Context, Poll, Waker};

use mpb::halves::{Receiver, Sender};
use mpb::sim::{Core, Simulated};
use mpb::{Endpoint, Error, Lane, Rank, Tag};

use super::{LONGEST, SPLIT, steps};

/// A form of call. Each that gives up does so with `WouldBlock`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Way {
    Blocking,
    Try,
    Timed,
    DroppedFuture,
    ForgottenFuture,
}

impl Way {
    pub const ALL: &[Way] =
        &[Way::Blocking, Way::Try, Way::Timed, Way::DroppedFuture, Way::ForgottenFuture];
    pub const TIDY: &[Way] = Way::ALL.split_last().unwrap().1;
    pub const BOUNDED: &[Way] = Way::ALL.split_first().unwrap().1;
}

pub struct Ends<'e> {
    pub core: Core,
    ep: &'e mut Endpoint<Simulated>,
    sender: Option<Sender<Simulated>>,
    receiver: Option<Receiver<Simulated>>,
    keeps_halves: bool,
}

/// Makes one call on a half or an endpoint, whose methods differ only in their arguments.
macro_rules! call {
    ($core:expr, $way:expr, $on:expr, $blocking:ident, $try:ident, $async:ident, $($arg:expr),*) => {
        match $way {
            Way::Blocking => $on.$blocking($($arg),*),
            Way::Try => $on.$try($($arg),*),
            Way::Timed => $on.within(steps($core, 400)).$blocking($($arg),*),
            way => poll_briefly($core, way, $on.$async($($arg),*)),
        }
        .map_err(|error| match error {
            Error::TimedOut(_) => Error::WouldBlock,
            Error::TooLarge { .. } if $way == Way::Try => Error::WouldBlock,
            error => error,
        })
    };
}

impl<'e> Ends<'e> {
    pub fn new(ep: &'e mut Endpoint<Simulated>) -> Self {
        Ends { core: ep.port().clone(), ep, sender: None, receiver: None, keeps_halves: false }
    }

    pub fn rank(&self) -> Rank {
        self.ep.rank()
    }

    pub fn pick(&self, ways: &[Way]) -> Way {
        ways[self.core.random(..ways.len() as u64) as usize]
    }

    /// Takes both halves for good.
    pub fn keep_halves(&mut self) {
        let (sender, receiver) = self.ep.take_halves(self.rank().next(2).on(SPLIT)).unwrap();
        (self.sender, self.receiver, self.keeps_halves) = (Some(sender), Some(receiver), true);
    }

    /// Now and then takes a half, or gives one back.
    pub fn shuffle(&mut self) {
        match self.try_shuffle() {
            Ok(()) | Err(Error::WouldBlock) => {}
            Err(error) => panic!("{error}"),
        }
    }

    pub fn try_shuffle(&mut self) -> Result<(), Error> {
        let peer = self.rank().next(2).on(SPLIT);
        match self.core.random(..6) {
            _ if self.keeps_halves => {}
            0 => match self.sender.take() {
                Some(half) => self.ep.give_back(half).unwrap(),
                None => self.sender = Some(self.ep.take_sender(peer)?),
            },
            1 => match self.receiver.take() {
                Some(half) => self.ep.give_back(half).unwrap(),
                None => self.receiver = Some(self.ep.take_receiver(peer)?),
            },
            _ => {}
        }
        Ok(())
    }

    pub fn send(&mut self, lane: Lane, way: Way, tag: Tag, data: &[u8]) -> Result<(), Error> {
        let (core, to) = (&self.core, self.rank().next(2).on(lane));
        match self.sender.as_mut().filter(|_| lane == SPLIT) {
            Some(half) => call!(core, way, half, send, try_send, send_async, tag, data),
            None => call!(core, way, self.ep, send, try_send, send_async, to, tag, data),
        }
    }

    pub fn recv(&mut self, lane: Lane, way: Way) -> Result<(Tag, Vec<u8>), Error> {
        let (core, from, mut bytes) = (&self.core, self.rank().next(2).on(lane), [0; LONGEST]);
        let got = match self.receiver.as_mut().filter(|_| lane == SPLIT) {
            Some(half) => call!(core, way, half, recv, try_recv, recv_async, &mut bytes),
            None => call!(core, way, self.ep, recv, try_recv, recv_async, from, &mut bytes),
        }?;
        Ok((got.tag, bytes[..got.len].into()))
    }
}

fn poll_briefly<T>(
    core: &Core,
    way: Way,
    future: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    let mut future = Box::pin(future);
    for _ in 0..core.random(1..4) {
        if let Poll::Ready(result) = future.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            return result;
        }
        core.pause(steps(core, 100));
    }
    if way == Way::ForgottenFuture {
        mem::forget(future);
    }
    Err(Error::WouldBlock)
}
