//! Receiving and probing.

use zerocopy::{FromBytes, IntoBytes};

use super::wait::{Polling, Task};
use super::{Endpoint, Platform};
use crate::protocol::{Inlet, Receiving, Step};
use crate::{Envelope, Error, OnLane, Source};

impl<P: Platform> Endpoint<P> {
    /// Waits for the next message from a [`Rank`](crate::Rank) or from [`Source::Any`], and copies
    /// it to the start of `buffer`.
    ///
    /// A message that does not fit gives [`Error::BufferTooSmall`], and stays receivable.
    ///
    /// With `Source::Any`, each peer's failure or restart is reported once, as an error after which
    /// the call can be made again. Peers that just finish are passed over, until none is left.
    #[inline]
    pub fn recv<T>(
        &mut self,
        from: impl Into<OnLane<Source>>,
        buffer: &mut T,
    ) -> Result<Envelope, Error>
    where
        T: FromBytes + IntoBytes + ?Sized,
    {
        let inlet = self.inlet(from.into())?;
        self.recv_on("recv", inlet, buffer.as_mut_bytes())
    }

    /// As [`recv`](Self::recv), for a message that is exactly one `T`.
    ///
    /// One of another size gives [`Error::WrongSize`], and stays receivable.
    #[inline]
    pub fn recv_value<T>(&mut self, from: impl Into<OnLane<Source>>) -> Result<(T, Envelope), Error>
    where
        T: FromBytes + IntoBytes,
    {
        let inlet = self.inlet(from.into())?;
        let mut value = T::new_zeroed();
        let task = self.incoming(inlet, value.as_mut_bytes(), |Envelope { from, len, .. }| {
            let expected = size_of::<T>();
            if len == expected { Ok(()) } else { Err(Error::WrongSize { from, len, expected }) }
        });
        let envelope = self.block_on("recv_value", task)?;
        Ok((value, envelope))
    }

    /// As [`recv`](Self::recv), but fails with [`Error::WouldBlock`] if no message has arrived.
    ///
    /// A message over the [`eager_limit`](Self::eager_limit) may need its sender's help, so it
    /// gives [`Error::TooLarge`] and stays receivable. To poll for messages of any size, use
    /// [`try_probe`](Self::try_probe) or a [request](Self::requests).
    pub fn try_recv<T>(
        &mut self,
        from: impl Into<OnLane<Source>>,
        buffer: &mut T,
    ) -> Result<Envelope, Error>
    where
        T: FromBytes + IntoBytes + ?Sized,
    {
        let (inlet, max) = (self.inlet(from.into())?, self.eager_limit());
        let task = self.incoming(inlet, buffer.as_mut_bytes(), |Envelope { len, .. }| {
            if len <= max { Ok(()) } else { Err(Error::TooLarge { len, max }) }
        });
        self.try_once(task)
    }

    /// Waits for a message and describes it, but leaves it for the next receive.
    pub fn probe(&mut self, from: impl Into<OnLane<Source>>) -> Result<Envelope, Error> {
        let task = self.probing(self.inlet(from.into())?);
        self.block_on("probe", task)
    }

    /// As [`probe`](Self::probe), but fails with [`Error::WouldBlock`] if no message has arrived.
    pub fn try_probe(&mut self, from: impl Into<OnLane<Source>>) -> Result<Envelope, Error> {
        let task = self.probing(self.inlet(from.into())?);
        self.try_once(task)
    }

    #[inline]
    pub(crate) fn recv_on(
        &mut self,
        call: &'static str,
        inlet: Inlet,
        buffer: &mut [u8],
    ) -> Result<Envelope, Error> {
        let task = self.incoming(inlet, buffer, |_| Ok(()));
        self.block_on(call, task)
    }

    /// A receive that leaves a message on the lane if `accept` objects to it.
    #[inline]
    pub(crate) fn incoming<'b, A>(
        &mut self,
        inlet: Inlet,
        buffer: &'b mut [u8],
        accept: A,
    ) -> Incoming<'b, A>
    where
        A: Fn(Envelope) -> Result<(), Error>,
    {
        Incoming { receiving: Receiving::new(self.wire(), inlet), buffer, accept }
    }

    fn probing(&mut self, inlet: Inlet) -> impl Task<P, Output = Envelope> + use<P> {
        let receiving = Receiving::new(self.wire(), inlet);
        Polling(inlet.source, move |platform: &mut P| {
            Ok(receiving.find(platform)?.map(|arrival| arrival.envelope()))
        })
    }
}

/// A receive together with its buffer.
pub(crate) struct Incoming<'b, A> {
    pub receiving: Receiving,
    buffer: &'b mut [u8],
    accept: A,
}

impl<P: Platform, A: Fn(Envelope) -> Result<(), Error>> Task<P> for Incoming<'_, A> {
    type Output = Envelope;

    #[inline(always)]
    fn step(&mut self, platform: &mut P) -> Step<Envelope> {
        match self.receiving.step_at_once(platform, self.buffer, &self.accept) {
            Some(progress) => Ok(progress),
            None => self.receiving.step(platform, self.buffer, &self.accept),
        }
    }

    fn peer(&self, _: &mut P) -> Source {
        self.receiving.inlet().source
    }

    fn abandon(&mut self, platform: &mut P) {
        self.receiving.abandon(platform.wire_mut());
    }
}
