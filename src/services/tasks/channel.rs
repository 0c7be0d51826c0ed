//! The two ends of a typed channel.

use core::future::poll_fn;
use core::marker::PhantomData;
use core::pin::Pin;
use core::task::{Context, Poll, Waker};

use super::declaration::Invariant;
use super::encoding::{Encoding, Get, Plain};
use super::error::{Cause, SendError, TaskError};
use super::mux::Arrival;
use super::slots::State;
use super::waiting::{Handle, Limit, Waiting, handle};
use crate::Rank;
use crate::on_drop::OnDrop;

/// Sends on a channel, to any rank. Each task can have a copy. See
/// [`Router::sender`](super::Router::sender).
pub struct Sender<'r, T, E = Plain>(Handle<'r>, Invariant<(T, E)>);

/// Receives on a channel, from all ranks. Each message goes to one clone. See
/// [`Router::receiver`](super::Router::receiver).
///
/// As a `futures_core::Stream`, it ends when this rank leaves or closes its router, or when
/// no rank is left to send. A timeout there counts from the first poll after the last item.
pub struct Receiver<'r, T, E = Plain>(Waiting<'r>, Invariant<(T, E)>);

handle!(Sender<T, E>);
handle!(Receiver<T, E>);

impl<T, E> Copy for Sender<'_, T, E> {}

impl<T, E> Clone for Sender<'_, T, E> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T, E> Clone for Receiver<'_, T, E> {
    fn clone(&self) -> Self {
        Self::new(self.handle())
    }
}

impl<'r, T, E> Sender<'r, T, E> {
    pub(super) fn new(handle: Handle<'r>) -> Self {
        Sender(handle, PhantomData)
    }

    fn handle(&self) -> Handle<'r> {
        self.0
    }
}

impl<T, E: Encoding<T>> Sender<'_, T, E> {
    /// Waits until the channel has room at `to`, and queues `message`. The router does the rest.
    ///
    /// If the future is dropped, nothing was sent, and the message is dropped with it.
    pub async fn send(self, to: Rank, message: T) -> Result<(), SendError<T>> {
        let (mut waiting, mut message) = (Waiting::new(self.0), Some(message));
        poll_fn(|context| {
            let unsent = message.take().expect("a future is not polled after its end");
            match Self::try_with(&mut waiting, Some(context.waker()), to, unsent) {
                Err((unsent, None)) => {
                    message = Some(unsent);
                    Poll::Pending
                }
                result => Poll::Ready(result.map_err(|failed| self.failure(to, failed))),
            }
        })
        .await
    }

    /// As [`send`](Self::send), but gives [`Cause::WouldBlock`] rather than wait.
    pub fn try_send(self, to: Rank, message: T) -> Result<(), SendError<T>> {
        Self::try_with(&mut Waiting::new(self.0), None, to, message)
            .map_err(|failed| self.failure(to, failed))
    }

    /// As [`send`](Self::send), with no executor. It then waits until all of the message is on the lane.
    /// If the deadline passes or the peer ends first, the message comes back, and is never received.
    pub fn send_blocking(self, to: Rank, message: T) -> Result<(), SendError<T>> {
        E::send(message, &mut |bytes| put_on_lane(self.0, to, bytes).map(|()| true))
            .map_err(|failed| self.failure(to, failed))
    }

    /// Waits until `to` has agreed on the channel's type, and has room. It holds no message, so with
    /// [`try_send`](Self::try_send) it makes a send that can lose a `select`.
    pub async fn ready(self, to: Rank) -> Result<(), TaskError> {
        let (mut waiting, address) = (Waiting::new(self.0), self.0.address(to));
        let ready = poll_fn(|context| {
            waiting.poll(Some(context.waker()), Some(to), |mux, ticket| {
                mux.check_ready(address, ticket)
            })
        });
        ready.await.map_err(|cause| self.0.error(Some(to), cause))
    }

    #[inline]
    fn try_with(
        waiting: &mut Waiting<'_>,
        waker: Option<&Waker>,
        to: Rank,
        message: T,
    ) -> Result<(), (T, Option<Cause>)> {
        let address = waiting.handle.address(to);
        E::send(message, &mut |bytes| match waiting
            .poll(waker, Some(to), |mux, ticket| mux.send(address, ticket, bytes))
        {
            Poll::Ready(result) => result.map(|_| true),
            Poll::Pending => Ok(false),
        })
    }

    fn failure(&self, to: Rank, (message, cause): (T, Option<Cause>)) -> SendError<T> {
        SendError { error: self.0.error(Some(to), cause.unwrap_or(Cause::WouldBlock)), message }
    }
}

/// Queues a message and waits for it to leave, both by one deadline.
fn put_on_lane(handle: Handle<'_>, to: Rank, message: &[u8]) -> Result<(), Cause> {
    let (router, deadline) = (handle.router, handle.limit.deadline(handle.router));
    let mut waiting =
        Waiting::new(Handle { limit: deadline.map_or(Limit::None, Limit::Until), ..handle });
    let claim = handle.block_on(poll_fn(|context| {
        waiting.poll(Some(context.waker()), Some(to), |mux, ticket| {
            mux.send(handle.address(to), ticket, message).map(|id| mux.claim(id))
        })
    }))?;
    let mut result = Ok(());
    let recall = OnDrop(|| {
        router.step(None, &mut |mux| result = mux.recall(claim)).unwrap_or_else(|it| it.abort())
    });
    router.block_until(deadline, &|mux| !matches!(mux.awaited(claim), Some(State::Outgoing(_))));
    drop(recall);
    result
}

impl<'r, T, E> Receiver<'r, T, E> {
    pub(super) fn new(handle: Handle<'r>) -> Self {
        Receiver(Waiting::new(handle), PhantomData)
    }

    fn handle(&self) -> Handle<'r> {
        self.0.handle
    }
}

impl<'r, T, E: Encoding<T>> Receiver<'r, T, E> {
    /// Waits for the next message, and gives it with its sender. In its place there may be news of a
    /// rank that has failed, restarted or disagrees; the channel goes on after that.
    ///
    /// Once all other ranks have ended, it gives this rank's tasks time to send, and then fails with
    /// [`Cause::Gone`] and no rank.
    ///
    /// Dropping the future loses nothing, and a long message goes on arriving.
    pub fn recv(
        &self,
    ) -> impl Future<Output = Result<(T, Rank), TaskError>> + Unpin + use<'r, T, E> {
        let mut waiting = Waiting::new(self.handle());
        poll_fn(move |context| {
            poll_message::<T, E>(&mut waiting, Some(context.waker()), &mut |_| {})
        })
    }

    /// As [`recv`](Self::recv), but gives [`Cause::WouldBlock`] rather than wait.
    pub fn try_recv(&self) -> Result<(T, Rank), TaskError> {
        at_once(self.handle(), |waiting| poll_message::<T, E>(waiting, None, &mut |_| {}))
    }

    /// As [`recv`](Self::recv), with no executor.
    pub fn recv_blocking(&self) -> Result<(T, Rank), TaskError> {
        self.handle().block_on(self.recv())
    }
}

impl<T, E: Encoding<T>> futures_core::Stream for Receiver<'_, T, E> {
    type Item = Result<(T, Rank), TaskError>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let next = poll_message::<T, E>(&mut self.0, Some(context.waker()), &mut |_| {});
        next.map(|next| match next {
            Err(TaskError { cause: Cause::Detached | Cause::Gone, rank: None, .. }) => None,
            next => Some(next),
        })
    }
}

/// The try form of a poll.
pub(super) fn at_once<'r, T>(
    handle: Handle<'r>,
    poll: impl FnOnce(&mut Waiting<'r>) -> Poll<Result<T, TaskError>>,
) -> Result<T, TaskError> {
    match poll(&mut Waiting::new(handle)) {
        Poll::Ready(result) => result,
        Poll::Pending => Err(handle.error(None, Cause::WouldBlock)),
    }
}

/// Takes what is first in the inbox. `before_decoding` learns of it before the user's code runs.
#[inline]
pub(super) fn poll_message<T, E: Encoding<T>>(
    waiting: &mut Waiting<'_>,
    waker: Option<&Waker>,
    before_decoding: &mut impl FnMut(&Arrival),
) -> Poll<Result<(T, Rank), TaskError>> {
    let (handle, mut polled) = (waiting.handle, Poll::Pending);
    let message = E::receive(Get(&mut |into| {
        polled = waiting.poll(waker, None, |mux, ticket| mux.receive(handle.channel, ticket, into));
        let Poll::Ready(Ok(arrival)) = &polled else { return None };
        arrival.len.ok().inspect(|_| before_decoding(arrival))
    }));
    polled.map(|arrival| {
        let Arrival { from, len, .. } = arrival.map_err(|cause| handle.error(None, cause))?;
        let message = len.and_then(|_| message.ok_or(Cause::Undecodable));
        message.map(|message| (message, from)).map_err(|cause| handle.error(Some(from), cause))
    })
}
