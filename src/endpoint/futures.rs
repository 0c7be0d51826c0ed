//! The async forms.

use core::future::poll_fn;
use core::ops::ControlFlow;
use core::task::{Poll, Waker};

use super::handle::Endpoint;
use super::operations::Exchange;
use super::poll::{Call, Failure, Next, Operation, Waiter, is_due, wait};
use super::span::Span;
use crate::platform::event::Event;
use crate::protocol::{Delivery, Events, Fault, Layer, Platform, Route, Transmit, accept_any};
use crate::{Envelope, Error, OnLane, Port, Rank, Receivable, Sendable, Source, Tag, Wait};

/// ## Futures
impl<P: Platform> Endpoint<P> {
    /// As [`send`](Self::send), as a future that the doorbell wakes.
    ///
    /// Dropping it is as if it had [timed out](Self::within): a message within the
    /// [`eager_limit`](Self::eager_limit) has then not been sent at all.
    pub async fn send_async<T>(
        &mut self,
        to: impl Into<OnLane<Rank>>,
        tag: Tag,
        data: &T,
    ) -> Result<(), Error>
    where
        T: Sendable + ?Sized,
    {
        let route = self.route(to.into())?;
        self.send_async_on(route, tag, data.as_bytes(), Self::DELIVERY).await
    }

    /// As [`recv`](Self::recv), as a future that the doorbell wakes.
    ///
    /// Dropping it loses nothing, even halfway through a message; but the next receive starts that
    /// message again, so keep the future across a loop of `select`s.
    ///
    /// ```
    /// use embassy_futures::select::{Either, select};
    /// # use mpb::{Endpoint, Error, Platform, Source};
    /// # async fn example<P: Platform>(ep: &mut Endpoint<P>, tick: impl Future) -> Result<(), Error> {
    /// let mut buffer = [0u8; 64];
    /// match select(ep.recv_async(Source::Any, &mut buffer), tick).await {
    ///     Either::First(got) => println!("{} bytes", got?.len),
    ///     Either::Second(_) => println!("all quiet"),
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn recv_async<T>(
        &mut self,
        from: impl Into<OnLane<Source>>,
        buffer: &mut T,
    ) -> Result<Envelope, Error>
    where
        T: Receivable + ?Sized,
    {
        let source = self.source_lane(from.into())?;
        let operation = self.incoming(source, buffer.as_mut_bytes(), accept_any);
        self.run_async(|| "recv_async", operation).await
    }

    /// As [`sendrecv`](Self::sendrecv), as a future that the doorbell wakes.
    ///
    /// The send or the receive may have finished when the future is dropped, so it does not belong in a `select`.
    pub async fn sendrecv_async<T, U>(
        &mut self,
        to: impl Into<OnLane<Rank>>,
        tag: Tag,
        data: &T,
        from: impl Into<OnLane<Source>>,
        buffer: &mut U,
    ) -> Result<Envelope, Error>
    where
        T: Sendable + ?Sized,
        U: Receivable + ?Sized,
    {
        let (route, source) = (self.route(to.into())?, self.source_lane(from.into())?);
        let outgoing = self.outgoing(route, tag, data.as_bytes(), Self::DELIVERY);
        let incoming = self.incoming(source, buffer.as_mut_bytes(), accept_any);
        let mut exchange = Exchange::new(outgoing, incoming);
        self.run_async(|| "sendrecv_async", &mut exchange)
            .await
            .map_err(|error| exchange.report(error))
    }
}

impl<L: Layer<Transport: Transmit>> Endpoint<L> {
    pub(super) async fn send_async_on(
        &mut self,
        route: Route,
        tag: Tag,
        data: &[u8],
        delivery: Delivery,
    ) -> Result<(), Error> {
        if self.begin(Event::Call("send_async")).0.try_fast_path(route, tag, data, delivery) {
            return Ok(());
        }
        let operation = self.outgoing(route, tag, data, delivery);
        self.run_async(|| "send_async", operation).await
    }
}

/// The polls after which other tasks get their turn, even if there is more to do.
const POLLS_PER_TURN: usize = 16;

impl<L: Layer> Endpoint<L> {
    /// The future form of the poll. Dropping it gives `operation` up. Each poll is a span, whose
    /// `name` is a closure so that it takes no room in the future.
    pub(crate) async fn run_async<O: Operation<L, E>, E: Failure>(
        &mut self,
        name: impl Fn() -> &'static str,
        operation: O,
    ) -> Result<O::Output, E> {
        let waiter = &mut Waiter::default();
        let mut call = Call::new(self, operation, waiter);
        poll_fn(|context| {
            let span = Span::begin(&mut call, Event::Call(name()));
            take_turn(span.0, context.waker())
        })
        .await
    }
}

#[inline]
fn take_turn<L: Layer, O: Operation<L, E>, E: Failure>(
    call: &mut Call<'_, &mut Endpoint<L>, O, E>,
    waker: &Waker,
) -> Poll<Result<O::Output, E>> {
    let mut is_listening = false;
    for _ in 0..POLLS_PER_TURN {
        // A ring that comes before this may wake no one, but the poll after it sees its cause.
        if call.waiter.may_sleep() && !core::mem::replace(&mut is_listening, true) {
            call.host.platform.transport_mut().port_mut().wake_on_ring(waker);
        }
        let polled = call.poll(|ep, waiter, peer, advanced| {
            let is_due = is_due(ep.deadline, ep.platform.transport().port());
            let next = waiter.next(&mut ep.platform, peer, advanced, is_due);
            let events = ep.platform.transport_mut();
            match next {
                Next::Again => waiter.pause(events.port_mut()),
                Next::Sleep => return Ok(Some(wait(events, "a future", peer, None))),
                Next::GiveUp => return Err(E::of_wait(Fault::TimedOut, peer)),
            }
            Ok(None)
        });
        match polled? {
            ControlFlow::Break(output) => return Poll::Ready(Ok(output)),
            ControlFlow::Continue(None) => {}
            ControlFlow::Continue(Some(Wait { deadline: None, .. })) => {
                let Endpoint { platform, deadline } = &mut *call.host;
                if deadline.is_none_or(|end| platform.transport_mut().port_mut().wake_at(end)) {
                    return Poll::Pending;
                }
                break;
            }
            // A transport's timer must run even where nobody answers the alarm, so the future polls.
            ControlFlow::Continue(Some(_)) => break,
        }
    }
    waker.wake_by_ref();
    Poll::Pending
}
