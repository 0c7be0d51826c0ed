use core::hint::black_box;
use core::time::Duration;

use mpb::{Bare, Endpoint, Error, Geometry, Instant, Mpbs, Port, Rank, Service, Tag};

const SERVICES: &[Service] = &[
    #[cfg(feature = "collectives")]
    Service::Collectives,
    #[cfg(feature = "active-messages")]
    Service::ActiveMessages,
];
const GEOMETRY: Geometry = Geometry::scc(2).with_mpb_size(1024).with_services(SERVICES);
const CHANNELS: usize = GEOMETRY.channels();

cfg_select! {
    feature = "by-value" => {
        type Shape = Geometry;
    }
    _ => {
        struct Shape;

        impl mpb::FixedGeometry for Shape {
            const GEOMETRY: Geometry = GEOMETRY;
        }
    }
}

static MPBS: Mpbs<{ GEOMETRY.bytes() }, CHANNELS> = Mpbs::new();

/// It is as long as all that a rank keeps to itself.
#[unsafe(no_mangle)]
static mut PRIVATE_RAM: [u8; size_of::<Option<Endpoint<Bare<Board, CHANNELS, Shape>>>>()] = [0; _];

/// The doorbell and the clock are the firmware's own, but mpb's calls to them count.
#[derive(Clone)]
struct Board;

impl Port for Board {
    fn now(&self) -> Instant {
        Instant::from_nanos(black_box(0))
    }

    fn ring(&self, rank: Rank) {
        black_box(rank);
    }

    fn sleep(&mut self, wait: &mpb::Wait) {
        black_box(wait.deadline);
    }
}

#[cfg(any(feature = "calls", feature = "channels"))]
// SAFETY: this firmware never runs.
unsafe impl mpb::Interruptible for Board {
    fn masked<R>(&self, section: impl FnOnce() -> R) -> R {
        let mask = black_box(true);
        (section(), black_box(mask)).0
    }

    fn with_handler<R>(&self, handler: &(dyn Fn() + Sync), body: impl FnOnce() -> R) -> R {
        black_box(handler);
        body()
    }
}

pub fn run() -> Result<(), Error> {
    black_box(&raw const PRIVATE_RAM);
    let rank = black_box(Rank(0));
    #[cfg(feature = "by-value")]
    let ep = &mut MPBS.attach(GEOMETRY, rank, Board, Duration::MAX)?;
    #[cfg(not(feature = "by-value"))]
    let mut place = None;
    #[cfg(not(feature = "by-value"))]
    let ep = MPBS.attach_in(&mut place, Shape, rank, Board, Duration::MAX)?;
    let (other, buffer) = (black_box(Rank(1)), black_box(&mut [][..] as &mut [u8]));
    #[cfg(not(feature = "halves"))]
    {
        ep.send(other, Tag(0), buffer)?;
        black_box(ep.recv(other, buffer)?);
    }
    #[cfg(feature = "halves")]
    {
        let (mut sender, mut receiver) = (ep.take_sender(other)?, ep.take_receiver(other)?);
        sender.try_send(Tag(0), buffer)?;
        black_box(receiver.try_recv(buffer)?);
    }

    #[cfg(feature = "any-source")]
    black_box(ep.recv(mpb::Source::Any, buffer)?);
    #[cfg(feature = "requests")]
    {
        let mut requests = ep.requests::<2>();
        requests.post_send(other, Tag(0), black_box(&[0u8][..]))?;
        requests.post_recv(other, buffer)?;
        requests.finish()?;
    }
    #[cfg(feature = "collectives")]
    {
        ep.barrier()?;
        ep.broadcast(other, buffer)?;
        black_box(ep.allreduce_value(black_box(1u32), mpb::Sum)?);
    }
    #[cfg(feature = "active-messages")]
    {
        use mpb::active_messages::{Handler, HandlerId};
        let table: &[Handler<bool>] =
            &[Handler::Request(|_, token, _| token.reply(HandlerId(1), []))];
        let mut is_done = false;
        let mut ep = ep.serve(black_box(table), &mut is_done, buffer)?;
        ep.request(other, HandlerId(0), [1])?;
        ep.serve_until(other, |is_done| *is_done)?;
    }
    #[cfg(feature = "calls")]
    {
        use mpb::calls::{Function, Functions, Targets};
        static FLUSH: Function<u32> = Function::new(|_, page| _ = black_box(page));
        static FUNCTIONS: &Functions = &[&FLUSH];
        let calls = ep.take_calls::<2>(mpb::Lane(0), FUNCTIONS)?;
        black_box(calls.serving(|| calls.call(Targets::Others, &FLUSH, black_box(0)).is_ok()));
    }
    #[cfg(feature = "channels")]
    tasks(ep, other)?;
    #[cfg(feature = "hotplug")]
    {
        ep.leave()?;
        ep.rejoin()?;
        black_box(ep.next_change(&mut mpb::hotplug::View::new())?);
    }
    #[cfg(feature = "one-sided")]
    {
        let (window, flag) = (ep.window(), ep.flag_at(0)?);
        ep.put_then_signal(other, window, 0, buffer, flag, 1)?;
        ep.wait_flag(other, flag, |value| value == 1)?;
        ep.get(other, window, 0, buffer)?;
        black_box(ep.add_to_counter(other, 1)?);
    }
    #[cfg(feature = "zero-copy")]
    {
        let mut message = ep.reserve(other, buffer.len())?;
        message.write(0, buffer)?;
        message.deliver(Tag(0))?;
        ep.borrow(other)?.read(0, buffer)?;
    }
    Ok(())
}

/// The executor is the firmware's own.
#[cfg(feature = "channels")]
fn tasks(
    ep: &mut Endpoint<Bare<'static, Board, CHANNELS, Shape>>,
    other: Rank,
) -> Result<(), Error> {
    use core::task::{Context, Waker};

    use mpb::tasks::{Channel, Table, TaskError};
    const TICKS: Channel<u32> = Channel::new("ticks");
    #[cfg(feature = "services")]
    const FIND: mpb::tasks::Service<u32, Option<u32>, mpb::tasks::Postcard<8>> =
        mpb::tasks::Service::new("find");
    const TABLE: &Table = &[
        TICKS.entry(),
        #[cfg(feature = "services")]
        FIND.entry(),
    ];

    let mut storage = <mpb::storage!(TABLE, ranks = 2, tasks = 4)>::new();
    let router = ep.take_router(mpb::Lane(0), TABLE, &mut storage)?;
    let mut task = core::pin::pin!(router.run(async {
        router.sender(&TICKS)?.send(other, black_box(0)).await?;
        black_box(router.receiver(&TICKS)?.within(black_box(Duration::ZERO)).recv().await?);
        #[cfg(feature = "services")]
        {
            black_box(router.client(&FIND)?.call(other, black_box(0)).await?);
            let (key, responder) = router.server(&FIND)?.next().await?;
            responder.reply(black_box(Some(key)))?;
        }
        Ok::<(), TaskError>(())
    }));
    while task.as_mut().poll(&mut Context::from_waker(black_box(Waker::noop()))).is_pending() {}
    Ok(())
}
