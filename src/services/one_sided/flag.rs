//! Flags that a program writes and waits for.

use super::Block;
use crate::endpoint::poll::Polling;
use crate::memory::layout::{LaneId, WORD};
use crate::protocol::remote_memory::RemoteMemory;
use crate::protocol::{Progress, Route, Topology, Transport};
use crate::{Endpoint, Error, Platform, Rank, Receivable, Sendable, Source};

/// A line of every rank's window that holds a `u32`, and a payload of up to a line less four bytes.
///
/// It may hold anything until it is written, so each rank writes its own and then all meet in a
/// barrier. A payload is whole only if the flag is not written again while it is read.
///
/// ```
/// # use mpb::Rank;
/// # mpb::hosted::threads(mpb::Geometry::scc(2), |ep| -> Result<(), mpb::Error> {
/// let mut allocator = ep.allocator::<2>();
/// let (inbox, full) = (allocator.allocate(5)?, allocator.allocate_flag()?);
/// ep.write_flag(ep.rank(), full, 0)?;
/// ep.barrier()?;
/// if ep.rank() == Rank(0) {
///     ep.put_then_signal(Rank(1), inbox, 0, b"hello", full, 1)?;
/// } else {
///     ep.wait_flag(Rank(0), full, |value| value == 1)?;
///     let mut text = [0u8; 5];
///     ep.get(Rank(1), inbox, 0, &mut text)?;
///     assert_eq!(&text, b"hello");
/// }
/// # Ok(()) }).into_iter().for_each(Result::unwrap);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Flag(pub(super) Block);

impl Flag {
    /// The most bytes that go with its value.
    pub const fn max_payload(self) -> usize {
        self.0.size() - WORD
    }
}

impl From<Flag> for Block {
    fn from(flag: Flag) -> Block {
        flag.0
    }
}

/// ## Flags
impl<P: Platform> Endpoint<P> {
    /// The flag in the `line`th line of the window, for a program that lays that out by itself.
    pub fn flag_at(&self, line: usize) -> Result<Flag, Error> {
        let line_size = self.platform.transport().layout().line_size();
        self.window().part(line.saturating_mul(line_size), line_size).map(Flag)
    }

    /// Sets the `flag` of `to`, after all that this rank has put so far, and wakes that rank.
    #[inline]
    pub fn write_flag(&mut self, to: Rank, flag: Flag, value: u32) -> Result<(), Error> {
        self.write_flag_with(to, flag, value, &())
    }

    /// As [`write_flag`](Self::write_flag), with a `payload` in the same line.
    #[inline]
    pub fn write_flag_with<T>(
        &mut self,
        to: Rank,
        flag: Flag,
        value: u32,
        payload: &T,
    ) -> Result<(), Error>
    where
        T: Sendable + ?Sized,
    {
        self.check_flag(flag, size_of_val(payload))?;
        self.perform("write_flag", to, flag.0, |transport, access| {
            transport.step_write_flag(access, value, payload.as_bytes())
        })
    }

    /// A [`put`](Self::put) and then a [`write_flag`](Self::write_flag), both to `to`. If either's
    /// arguments are wrong, neither is done.
    #[inline]
    pub fn put_then_signal<T>(
        &mut self,
        to: Rank,
        block: Block,
        offset: usize,
        data: &T,
        flag: Flag,
        value: u32,
    ) -> Result<(), Error>
    where
        T: Sendable + ?Sized,
    {
        self.check_flag(flag, 0)?;
        self.put(to, block, offset, data)?;
        self.write_flag(to, flag, value)
    }

    /// The value of the `flag` of `from`. What its writer had put before can then be read.
    #[inline]
    pub fn read_flag(&mut self, from: Rank, flag: Flag) -> Result<u32, Error> {
        self.read_flag_with(from, flag, &mut ())
    }

    /// As [`read_flag`](Self::read_flag), and fills `payload` from the same line.
    #[inline]
    pub fn read_flag_with<T>(
        &mut self,
        from: Rank,
        flag: Flag,
        payload: &mut T,
    ) -> Result<u32, Error>
    where
        T: Receivable + ?Sized,
    {
        self.check_flag(flag, size_of_val(payload))?;
        self.perform("read_flag", from, flag.0, |transport, access| {
            transport.step_read_flag(access, payload.as_mut_bytes())
        })
    }

    /// Waits until this rank's own `flag` has a value that `is_awaited`, and returns that.
    ///
    /// `writer` is who is expected to write it. The wait fails if that rank is gone.
    /// With [`Source::Any`] it fails if any rank has failed, or no other is left.
    ///
    /// A writer that restarts may never write, so that gives [`Error::Restarted`], once. A restart
    /// that an earlier call has reported does not.
    #[inline]
    pub fn wait_flag(
        &mut self,
        writer: impl Into<Source>,
        flag: Flag,
        is_awaited: impl FnMut(u32) -> bool,
    ) -> Result<u32, Error> {
        self.wait_flag_with(writer, flag, is_awaited, &mut ())
    }

    /// As [`wait_flag`](Self::wait_flag), and fills `payload` from the same line.
    #[inline]
    pub fn wait_flag_with<T>(
        &mut self,
        writer: impl Into<Source>,
        flag: Flag,
        mut is_awaited: impl FnMut(u32) -> bool,
        payload: &mut T,
    ) -> Result<u32, Error>
    where
        T: Receivable + ?Sized,
    {
        let writer = writer.into();
        if let Source::Rank(rank) = writer {
            self.check_rank(rank)?;
        }
        self.check_flag(flag, size_of_val(payload))?;
        let access = flag.0.access(self.rank());
        let mut is_first_look = true;
        let operation = Polling(writer, |platform: &mut P| {
            let transport = platform.transport_mut();
            match transport.step_read_flag(&mut { access }, payload.as_mut_bytes())? {
                Progress::Done(value) if is_awaited(value) => Ok(Progress::Done(value)),
                _ => {
                    check_restarts(transport, writer, core::mem::take(&mut is_first_look))?;
                    check_writer(transport, writer).map(|()| Progress::Idle)
                }
            }
        });
        self.block_on("wait_flag", operation)
    }

    #[inline]
    fn check_flag(&self, flag: Flag, len: usize) -> Result<(), Error> {
        // A flag that was made for longer lines must not reach into the next.
        let max = flag.max_payload().min(self.platform.transport().layout().line_size() - WORD);
        if len > max {
            return Err(Error::TooLarge { len, max });
        }
        flag.0.check(self.platform.transport())
    }
}

/// Fails if `writer` has restarted, unless the user knew that when the wait began.
fn check_restarts(
    transport: &mut (impl Transport + Topology),
    writer: Source,
    is_first_look: bool,
) -> Result<(), Error> {
    let writers = match writer {
        Source::Rank(rank) => rank.index()..rank.index() + 1,
        Source::Any => 0..transport.ranks(),
    };
    for peer in writers.map(|index| Rank(index as u8)) {
        let state = transport.peer_state(Route { peer, lane: LaneId::FIRST });
        if core::mem::take(&mut state.is_restart_untold_to_flags) {
            let mut lanes = transport.layout().lanes();
            let was_told = |lane| !transport.peer_state(Route { peer, lane }).has_restarted;
            if !(is_first_look && lanes.any(was_told)) {
                return Err(Error::Restarted(peer));
            }
        }
    }
    Ok(())
}

/// Fails if `writer` will write nothing more.
fn check_writer(transport: &mut (impl Transport + Topology), writer: Source) -> Result<(), Error> {
    let (me, ranks) = (transport.rank(), transport.ranks());
    let mut state = |peer| *transport.peer_state(Route { peer, lane: LaneId::FIRST });
    let lost = match writer {
        Source::Rank(rank) => state(rank).is_gone().then_some(rank),
        Source::Any => Rank::all(ranks).find(|&rank| state(rank).has_failed()).or_else(|| {
            let is_alone = Rank::all(ranks).all(|rank| rank == me || state(rank).is_gone());
            (is_alone && ranks > 1).then_some(me.next(ranks))
        }),
    };
    lost.map_or(Ok(()), |rank| Err(Error::Gone(rank)))
}
