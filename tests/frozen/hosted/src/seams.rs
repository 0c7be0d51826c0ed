//! Each trait that a kernel implements: once with only its required items, and once with all.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::mpsc::{Receiver, Sender};
use std::task::Waker;

use mpb::link::Datagrams;
use mpb::memory::{Address, Cache, Map, Memory};
use mpb::ports::{Clock, Interrupts};
use mpb::{Exit, Instant, Port, Rank, Source, Wait};

fn now() -> Instant {
    static ZERO: LazyLock<std::time::Instant> = LazyLock::new(std::time::Instant::now);
    Instant::from_nanos(0) + ZERO.elapsed()
}

/// Neither `Clone` nor `Debug`, which a port need not be.
pub struct Spinning;

impl Port for Spinning {
    fn now(&self) -> Instant {
        now()
    }
}

#[derive(Clone, Debug)]
pub struct Yielding;

impl Port for Yielding {
    fn now(&self) -> Instant {
        now()
    }

    fn ring(&self, _: Rank) {}

    fn sleep(&mut self, wait: &Wait) {
        let _: (&str, Source, Option<Instant>, bool) =
            (wait.call, wait.peer, wait.deadline, wait.shared);
        std::thread::yield_now();
    }

    fn linger(&mut self, idle_polls: u32) -> bool {
        idle_polls < 2
    }

    fn wake_on_ring(&mut self, waker: &Waker) {
        waker.wake_by_ref();
    }
}

/// A core with no interrupts, whose halt ends at once.
#[derive(Clone, Debug)]
pub struct Core;

// SAFETY: nothing answers this core's doorbell.
unsafe impl Interrupts for Core {
    fn raise(&self, _: Rank) {}

    fn masked<R>(&self, section: impl FnOnce() -> R) -> R {
        section()
    }

    unsafe fn halt(&self) {
        std::thread::yield_now();
    }
}

impl Clock for Core {
    fn now(&self) -> Instant {
        now()
    }

    fn set_alarm(&self, _: Instant) {}
}

pub struct Fencing;

impl Cache for Fencing {
    fn flush(&self, _: &[AtomicU32]) {
        std::sync::atomic::fence(Ordering::SeqCst);
    }

    fn invalidate(&self, _: &[AtomicU32]) {
        std::sync::atomic::fence(Ordering::SeqCst);
    }
}

pub struct Device;

impl Cache for Device {
    const DEVICE: bool = true;

    fn flush(&self, _: &[AtomicU32]) {}

    fn invalidate(&self, _: &[AtomicU32]) {}
}

/// The two halves of a region, the second first.
pub struct Swapped<'a>(pub &'a [AtomicU32]);

impl Map for Swapped<'_> {
    fn mpb(&self, rank: Rank) -> &[AtomicU32] {
        self.0.rchunks(self.0.len() / 2).nth(rank.index()).unwrap_or_default()
    }
}

/// Adds the optional items to a map or to a memory or to datagrams.
pub struct Full<T>(pub T);

impl<M: Map> Map for Full<M> {
    fn mpb(&self, rank: Rank) -> &[AtomicU32] {
        self.0.mpb(rank)
    }

    fn is_supervised(&self) -> bool {
        false
    }
}

pub struct Forwarding<M>(pub M);

macro_rules! forward_memory {
    () => {
        fn mpb_len(&self, rank: Rank) -> usize {
            self.0.mpb_len(rank)
        }

        fn is_supervised(&self) -> bool {
            self.0.is_supervised()
        }

        fn load(&self, Address { rank, offset }: Address, order: Ordering) -> u32 {
            self.0.load(Address { rank, offset }, order)
        }

        fn store(&self, at: Address, value: u32, order: Ordering) {
            self.0.store(at, value, order);
        }

        fn read(&self, at: Address, into: &mut [u8]) {
            self.0.read(at, into);
        }

        fn write(&self, at: Address, bytes: &[u8]) {
            self.0.write(at, bytes);
        }

        fn fence(&self, order: Ordering) {
            self.0.fence(order);
        }

        fn flush(&self, at: Address, len: usize) {
            self.0.flush(at, len);
        }

        fn invalidate(&self, at: Address, len: usize) {
            self.0.invalidate(at, len);
        }
    };
}

impl<M: Memory> Memory for Forwarding<M> {
    forward_memory!();
}

impl<M: Memory> Memory for Full<M> {
    forward_memory!();

    fn prepare_to_write(&self, at: Address) {
        self.0.prepare_to_write(at);
    }

    fn focus(&self, rank: Rank) -> impl Memory {
        self.0.focus(rank)
    }
}

/// A wire to one other rank.
pub struct Cable(pub Sender<Vec<u8>>, pub Receiver<Vec<u8>>);

impl Datagrams for Cable {
    fn send(&mut self, _: Rank, datagram: &[u8]) {
        let _ = self.0.send(datagram.into());
    }

    fn recv(&mut self, buffer: &mut [u8]) -> Option<usize> {
        let datagram = self.1.try_recv().ok()?;
        let len = datagram.len().min(buffer.len());
        buffer[..len].copy_from_slice(&datagram[..len]);
        Some(len)
    }
}

impl<D: Datagrams> Datagrams for Full<D> {
    fn send(&mut self, to: Rank, datagram: &[u8]) {
        self.0.send(to, datagram);
    }

    fn recv(&mut self, buffer: &mut [u8]) -> Option<usize> {
        self.0.recv(buffer)
    }

    fn listen(&mut self, _: Instant) -> bool {
        false
    }

    fn exit(&self) -> Exit {
        Exit::Left
    }
}

/// These can be trait objects.
const _: fn(&dyn Port, &dyn Map, &dyn Clock, &dyn Datagrams) = |_, _, _, _| {};
