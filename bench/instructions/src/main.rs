//! Two ranks take turns on one core, so that no call waits and every run is the same.
//!
//! `cargo xtask instructions` finds the counted functions by their names.
#![no_std]
#![no_main]

mod calls;
mod machine;
mod queue;
mod smp;

use core::cell::RefCell;
use core::hint::black_box;
use core::time::Duration;

use corosensei::stack::{Stack, StackPointer};
use corosensei::{Coroutine, Yielder};
use mpb::halves::{Receiver, Sender};
use mpb::{Bare, Endpoint, Envelope, Error, Geometry, Instant, Mpbs, Port, Rank, Tag, Wait};

/// It has the default's lines and boxes, and fits a Cortex-M's image.
const GEOMETRY: Geometry = Geometry::new(2).with_mpb_size(1 << 20);
/// Several laps of a box, so that credits have their share in the mean.
const MESSAGES: u64 = 1024;

static MPBS: Mpbs<{ GEOMETRY.bytes() }, { GEOMETRY.channels() }> = Mpbs::new();

type Kernel<'a> = Bare<'static, Turns<'a>, { GEOMETRY.channels() }>;
type Message = [u8; 8];

#[unsafe(no_mangle)]
#[inline(never)]
fn endpoint_send(ep: &mut Endpoint<Kernel>, to: Rank, data: &Message) -> Result<(), Error> {
    ep.send(to, Tag(0), data)
}

#[unsafe(no_mangle)]
#[inline(never)]
fn endpoint_recv(
    ep: &mut Endpoint<Kernel>,
    from: Rank,
    buffer: &mut Message,
) -> Result<Envelope, Error> {
    ep.recv(from, buffer)
}

#[unsafe(no_mangle)]
#[inline(never)]
fn half_send(half: &mut Sender<Kernel>, data: &Message) -> Result<(), Error> {
    half.send(Tag(0), data)
}

#[unsafe(no_mangle)]
#[inline(never)]
fn half_recv(half: &mut Receiver<Kernel>, buffer: &mut Message) -> Result<Envelope, Error> {
    half.recv(buffer)
}

fn sender(port: Turns) -> Result<(), Error> {
    let (mut ep, to) = (MPBS.attach(GEOMETRY, Rank(0), port, Duration::MAX)?, black_box(Rank(1)));
    send_all(port, |data| endpoint_send(&mut ep, to, data))?;
    let mut half = ep.take_sender(to)?;
    send_all(port, |data| half_send(&mut half, data))
}

fn receiver(port: Turns) -> Result<(), Error> {
    let (mut ep, from) = (MPBS.attach(GEOMETRY, Rank(1), port, Duration::MAX)?, black_box(Rank(0)));
    recv_all(port, |buffer| endpoint_recv(&mut ep, from, buffer))?;
    let mut half = ep.take_receiver(from)?;
    recv_all(port, |buffer| half_recv(&mut half, buffer))
}

fn send_all(port: Turns, mut send: impl FnMut(&Message) -> Result<(), Error>) -> Result<(), Error> {
    // So that the receiver has got as far.
    port.pass();
    (0..MESSAGES).try_for_each(|number| send(&number.to_le_bytes()).map(|()| port.pass()))
}

fn recv_all(
    port: Turns,
    mut recv: impl FnMut(&mut Message) -> Result<Envelope, Error>,
) -> Result<(), Error> {
    port.pass();
    for number in 0..MESSAGES {
        let mut buffer = Message::default();
        assert!(recv(&mut buffer)?.len == buffer.len() && buffer == number.to_le_bytes());
        port.pass();
    }
    Ok(())
}

/// A port that lets the other rank run, in place of a sleep.
#[derive(Clone, Copy)]
struct Turns<'a>(&'a dyn Fn());

impl Turns<'_> {
    fn pass(self) {
        self.0();
    }
}

impl Port for Turns<'_> {
    fn now(&self) -> Instant {
        Instant::from_nanos(black_box(0))
    }

    fn ring(&self, rank: Rank) {
        black_box(rank);
    }

    fn sleep(&mut self, _: &Wait) {
        self.pass();
    }
}

/// The receiver's stack.
struct Second;

#[repr(align(16))]
struct Room(#[expect(dead_code, reason = "only its address is used")] [u8; 64 << 10]);

static mut ROOM: Room = Room([0; _]);

// SAFETY: the room is aligned, only one coroutine uses it, and that needs a small part of it.
unsafe impl Stack for Second {
    fn base(&self) -> StackPointer {
        self.limit().saturating_add(size_of::<Room>())
    }

    fn limit(&self) -> StackPointer {
        StackPointer::new((&raw mut ROOM).expose_provenance()).expect("a static has an address")
    }
}

extern "C" fn main() -> ! {
    let second = |yielder: &Yielder<(), ()>, ()| receiver(Turns(&|| yielder.suspend(()))).unwrap();
    let second = RefCell::new(Coroutine::with_stack(Second, second));
    sender(Turns(&|| _ = second.borrow_mut().resume(()))).unwrap();
    queue::run();
    calls::run();
    smp::run();
    machine::exit(33)
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    machine::exit(35)
}
