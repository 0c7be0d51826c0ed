//! Spans on a timeline.

use super::handle::Endpoint;
use super::poll::{Call, Operation};
use crate::platform::event::Event;
use crate::protocol::{Events, Layer};
use crate::{Platform, Port};

/// ## Tracing
impl<P: Platform> Endpoint<P> {
    /// Runs `body`, which is a span of this `name` on the rank's [timeline](crate::trace). The first
    /// 255 bytes of the name are kept. Where nothing is traced, it costs nothing.
    ///
    /// ```
    /// # mpb::hosted::threads(mpb::Geometry::new(2), |ep| -> Result<(), mpb::Error> {
    /// let sum: u64 = ep.span("add up", |_| (0..1000).sum());
    /// ep.span("share", |ep| ep.allreduce_value(sum, mpb::Sum))?;
    /// # Ok(()) }).into_iter().for_each(Result::unwrap);
    /// ```
    #[inline]
    pub fn span<R>(&mut self, name: &str, body: impl FnOnce(&mut Self) -> R) -> R {
        body(self.begin(Event::Span(name)).0)
    }
}

/// Something that leads to a port.
pub(crate) trait Trace {
    fn trace(&mut self, event: Event<'_>);
}

impl<L: Layer> Trace for Endpoint<L> {
    #[inline]
    fn trace(&mut self, event: Event<'_>) {
        self.platform.transport().port().trace(event);
    }
}

impl<L: Layer, O: Operation<L, E>, E> Trace for Call<'_, &mut Endpoint<L>, O, E> {
    #[inline]
    fn trace(&mut self, event: Event<'_>) {
        self.host.trace(event);
    }
}

/// Ends when it is dropped, as a panic does too.
pub(crate) struct Span<'t, T: Trace>(pub &'t mut T);

impl<'t, T: Trace> Span<'t, T> {
    #[inline]
    pub fn begin(owner: &'t mut T, event: Event<'_>) -> Self {
        owner.trace(event);
        Span(owner)
    }
}

impl<T: Trace> Drop for Span<'_, T> {
    #[inline]
    fn drop(&mut self) {
        self.0.trace(Event::End);
    }
}

impl<L: Layer> Endpoint<L> {
    #[inline]
    pub(crate) fn begin(&mut self, event: Event<'_>) -> Span<'_, Self> {
        Span::begin(self, event)
    }
}
