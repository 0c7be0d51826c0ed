//! The two ends of a service.

use core::fmt;
use core::future::poll_fn;
use core::marker::PhantomData;
use core::task::{Poll, Waker};

use super::channel::{at_once, poll_message};
use super::declaration::Invariant;
use super::encoding::{Encoding, Get, Plain, Sealed};
use super::error::{Cause, TaskError};
use super::mux::{Mux, Stop};
use super::slots::{Claim, Fault, State};
use super::waiting::{Handle, Limit, Waiting, handle};
use crate::Rank;

/// Calls a service, on any rank. Each task can have a copy. See
/// [`Router::client`](super::Router::client).
pub struct Client<'r, Q, R, E = Plain>(Handle<'r>, Invariant<(Q, R, E)>);

/// Takes the calls of a service, from all ranks. Each request goes to one copy. See
/// [`Router::server`](super::Router::server).
pub struct Server<'r, Q, R, E = Plain>(Handle<'r>, Invariant<(Q, R, E)>);

/// Answers one request, at any time and from any task. Dropping it fails the call.
#[must_use = "dropping it fails the call"]
pub struct Responder<'r, R, E = Plain> {
    handle: Handle<'r>,
    caller: Rank,
    /// Until it has been answered.
    request: Option<Claim>,
    types: Invariant<(R, E)>,
}

macro_rules! either_end {
    ($name:ident) => {
        handle!($name<Q, R, E>);

        impl<Q, R, E> Copy for $name<'_, Q, R, E> {}

        impl<Q, R, E> Clone for $name<'_, Q, R, E> {
            fn clone(&self) -> Self {
                *self
            }
        }

        impl<'r, Q, R, E> $name<'r, Q, R, E> {
            pub(super) fn new(handle: Handle<'r>) -> Self {
                $name(handle, PhantomData)
            }

            fn handle(&self) -> Handle<'r> {
                self.0
            }
        }
    };
}

either_end!(Client);
either_end!(Server);

impl<Q, R, E: Encoding<Q> + Encoding<R>> Client<'_, Q, R, E> {
    /// Sends `request` to the server on `rank`, and waits for its reply.
    ///
    /// If that times out or the future is dropped, the request may or may not be served, but at most
    /// once. The server is told, the call's place is then free again, and its reply is discarded.
    pub async fn call(self, rank: Rank, request: Q) -> Result<R, TaskError> {
        let (mut waiting, mut request) = (Waiting::new(self.0), Some(request));
        let reply = poll_fn(|context| match request.take() {
            Some(unsent) => match Self::ask(&mut waiting, context.waker(), rank, unsent) {
                Err((_, Some(cause))) => Poll::Ready(Err(cause)),
                asked => {
                    request = asked.err().map(|(unsent, _)| unsent);
                    Poll::Pending
                }
            },
            None => Self::poll_reply(&mut waiting, context.waker()),
        });
        reply.await.map_err(|cause| self.0.error(Some(rank), cause))
    }

    /// As [`call`](Self::call), with no executor.
    pub fn call_blocking(self, rank: Rank, request: Q) -> Result<R, TaskError> {
        self.0.block_on(self.call(rank, request))
    }

    #[inline]
    fn ask(
        waiting: &mut Waiting<'_>,
        waker: &Waker,
        rank: Rank,
        request: Q,
    ) -> Result<(), (Q, Option<Cause>)> {
        let address = waiting.handle.address(rank);
        E::send(request, &mut |bytes| match waiting
            .poll(Some(waker), Some(rank), |mux, ticket| mux.ask(address, ticket, bytes))
        {
            Poll::Ready(Err(cause)) => Err(cause),
            _ => Ok(waiting.ticket.call.is_some()),
        })
    }

    #[inline]
    fn poll_reply(waiting: &mut Waiting<'_>, waker: &Waker) -> Poll<Result<R, Cause>> {
        let mut polled = Poll::Pending;
        let reply = <E as Sealed<R>>::receive(Get(&mut |into| {
            polled = waiting.poll(Some(waker), None, |mux, ticket| {
                mux.take_reply(ticket.call.ok_or(Cause::Detached)?, into)
            });
            if let Poll::Ready(Ok(len)) = polled { Some(len) } else { None }
        }));
        polled.map(|len| len.and_then(|_| reply.ok_or(Cause::Undecodable)))
    }
}

impl<'r, Q, R, E: Encoding<Q> + Encoding<R>> Server<'r, Q, R, E> {
    /// Waits for the next request. In its place there may be an error for one that does not decode, or
    /// for a rank that disagrees on the types; the service goes on after that. Once all other ranks
    /// have ended, it fails as [`recv`](super::Receiver::recv) does.
    ///
    /// Dropping the future loses nothing.
    pub async fn next(self) -> Result<(Q, Responder<'r, R, E>), TaskError> {
        let mut waiting = Waiting::new(self.0);
        poll_fn(|context| Self::poll_next(&mut waiting, Some(context.waker()))).await
    }

    /// As [`next`](Self::next), but gives [`Cause::WouldBlock`] rather than wait.
    pub fn try_next(self) -> Result<(Q, Responder<'r, R, E>), TaskError> {
        at_once(self.0, |waiting| Self::poll_next(waiting, None))
    }

    /// As [`next`](Self::next), with no executor.
    pub fn next_blocking(self) -> Result<(Q, Responder<'r, R, E>), TaskError> {
        self.0.block_on(self.next())
    }

    #[inline]
    #[expect(clippy::type_complexity, reason = "it is `next`'s")]
    fn poll_next(
        waiting: &mut Waiting<'r>,
        waker: Option<&Waker>,
    ) -> Poll<Result<(Q, Responder<'r, R, E>), TaskError>> {
        let (handle, mut responder) = (waiting.handle, None);
        // It exists before the request is decoded, so that a panic there fails the call.
        let polled = poll_message::<Q, E>(waiting, waker, &mut |arrival| {
            let (caller, request) = (arrival.from, Some(arrival.request));
            responder = Some(Responder { handle, caller, request, types: PhantomData });
        });
        polled.map(|result| match (result, responder) {
            (Ok((request, _)), Some(responder)) => Ok((request, responder)),
            (result, responder) => {
                responder.into_iter().for_each(|mut it| it.answer(Err(Fault::Undecodable)));
                Err(result.err().unwrap_or(handle.error(None, Cause::Undecodable)))
            }
        })
    }
}

impl<R, E> Responder<'_, R, E> {
    /// The rank that the request came from.
    pub fn caller(&self) -> Rank {
        self.caller
    }

    /// Whether the caller has given up, ended or restarted, so that a reply would be discarded. It
    /// reads what is on the lane, and never waits.
    pub fn is_abandoned(&self) -> bool {
        let abandoned = |mux: &mut Mux<'_>, _: &mut _| {
            let state = self.request.and_then(|request| mux.awaited(request));
            if state == Some(State::Serving) { Err(Stop::Blocked(None)) } else { Ok(()) }
        };
        Waiting::new(self.handle).poll(None, None, abandoned) != Poll::Ready(Err(Cause::WouldBlock))
    }

    #[inline]
    fn answer(&mut self, answer: Result<&[u8], Fault>) {
        if let Some(request) = self.request.take() {
            let answer = &mut |mux: &mut Mux<'_>| mux.answer(request, answer);
            self.handle.router.step(None, answer).unwrap_or_else(|it| it.panic());
        }
    }
}

impl<R, E: Encoding<R>> Responder<'_, R, E> {
    /// Queues `reply`, for which there is always room. It is no error if the caller has given up or
    /// gone. A reply that cannot be encoded in the service's size fails both this and the call.
    #[inline]
    pub fn reply(mut self, reply: R) -> Result<(), TaskError> {
        let sent = E::send(reply, &mut |bytes| {
            self.answer(Ok(bytes));
            Ok(true)
        });
        sent.map_err(|(_, cause)| {
            let is_too_large = matches!(cause, Some(Cause::TooLarge { .. }));
            self.answer(Err(if is_too_large { Fault::TooLarge } else { Fault::Unanswered }));
            self.handle.error(Some(self.caller), cause.unwrap_or(Cause::Unencodable))
        })
    }
}

impl<R, E> Drop for Responder<'_, R, E> {
    #[inline]
    fn drop(&mut self) {
        self.answer(Err(Fault::Unanswered));
    }
}

impl<R, E> fmt::Debug for Responder<'_, R, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Responder").field(&self.handle.name).field(&self.caller).finish()
    }
}
