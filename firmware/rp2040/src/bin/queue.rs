//! An executor on each core. They exchange structs, and sleep in between.
#![no_std]
#![no_main]

use embassy_rp::multicore::{pause_core1, resume_core1};
use embassy_time::Timer;
use mpb::spsc::{AsyncQueue, Receiver, Sender, Waking};
use rp2040::say;

struct Job {
    width: u32,
    height: u32,
}

struct Done {
    area: u32,
}

type Outbox<T> = Sender<'static, T, 4, Waking<'static>>;
type Inbox<T> = Receiver<'static, T, 4, Waking<'static>>;

#[cortex_m_rt::entry]
fn main() -> ! {
    static mut JOBS: AsyncQueue<Job, 4> = AsyncQueue::new();
    static mut RESULTS: AsyncQueue<Done, 4> = AsyncQueue::new();
    let ((jobs_out, jobs_in), (results_out, results_in)) = (JOBS.split(), RESULTS.split());

    rp2040::start_core1(rp2040::init(), || {
        rp2040::run(|spawner| spawner.spawn(work(jobs_in, results_out).unwrap()))
    });
    rp2040::run(|spawner| spawner.spawn(ask(jobs_out, results_in).unwrap()))
}

#[embassy_executor::task]
async fn work(mut jobs: Inbox<Job>, mut results: Outbox<Done>) {
    while let Ok(Job { width, height }) = jobs.recv_async().await {
        Timer::after_micros(50).await;
        results.reserve_async().await.unwrap().send(Done { area: width * height });
    }
}

#[embassy_executor::task]
async fn ask(mut jobs: Outbox<Job>, mut results: Inbox<Done>) {
    for width in 0..20 {
        jobs.reserve_async().await.unwrap().send(Job { width, height: 3 });
        // embassy-rp keeps its FIFO, as for a write to flash, and its timer.
        pause_core1();
        resume_core1();
        assert_eq!(results.recv_async().await.unwrap().area, 3 * width);
        Timer::after_micros(50).await;
    }
    say(format_args!("passed"));
}
