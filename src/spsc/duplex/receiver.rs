//! The end that takes items out.

use core::fmt;
use core::future::poll_fn;
use core::marker::PhantomData;
use core::time::Duration;

use super::end::End;
use super::item::FixedLayout;
use crate::Port;
use crate::memory::lines::WORD;
use crate::platform::{Location, Memory};
use crate::ring::{Consumer, Position, Ring, Signals};
use crate::spsc::doorbell::{Awaitable, Doorbell, Notifying, Waiting};
use crate::spsc::error::Error;

/// The receiving end of one of a [`Duplex`](super::Duplex)'s queues. Dropping it tells nobody.
pub struct Receiver<T, M: Memory, D> {
    consumer: Consumer,
    end: End<M, D>,
    items: PhantomData<fn() -> T>,
}

/// One receive, whatever its item's type. A check that succeeds has made it.
struct Receiving<'r, M: Memory, D>(&'r mut Consumer, &'r mut End<M, D>, &'r mut [u8]);

const AT_START: Consumer = Consumer::at(Position::ZERO);

impl<T: FixedLayout, M: Memory, D: Doorbell> Receiver<T, M, D> {
    #[inline]
    pub(super) fn new(end: End<M, D>) -> Self {
        Receiver { consumer: AT_START, end, items: PhantomData }
    }

    #[inline]
    fn receiving<'r>(&'r mut self, item: &'r mut T) -> Receiving<'r, M, D> {
        Receiving(&mut self.consumer, &mut self.end, item.as_mut_bytes())
    }

    /// Takes the oldest item. It `WouldBlock` if there is none, or if the other image has not come.
    #[inline]
    pub fn try_recv(&mut self) -> Result<T, Error> {
        let mut item = T::new_zeroed();
        self.receiving(&mut item).check().map(|()| item)
    }
}

impl<T: FixedLayout, M: Memory, P: Port> Receiver<T, M, Notifying<P>> {
    /// Waits for an item, and takes it.
    #[inline]
    pub fn recv(&mut self) -> Result<T, Error> {
        self.recv_within(Duration::MAX)
    }

    /// As [`recv`](Self::recv), but gives up after `timeout`.
    #[inline]
    pub fn recv_within(&mut self, timeout: Duration) -> Result<T, Error> {
        let mut item = T::new_zeroed();
        self.receiving(&mut item).wait(timeout).map(|()| item)
    }
}

impl<T: FixedLayout, M: Memory, D: Awaitable> Receiver<T, M, D> {
    /// Awaits an item. The future takes it only as it ends, so dropping the future loses none.
    pub fn recv_async(&mut self) -> impl Future<Output = Result<T, Error>> {
        poll_fn(|context| {
            let mut item = T::new_zeroed();
            self.receiving(&mut item).poll_ready(context.waker()).map_ok(|()| item)
        })
    }
}

impl<M: Memory, D: Doorbell> Receiving<'_, M, D> {
    /// Until the sender has answered, its slots hold what is left of another incarnation.
    #[inline]
    fn watch(&mut self) -> Result<(), Error> {
        self.1.watch(|| *self.0 = AT_START)?.then_some(()).ok_or(Error::WouldBlock)
    }
}

impl<M: Memory, D: Doorbell> Waiting for Receiving<'_, M, D> {
    type Doorbell = D;

    const CALL: &'static str = "recv";

    fn doorbell(&mut self) -> &mut D {
        &mut self.1.doorbell
    }

    #[inline]
    fn check(&mut self) -> Result<(), Error> {
        self.watch()?;
        let (ring, position) = (&*self.1, self.0.position());
        self.0.is_full(ring).then_some(()).ok_or(Error::WouldBlock)?;
        ring.lines().get(ring.slot(position).plus(WORD), self.2);
        // A sender that has started again may have written over what was being read.
        ring.lines().signal_before_poll();
        self.watch()?;
        self.0.release(&*self.1, position);
        Ok(())
    }

    fn ask(&mut self) {
        self.0.set(Signals::WAITING, true);
        self.0.write_flag(&*self.1);
    }
}

impl<T, M: Memory, D> fmt::Debug for Receiver<T, M, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Receiver").finish_non_exhaustive()
    }
}
