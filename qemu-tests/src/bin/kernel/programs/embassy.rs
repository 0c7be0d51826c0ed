//! Tasks on `embassy-executor`: they call the next core's, and hand it a page.

use core::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use core::time::Duration;

use embassy_executor::raw::Executor;
use mpb::tasks::{Cause, Channel, Owned, Service, Table};
use mpb::{Bare, Endpoint, Error, Geometry, Lane, Mpbs, Port, Rank, Source, Wait};
use mpb_conformance::Verdict;
use qemu_tests::Watched;
use static_cell::{ConstStaticCell, StaticCell};

use crate::Kernel;

const CORES: usize = 8;
const MOST: Geometry = Geometry::scc(CORES);
const CALLERS: u32 = 6;

type Page = [u8; 4096];
type Router = mpb::tasks::Router<'static, Bare<'static, Watched, { MOST.channels() }>, CORES>;
type Storage = mpb::storage!(TABLE, ranks = CORES, tasks = 16);

const SQUARE: Service<u32, u32> = Service::new("square");
// SAFETY: only routers use the lane.
const PAGES: Channel<&'static mut Page, Owned> = unsafe { Channel::owned("pages") };
const TABLE: &Table = &[SQUARE.entry(), PAGES.entry()];

static MPBS: Mpbs<{ MOST.bytes() }, { MOST.channels() }> = Mpbs::new();

struct PerCore {
    storage: ConstStaticCell<Storage>,
    page: ConstStaticCell<Page>,
    router: StaticCell<Router>,
    executor: StaticCell<Executor>,
    has_work: AtomicBool,
    /// The tasks that have yet to end, but for the one that runs the router.
    tasks: AtomicU32,
}

static ALL: [PerCore; CORES] = [const {
    PerCore {
        storage: ConstStaticCell::new(Storage::new()),
        page: ConstStaticCell::new([0; _]),
        router: StaticCell::new(),
        executor: StaticCell::new(),
        has_work: AtomicBool::new(false),
        tasks: AtomicU32::new(CALLERS + 2),
    }
}; _];

#[unsafe(export_name = "__pender")]
fn pend(core: *mut ()) {
    ALL[core.addr()].has_work.store(true, SeqCst);
}

/// The router stays borrowed for good, so it is in a job of its own.
pub fn tasks_call_and_sleep(outer: &mut Endpoint<Kernel>) -> Result<Verdict, Error> {
    if outer.ranks() > CORES {
        return Ok(Verdict::Skipped { needs: "at most 8 cores" });
    }
    let (geometry, port) = (Geometry::scc(outer.ranks()), outer.port().clone());
    let ep = &mut MPBS.attach(geometry, outer.rank(), port, Duration::MAX)?;
    let own = &ALL[ep.rank().index()];
    let router = &*own.router.init(ep.take_router(Lane(0), TABLE, own.storage.take())?);
    let executor = &*own.executor.init(Executor::new(ep.rank().index() as *mut ()));
    let spawner = executor.spawner();
    spawner.spawn(run(router).expect("each core has one"));
    spawner.spawn(serve(router).expect("each core has one"));
    spawner.spawn(pass_page(router, own.page.take()).expect("each core has one"));
    (0..CALLERS).for_each(|number| spawner.spawn(call(router, number).expect("there are enough")));

    let mut port = ep.port().clone();
    let mut finish_tasks = || {
        let mut polls = 0;
        while own.tasks.load(SeqCst) > 0 {
            if own.has_work.swap(false, SeqCst) {
                // SAFETY: only this loop polls it.
                unsafe { executor.poll() };
                polls += 1;
            } else {
                port.sleep(&Wait::new("embassy", Source::Any));
            }
        }
        polls
    };
    finish_tasks();

    own.tasks.store(1, SeqCst);
    spawner.spawn(wait_in_vain(router).expect("each core has one"));
    let polls = finish_tasks();
    assert!(polls < 100, "{polls} polls for a deadline");

    // A receive that is left alone fails before its deadline.
    outer.barrier()?;
    router.close_blocking(None).map(|()| Verdict::Passed)
}

fn end_task(router: &Router) {
    ALL[router.rank().index()].tasks.fetch_sub(1, SeqCst);
}

fn next(router: &Router) -> Rank {
    router.rank().next(router.ranks())
}

#[embassy_executor::task(pool_size = CORES)]
async fn run(router: &'static Router) -> ! {
    router.run_forever().await
}

#[embassy_executor::task(pool_size = CORES)]
async fn serve(router: &'static Router) {
    let server = router.server(&SQUARE).unwrap();
    for _ in 0..CALLERS * 10 {
        let (number, responder) = server.next().await.unwrap();
        responder.reply(number * number).unwrap();
    }
    router.flush().await.unwrap();
    end_task(router);
}

#[embassy_executor::task(pool_size = CORES * CALLERS as usize)]
async fn call(router: &'static Router, first: u32) {
    let client = router.client(&SQUARE).unwrap();
    for number in first * 10..first * 10 + 10 {
        assert_eq!(client.call(next(router), number).await, Ok(number * number));
    }
    end_task(router);
}

#[embassy_executor::task(pool_size = CORES)]
async fn pass_page(router: &'static Router, mut page: &'static mut Page) {
    let address = page.as_ptr().addr();
    for _ in 0..router.ranks() {
        page[4095] += 1;
        router.sender(&PAGES).unwrap().send(next(router), page).await.unwrap();
        page = router.receiver(&PAGES).unwrap().recv().await.unwrap().0;
    }
    assert_eq!((page.as_ptr().addr(), usize::from(page[4095])), (address, router.ranks()));
    end_task(router);
}

#[embassy_executor::task(pool_size = CORES)]
async fn wait_in_vain(router: &'static Router) {
    let page = router.receiver(&PAGES).unwrap().within(Duration::from_millis(50)).recv().await;
    assert_eq!(page.err().map(|error| error.cause), Some(Cause::TimedOut));
    end_task(router);
}
