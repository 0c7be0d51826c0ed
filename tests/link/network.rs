//! Nodes of simulated ranks, joined by a network that mistreats datagrams.
//!
//! One simulated chip holds all the ranks. Each node uses only its own ranks' MPBs.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::sync::atomic::Ordering;
use std::time::Duration;

use fastrand::Rng;
use mpb::link::{Config, Datagrams, Identity, Key, Linked, Node, Pools};
use mpb::memory::{Address, Memory};
use mpb::sim::{Core, Sim};
use mpb::{Channels, Endpoint, Error, Exit, Geometry, Instant, Local, Port, Rank, Wait};

pub const PAIR: &[Node] = &[Node(0), Node(1)];
/// A node's ranks need not be contiguous.
pub const INTERLEAVED: &[Node] = &[Node(7), Node(2), Node(7), Node(2)];

pub type Ep<'n> = Endpoint<Linked<Local<View, View, Channels<32>>, Nic<'n>, &'n mut TestPools>>;
pub type TestPools = Pools<3, 200_000>;

pub struct Network {
    pub config: Config<'static>,
    placement: &'static [Node],
    /// The chance of each kind of mishap, in percent.
    trouble: u32,
    /// How long a datagram travels. One that takes any time has no mishap.
    pub delay: Cell<Duration>,
    /// Whether segments are lost, while all else gets through.
    pub loses_segments: Cell<bool>,
    /// How often a rank's NIC has been told of a foreign datagram.
    pub foreign: Cell<u64>,
    /// The most datagrams that went in one batch.
    pub longest_batch: Cell<usize>,
    travelling: RefCell<VecDeque<(Instant, Rank, Vec<u8>)>>,
    pub queues: RefCell<Vec<VecDeque<Vec<u8>>>>,
    /// All that was sent.
    pub log: RefCell<Vec<(Rank, Vec<u8>)>>,
    rng: RefCell<Rng>,
}

impl Network {
    pub fn new(placement: &'static [Node], trouble: u32, seed: u64) -> Self {
        Network {
            config: Config::new(placement).with_mtu(300).with_window(4),
            placement,
            trouble,
            delay: Cell::default(),
            loses_segments: Cell::default(),
            foreign: Cell::default(),
            longest_batch: Cell::default(),
            travelling: RefCell::default(),
            queues: vec![VecDeque::new(); placement.len()].into(),
            log: RefCell::default(),
            rng: Rng::with_seed(seed).into(),
        }
    }

    pub fn sim(&self) -> Sim {
        Sim::new(Geometry::scc(self.placement.len())).with_seed(self.rng.borrow().get_seed())
    }

    /// Epochs just below the wrap of the sequence numbers, which start from them.
    pub fn identity(core: &Core) -> Identity {
        let epoch = (u64::from(core.restarts() + 2) << 32) - 9 - u64::from(core.rank().0);
        Identity { rank: core.rank(), key: Key::new(b"the job's secret"), epoch }
    }

    pub fn join<'n>(
        &'n self,
        core: &Core,
        config: Config<'_>,
        identity: Identity,
        pools: &'n mut TestPools,
    ) -> Result<Ep<'n>, Error> {
        let home = self.placement[core.rank().index()];
        let fellows: Vec<_> = Rank::all(self.placement.len())
            .filter(|it| self.placement[it.index()] == home)
            .collect();
        let (geometry, rank) =
            (Geometry::scc(fellows.len()), fellows.iter().position(|&it| it == core.rank()));
        let view = View { core: core.clone(), fellows };
        let node = Endpoint::attach(
            view.clone(),
            Channels::new(),
            geometry,
            Rank(rank.unwrap() as u8),
            view,
            Duration::MAX,
        )?;
        node.link(
            config,
            identity,
            Nic { network: self, core: core.clone() },
            pools,
            Duration::from_secs(20),
        )
    }

    #[track_caller]
    pub fn run<T>(&self, program: impl Fn(&mut Ep<'_>) -> T) -> Vec<Option<T>> {
        let run = self.sim().boot(|core| {
            program(
                &mut self
                    .join(core, self.config, Self::identity(core), &mut Box::default())
                    .unwrap(),
            )
        });
        run.unwrap_or_else(|failure| panic!("{failure}, {}% trouble", self.trouble)).results
    }
}

pub struct Nic<'n> {
    network: &'n Network,
    core: Core,
}

impl Datagrams for Nic<'_> {
    fn send(&mut self, to: Rank, datagram: &[u8]) {
        let is_segment = datagram[14] == 2;
        if std::thread::panicking() || is_segment && self.network.loses_segments.get() {
            return;
        }
        let Network { trouble, queues, rng, log, delay, travelling, .. } = self.network;
        if !delay.get().is_zero() {
            let arrival = self.core.now() + delay.get();
            return travelling.borrow_mut().push_back((arrival, to, datagram.into()));
        }
        {
            let (rng, queue) = (&mut *rng.borrow_mut(), &mut queues.borrow_mut()[to.index()]);
            log.borrow_mut().push((to, datagram.into()));
            let [lost, repeated, early, damaged, padded] =
                [(); 5].map(|()| rng.u32(..100) < *trouble);
            let mut datagram = datagram.to_vec();
            if damaged {
                let byte = rng.usize(..datagram.len());
                datagram[byte] ^= rng.u8(1..);
            }
            datagram.extend((0..usize::from(padded) * 40).map(|_| rng.u8(..)));
            for _ in 0..usize::from(!lost) << usize::from(repeated) {
                queue.insert(
                    if early { rng.usize(..=queue.len()) } else { queue.len() },
                    datagram.clone(),
                );
            }
        }
        self.core.ring(to);
    }

    fn send_batch(&mut self, to: Rank, datagrams: &[u8], each: usize) {
        self.network.longest_batch.update(|most| most.max(datagrams.len().div_ceil(each)));
        datagrams.chunks(each).for_each(|datagram| self.send(to, datagram));
    }

    fn recv(&mut self, buffer: &mut [u8]) -> Option<usize> {
        let Network { travelling, queues, .. } = self.network;
        if !travelling.borrow().is_empty() {
            let (now, mut travelling) = (self.core.now(), travelling.borrow_mut());
            while let Some((_, to, datagram)) = travelling.pop_front_if(|it| it.0 <= now) {
                queues.borrow_mut()[to.index()].push_back(datagram);
            }
        }
        let datagram = queues.borrow_mut()[self.core.rank().index()].pop_front()?;
        let len = datagram.len().min(buffer.len());
        buffer[..len].copy_from_slice(&datagram[..len]);
        Some(len)
    }

    fn was_foreign(&mut self) {
        self.network.foreign.update(|count| count + 1);
    }

    fn exit(&self) -> Exit {
        if std::thread::panicking() { Exit::Failed } else { Exit::Left }
    }
}

/// A core as its node sees it, which knows only its `fellows`.
#[derive(Clone)]
pub struct View {
    pub core: Core,
    fellows: Vec<Rank>,
}

impl View {
    fn on_chip(&self, at: Address) -> Address {
        Address { rank: self.fellows[at.rank.index()], ..at }
    }
}

impl Memory for View {
    type Location = Address;

    #[expect(unsafe_code)]
    unsafe fn mpb(&self, rank: Rank) -> Address {
        Address { rank, offset: 0 }
    }

    fn mpb_len(&self, rank: Rank) -> usize {
        self.core.mpb_len(self.fellows[rank.index()])
    }

    fn is_supervised(&self) -> bool {
        false
    }

    fn load(&self, at: Address, order: Ordering) -> u32 {
        self.core.load(self.on_chip(at), order)
    }

    fn store(&self, at: Address, value: u32, order: Ordering) {
        self.core.store(self.on_chip(at), value, order);
    }

    fn read(&self, at: Address, into: &mut [u8]) {
        self.core.read(self.on_chip(at), into);
    }

    fn write(&self, at: Address, bytes: &[u8]) {
        self.core.write(self.on_chip(at), bytes);
    }

    fn fence(&self, order: Ordering) {
        self.core.fence(order);
    }

    fn flush(&self, at: Address, len: usize) {
        self.core.flush(self.on_chip(at), len);
    }

    fn invalidate(&self, at: Address, len: usize) {
        self.core.invalidate(self.on_chip(at), len);
    }
}

impl Port for View {
    fn now(&self) -> Instant {
        self.core.now()
    }

    fn ring(&self, rank: Rank) {
        self.core.ring(self.fellows[rank.index()]);
    }

    fn sleep(&mut self, wait: &Wait) {
        self.core.sleep(wait);
    }

    fn linger(&mut self, idle_polls: u32) -> bool {
        self.core.linger(idle_polls)
    }
}
