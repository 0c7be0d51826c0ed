//! The services, on two ranks. `mpi_bench.c` does the collectives too.

use anyhow::{Result, ensure};
use mpb::active_messages::{Handler, HandlerId};
use mpb::{Rank, Sum, Tag, Unexpected};
use zerocopy::FromBytes;

use crate::Endpoint;
use crate::measure::Bench;
use crate::patterns::{partner, trips};

/// The bytes that each rank gives to a collective, or gets from it.
const BLOCK: usize = 8192;
const COUNT: usize = BLOCK / size_of::<f64>();
const ROOT: Rank = Rank(0);

pub fn all(bench: &mut Bench) -> Result<()> {
    bench.measure("request", request, 8, trips(8) / 2)?;
    bench.measure("tagged", tagged, 8, trips(8))?;
    bench.measure("in-place", in_place, 8, trips(8))?;
    bench.measure("put", put, 8, trips(8))?;
    bench.measure("async", futures, 8, trips(8))?;
    bench.measure("shared", shared, 8, trips(8))?;

    type Collective = fn(&mut Endpoint, &[f64], &mut [f64]) -> Result<(), mpb::Error>;
    let collectives: [(&str, Collective); 13] = [
        ("broadcast", |ep, _, two| ep.broadcast(ROOT, first_half(two))),
        ("reduce", |ep, both, two| ep.reduce(ROOT, &both[..both.len() / 2], first_half(two), Sum)),
        ("gather", |ep, both, two| ep.gather(ROOT, &both[..both.len() / 2], two)),
        ("scatter", |ep, both, two| ep.scatter(ROOT, both, first_half(two))),
        ("allgather", |ep, both, two| ep.allgather(&both[..both.len() / 2], two)),
        ("all-to-all", |ep, both, two| ep.all_to_all(both, two)),
        ("gatherv", |ep, both, two| ep.gatherv(ROOT, &both[..COUNT], two, &[COUNT; 2])),
        ("scatterv", |ep, both, two| ep.scatterv(ROOT, both, &[COUNT; 2], first_half(two))),
        ("allgatherv", |ep, both, two| ep.allgatherv(&both[..COUNT], two, &[COUNT; 2])),
        ("all-to-allv", |ep, both, two| ep.all_to_allv(both, &[COUNT; 2], two, &[COUNT; 2])),
        ("scan", |ep, both, two| ep.scan(&both[..COUNT], first_half(two), Sum)),
        ("exscan", |ep, both, two| ep.exscan(&both[..COUNT], first_half(two), Sum)),
        ("reduce-scatter", |ep, both, two| {
            ep.reduce_scatter(both, &[COUNT; 2], first_half(two), Sum)
        }),
    ];
    for (name, collective) in collectives {
        let pattern = |ep: &mut Endpoint, buffer: &mut [u8], bytes: usize, ops| {
            let numbers = <[f64]>::mut_from_bytes(&mut buffer[..4 * bytes]).expect("it is aligned");
            let (input, output) = numbers.split_at_mut(numbers.len() / 2);
            Ok((0..ops).try_for_each(|_| collective(ep, input, output))?)
        };
        bench.measure(name, pattern, BLOCK, 2000)?;
    }
    Ok(())
}

fn first_half(two_blocks: &mut [f64]) -> &mut [f64] {
    two_blocks.split_at_mut(two_blocks.len() / 2).0
}

/// One op is a short request and its reply.
fn request(ep: &mut Endpoint, _: &mut [u8], _: usize, ops: usize) -> Result<()> {
    const HANDLERS: &[Handler<u32>] = &[
        Handler::Request(|latest, token, message| {
            *latest = message.args[0];
            token.reply(HandlerId(1), [message.args[0], message.args[1]])
        }),
        Handler::Reply(|latest, _, message| {
            *latest = message.args[0];
            Ok(())
        }),
    ];
    let (partner, mut latest, ops) = (partner(ep), 0, ops as u32);
    let mut ep = ep.serve(HANDLERS, &mut latest, &mut [])?;
    if ep.rank() != Rank(0) {
        return Ok(ep.serve_until(partner, |latest| *latest == ops)?);
    }
    for op in 1..=ops {
        ep.request(partner, HandlerId(0), [op, 0])?;
        ep.serve_until(partner, |latest| *latest == op)?;
    }
    Ok(())
}

/// An echo of the trip's number, by way of `send` and `recv`.
fn echo_by<T>(
    (me, ops): (Rank, usize),
    way: &mut T,
    send: impl Fn(&mut T, u64) -> Result<(), mpb::Error>,
    recv: impl Fn(&mut T, u64) -> Result<u64, mpb::Error>,
) -> Result<()> {
    for trip in 0..ops as u64 {
        if trip % 2 == u64::from(me.0) {
            send(way, trip)?;
        } else {
            ensure!(recv(way, trip)? == trip, "rank {me} received wrong data");
        }
    }
    Ok(())
}

fn tagged(ep: &mut Endpoint, _: &mut [u8], _: usize, ops: usize) -> Result<()> {
    let (me, partner, mut unexpected) = (ep.rank(), partner(ep), Unexpected::new([0; 4096]));
    echo_by(
        (me, ops),
        &mut ep.matching(&mut unexpected),
        |ep, trip| ep.send(partner, Tag(7), &trip),
        |ep, _| {
            let mut got = 0;
            ep.recv_tagged(partner, Tag(7), &mut got).map(|_| got)
        },
    )
}

fn in_place(ep: &mut Endpoint, _: &mut [u8], bytes: usize, ops: usize) -> Result<()> {
    let partner = partner(ep);
    let send = |ep: &mut Endpoint, trip| {
        let mut message = ep.reserve(partner, bytes)?;
        message.write(0, &trip)?;
        message.deliver(Tag(0))
    };
    echo_by((ep.rank(), ops), ep, send, |ep, _| ep.borrow(partner)?.value(0))
}

fn put(ep: &mut Endpoint, _: &mut [u8], bytes: usize, ops: usize) -> Result<()> {
    let (me, partner, mut allocator) = (ep.rank(), partner(ep), ep.allocator::<2>());
    let (block, flag) = (allocator.allocate(bytes)?, allocator.allocate_flag()?);
    ep.write_flag(me, flag, u32::MAX)?;
    ep.barrier()?;
    let send =
        |ep: &mut Endpoint, trip| ep.put_then_signal(partner, block, 0, &trip, flag, trip as u32);
    echo_by((me, ops), ep, send, |ep, trip| {
        let mut got = 0;
        ep.wait_flag(partner, flag, |value| value == trip as u32)?;
        ep.get(me, block, 0, &mut got).map(|()| got)
    })
}

/// On an executor that polls without pause.
pub fn futures(ep: &mut Endpoint, _: &mut [u8], _: usize, ops: usize) -> Result<()> {
    use embassy_futures::block_on;
    let partner = partner(ep);
    let send = |ep: &mut Endpoint, trip: u64| block_on(ep.send_async(partner, Tag(0), &trip));
    echo_by((ep.rank(), ops), ep, send, |ep, _| {
        let mut got = 0;
        block_on(ep.recv_async(partner, &mut got)).map(|_| got)
    })
}

fn shared(ep: &mut Endpoint, _: &mut [u8], _: usize, ops: usize) -> Result<()> {
    let (me, partner, shared) = (ep.rank(), partner(ep), ep.share());
    echo_by(
        (me, ops),
        &mut shared.handle(),
        |handle, trip| handle.send(partner, Tag(0), &trip),
        |handle, _| {
            let mut got = 0;
            handle.recv(partner, &mut got).map(|_| got)
        },
    )
}
