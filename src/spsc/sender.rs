//! The end that puts items in.
#![expect(unsafe_code)]

use core::fmt;
use core::mem::{MaybeUninit, needs_drop};
use core::time::Duration;

use zerocopy::FromZeros;

use super::doorbell::{Awaitable, Doorbell, Notifying, Polling, Waiting};
use super::error::{Error, SendError};
use super::typed::{Slot, Typed};
use crate::Port;
use crate::ring::{Kind, Position, Producer, Signals};

/// The sending end of a [`Queue`](super::Queue).
pub struct Sender<'q, T, const N: usize, D: Doorbell = Polling> {
    producer: Producer,
    ring: Typed<'q, T, N, D>,
}

impl<'q, T, const N: usize, D: Doorbell> Sender<'q, T, N, D> {
    /// # Safety
    ///
    /// It is the ring's only sender since it was all zeros.
    pub(super) unsafe fn new(ring: Typed<'q, T, N, D>) -> Self {
        Sender { producer: Producer::at(Position::ZERO), ring }
    }

    /// Sends `value`, or gives it back if the queue is full or the receiver is gone.
    #[inline(always)]
    pub fn try_send(&mut self, value: T) -> Result<(), SendError<T>> {
        match self.try_reserve() {
            Ok(slot) => slot.send(value),
            Err(cause) => return Err(SendError { value, cause }),
        }
        Ok(())
    }

    /// The next free slot, to be written in place.
    #[inline(always)]
    pub fn try_reserve(&mut self) -> Result<Reservation<'_, 'q, T, N, D>, Error> {
        if self.is_closed() {
            return Err(Error::Gone);
        }
        if self.producer.room() == 0 {
            self.producer.read_credit(&self.ring);
            if self.producer.room() == 0 {
                return Err(Error::WouldBlock);
            }
        }
        Ok(self.next_slot())
    }

    /// It is known to be free.
    #[inline(always)]
    fn next_slot(&mut self) -> Reservation<'_, 'q, T, N, D> {
        Reservation { slot: self.ring.typed_slot(self.producer.position()), sender: self }
    }

    #[inline(always)]
    fn is_closed(&self) -> bool {
        Producer::flag(&self.ring).has(Signals::REJECTING)
    }
}

impl<'q, T, const N: usize, P: Port> Sender<'q, T, N, Notifying<P>> {
    /// Waits for room, and sends `value`. It comes back if the receiver is gone.
    #[inline]
    pub fn send(&mut self, value: T) -> Result<(), SendError<T>> {
        self.send_within(value, Duration::MAX)
    }

    /// As [`send`](Self::send), but gives `value` back after `timeout`.
    #[inline]
    pub fn send_within(&mut self, value: T, timeout: Duration) -> Result<(), SendError<T>> {
        match self.reserve_within(timeout) {
            Ok(slot) => slot.send(value),
            Err(cause) => return Err(SendError { value, cause }),
        }
        Ok(())
    }

    /// Waits for a free slot. `Duration::MAX` means no deadline.
    #[inline]
    pub fn reserve_within(
        &mut self,
        timeout: Duration,
    ) -> Result<Reservation<'_, 'q, T, N, Notifying<P>>, Error> {
        self.wait(timeout).map(|()| self.next_slot())
    }
}

impl<'q, T, const N: usize, D: Awaitable> Sender<'q, T, N, D> {
    /// Awaits a free slot. The future holds no value, so dropping it loses none.
    #[inline]
    pub fn reserve_async(
        &mut self,
    ) -> impl Future<Output = Result<Reservation<'_, 'q, T, N, D>, Error>> {
        self.when_ready(Self::next_slot)
    }
}

impl<T, const N: usize, D: Doorbell> Waiting for Sender<'_, T, N, D> {
    type Doorbell = D;

    const CALL: &'static str = "send";

    fn doorbell(&mut self) -> &mut D {
        &mut self.ring.doorbell
    }

    #[inline]
    fn check(&mut self) -> Result<(), Error> {
        self.try_reserve().map(|_| ())
    }

    fn ask(&mut self) {
        self.producer.await_credit(&self.ring);
    }
}

/// Each end looks for the other's mark before it makes its own, so at most one finds itself last.
impl<T, const N: usize, D: Doorbell> Drop for Sender<'_, T, N, D> {
    fn drop(&mut self) {
        if needs_drop::<T>() && self.is_closed() {
            self.producer.read_credit(&self.ring);
            let oldest = self.producer.credit(&self.ring);
            // SAFETY: the receiver has gone, and left these items.
            unsafe { self.ring.drop_items(oldest, self.producer.position()) };
        } else {
            self.producer.cut(&self.ring);
        }
    }
}

impl<T, const N: usize, D: Doorbell> fmt::Debug for Sender<'_, T, N, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sender").field("capacity", &N).finish_non_exhaustive()
    }
}

/// A free slot. If it is dropped, nothing is sent.
#[must_use = "nothing is sent yet"]
pub struct Reservation<'s, 'q, T, const N: usize, D: Doorbell = Polling> {
    sender: &'s mut Sender<'q, T, N, D>,
    slot: &'q Slot<T>,
}

impl<T, const N: usize, D: Doorbell> Reservation<'_, '_, T, N, D> {
    /// Moves `value` into the slot, and sends it.
    #[inline(always)]
    pub fn send(mut self, value: T) {
        self.as_uninit().write(value);
        // SAFETY: it has just been written.
        unsafe { self.commit() }
    }

    /// Zeroes the slot, has `fill` write the item where it lies, and sends it.
    #[inline]
    pub fn send_with(mut self, fill: impl FnOnce(&mut T))
    where
        T: FromZeros,
    {
        self.as_uninit().zero();
        // SAFETY: zeros are a `T`.
        unsafe {
            fill(self.as_uninit().assume_init_mut());
            self.commit();
        }
    }

    /// The slot, for one who then calls [`commit`](Self::commit).
    #[inline(always)]
    pub fn as_uninit(&mut self) -> &mut MaybeUninit<T> {
        // SAFETY: the receiver has given credit for the slot, and this borrows the only sender.
        unsafe { &mut *self.slot.item.get() }
    }

    /// Sends what is in the slot.
    ///
    /// # Safety
    ///
    /// A whole `T` has been written through [`as_uninit`](Self::as_uninit).
    #[inline(always)]
    pub unsafe fn commit(self) {
        self.sender.producer.publish(&self.sender.ring, self.slot.location(), Kind::PLAIN, 1);
    }
}

impl<T, const N: usize, D: Doorbell> fmt::Debug for Reservation<'_, '_, T, N, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reservation").finish_non_exhaustive()
    }
}
