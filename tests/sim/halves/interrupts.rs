//! Halves in a handler that interrupts the endpoint between any two accesses, and shares its cache.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use mpb::memory::{Address, CacheLine, Memory};
use mpb::sim::{Caches, Core, Event, STEP, Sim};
use mpb::{Channels, Endpoint, Error, Geometry, Local, Rank, Tag};

use super::{A, AGES, SPLIT, geometry, has_come, message};

const GEOMETRY: Geometry = geometry(2).with_max_box_depth(4);

type Handler = Box<dyn FnMut()>;
type Ep = Endpoint<Local<Interrupted, Core, Channels<{ GEOMETRY.channels() }>>>;

#[derive(Clone)]
struct Interrupted {
    core: Core,
    handler: Rc<RefCell<Option<Handler>>>,
}

impl Interrupted {
    fn attach(core: &Core) -> (Interrupted, Ep) {
        let memory = Interrupted { core: core.clone(), handler: Rc::default() };
        let (table, port) = (Channels::new(), core.clone());
        let ep =
            Endpoint::attach(memory.clone(), table, GEOMETRY, core.rank(), port, Duration::MAX);
        (memory, ep.unwrap())
    }

    /// Runs `body` with `handler` installed.
    fn with_handler(&self, handler: impl FnMut() + 'static, body: impl FnOnce()) {
        self.handler.replace(Some(Box::new(handler)));
        body();
        self.handler.take();
    }

    /// The core, once any interrupt has been handled. The handler itself is not interrupted.
    fn core(&self) -> &Core {
        if let Ok(Some(handler)) = self.handler.try_borrow_mut().as_deref_mut()
            && !std::thread::panicking()
            && self.core.random(..8) == 0
        {
            handler();
        }
        &self.core
    }
}

impl Memory for Interrupted {
    type Location = Address;

    #[expect(unsafe_code)]
    unsafe fn mpb(&self, rank: Rank) -> Address {
        Address { rank, offset: 0 }
    }

    fn mpb_len(&self, rank: Rank) -> usize {
        self.core.mpb_len(rank)
    }

    fn is_supervised(&self) -> bool {
        self.core.is_supervised()
    }

    fn cache_line(&self) -> CacheLine {
        self.core.cache_line()
    }

    fn load(&self, at: Address, order: Ordering) -> u32 {
        self.core().load(at, order)
    }

    fn store(&self, at: Address, value: u32, order: Ordering) {
        self.core().store(at, value, order);
    }

    fn read(&self, at: Address, into: &mut [u8]) {
        self.core().read(at, into);
    }

    fn write(&self, at: Address, bytes: &[u8]) {
        self.core().write(at, bytes);
    }

    fn fence(&self, order: Ordering) {
        self.core().fence(order);
    }

    fn flush(&self, at: Address, len: usize) {
        self.core().flush(at, len);
    }

    fn invalidate(&self, at: Address, len: usize) {
        self.core().invalidate(at, len);
    }
}

fn sims() -> impl Iterator<Item = Sim> {
    let sim = Sim::new(GEOMETRY).with_garbage().with_step_limit(5_000_000);
    Caches::ALL.iter().flat_map(move |&caches| sim.clone().with_caches(caches).seeds(20))
}

/// Whether a `try_` call went through.
fn went<T>(result: Result<T, Error>) -> bool {
    assert!(matches!(result, Ok(_) | Err(Error::WouldBlock)), "{:?}", result.err());
    result.is_ok()
}

#[test]
fn handlers_exchange_entries_while_their_endpoints_send_and_lock() {
    for sim in sims() {
        let run = sim.boot(|core| {
            let ((memory, mut ep), peer) = (Interrupted::attach(core), core.rank().next(2));
            let (mut sender, mut receiver) = ep.take_halves(peer.on(SPLIT)).unwrap();
            let received = Rc::new(Cell::new(0u32));
            let (mut sent, count) = (0u32, received.clone());
            let handler = move || {
                sent += u32::from(went(sender.try_send(Tag(0), &[sent; 9])));
                let mut entry = [0u32; 9];
                if went(receiver.try_recv(&mut entry)) {
                    assert_eq!(entry, [count.replace(count.get() + 1); 9]);
                }
            };
            memory.with_handler(handler, || {
                for tag in (0..8).map(Tag) {
                    let (mine, mut theirs) = (message(tag), message(tag));
                    theirs.fill(0);
                    ep.sendrecv(peer, tag, &mine[..], peer, &mut theirs[..]).unwrap();
                    assert_eq!(mine, theirs);
                    ep.lock(A).unwrap();
                    ep.unlock(A).unwrap();
                }
            });
            core.pause(AGES);
            received.get()
        });
        let run = run.unwrap_or_else(|failure| panic!("{failure}"));
        assert!(run.results.iter().all(|received| received.unwrap() > 10));
    }
}

#[test]
fn a_handler_logs_to_its_own_rank() {
    for sim in sims() {
        let run = sim.boot(|core| {
            let ((memory, mut ep), log) = (Interrupted::attach(core), core.rank().on(SPLIT));
            let (mut sender, mut sent) = (ep.take_sender(log).unwrap(), 0u32);
            let handler = move || sent += u32::from(went(sender.try_send(Tag(0), &sent)));
            memory.with_handler(handler, || {
                for number in 0..50 {
                    let mut entry = u32::MAX;
                    while !went(ep.try_recv(log, &mut entry)) {}
                    assert_eq!(entry, number);
                }
            });
        });
        run.unwrap_or_else(|failure| panic!("{failure}"));
    }
}

#[test]
fn a_handler_receives_from_its_own_rank() {
    for sim in sims() {
        let run = sim.boot(|core| {
            let ((memory, mut ep), log) = (Interrupted::attach(core), core.rank().on(SPLIT));
            let (mut receiver, mut received) = (ep.take_receiver(log).unwrap(), 0u32);
            let handler = move || {
                let mut entry = [0u32; 9];
                if went(receiver.try_recv(&mut entry)) {
                    assert_eq!(entry, [received; 9]);
                    received += 1;
                }
            };
            memory.with_handler(handler, || {
                (0..50u32).for_each(|it| while !went(ep.try_send(log, Tag(0), &[it; 9])) {});
            });
        });
        run.unwrap_or_else(|failure| panic!("{failure}"));
    }
}

/// Both write the flag line in the peer's MPB, and a rank that is never greeted never attaches.
#[test]
fn a_handler_and_its_endpoint_both_answer_restarts_in_quick_succession() {
    for sim in sims() {
        let (first, is_back) = (STEP * 20_000, Cell::new(false));
        let second = first + STEP * 50 * sim.seed() as u32;
        let sim = sim.with_event(first, Event::Restart(A)).with_event(second, Event::Restart(A));
        let run = sim.boot(|core| {
            let is_last = has_come(core, second);
            let (memory, mut ep) = Interrupted::attach(core);
            if core.rank() == A {
                is_back.set(is_last);
                return core.pause(AGES);
            }
            let mut receiver = ep.take_receiver(A.on(SPLIT)).unwrap();
            memory.with_handler(
                move || _ = receiver.try_recv(&mut 0u8),
                || {
                    while !is_back.get() {
                        _ = ep.try_recv(A, &mut 0u8);
                    }
                },
            );
        });
        run.unwrap_or_else(|failure| panic!("{failure}"));
    }
}
