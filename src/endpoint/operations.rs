//! The state machines together with their buffers, as operations to poll.

use super::poll::Operation;
use crate::error::SendFailure;
use crate::memory::data::Data;
use crate::protocol::{
    Accept, Fault, Layer, Matcher, Platform, Progress, Receive, Receiving, Sending, Step, Transmit,
};
use crate::{Envelope, Error, Source};

pub(crate) struct Outgoing<D> {
    pub sending: Sending,
    pub data: D,
}

impl<L: Layer<Transport: Transmit>, D: Data> Operation<L> for Outgoing<D> {
    type Output = ();

    #[inline]
    fn step(&mut self, layer: &mut L) -> Step<()> {
        self.sending.step(layer, self.data)
    }

    #[inline]
    fn peer(&self, _: &mut L) -> Source {
        self.sending.route().peer.into()
    }

    #[inline]
    fn abandon(&mut self, layer: &mut L) {
        self.sending.abandon(layer.transport_mut());
    }
}

/// A send whose size has been checked.
pub(crate) struct ToPeer<D>(pub Outgoing<D>);

impl<L: Layer<Transport: Transmit>, D: Data> Operation<L, Fault> for ToPeer<D> {
    type Output = ();

    #[inline]
    fn step(&mut self, layer: &mut L) -> Result<Progress<()>, Fault> {
        Progress::of(self.0.sending.advance(layer, self.0.data))
    }

    #[inline]
    fn peer(&self, layer: &mut L) -> Source {
        self.0.peer(layer)
    }

    #[inline]
    fn abandon(&mut self, layer: &mut L) {
        self.0.abandon(layer);
    }
}

/// A receive from one rank, where no tags are matched. It brings no code for wildcards.
pub(crate) struct FromPeer<'b, A>(pub Incoming<'b, A>);

impl<A: Accept> FromPeer<'_, A> {
    #[inline]
    pub fn outcome(&self, result: Result<(), Fault>) -> Result<Envelope, Error> {
        let Incoming { receiving, buffer, accept } = &self.0;
        result
            .map(|()| receiving.envelope())
            .map_err(|fault| receiving.explain(fault, buffer.len(), *accept))
    }
}

impl<L: Layer<Transport: Receive>, A: Accept> Operation<L, Fault> for FromPeer<'_, A> {
    type Output = ();

    #[inline]
    fn step(&mut self, layer: &mut L) -> Result<Progress<()>, Fault> {
        if self.0.receiving.is_behind(layer) {
            return Ok(Progress::Idle);
        }
        Progress::of(self.0.receiving.advance(layer.transport_mut(), self.0.buffer, self.0.accept))
    }

    #[inline]
    fn peer(&self, _: &mut L) -> Source {
        self.0.receiving.route().peer.into()
    }
}

pub(crate) struct Incoming<'b, A> {
    pub receiving: Receiving,
    pub buffer: &'b mut [u8],
    pub accept: A,
}

impl<P: Platform, A: Accept> Operation<P> for Incoming<'_, A> {
    type Output = Envelope;

    #[inline]
    fn step(&mut self, platform: &mut P) -> Step<Envelope> {
        platform.end_receive();
        let step = self.receiving.step(platform, self.buffer, self.accept);
        if P::Matcher::MATCHES_TAGS && matches!(step, Ok(Progress::Idle | Progress::Advanced)) {
            let waiting =
                self.receiving.pattern(platform).map(|it| (it, self.receiving.started_on()));
            platform.matcher().into_iter().for_each(|(matcher, _)| matcher.set_waiting(waiting));
        }
        step
    }

    #[inline]
    fn peer(&self, _: &mut P) -> Source {
        self.receiving.source().source
    }

    #[inline]
    fn abandon(&mut self, platform: &mut P) {
        platform.end_receive();
    }
}

/// Accepts only a message of `expected` bytes.
#[inline]
pub(crate) fn exactly(expected: usize) -> impl Accept {
    move |Envelope { from, len, .. }| {
        if len == expected { Ok(()) } else { Err(Error::WrongSize { from, len, expected }) }
    }
}

/// Accepts only a message of up to `max` bytes.
#[inline]
pub(crate) fn at_most(max: usize) -> impl Accept {
    move |Envelope { len, .. }| check_len(len, max)
}

#[inline]
pub(crate) fn check_len(len: usize, max: usize) -> Result<(), Error> {
    if len <= max { Ok(()) } else { Err(Error::TooLarge { len, max }) }
}

/// A send and a receive that advance together.
pub(crate) struct Exchange<'b, D, A> {
    outgoing: Option<Outgoing<D>>,
    incoming: Incoming<'b, A>,
    received: Option<Envelope>,
}

impl<'b, D, A> Exchange<'b, D, A> {
    #[inline]
    pub fn new(outgoing: Outgoing<D>, incoming: Incoming<'b, A>) -> Self {
        Exchange { outgoing: Some(outgoing), incoming, received: None }
    }

    /// A message that was received cannot be put back, so the error hands it over.
    pub fn report(&self, error: Error) -> Error {
        let (Some(outgoing), Some(received)) = (&self.outgoing, self.received) else {
            return error;
        };
        let cause = match error {
            Error::TimedOut(_) => SendFailure::TimedOut,
            Error::Gone(_) => SendFailure::Gone,
            Error::Restarted(_) => SendFailure::Restarted,
            Error::Corrupt(_) => SendFailure::Corrupt,
            Error::WaitsForItself => SendFailure::WaitsForItself,
            Error::Detached => SendFailure::Detached,
            // The others come from the send's first step, which is before the receive's.
            _ => return error,
        };
        Error::OnlyReceived { to: outgoing.sending.route().peer, cause, received }
    }
}

impl<P: Platform, D: Data, A: Accept> Operation<P> for Exchange<'_, D, A> {
    type Output = Envelope;

    #[inline]
    fn step(&mut self, platform: &mut P) -> Step<Envelope> {
        let mut advanced = false;
        if let Some(outgoing) = &mut self.outgoing {
            let progress = outgoing.step(platform)?;
            advanced = progress != Progress::Idle;
            self.outgoing.take_if(|_| progress == Progress::Done(()));
        }
        if self.received.is_none() {
            let progress = self.incoming.step(platform)?;
            advanced |= progress != Progress::Idle;
            if let Progress::Done(envelope) = progress {
                self.received = Some(envelope);
            }
        }
        Ok(match (&self.outgoing, self.received) {
            (None, Some(envelope)) => Progress::Done(envelope),
            _ => Progress::advanced_if(advanced),
        })
    }

    fn peer(&self, platform: &mut P) -> Source {
        match (&self.outgoing, self.received) {
            (Some(outgoing), Some(_)) => outgoing.peer(platform),
            _ => self.incoming.peer(platform),
        }
    }

    fn abandon(&mut self, platform: &mut P) {
        if let Some(outgoing) = &mut self.outgoing {
            outgoing.abandon(platform);
        }
        self.incoming.abandon(platform);
    }
}
