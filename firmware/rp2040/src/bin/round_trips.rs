//! A `u32` to the other core and back, through each kind of queue. The emulator counts the cycles between two `mark`s.
#![no_std]
#![no_main]

use embassy_sync::blocking_mutex::raw::CriticalSectionRawMutex;
use embassy_sync::channel::Channel;
use mpb::spsc::{AsyncQueue, Queue, Receiver, Sender, Waking};
use rp2040::say;

const TRIPS: u32 = 1000;

/// There and back, with the `try_` forms and with futures.
static CHANNELS: [Channel<CriticalSectionRawMutex, u32, 4>; 4] = [const { Channel::new() }; 4];

type Outbox = Sender<'static, u32, 4, Waking<'static>>;
type Inbox = Receiver<'static, u32, 4, Waking<'static>>;

#[unsafe(no_mangle)]
#[inline(never)]
fn mark() {
    cortex_m::asm::nop();
}

/// The first trip is not timed, as the other core may not have begun.
macro_rules! time {
    ($name:literal, |$number:ident| $trip:expr) => {
        for $number in 0..=TRIPS {
            assert!($trip == $number);
            if $number == 0 {
                mark();
            }
        }
        mark();
        say(format_args!("{TRIPS} trips: {}", $name));
    };
}

macro_rules! spin {
    ($try:expr) => {
        loop {
            if let Some(value) = $try {
                break value;
            }
        }
    };
}

#[cortex_m_rt::entry]
fn main() -> ! {
    static mut HEAPLESS: [heapless::spsc::Queue<u32, 5>; 2] =
        [const { heapless::spsc::Queue::new() }; 2];
    static mut PLAIN: [Queue<u32, 4>; 2] = [const { Queue::new() }; 2];
    static mut ASYNC: [AsyncQueue<u32, 4>; 2] = [const { AsyncQueue::new() }; 2];
    let [(mut heapless_there, mut heapless_here), (mut heapless_back, mut heapless_home)] =
        HEAPLESS.each_mut().map(|it| it.split());
    let [(mut there, mut here), (mut back, mut home)] = PLAIN.each_mut().map(Queue::split);
    let [(async_there, async_here), (async_back, async_home)] =
        ASYNC.each_mut().map(AsyncQueue::split);

    rp2040::start_core1(rp2040::init(), move || {
        (0..=TRIPS).for_each(|_| _ = heapless_back.enqueue(spin!(heapless_here.dequeue())));
        (0..=TRIPS).for_each(|_| _ = CHANNELS[1].try_send(spin!(CHANNELS[0].try_receive().ok())));
        (0..=TRIPS).for_each(|_| _ = back.try_send(spin!(here.try_recv().ok())));
        rp2040::run(|spawner| spawner.spawn(echo(async_back, async_here).unwrap()))
    });
    time!("heapless", |number| (heapless_there.enqueue(number), spin!(heapless_home.dequeue())).1);
    time!("embassy-sync, trying", |number| (
        CHANNELS[0].try_send(number),
        spin!(CHANNELS[1].try_receive().ok())
    )
        .1);
    time!("mpb, trying", |number| (there.try_send(number), spin!(home.try_recv().ok())).1);
    rp2040::run(|spawner| spawner.spawn(ask(async_there, async_home).unwrap()))
}

#[embassy_executor::task]
async fn echo(mut back: Outbox, mut here: Inbox) {
    for _ in 0..=TRIPS {
        let number = CHANNELS[2].receive().await;
        CHANNELS[3].send(number).await;
    }
    while let Ok(number) = here.recv_async().await {
        _ = back.reserve_async().await.map(|slot| slot.send(number));
    }
}

#[embassy_executor::task]
async fn ask(mut there: Outbox, mut home: Inbox) {
    time!("embassy-sync, futures", |number| (
        CHANNELS[2].send(number).await,
        CHANNELS[3].receive().await
    )
        .1);
    time!("mpb, futures", |number| {
        _ = there.reserve_async().await.map(|slot| slot.send(number));
        home.recv_async().await.unwrap_or(u32::MAX)
    });
    say(format_args!("passed"));
}
