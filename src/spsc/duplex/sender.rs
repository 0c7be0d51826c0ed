//! The end that puts items in.

use core::fmt;
use core::future::poll_fn;
use core::marker::PhantomData;
use core::time::Duration;

use super::end::End;
use super::item::FixedLayout;
use crate::Port;
use crate::memory::lines::WORD;
use crate::platform::{Location, Memory};
use crate::ring::{Kind, Producer, Ring};
use crate::spsc::doorbell::{Awaitable, Doorbell, Notifying, Waiting};
use crate::spsc::error::Error;

/// The sending end of one of a [`Duplex`](super::Duplex)'s queues. Dropping it tells nobody.
pub struct Sender<T, M: Memory, D> {
    producer: Producer,
    end: End<M, D>,
    items: PhantomData<fn(T)>,
}

/// One send, whatever its item's type. A check that succeeds has made it.
struct Sending<'s, M: Memory, D>(&'s mut Producer, &'s mut End<M, D>, &'s [u8]);

impl<T: FixedLayout, M: Memory, D: Doorbell> Sender<T, M, D> {
    #[inline]
    pub(super) fn new(end: End<M, D>) -> Self {
        Sender { producer: Producer::with_room(end.plan.lap), end, items: PhantomData }
    }

    #[inline]
    fn sending<'s>(&'s mut self, item: &'s T) -> Sending<'s, M, D> {
        Sending(&mut self.producer, &mut self.end, item.as_bytes())
    }

    /// Sends a copy of `item`. It `WouldBlock` if the queue is full, or if the other image has not come.
    #[inline]
    pub fn try_send(&mut self, item: T) -> Result<(), Error> {
        self.sending(&item).check()
    }
}

impl<T: FixedLayout, M: Memory, P: Port> Sender<T, M, Notifying<P>> {
    /// Waits for the other image and for room, and sends `item`.
    #[inline]
    pub fn send(&mut self, item: T) -> Result<(), Error> {
        self.send_within(item, Duration::MAX)
    }

    /// As [`send`](Self::send), but gives up after `timeout`.
    #[inline]
    pub fn send_within(&mut self, item: T, timeout: Duration) -> Result<(), Error> {
        self.sending(&item).wait(timeout)
    }
}

impl<T: FixedLayout, M: Memory, D: Awaitable> Sender<T, M, D> {
    /// As [`send`](Self::send), as a future. If that is dropped, nothing is sent.
    pub fn send_async(&mut self, item: T) -> impl Future<Output = Result<(), Error>> {
        poll_fn(move |context| self.sending(&item).poll_ready(context.waker()))
    }
}

impl<M: Memory, D: Doorbell> Waiting for Sending<'_, M, D> {
    type Doorbell = D;

    const CALL: &'static str = "send";

    fn doorbell(&mut self) -> &mut D {
        &mut self.1.doorbell
    }

    #[inline]
    fn check(&mut self) -> Result<(), Error> {
        let (lap, Sending(producer, end, bytes)) = (self.1.plan.lap, self);
        let (has_answered, ring) = (end.watch(|| **producer = Producer::with_room(lap))?, &**end);
        // Until the receiver has answered, its flag is of another incarnation.
        if has_answered && producer.room() == 0 {
            producer.take_credit(ring, Producer::flag(ring));
        }
        (producer.room() > 0).then_some(()).ok_or(Error::WouldBlock)?;
        let slot = ring.slot(producer.position());
        ring.lines().put(slot.plus(WORD), *bytes);
        producer.publish(ring, slot, Kind::PLAIN, 1);
        Ok(())
    }

    fn ask(&mut self) {
        self.0.await_credit(&*self.1);
    }
}

impl<T, M: Memory, D> fmt::Debug for Sender<T, M, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sender").finish_non_exhaustive()
    }
}
