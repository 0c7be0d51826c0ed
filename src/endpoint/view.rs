//! A borrowed endpoint, whose sends can all be made synchronous.

use super::handle::Endpoint;
use crate::protocol::{Delivery, Layer, Platform, on_top_of};

/// The [`Platform`] of a borrowed endpoint, whose sends may all be [synchronous](Endpoint::synchronous).
#[derive(Debug)]
pub struct Reborrowed<'e, P, const IS_SYNCHRONOUS: bool>(&'e mut P);

/// ## Finding sends that rely on buffering
impl<P: Platform> Endpoint<P> {
    /// Makes every send through the result that may wait, posted ones too, wait for its receiver
    /// as [`send_sync`](Self::send_sync) does.
    ///
    /// A program that hangs this way relies on buffering, and would also hang with larger messages
    /// or a smaller MPB.
    ///
    /// ```
    /// # use core::time::Duration;
    /// # use mpb::{Error, Geometry, Tag};
    /// # mpb::hosted::threads(Geometry::new(2), |ep| {
    /// // Both ranks send first, which works only while there is room.
    /// let other = ep.rank().next(2);
    /// let sent = ep.synchronous().within(Duration::from_millis(20)).send(other, Tag(0), b"hi");
    /// assert_eq!(sent, Err(Error::TimedOut(other.into())));
    /// # ep.barrier().unwrap() });
    /// ```
    pub fn synchronous(&mut self) -> Endpoint<Reborrowed<'_, P, true>> {
        self.view()
    }

    pub(crate) fn view<const S: bool>(&mut self) -> Endpoint<Reborrowed<'_, P, S>> {
        Endpoint { platform: Reborrowed(&mut self.platform), deadline: self.deadline }
    }

    /// When a send that does not ask for more counts as done.
    pub(crate) const DELIVERY: Delivery =
        if P::IS_SYNCHRONOUS { Delivery::Synchronous } else { Delivery::Standard };
}

impl<P: Layer, const S: bool> Layer for Reborrowed<'_, P, S> {
    on_top_of!(0: P, advance, sends, receives, claims, matcher, sources);

    const IS_SYNCHRONOUS: bool = S || P::IS_SYNCHRONOUS;
}
