//! The calls of an endpoint, from code that is generic over its platform.

use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use mpb::active_messages::{Handler, HandlerId, Message, ReplyToken, RequestToken, Serving};
use mpb::shared::{Handle, Locked, Sharable, Shared};
use mpb::*;

use crate::PATIENCE;

/// Needs at least two ranks.
pub fn all<P: Platform>(ep: &mut Endpoint<P>) -> Result<(), Error> {
    let ep: &mut Timed<'_, P> = &mut ep.within(PATIENCE);
    for part in [messages, errors, requests, collectives, handlers, in_place, one_sided, futures] {
        part(ep)?;
        ep.barrier()?;
    }
    Ok(())
}

fn neighbours<P: Platform>(ep: &Endpoint<P>) -> (Rank, Rank) {
    (ep.rank().next(ep.ranks()), ep.rank().previous(ep.ranks()))
}

pub fn messages<P: Platform>(ep: &mut Endpoint<P>) -> Result<(), Error> {
    let (next, previous) = neighbours(ep);
    let mut text = [0u8; 8];
    ep.send(next, Tag(7), "hello")?;
    let Envelope { from, tag, len, .. } = ep.probe(Source::Any)?;
    assert_eq!((from, tag, len), (previous, Tag(7), 5));
    assert_eq!(ep.try_probe(previous)?.count::<u8>(), 5);
    ep.try_recv(Source::Rank(previous), &mut text)?;
    assert_eq!(&text[..5], b"hello");

    let lane: OnLane<Rank> = next.on(Lane(0));
    ep.send_parts(lane, Tag(0), &1u16, &[2u16])?;
    assert_eq!(ep.recv_value::<[u16; 2]>(Source::Any.on(Lane(0)))?.0, [1, 2]);

    let (long, mut arrived) = (vec![9u8; 20_000], vec![0u8; 20_000]);
    ep.sendrecv(next, Tag(0), &long[..], previous, &mut arrived[..])?;
    assert_eq!(arrived, long);

    if ep.rank() == Rank(0) {
        ep.send_sync(next, Tag(1), &1u8)?;
        let mut synchronous: Endpoint<Synchronous<'_, P>> = ep.synchronous();
        synchronous.send(next, Tag(2), &2u8)?;
    } else if previous == Rank(0) {
        assert_eq!(
            [ep.recv(previous, &mut 0u8)?.tag, ep.recv(previous, &mut 0u8)?.tag],
            [Tag(1), Tag(2)]
        );
    }
    Ok(())
}

fn errors<P: Platform>(ep: &mut Endpoint<P>) -> Result<(), Error> {
    let (me, (next, _), ranks) = (ep.rank(), neighbours(ep), ep.ranks());
    assert_eq!(ep.try_recv(next, &mut 0u8).map_err(Error::kind), Err(ErrorKind::NotYet));
    let soon: Instant = ep.port().now() + Duration::from_millis(1);
    assert_eq!(ep.until(soon).recv(next, &mut 0u8), Err(Error::TimedOut(next.into())));
    assert_eq!(ep.send(Rank(200), Tag(0), &()), Err(Error::NoSuchRank { rank: Rank(200), ranks }));

    ep.try_send(me, Tag(0), &1u32)?;
    let error = ep.recv(me, &mut 0u8).unwrap_err();
    assert_eq!(error, Error::BufferTooSmall { from: me, needed: 4, capacity: 1 });
    let _: Box<dyn std::error::Error + Send + Sync> = error.into();
    ep.recv(me, &mut 0u32).map(drop)
}

fn requests<P: Platform>(ep: &mut Endpoint<P>) -> Result<(), Error> {
    let (next, previous) = neighbours(ep);
    let (mut first, mut second, mut unused) = (0u32, 0u32, 0u32);
    let mut set: Requests<'_, '_, P, 4> = ep.requests::<4>();
    let receive: Request = set.post_recv(previous, &mut first)?;
    let idle = set.post_recv(set.rank(), &mut unused)?;
    assert!(set.test(idle)?.is_none());
    let _: Option<Buffer<'_>> = set.cancel(idle)?;
    set.post_send(next, Tag(0), &5u32)?;
    let Completion { request, result, buffer, .. } = set.wait(receive)?;
    assert_eq!((request, result?.len, buffer.into_mut::<u32>()), (receive, 4, Some(&mut 5)));
    assert!(set.wait_any()?.is_some() && set.test_any().is_none());
    set.finish()?;

    let mut set: GrowingRequests<'_, '_, P> = ep.growing_requests();
    set.post_recv(previous, &mut second)?;
    set.post_send_sync(next, Tag(0), Buffer::from(&6u32))?;
    let _: bool = set.progress();
    let done: Completions<'_, '_, '_, P, _> = set.wait_all()?;
    assert_eq!(done.filter(|done| done.result.is_ok()).count(), 2);
    drop(set);
    assert_eq!(second, 6);
    Ok(())
}

struct Last;

impl<T> Reduction<T> for Last {
    fn combine(&mut self, _: T, right: T) -> T {
        right
    }
}

fn reduce<P: Platform, T: Element>(ep: &mut Endpoint<P>, value: T, how: impl Reduction<T>) -> T {
    ep.allreduce_value(value, how).unwrap()
}

fn collectives<P: Platform>(ep: &mut Endpoint<P>) -> Result<(), Error> {
    let (me, ranks) = (ep.rank().0, ep.ranks());
    let (last, everyone) = (ranks as u8 - 1, Vec::from_iter(0..ranks as u8));
    assert_eq!([reduce(ep, me, Min), reduce(ep, me, Max), reduce(ep, me, Last)], [0, last, last]);
    assert_eq!([reduce(ep, 1.0, Sum), reduce(ep, 1.0, Product)], [ranks as f64, 1.0]);
    assert_eq!([reduce(ep, 3, BitAnd), reduce(ep, 3, BitOr), reduce(ep, 0, BitXor)], [3, 3, 0]);
    assert_eq!(reduce(ep, me, |left: u8, _: u8| left), 0);

    let (mut one, mut many) = ([me], vec![0u8; ranks]);
    ep.broadcast(Rank(1), &mut one)?;
    assert_eq!(one, [1]);
    ep.reduce(Rank(0), &[me], &mut one, Max)?;
    ep.allreduce(&[me], &mut one, Max)?;
    ep.gather(Rank(0), &me, &mut many[..])?;
    ep.scatter(Rank(0), &many[..], &mut one)?;
    assert_eq!(one, [me]);
    ep.allgather(&me, &mut many[..])?;
    assert_eq!(many, everyone);
    ep.all_to_all(&everyone[..], &mut many[..])?;
    assert_eq!(many, vec![me; ranks]);

    let arrived: Arrived<'_, P> = ep.arrive()?;
    arrived.wait()?;
    let group: Group = ep.split(0, me.into())?;
    assert_eq!(group.members(), Group::new(Rank::all(ranks))?.members());
    assert_eq!(group.place_of(Rank(1)), Some(1));
    let mut team: Team<'_, P> = ep.among(&group)?;
    assert_eq!(team.allreduce_value(1, Sum)?, ranks);
    team.barrier()
}

fn double(_: &mut Option<u32>, token: RequestToken<'_>, message: Message<'_>) -> Result<(), Error> {
    let (_, Message { args, payload, .. }): (Rank, _) = (token.source(), message);
    token.reply(HandlerId(1), [2 * args[0] + payload.len() as u32])
}

fn note(answer: &mut Option<u32>, _: ReplyToken<'_>, message: Message<'_>) -> Result<(), Error> {
    *answer = Some(message.args[0]);
    Ok(())
}

fn handlers<P: Platform>(ep: &mut Endpoint<P>) -> Result<(), Error> {
    let (table, (next, _)) = ([Handler::Request(double), Handler::Reply(note)], neighbours(ep));
    let (mut answer, mut scratch) = (None, [0; 64]);
    let mut server: Serving<'_, P, Option<u32>> = ep.serve(&table, &mut answer, &mut scratch)?;
    server.request(next, HandlerId(0), [21])?;
    server.serve_until(next, |answer| answer.is_some())?;
    assert_eq!(server.state_mut().take(), Some(42));
    server.request_medium(next, HandlerId(0), [1], b"abc")?;
    server.serve_until(Source::Any, |answer| answer.is_some())?;
    assert_eq!((*server.state(), server.dropped()), (Some(5), 0));
    server.barrier()
}

fn in_place<P: Platform>(ep: &mut Endpoint<P>) -> Result<(), Error> {
    let (next, previous) = neighbours(ep);
    assert!([ep.in_place_limit(), ep.eager_limit(), ep.chunk_size()].iter().all(|&len| len >= 8));
    let mut room: Reservation<'_, P> = ep.reserve(next, 8)?;
    room.write(0, &7u32)?;
    room.truncate(4);
    room.deliver(Tag(3))?;
    let mut message: Borrowed<'_, P> = ep.borrow(previous)?;
    assert_eq!((message.envelope().len, message.value::<u32>(0)?), (4, 7));
    message.release();
    Ok(())
}

fn one_sided<P: Platform>(ep: &mut Endpoint<P>) -> Result<(), Error> {
    let (me, (next, previous)) = (ep.rank(), neighbours(ep));
    let mut allocator: Allocator<2> = ep.allocator::<2>();
    let (inbox, full): (Block, Flag) = (allocator.allocate(4)?, allocator.allocate_flag()?);
    ep.write_flag(me, full, 0)?;
    ep.swap_counter(me, 0)?;
    ep.barrier()?;

    let mut text = [0u8; 4];
    ep.put_then_signal(next, inbox, 0, b"mail", full, 1)?;
    assert_eq!(ep.wait_flag(previous, full, |value| value == 1)?, ep.read_flag(me, full)?);
    ep.get(me, inbox.part(0, 4)?, 0, &mut text)?;
    assert_eq!(&text, b"mail");
    ep.lock(Rank(0))?;
    ep.unlock(Rank(0))?;
    assert_eq!(ep.add_to_counter(next, 3)?, 0);
    allocator.free(full)
}

fn block_on<T>(future: impl Future<Output = T>) -> T {
    let mut future = pin!(future);
    loop {
        match future.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(value) => return value,
            Poll::Pending => std::thread::yield_now(),
        }
    }
}

fn futures<P: Platform>(ep: &mut Endpoint<P>) -> Result<(), Error> {
    let ((next, previous), mut got) = (neighbours(ep), 0u32);
    block_on(async {
        ep.send_async(next, Tag(0), &1u32).await?;
        ep.recv_async(previous, &mut got).await?;
        ep.sendrecv_async(next, Tag(0), &(got + 1), previous, &mut got).await?;
        ep.barrier_async().await
    })?;
    assert_eq!(got, 2);
    Ok(())
}

pub fn shared<P: Sharable>(ep: &mut Endpoint<P>) -> Result<(), Error> {
    let neighbours = neighbours(ep);
    use_shared(&ep.share(), neighbours)
}

pub fn shared_for_good<P: Sharable>(ep: Endpoint<P>) -> Result<(), Error> {
    let neighbours = neighbours(&ep);
    use_shared(&Shared::<P>::new(ep), neighbours)
}

fn use_shared<P: Sharable>(
    shared: &Shared<P>,
    (next, previous): (Rank, Rank),
) -> Result<(), Error> {
    let mut locked: Locked<'_, P> = shared.try_lock()?;
    locked.try_send(next, Tag(0), &1u8)?;
    assert!(matches!(shared.try_lock(), Err(Error::WouldBlock)));
    drop(locked);
    drop(shared.lock_within(PATIENCE)?);
    let mut handle: Handle<'_, P> = shared.handle().within(PATIENCE);
    handle.send(next, Tag(1), &2u8)?;
    assert_eq!(handle.recv(previous, &mut 0u8)?.tag, Tag(0));
    assert_eq!(handle.recv(previous, &mut 0u8)?.tag, Tag(1));
    handle.barrier()
}
