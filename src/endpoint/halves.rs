//! The two ends of a lane, taken out of an endpoint for an interrupt handler, a task or a thread.
//!
//! ```
//! use mpb::{Error, Geometry, Lane, Tag};
//!
//! let logs = mpb::hosted::threads(Geometry::new(2), |ep| -> Result<u32, Error> {
//!     let log = ep.rank().next(2).on(Lane(1));
//!     let (mut sender, mut receiver) = ep.take_halves(log)?;
//!     // Another thread sends, while this one goes on using the endpoint.
//!     let logger = std::thread::spawn(move || sender.send(Tag(0), &7u32));
//!     ep.barrier()?;
//!     let (entry, _) = receiver.recv_value()?;
//!     logger.join().unwrap().map(|()| entry)
//! });
//! assert_eq!(logs, [Ok(7), Ok(7)]);
//! ```
//!
//! A half shares nothing private with its endpoint, so neither ever waits for the other. It works for
//! as long as its rank is in the job, which is until the endpoint is dropped. Where caches are not
//! coherent, it must stay on its rank's core.

use core::fmt;
use core::time::Duration;

use self::sealed::Restore as Sealed;
use super::blocking::Form;
use super::deadline::{HasDeadline, Timed};
use super::handle::Endpoint;
use super::operations::{at_most, check_len, exactly};
use super::span::{Span, Trace};
use crate::memory::layout::MAX_BOX_DEPTH;
use crate::parts::Ends;
use crate::platform::event::Event;
use crate::protocol::local::halves::{self, HoldIn, Split};
use crate::protocol::{
    Accept, Events, Fault, Layer, Platform, Progress, Receive, Receiving, Route, Topology,
    Transmit, accept_any,
};
use crate::sealed::sealed_trait;
use crate::{Envelope, Error, Instant, Lane, OnLane, Port, Rank, Receivable, Sendable, Tag};

sealed_trait! {
    /// A [`Platform`] whose memory and [`Port`] are `Clone`, so that each half can have its own. Every
    /// clone of the port must hear every ring.
    pub trait Splittable: Platform;
    mod splittable where Platform<Transport: Split>
}

type End<P> = Endpoint<halves::Half<HoldIn<<P as Layer>::Transport>>>;

/// The sending half of one lane to one peer. See [`Endpoint::take_sender`].
///
/// Dropping it tells nobody, and the lane stays taken.
pub struct Sender<P: Splittable> {
    end: End<P>,
    route: Route,
}

/// The receiving half of one lane from one peer. See [`Endpoint::take_receiver`].
///
/// Dropping it tells nobody, and the lane stays taken.
pub struct Receiver<P: Splittable> {
    end: End<P>,
    route: Route,
}

/// ## Halves
impl<P: Splittable> Endpoint<P> {
    /// Takes the sending direction of one lane out of this endpoint. Sending there through the
    /// endpoint then gives [`Error::LaneTaken`]. The peer may receive with a half or an endpoint.
    ///
    /// Fails with [`Error::WouldBlock`] while a request or a long message is under way there, and
    /// with [`Error::NotLocal`] for a rank on another node.
    #[inline]
    pub fn take_sender(&mut self, to: impl Into<OnLane<Rank>>) -> Result<Sender<P>, Error> {
        self.take_end(to.into(), true).map(|(end, route)| Sender { end, route })
    }

    /// As [`take_sender`](Self::take_sender), for the receiving direction. A receive from
    /// [`Source::Any`](crate::Source::Any) then passes that rank over.
    #[inline]
    pub fn take_receiver(&mut self, from: impl Into<OnLane<Rank>>) -> Result<Receiver<P>, Error> {
        self.take_end(from.into(), false).map(|(end, route)| Receiver { end, route })
    }

    /// Takes both directions of one lane, or neither.
    pub fn take_halves(
        &mut self,
        peer: impl Into<OnLane<Rank>>,
    ) -> Result<(Sender<P>, Receiver<P>), Error> {
        let peer = peer.into();
        let sender = self.take_sender(peer)?;
        match self.take_receiver(peer) {
            Ok(receiver) => Ok((sender, receiver)),
            Err(error) => {
                _ = self.give_back(sender);
                Err(error)
            }
        }
    }

    /// Puts a half back, with whatever is still on its lane. A half that was not taken from this
    /// endpoint is returned as the error.
    pub fn give_back<H: Half<P>>(&mut self, mut half: H) -> Result<(), H> {
        if half.restore(self, sealed::GivenUp(())) { Ok(()) } else { Err(half) }
    }

    /// As [`give_back`](Self::give_back), with no copy on the stack. It says whether it succeeded.
    ///
    /// # Safety
    ///
    /// If it has, `half` is not used again.
    #[doc(hidden)]
    #[expect(unsafe_code)]
    pub unsafe fn give_back_in_place(&mut self, half: &mut impl Half<P>) -> bool {
        half.restore(self, sealed::GivenUp(()))
    }

    #[inline]
    fn take_end(&mut self, peer: OnLane<Rank>, is_sender: bool) -> Result<(End<P>, Route), Error> {
        let route = self.route(peer)?;
        let in_node =
            self.check_free(route, if is_sender { Ends::SENDER } else { Ends::RECEIVER })?;
        Ok((
            Endpoint {
                platform: self.transport().local().take_half(in_node, is_sender),
                deadline: None,
            },
            route,
        ))
    }

    /// Fails unless `ends` of `route` can be taken now. Gives that route in the ranks of this node.
    #[inline]
    pub(crate) fn check_free(&mut self, route: Route, ends: Ends) -> Result<Route, Error> {
        let peer = self.transport().in_node(route.peer).ok_or(Error::NotLocal(route.peer))?;
        let is_in_use = ends.contains(Ends::SENDER) && self.platform.is_sending(route)
            || ends.contains(Ends::RECEIVER) && self.platform.is_receiving(route);
        // The errors are made here, as passing one on would bring a microcontroller `memcpy`.
        match self.transport().local().check_free(Route { peer, ..route }, ends) {
            Ok(()) if !is_in_use => Ok(Route { peer, ..route }),
            Err(Fault::Taken) => {
                Err(Error::LaneTaken { rank: route.peer, lane: route.lane.to_user() })
            }
            Err(Fault::Detached) => Err(Error::Detached),
            Err(Fault::Corrupt) => Err(Error::Corrupt(route.peer)),
            _ => Err(Error::WouldBlock),
        }
    }
}

impl<P: Splittable> Sender<P> {
    /// As [`Endpoint::send`], for a message of any size.
    #[inline]
    pub fn send<T>(&mut self, tag: Tag, data: &T) -> Result<(), Error>
    where
        T: Sendable + ?Sized,
    {
        let (span, data) = (Span::begin(self, Event::Call("send")), data.as_bytes());
        if span.0.end.try_fast_path(span.0.route, tag, data, Endpoint::<P>::DELIVERY) {
            return Ok(());
        }
        span.0.send_slowly(tag, data)
    }

    /// As [`Endpoint::try_send`]. It does bounded work and never sleeps, so an interrupt handler may
    /// call it.
    #[inline]
    pub fn try_send<T>(&mut self, tag: Tag, data: &T) -> Result<(), Error>
    where
        T: Sendable + ?Sized,
    {
        check_len(size_of_val(data), self.eager_limit())?;
        if self.end.platform.send_at_once(self.route, tag, data.as_bytes()) {
            return Ok(());
        }
        self.end.platform.try_send(tag, data.as_bytes()).map_err(|fault| fault.on(self.route))
    }

    /// As [`Endpoint::send_async`].
    pub async fn send_async<T>(&mut self, tag: Tag, data: &T) -> Result<(), Error>
    where
        T: Sendable + ?Sized,
    {
        self.end.send_async_on(self.route, tag, data.as_bytes(), Endpoint::<P>::DELIVERY).await
    }

    #[cold]
    #[inline(never)]
    fn send_slowly(&mut self, tag: Tag, data: &[u8]) -> Result<(), Error> {
        self.end.send_slowly(Form::Blocking("send"), self.route, tag, data, Endpoint::<P>::DELIVERY)
    }
}

impl<P: Splittable> Receiver<P> {
    /// As [`Endpoint::recv`], for a message of any size.
    #[inline]
    pub fn recv<T>(&mut self, buffer: &mut T) -> Result<Envelope, Error>
    where
        T: Receivable + ?Sized,
    {
        self.recv_on("recv", buffer, accept_any)
    }

    /// As [`Endpoint::recv_value`].
    #[inline]
    pub fn recv_value<T: Receivable>(&mut self) -> Result<(T, Envelope), Error> {
        let mut value = T::new_zeroed();
        let envelope = self.recv_on("recv_value", &mut value, exactly(size_of::<T>()))?;
        Ok((value, envelope))
    }

    /// As [`Endpoint::try_recv`]. It does bounded work and never sleeps, so an interrupt handler may
    /// call it.
    #[inline]
    pub fn try_recv<T>(&mut self, buffer: &mut T) -> Result<Envelope, Error>
    where
        T: Receivable + ?Sized,
    {
        let accept = at_most(self.eager_limit());
        let (buffer, half) = (buffer.as_mut_bytes(), &mut self.end.platform);
        let is_wanted = |envelope| accept(envelope).is_ok();
        if let Progress::Done(envelope) = half.recv_at_once(self.route, buffer, is_wanted, false) {
            return Ok(envelope);
        }
        let mut receiving = Receiving::new(half, self.route.into());
        half.watch(self.route.peer.into());
        // It goes round again for each leftover piece that it discards.
        for _ in 0..=MAX_BOX_DEPTH {
            match receiving.advance(half, buffer, accept) {
                Ok(()) => return Ok(receiving.envelope()),
                Err(Fault::Again) => {}
                Err(fault) => return Err(receiving.explain(fault, buffer.len(), accept)),
            }
        }
        Err(Error::WouldBlock)
    }

    /// As [`Endpoint::recv_async`].
    pub async fn recv_async<T>(&mut self, buffer: &mut T) -> Result<Envelope, Error>
    where
        T: Receivable + ?Sized,
    {
        let mut operation = self.end.on_peer(self.route, buffer.as_mut_bytes(), accept_any);
        let result = self.end.run_async(|| "recv_async", &mut operation).await;
        operation.outcome(result)
    }

    #[cfg_attr(for_speed, inline(always))]
    fn recv_on(
        &mut self,
        call: &'static str,
        buffer: &mut (impl Receivable + ?Sized),
        accept: impl Accept,
    ) -> Result<Envelope, Error> {
        let Span(half) = &mut Span::begin(self, Event::Call(call));
        let (into, is_wanted) = (buffer.as_mut_bytes(), |envelope| accept(envelope).is_ok());
        match half.end.platform.recv_at_once(half.route, into, is_wanted, false).done() {
            Some(envelope) => Ok(envelope),
            None => half.receive_slowly(Form::Blocking(call), buffer, accept),
        }
    }

    #[cold]
    #[inline(never)]
    fn receive_slowly(
        &mut self,
        form: Form,
        buffer: &mut (impl Receivable + ?Sized),
        accept: impl Accept,
    ) -> Result<Envelope, Error> {
        self.end.recv_from_peer(form, self.route, buffer.as_mut_bytes(), accept)
    }
}

/// What can be [given back](Endpoint::give_back): a [`Sender`], a [`Receiver`], or a whole lane.
pub trait Half<P>: Sealed<P> {}

pub(crate) mod sealed {
    /// Only `give_back` makes one, so nobody restores a holder and keeps it.
    #[derive(Debug)]
    pub struct GivenUp(pub(super) ());

    pub trait Restore<P> {
        fn restore(&mut self, endpoint: &mut super::Endpoint<P>, _: GivenUp) -> bool;
    }
}

macro_rules! either_half {
    ($half:ident) => {
        impl<P: Splittable> $half<P> {
            /// The rank at the other end.
            pub fn peer(&self) -> Rank {
                self.route.peer
            }

            /// The lane that it is a half of.
            pub fn lane(&self) -> Lane {
                self.route.lane.to_user()
            }

            /// The largest message that its `try_` call carries. See [`Endpoint::eager_limit_on`].
            #[inline]
            pub fn eager_limit(&self) -> usize {
                self.end.platform.eager_limit()
            }

            /// As [`Endpoint::within`].
            pub fn within(&mut self, timeout: Duration) -> Timed<'_, Self> {
                self.until(self.end.platform.port().now() + timeout)
            }

            /// As [`Endpoint::until`].
            pub fn until(&mut self, deadline: Instant) -> Timed<'_, Self> {
                Timed::new(self, deadline)
            }

            /// As [`Endpoint::clear_deadline`].
            pub fn clear_deadline(&mut self) {
                self.end.deadline = None;
            }
        }

        impl<P: Splittable> Half<P> for $half<P> {}

        impl<P: Splittable> Trace for $half<P> {
            #[inline]
            fn trace(&mut self, event: Event<'_>) {
                self.end.trace(event);
            }
        }

        impl<P: Splittable> sealed::Restore<P> for $half<P> {
            fn restore(&mut self, endpoint: &mut Endpoint<P>, _: sealed::GivenUp) -> bool {
                endpoint.transport().local().restore_half(&mut self.end.platform)
            }
        }

        impl<P: Splittable> HasDeadline for $half<P> {
            fn deadline(&mut self) -> &mut Option<Instant> {
                &mut self.end.deadline
            }
        }

        impl<P: Splittable> fmt::Debug for $half<P> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_tuple(stringify!($half)).field(&self.peer()).field(&self.lane()).finish()
            }
        }
    };
}

either_half!(Sender);
either_half!(Receiver);
