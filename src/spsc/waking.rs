//! A queue whose ends wake each other's tasks themselves, with no port.
#![expect(unsafe_code)]

use core::cell::UnsafeCell;
use core::fmt;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU32};
use core::task::Waker;

use super::doorbell::{Awaitable, Doorbell, sealed};
use super::queue::{Ends, Queue};
use super::typed::locate;
use crate::memory::lines::Lines;
use crate::on_drop::OnDrop;
use crate::platform::{Direct, Memory};

/// A [`Queue`] whose ends can be awaited. Each calls the other's waker itself, so the executor's wakers must work
/// from the other core, as embassy's do on an RP2040. It needs no port, interrupt, lock or compare-and-swap.
///
/// ```
/// let mut queue = mpb::spsc::AsyncQueue::<u32, 4>::new();
/// let (mut sender, mut receiver) = queue.split();
/// pollster::block_on(async {
///     sender.reserve_async().await?.send(7);
///     assert_eq!(receiver.recv_async().await?, 7);
///     Ok::<(), mpb::spsc::Error>(())
/// })
/// .unwrap();
/// ```
pub struct AsyncQueue<T, const N: usize> {
    queue: Queue<T, N>,
    wakers: [Wakers; 2],
}

impl<T, const N: usize> AsyncQueue<T, N> {
    /// An empty queue.
    pub const fn new() -> Self {
        AsyncQueue { queue: Queue::new(), wakers: [const { Wakers::new() }; 2] }
    }

    /// Gives the two ends, with the queue empty.
    pub fn split(&mut self) -> Ends<'_, T, N, Waking<'_>> {
        let [first, second] = &self.wakers;
        self.queue
            .split_with(Waking { own: first, other: second }, Waking { own: second, other: first })
    }
}

/// The doorbell of an [`AsyncQueue`]'s end.
pub struct Waking<'q> {
    own: &'q Wakers,
    other: &'q Wakers,
}

/// An end's waker. It moves to the spare cell if the other end is held up in calling it, as by an interrupt.
struct Wakers {
    is_in_spare: AtomicBool,
    cells: [WakerCell; 2],
}

impl Wakers {
    const fn new() -> Self {
        Wakers { is_in_spare: AtomicBool::new(false), cells: [const { WakerCell::new() }; 2] }
    }

    #[inline]
    fn current(&self) -> &WakerCell {
        &self.cells[usize::from(self.is_in_spare.load(Relaxed))]
    }
}

/// One end sets the waker, and the other calls it. Each raises its flag, fences, and backs off if it sees the other's.
struct WakerCell {
    is_setting: AtomicU32,
    is_waking: AtomicU32,
    waker: UnsafeCell<Option<Waker>>,
}

// SAFETY: each of the two parts is played by one end, through `&mut` to that end, and the flags keep them apart.
unsafe impl Sync for WakerCell {}

impl WakerCell {
    const fn new() -> Self {
        WakerCell {
            is_setting: AtomicU32::new(0),
            is_waking: AtomicU32::new(0),
            waker: UnsafeCell::new(None),
        }
    }
}

/// Runs `access` and says so, unless the other end has its flag raised.
#[inline]
pub(crate) fn alone<M: Memory>(
    lines: Lines<'_, M>,
    [ours, theirs]: [M::Location; 2],
    access: impl FnOnce(),
) -> bool {
    lines.scrub(ours, 1);
    let _lower = OnDrop(|| lines.signal(ours, 0));
    lines.signal_before_poll();
    (lines.poll(theirs) == 0).then(access).is_some()
}

const LINES: Lines<'static, Direct<[&[AtomicU32]; 0]>> = Lines(&Direct::UNMAPPED);

impl Doorbell for Waking<'_> {}

impl sealed::Notify for Waking<'_> {
    const SLEEPS: bool = true;

    /// An end that is setting its waker goes on to fence and look at the queue, so it needs no waking.
    fn notify(&self) {
        let WakerCell { is_setting, is_waking, waker } = self.other.current();
        alone(LINES, [locate(is_waking), locate(is_setting)], || {
            // SAFETY: the other end is not setting it.
            unsafe { &*waker.get() }.iter().for_each(Waker::wake_by_ref);
        });
    }
}

impl Awaitable for Waking<'_> {}

impl sealed::Listen for Waking<'_> {
    #[inline]
    fn listen(&mut self, new: &Waker) {
        // SAFETY: only this end writes it.
        let old = unsafe { &*self.own.current().waker.get() };
        if !old.as_ref().is_some_and(|old| old.will_wake(new)) {
            self.replace(new);
        }
    }
}

impl Waking<'_> {
    #[cold]
    fn replace(&mut self, new: &Waker) {
        let set = |&is_spare: &bool| {
            let WakerCell { is_setting, is_waking, waker } = &self.own.cells[usize::from(is_spare)];
            alone(LINES, [locate(is_setting), locate(is_waking)], || {
                // SAFETY: only this end writes it, and the other is not reading.
                unsafe { *waker.get() = Some(new.clone()) }
            })
        };
        match [false, true].into_iter().find(set) {
            Some(is_spare) => self.own.is_in_spare.store(is_spare, Relaxed),
            // The other end has gone from one cell to the other, so it is running.
            None => new.wake_by_ref(),
        }
    }
}

impl<T, const N: usize> Default for AsyncQueue<T, N> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T, const N: usize> fmt::Debug for AsyncQueue<T, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AsyncQueue").field("capacity", &N).finish_non_exhaustive()
    }
}

impl fmt::Debug for Waking<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Waking")
    }
}
