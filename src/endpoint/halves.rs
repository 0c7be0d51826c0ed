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
use core::ops::{Deref, DerefMut};
use core::time::Duration;

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::handle::Endpoint;
use super::operations::{Incoming, Outgoing, at_most, check_len, exactly};
use super::poll::Operation;
use crate::protocol::local::halves::{Eager, Split};
use crate::protocol::{
    Accept, Delivery, Events, Layer, Platform, Progress, Receive, Receiving, Route, Sending, Step,
    Topology, accept_any,
};
use crate::{Envelope, Error, Instant, Lane, OnLane, Port, Rank, Source, Tag};

/// A [`Platform`] whose memory and [`Port`] are `Clone`, so that each half can have its own. Every
/// clone of the port must hear every ring.
pub trait Splittable: Platform<Transport: Split> {}

impl<P: Platform<Transport: Split>> Splittable for P {}

type SendEnd<P> = <<P as Layer>::Transport as Split>::Sender;
type ReceiveEnd<P> = <<P as Layer>::Transport as Split>::Receiver;

/// The sending half of one lane to one peer. See [`Endpoint::take_sender`].
///
/// Dropping it tells nobody, and the lane stays taken.
pub struct Sender<P: Splittable> {
    end: Endpoint<SendEnd<P>>,
    route: Route,
}

/// The receiving half of one lane from one peer. See [`Endpoint::take_receiver`].
///
/// Dropping it tells nobody, and the lane stays taken.
pub struct Receiver<P: Splittable> {
    end: Endpoint<ReceiveEnd<P>>,
    route: Route,
}

impl<P: Splittable> Endpoint<P> {
    /// Takes the sending direction of one lane out of this endpoint. Sending there through the
    /// endpoint then gives [`Error::LaneTaken`]. The peer may receive with a half or an endpoint.
    ///
    /// Fails with [`Error::WouldBlock`] while a request or a long message is under way there, and
    /// with [`Error::NotLocal`] for a rank on another node.
    #[inline]
    pub fn take_sender(&mut self, to: impl Into<OnLane<Rank>>) -> Result<Sender<P>, Error> {
        let (route, in_node) = self.local_route(to.into())?;
        if self.platform.is_sending(route) {
            return Err(Error::WouldBlock);
        }
        let platform = self.transport().take_sender(in_node).map_err(|fault| fault.on(route))?;
        let platform = platform.ok_or(Error::WouldBlock)?;
        Ok(Sender { end: Endpoint { platform, deadline: None }, route })
    }

    /// As [`take_sender`](Self::take_sender), for the receiving direction. A receive from
    /// [`Source::Any`] then passes that rank over.
    #[inline]
    pub fn take_receiver(&mut self, from: impl Into<OnLane<Rank>>) -> Result<Receiver<P>, Error> {
        let (route, in_node) = self.local_route(from.into())?;
        if self.platform.is_receiving(route) {
            return Err(Error::WouldBlock);
        }
        let platform = self.transport().take_receiver(in_node).map_err(|fault| fault.on(route))?;
        Ok(Receiver { end: Endpoint { platform, deadline: None }, route })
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
        if half.restore(self) { Ok(()) } else { Err(half) }
    }

    /// The route to `peer`, and the same in the ranks of this node.
    #[inline]
    fn local_route(&mut self, peer: OnLane<Rank>) -> Result<(Route, Route), Error> {
        let route = self.route(peer)?;
        let peer = self.transport().in_node(route.peer).ok_or(Error::NotLocal(route.peer))?;
        Ok((route, Route { peer, ..route }))
    }
}

impl<P: Splittable> Sender<P> {
    /// As [`Endpoint::send`], for a message of any size.
    #[inline]
    pub fn send<T>(&mut self, tag: Tag, data: &T) -> Result<(), Error>
    where
        T: IntoBytes + Immutable + ?Sized,
    {
        let operation = self.outgoing(tag, data.as_bytes(), Endpoint::<P>::DELIVERY);
        self.end.block_on("send", operation)
    }

    /// As [`Endpoint::try_send`]. It does bounded work and never sleeps, so an interrupt handler may
    /// call it.
    #[inline]
    pub fn try_send<T>(&mut self, tag: Tag, data: &T) -> Result<(), Error>
    where
        T: IntoBytes + Immutable + ?Sized,
    {
        check_len(size_of_val(data), self.eager_limit())?;
        let operation = self.outgoing(tag, data.as_bytes(), Delivery::Standard);
        self.end.try_once(operation)
    }

    /// As [`Endpoint::send_async`].
    pub async fn send_async<T>(&mut self, tag: Tag, data: &T) -> Result<(), Error>
    where
        T: IntoBytes + Immutable + ?Sized,
    {
        let operation = self.outgoing(tag, data.as_bytes(), Endpoint::<P>::DELIVERY);
        self.end.run_async(|| "send_async", operation).await
    }

    #[inline(always)]
    fn outgoing<'d>(&mut self, tag: Tag, data: &'d [u8], delivery: Delivery) -> Outgoing<&'d [u8]> {
        Outgoing { sending: Sending::new(&mut self.end.platform, self.route, tag, delivery), data }
    }
}

impl<P: Splittable> Receiver<P> {
    /// As [`Endpoint::recv`], for a message of any size.
    #[inline]
    pub fn recv<T>(&mut self, buffer: &mut T) -> Result<Envelope, Error>
    where
        T: FromBytes + IntoBytes + ?Sized,
    {
        let operation = self.incoming(buffer.as_mut_bytes(), accept_any);
        self.end.block_on("recv", operation)
    }

    /// As [`Endpoint::recv_value`].
    #[inline]
    pub fn recv_value<T: FromBytes + IntoBytes>(&mut self) -> Result<(T, Envelope), Error> {
        let mut value = T::new_zeroed();
        let operation = self.incoming(value.as_mut_bytes(), exactly(size_of::<T>()));
        let envelope = self.end.block_on("recv_value", operation)?;
        Ok((value, envelope))
    }

    /// As [`Endpoint::try_recv`]. It does bounded work and never sleeps, so an interrupt handler may
    /// call it.
    #[inline]
    pub fn try_recv<T>(&mut self, buffer: &mut T) -> Result<Envelope, Error>
    where
        T: FromBytes + IntoBytes + ?Sized,
    {
        let operation = self.incoming(buffer.as_mut_bytes(), at_most(self.eager_limit()));
        self.end.try_once(operation)
    }

    /// As [`Endpoint::recv_async`].
    pub async fn recv_async<T>(&mut self, buffer: &mut T) -> Result<Envelope, Error>
    where
        T: FromBytes + IntoBytes + ?Sized,
    {
        let operation = self.incoming(buffer.as_mut_bytes(), accept_any);
        self.end.run_async(|| "recv_async", operation).await
    }

    #[inline(always)]
    fn incoming<'b, A>(&mut self, buffer: &'b mut [u8], accept: A) -> FromPeer<'b, A> {
        let receiving = Receiving::new(&mut self.end.platform, self.route.into());
        FromPeer(Incoming { receiving, buffer, accept })
    }
}

/// A receive with no other source to choose, and no other receive to queue behind.
struct FromPeer<'b, A>(Incoming<'b, A>);

impl<E: Receive, A: Accept> Operation<E> for FromPeer<'_, A> {
    type Output = Envelope;

    #[inline(always)]
    fn step(&mut self, end: &mut E) -> Step<Envelope> {
        self.0.receiving.step_on(end, self.0.buffer, self.0.accept)
    }

    #[inline(always)]
    fn first_step(&mut self, end: &mut E) -> Step<Envelope> {
        let Incoming { receiving, buffer, accept } = &mut self.0;
        Ok(Progress::done_with(receiving.finish_at_once_on(end, buffer, *accept)))
    }

    #[inline(always)]
    fn peer(&self, _: &mut E) -> Source {
        self.0.receiving.source().source
    }
}

/// What can be [given back](Endpoint::give_back): a [`Sender`], a [`Receiver`], or a whole lane.
pub trait Half<P>: sealed::Restore<P> {}

pub(crate) mod sealed {
    pub trait Restore<P> {
        fn restore(&mut self, endpoint: &mut super::Endpoint<P>) -> bool;
    }

    pub trait Deadline {
        fn deadline(&mut self) -> &mut Option<super::Instant>;
    }
}

macro_rules! either_half {
    ($half:ident, $restore:ident) => {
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
                Timed { outer: self.end.shorten_deadline(deadline), half: self }
            }

            /// As [`Endpoint::clear_deadline`].
            pub fn clear_deadline(&mut self) {
                self.end.deadline = None;
            }
        }

        impl<P: Splittable> Half<P> for $half<P> {}

        impl<P: Splittable> sealed::Restore<P> for $half<P> {
            fn restore(&mut self, endpoint: &mut Endpoint<P>) -> bool {
                endpoint.transport().$restore(&mut self.end.platform)
            }
        }

        impl<P: Splittable> sealed::Deadline for $half<P> {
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

either_half!(Sender, restore_sender);
either_half!(Receiver, restore_receiver);

/// A half with a deadline, which lasts until this is dropped.
#[derive(Debug)]
#[must_use = "the deadline applies only to calls made through this"]
pub struct Timed<'h, H: sealed::Deadline> {
    half: &'h mut H,
    outer: Option<Instant>,
}

impl<H: sealed::Deadline> Deref for Timed<'_, H> {
    type Target = H;

    fn deref(&self) -> &H {
        self.half
    }
}

impl<H: sealed::Deadline> DerefMut for Timed<'_, H> {
    fn deref_mut(&mut self) -> &mut H {
        self.half
    }
}

impl<H: sealed::Deadline> Drop for Timed<'_, H> {
    fn drop(&mut self) {
        *self.half.deadline() = self.outer;
    }
}
