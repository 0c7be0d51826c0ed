//! Deadlines for any blocking call.

use core::ops::{Deref, DerefMut};
use core::time::Duration;

use self::HasDeadline as Sealed;
use super::handle::Endpoint;
use crate::{Instant, Platform};

/// ## Deadlines
impl<P: Platform> Endpoint<P> {
    /// Makes the calls through the result fail with [`TimedOut`](crate::Error::TimedOut) once
    /// `timeout` from now has passed.
    ///
    /// A receive that times out loses nothing, even halfway through a message. After a send that
    /// does, the receiver gets the whole message, [`Aborted`](crate::Error::Aborted), or nothing if
    /// none of it had left. A request that is waited for stays pending.
    ///
    /// Each try starts a long message again, so a loop of short timeouts may never get one. Post a
    /// [request](Self::requests), and time the waits for that.
    ///
    /// ```
    /// # use core::time::Duration;
    /// # use mpb::{Endpoint, Error, Platform, Source};
    /// # fn example<P: Platform>(ep: &mut Endpoint<P>) -> Result<(), Error> {
    /// let mut buffer = [0u8; 64];
    /// match ep.within(Duration::from_millis(10)).recv(Source::Any, &mut buffer) {
    ///     Ok(got) => println!("{} bytes from rank {}", got.len, got.from),
    ///     Err(Error::TimedOut(_)) => println!("all quiet"),
    ///     Err(error) => return Err(error),
    /// }
    /// # Ok(()) }
    /// ```
    pub fn within(&mut self, timeout: Duration) -> Timed<'_, Self> {
        self.until(self.now() + timeout)
    }

    /// As [`within`](Self::within), up to an instant on the clock of [`now`](Self::now). An earlier
    /// deadline that is already in force stays so.
    pub fn until(&mut self, deadline: Instant) -> Timed<'_, Self> {
        Timed::new(self, deadline)
    }

    /// Ends any deadline. It is needed only after a [`Timed`] was leaked, as by `mem::forget`.
    pub fn clear_deadline(&mut self) {
        self.deadline = None;
    }
}

/// What has a deadline: an endpoint, or a half.
pub trait HasDeadline {
    fn deadline(&mut self) -> &mut Option<Instant>;
}

impl<L> HasDeadline for Endpoint<L> {
    fn deadline(&mut self) -> &mut Option<Instant> {
        &mut self.deadline
    }
}

/// An [`Endpoint`] or a [half](crate::halves) with a deadline, which lasts until this is dropped. If it is
/// forgotten instead, the deadline stays in force until [`clear_deadline`](Endpoint::clear_deadline).
#[derive(Debug)]
#[must_use = "the deadline applies only to calls made through this"]
pub struct Timed<'h, H: Sealed> {
    handle: &'h mut H,
    outer: Option<Instant>,
}

impl<'h, H: Sealed> Timed<'h, H> {
    pub(super) fn new(handle: &'h mut H, deadline: Instant) -> Self {
        let outer = *handle.deadline();
        *handle.deadline() = Some(outer.map_or(deadline, |outer| outer.min(deadline)));
        Timed { handle, outer }
    }
}

impl<H: Sealed> Deref for Timed<'_, H> {
    type Target = H;

    fn deref(&self) -> &H {
        self.handle
    }
}

impl<H: Sealed> DerefMut for Timed<'_, H> {
    fn deref_mut(&mut self) -> &mut H {
        self.handle
    }
}

impl<H: Sealed> Drop for Timed<'_, H> {
    fn drop(&mut self) {
        *self.handle.deadline() = self.outer;
    }
}
