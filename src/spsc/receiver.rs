//! The end that takes items out.
#![expect(unsafe_code)]

use core::fmt;
use core::mem::{ManuallyDrop, needs_drop};
use core::ops::{Deref, DerefMut};
use core::time::Duration;

use super::doorbell::{Awaitable, Doorbell, Notifying, Polling, Waiting};
use super::error::Error;
use super::typed::{Slot, Typed};
use crate::Port;
use crate::on_drop::OnDrop;
use crate::ring::{Consumer, Next, Position, Ring, Signals};

/// The receiving end of a [`Queue`](super::Queue).
pub struct Receiver<'q, T, const N: usize, D: Doorbell = Polling> {
    consumer: Consumer,
    ring: Typed<'q, T, N, D>,
}

impl<'q, T, const N: usize, D: Doorbell> Receiver<'q, T, N, D> {
    /// # Safety
    ///
    /// It is the ring's only receiver since it was all zeros.
    pub(super) unsafe fn new(ring: Typed<'q, T, N, D>) -> Self {
        Receiver { consumer: Consumer::at(Position::ZERO), ring }
    }

    /// Takes the oldest item.
    #[inline(always)]
    pub fn try_recv(&mut self) -> Result<T, Error> {
        // Each error is a whole constant. Written as one byte, it would make the compiler copy an item
        // in ragged parts, which stalls the CPU.
        match self.try_borrow() {
            Ok(item) => Ok(item.take()),
            Err(Error::Gone) => const { Err(Error::Gone) },
            Err(_) => const { Err(Error::WouldBlock) },
        }
    }

    /// The oldest item, to be read where it lies.
    #[inline(always)]
    pub fn try_borrow(&mut self) -> Result<Item<'_, 'q, T, N, D>, Error> {
        let (slot, position) = self.full_slot()?;
        Ok(Item { receiver: self, slot, position })
    }

    /// Its slot is known to be full.
    #[inline]
    fn oldest(&mut self) -> Item<'_, 'q, T, N, D> {
        let position = self.consumer.position();
        Item { slot: self.ring.typed_slot(position), position, receiver: self }
    }

    #[inline(always)]
    fn full_slot(&self) -> Result<(&'q Slot<T>, Position), Error> {
        let position = self.consumer.position();
        let slot = self.ring.typed_slot(position);
        match self.consumer.peek(&self.ring) {
            Next::Full(_) => Ok((slot, position)),
            Next::Empty => Err(Error::WouldBlock),
            Next::Cut => Err(Error::Gone),
        }
    }
}

impl<'q, T, const N: usize, P: Port> Receiver<'q, T, N, Notifying<P>> {
    /// Waits for an item, and takes it.
    #[inline]
    pub fn recv(&mut self) -> Result<T, Error> {
        self.recv_within(Duration::MAX)
    }

    /// As [`recv`](Self::recv), but gives up after `timeout`.
    #[inline]
    pub fn recv_within(&mut self, timeout: Duration) -> Result<T, Error> {
        self.borrow_within(timeout).map(Item::take)
    }

    /// Waits for an item, to be read where it lies. `Duration::MAX` means no deadline.
    #[inline]
    pub fn borrow_within(
        &mut self,
        timeout: Duration,
    ) -> Result<Item<'_, 'q, T, N, Notifying<P>>, Error> {
        self.wait(timeout).map(|()| self.oldest())
    }
}

impl<'q, T, const N: usize, D: Awaitable> Receiver<'q, T, N, D> {
    /// Awaits an item. The future takes it only as it ends, so dropping the future loses none.
    #[inline]
    pub fn recv_async(&mut self) -> impl Future<Output = Result<T, Error>> {
        self.when_ready(|it| it.oldest().take())
    }

    /// Awaits an item, to be read where it lies.
    #[inline]
    pub fn borrow_async(&mut self) -> impl Future<Output = Result<Item<'_, 'q, T, N, D>, Error>> {
        self.when_ready(Self::oldest)
    }
}

impl<T, const N: usize, D: Doorbell> Waiting for Receiver<'_, T, N, D> {
    type Doorbell = D;

    const CALL: &'static str = "recv";

    fn doorbell(&mut self) -> &mut D {
        &mut self.ring.doorbell
    }

    #[inline]
    fn check(&mut self) -> Result<(), Error> {
        self.full_slot().map(|_| ())
    }

    fn ask(&mut self) {
        self.consumer.set(Signals::WAITING, true);
        self.consumer.write_flag(&self.ring);
    }
}

/// Each end looks for the other's mark before it makes its own, so at most one finds itself last.
impl<T, const N: usize, D: Doorbell> Drop for Receiver<'_, T, N, D> {
    fn drop(&mut self) {
        let mut end = Consumer::at(self.consumer.position());
        while needs_drop::<T>() && end.is_full(&self.ring) {
            end.advance((&self.ring).after(end.position()));
        }
        if needs_drop::<T>() && end.peek(&self.ring) == Next::Cut {
            // SAFETY: the sender has gone, and left these items.
            unsafe { self.ring.drop_items(self.consumer.position(), end.position()) };
        } else {
            end = Consumer::at(self.consumer.position());
            end.set(Signals::REJECTING, true);
            if !D::SLEEPS {
                end.write_signals(&self.ring);
            } else if end.write_flag(&self.ring) {
                (&self.ring).notify();
            }
        }
    }
}

impl<T, const N: usize, D: Doorbell> fmt::Debug for Receiver<'_, T, N, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Receiver").field("capacity", &N).finish_non_exhaustive()
    }
}

/// The oldest item, in its slot. Dropping this drops the item and frees the slot. If it is forgotten,
/// the item stays in the queue.
pub struct Item<'r, 'q, T, const N: usize, D: Doorbell = Polling> {
    receiver: &'r mut Receiver<'q, T, N, D>,
    slot: &'q Slot<T>,
    position: Position,
}

// SAFETY: a shared `Item` gives out only `&T`. Without this it would be `Sync` for any `T: Send`.
unsafe impl<T: Sync, const N: usize, D: Doorbell> Sync for Item<'_, '_, T, N, D> {}

impl<T, const N: usize, D: Doorbell> Item<'_, '_, T, N, D> {
    #[inline(always)]
    fn take(self) -> T {
        let this = &mut *ManuallyDrop::new(self);
        // SAFETY: the slot is full, and is freed with no drop.
        let value = unsafe { this.as_ptr().read() };
        this.receiver.consumer.release(&this.receiver.ring, this.position);
        value
    }

    #[inline(always)]
    fn as_ptr(&self) -> *mut T {
        self.slot.item.get().cast()
    }
}

impl<T, const N: usize, D: Doorbell> Deref for Item<'_, '_, T, N, D> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: the slot is full, and this borrows the only receiver.
        unsafe { &*self.as_ptr() }
    }
}

impl<T, const N: usize, D: Doorbell> DerefMut for Item<'_, '_, T, N, D> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: as in `deref`.
        unsafe { &mut *self.as_ptr() }
    }
}

impl<T, const N: usize, D: Doorbell> Drop for Item<'_, '_, T, N, D> {
    fn drop(&mut self) {
        let (item, Receiver { consumer, ring }) = (self.as_ptr(), &mut *self.receiver);
        // The slot is freed even if the item's drop panics, or that would run twice.
        let _free = OnDrop(|| consumer.release(&*ring, self.position));
        // SAFETY: as in `deref`.
        unsafe { item.drop_in_place() }
    }
}

impl<T: fmt::Debug, const N: usize, D: Doorbell> fmt::Debug for Item<'_, '_, T, N, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        T::fmt(self, f)
    }
}
