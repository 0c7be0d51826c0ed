//! mpb's contenders, in the default geometry.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use mpb::halves::{Receiver, Sender, Splittable};
use mpb::hosted::{Hosted, Job};
use mpb::{Bare, Endpoint, Geometry, Interruptible, Mpbs, Platform, Port, Rank, Tag};

use crate::batch::End;

const GEOMETRY: Geometry = Geometry::new(2);
const PATIENCE: Duration = Duration::from_secs(30);

/// An endpoint, and the rank at the other end.
pub struct Connection<P>(pub Endpoint<P>, pub Rank);

impl<P: Platform + Send + 'static, const N: usize> End<N> for Connection<P> {
    fn send(&mut self, item: &[u8; N]) {
        self.0.send(self.1, Tag(0), item).expect("the peer is there");
    }
    fn recv(&mut self, item: &mut [u8; N]) {
        self.0.recv(self.1, item).expect("the peer is there");
    }
}

/// Both halves of a connection. Its endpoint keeps the rank in the job.
pub struct Halves<P: Splittable> {
    sender: Sender<P>,
    receiver: Receiver<P>,
    _endpoint: Endpoint<P>,
}

impl<P: Splittable> From<Connection<P>> for Halves<P> {
    fn from(Connection(mut endpoint, peer): Connection<P>) -> Self {
        let (sender, receiver) = endpoint.take_halves(peer).expect("the lane is free");
        Halves { sender, receiver, _endpoint: endpoint }
    }
}

impl<P: Splittable + 'static, const N: usize> End<N> for Halves<P>
where
    Self: Send,
{
    fn send(&mut self, item: &[u8; N]) {
        self.sender.send(Tag(0), item).expect("the peer is there");
    }
    fn recv(&mut self, item: &mut [u8; N]) {
        self.receiver.recv(item).expect("the peer is there");
    }
}

/// As a process has it: vector copies, and a futex to sleep on.
pub fn hosted() -> [Connection<Hosted>; 2] {
    let job = Job::new(GEOMETRY).expect("there is memory for two ranks");
    pair(|rank| job.attach(rank).expect("both ranks attach"))
}

type Kernel<const IS_LIGHT: bool> = Bare<'static, Spinning<IS_LIGHT>, { GEOMETRY.channels() }>;

/// As a kernel has it: a static, copies with no vectors, and a port that spins.
pub fn kernel<const IS_LIGHT: bool>() -> [Connection<Kernel<IS_LIGHT>>; 2] {
    static MPBS: [Mpbs<{ GEOMETRY.bytes() }, { GEOMETRY.channels() }>; 3] =
        [const { Mpbs::new() }; 3];
    // Three contenders have such a job at a time.
    static JOBS: AtomicUsize = AtomicUsize::new(0);
    let (mpbs, zero) = (&MPBS[JOBS.fetch_add(1, Relaxed) % 3], Instant::now());
    pair(|rank| mpbs.attach(GEOMETRY, rank, Spinning(zero), PATIENCE).expect("both ranks attach"))
}

/// Each rank's attach waits for the other's.
fn pair<P: Send>(attach: impl Fn(Rank) -> Endpoint<P> + Sync) -> [Connection<P>; 2] {
    thread::scope(|scope| {
        let second = scope.spawn(|| attach(Rank(1)));
        let first = attach(Rank(0));
        [Connection(first, Rank(1)), Connection(second.join().expect("it attaches"), Rank(0))]
    })
}

/// Unless it `IS_LIGHT`, each send pays the fence that `Halting` pays.
#[derive(Clone)]
pub struct Spinning<const IS_LIGHT: bool = true>(pub Instant);

impl<const IS_LIGHT: bool> Port for Spinning<IS_LIGHT> {
    fn now(&self) -> mpb::Instant {
        mpb::Instant::from_nanos(0) + self.0.elapsed()
    }

    /// It never sleeps, so there is no wake-up to lose.
    fn light_fence(&self) -> bool {
        IS_LIGHT
    }
}

/// A process cannot mask interrupts, so this leaves out what that costs. So does the mailbox.
#[expect(unsafe_code)]
// SAFETY: each rank's port and its clones are used by one thread at a time, and nothing interrupts it.
unsafe impl Interruptible for Spinning {
    fn masked<R>(&self, section: impl FnOnce() -> R) -> R {
        section()
    }

    fn with_handler<R>(&self, _: &(dyn Fn() + Sync), _: impl FnOnce() -> R) -> R {
        unreachable!("the ranks poll")
    }
}
