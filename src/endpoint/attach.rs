//! Joining a job.

use core::fmt;
use core::time::Duration;

use super::blocking::Form;
use super::handle::Endpoint;
use super::poll::Operation;
use crate::memory::region::Region;
use crate::platform::event::Event;
use crate::platform::{Adjacent, Direct, Memory};
use crate::protocol::{ChannelTable, Channels, Fault, Local, Progress, mark};
use crate::{Error, Exit, Geometry, Port, Rank, Shape, Source};

/// The [`Platform`](crate::Platform) of an endpoint on an [`Mpbs`] static.
pub type Bare<'m, P, const CHANNELS: usize, S = Geometry> =
    Local<Direct<Adjacent<'m>>, P, Channels<CHANNELS, S>>;

/// The MPBs of all ranks as one static, for cores that share an address space and coherent caches.
///
/// ```
/// use core::time::Duration;
/// use mpb::{Error, Geometry, Mpbs, Port, Rank, Tag};
///
/// const GEOMETRY: Geometry = Geometry::new(2).with_mpb_size(64 << 10);
/// static MPBS: Mpbs<{ GEOMETRY.bytes() }, { GEOMETRY.channels() }> = Mpbs::new();
///
/// fn core_main(rank: Rank, port: impl Port) -> Result<u32, Error> {
///     let mut ep = MPBS.attach(GEOMETRY, rank, port, Duration::from_secs(30))?;
///     let other = rank.next(ep.ranks());
///     ep.send(other, Tag(0), &(100 + rank.0 as u32))?;
///     Ok(ep.recv_value(other)?.0)
/// }
/// # struct Clock(std::time::Instant);
/// # impl Port for Clock {
/// #     fn now(&self) -> mpb::Instant { mpb::Instant::from_nanos(0) + self.0.elapsed() }
/// # }
/// # let second = std::thread::spawn(|| core_main(Rank(1), Clock(std::time::Instant::now())));
/// # assert_eq!(core_main(Rank(0), Clock(std::time::Instant::now())), Ok(101));
/// # assert_eq!(second.join().unwrap(), Ok(100));
/// ```
pub struct Mpbs<const BYTES: usize, const CHANNELS: usize>(Region<BYTES>);

impl<const BYTES: usize, const CHANNELS: usize> Mpbs<BYTES, CHANNELS> {
    /// Memory for any geometry that needs at most `BYTES` [bytes](Geometry::bytes) and `CHANNELS`
    /// [channels](Geometry::channels). It is all zeros, so a static goes in `.bss`.
    ///
    /// One that is too small for a [`FixedGeometry`](crate::FixedGeometry), or for even the smallest geometry, is a
    /// compile error. Otherwise attaching fails with [`Error::MpbTooSmall`] or [`Error::TooFewChannels`].
    pub const fn new() -> Self {
        const {
            assert!(
                CHANNELS > 0 && BYTES / CHANNELS >= 32,
                "no geometry fits: declare it as `Mpbs<{{ GEOMETRY.bytes() }}, {{ GEOMETRY.channels() }}>`"
            )
        };
        Mpbs(Region::new())
    }

    /// Joins the job as `rank`. See [`Endpoint::attach`].
    pub fn attach<P: Port, S: Shape>(
        &self,
        geometry: S,
        rank: Rank,
        port: P,
        timeout: Duration,
    ) -> Result<Endpoint<Bare<'_, P, CHANNELS, S>>, Error> {
        let memory = self.memory_for(&geometry);
        Endpoint::attach(memory, Channels::new(), geometry, rank, port, timeout)
    }

    /// As [`attach`](Self::attach), with the endpoint made in `place`. See [`Endpoint::attach_in`].
    pub fn attach_in<'m, 'p, P: Port, S: Shape>(
        &'m self,
        place: &'p mut Option<Endpoint<Bare<'m, P, CHANNELS, S>>>,
        geometry: S,
        rank: Rank,
        port: P,
        timeout: Duration,
    ) -> Result<&'p mut Endpoint<Bare<'m, P, CHANNELS, S>>, Error> {
        let memory = self.memory_for(&geometry);
        Endpoint::attach_in(place, memory, const { Channels::new() }, geometry, rank, port, timeout)
    }

    /// Joins the job as `rank`, and waits for nobody. See [`Endpoint::join`].
    pub fn join<P: Port, S: Shape>(
        &self,
        geometry: S,
        rank: Rank,
        port: P,
    ) -> Result<Endpoint<Bare<'_, P, CHANNELS, S>>, Error> {
        Endpoint::join(self.memory_for(&geometry), Channels::new(), geometry, rank, port)
    }

    /// As [`join`](Self::join), with the endpoint made in `place`. See [`Endpoint::attach_in`].
    pub fn join_in<'m, 'p, P: Port, S: Shape>(
        &'m self,
        place: &'p mut Option<Endpoint<Bare<'m, P, CHANNELS, S>>>,
        geometry: S,
        rank: Rank,
        port: P,
    ) -> Result<&'p mut Endpoint<Bare<'m, P, CHANNELS, S>>, Error> {
        let memory = self.memory_for(&geometry);
        Endpoint::join_in(place, memory, const { Channels::new() }, geometry, rank, port)
    }

    /// Tells all the other ranks that `rank` has ended. See [`mark`].
    pub fn mark(&self, geometry: Geometry, rank: Rank, port: &impl Port, exit: Exit) {
        mark(&self.memory(geometry), geometry, rank, port, exit);
    }

    #[inline]
    fn memory_for<S: Shape>(&self, shape: &S) -> Direct<Adjacent<'_>> {
        const {
            assert!(
                !matches!(S::FIXED, Some(it) if it.bytes() > BYTES || it.channels() > CHANNELS),
                "the static is too small: declare it as `Mpbs<{{ GEOMETRY.bytes() }}, {{ GEOMETRY.channels() }}>`"
            )
        };
        self.memory(shape.geometry())
    }

    pub(crate) fn memory(&self, geometry: Geometry) -> Direct<Adjacent<'_>> {
        Direct::new(Adjacent::new(self.0.words(), geometry.mpb_size()))
    }
}

impl<const BYTES: usize, const CHANNELS: usize> Default for Mpbs<BYTES, CHANNELS> {
    fn default() -> Self {
        Self::new()
    }
}

impl<const BYTES: usize, const CHANNELS: usize> fmt::Debug for Mpbs<BYTES, CHANNELS> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Mpbs<{BYTES}, {CHANNELS}>")
    }
}

/// ## Attaching
impl<M: Memory, P: Port, T: ChannelTable> Endpoint<Local<M, P, T>> {
    /// Joins the job in `memory` as `rank`, and waits up to `timeout` for all the other ranks.
    /// `Duration::MAX` waits for ever.
    ///
    /// `geometry` is a [`Geometry`], or a [`FixedGeometry`](crate::FixedGeometry) for less code.
    /// `channels` is this rank's private state: a [`Channels`], or a `&mut` to one to keep it off
    /// the stack. Ranks may start in any order, and the memory need not be cleared. Attaching as a
    /// rank that was attached before is a restart, of which the peers are told. The endpoint from
    /// before then gives [`Error::Detached`].
    ///
    /// Fails with [`Error::Absent`] if a rank does not come, and with [`Error::Mismatch`] if one has
    /// another geometry. Dropping the endpoint tells the peers that this rank has left.
    pub fn attach(
        memory: M,
        channels: T,
        geometry: T::Shape,
        rank: Rank,
        port: P,
        timeout: Duration,
    ) -> Result<Self, Error> {
        let mut place = None;
        Self::attach_in(&mut place, memory, channels, geometry, rank, port, timeout)?;
        Ok(place.expect("attaching has filled it"))
    }

    /// As [`attach`](Self::attach), but the endpoint is made in `place` and never moved, which
    /// saves stack and code. `place` may be a static; to leave the job, set it to `None`.
    ///
    /// An endpoint that is there already is dropped. A wrong argument leaves `place` as it was,
    /// and any other failure leaves it empty.
    pub fn attach_in(
        place: &mut Option<Self>,
        memory: M,
        mut channels: T,
        geometry: T::Shape,
        rank: Rank,
        port: P,
        timeout: Duration,
    ) -> Result<&mut Self, Error> {
        let layout = Local::<M, P, T>::check(&memory, &mut channels, &geometry, rank)?;
        let platform = Local::new(memory, port, channels, layout, rank);
        let endpoint = place.insert(Endpoint { platform, deadline: None });
        if let Err((fault, missing)) = endpoint.meet_all(timeout) {
            let error = endpoint.platform.fail_attach(fault, missing);
            *place = None;
            return Err(error);
        }
        Ok(place.as_mut().expect("it was just put there"))
    }

    fn meet_all(&mut self, timeout: Duration) -> Result<(), (Fault, Rank)> {
        self.platform.begin_attach();
        self.deadline = (timeout != Duration::MAX).then(|| self.now() + timeout);
        self.port().trace(Event::Attaching(true));
        let mut attaching = Attaching { missing: Rank(0) };
        let joined =
            self.begin(Event::Call("attach")).0.run(Form::Blocking("attach"), &mut attaching);
        self.port().trace(Event::Attaching(false));
        self.deadline = None;
        joined.map_err(|fault| (fault, attaching.missing))
    }
}

struct Attaching {
    missing: Rank,
}

impl<M: Memory, P: Port, T: ChannelTable> Operation<Local<M, P, T>, Fault> for Attaching {
    type Output = ();

    fn step(&mut self, local: &mut Local<M, P, T>) -> Result<Progress<()>, Fault> {
        Progress::of(local.step_attach(&mut self.missing))
    }

    fn peer(&self, _: &mut Local<M, P, T>) -> Source {
        self.missing.into()
    }
}
