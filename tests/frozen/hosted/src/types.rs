//! What the types are, and the traits that they have. All of it is checked by compiling.

#![allow(dead_code)]

use std::fmt::{Debug, Display};
use std::hash::Hash;

use mpb::active_messages::{Handler, HandlerId, Message, ReplyToken, RequestToken, Serving};
use mpb::hosted::{Deadlock, DeadlockWatch, Futex, Hosted, Job, MappedMpbs, Napping, Nodes};
use mpb::link::{Config, Identity, Key, Linked, Node};
use mpb::memory::{Address, Adjacent, Coherent, Direct, Uncached};
use mpb::ports::{Doorbell, Frequency, Halting, Polling};
use mpb::shared::{Handle, Locked, Sharable, Shared};
use mpb::*;

use crate::kernel::Small;
use crate::link::{Alone, Room};
use crate::seams::{Cable, Core, Yielding};

type Kernel = Bare<'static, Yielding, 4>;

macro_rules! traits {
    ($($type:ty: $($bound:path),+;)*) => {
        $($(const _: fn() = || {
            fn has<T: $bound>() {}
            has::<$type>();
        };)+)*
    };
}

traits! {
    Endpoint<Hosted>: Send, Sync, Unpin, Debug;
    Endpoint<Hosted<Polling<Napping>>>: Send, Sync, Unpin, Debug;
    Endpoint<Kernel>: Send, Sync, Unpin, Debug;
    Endpoint<Bare<'static, Yielding, 4, Small>>: Send, Sync, Unpin, Debug;
    Endpoint<Bare<'static, Halting<Core, Core>, 4>>: Send, Sync, Unpin, Debug;
    Endpoint<Local<Direct<Adjacent<'static>, Uncached>, Yielding, &'static mut Channels<4>>>: Send, Sync, Unpin, Debug;
    Endpoint<Linked<Alone, Cable, Room>>: Send, Unpin, Debug;
    Endpoint<Linked<Alone, Cable, &'static mut Room>>: Send, Unpin, Debug;
    Endpoint<sim::Simulated>: Unpin, Debug;
    Endpoint<Synchronous<'static, Hosted>>: Send, Sync, Unpin, Debug;
    Requests<'static, 'static, Hosted, 4>: Send, Sync, Unpin, Debug;
    GrowingRequests<'static, 'static, Hosted>: Send, Sync, Unpin, Debug;
    Serving<'static, Hosted, u32>: Send, Sync, Unpin, Debug;
    Arrived<'static, Hosted>: Send, Sync, Unpin, Debug;
    Team<'static, Hosted>: Send, Sync, Unpin, Debug;
    Timed<'static, Hosted>: Send, Sync, Unpin, Debug;
    Reservation<'static, Hosted>: Send, Sync, Unpin, Debug;
    Borrowed<'static, Hosted>: Send, Sync, Unpin, Debug;
    Shared<Hosted>: Send, Sync, Unpin, Debug;
    Handle<'static, Hosted>: Send, Sync, Unpin, Debug;
    Locked<'static, Hosted>: Send, Sync, Unpin, Debug;
    Endpoint<Synchronous<'static, Kernel>>: Send, Sync, Unpin, Debug;
    Requests<'static, 'static, Kernel, 4>: Send, Sync, Unpin, Debug;
    GrowingRequests<'static, 'static, Kernel>: Send, Sync, Unpin, Debug;
    Serving<'static, Kernel, u32>: Send, Sync, Unpin, Debug;
    Arrived<'static, Kernel>: Send, Sync, Unpin, Debug;
    Team<'static, Kernel>: Send, Sync, Unpin, Debug;
    Timed<'static, Kernel>: Send, Sync, Unpin, Debug;
    Reservation<'static, Kernel>: Send, Sync, Unpin, Debug;
    Borrowed<'static, Kernel>: Send, Sync, Unpin, Debug;
    Shared<Kernel>: Send, Sync, Unpin, Debug;
    Handle<'static, Kernel>: Send, Sync, Unpin, Debug;
    Locked<'static, Kernel>: Send, Sync, Unpin, Debug;
    Mpbs<64, 4>: Send, Sync, Unpin, Debug, Default;
    Channels<4>: Send, Sync, Unpin, Debug, Default;
    Channels<4, Small>: Send, Sync, Unpin, Debug, Default;
    Room: Send, Sync, Unpin, Debug, Default;
    Rank: Send, Sync, Unpin, Clone, Copy, Debug, Display, Default, Eq, Ord, Hash;
    Lane: Send, Sync, Unpin, Clone, Copy, Debug, Default, Eq, Ord, Hash;
    Tag: Send, Sync, Unpin, Clone, Copy, Debug, Default, Eq, Ord, Hash;
    Source: Send, Sync, Unpin, Clone, Copy, Debug, Display, Eq, Hash;
    OnLane<Rank>: Send, Sync, Unpin, Clone, Copy, Debug, Eq, Hash;
    OnLane<Source>: Send, Sync, Unpin, Clone, Copy, Debug, Eq, Hash;
    Envelope: Send, Sync, Unpin, Clone, Copy, Debug, Eq, Hash;
    Service: Send, Sync, Unpin, Clone, Copy, Debug, Display, Eq, Hash;
    Exit: Send, Sync, Unpin, Clone, Copy, Debug, Eq, Hash;
    Error: Send, Sync, Unpin, Clone, Copy, Debug, Display, Eq;
    ErrorKind: Send, Sync, Unpin, Clone, Copy, Debug, Eq, Hash;
    GeometryError: Send, Sync, Unpin, Clone, Copy, Debug, Display, Eq;
    LayoutField: Send, Sync, Unpin, Clone, Copy, Debug, Display, Eq, Hash;
    Geometry: Send, Sync, Unpin, Clone, Copy, Debug, Eq, Hash;
    Instant: Send, Sync, Unpin, Clone, Copy, Debug, Eq, Ord, Hash;
    Wait: Send, Sync, Unpin, Clone, Copy, Debug, Eq;
    Request: Send, Sync, Unpin, Clone, Copy, Debug, Eq, Hash;
    Buffer<'static>: Send, Sync, Unpin, Debug, Default;
    Completion<'static>: Send, Sync, Unpin, Debug;
    Group: Send, Sync, Unpin, Clone, Debug, Eq, Hash;
    Sum: Send, Sync, Unpin, Clone, Copy, Debug;
    Allocator<2>: Send, Sync, Unpin, Clone, Debug;
    Block: Send, Sync, Unpin, Clone, Copy, Debug, Eq, Hash;
    Flag: Send, Sync, Unpin, Clone, Copy, Debug, Eq, Hash;
    Handler<u32>: Send, Sync, Unpin, Debug;
    HandlerId: Send, Sync, Unpin, Clone, Copy, Debug, Eq, Ord, Hash;
    Message<'static>: Send, Sync, Unpin, Clone, Copy, Debug;
    RequestToken<'static>: Unpin, Debug;
    ReplyToken<'static>: Unpin, Debug;
    Address: Send, Sync, Unpin, Clone, Copy, Debug, Eq, Hash;
    Adjacent<'static>: Send, Sync, Unpin, Clone, Copy, Debug;
    Coherent: Send, Sync, Unpin, Clone, Copy, Debug, Default;
    Uncached: Send, Sync, Unpin, Clone, Copy, Debug, Default;
    Direct<Adjacent<'static>>: Send, Sync, Unpin, Clone, Copy, Debug;
    Direct<Adjacent<'static>, Uncached>: Send, Sync, Unpin, Clone, Copy, Debug;
    Doorbell: Send, Sync, Unpin, Debug, Default;
    Frequency: Send, Sync, Unpin, Clone, Copy, Debug, Eq;
    Halting<Core, Core>: Send, Sync, Unpin, Clone, Debug;
    Polling<Yielding>: Send, Sync, Unpin, Clone, Debug;
    Job: Send, Sync, Unpin, Debug;
    Futex: Send, Sync, Unpin, Clone, Debug;
    Napping: Send, Sync, Unpin, Clone, Debug;
    MappedMpbs: Send, Sync, Unpin, Clone, Debug;
    Nodes: Send, Sync, Unpin, Clone, Debug, Eq;
    Deadlock: Send, Sync, Unpin, Clone, Debug, Display, Eq;
    DeadlockWatch: Send, Sync, Unpin, Debug;
    hosted::Error: Send, Sync, Unpin, Debug, Display;
    Config<'static>: Send, Sync, Unpin, Clone, Copy, Debug, Eq;
    Identity: Send, Sync, Unpin, Clone, Copy, Debug;
    Key: Send, Sync, Unpin, Clone, Copy, Debug;
    Node: Send, Sync, Unpin, Clone, Copy, Debug, Eq, Hash;
    link::Counts: Send, Sync, Unpin, Clone, Copy, Debug, Default, Eq;
    sim::Sim: Send, Sync, Unpin, Clone, Debug;
    sim::Core: Unpin, Clone, Debug;
    sim::Event: Send, Sync, Unpin, Clone, Debug, Eq;
    sim::Caches: Send, Sync, Unpin, Clone, Copy, Debug, Eq, Hash;
    sim::Cause: Send, Sync, Unpin, Clone, Debug, Display, Eq;
    sim::Failure: Send, Sync, Unpin, Clone, Debug, Display, Eq;
    sim::Counts: Send, Sync, Unpin, Clone, Copy, Debug, Default, Eq;
    sim::Run<u32>: Send, Sync, Unpin, Clone, Debug, Eq;
    mpbrun::Launch: Send, Sync, Unpin, Clone, Debug;
    mpb_conformance::Case<Hosted>: Send, Sync, Unpin, Clone, Copy, Debug, Display;
    mpb_conformance::Verdict: Send, Sync, Unpin, Clone, Copy, Debug, Display, Eq;
    mpb_conformance::Failure: Send, Sync, Unpin, Clone, Copy, Debug, Display;
}

fn send(_: impl Send) {}
fn sync(_: &impl Sync) {}

/// An executor may move these between threads.
fn futures_are_send(ep: &mut Endpoint<Hosted>, kernel: &mut Endpoint<Kernel>) {
    send(ep.send_async(Rank(0), Tag(0), &1u8));
    send(ep.recv_async(Rank(0), &mut 0u8));
    send(ep.sendrecv_async(Rank(0), Tag(0), &1u8, Rank(0), &mut 0u8));
    send(ep.barrier_async());
    send(kernel.send_async(Rank(0), Tag(0), &1u8));
    send(kernel.recv_async(Rank(0), &mut 0u8));
    sync(&ep.share());
    sync(&kernel.share());
}

/// Generic code needs no other bound than these.
fn send_is_inherited<P: Platform + Send>(mut ep: Endpoint<P>) {
    send(ep.requests::<4>());
    send(ep.synchronous());
    send(ep.within(std::time::Duration::ZERO));
    send(ep.arrive());
    send(ep);
}

fn layers_stack<P: Sharable>(ep: &mut Endpoint<P>, handlers: &[Handler<u32>]) -> Result<(), Error> {
    let mut state = 0;
    let mut server = ep.serve(handlers, &mut state, &mut [])?;
    let mut requests = server.requests::<1>();
    let mut synchronous = requests.synchronous();
    synchronous.arrive()?.wait()?;
    synchronous.share().handle().barrier()
}

/// `Source` has no other variant.
fn rank_of(source: Source) -> Option<Rank> {
    match source {
        Source::Any => None,
        Source::Rank(rank) => Some(rank),
    }
}

/// The variants of `Error` keep their fields, and the fields their types.
fn errors(rank: Rank, count: usize, word: u32, byte: u8) -> Vec<Error> {
    vec![
        Error::WouldBlock,
        Error::TimedOut(Source::Any),
        Error::Aborted(rank),
        Error::Absent(rank),
        Error::BarrierPending,
        Error::BufferTooSmall { from: rank, needed: count, capacity: count },
        Error::Corrupt(rank),
        Error::Disagreement(rank, rank),
        Error::Dropped { from: rank, handler: byte, len: count },
        Error::Geometry(GeometryError::TooSmall { mpb_size: count, needed: count }),
        Error::Gone(rank),
        Error::Mismatch { rank, field: LayoutField::Ranks, ours: word, theirs: word },
        Error::Misplaced(rank),
        Error::MpbTooSmall { rank, len: count, needed: count },
        Error::NoService(Service::Collectives),
        Error::NoSuchBlock,
        Error::NoSuchHandler(byte),
        Error::NoSuchLane { lane: Lane(byte), lanes: count },
        Error::NoSuchRank { rank, ranks: count },
        Error::NoSuchRequest,
        Error::NotAMember(rank),
        Error::NotLocal(rank),
        Error::NotLocked(rank),
        Error::OutOfBounds { end: count, size: count },
        Error::OutOfStep,
        Error::PoolsTooSmall { ranks: byte, bytes: count },
        Error::RepeatedRank(rank),
        Error::Restarted(rank),
        Error::TooFewChannels { len: count, needed: count },
        Error::TooLarge { len: count, max: count },
        Error::TooManyBlocks { capacity: count },
        Error::TooManyRequests { capacity: count },
        Error::WaitsForItself,
        Error::WindowFull { len: count, largest: count },
        Error::WrongLength { len: count, expected: count },
        Error::WrongSize { from: rank, len: count, expected: count },
    ]
}
